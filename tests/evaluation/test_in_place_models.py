import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skvision as sv


def searched(copy):
    pipeline = make_pipeline(StandardScaler(copy=copy), LogisticRegression())
    return GridSearchCV(pipeline, {"logisticregression__C": [1]}, cv=2)


def direct(model, X, y):
    return -log_loss(y, model.predict_proba(X))


@pytest.mark.slow
def test_a_model_that_scales_in_place_is_scored_on_unchanged_samples():
    (X, y), cv = load_iris(return_X_y=True), StratifiedKFold(3)
    expected = cross_val_score(searched(True), X, y, cv=cv, scoring="neg_log_loss").mean()
    scoring = {"stored": "neg_log_loss", "first": direct, "second": direct}
    result = sv.compare({"it": searched(False)}, X, y, cv=cv, scoring=scoring)["it"]
    assert [result.scores[name] for name in scoring] == pytest.approx([expected] * 3)
