"""Checking the arguments of `compare`, and bringing each into one form."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision.classifiers import check_labels
from skvision.evaluation._layout import Labelled
from skvision.evaluation._leaks import checked_groups
from skvision.evaluation._search import Grid
from skvision.images import is_picture, to_array
from skvision.recipes import default_recipes, full_name

Models: TypeAlias = "str | Sequence[str] | Mapping[str, str | BaseEstimator] | None"
Grids: TypeAlias = Mapping[str, Grid | list[Grid]] | None
TestSet: TypeAlias = tuple[Rows, ArrayLike] | tuple[Rows, ArrayLike, ArrayLike | None]


def named_models(models: Models, X: Rows) -> dict[str, str | BaseEstimator]:
    """Each model's estimator or recipe, by its name."""
    if models is None:
        models = default_recipes(X)
    if isinstance(models, str):
        models = models.split(",")
    if isinstance(models, list | tuple) and all(isinstance(name, str) for name in models):
        models = {name.strip(): name for name in models}
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be recipe names, or a dict of names and estimators.")
    for name, model in models.items():
        if not isinstance(model, str) and (isinstance(model, type) or not hasattr(model, "fit")):
            raise ValueError(
                f"models[{name!r}] must be an estimator or a recipe name; got {model!r}."
            )
    return {str(name): model for name, model in models.items()}


def _checked(X: Rows, y: ArrayLike, name: str) -> tuple[Rows, Array]:
    """Make a batch of images an array, which is cheap to index; leave other data as it is."""
    first = X if is_picture(X) and not hasattr(X, "shape") else None
    if isinstance(X, list | tuple) or np.ndim(X) == 1:
        first = next(iter(X), None)
    if is_picture(first):
        forms = {(it.shape, it.dtype) if isinstance(it, np.ndarray) else None for it in X}
        alike = isinstance(X, list | tuple) and len(forms) == 1 and None not in forms
        X = np.array(X) if alike else to_array(X)
    return X, check_labels(y, X.shape[0] if hasattr(X, "shape") else len(X), name)


def training_set(X: Rows, y: ArrayLike, groups: ArrayLike | None) -> Labelled:
    """The images to train on, which must have two classes."""
    X, y = _checked(X, y, "y")
    if len(set(y.tolist())) < 2:
        raise ValueError(f"A comparison needs two classes, but all images have the label {y[0]}.")
    return Labelled(X, y, checked_groups(groups, y))


def held_out_set(test: TestSet, y_train: Array) -> Labelled:
    """The images to test on, which must share a class with the training set."""
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ValueError("test must be a pair (X, y), or (X, y, groups).")
    X, y = _checked(test[0], test[1], "the test labels")
    if set(y.tolist()).isdisjoint(y_train.tolist()):
        labels = first_few(np.unique(y).tolist())
        raise ValueError(f"None of the test labels ({labels}) occurs in the training set.")
    groups = test[2] if len(test) == 3 else None
    return Labelled(X, y, checked_groups(groups, y, "the test groups"))


def full_grids(param_grids: Grids, models: dict[str, BaseEstimator]) -> dict[str, list[Grid]]:
    """The grids, with the parameters' full names."""
    if unknown := [name for name in param_grids or {} if name not in models]:
        raise ValueError(
            f"param_grids names {first_few(unknown)}, but the models are "
            f"{first_few(list(models), 12)}."
        )
    return {
        name: [
            {full_name(models[name], key): values for key, values in part.items()}
            for part in ParameterGrid(grid).param_grid
        ]
        for name, grid in (param_grids or {}).items()
    }


def curve_sizes(train_sizes: Sequence[float] | None, available: int, n_classes: int) -> list[int]:
    """The training sizes of the learning curves, as numbers of images."""
    sizes = set()
    for size in np.atleast_1d(np.asarray([] if train_sizes is None else train_sizes, object)):
        is_share = isinstance(size, float | np.floating) and 0 < size <= 1
        count = max(n_classes, round(size * available)) if is_share else size
        if not isinstance(count, int | np.integer) or not n_classes <= count <= available:
            raise ValueError(
                f"train_sizes must hold shares in (0, 1] or counts from {n_classes} to "
                f"{available}; got {size!r}."
            )
        sizes.add(int(count))
    return sorted(sizes)
