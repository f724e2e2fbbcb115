"""Two promises of every estimator: wrong arguments are named, and a failed fit changes no half."""

import copy
import inspect
import re
from contextlib import suppress

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import skvision as sv
from skvision import nn
from skvision._runtime.parallel import threads

pytestmark = pytest.mark.filterwarnings("ignore")

ESTIMATORS = [
    sv.AutoClassifier(recipes=["pixels-softmax"], duplicates="ignore"),
    sv.AutoRegressor(recipes=["pixels-softmax"], duplicates="ignore"),
    sv.BagOfVisualWords(n_words=3),
    sv.CalibratedClassifier(sv.LinearClassifier(alpha=1.0), max_folds=1),
    sv.CNNClassifier(width=2, max_iter=1),
    sv.ColorStatistics(),
    sv.DenseSIFT(),
    sv.FineTunedClassifier(size=16, max_iter=1),
    sv.FisherVector(n_words=2),
    sv.KeypointSIFT(),
    sv.LinearClassifier(alpha=1.0),
    sv.MLPClassifier(2, max_iter=1),
    sv.Patches(),
    sv.PolarCoordinates(),
    sv.PolarWarp(),
    sv.PretrainedDescriptor("resnet18"),
    sv.PretrainedFeatures(),
    sv.RawPixels(),
    sv.RegionClassifier(alpha=0.1, max_iter=2, statistics=True),
    sv.VLAD(n_words=2),
]
# Each of these is wrong for every parameter, but for those that are listed with it.
WRONG = [
    (object(), ()),
    ("nonsense", ("checkpoint", "memory")),
    (-3, ("n_jobs",)),
    (float("nan"), ()),
    ([None], ("layers",)),
]


def name_of(estimator):
    return type(estimator).__name__


@pytest.fixture(params=ESTIMATORS, ids=name_of)
def estimator(request):
    model = clone(request.param)
    if isinstance(model, sv.PretrainedDescriptor | sv.PretrainedFeatures | sv.FineTunedClassifier):
        request.getfixturevalue("short_resnet")
        model.set_params(weights=request.getfixturevalue("resnet_folder"))
    return model


def fit(estimator, X, y, method="fit"):
    if isinstance(estimator, sv.PolarCoordinates):
        X = X.reshape(len(X), -1)[:, :2]
    if isinstance(estimator, sv.AutoRegressor):
        y = np.unique(y, return_inverse=True)[1]
    call = getattr(estimator, method)
    return call(X, y) if "y" in inspect.signature(call).parameters else call(X)


@pytest.fixture
def data(striped):
    return striped[0][::3, :16, :16], striped[1][::3]


def test_every_public_estimator_is_here():
    public = (getattr(sv, name) for name in sv.__all__)
    classes = {it for it in public if isinstance(it, type) and issubclass(it, BaseEstimator)}
    assert classes == set(map(type, ESTIMATORS))


def test_a_wrong_argument_is_refused_in_fit_by_name(estimator, data):
    unnamed = []
    for name in estimator.get_params(deep=False):
        for value in (value for value, allowed in WRONG if name not in allowed):
            model = clone(estimator)
            setattr(model, name, value)
            try:
                fit(model, *data)
                unnamed.append((name, value, "accepted"))
            except Exception as error:
                is_clear = isinstance(error, ValueError | FileNotFoundError)
                if not (is_clear and re.search(rf"\b{name}\b", str(error))):
                    unnamed.append((name, value, repr(error)[:80]))
    assert not unnamed, "\n".join(map(str, unnamed))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("class_weight", {"class_weight": {"flat": np.inf}}),
        ("class_weight", {"class_weight": {"flat": "heavy"}}),
        ("checkpoint", {"checkpoint": True}),
        ("n_jobs", {"n_jobs": 0}),
        ("flip", {"augment__flip": "yes"}),
        ("shift", {"augment__shift": -1}),
    ],
)
def test_wrong_values_within_an_argument(data, name, settings):
    with pytest.raises(ValueError, match=name):
        sv.CNNClassifier(width=2, max_iter=1).set_params(**settings).fit(*data)


class Interrupter:
    """Presses Ctrl-C when an estimator's attributes are set for the `count`th time."""

    def __init__(self, monkeypatch, estimator):
        self.count = 0

        def set_attribute(owner, name, value):
            object.__setattr__(owner, name, value)
            if owner is estimator:
                self.count -= 1
                if self.count == 0:
                    raise KeyboardInterrupt

        monkeypatch.setattr(type(estimator), "__setattr__", set_attribute)


@pytest.mark.slow
def test_a_fit_that_fails_at_any_point_leaves_it_unfitted(estimator, data, monkeypatch):
    fitted = dict(vars(fit(estimator, *data)))
    interrupter, parameters = Interrupter(monkeypatch, estimator), estimator.get_params()
    for count in range(1, 100):
        vars(estimator).update(fitted)
        interrupter.count = count
        with suppress(KeyboardInterrupt):
            fit(estimator, *data)
            break
        with pytest.raises(NotFittedError):
            check_is_fitted(estimator)
        assert not [name for name in vars(estimator) if name.endswith("_")]
        assert estimator.get_params() == parameters
    assert 1 < count < 99
    assert threads._process.calls == 0


def test_a_failed_fit_transform_leaves_it_unfitted(data, tmp_path):
    pixels = sv.RawPixels().fit(data[0])
    with pytest.raises((OSError, ValueError)):
        pixels.fit_transform([tmp_path / "missing.png"])
    with pytest.raises(NotFittedError):
        pixels.transform(data[0])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [
        sv.LinearClassifier(max_iter=2),
        sv.LinearClassifier(solver="adam", max_iter=2),
        sv.MLPClassifier(2, max_iter=2),
        sv.CNNClassifier([nn.Conv2D(2), nn.BatchNorm()], max_iter=2),
    ],
    ids=name_of,
)
def test_training_that_was_to_go_on_keeps_its_model(model, method, data, monkeypatch):
    X, y = data
    model = clone(model).set_params(warm_start=True, remove_prior=True, random_state=0)
    model.partial_fit(X, y, classes=y)
    twin, interrupter = copy.deepcopy(model), Interrupter(monkeypatch, model)
    for count in range(1, 100):
        interrupter.count = count
        with suppress(KeyboardInterrupt):
            fit(model, X[2:], y[2:], method)
            break
        np.testing.assert_array_equal(model.decision_function(X), twin.decision_function(X))
    assert 1 < count < 99
    fit(twin, X[2:], y[2:], method)
    np.testing.assert_array_equal(model.decision_function(X), twin.decision_function(X))
    assert model.loss_curve_ == twin.loss_curve_


def test_setting_a_flip_keeps_the_automatic_shift(data):
    def scores(model):
        return model.fit(*data).decision_function(data[0])

    cnn = sv.CNNClassifier([], max_iter=15, random_state=0)
    automatic = clone(cnn).set_params(augment="auto").set_params(augment__flip=True)
    shifted, still = (clone(cnn).set_params(augment=nn.Augment(n, flip=True)) for n in (1, 0))
    np.testing.assert_array_equal(scores(clone(automatic)), scores(shifted))
    assert not np.array_equal(scores(automatic), scores(still))
    assert automatic.get_params()["augment__shift"] == "auto"
    assert cnn.set_params(augment__flip=True).augment.shift == 0
