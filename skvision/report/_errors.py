"""Which of a model's errors the report shows. There is one class for each kind of target."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.types import Array
from skvision.evaluation import Confusions, Ranking
from skvision.plotting import number_format

# These keep the page within a few megabytes.
_GROUPS = 6  # of confused classes
_LABELS = 20
_IMAGES = 2  # of each kind of error
_LARGEST_ERRORS = 6
_EXPLAINED = 4  # errors, and as many correct predictions


class Case(NamedTuple):
    """An image to show."""

    image: int  # its index in the data
    caption: str = ""
    maps: Sequence[object] = ()  # the values of `explain`'s label for which it gets a heat map


class ErrorGroup(NamedTuple):
    """Some images with one kind of error."""

    subject: object
    error: str
    note: str
    cases: list[Case]
    reference: Case | None = None  # an image that does belong to the predicted class


def amount(count: float) -> str:
    """A count of images. Under repeated folds it need not be a whole number."""
    return f"{count:,.1f}".removesuffix(".0")


class Errors(ABC):
    """The out-of-fold errors of one model. A row is one test of one image."""

    def __init__(self, comparison: Ranking, name: str) -> None:
        self.comparison, self.result = comparison, comparison[name]
        self.true, self.predicted = comparison.y_true, self.result.predictions
        self.weights = 1 / np.bincount(comparison.indices)[comparison.indices]
        self.in_first_split = comparison.folds == 0  # only that split's model is kept

    @property
    @abstractmethod
    def sizes(self) -> Array:
        """The size of each row's error, which is 0 if it has none."""

    @abstractmethod
    def worst(self, seen: Collection[int]) -> list[ErrorGroup]:
        """The worst errors. `seen` has the images that are already on the page."""

    @abstractmethod
    def to_explain(self) -> list[Case]:
        """Correct and wrong predictions of the first split, to show with heat maps."""

    def supports(self, suspect: Bunch) -> Array:
        """Whether each row's prediction is what is suggested for a suspect."""
        return self.predicted == suspect.suggested

    def count(self, chosen: Array) -> str:
        """The number of images in the rows that a mask chooses."""
        return amount(float(self.weights @ chosen))

    def _images(self, rows: Array, keys: Array | None = None) -> list[int]:
        """The images of some rows, once each, with the lowest of the rows' `keys` first."""
        rows = rows if keys is None else rows[np.argsort(keys, kind="stable")]
        return list(dict.fromkeys(self.comparison.indices[rows].tolist()))


class ClassErrors(Errors):
    """Classes that are confused with each other."""

    def __init__(self, comparison: Ranking, name: str) -> None:
        super().__init__(comparison, name)
        self.confusions = Confusions(comparison, name)

    @property
    def sizes(self) -> Array:
        return (self.confusions.true != self.confusions.predicted) * 1

    def _most_confident(self, true: int, predicted: int, rival: int) -> list[int]:
        """The images in one cell of the confusion matrix, by their margin over a rival class."""
        rows, scores = self.confusions.rows_of(true, predicted), self.result.class_scores
        if scores is None or predicted >= scores.shape[1]:
            return self._images(rows)
        with np.errstate(invalid="ignore"):  # a log-probability may be infinite
            return self._images(rows, scores[rows, rival] - scores[rows, predicted])

    def worst(self, seen: Collection[int]) -> list[ErrorGroup]:
        found, groups = self.confusions, []
        for true, predicted in found.commonest(_GROUPS):
            wrong = sorted(self._most_confident(true, predicted, true), key=seen.__contains__)
            members = self._most_confident(predicted, predicted, true)
            members = members or self._images(np.flatnonzero(found.true == predicted))
            name = found.labels[predicted]
            typical = members[len(members) // 2 :]
            groups.append(
                ErrorGroup(
                    found.labels[true],
                    f"predicted as {name}",
                    f"{amount(found.counts[true, predicted])} of its "
                    f"{amount(found.sizes[true])} images",
                    [Case(image) for image in wrong[:_IMAGES]],
                    Case(typical[0], f"for comparison: {name}") if typical else None,
                )
            )
        return groups

    def _rare_classes_first(self, rows: Array) -> Array:
        """A few of these rows: one of each class in turn, starting with the rarest class."""
        true, turns = self.confusions.true[rows], np.zeros(len(rows), int)
        for code in np.unique(true):
            turns[true == code] = np.arange(np.sum(true == code))
        return rows[np.lexsort((true, self.confusions.sizes[true], turns))[:_EXPLAINED]]

    def to_explain(self) -> list[Case]:
        cases, found = [], self.confusions
        for chosen in (self.sizes == 0, self.sizes > 0):
            for row in self._rare_classes_first(np.flatnonzero(self.in_first_split & chosen)):
                true, predicted = found.labels[found.true[row]], found.labels[found.predicted[row]]
                caption = f"{true}, predicted correctly"
                if true != predicted:
                    caption = f"{true}, predicted as {predicted}: the maps for {predicted}, {true}"
                maps = list(dict.fromkeys([predicted, true]))
                cases.append(Case(self.comparison.indices[row], caption, maps))
        return cases


class LabelErrors(Errors):
    """Each label's false negatives and false positives."""

    @property
    def sizes(self) -> Array:
        return (self.true != self.predicted).sum(axis=1)

    def supports(self, suspect: Bunch) -> Array:
        column = self.comparison.classes.tolist().index(suspect.label)
        return self.predicted[:, column] == suspect.suggested

    def _columns(self) -> dict[int, object]:
        """The labels by their columns, from the lowest average precision up."""
        names = self.comparison.classes.tolist()
        order = np.argsort([self.result.per_class[it].average_precision for it in names])
        return {column: names[column] for column in order.tolist()}

    def _outcomes(self, column: int) -> dict[str, Array]:
        """Which rows are a label's true positives, false negatives and false positives."""
        true, predicted = self.true[:, column] == 1, self.predicted[:, column] == 1
        return {
            "found": true & predicted,
            "missed": true & ~predicted,
            "false positive": ~true & predicted,
        }

    def _most_confident(self, column: int, chosen: Array) -> list[int]:
        rows, scores = np.flatnonzero(chosen), self.result.class_scores
        signs = np.where(self.predicted[rows, column], -1, 1)
        return self._images(rows, None if scores is None else signs * scores[rows, column])

    def worst(self, seen: Collection[int]) -> list[ErrorGroup]:
        groups = []
        for column, name in self._columns().items():
            _, missed, extra = self._outcomes(column).values()
            cases = [
                Case(image, caption)
                for caption, chosen in {"missed": missed, "false positive": extra}.items()
                for image in self._most_confident(column, chosen)[:_IMAGES]
            ]
            counts = map(self.count, (missed, self.true[:, column], extra))
            note = "Missed in {} of its {} images. False positives: {}.".format(*counts)
            groups += [ErrorGroup(name, "", note, cases)] if cases else []
        return groups[:_LABELS]

    def to_explain(self) -> list[Case]:
        """A few true positives, and for each label the worst of its more frequent kind of error."""
        correct, wrong = [], []
        for column, name in self._columns().items():
            found, missed, extra = (
                [
                    Case(image, f"{name}: {outcome}", [column])
                    for image in self._most_confident(column, rows & self.in_first_split)
                ]
                for outcome, rows in self._outcomes(column).items()
            )
            correct += found[:1]
            wrong += max(missed, extra, key=len)[:1]
        return correct[:_EXPLAINED] + wrong[:_LABELS]


class NumberErrors(Errors):
    """The predictions that are furthest above and below the true value."""

    @property
    def sizes(self) -> Array:
        return np.abs(self.predicted - self.true)

    def _largest(self, errors: Array, chosen: Array, most: int) -> list[Case]:
        """The images of the chosen rows that have the largest `errors`."""
        text, rows = number_format(self.true), np.flatnonzero(chosen)
        cases: dict[int, Case] = {}
        for row in rows[np.argsort(-errors[rows], kind="stable")]:
            image = int(self.comparison.indices[row])
            caption = f"true {text(self.true[row])}, predicted {text(self.predicted[row])}"
            cases.setdefault(image, Case(image, caption, [None]))
            if len(cases) == most:
                break
        return list(cases.values())

    def worst(self, seen: Collection[int]) -> list[ErrorGroup]:
        residuals, total = self.predicted - self.true, amount(self.weights.sum())
        groups = []
        for side, excess in {"high": residuals, "low": -residuals}.items():
            if cases := self._largest(excess, excess > 0, _LARGEST_ERRORS):
                note = f"{self.count(excess > 0)} of {total} images"
                groups.append(ErrorGroup("", f"Predicted too {side}", note, cases))
        return groups

    def to_explain(self) -> list[Case]:
        highest = self._largest(self.predicted, self.in_first_split, _EXPLAINED)
        wrong = self._largest(self.sizes, self.in_first_split, _EXPLAINED)
        return highest + [case for case in wrong if case not in highest]


def errors_of(comparison: Ranking, name: str) -> Errors:
    """The errors of a model that finished."""
    kinds = {"class": ClassErrors, "labels": LabelErrors, "number": NumberErrors}
    return kinds[comparison.target](comparison, name)  # type: ignore[abstract]
