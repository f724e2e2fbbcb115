"""What a comparison found, as numbers, data frames and JSON."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skvision._runtime.extras import require
from skvision._runtime.files import write_text
from skvision._runtime.formats import FORMAT, current_state
from skvision._runtime.targets import TargetKind
from skvision._runtime.types import Array, Rows, StrPath
from skvision._runtime.validation import check_choice, check_integer
from skvision.evaluation._answer import findings, how_to_train
from skvision.evaluation._data import picture_columns
from skvision.evaluation._outputs import Outputs
from skvision.evaluation._privacy import PrivateNames, without_folders
from skvision.evaluation.targets._reading import target_named
from skvision.recipes import OTHER

if TYPE_CHECKING:
    from pandas import DataFrame

_SUSPECTS_IN_JSON = 20


class _Stored:
    """Writes its format into a pickle or a model file, and migrates older state when opened."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(current_state(self, state))


def _plain(value: object) -> object:
    """Bring a value into JSON's types, which lack NaN."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(eq=False)
class ModelResult(_Stored):
    """One model's part of a `Comparison`. A number that is not known is NaN.

    Attributes
    ----------
    name : str
        The model's name in the comparison.
    accuracy, balanced_accuracy, top5_accuracy : float
        Over all tested images that do not leak, each counted once. Balanced accuracy is the mean
        of the classes' recalls, and top-5 accuracy needs more than ten classes.
    accuracy_std, balanced_accuracy_std : float
        The standard deviation over the folds, or the standard error on a test set.
    accuracy_interval, score_interval : (float, float)
        95% intervals of the accuracy, and of the score that ranks the models. They need three
        independent groups.
    gap_interval : (float, float)
        The 95% interval of how far this model is behind the best in the ranking score. It is
        adjusted for all pairs of models, so it lies above zero exactly if `p_value` is under 0.05.
    scores, fold_scores : dict
        Each score by name, those of `scoring` too: its value, and its array (n_splits,). Several
        labels have ``average_precision`` (the mean over the labels), ``f1_micro`` and ``f1_macro``.
        A number has ``mean_absolute_error``, ``r2`` and ``root_mean_squared_error``.
    fit_time, predict_time : float
        The mean time for one split, in seconds.
    model_size, n_features : float
        The bytes of the pickled model, and the features that its class scores are made from.
    p_value : float
        The p-value of the paired test against the best model, adjusted for all pairs of models.
    verdict : str
        The test in words, with the number of further images needed to decide. A gap under 0.01,
        or for a number under 1% of the error of guessing, counts as negligible.
    beats_median : bool or None
        For a number, whether the model is significantly better than guessing the median.
    param_grid : list of dict
        The values that were searched, if any.
    best_params : list of dict
        What the grid search chose in each split.
    learning_curve, learning_curve_intervals : dict
        The ranking score for each number of training images, and its 95% interval.
    learning_verdict : str
        Whether more labelled images are likely to help. They are unlikely to if the last
        doubling gained at most two points.
    predictions : ndarray of shape (n_tested,) or (n_tested, n_labels)
        Out-of-fold predictions, in the order of `Comparison.indices`.
    error : str or None
        Why the model has no scores.
    per_class : dict
        For each class, a Bunch of its ``recall``, ``precision`` and ``count``. Each of several
        labels also has its ``f1`` and ``average_precision``.
    class_scores : ndarray of shape (n_tested, n_classes) or None
        Out-of-fold values of ``decision_function``, or else of ``predict_proba``, for
        `Comparison.classes`. A class that a fold did not train on has NaN.
    positive_scores : ndarray of shape (n_tested,) or (n_tested, n_labels), or None
        With ``positive=``, out-of-fold scores that are high for the positive classes, and on one
        scale for all folds. From them come ``roc_auc``, ``average_precision`` and ``false_alarms``
        in `scores`. Several labels have a column each, for their average precisions.
    scores_with_leaks : dict
        If `Comparison.leaked` lists any test images, each score with those counted too.
    recipe : str or None
        The model's name for `make_recipe`, if it was given as one.
    left_out : bool
        Whether the time limit kept it from finishing. `error` then says so.
    stopped : bool
        Whether it was stopped after its first folds, for being clearly behind. Its scores, their
        intervals and its costs are then those of these folds. It has no predictions and no test.
    kind : str
        Its features: "raw pixels", "hand-made", "trained here", "pretrained", several of these
        joined by " + ", or "other" if its steps do not tell.
    settings : dict
        The parameters of its recipe that ``skvision compare --set`` changed.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare
    >>> digits = load_digits(n_class=5)
    >>> result = compare(["pixels-softmax"], digits.images, digits.target, cv=3, n_jobs=1)
    >>> softmax = result["pixels-softmax"]
    >>> low, high = softmax.accuracy_interval
    >>> 0.8 < low < softmax.accuracy < high
    True
    >>> softmax.per_class[0].count, softmax.per_class[0].recall > 0.95
    (178, True)
    """

    name: str
    accuracy: float = math.nan
    accuracy_std: float = math.nan
    accuracy_interval: tuple[float, float] = (math.nan, math.nan)
    balanced_accuracy: float = math.nan
    balanced_accuracy_std: float = math.nan
    top5_accuracy: float = math.nan
    scores: dict[str, float] = field(default_factory=dict)
    fold_scores: dict[str, Array] = field(default_factory=dict, repr=False)
    fit_time: float = math.nan
    predict_time: float = math.nan
    model_size: float = math.nan
    n_features: float = math.nan
    p_value: float = math.nan
    verdict: str = ""
    best_params: list[dict[str, object]] = field(default_factory=list)
    learning_curve: dict[int, float] = field(default_factory=dict)
    predictions: Array = field(default_factory=lambda: np.empty(0), repr=False)
    error: str | None = None
    per_class: dict[object, Bunch] = field(default_factory=dict, repr=False)
    class_scores: Array | None = field(default=None, repr=False)
    scores_with_leaks: dict[str, float] = field(default_factory=dict)
    recipe: str | None = None
    left_out: bool = False
    score_interval: tuple[float, float] = (math.nan, math.nan)
    gap_interval: tuple[float, float] = (math.nan, math.nan)
    param_grid: list[dict[str, list[object]]] = field(default_factory=list)
    learning_curve_intervals: dict[int, tuple[float, float]] = field(default_factory=dict)
    learning_verdict: str = ""
    positive_scores: Array | None = field(default=None, repr=False)
    stopped: bool = False
    kind: str = OTHER
    beats_median: bool | None = None
    settings: dict[str, object] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        """Whether it ran on all splits, and so has predictions and takes part in the tests."""
        return self.error is None and not self.stopped

    def __getstate__(self) -> dict[str, Any]:
        # As pairs, since a model file would lose some kinds of labels as keys.
        pairs = [[key, dict(it)] for key, it in self.per_class.items()]
        return super().__getstate__() | {"per_class": pairs}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.per_class = {key: Bunch(**it) for key, it in dict(self.per_class).items()}


@dataclass(eq=False, repr=False)
class Ranking(_Stored, Mapping[str, ModelResult]):
    """The numbers of a comparison. `Comparison` adds its text and pages, and lists the fields."""

    results: dict[str, ModelResult]
    metric: str
    chance: dict[str, float]
    n_splits: int
    n_train: int
    indices: Array
    paths: Array | None
    y_true: Array
    random_state: int
    versions: dict[str, str]
    classes: Array
    folds: Array
    n_groups: int
    _images: Rows
    _fitted: dict[str, BaseEstimator | None] | None = None  # the models of the first split
    _training: tuple[Rows, Array] | None = None  # all training images, and that split's rows
    _learned: dict[str, tuple[str, Array]] = field(default_factory=dict)  # pictures in their place
    _named_groups: list[Array] = field(default_factory=list)  # for `anonymized` to look for
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    leaked: Array = field(default_factory=lambda: np.empty(0, int))
    leaked_from: Array = field(default_factory=lambda: np.empty(0, int))
    duplicates: Array | None = None
    duplicates_grouped: bool = False
    train_command: str | None = None
    sample: list[tuple[Array, Array]] | None = None
    positive: Array | None = None
    recall: float | None = None
    target: TargetKind = "class"

    def __getitem__(self, name: str) -> ModelResult:
        return self.results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def best(self) -> str:
        """The name of the model that ranks first."""
        return next(iter(self))

    @property
    def answer(self) -> str:
        """Which kind of features wins, which faster model is as good, and how to train the best.

        Each sentence has a line, and so has the command. An `anonymized` result has no command.
        """
        return "\n".join([*findings(self), "\n  ".join(how_to_train(self))]).rstrip("\n")

    def suspects(self, n: int = 10, *, model: str | None = None) -> list[Bunch]:
        """Return the likeliest wrong labels among the tested images, worst first.

        Images are ranked by their own class's out-of-fold score minus the best other class's.
        With several labels, an image is ranked by the label that the model contradicts most, and
        ``suggested`` says whether the image should have it. A number is ranked by its error.

        Parameters
        ----------
        n : int, default=10
            The maximum number of images to return.
        model : str, optional
            Whose scores to use; by default the best model's that has any. A model without
            scores names just the images that it got wrong.

        Returns
        -------
        list of Bunch
            With the image's ``index``, its ``path`` or None, its ``label``, the ``suggested`` one,
            and the ``margin`` between them. That is negative where the model disagrees.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.linear_model import LogisticRegression
        >>> from skvision import compare
        >>> X, y = load_iris(return_X_y=True)
        >>> y[7] = 2
        >>> result = compare({"softmax": LogisticRegression(max_iter=999)}, X, y, n_jobs=1)
        >>> (worst,) = result.suspects(1)
        >>> worst.index, worst.label, worst.suggested
        (7, 2, 0)
        """
        check_integer("n", n, 0)
        working = [name for name, result in self.items() if result.finished]
        check_choice("model", model, [*working, None])
        scored = (name for name in working if self[name].class_scores is not None)
        result = self[next(scored, self.best) if model is None else model]
        _, rows, images = np.unique(self.indices, return_index=True, return_inverse=True)
        outputs = Outputs(self.classes, result.predictions, result.class_scores, None)
        target = target_named(self.target, self.classes)
        margins, labels, suggested = target.suspects(self.y_true, outputs, self.folds, images)
        worst = np.argsort(margins, kind="stable")[:n]
        worst = worst[margins[worst] < (0 if result.class_scores is None else np.inf)]
        return [
            Bunch(
                index=int(self.indices[rows[image]]),
                path=None if self.paths is None else self.paths[rows[image]],
                label=label,
                suggested=other,
                margin=float(margins[image]),
            )
            for image, label, other in zip(
                worst, labels[worst].tolist(), suggested[worst].tolist(), strict=True
            )
        ]

    def anonymized(self) -> Self:
        """Return a copy without images, paths and group names, as a model file or a write-up holds.

        Messages and errors that name a file or a group are withheld, and only the best model keeps
        its `ModelResult.class_scores`. A model that is named by a path loses the folders.
        """
        parts = [self._images, *(self._training or ())[:1]]
        files = [it for part in parts for it in picture_columns(part) if it.ndim == 1]
        given = (it for one in self.values() for it in (one.recipe, *one.settings.values()))
        renamed = without_folders([*self, *(it for it in given if isinstance(it, str))])
        public = [*map(renamed, self), *self.classes.tolist()]
        private = PrivateNames(files, self._named_groups, public)
        results = {}
        for name, result in self.items():
            results[renamed(name)] = copy = replace(
                result,
                name=renamed(name),
                recipe=result.recipe and renamed(result.recipe),
                settings={
                    key: renamed(it) if isinstance(it, str) else it
                    for key, it in result.settings.items()
                },
                error=result.error and renamed(result.error),
                verdict=renamed(result.verdict),
                learning_verdict=renamed(result.learning_verdict),
                class_scores=result.class_scores if name == self.best else None,
            )
            if copy.error and private.occur_in(copy.error):
                withheld = "Its error is withheld, since it may name a file or a group."
                copy.error, copy.verdict = withheld, copy.verdict.replace(copy.error, withheld)
        return replace(
            self,
            results=results,
            warnings=private.withheld(list(map(renamed, self.warnings)), "warning"),
            notes=private.withheld(list(map(renamed, self.notes)), "note"),
            paths=None,
            train_command=None,
            _images=np.empty((0, 0)),
            _fitted=None,
            _training=None,
            _named_groups=[],
        )

    def to_frame(self) -> "DataFrame":
        """Return a pandas DataFrame with a row for each model."""
        rows = []
        for result in self.values():
            row = {key: value for key, value in vars(result).items() if np.isscalar(value)}
            row["accuracy_low"], row["accuracy_high"] = result.accuracy_interval
            row["score_low"], row["score_high"] = result.score_interval
            row["gap_low"], row["gap_high"] = result.gap_interval
            rows.append(row | result.scores | {"error": result.error})
        return require("pandas", "pandas", "to_frame").DataFrame(rows).set_index("name")

    def predictions_frame(self) -> "DataFrame":
        """Return a pandas DataFrame with each tested image's path, label and predictions.

        Several labels get a column each, such as "y_true: rust".
        """
        arrays = {name: result.predictions for name, result in self.items() if result.finished}
        columns = {"path": self.paths}
        for name, values in ({"y_true": self.y_true} | arrays).items():
            if values.ndim == 1:
                columns[name] = values
            else:
                columns |= {f"{name}: {it}": values[:, at] for at, it in enumerate(self.classes)}
        return require("pandas", "pandas", "predictions_frame").DataFrame(columns, self.indices)

    def to_json(self, path: StrPath | None = None) -> str:
        """Return the attributes and the `answer` as JSON, with the results under "models".

        It adds the first "suspects" that the model disagrees with, and leaves out the bulky
        `ModelResult.class_scores` unless some classes are `positive`.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the text to as well.
        """
        own = {key: it for key, it in vars(self).items() if key[0] != "_" and key != "results"}
        bulky = "class_scores" if self.positive is None else None
        models = {
            name: {key: it for key, it in vars(result).items() if key != bulky}
            for name, result in self.items()
        }
        suspects = [found for found in self.suspects(_SUSPECTS_IN_JSON) if found.margin < 0]
        content = {"best": self.best, "answer": self.answer, "models": models, **own}
        content["suspects"] = suspects
        text = json.dumps(_plain(content), default=repr)
        if path is not None:
            write_text(path, text)
        return text
