"""Several models on the same folds."""

import time
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from skvision._runtime.cache.store import CacheFolder, caching
from skvision._runtime.docstrings import documented
from skvision._runtime.messages import collected_messages, note_texts, warning_texts
from skvision._runtime.parallel.threads import thread_limit
from skvision._runtime.targets import TargetKind, has_several_columns
from skvision._runtime.text import first_few
from skvision._runtime.types import Rows, Seed
from skvision._runtime.validation import integer_seed
from skvision.checking import NEAR_SEARCH_LIMIT
from skvision.evaluation import (
    Folds,
    Positive,
    Scoring,
    TestSet,
    held_out_set,
    training_set,
)
from skvision.experiment._experiment import Experiment
from skvision.experiment._folds import Grid
from skvision.experiment._scan import DUPLICATES_PARAMETERS, Duplicates
from skvision.recipes import default_recipes, listed_recipes, make_recipe, split_names
from skvision.report import Comparison

Models: TypeAlias = "str | Sequence[str] | Mapping[str, str | BaseEstimator] | None"
Grids: TypeAlias = Mapping[str, Grid | list[Grid]] | None


class DefaultModels(dict[str, BaseEstimator]):
    """The default recipes, as the command has set them up. The user has named none of them."""


def _implied_target(models: Models, y: ArrayLike) -> TargetKind | None:
    """What a column `y` is, if the user's own estimators tell."""
    if not isinstance(models, Mapping) or y is None or has_several_columns(y):
        return None
    own = [model for model in models.values() if isinstance(model, BaseEstimator)]
    if any(map(is_classifier, own)) == any(map(is_regressor, own)):
        return None
    return "class" if any(map(is_classifier, own)) else "number"


def _named_models(models: Models, X: Rows, target: TargetKind) -> dict[str, str | BaseEstimator]:
    """Each model's estimator or recipe, by its name."""
    if models is None:
        models = default_recipes(X, target)
    if isinstance(models, str):
        models = split_names(models, ",")
    if isinstance(models, list | tuple) and all(isinstance(name, str) for name in models):
        models = {name: name for name in listed_recipes(models, target)}
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be recipe names, or a dict of names and estimators.")
    for name, model in models.items():
        if not isinstance(model, str) and (isinstance(model, type) or not hasattr(model, "fit")):
            raise ValueError(
                f"models[{name!r}] must be an estimator or a recipe name; got {model!r}."
            )
    return {str(name): model for name, model in models.items()}


@documented(DUPLICATES_PARAMETERS)
def compare(
    models: Models,
    X: Rows,
    y: ArrayLike,
    cv: Folds = 5,
    groups: ArrayLike | None = None,
    test: TestSet | None = None,
    n_jobs: int | None = None,
    *,
    target: TargetKind | None = None,
    target_names: Sequence[object] | None = None,
    scoring: Scoring = None,
    positive: Positive = None,
    param_grids: Grids = None,
    train_sizes: Sequence[float] | None = None,
    duplicates: Duplicates = "group",
    duplicates_limit: int | None = NEAR_SEARCH_LIMIT,
    time_limit: float | None = None,
    memory: CacheFolder = None,
    random_state: Seed = 0,
    verbose: int = 0,
) -> Comparison:
    """Score models on the same folds, and test whether the best one's lead is significant.

    Steps that pipelines share are computed once. A model that fails is reported with its error,
    and the others go on; if all fail, the first error is raised.

    Parameters
    ----------
    models : list of str, dict, "all" or None
        Names for `make_recipe`, or a dict of names and any estimators. "all" is every recipe but
        "auto". None is the default set, whose CNN is stopped after two folds if clearly behind.
    X : n_images images
        In any form that the models take.
    y : array-like of shape (n_images,) or (n_images, n_labels)
        A class or a number for each image, or an indicator matrix of several labels.
    cv : int, splitter or iterable of splits, default=5
        A number gives shuffled, stratified folds. Other splits are used as they are.
    groups : array-like of shape (n_images,), optional
        Images of one group stay within one fold, and count as one independent sample.
    test : (X, y) or (X, y, groups), optional
        A test set, which replaces cross-validation.
    {n_jobs}
    target : {"class", "labels", "number"}, optional
        What `y` is. By default a matrix holds labels, unless each row has exactly one 1, and a
        column holds classes, unless it has fractions or the models are regressors. More than 20
        different whole numbers are ambiguous, and an error, unless they count up from 0 or 1.
    target_names : list, optional
        The names of the matrix's columns. A DataFrame has its own.
    scoring : str, scorer, or a list or dict of them, optional
        Further scores. The first ranks the models, in place of balanced accuracy, the mean average
        precision of several labels, or the mean absolute error of a number. If one needs
        probabilities, a model that has only class scores is calibrated in each fold.
    positive : label or list of labels, optional
        The positive class or classes, like scikit-learn's ``pos_label``. Each model then also gets
        its ``roc_auc``, its ``average_precision``, and ``false_alarms``, the false-positive rate at
        a recall of 95%. As a `scoring`, the first two, "recall", "precision", "f1", "jaccard" and
        "specificity" (1 minus that rate) refer to these classes.
    param_grids : dict, optional
        For some of the models, a grid to search by three-fold cross-validation within each
        training set.
    train_sizes : list of int or float, optional
        Numbers or shares of training images, for learning curves. They are taken group by group.
    {duplicates, duplicates_limit}
    time_limit : float, optional
        Seconds for the whole call. The models run one after another, and those that do not fit
        are listed as left out. Over 1,000 images, they first run on a sample, and then on larger
        ones for as long as the next one fits. Another library's `fit` cannot be interrupted.
    memory : path or joblib.Memory, optional
        The cache. It keeps copies, features and each fold's outputs, so that no run repeats them,
        whatever its `scoring`. What your own code computes is shared only within the call.
    random_state : int, RandomState or None, default=0
        Fixes the folds, and seeds the recipes.
    verbose : int, default=0
        Whether to show the plan, the time left, and each score as it comes.

    Returns
    -------
    Comparison
        A mapping from the models' names to their results, best first. It prints as a table.

    See Also
    --------
    AutoClassifier : Compares recipes, and fits the best of them.
    make_recipe : The pipeline behind a name.

    Notes
    -----
    Duplicates are kept within one fold, unless a set of them is too large for that: over half of
    the images, or over 90% of a class. Such a set is spread over the folds, and its test images are
    left out of the scores. Blank images never join groups. A table of features is not searched for
    duplicates, since equal rows need not be duplicates, nor are files that only your own pipeline
    can read. Flat rows count as images if a model has their `image_shape`.

    References
    ----------
    Bayle, Bayle, Janson and Mackey, "Cross-validation confidence intervals for test error", 2020.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare
    >>> digits = load_digits(n_class=4)
    >>> result = compare(["pixels-softmax", "polar"], digits.images, digits.target, cv=3, n_jobs=1)
    >>> result["pixels-softmax"].accuracy > 0.95
    True
    >>> print(result[result.best].verdict)
    p... scores best, with balanced accuracy 9...%. Its 95% interval is 9...% to 9...%.
    """
    start, seed = time.time(), integer_seed(random_state)
    with caching(memory), thread_limit(n_jobs), collected_messages() as messages:
        data = training_set(X, y, groups, target or _implied_target(models, y), target_names)
        names = getattr(y, "columns", None) if target_names is None else target_names
        held_out, kind = None if test is None else held_out_set(test, data, names), data.target.kind
        named, grids = _named_models(models, data.X, kind), param_grids or {}
        if unknown := [name for name in grids if name not in named]:
            raise ValueError(
                f"param_grids names {first_few(unknown)}, but the models are "
                f"{first_few(list(named), 12)}."
            )
        experiment = Experiment(
            data,
            held_out,
            scoring=scoring,
            positive=positive,
            seed=seed,
            start=start,
            time_limit=time_limit,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        is_default = models is None or isinstance(models, DefaultModels)
        for name, model in named.items():
            recipe = model if isinstance(model, str) else ""
            estimator = (
                make_recipe(recipe, target=kind, random_state=seed)
                if isinstance(model, str)
                else model
            )
            experiment.add(name, estimator, grids.get(name), recipe=recipe, is_default=is_default)
        with experiment.monitored():
            experiment.prepare(
                cv if test is None else None, duplicates, duplicates_limit, train_sizes
            )
            experiment.run()
            result = experiment.result()
    result.warnings, result.notes = warning_texts(messages), note_texts(messages)
    for name, model in named.items():
        result[name].recipe = model if isinstance(model, str) else None
    return result
