"""Models of several labels and of a number."""

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.frozen import FrozenEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR, LinearSVR

import skvision as sv
from skvision.inference import CalibratedRegressor
from tests.export.helpers import crops, metadata, session_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

NAMES = ["rust", "scab", "miners"]


@pytest.fixture(scope="module")
def X(photo):
    return crops(photo, (12, 14), 61)[1:]


@pytest.fixture(scope="module")
def brightness(X):
    """A noisy measure of each channel (60, 3), of about unit variance."""
    means = X.mean(axis=(1, 2))
    return (means - means.mean(0)) / means.std(0) + np.random.default_rng(0).normal(0, 0.5, (60, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def outputs_of(path, images):
    session = session_of(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"images": images}), strict=True))


def pixels_and(head):
    return make_pipeline(sv.RawPixels(2), head)


NETWORK = {"max_iter": 3, "remove_prior": True, "random_state": 0, "n_jobs": 1}
HEADS = {
    "linear": lambda: pixels_and(sv.LinearClassifier(alpha=0.01, remove_prior=True)),
    "svm": lambda: pixels_and(sv.LinearClassifier("squared_hinge", 0.01)),
    "mlp": lambda: pixels_and(sv.MLPClassifier((4,), **NETWORK)),
    "cnn": lambda: sv.CNNClassifier(width=2, size=8, **NETWORK),
    "regions": lambda: sv.RegionClassifier(alpha=0.1, statistics=True, max_iter=3, random_state=0),
    "fine-tuned": lambda: sv.FineTunedClassifier(size=32, frozen_stages=3, max_iter=1, n_jobs=1),
}


@pytest.mark.parametrize(
    "name", [*list(HEADS)[:-1], pytest.param("fine-tuned", marks=pytest.mark.slow)]
)
def test_every_head_gives_its_own_labels(name, X, brightness, path):
    count = 3 if name == "mlp" else 2  # two labels must not be taken for two classes
    y = (brightness > [-0.3, 0.2, 0.7])[:, :count].astype(int)
    head = HEADS[name]().fit(X[:30], y[:30])
    calibrated = sv.CalibratedClassifier(FrozenEstimator(head), random_state=0)
    calibrated.fit(X[30:], y[30:], target_names=NAMES[:count])
    for model, names in (head, list(range(count))), (calibrated, NAMES[:count]):
        assert sv.export_onnx(model, path, check=X[:2]).same_label == 1
        found, entries = outputs_of(path, X[:20]), metadata(path)
        assert (entries["target"], entries["classes"]) == ("labels", names)
        np.testing.assert_array_equal(found["labels"], model.predict(X[:20]))
        if hasattr(model, "predict_proba"):
            np.testing.assert_allclose(
                found["probabilities"], model.predict_proba(X[:20]), atol=1e-3
            )
        else:
            np.testing.assert_allclose(found["scores"], model.decision_function(X[:20]), atol=1e-4)
    assert entries["threshold"] == calibrated.threshold_.tolist()
    if name == "regions":
        (expected,) = sv.explain(head, X[:1], label=1)
        np.testing.assert_allclose(found["heat_map"][0, 1], expected, atol=1e-3)


@pytest.mark.slow
def test_each_label_has_its_threshold_even_if_calibrated_twice(X, brightness, path):
    y = (brightness > [0.5, 0, 0.7]).astype(int)
    inner = sv.CalibratedClassifier(HEADS["linear"](), max_folds=2, random_state=0)
    model = sv.CalibratedClassifier(inner, positive="scab", recall=0.9, random_state=0)
    model.fit(X, y, target_names=NAMES)
    assert "the same labels for 100.0%" in str(sv.export_onnx(model, path))
    found, entries = outputs_of(path, X), metadata(path)
    np.testing.assert_array_equal(found["labels"], model.predict(X))
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-4)
    assert (found["labels"] != (found["probabilities"] > 0.5)).any()
    assert (entries["positive"], entries["recall"]) == (["scab"], 0.9)


def test_one_wrong_label_stops_the_export(X, brightness, path):
    model = HEADS["linear"]().fit(X, brightness > 0)
    predict = model.predict
    model.predict = lambda X: predict(X) ^ [0, 0, 1]
    with pytest.raises(RuntimeError, match="not written"):
        sv.export_onnx(model, path, check=X[:3])
    assert not path.exists()


@pytest.mark.parametrize(("mean", "spread"), [(0.25, 0.3), (-3, 1), (2020, 2), (5e5, 3e5)])
def test_a_number_and_its_interval_at_any_scale(mean, spread, X, brightness, path):
    y = mean + spread * brightness[:, 0]
    y = y.clip(0) if mean > 0 else y
    recipe = sv.make_recipe("pixels-softmax", target="number").set_params(features__size=2)
    model = CalibratedRegressor(recipe, random_state=0).fit(X, y)
    for check in None, X[:1], X:
        agreement = sv.export_onnx(model, path, check=check)
        assert agreement.largest_difference < spread / 1000 < agreement.tolerance < spread / 5
    found = outputs_of(path, X)
    np.testing.assert_allclose(found["number"], model.predict(X), 0, spread / 1000)
    np.testing.assert_allclose(found["interval"], model.predict_interval(X), 0, spread / 1000)
    assert metadata(path) | {"input": None} == {"input": None, "target": "number", "coverage": 0.9}

    path.unlink()
    interval = model.predict_interval
    model.predict = lambda X: model.estimator_.predict(X) + spread / 5
    with pytest.raises(RuntimeError, match="not written"):
        sv.export_onnx(model, path, check=X)
    del model.predict
    model.predict_interval = lambda X: interval(X) + spread / 5
    with pytest.raises(RuntimeError, match="not written"):
        sv.export_onnx(model, path, check=X)
    assert not path.exists()


def test_a_precise_model_allows_less_difference_than_its_range_would(X, path):
    y = X.mean(axis=(1, 2, 3)) + np.random.default_rng(0).normal(0, 1, len(X))
    model = CalibratedRegressor(pixels_and(linear_model.Ridge(1e-3)), random_state=0).fit(X, y)
    assert sv.export_onnx(model, path, check=X).tolerance < model.margin_ / 10


def test_an_unbounded_interval(X, brightness, path):
    with pytest.warns(UserWarning, match="unbounded"):
        model = CalibratedRegressor(pixels_and(linear_model.Ridge())).fit(X[:6], brightness[:6, 0])
    assert sv.export_onnx(model, path).tolerance < 0.2
    assert outputs_of(path, X[:1])["interval"].tolist() == [[-np.inf, np.inf]]


def test_numbers_that_float32_cannot_tell_apart_are_refused(X, brightness, path):
    model = make_pipeline(sv.RawPixels(2), sv.make_recipe("polar", target="number")[-1])
    with pytest.raises(RuntimeError, match="not written"):
        sv.export_onnx(model.fit(X, 1e9 + brightness[:, 0]), path)


def test_a_number_that_changes_with_the_size_is_refused(X, brightness, path):
    model = make_pipeline(sv.RawPixels(), linear_model.Ridge(1e-3)).fit(X, brightness[:, 0])
    with pytest.raises(RuntimeError, match="--size"):
        sv.export_onnx(model, path, size=3, check=X)


@pytest.mark.parametrize(
    "regressor",
    [
        linear_model.RidgeCV(),
        linear_model.LinearRegression(fit_intercept=False),
        linear_model.Lasso(1e3),  # a constant
        linear_model.HuberRegressor(),
        linear_model.BayesianRidge(),
        linear_model.SGDRegressor(random_state=0),
        LinearSVR(random_state=0),
    ],
    ids=lambda it: type(it).__name__,
)
def test_linear_regressors(regressor, X, brightness, path):
    model = pixels_and(regressor).fit(X, brightness[:, 0])
    assert "number within" in str(sv.export_onnx(model, path))
    found = outputs_of(path, X)
    assert list(found) == ["number"]
    np.testing.assert_allclose(found["number"], model.predict(X), atol=1e-3)


def test_other_heads_are_refused_by_name(X, brightness, path):
    for head, y in (
        (SVR(), brightness[:, 0]),
        (linear_model.PoissonRegressor(), abs(brightness[:, 0])),
        (linear_model.Ridge(), brightness),
        (OneVsRestClassifier(linear_model.LogisticRegression()), brightness > 0),
    ):
        with pytest.raises(ValueError, match=f"Cannot export.* {type(head).__name__}"):
            sv.export_onnx(pixels_and(head).fit(X, y), path)


@pytest.mark.slow
def test_8_bits_must_not_shift_the_numbers(tiny_dinov2, X, brightness, path):
    network = sv.PretrainedFeatures("dinov2-small", size=28)
    model = CalibratedRegressor(make_pipeline(network, linear_model.Ridge()), random_state=0)
    model.fit(X[:30], brightness[:30, 0])
    agreement = sv.export_onnx(model, path, precision="int8", check=X[30:])
    assert 0 < agreement.mean_difference < 0.02 * model.margin_

    # Each number is within the tolerance, but the file is clearly less accurate.
    model.margin_ = 11 * agreement.largest_difference
    path.unlink()
    with pytest.raises(RuntimeError, match="on average"):
        sv.export_onnx(model, path, precision="int8", check=X[30:])
    assert not path.exists()


def test_one_image_does_not_make_a_year_the_scale(X, brightness, path):
    model = pixels_and(linear_model.Ridge()).fit(X, 2020 + brightness[:, 0])
    assert sv.export_onnx(model, path, check=X[:1]).tolerance < 0.1
