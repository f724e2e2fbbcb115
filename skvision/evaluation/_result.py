"""What a comparison found, and its forms as text, table and JSON."""

import html
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.extras import require
from skvision._runtime.files import write_text
from skvision._runtime.text import printable, table
from skvision._runtime.types import Array, Rows, StrPath
from skvision.report import Exhibits, render

if TYPE_CHECKING:
    from pandas import DataFrame

_ACCURACIES = ("accuracy", "balanced_accuracy", "top5_accuracy")


def percent_or_number(metric: str, value: float) -> str:
    """Accuracies read best as percentages."""
    if math.isnan(value):
        return "-"
    return f"{value:.1%}" if metric in _ACCURACIES else f"{value:.3f}"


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
class ModelResult:
    """One model's part of a `Comparison`. Numbers are means over the folds, or NaN.

    Attributes
    ----------
    name : str
    accuracy, balanced_accuracy, top5_accuracy : float
        The second is mean per-class accuracy; the third needs more than ten classes.
    accuracy_std, balanced_accuracy_std : float
        The deviation over the folds, or over bootstrap resamples of a test set.
    accuracy_interval : (float, float)
        A 95% confidence interval.
    scores, fold_scores : dict
        Each score by name, those of `scoring` too: its mean, and its array (n_splits,).
    fit_time, predict_time : float
        Seconds for one split.
    model_size, n_features : float
        The bytes of the pickled model, and the features that its class scores are made from.
    p_value : float
        Of the paired test against the best model, adjusted by Holm's method.
    verdict : str
        That, as a sentence.
    best_params : list of dict
        What the grid search chose in each split.
    learning_curve : dict
        The ranking score for each number of training images.
    predictions : ndarray of shape (n_tested,)
        Out-of-fold labels, in the order of `Comparison.indices`.
    error : str or None
        Why the model failed.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skvision import compare
    >>> result = compare({"guess": DummyClassifier()}, [[0]] * 8, [0, 1] * 4, cv=2, n_jobs=1)
    >>> result["guess"].accuracy
    0.5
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


@dataclass(eq=False, repr=False)
class Comparison(Mapping[str, ModelResult]):
    """The result of `compare`: a mapping from names to `ModelResult`, best first.

    It prints as a table with a verdict, in a notebook too.

    Attributes
    ----------
    metric : str
        The score that ranks the models.
    chance : dict
        The ``accuracy`` and ``balanced_accuracy`` of always guessing the commonest class.
    n_splits, n_train : int
        The number of splits, and of training images in each.
    indices, y_true : ndarray of shape (n_tested,)
        The index and the label of each tested image.
    paths : ndarray of shape (n_tested,) or None
        Their files.
    random_state : int
    versions : dict
        What it takes to repeat the run.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.dummy import DummyClassifier
    >>> from skvision import compare
    >>> digits = load_digits()
    >>> models = {"guess": DummyClassifier(), "softmax": "pixels-softmax"}
    >>> result = compare(models, digits.images, digits.target, n_jobs=1)
    >>> result.best, result["guess"].verdict
    ('softmax', 'guess is ... points behind softmax: the gap is real (p < 0.001).')
    """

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
    _images: Rows
    _learned: dict[str, tuple[str, Array]]  # only pickles of the first release hold pictures
    _fitted: dict[str, BaseEstimator] | None = None  # the models of the first split
    _training: tuple[Rows, Array] | None = None  # all training images, and that split's rows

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

    def _caption(self) -> str:
        tested = f"{len(self.indices):,} images in {len(np.unique(self.y_true))} classes"
        if self.n_splits == 1:
            trained = f"Trained on {self.n_train:,} images"
            return f"{trained}, tested on {tested}; ± is a bootstrap deviation."
        caveat = " So few folds can prove only very large gaps." if self.n_splits < 4 else ""
        return (
            f"{self.n_splits} folds of {tested}; ± is the deviation over folds, times are for one."
            + caveat
        )

    def _rows(self) -> list[list[str]]:
        """The table's cells, header first."""
        more = [key for key in self[self.best].scores if key not in _ACCURACIES[:2]]
        titles = ["top-5" if key == "top5_accuracy" else key for key in more]
        costs = ["fit", "predict", "size", "features"]
        rows = [["model", "per-class", "accuracy", "95% CI", *titles, *costs]]
        for r in self.values():
            size = (
                f"{r.model_size / 1e6:.1f} MB"
                if r.model_size > 1e6
                else f"{r.model_size / 1e3:.0f} kB"
            )
            cells = [
                f"{r.balanced_accuracy:.1%} ± {100 * r.balanced_accuracy_std:.1f}",
                f"{r.accuracy:.1%} ± {100 * r.accuracy_std:.1f}",
                "{:.1f}-{:.1f}".format(*np.multiply(r.accuracy_interval, 100)),
                *(percent_or_number(key, r.scores.get(key, math.nan)) for key in more),
                f"{r.fit_time:.1f} s",
                f"{r.predict_time:.2f} s",
                size,
                f"{r.n_features:,.0f}",
            ]
            shown = ["-" if "nan" in cell else cell for cell in cells]
            rows.append([r.name, "failed" if r.error else shown[0], *shown[1:]])
        chance = [f"{self.chance[key]:.1%}" for key in ("balanced_accuracy", "accuracy")]
        return [*rows, ["chance", *chance, *[""] * (len(rows[0]) - 3)]]

    def __repr__(self) -> str:
        parts = [self._caption(), table(self._rows())]
        if sizes := list(self[self.best].learning_curve):
            curves = [
                [
                    r.name,
                    *(percent_or_number(self.metric, value) for value in r.learning_curve.values()),
                ]
                for r in self.values()
                if r.learning_curve
            ]
            parts.append(table([["training images", *sizes], *curves]))
        verdicts = (printable(" ".join(result.verdict.split())) for result in self.values())
        return "\n\n".join([*parts, "\n".join(verdicts)])

    def _html_table(self) -> str:
        def escape(text: str) -> str:  # a notebook would typeset what stands between dollars
            return html.escape(printable(text)).replace("$", "<span>$</span>")

        header, *rows = self._rows()
        lines = [f"<caption>{escape(self._caption())}</caption>"]
        for tag, cells in [("th", header), *(("td", row) for row in rows)]:
            lines.append("<tr>" + "".join(f"<{tag}>{escape(c)}</{tag}>" for c in cells) + "</tr>")
        return f"<table>{''.join(lines)}</table>"

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{html.escape(printable(r.verdict))}</li>" for r in self.values())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{self._html_table()}<ul>{items}</ul></div>'
        )

    def to_frame(self) -> "DataFrame":
        """Return a pandas DataFrame with a row for each model."""
        rows = []
        for result in self.values():
            row = {key: value for key, value in vars(result).items() if np.isscalar(value)}
            row["accuracy_low"], row["accuracy_high"] = result.accuracy_interval
            rows.append(row | result.scores | {"error": result.error})
        return require("pandas", "pandas", "to_frame").DataFrame(rows).set_index("name")

    def predictions_frame(self) -> "DataFrame":
        """Return a pandas DataFrame with each tested image's path, label and predictions."""
        columns = {"path": self.paths, "y_true": self.y_true}
        columns |= {name: result.predictions for name, result in self.items() if not result.error}
        return require("pandas", "pandas", "predictions_frame").DataFrame(columns, self.indices)

    def to_json(self, path: StrPath | None = None) -> str:
        """Return the attributes as JSON, with the results under "models"; also write to `path`."""
        fields = {
            key: value for key, value in vars(self).items() if key[0] != "_" and key != "results"
        }
        models = {name: vars(result) for name, result in self.items()}
        text = json.dumps(_plain({"best": self.best, "models": models, **fields}), default=repr)
        if path is not None:
            write_text(path, text)
        return text

    def to_html(self, path: StrPath | None = None) -> str:
        """Return a self-contained page with the verdict and pictures; also write it to `path`."""
        table = self._html_table()
        text = render(
            self, Exhibits(table, self._images, self._fitted, self._training, self._learned)
        )
        if path is not None:
            write_text(path, text)
        return text
