"""Several models on the same folds."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid
from sklearn.utils.parallel import Parallel, delayed

from skvision._runtime.cache import CacheFolder
from skvision._runtime.cluster import share
from skvision._runtime.fingerprint import fingerprint
from skvision._runtime.progress import progress
from skvision._runtime.text import first_few
from skvision._runtime.threads import Team, configured_backend
from skvision._runtime.types import Array, Rows, Seed
from skvision._runtime.validation import draw_seed
from skvision.classifiers import check_labels
from skvision.evaluation import _splits
from skvision.evaluation._folds import Experiment, Outcome, Task, run_family
from skvision.evaluation._result import Comparison
from skvision.evaluation._scoring import Scoring, make_scorers
from skvision.evaluation._search import Grid
from skvision.evaluation._sharing import families
from skvision.evaluation._summary import Outcomes, summarize
from skvision.images import is_picture, to_array
from skvision.recipes import default_recipes, full_name, make_recipe

_SMALL = 5000  # up to so many images, folds run side by side; more would multiply the memory

Models: TypeAlias = "str | Sequence[str] | Mapping[str, str | BaseEstimator] | None"


def _named_models(models: Models, X: Rows, seed: int) -> dict[str, BaseEstimator]:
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
    return {
        str(name): make_recipe(model, random_state=seed) if isinstance(model, str) else model
        for name, model in models.items()
    }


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


def _grids(
    param_grids: Mapping[str, Grid | list[Grid]] | None, models: dict[str, BaseEstimator]
) -> dict[str, list[Grid]]:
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


def _sizes(train_sizes: Sequence[float] | None, available: int, n_classes: int) -> list[int]:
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


def _run(
    experiment: Experiment, tasks: list[Task], side_by_side: bool, n_jobs: int | None
) -> Iterator[dict[str, Outcome]]:
    """Yield each task's outcomes. Alone, a task gets all the cores; beside others, its share."""
    remote = configured_backend() and n_jobs != 1
    cores = Team(n_jobs).size
    workers = min(cores, len(tasks))
    if not remote and (workers == 1 or not side_by_side):
        return (run_family(experiment, task, n_jobs) for task in tasks)
    shared, threads = share(experiment), None if remote else cores // workers
    n_workers = (n_jobs or get_active_backend()[1] or -1) if remote else workers
    calls = (delayed(run_family)(shared, task, threads) for task in tasks)
    return iter(Parallel(n_workers, return_as="generator", batch_size=1)(calls))


def compare(
    models: Models,
    X: Rows,
    y: ArrayLike,
    cv: _splits.Folds = 5,
    groups: ArrayLike | None = None,
    test: tuple[Rows, ArrayLike] | None = None,
    n_jobs: int | None = None,
    *,
    scoring: Scoring = None,
    param_grids: Mapping[str, Grid | list[Grid]] | None = None,
    train_sizes: Sequence[float] | None = None,
    memory: CacheFolder = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> Comparison:
    """Score models on the same folds, and test whether the best one's lead is real.

    Steps that pipelines share are computed once. A model that fails is reported with its error,
    and the others go on; if all fail, the first error is raised.

    Parameters
    ----------
    models : list of str, dict or None
        Names for `make_recipe`, or a dict of names and any estimators. None is the default set.
    X : n_images images
        In any form that the models take.
    y : array-like of shape (n_images,)
        The labels.
    cv : int, splitter or iterable of splits, default=5
        A number gives shuffled, stratified folds.
    groups : array-like of shape (n_images,), optional
        Images of one group stay within one fold.
    test : (X, y), optional
        A test set, which replaces cross-validation.
    n_jobs : int, optional
        Cores; by default this process's share of the machine.
    scoring : str, scorer, or a list or dict of them, optional
        Further scores. The first ranks the models, in place of mean per-class accuracy.
    param_grids : dict, optional
        For some of the models, a grid to search by three-fold cross-validation within each
        training set.
    train_sizes : list of int or float, optional
        Numbers or shares of training images, for learning curves.
    memory : path or joblib.Memory, optional
        Keeps each finished fold of each model, so that no run repeats it.
    random_state : int, RandomState or None, default=0
        Fixes the folds, and seeds the recipes.
    verbose : int, default=0
        Whether to show progress.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare
    >>> digits = load_digits()
    >>> result = compare(["pixels-softmax", "polar"], digits.images, digits.target, cv=3, n_jobs=1)
    >>> result["pixels-softmax"].accuracy > 0.95
    True
    """
    drawn = draw_seed(random_state)
    seed = random_state if isinstance(random_state, int) else drawn
    X, y = _checked(X, y, "y")
    if len(set(y.tolist())) < 2:
        raise ValueError(f"A comparison needs two classes, but all images have the label {y[0]}.")
    if groups is not None and np.shape(groups) != y.shape:
        raise ValueError(f"groups must have shape {y.shape}, like y; got {np.shape(groups)}.")
    groups = None if groups is None else np.asarray(groups)
    models, scorers = _named_models(models, X, seed), make_scorers(scoring)
    grids, hashes = _grids(param_grids, models), _splits.image_hashes(X)
    if test is None:
        X_test, y_test, test_hashes = X, y, hashes
        splits = _splits.make_splits(cv, X, y, groups, seed)
    else:
        if not isinstance(test, tuple | list) or len(test) != 2:
            raise ValueError("test must be a pair (X, y).")
        X_test, y_test = _checked(test[0], test[1], "the test labels")
        test_hashes = _splits.image_hashes(X_test)
        splits = [(np.arange(len(y)), np.arange(len(y_test)))]
        _check_test_labels(y, y_test)
    _splits.warn_of_leaks(hashes, test_hashes, splits)
    n_classes, available = len(set(y.tolist())), min(len(train) for train, _ in splits)
    sizes = _sizes(train_sizes, available, n_classes)

    contents = hashes or X, y, groups, test_hashes or X_test, y_test
    data_key = "" if memory is None else fingerprint(*contents)
    metric = next(iter(scorers), "balanced_accuracy")
    data = X, y, groups, X_test, y_test, n_classes
    experiment = Experiment(
        models, grids, scorers, metric, *data, len(splits) == 1, seed, memory, data_key
    )
    tasks = [
        Task(names, size, number, _splits.subsample(train, y, size, seed) if size else train, rows)
        for size in (None, *(size for size in sizes if size < available))
        for names in families(models)
        for number, (train, rows) in enumerate(splits)
    ]
    side_by_side = len(splits) > 1 and (n_jobs is not None or len(y) <= _SMALL)
    outcomes: Outcomes = {}
    with progress("compare", len(tasks), verbose) as advance:
        for task, found in zip(tasks, _run(experiment, tasks, side_by_side, n_jobs), strict=True):
            for name, outcome in found.items():
                outcomes.setdefault((name, task.size), []).append(outcome)
            part = "" if task.size is None else f" on {task.size} images"
            is_last = task.split == len(splits) - 1
            advance(1, f"{', '.join(task.names)}{part} done" if is_last else "")
    return summarize(experiment, splits, sizes, outcomes)


def _check_test_labels(y: Array, y_test: Array) -> None:
    tested = set(y_test.tolist())
    unknown = sorted(tested - set(y.tolist()))
    if len(unknown) == len(tested):
        raise ValueError(
            f"None of the test labels ({first_few(unknown)}) occurs in the training set."
        )
    if unknown:
        warnings.warn(
            "The training set lacks these test classes, which no model can get right: "
            f"{first_few(unknown)}.",
            stacklevel=3,
        )
