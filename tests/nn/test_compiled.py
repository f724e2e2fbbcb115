"""The compiled kernels in float32, with bounds checks on, against NumPy's backend in float64."""

import threading

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.base import clone

from skvision import CNNClassifier, MLPClassifier, nn
from skvision._runtime.parallel.threads import Team
from skvision.nn._backends import choice
from skvision.nn._backends.compiled import cache, products
from skvision.nn._backends.compiled.backend import NumbaBackend
from skvision.nn._backends.shared_products import Product
from skvision.nn._optimizers import Update
from skvision.nn._trees import leaves
from tests.nn.test_backends import CHAINS, CONVS, random_network

# Around one and two vectors of every width.
CHANNELS = st.sampled_from([1, 3, 4, 7, 8, 9, 16, 17, 32, 33, 50])


@pytest.fixture(scope="module", autouse=True)
def kernels():
    cache.load_kernels()


@pytest.fixture(scope="module", autouse=True)
def poisoned_scratch():
    """What a kernel reads without having written it must reach no result."""
    empty = NumbaBackend.empty

    def poisoned(self, shape, dtype):
        array = empty(self, shape, dtype)
        array.fill(np.nan if array.dtype.kind == "f" else 1)
        return array

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NumbaBackend, "empty", poisoned)
        yield


def results(network, backend, samples, training):
    program = nn.Program(network.astype(samples.dtype), backend, frozen=not training)
    context = program.context(training, np.random.default_rng(1))
    context.needs_input_grad = True
    y, backward = program.forward(samples, program.state, context)
    found = {"y": y}
    if training:
        grad = np.random.default_rng(2).normal(size=y.shape).astype(y.dtype)
        found["x"], found["params"] = backward(grad, context)
        found["state"] = program.state
    return dict(leaves(found))


def assert_agree(layers, shape, count, training=True, negative=False, offset=0):
    network = random_network(layers, shape, negative).astype(np.float32)
    # Quarters are exact in both precisions, and give ties and zeros.
    samples = offset + np.random.default_rng(1).integers(-8, 9, (count, *shape)) / 4
    expected = results(network, nn.backend_for("numpy"), samples, training)
    found = results(network, NumbaBackend(), samples.astype(np.float32), training)
    assert found.keys() == expected.keys()
    # A gradient that is zero in theory is left with the rounding of its larger terms.
    largest = (
        max(np.abs(value).max() for name, value in expected.items() if name != "y")
        if training
        else 0
    )
    for name, value in expected.items():
        assert found[name].dtype == np.float32
        tolerance = 3e-5 * np.abs(value).max() + 2e-6 * largest
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("negative", [False, True], ids=["positive", "negative gamma"])
@pytest.mark.parametrize("training", [True, False], ids=["training", "predicting"])
@pytest.mark.parametrize(("layers", "shape"), CHAINS, ids=str)
def test_every_layer_and_fusion(layers, shape, training, negative):
    assert_agree(layers, shape, 5, training, negative)


@given(st.data(), st.integers(1, 3), CHANNELS, CHANNELS, st.integers(1, 7), st.booleans())
def test_any_convolution(data, dims, channels, filters, count, bias):
    kernel, stride, size = (
        data.draw(st.tuples(*[st.integers(*span)] * dims)) for span in [(1, 4), (1, 3), (4, 7)]
    )
    padding = data.draw(st.sampled_from(["same", "valid", 1, 2]))
    layer = CONVS[dims](filters, kernel, stride=stride, padding=padding, bias=bias)
    assert_agree([layer], (*size, channels), count)


@given(
    st.tuples(st.integers(3, 13), st.integers(3, 13), st.sampled_from([8, 9, 16, 24, 33])),
    CHANNELS,
    st.sampled_from([1, 2, 5, 47, 50]),
    st.sampled_from([0, 1, (0, 1), (1, 0)]),
)
def test_winograd(shape, filters, count, padding):
    assert_agree([nn.Conv2D(filters, 3, padding=padding)], shape, count)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("size", [(1, 1), (1, 5), (2, 2)], ids=str)
def test_windows_that_are_larger_than_the_image(size, count):
    conv, pool = nn.Conv2D(np.int64(9), np.int8(5), padding=2), nn.MaxPool(3, padding="same")
    assert_agree([nn.Conv2D(8, 3, padding=1), conv, pool], (*size, 8), count)


@pytest.mark.parametrize("stride", [1, 2])
def test_convolutions_as_wide_as_a_resnet_s(stride):
    assert_agree([nn.Conv2D(260, 3, stride=stride, padding=1)], (9, 9, 259), 15)


def test_a_convolution_whose_gradient_takes_several_blocks():
    assert_agree([nn.Conv2D(5, 5, padding=2)], (14, 14, 6), 9)


@given(
    st.tuples(st.integers(3, 8), st.integers(3, 8), CHANNELS),
    st.tuples(st.integers(1, 3), st.integers(1, 3)),
    st.integers(1, 3),
    st.sampled_from(["same", "valid"]),
    st.sampled_from(["pool", "norm pool", "norm relu pool", "norm relu", "pool norm relu", "top"]),
    st.booleans(),
    st.booleans(),
)
def test_pooling_and_batch_norm(shape, size, stride, padding, words, training, negative):
    pool = nn.MaxPool(size, stride=stride, padding=padding)
    layers = {"pool": pool, "norm": nn.BatchNorm(), "relu": nn.ReLU(), "top": nn.GlobalMaxPool()}
    assert_agree([layers[word] for word in words.split()], shape, 7, training, negative)


def test_a_lone_sample_is_normalised_as_in_prediction():
    network = random_network([nn.BatchNorm(), nn.ReLU(), nn.MaxPool(2)], (4, 4, 3), False)
    sample = np.random.default_rng(0).normal(size=(1, 4, 4, 3)).astype(np.float32)
    for backend in nn.backend_for("numpy"), NumbaBackend():
        trained, predicted = (results(network, backend, sample, it)["y"] for it in (True, False))
        np.testing.assert_allclose(trained, predicted, atol=1e-5)


def test_batch_statistics_far_from_zero():
    assert_agree([nn.BatchNorm()], (40, 40, 3), 2, offset=64)
    network = random_network([("norm", nn.BatchNorm())], (1,), False).astype(np.float32)
    y = results(network, NumbaBackend(), np.float32([[99999], [100001]]), True)["y"]
    gamma, beta = network.params["norm"].values()
    np.testing.assert_allclose(y, [beta - gamma, beta + gamma], atol=1e-4)


@given(st.integers(45, 70), st.integers(1, 3), st.sampled_from([1, 5, 16, 20]), CHANNELS)
def test_a_transformer_block(tokens, heads, size, units):
    for layers in [nn.LayerNorm()], [nn.SelfAttention(heads)], [nn.Dense(units), nn.GELU()]:
        assert_agree(layers, (tokens, heads * size), 2, training=False)


def test_gelu_over_its_whole_range():
    x = np.float32([*np.linspace(-12, 12, 1001), -1e30, -1e4, 1e4, 1e30])
    expected, _ = nn.GELU().forward(x.astype(float), {}, {}, nn.Context())
    np.testing.assert_allclose(NumbaBackend().gelu(x.copy()), expected, rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize(
    "optimizer", [nn.SGD(0.0), nn.SGD(0.9, False), nn.SGD(), nn.Adam()], ids=str
)
def test_updates(optimizer):
    weights = []
    for backend, dtype in (nn.backend_for("numpy"), float), (NumbaBackend(), np.float32):
        rng = np.random.default_rng(0)
        weight, moments = np.ones(70, dtype), np.zeros((optimizer.n_moments, 70), dtype)
        for step in range(1, 70):
            grad = rng.normal(size=70).astype(dtype)
            backend.update(Update(optimizer, 0.1, 0.3, step), [weight, grad, *moments])
        weights.append(weight)
    np.testing.assert_allclose(*weights, atol=1e-5)


def _shared_products(backend, n_jobs, a, b, bias, update):
    """A product, and then `b` and its moments after an update by the gradient ``a.T @ product``."""
    weight, moments = b.copy(), np.ones((update.optimizer.n_moments, b.size), b.dtype)
    with Team(n_jobs) as team:
        shared = backend.shared_products(team)
        try:
            product = shared.multiply(a, b, bias)
            shared.release_threads()  # the helpers must start again
            shared.update(update, weight, Product(a, product), moments)
        finally:
            shared.release_threads()
    return product, weight, moments


@pytest.mark.parametrize(
    "backend", [NumbaBackend(), nn.backend_for("numpy")], ids=["compiled", "numpy"]
)
@pytest.mark.parametrize(
    ("shape", "orders", "optimizer"),
    [
        ((1, 1, 1), "CC", nn.SGD(0.5)),
        ((131, 257, 65), "CC", nn.Adam()),
        ((131, 257, 71), "FF", nn.SGD()),
        ((7, 81, 529), "CF", nn.SGD(0.9, False)),
        ((270, 300, 520), "FC", nn.Adam()),
    ],
)
def test_shared_products_are_right_on_any_number_of_threads(backend, shape, orders, optimizer):
    rng, (height, depth, width) = np.random.default_rng(0), shape
    # Small integers, so that the product is exact.
    a, b, bias = (rng.integers(-3, 4, it) / 1 for it in ((height, depth), (depth, width), width))
    update = Update(optimizer, 1e-3, 0.3, 2)
    expected = [a @ b + bias, b.copy(), np.ones((optimizer.n_moments, b.size))]
    grad = (a.T @ expected[0]).ravel()
    optimizer.update([expected[1].ravel(), grad, *expected[2]], *update[1:])
    arrays = a.astype("f4", orders[0]), b.astype("f4", orders[1]), bias.astype("f4")
    one, three = (_shared_products(backend, n, *arrays, update) for n in (1, 3))
    for found, again, value in zip(one, three, expected, strict=True):
        np.testing.assert_allclose(found, value, rtol=1e-5, atol=1e-5)
        np.testing.assert_array_equal(found, again)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_an_mlp_with_shared_products_follows_small_micro_batches(
    always_compiled, digits, solver, dtype
):
    X, y = digits[0][:250].astype(dtype), digits[1][:250]  # the last batch is short
    model = MLPClassifier((300, 290), "tanh", solver=solver, max_iter=1, random_state=0, n_jobs=2)
    found = model.fit(X, y).decision_function(X)
    expected = model.set_params(device="numpy", micro_batch_size=7).fit(X, y).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("count", [128, 133], ids=["one step an epoch", "a tiny last batch"])
def test_nothing_reads_weights_during_their_update(always_compiled, digits, count):
    X, y = digits[0].astype(np.float32), digits[1]
    model = MLPClassifier(600, "tanh", solver="sgd", max_iter=3, random_state=0)
    found, expected = (
        clone(model).set_params(**it).fit(X[:count], y[:count], X_val=X[-50:], y_val=y[-50:])
        for it in ({"n_jobs": 1}, {"device": "numpy"})
    )
    for name in ("loss", "val_loss"):
        np.testing.assert_allclose(found.history_[name], expected.history_[name], rtol=1e-4)


def test_no_helper_thread_outlives_a_failed_fit(always_compiled, digits):
    before = set(threading.enumerate())
    with pytest.raises(ValueError, match="diverged"):
        MLPClassifier((300, 300), learning_rate=1e30, n_jobs=3).fit(*digits)
    assert set(threading.enumerate()) <= before


def test_bounds_are_checked_in_these_tests():
    with pytest.raises(IndexError):
        products.pack(np.ones((5, 3), np.float32), np.empty((1, 4, products.PANEL), np.float32))


@pytest.fixture
def always_compiled(monkeypatch):
    """Counts the jobs that the compiled backend is given, however small they are."""
    jobs = []
    monkeypatch.setattr(choice, "_WORTH_LOADING", 0)
    monkeypatch.setattr(choice, "_has_kernels", lambda: True)
    monkeypatch.setattr(cache, "load_kernels", lambda: jobs.append(1))
    return jobs


def small_cnn(**settings):
    return CNNClassifier(width=8, batch_size=48, micro_batch_size=16, random_state=0, **settings)


@pytest.mark.parametrize(
    "model", [small_cnn(max_iter=2), MLPClassifier((300, 300), max_iter=2, random_state=0)]
)
def test_weights_do_not_depend_on_the_threads(always_compiled, digits, model):
    one, three = (dict(leaves(model.set_params(n_jobs=n).fit(*digits).params_)) for n in (1, 3))
    assert len(always_compiled) == 2
    for name, value in one.items():
        np.testing.assert_array_equal(three[name], value)


def test_a_model_and_its_checkpoint_move_between_backends(always_compiled, digits, tmp_path):
    X, y = digits
    model = small_cnn(max_iter=2, schedule=Interrupting(), checkpoint=tmp_path)
    Interrupting.armed = True
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    Interrupting.armed = False
    (file,) = tmp_path.iterdir()
    model.set_params(device="numpy").fit(X, y)
    assert list(tmp_path.iterdir()) == [file]
    scores = model.decision_function(X)
    assert len(always_compiled) == 1
    whole = small_cnn(max_iter=2, schedule=Interrupting(), device="numpy").fit(X, y)
    np.testing.assert_allclose(whole.decision_function(X), scores, atol=1e-3)
    np.testing.assert_allclose(
        model.set_params(device="cpu").decision_function(X), scores, atol=1e-5
    )
    assert len(always_compiled) == 2


class Interrupting:
    armed = False

    def __call__(self, done):
        if done > 0.5 and self.armed:
            raise KeyboardInterrupt
        return 0.01


class Untidy(nn.Layer):
    """Changes nothing, but gives its gradient in float64 and in Fortran's order."""

    def forward(self, x, params, state, context):
        return x, None

    def backward(self, grad, cache, params, context):
        return np.asfortranarray(grad, float), {}


def test_a_users_layer_between_kernels():
    layers = [nn.Conv2D(8), Untidy(), nn.BatchNorm(), Untidy(), nn.MaxPool(), Untidy()]
    assert_agree(layers, (6, 6, 8), 3)


def test_divergence_is_reported(always_compiled, digits):
    with pytest.raises(ValueError, match="diverged"):
        small_cnn(learning_rate=1e30, max_iter=2).fit(*digits)


class Widening(nn.Layer):
    """Gives one channel more than it promised."""

    def forward(self, x, params, state, context):
        return np.concatenate([x, x[..., :1]], axis=-1), None


@pytest.mark.parametrize("layer", [nn.Conv2D(4), nn.Dense(4), nn.BatchNorm(), nn.LayerNorm()])
def test_a_wrong_shape_never_reaches_a_kernel(layer):
    network = random_network([Widening(), layer], (7, 7, 8), False)
    with pytest.raises(ValueError):
        results(network, NumbaBackend(), np.ones((1, 7, 7, 8), np.float32), False)


@pytest.mark.parametrize("place", range(4))
def test_max_pooling_keeps_a_nan(place):
    samples = np.ones((1, 2, 2, 1), np.float32)
    samples.flat[place] = np.nan
    network = random_network([nn.MaxPool(2)], (2, 2, 1), False)
    assert np.isnan(results(network, NumbaBackend(), samples, False)["y"]).all()
