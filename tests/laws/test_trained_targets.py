"""The first two laws, for models of several labels or of a number that are trained for use."""

import numpy as np
import pytest
from sklearn.base import clone

import skvision as sv
from tests.laws.options import pick, some_surroundings

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize("seed", range(4))
def test_only_data_and_seed_decide_the_saved_model(seed, tmp_path):
    rng = np.random.default_rng([6, seed])
    labels = rng.integers(2, size=(60, 3))
    X = (rng.integers(150, size=(60, 6, 6)) + 40 * labels.repeat(2, axis=1)[:, None]).astype("u1")
    groups = pick(rng, None, np.arange(60) // 3)
    options = {"time_limit": np.inf, "recipes": ["pixels-softmax"], "random_state": seed}
    if seed % 2:
        model, y, method = sv.AutoRegressor(**options), X.mean(axis=(1, 2)), "predict_interval"
    else:
        options |= pick(rng, {}, {"positive": [0, 2], "recall": 0.8})
        model, y, method = sv.AutoClassifier(**options), labels, "predict_proba"
    plain = clone(model).set_params(n_jobs=1).fit(X, y, groups)
    with some_surroundings(rng, tmp_path):
        model.set_params(memory=tmp_path / "cache").fit(X, y, groups)
    sv.save(model, tmp_path / "model.skv")
    loaded, new = sv.load(tmp_path / "model.skv"), X[:, ::-1]
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
    for name in "predict", method:
        np.testing.assert_allclose(getattr(loaded, name)(new), getattr(plain, name)(new), rtol=1e-4)
