"""What the `fit` of every estimator shares: parameter checks, and a rollback on failure."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Concatenate, ParamSpec, TypeVar, get_args

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import check_memory
from skvision._runtime.parallel.threads import check_n_jobs
from skvision._runtime.pipelines import (
    column_parts,
    inherits_parameter,
    package_of,
    walk,
    working_parts,
)
from skvision._runtime.types import Device
from skvision._runtime.validation import check_choice, check_integer, check_seed

P = ParamSpec("P")
R = TypeVar("R")

FITTING_METHODS = ("fit", "fit_transform", "partial_fit")


def _check_folder(name: str, value: object) -> None:
    if not (value is None or isinstance(value, str | os.PathLike)):
        raise ValueError(f"{name} must be the path of a folder, or None; got {value!r}.")


def _check_verbose(value: object) -> None:
    if not (value is None or isinstance(value, bool | np.bool_)):
        check_integer("verbose", value, 0)


# Parameters that mean the same in every estimator. They are checked here, since not every fit
# uses them.
_CHECKS: dict[str, Callable[[object], None]] = {
    "n_jobs": check_n_jobs,
    "random_state": check_seed,
    "verbose": _check_verbose,
    "memory": check_memory,
    "device": functools.partial(check_choice, "device", options=get_args(Device)),
    "checkpoint": functools.partial(_check_folder, "checkpoint"),
    "weights": functools.partial(_check_folder, "weights"),
}


def _check_common(estimator: BaseEstimator) -> None:
    for name, check in _CHECKS.items():
        if name in vars(estimator) and inherits_parameter(estimator, name):
            check(getattr(estimator, name))


def _parts_to_fit(model: object) -> Sequence[object]:
    return working_parts(model) or [part for _, part, _ in column_parts(model)]


def check_parameters(model: BaseEstimator) -> None:
    """Raise before any fit if one of skvision's steps in a model has an invalid parameter."""
    for step in walk(model, _parts_to_fit):
        if package_of(type(step)) == "skvision":
            _check_common(step)
            getattr(step, "_check_params", lambda: None)()


def guarded(
    method: Callable[Concatenate[BaseEstimator, P], R],
) -> Callable[Concatenate[BaseEstimator, P], R]:
    """Wrap a fitting method, so that a failure or Ctrl-C leaves nothing half-changed.

    A failed `partial_fit` or `warm_start` restores the previous model. Any other failed fit leaves
    the estimator unfitted. So a fit must replace the fitted arrays, and never modify them in place.
    """

    @functools.wraps(method)
    def fit(self: BaseEstimator, /, *args: P.args, **kwargs: P.kwargs) -> R:
        before = dict(vars(self))
        try:
            _check_common(self)
            return method(self, *args, **kwargs)
        except BaseException:
            resumes = method.__name__ == "partial_fit" or before.get("warm_start")
            vars(self).clear()
            vars(self).update({k: v for k, v in before.items() if resumes or not k.endswith("_")})
            raise

    return fit
