"""What the three classifiers share."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from skvision import CNNClassifier, LinearClassifier, MLPClassifier, nn
from skvision.nn import _training
from skvision.nn._trees import leaves

MODELS = {
    "linear": LinearClassifier(solver="sgd", batch_size=32),
    "mlp": MLPClassifier(24, dropout=0.1, batch_size=32, learning_rate=0.01),
    "cnn": CNNClassifier(width=4, augment=nn.Augment(shift=1)),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param]).set_params(max_iter=5, random_state=0, n_jobs=1)


def weights(model):
    return (
        model.coef_
        if hasattr(model, "coef_")
        else np.concatenate([a.ravel() for _, a in leaves(model.params_)])
    )


def test_history_and_early_stopping_restore_the_best_epoch(model, digits):
    X, y = digits
    noisy = np.where(np.arange(200) % 3, y[:200], 0)
    model.set_params(early_stopping=True, n_iter_no_change=2, max_iter=60, schedule="constant")
    history = model.fit(X[:200], noisy, X_val=X[200:], y_val=y[200:]).history_
    assert {key: len(values) for key, values in history.items()} == dict.fromkeys(
        ["loss", "accuracy", "val_loss", "val_accuracy", "learning_rate", "seconds"], model.n_iter_
    )
    assert model.n_iter_ < 60
    assert model.score(X[200:], y[200:]) == pytest.approx(max(history["val_accuracy"]))
    assert model.loss_curve_ == history["loss"]


def test_the_validation_split_is_neither_trained_on_nor_augmented(digits):
    seen = []

    class Spy(nn.Augment):
        def __call__(self, x, rng, mirrored=None):
            seen.extend(sample.tobytes() for sample in x)
            return x

    CNNClassifier([], augment=Spy(), early_stopping=True, max_iter=2).fit(*digits).predict(
        digits[0]
    )
    assert (len(seen), len(set(seen))) == (540, 270)


def test_two_samples_a_class_are_enough(model, striped):
    X, y = striped[0][::6], striped[1][::6]
    assert type(model)(random_state=0, n_jobs=1).fit(X, y).score(X, y) == 1
    assert model.set_params(early_stopping=True).fit(X[::2], y[::2]).n_iter_ == 5


@pytest.mark.slow
def test_partial_fit_and_warm_start_go_on(model, digits):
    X, y = digits
    stream = clone(model)
    for _ in range(20):
        for part in np.array_split(np.argsort(np.arange(300) % 7), 2):
            stream.partial_fit(X[part], y[part], classes=np.arange(10))
    assert len(stream.loss_curve_) == 40
    assert stream.score(X, y) > 0.6
    curve = model.set_params(warm_start=True).fit(X, y).fit(X, y).loss_curve_
    assert len(curve) == 10
    assert curve[5] < curve[1]


def test_partial_fit_keeps_the_optimizer_state(digits):
    settings = {
        "schedule": "constant",
        "learning_rate": 0.01,
        "batch_size": None,
        "random_state": 0,
    }
    whole, stream = (
        MLPClassifier(8, max_iter=3, **settings).fit(*digits),
        MLPClassifier(8, **settings),
    )
    for _ in range(3):
        stream.partial_fit(*digits, classes=np.arange(10))
    np.testing.assert_array_equal(weights(stream), weights(whole))


def test_weights_and_the_prior_shift_predictions(model, digits):
    X, y = digits
    assert 3 not in model.fit(X, y, sample_weight=y != 3).predict(X)
    favoured = clone(model).set_params(class_weight={3: 30}).fit(X, y).predict_proba(X)[:, 3].mean()
    assert favoured > 1.3 * model.fit(X, y).predict_proba(X)[:, 3].mean()
    rare = np.minimum(y, 1)
    plain = model.set_params(label_smoothing=0).fit(X, rare).decision_function(X)
    removed = model.set_params(remove_prior=True).fit(X, rare).decision_function(X)
    np.testing.assert_allclose(plain - removed, np.log(rare.sum() / (300 - rare.sum())), atol=1e-3)


def test_balanced_weights_and_smoothing_at_worked_values():
    X, y = np.zeros((4, 1)), [0, 0, 0, 1]
    assert LinearClassifier(class_weight="balanced").fit(X, y).predict_proba(X)[
        0, 0
    ] == pytest.approx(0.5)
    assert LinearClassifier(label_smoothing=0.2).fit(X, y).predict_proba(X)[0, 0] == pytest.approx(
        0.7
    )


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1, 1]),
        ("linear", [0.875, 0.625, 0.375, 0.125]),
        ("cosine", [0.962, 0.691, 0.309, 0.038]),
        ("step", [1, 1, 0.1, 0.01]),
        ("triangle", [0.625, 0.781, 0.469, 0.156]),
        (lambda done: done, [0.125, 0.375, 0.625, 0.875]),
    ],
)
def test_schedules(schedule, expected):
    model = LinearClassifier(solver="sgd", schedule=schedule, learning_rate=1, max_iter=4)
    np.testing.assert_allclose(
        model.fit(np.eye(2), [0, 1]).history_["learning_rate"], expected, atol=1e-3
    )


def test_one_step_of_descent_at_a_worked_value():
    settings = {"learning_rate": 1, "momentum": 0, "schedule": "constant", "fit_intercept": False}
    model = LinearClassifier(solver="sgd", max_iter=1, **settings).fit(np.eye(2), [0, 1])
    np.testing.assert_allclose(model.coef_, [[0.25, -0.25], [-0.25, 0.25]])


def test_micro_batches_add_up_to_the_batch(digits):
    X, y = digits[0].astype(float), digits[1]
    models = (
        MLPClassifier(8, max_iter=2, batch_size=None, micro_batch_size=m, random_state=0)
        for m in (7, None)
    )
    np.testing.assert_allclose(*(weights(model.fit(X, y)) for model in models), atol=1e-9)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_wide_layers_updated_from_shared_products_match_the_whole_batch(digits, solver):
    X, y = digits[0].astype(float), digits[1]
    model = MLPClassifier((700, 450), solver=solver, max_iter=1, batch_size=63, random_state=0)
    whole, one, three = (
        weights(model.set_params(micro_batch_size=size, n_jobs=n_jobs).fit(X, y))
        for size, n_jobs in ((None, 1), (21, 1), (21, 3))
    )
    np.testing.assert_allclose(one, whole, atol=1e-9)
    np.testing.assert_array_equal(one, three)
    assert np.getbufsize() == 8192


def test_threads_never_change_the_weights(model, digits):
    if "micro_batch_size" in model.get_params():
        model.set_params(micro_batch_size=8)
    X, y = digits[0][:100], digits[1][:100]
    model.set_params(max_iter=2)
    first, second = (weights(clone(model).set_params(n_jobs=n).fit(X, y)) for n in (1, 3))
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, weights(model.set_params(random_state=1).fit(X, y)))


def test_divergence_names_the_learning_rate_and_leaves_no_model(model, digits):
    with pytest.raises(ValueError, match="diverged.*learning_rate"):
        model.fit(*digits).set_params(solver="sgd", learning_rate=1e6).fit(*digits)
    with pytest.raises(NotFittedError):
        model.predict(digits[0])


def test_an_interrupted_run_resumes_exactly(model, digits, tmp_path, monkeypatch):
    expected = clone(model).set_params(early_stopping=True).fit(*digits)
    model.set_params(early_stopping=True, checkpoint=tmp_path)
    write, epochs = _training.write_checkpoint, []

    def write_and_stop(path, run):
        write(path, run)
        epochs.append(run.epoch)
        if run.epoch == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(_training, "write_checkpoint", write_and_stop)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*digits)
    np.testing.assert_array_equal(
        weights(model.set_params(n_jobs=2).fit(*digits)), weights(expected)
    )
    assert (epochs, model.loss_curve_) == ([1, 2, 3, 4, 5], expected.loss_curve_)


@pytest.mark.slow
def test_checkpoints_of_other_runs_are_left_alone(digits, tmp_path):
    (X, y), model = digits, MLPClassifier(4, max_iter=1, checkpoint=tmp_path)
    cross_val_score(model, X, y, cv=2, n_jobs=2)
    model.fit(X, y).fit(X, y).fit(X, y[::-1]).fit(255 - X, y).set_params(alpha=0.1).fit(X, y)
    files = list(tmp_path.iterdir())
    assert len(files) == 6
    for file in files:
        file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="must name a folder"):
        model.set_params(checkpoint=files[0]).fit(X, y)


SCRIPT = """
import signal, sys, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits none
from skvision import CNNClassifier
rng = np.random.default_rng(0)
X, y = rng.random((96, 12, 12)), rng.integers(3, size=96)
model = CNNClassifier(width=4, max_iter=int(sys.argv[2]), checkpoint=sys.argv[1], random_state=0)
print(model.fit(X, y).params_["scores"]["weight"].tobytes().hex())
"""


def start(folder: Path, epochs):
    process = subprocess.Popen(
        [sys.executable, "-c", SCRIPT, folder, str(epochs)], stdout=-1, stderr=-1
    )
    while not list(folder.glob("*.npz")) and process.poll() is None:
        time.sleep(0.005)
    return process


@pytest.mark.slow
def test_a_killed_process_resumes_exactly(tmp_path):
    with start(tmp_path / "killed", 30) as process:
        process.kill()
        assert process.wait() != 0
    resumed, whole = (start(tmp_path / name, 30).communicate()[0] for name in ("killed", "whole"))
    assert resumed == whole != b""


@pytest.mark.slow
def test_ctrl_c_ends_training(tmp_path):
    process = start(tmp_path, 1000)  # far more epochs would make it compile the kernels first
    process.send_signal(signal.SIGINT)
    try:
        assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
    finally:
        process.kill()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", "mse"),
        ("alpha", -1),
        ("solver", "newton"),
        ("max_iter", 2.5),
        ("batch_size", 0),
        ("learning_rate", "fast"),
        ("schedule", None),
        ("early_stopping", "False"),
        ("class_weight", {11: 1}),
        ("n_jobs", 0),
        ("random_state", -1),
    ],
)
def test_a_wrong_parameter_is_named(model, digits, name, value):
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: value}).fit(*digits)


def test_wrong_labels_and_calls_are_named(model, digits):
    X, y = digits
    model.set_params(max_iter=1)
    for message, call in {
        "one class": lambda: model.fit(X, y * 0),
        "indicator matrix": lambda: model.fit(X, 2 * np.eye(10)[y]),
        "300 samples, but 5": lambda: model.fit(X, y[:5]),
        r"y\[299\] is missing": lambda: model.fit(X, [*map(str, y[1:]), None]),
        "negative": lambda: model.fit(X, y, -np.ones(300)),
        "both X_val and y_val": lambda: model.fit(X, y, X_val=X),
        "y_val has labels": lambda: model.fit(X, y, X_val=X, y_val=y + 1),
        "first partial_fit": lambda: clone(model).partial_fit(X, y),
        "differs": lambda: model.fit(X, y).partial_fit(X, y, classes=[0, 1]),
        "only part": lambda: clone(model).set_params(early_stopping=True).partial_fit(X, y, y),
        "log_loss": lambda: (
            clone(model).set_params(loss="hinge", remove_prior=True).partial_fit(X, y, y)
        ),
        r"\(4, 16": lambda: model.fit(X, y).predict(X.reshape(-1, 4, 16)),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_matrix_classifiers_point_to_a_transformer():
    with pytest.raises(ValueError, match="RawPixels"):
        LinearClassifier().fit(["a.png", "b.png"], [0, 1])
    with pytest.raises(ValueError, match="solver='sgd'"):
        LinearClassifier(solver="lbfgs", early_stopping=True).fit(np.eye(2), [0, 1])


def test_verbose_reports_each_epoch(digits, capsys):
    MLPClassifier(4, max_iter=2, verbose=1).fit(*digits)
    assert "epoch 2/2: loss" in capsys.readouterr().err


def test_threads_that_take_turns_give_the_weights_of_one(digits):
    """The second layer's products are long enough for a thread to give way during them."""
    model = MLPClassifier((256, 256), dropout=0.1, batch_size=256, max_iter=2, random_state=0)
    one, four = (weights(model.set_params(n_jobs=n).fit(*digits)) for n in (1, 4))
    np.testing.assert_array_equal(one, four)


@pytest.mark.parametrize(
    "kind", [LinearClassifier, MLPClassifier, CNNClassifier], ids=lambda kind: kind.__name__
)
def test_warm_start_refuses_labels_that_lack_a_class(kind):
    X, y = np.random.default_rng(0).random((12, 6, 6)), np.array(list("abc") * 4)
    model = kind(solver="sgd", max_iter=1, warm_start=True).fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(ValueError, match=r"warm_start.*: '?c"):
        model.fit(X[y != "c"], y[y != "c"])
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X, y, sample_weight=y != "c")
    np.testing.assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("setting", ["batch_size", "micro_batch_size"])
def test_statistics_of_one_image_do_not_hide_its_brightness(setting, notes):
    rng, y = np.random.default_rng(0), np.arange(32) % 2
    X = 0.1 * rng.random((32, 6, 6)) + 0.2 + 0.5 * y[:, None, None]
    layers = [nn.Conv2D(4, 3), nn.BatchNorm(), nn.ReLU(), nn.GlobalMaxPool()]
    settings = {"batch_size": 8, "max_iter": 6, "learning_rate": 0.03, setting: 1}
    model = CNNClassifier(layers, random_state=0, **settings).fit(X, y)
    assert model.history_["accuracy"][-1] == model.score(X, y) == 1
    assert "atch normalisation" in notes()
