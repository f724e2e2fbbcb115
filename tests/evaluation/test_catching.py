"""Comparing models by how they catch the positive classes."""

import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

import skvision as sv
from tests.evaluation.helpers import Column

X, CODES = make_classification(
    900, 8, n_informative=5, n_classes=3, weights=[0.8, 0.1], random_state=0
)
y = np.array(["good", "crack", "hole"])[CODES]
BAD, FOLDS = ["crack", "hole"], StratifiedKFold(5, shuffle=True, random_state=0)


def test_the_scores_on_a_test_set_are_scikit_learns_for_two_classes():
    scoring = ["recall", "precision", "f1", "specificity"]
    test, truth = (X[500:], y[500:]), y[500:] != "good"
    models = {"ridge": RidgeClassifier(class_weight="balanced"), "bayes": GaussianNB()}
    result = sv.compare(
        models, X[:500], y[:500], test=test, positive=BAD, scoring=scoring, n_jobs=1
    )
    ridge, bayes = (model.fit(X[:500], y[:500]) for model in models.values())
    decisions = ridge.decision_function(test[0])
    evidence = {
        "ridge": decisions[:, [0, 2]].max(axis=1) - decisions[:, 1],
        "bayes": bayes.predict_proba(test[0])[:, [0, 2]].sum(axis=1),
    }
    for name, scores in evidence.items():
        called = models[name].predict(test[0]) != "good"
        cut = np.sort(scores[truth])[int(0.05 * truth.sum())]
        expected = {
            "recall": called[truth].mean(),
            "precision": truth[called].mean(),
            "roc_auc": metrics.roc_auc_score(truth, scores),
            "average_precision": metrics.average_precision_score(truth, scores),
            "false_alarms": np.mean(scores[~truth] >= cut),
            "specificity": np.mean(scores[~truth] < cut),
        }
        assert {key: result[name].scores[key] for key in expected} == pytest.approx(expected)
    assert result.metric == "recall"


class Rescaled(RidgeClassifier):
    """Each fit has a scale and an offset of its own."""

    def decision_function(self, X):
        rng = np.random.default_rng(int(1e6 * abs(self.coef_.sum())))
        return (super().decision_function(X) + rng.normal()) * 100 ** rng.random()


def test_the_folds_scales_do_not_matter():
    models, labels = {"plain": RidgeClassifier(), "rescaled": Rescaled()}, y == "crack"
    result = sv.compare(models, X, labels, FOLDS, positive=True, n_jobs=1)
    by_fold = cross_val_score(models["plain"], X, labels, cv=FOLDS, scoring="roc_auc")
    assert result["plain"].scores["roc_auc"] == pytest.approx(by_fold.mean(), abs=0.005)
    np.testing.assert_allclose(result["plain"].positive_scores, result["rescaled"].positive_scores)


def test_the_table_the_page_and_the_json_carry_them():
    models = {"bayes": GaussianNB(), "labels": Column()}
    with pytest.warns(UserWarning, match="cannot be computed .* for labels"):
        result = sv.compare(models, X, CODES, positive=["1", 2], n_jobs=1)
    assert f"{result['bayes'].scores['false_alarms']:.1%}" in str(result)
    assert "Positive: 1, 2." in str(result)
    assert "Recall against false-positive rate" in result.to_html()
    written = json.loads(result.to_json())
    bayes = written["models"]["bayes"]
    auc = metrics.roc_auc_score(
        np.isin(written["y_true"], written["positive"]), bayes["positive_scores"]
    )
    assert (auc, np.shape(bayes["class_scores"])) == (
        pytest.approx(bayes["scores"]["roc_auc"]),
        (900, 3),
    )


def test_a_score_of_two_classes_asks_for_the_positive_one():
    with pytest.raises(ValueError, match="--positive"):
        sv.compare({"m": GaussianNB()}, X, np.where(CODES, "bad", "good"), scoring="recall")


@pytest.mark.slow
def test_a_model_of_margins_is_calibrated_for_a_score_that_needs_probabilities():
    ridge, folds = RidgeClassifier(), StratifiedKFold(2)
    result = sv.compare({"ridge": ridge}, X[:200], y[:200], folds, scoring="neg_log_loss", n_jobs=1)
    calibrated = sv.CalibratedClassifier(ridge, random_state=0)
    expected = cross_val_score(calibrated, X[:200], y[:200], cv=folds, scoring="neg_log_loss")
    np.testing.assert_allclose(result["ridge"].fold_scores["neg_log_loss"], expected)


@pytest.mark.slow
def test_a_model_that_has_its_methods_only_once_it_is_fitted_is_not_refused():
    stack = StackingClassifier([("a", LogisticRegression())], cv=2)
    fitted = sv.CalibratedClassifier(RidgeClassifier(), random_state=0).fit(X[:200], y[:200])
    result = sv.compare(
        {"stack": stack, "fitted": fitted}, X[:200], y[:200], 2, scoring="neg_log_loss", n_jobs=1
    )
    assert all(-1 < it.scores["neg_log_loss"] < 0 for it in result.values())


@pytest.mark.slow
def test_for_a_recall_the_recipe_with_the_fewest_false_alarms_wins(digits):
    auto = sv.AutoClassifier(recipes=["polar", "pixels-softmax"], positive=[3, 8], recall=0.9)
    found = auto.set_params(n_jobs=1, random_state=0).fit(*digits).comparison_
    assert (found.metric, found.recall, 0 < auto.threshold_ < 1) == ("specificity", 0.9, True)
    assert auto.recipe_ == min(found, key=lambda name: found[name].scores["false_alarms"])
