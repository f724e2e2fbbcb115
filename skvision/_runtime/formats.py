"""The version of the stored format, and the migration of older state to it.

Model files, pickles and checkpoints all pass through `upgraded` when they are opened.
"""

from sklearn.base import BaseEstimator

from skvision._runtime.fitting import FITTING_METHODS, guarded
from skvision._runtime.migrations import State, evaluation, features, images, inference

FORMAT = 5

MIGRATIONS = [module.MIGRATIONS for module in (images, features, evaluation, inference)]


def upgraded(state: State, version: int, kinds: list[str]) -> State:
    """Return a copy of `state`, which was stored in format `version`, in the current format."""
    if version > FORMAT:
        raise ValueError(
            f"This {kinds[0]} has format version {version}, newer than the {FORMAT} that this "
            "skvision reads. Upgrade skvision."
        )
    state = dict(state)
    for step in range(version, FORMAT):
        for kind in kinds:
            for migrations in MIGRATIONS:
                if migrate := migrations.get(step, {}).get(kind):
                    migrate(state)
    return state


def current_state(owner: object, state: State) -> State:
    """Return the `upgraded` state of one of our objects, which is being opened."""
    state = dict(state)
    version = state.pop("_format", 1)  # estimators name their format since 2, and results since 4
    ours = [cls for cls in type(owner).__mro__ if cls.__module__.startswith("skvision.")]
    return upgraded(state, version, [cls.__name__ for cls in ours])


class StoredEstimator(BaseEstimator):
    """The base of every estimator that can be saved. It records its format, and migrates on load.

    The fitting methods of our own subclasses are `guarded`, so that none can forget it.
    """

    def __init_subclass__(cls, **kwargs: object) -> None:
        for name in FITTING_METHODS:
            if name in vars(cls) and cls.__module__.startswith("skvision."):
                setattr(cls, name, guarded(vars(cls)[name]))
        super().__init_subclass__(**kwargs)

    def __getstate__(self) -> State:
        return {**super().__getstate__(), "_format": FORMAT}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(current_state(self, state))
