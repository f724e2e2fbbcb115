"""The search for the best recipe: compare them, try joined features, and fit the winner."""

from sklearn.pipeline import Pipeline

from skvision._runtime.messages import note, warn
from skvision._runtime.pipelines import steps_of
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision.classifiers import ImageNetwork
from skvision.experiment import Duplicates, Experiment
from skvision.recipes import (
    HAND_MADE,
    LAST_RESORT,
    PRETRAINED,
    TRAINED_HERE,
    kind_of,
    make_recipe,
    recipe_of,
    set_everywhere,
)
from skvision.report import Comparison
from skvision.selection._last_fit import fit_for_use

_COMPARED = 3000  # images at most; more would hardly change the ranking
_FIVE_FOLDS = 1000  # up to this many images get five folds, and more get three


class Search:
    """One call of an `AutoModel`'s `fit`. `settings` go to every step that has them.

    `is_default` says that the user named no recipes.
    """

    def __init__(
        self,
        experiment: Experiment,
        kind: TargetKind,
        settings: dict[str, object],
        is_default: bool,
    ) -> None:
        self._experiment, self._settings, self._is_default = experiment, settings, is_default
        self._kind = kind
        self._models: dict[str, Pipeline] = {}

    def compare(
        self, names: list[str], count: int, duplicates: Duplicates, limit: int | None
    ) -> Comparison:
        """Compare these recipes on `count` images, and any others that promise to do better."""
        experiment, self._count = self._experiment, count
        later = [LAST_RESORT] if set(names) > {LAST_RESORT} else []
        for name in names:
            self._enter(name)
        for slower in names:
            while quicker := recipe_of(slower).substitute:
                self._enter(quicker, instead_of=slower)
                slower = quicker
        experiment.prepare(5 if count <= _FIVE_FOLDS else 3, duplicates, limit, most=_COMPARED)
        experiment.run(later)
        parts = [self._leader(HAND_MADE), self._leader(TRAINED_HERE, PRETRAINED)]
        if all(parts) and (join := "+".join(map(str, parts))) not in names:
            self._enter(join)
            experiment.run(later)
        if later:
            experiment.run()
        comparison = experiment.result()
        self._warn_of_missed(comparison, names)
        if count > _COMPARED:
            note(
                f"These scores are from a sample of the {count:,} images. Fitted on more of "
                "them, the best recipe will most likely do better."
                + " The sample favours rare classes, so their precision is optimistic."
                * (self._kind != "number")
            )
        for name, result in comparison.items():
            result.recipe = name
        return comparison

    def fit(self, name: str) -> tuple[Pipeline, int]:
        """Fit and calibrate one of the recipes. Also return on how many images."""
        model = self._models[name]
        # A network's calibration costs whole fits, unless the comparison has made the same ones.
        is_network = any(isinstance(step, ImageNetwork) for step in steps_of(model))
        is_costly = is_network and self._count > _FIVE_FOLDS
        return fit_winner(self._experiment, name, model, 1 if is_costly else 5)

    def _enter(self, name: str, instead_of: str | None = None) -> None:
        model = make_recipe(name, target=self._kind)
        for setting, value in self._settings.items():
            set_everywhere(model, setting, value)
        self._models[name] = model
        self._experiment.add(name, model, instead_of=instead_of, is_default=self._is_default)

    def _leader(self, *kinds: str) -> str | None:
        """The best recipe whose features are of one of these kinds, and can be joined to others."""
        found = {name: kind_of(model[0]) for name, model in self._models.items()}
        # Of the classifiers that take the images themselves, only the CNN serves as features.
        joinable = [it for it in found if recipe_of(it).features or found[it] == TRAINED_HERE]
        return self._experiment.leader([it for it in joinable if found[it] in kinds])

    def _warn_of_missed(self, comparison: Comparison, names: list[str]) -> None:
        """Name the recipes that might have won, but did not finish."""
        for name, result in comparison.items():
            if result.error and not result.left_out:
                warn(f"{name} could not be tried. {result.error}")
        late = [it for it in names if it != LAST_RESORT and comparison[it].left_out]
        if late:
            warn(
                f"The time limit left out {first_few(late, len(late))}, which may do better than "
                f"{comparison.best}."
            )


def fit_winner(
    experiment: Experiment, name: str, model: Pipeline, max_folds: int = 5
) -> tuple[Pipeline, int]:
    """Fit and calibrate a model, on as many images as time allows. Also return their number."""
    decision = experiment.positive, experiment.recall
    folds = max_folds if experiment.recall is None else 5  # a threshold needs every positive
    names = experiment.group_names
    return experiment.fit_winner(
        name, lambda data, y: fit_for_use(model, data, experiment.seed, folds, *decision, y, names)
    )
