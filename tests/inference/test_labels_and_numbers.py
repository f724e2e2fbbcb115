"""Calibration of several labels and of a number, against data whose distribution is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skvision import CalibratedClassifier, explain, load, save
from skvision.evaluation import Number, OneClass, SeveralLabels
from skvision.features import RawPixels
from skvision.inference import CalibratedRegressor, target_of

NAMES = ["rust", "scab", "miner"]


def leaves(count, seed):
    """Features, labels with prevalences near 50%, 22% and 7%, and their true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 5))
    chances = expit(3 * X[:, :3] - [0, 2.7, 5.2])
    return X, (rng.random(chances.shape) < chances).astype(int), chances


def calibrated(**options):
    return CalibratedClassifier(RidgeClassifier(), random_state=0, **options)


def ages(count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3))
    return X, 50 + 10 * X[:, 0] + 4 * rng.normal(size=count)


def test_each_label_gets_its_true_probability_and_nearly_its_best_f1():
    model = calibrated().fit(*leaves(900, 0)[:2], target_names=NAMES)
    X, y, chances = leaves(20_000, 1)
    found, given = model.predict_proba(X), model.predict(X)
    assert np.abs(found - chances).mean() < 0.025
    np.testing.assert_array_equal(given, found >= model.threshold_)
    for k in range(3):
        rows = given[:, k] == 1
        assert found[rows, k].mean() == pytest.approx(y[rows, k].mean(), abs=0.07)
        best = max(f1_score(y[:, k], found[:, k] > it) for it in np.arange(1, 8) / 10)
        assert f1_score(y[:, k], given[:, k]) > best - 0.01
    for average in "micro", "macro":
        expected = model.expected_scores_[f"f1_{average}"]
        assert expected == pytest.approx(f1_score(y, given, average=average), abs=0.035)


def test_a_label_on_every_image_is_expected_to_be_found():
    X, y, _ = leaves(300, 0)
    y[:, 2] = 1
    with pytest.warns(UserWarning, match="not calibrated"):
        model = calibrated().fit(X, y)
    found = f1_score(y, model.predict(X), average="micro")
    assert model.expected_scores_.f1_micro == pytest.approx(found, abs=0.03)


def test_a_number_names_the_label_that_a_table_spells_so():
    X = np.random.default_rng(0).integers(0, 255, (40, 4, 4), np.uint8)
    model = CalibratedClassifier(make_pipeline(RawPixels(size=4), RidgeClassifier()))
    model.fit(X, X[:, 0, :2] > 127, target_names=["1", "2"])
    first, second = (explain(model, X[:1], name)[0] for name in "12")
    assert not np.allclose(first, second)
    np.testing.assert_array_equal(explain(model, X[:1], 1)[0], first)


def test_a_label_that_cannot_be_learned_is_not_given_to_every_image():
    X, y, _ = leaves(600, 0)
    y[:, 2] = np.random.default_rng(5).random(600) < 0.1
    assert calibrated().fit(X, y).predict(leaves(1000, 1)[0])[:, 2].mean() < 0.1


@pytest.mark.parametrize("positive", [["scab", "miner"], NAMES])
def test_each_positive_label_reaches_the_recall(positive):
    X, y, _ = leaves(900, 0)
    model = calibrated(positive=positive, recall=0.9).fit(X, pd.DataFrame(y, columns=NAMES))
    plain, (X, y, _) = calibrated().fit(X, y), leaves(20_000, 1)
    assert list(model.operating_point_) == model.positive_.tolist() == positive
    for k, name in enumerate(NAMES):
        if name in positive:
            assert 0.86 < model.predict(X)[y[:, k] == 1, k].mean() < 0.98
        else:
            assert model.threshold_[k] == plain.threshold_[k]


class NeverFitted(RidgeClassifier):
    def fit(self, X, y):
        raise AssertionError("It was fitted.")


@pytest.mark.parametrize(
    ("positive", "groups", "cause"),
    [("miner", None, "at least 19 .* miner"), ("scab", True, "scab"), ("mould", None, "mould")],
)
def test_a_recall_that_cannot_be_promised_is_refused_before_any_fit(positive, groups, cause):
    X, y, _ = leaves(150, 0)
    groups = groups and np.where(y[:, 1], -1, np.arange(150))
    model = CalibratedClassifier(NeverFitted(), positive=positive, recall=0.95)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y, groups, NAMES)


def test_a_regressor_is_not_calibrated_as_a_classifier():
    with pytest.raises(ValueError, match="must be a classifier"):
        CalibratedClassifier(Ridge()).fit(*leaves(50, 0)[:2])


def test_a_label_of_one_image_is_named_as_not_calibrated():
    X, y, _ = leaves(100, 0)
    y[:, 2] = np.arange(100) == 0
    with pytest.warns(UserWarning, match="of miner are not calibrated"):
        model = calibrated().fit(X, y, target_names=NAMES)
    assert np.isfinite(model.predict_proba(X)).all()
    assert model.threshold_[2] == 0.5


def test_class_shares_change_one_labels_odds_and_no_decision():
    X, y, _ = leaves(200, 0)
    model = calibrated().fit(X, y, target_names=NAMES)
    before, after = model.predict_proba(X), model.predict_proba(X, {"scab": 0.5})
    np.testing.assert_allclose(after[:, [0, 2]], before[:, [0, 2]])
    ratio = after[:, 1] / (1 - after[:, 1]) * (1 - before[:, 1]) / before[:, 1]
    np.testing.assert_allclose(ratio, 1 / y[:, 1].mean() - 1)


def test_intervals_hold_nine_in_ten_and_predictions_are_the_regressors():
    X, y = ages(600, 0)
    model, (new, truth) = CalibratedRegressor(Ridge(), random_state=0).fit(X, y), ages(9000, 1)
    low, high = model.predict_interval(new).T
    assert 0.87 < np.mean((low <= truth) & (truth <= high)) < 0.93
    np.testing.assert_array_equal(model.predict(new), Ridge().fit(X, y).predict(new))


def test_a_large_group_of_easy_images_does_not_narrow_the_interval():
    X, y = ages(1000, 0)
    y[100:] = 50 + 10 * X[100:, 0]
    model = CalibratedRegressor(Ridge(), random_state=0).fit(X, y, np.arange(1000).clip(max=100))
    errors = np.abs(y - 50 - 10 * X[:, 0])[:100]
    assert model.margin_ == pytest.approx(np.quantile(errors, 0.9), rel=0.1)


@pytest.mark.parametrize("count", [1, 8])
def test_too_few_groups_give_no_finite_interval(count):
    X, y = ages(160, 0)
    with pytest.warns(UserWarning, match="unbounded"):
        model = CalibratedRegressor(Ridge()).fit(X, y, np.arange(160) % count)
    assert model.predict_interval(X[:1]).tolist() == [[0, np.inf]]


@pytest.mark.parametrize(("shift", "goes_below_zero"), [(0, False), (-0.5, True)])
def test_an_interval_is_negative_only_if_the_data_or_the_prediction_is(shift, goes_below_zero):
    X, y = ages(200, 0)
    model = CalibratedRegressor(Ridge(), random_state=0).fit(X, (y - 50).clip(min=0) + shift)
    numbers, low = model.predict(X), model.predict_interval(X)[:, 0]
    assert (low <= numbers).all()
    assert (low[numbers > 0] < 0).any() == goes_below_zero


@pytest.mark.parametrize("kind", ["labels", "number"])
def test_familiarity_and_the_model_file(kind, tmp_path):
    X, y, _ = leaves(1200, 0)
    model = calibrated(positive=1) if kind == "labels" else CalibratedRegressor(Ridge())
    model.set_params(random_state=0).fit(X[:300], y[:300] if kind == "labels" else X[:300, 0])
    save(model, tmp_path / "model.skv")
    loaded = load(tmp_path / "model.skv")
    assert 0.01 < (loaded.familiarity(X[300:]) < 0.05).mean() < 0.09
    assert (loaded.familiarity(X[:50] + 9) < 0.05).all()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert target_of(loaded) == target_of(model)


@pytest.mark.parametrize(
    "head", [OneVsRestClassifier(LogisticRegression()), RidgeClassifier(), KNeighborsClassifier()]
)
def test_the_target_of_any_fitted_model_is_known(head):
    (X, y, _), model = leaves(100, 0), make_pipeline(StandardScaler(), head)
    assert target_of(model.fit(X, y)) == SeveralLabels((0, 1, 2))
    assert target_of(model.fit(X, y.sum(axis=1))) == OneClass()
    assert target_of(make_pipeline(StandardScaler(), Ridge()).fit(X, y[:, 0])) == Number()
    named = CalibratedClassifier(model).fit(X, y, target_names=NAMES)
    assert target_of(named) == SeveralLabels(tuple(NAMES))
    assert named.predict_proba(X).shape == (100, 3)
    assert target_of(named.fit(X, y[:, 0])) == OneClass()
