import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import skvision as sv


def test_a_test_set_of_one_group_gets_a_users_score_and_no_interval():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    X, X_test = rng.normal(size=(2, 40, 3)) + y[:, None]
    with pytest.warns(UserWarning, match="1 independent group is too few"):
        result = sv.compare(
            {"linear": LogisticRegression()},
            X,
            y,
            groups=np.arange(40),
            test=(X_test, y, np.full(40, 99)),
            scoring="f1_macro",
        )["linear"]
    expected = f1_score(y, LogisticRegression().fit(X, y).predict(X_test), average="macro")
    assert result.scores["f1_macro"] == pytest.approx(expected)
    assert np.isnan(result.score_interval).all()
