"""Labels that are numbers."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import cohen_kappa_score, make_scorer, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skvision as sv

GRADES = np.repeat(np.arange(1, 13), 6)
X = np.eye(13)[GRADES] + np.random.default_rng(0).normal(0, 0.3, (72, 13))
KAPPA = make_scorer(cohen_kappa_score, weights="quadratic")


def compared(y, scoring=None, model=None):
    return sv.compare({"model": model or RidgeClassifier()}, X, y, cv=2, scoring=scoring, n_jobs=1)


@pytest.mark.parametrize("scorer", [KAPPA, lambda model, X, y: KAPPA(model, X, y)])
def test_a_weighted_kappa_is_not_computed_in_the_order_of_text(scorer):
    with pytest.raises(ValueError, match="order of the classes"):
        compared(GRADES.astype(str), {"kappa": scorer})


def test_scores_that_are_right_on_text_are_computed():
    labels = [str(grade) for grade in range(1, 13)]
    scoring = {
        "kappa": make_scorer(cohen_kappa_score, weights="quadratic", labels=labels),
        "some": make_scorer(recall_score, labels=["2", "10"], average="macro", pos_label=None),
        "auc": "roc_auc_ovr",
        "f1": "f1_macro",
    }
    scores = compared(GRADES.astype(str), scoring, sv.LinearClassifier(alpha=0.01))["model"].scores
    assert all(0 < scores[name] <= 1 for name in scoring)
    assert 0 < compared(GRADES, {"kappa": KAPPA})["model"].scores["kappa"] <= 1


@pytest.mark.parametrize("model", [Ridge(), make_pipeline(StandardScaler(), Ridge())])
def test_a_regressor_is_not_given_an_accuracy(model):
    with pytest.raises(ValueError, match="regressor"):
        compared(GRADES, model=model)
