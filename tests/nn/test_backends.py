"""NumPy and CuPy, against the layers as they are written and naive formulas.

The compiled kernels take float32 only. `test_compiled.py` holds them to NumPy's backend.
"""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import signal

from skvision import nn
from skvision.nn import _chain, _network, _rewriting
from skvision.nn._optimizers import Update
from skvision.nn._trees import leaves, map_leaves
from tests.layer_cases import CASES

CONVS = {1: nn.Conv1D, 2: nn.Conv2D, 3: nn.Conv3D}
BLOCK = nn.Residual([nn.Conv2D(4, 3, padding=1), nn.BatchNorm()], projection=True)
CHAINS = [
    *(([layer], shape) for layer, shape in CASES),
    ([nn.BatchNorm(), nn.ReLU(), nn.MaxPool(2)], (6, 7, 4)),
    ([nn.BatchNorm(), nn.MaxPool(3, stride=2, padding=1)], (7, 5, 3)),
    ([nn.Conv1D(4, 3), nn.BatchNorm(), nn.ReLU()], (9, 2)),
    ([nn.Conv2D(3, whiten=True, bias=False), nn.MaxPool(2), nn.BatchNorm(), nn.ReLU()], (8, 8, 2)),
    ([nn.Tanh(), nn.ReLU(), nn.Dense(3), nn.ReLU(), nn.Flatten(), nn.ReLU()], (3, 2)),
    ([nn.GELU(), nn.Dense(6), nn.GELU(), nn.SelfAttention(3)], (150, 4)),
    ([nn.Dense(300), nn.GELU()], (50, 4)),
    ([BLOCK, nn.ReLU(), nn.GELU(), nn.Residual([nn.Tanh()]), nn.ReLU()], (3, 5, 2)),
    ([BLOCK, nn.ReLU(), nn.MaxPool(2), nn.Flatten(), nn.Dense(3), nn.BatchNorm()], (4, 4, 2)),
]


@pytest.fixture(scope="module", params=["numpy", "cuda"])
def backend(request):
    try:
        return nn.backend_for(request.param)
    except (ImportError, RuntimeError):
        pytest.skip("needs CuPy and a GPU")


def random_network(layers, shape, negative):
    chain, rng = nn.named_layers(layers), np.random.default_rng(0)
    params, state = (
        map_leaves(lambda a: a + rng.random(a.shape), t) for t in nn.init(chain, shape, rng)
    )
    for path, value in leaves(params):
        if negative and path.endswith("gamma"):
            value[0] *= -1
    return nn.Network(chain, params, state, shape)


@pytest.mark.parametrize("negative", [False, True], ids=["positive", "negative gamma"])
@pytest.mark.parametrize("training", [True, False], ids=["training", "predicting"])
@pytest.mark.parametrize(("layers", "shape"), CHAINS, ids=str)
def test_programs_compute_what_the_layers_say(backend, layers, shape, training, negative):
    network, rng = random_network(layers, shape, negative), np.random.default_rng(1)
    samples = rng.normal(size=(5, *shape)).round(1)  # with ties and zeros
    state, context = map_leaves(np.copy, network.state), nn.Context(training)
    steps, x = _chain.as_written(network.layers), np.moveaxis(samples, 0, -2).copy()
    y, backward = _chain.run(steps, x, network.params, state, context)
    expected, grad = {"y": y}, rng.normal(size=y.shape)
    if training:
        expected["x"], expected["params"] = backward(grad, context)
        expected["state"] = state

    program = nn.Program(network, backend, frozen=not training)
    context = program.context(training, rng)
    context.needs_input_grad = True
    y, backward = program.forward(samples, program.state, context)
    found = {"y": y}
    if training:
        found["x"], found["params"] = backward(backend.to_device(grad), context)
        found["state"] = program.state
    found, expected = dict(leaves(program.snapshot(found))), dict(leaves(expected))
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-10, atol=1e-10, err_msg=name)


def naive_convolution(x, weight, stride, padding):
    padded = np.pad(x, [(0, 0), *padding, (0, 0)])
    steps = tuple(slice(None, None, s) for s in stride)
    filters = np.moveaxis(weight, -1, 0)
    planes = [
        [signal.correlate(s, f, "valid", "direct")[..., 0][steps] for f in filters] for s in padded
    ]
    return np.moveaxis(np.array(planes), 1, -1)


def naive_gradients(x, weight, stride, grad_y):
    """Each output is a patch times a filter, so each factor's gradient is weighted by the other."""
    grad_x, grad_weight = np.zeros(x.shape), np.zeros(weight.shape)
    for position in np.ndindex(*grad_y.shape[:-1]):
        axes = zip(position, weight.shape[:-2], stride, strict=True)
        patch = tuple(slice(p * s, p * s + k) for p, k, s in axes)
        grad_x[patch] += weight @ grad_y[position]
        grad_weight += x[patch][..., None] * grad_y[position]
    return grad_x, grad_weight


@given(st.data(), st.integers(1, 3), st.sampled_from([1, 3, 16]))
def test_any_convolution_matches_its_definition_and_its_matrix(backend, data, dims, channels):
    def draw(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * dims))

    kernel, stride, size = draw(1, 4), draw(1, 3), draw(4, 7)
    padding = data.draw(st.sampled_from(["same", "valid", 1]))
    sides = [{"same": ((k - 1) // 2, k // 2), "valid": (0, 0), 1: (1, 1)}[padding] for k in kernel]
    layer, shape = CONVS[dims](2, kernel, stride=stride, padding=padding), (*size, channels)
    network = random_network([("conv", layer)], shape, False)
    weight, bias = network.params["conv"].values()
    x = np.random.default_rng(0).normal(size=(2, *shape))
    y = nn.Program(network, backend).predict(x) - bias
    np.testing.assert_allclose(y, naive_convolution(x, weight, stride, sides), atol=1e-10)
    padded = np.pad(x[0], [*sides, (0, 0)])

    program, grad = nn.Program(network, backend, frozen=False), np.cos(y[0])
    context = program.context(True, np.random.default_rng(0))
    context.needs_input_grad = True
    _, backward = program.forward(x[:1], program.state, context)
    grad_x, grads = backward(backend.to_device(grad[..., None, :].copy()), context)
    found = program.snapshot({"x": grad_x, "weight": grads["conv"]["weight"]})
    naive_x, naive_weight = naive_gradients(padded, weight, stride, grad)
    inside = tuple(slice(before, before + n) for (before, _), n in zip(sides, size, strict=True))
    np.testing.assert_allclose(found["x"][..., 0, :], naive_x[inside], atol=1e-10)
    np.testing.assert_allclose(found["weight"], naive_weight, atol=1e-10)
    matrix = nn.convolution_matrix(weight, shape, stride=stride, padding=padding)
    np.testing.assert_allclose(matrix @ x[0].ravel(), y[0].ravel(), atol=1e-10)


@given(st.integers(3, 9), st.integers(3, 9), st.integers(1, 3), st.integers(1, 3))
def test_pooling_matches_its_definition(backend, height, width, size, stride):
    x = np.random.default_rng(0).normal(size=(2, height, width, 3))
    windows = np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))
    for kind, reduce in (nn.MaxPool, np.max), (nn.MeanPool, np.mean):
        network = random_network([kind(size, stride=stride)], x.shape[1:], False)
        expected = reduce(windows[:, ::stride, ::stride], axis=(4, 5))
        np.testing.assert_allclose(nn.Program(network, backend).predict(x), expected)


@pytest.mark.parametrize(
    "optimizer", [nn.SGD(0.0), nn.SGD(0.9, False), nn.SGD(), nn.Adam()], ids=str
)
def test_updates_follow_the_textbook(backend, optimizer):
    rng = np.random.default_rng(0)
    expected, first, second = rng.normal(size=7), 0, 0
    weight = backend.to_device(expected.copy())
    moments = backend.to_device(np.zeros((optimizer.n_moments, 7)))
    for step in range(1, 70):
        grad = rng.normal(size=7)
        g = grad + 0.3 * expected
        backend.update(
            Update(optimizer, 0.1, 0.3, step), [weight, backend.to_device(grad), *moments]
        )
        if isinstance(optimizer, nn.SGD):
            first = optimizer.momentum * first + g
            expected -= 0.1 * (g + optimizer.momentum * first if optimizer.nesterov else first)
        else:
            first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g * g
            expected -= 0.1 * first / (1 - 0.9**step) / ((second / (1 - 0.999**step)) ** 0.5 + 1e-8)
    np.testing.assert_allclose(backend.to_host(weight), expected)


def test_batch_statistics_far_from_zero_at_a_worked_value(backend):
    chain = nn.named_layers([("norm", nn.BatchNorm())])
    network = nn.Network(chain, *nn.init(chain, (1,), None), (1,)).astype(np.float32)
    program = nn.Program(network, backend, frozen=False)
    context = program.context(True, None)
    y, _ = program.forward(np.float32([[99999], [100001]]), program.state, context)
    np.testing.assert_allclose(backend.to_host(y), [[-1], [1]], atol=1e-4)
    state = program.snapshot(program.state)["norm"]
    np.testing.assert_allclose([state["mean"][0], state["var"][0]], [10000, 1.1], rtol=1e-6)


@pytest.mark.parametrize(
    ("frozen", "negative", "names"),
    [
        (False, False, "conv1 pool1 norm1 conv2 norm2"),
        (True, False, "conv1 pool1 relu1 conv2 pool2 relu2"),
        (True, True, "conv1 pool1 norm1 conv2 pool2 relu2"),  # it cannot cross the first pooling
    ],
)
def test_what_is_folded_reordered_and_fused(frozen, negative, names):
    kinds = {"conv": nn.Conv2D, "pool": nn.MaxPool, "norm": nn.BatchNorm, "relu": nn.ReLU}
    written = ["conv1", "pool1", "norm1", "relu1", "conv2", "norm2", "relu2", "pool2"]
    network = random_network([(n, kinds[n[:-1]]()) for n in written], (12, 12, 1), negative)
    assert [name for name, _ in _rewriting.rewrite(*network, frozen)[0]] == names.split()


def test_a_subclass_runs_as_it_is_written():
    class Capped(nn.ReLU):
        def forward(self, x, params, state, context):
            return np.clip(x, 0, 1), x

    network = random_network([nn.BatchNorm(), Capped()], (2,), False)
    assert nn.Program(network, nn.backend_for("cpu")).predict(np.full((1, 2), 99.0)).max() == 1


def test_a_fit_rewrites_its_network_once(digits, monkeypatch):
    from skvision import CNNClassifier

    calls = []
    monkeypatch.setattr(_network, "rewrite", lambda *a: calls.append(a) or _rewriting.rewrite(*a))
    CNNClassifier(width=2, max_iter=2, early_stopping=True).fit(*digits)
    assert len(calls) == 1


class Doubled(nn.Dense):
    """Derives a value from its weights before it calls `once`, as a user's layer may."""

    def forward(self, x, params, state, context):
        doubled = 2 * params["weight"]
        half = context.once("half", params["weight"], lambda: doubled / 2)
        return super().forward(x, params | {"weight": half}, state, context)


def test_what_is_derived_from_weights_follows_them(digits):
    """Conv2D's filters are transformed ahead of each step. Conv3D uses its own as they are."""
    from skvision import CNNClassifier

    X, y = digits[0] / np.float32(255), digits[1]
    settings = {"max_iter": 1, "solver": "sgd", "micro_batch_size": 16, "random_state": 0}
    flat = [nn.Dense(8), nn.Conv2D(8, 3), Doubled(4)]
    deep = [nn.Dense(8), nn.Conv3D(8, (1, 3, 3)), nn.Dense(4)]
    found = CNNClassifier(flat, **settings).fit(X, y).decision_function(X)
    clips = CNNClassifier(deep, spatial_dims=3, **settings).fit(X[:, None], y)
    np.testing.assert_allclose(found, clips.decision_function(X[:, None]), atol=1e-4)
