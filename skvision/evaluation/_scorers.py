"""The scores that a comparison computes, checked before any model is fitted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring, get_scorer

from skvision._runtime.cache.sharing import protected_input
from skvision._runtime.messages import collected_messages
from skvision._runtime.targets import as_numbers
from skvision._runtime.types import Array, Rows
from skvision.evaluation._binary_scores import (
    RANKING_SCORES,
    REPORTED_SCORES,
    USUAL_RECALL,
    BinaryScore,
)
from skvision.evaluation._outputs import (
    Outputs,
    Replay,
    Scorer,
    places_in,
    replayed_score,
    sure_outputs,
    try_scorer,
    uses_only_outputs,
)
from skvision.evaluation.targets._base import Target
from skvision.evaluation.targets._number import LOSSES
from skvision.evaluation.targets._one_class import ACCURACIES, OneClass

Scoring: TypeAlias = str | Scorer | Sequence[str | Scorer] | Mapping[str, str | Scorer] | None


def is_loss(metric: str) -> bool:
    """Whether lower is better. That holds only for a number's own errors, never for a scorer."""
    return metric in LOSSES


def rank_key(metric: str, score: float) -> float:
    """What sorts the best score first, and NaN last.

    It is rounded, so that the earlier model wins a tie, whatever the order of the sums.
    """
    return math.inf if math.isnan(score) else float(f"{score if is_loss(metric) else -score:.12g}")


class FoldScores(NamedTuple):
    """A model's outputs on one split, and the scores that needed the model itself."""

    outputs: Outputs
    direct: dict[str, float]


@dataclass(frozen=True)
class OwnScore:
    """A scorer of stored outputs for one of a target's own scores. It is pooled over the folds."""

    name: str
    target: Target

    def __call__(
        self, stored: BaseEstimator, rows: Rows, y: Array, sample_weight: Array | None = None
    ) -> float:
        scores = None if stored.outputs.evidence is None else stored.outputs.evidence[rows]
        return self.target.score(self.name, y, stored.predict(rows), scores, sample_weight)


@dataclass(frozen=True)
class _OnGrades:
    """Shows a scorer of stored outputs numbers in place of classes that are numbers in text."""

    scorer: Scorer
    classes: Array
    grades: Array

    def __call__(self, stored: BaseEstimator, rows: Rows, y: Array, **options: Array) -> float:
        def graded(labels: Array) -> Array:
            return self.grades[places_in(self.classes, labels)]

        old = stored.outputs
        new = replace(old, classes=graded(old.classes), predictions=graded(old.predictions))
        return self.scorer(Replay(new), rows, graded(y), **options)


def _on_grades_if_needed(scorer: Scorer, classes: Array) -> Scorer:
    """A score such as a weighted kappa must not take the class "10" to come before "2"."""
    if classes.dtype.kind not in "OUT" or (numbers := as_numbers(classes.tolist())) is None:
        return scorer
    # scikit-learn's scores of classes refuse fractions, so those are replaced by their ranks.
    grades = np.argsort(np.argsort(numbers)) if (numbers % 1).any() else numbers.astype(int)
    truth, predicted = np.random.default_rng(0).integers(len(classes), size=(2, 200))
    as_text, renamed, as_grades = (
        replayed_score(scorer, sure_outputs(labels, predicted), labels[truth])
        for labels in (classes, np.arange(len(classes)), grades)
    )
    # A score that names its labels also changes if they are renamed in the same order.
    ignores_names = math.isclose(as_text, renamed) or math.isnan(as_text)
    if ignores_names and not math.isnan(as_grades) and not math.isclose(as_text, as_grades):
        return _OnGrades(scorer, classes, grades)
    return scorer


def _named(scoring: Scoring) -> dict[str, str | Scorer]:
    if scoring is None or isinstance(scoring, Mapping):
        return dict(scoring or {})
    named: dict[str, str | Scorer] = {}
    items = [scoring] if isinstance(scoring, str) or callable(scoring) else scoring
    for number, item in enumerate(items, 1):
        unnamed = f"score_{number}" if "score" in named else "score"
        named[item if isinstance(item, str) else unnamed] = item
    return named


class Scorers:
    """Every score of a comparison but the accuracies of classes, and the `metric` that ranks."""

    def __init__(
        self,
        scoring: Scoring = None,
        positive: Array | None = None,
        recall: float | None = None,
        target: Target = OneClass(),  # noqa: B008 (it is immutable)
    ) -> None:
        """With a `recall` to reach on the `positive` classes, specificity ranks the models."""
        self.positive, self.recall, self.target = positive, recall or USUAL_RECALL, target
        named = _named(scoring)
        self.metric = next(iter(named), "specificity" if recall else target.metric)
        for name, it in named.items():
            if is_loss(name) != is_loss(str(it)) and (is_loss(name) or it in target.own_scores):
                loss = name if is_loss(name) else it
                raise ValueError(
                    f"The name {loss!r} is kept for the error that target='number' reports, where "
                    f"lower is better. Give it only that name, or use the scorer 'neg_{loss}'."
                )
        named = {name: name for name in target.own_scores} | named
        if positive is not None:
            for name in (*REPORTED_SCORES, *(["specificity"] if recall else [])):
                named.setdefault(name, BinaryScore(name, positive, self.recall))
        # The accuracies of classes have formulas for their statistics, and need no scorer.
        formulas = ACCURACIES if target.kind == "class" else ()
        self.further: dict[str, Scorer] = {
            name: self._scorer(it) for name, it in named.items() if not it == name in formulas
        }

    def _scorer(self, given: str | Scorer) -> Scorer:
        if self.positive is not None and given in RANKING_SCORES:
            return BinaryScore(str(given), self.positive, self.recall)
        if given in self.target.own_scores and given not in ACCURACIES:
            return OwnScore(str(given), self.target)
        # Only check_scoring refuses a metric function that was not passed through make_scorer.
        return check_scoring(scoring=given) if callable(given) else get_scorer(given)

    @property
    def direct(self) -> list[str]:
        """The plain functions, which may look at the images or into the model."""
        ours = BinaryScore, OwnScore, _OnGrades
        found = self.further.items()
        return [name for name, it in found if not (uses_only_outputs(it) or isinstance(it, ours))]

    def _errors(self, outputs: Outputs, y: Array) -> dict[str, Exception]:
        errors: dict[str, Exception] = {}
        for name in [name for name in self.further if name not in self.direct]:
            try:
                with collected_messages(hold=True):
                    self.further[name](Replay(outputs), np.arange(len(y)), y)
            except (ValueError, TypeError, AttributeError) as error:
                errors[name] = error
        return errors

    def adapt(self, y_train: Array, y_test: Array) -> None:
        """Fit the scorers to these labels. Raise if one fails, as f1 on three classes does."""
        target, classes = self.target, self.target.classes(y_train)
        if target.kind == "class":
            every = np.union1d(y_train, y_test)
            self.further = {
                key: _on_grades_if_needed(it, every) for key, it in self.further.items()
            }
        examples = target.examples(y_train)
        guesses = examples[np.random.default_rng(0).integers(len(examples), size=len(y_test))]
        for name, error in self._errors(target.certain(classes, guesses), y_test).items():
            advice = (
                "If it is a binary score, name the positive class with positive= (--positive). "
                "Scores for any number of classes include f1_macro and matthews_corrcoef."
                if target.kind == "class"
                else f"Scores for this target include {', '.join(target.own_scores)}."
            )
            raise ValueError(
                f"The score {name!r} cannot be computed on these labels. {advice} scikit-learn "
                f"says: {error}"
            ) from error
        if self.metric in self.further and not is_loss(self.metric):
            right, wrong = (
                replayed_score(
                    self.further[self.metric], target.certain(classes, predicted), examples
                )
                for predicted in (examples, np.roll(examples, 1, axis=0))
            )
            if right < wrong:
                raise ValueError(
                    f"The score {self.metric!r} is higher for wrong answers than for right ones, "
                    "so the worst model would rank first. Give make_scorer greater_is_better=False."
                )

    def lacking(self, model: BaseEstimator, y: Array) -> list[str]:
        """The scores that need a method which this model lacks."""
        examples = self.target.examples(y)
        outputs = self.target.certain(self.target.classes(y), examples)
        outputs = replace(outputs, has_decisions=hasattr(model, "decision_function"))
        if not hasattr(model, "predict_proba"):
            outputs = replace(outputs, probabilities=None)
        errors = self._errors(outputs, examples)
        return [name for name, error in errors.items() if isinstance(error, AttributeError)]

    def of_fold(
        self, model: BaseEstimator, X: Rows, y: Array, predictions: ArrayLike, lacks_classes: bool
    ) -> FoldScores:
        """All that scoring needs of a model. If a class may be missing, a score may be NaN."""
        outputs, direct = self.target.outputs(model, X, predictions, len(y)), {}
        for name in self.direct:
            scorer, given = self.further[name], (model, protected_input(model, X), y)
            direct[name] = try_scorer(scorer, *given) if lacks_classes else float(scorer(*given))
        return FoldScores(outputs, direct)
