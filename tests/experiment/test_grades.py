"""Classes that are numbers in text."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import cohen_kappa_score, make_scorer, recall_score

import skvision as sv

GRADES = np.repeat(np.arange(1, 13), 6)
X = np.eye(13)[GRADES] + np.random.default_rng(0).normal(0, 0.3, (72, 13))
KAPPA = make_scorer(cohen_kappa_score, weights="quadratic")
FOLDS = [(np.arange(k, 72, 2), np.arange(1 - k, 72, 2)) for k in (0, 1)]


def compared(y, scoring=None, model=None):
    return sv.compare({"m": model or RidgeClassifier()}, X, y, FOLDS, scoring=scoring, n_jobs=1)


@pytest.mark.parametrize(
    "scorer", [KAPPA, lambda model, X, y: KAPPA(model, X, y), "neg_mean_absolute_error"]
)
@pytest.mark.parametrize("dtype", [str, object])
def test_a_score_of_grades_is_the_same_for_text(scorer, dtype):
    as_text, as_numbers = (
        compared(y, {"s": scorer})["m"] for y in (GRADES.astype(str).astype(dtype), GRADES)
    )
    assert as_text.scores == pytest.approx(as_numbers.scores)
    assert as_text.score_interval == pytest.approx(as_numbers.score_interval)


def test_classes_and_their_scores_are_in_numerical_order():
    as_text, as_numbers = compared(GRADES.astype(str)), compared(GRADES)
    assert as_text.classes.tolist() == list(as_text["m"].per_class) == list(map(str, range(1, 13)))
    np.testing.assert_allclose(as_text["m"].class_scores, as_numbers["m"].class_scores)


def test_scores_that_name_their_labels_or_need_probabilities_are_right_on_text():
    def scores(kind):
        scoring = {
            "kappa": make_scorer(
                cohen_kappa_score, weights="quadratic", labels=list(map(kind, range(1, 13)))
            ),
            "some": make_scorer(
                recall_score, labels=[kind(2), kind(10)], average="macro", pos_label=None
            ),
            "auc": "roc_auc_ovr",
            "loss": "neg_log_loss",
        }
        return compared(GRADES.astype(kind), scoring, sv.LinearClassifier(alpha=0.01))["m"].scores

    assert scores(str) == pytest.approx(scores(int), abs=1e-3)
