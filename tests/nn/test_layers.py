import numpy as np
import pytest
from hypothesis import given, strategies as st

from skvision import nn
from skvision.nn import _trees
from skvision.nn._backends import im2col, winograd
from tests.layer_cases import CASES


def run(layer, x, params=None, state=None, training=False):
    return layer.forward(x, params or {}, state or {}, nn.Context(training))[0]


@pytest.mark.parametrize(("layer", "shape"), [*CASES, (nn.Dropout(0.3), (20,))], ids=str)
def test_gradients_match_finite_differences(layer, shape):
    assert max(nn.check_gradients(layer, shape).values()) < 1e-5


@pytest.mark.parametrize(("layer", "shape"), CASES, ids=str)
def test_float32_stays_float32_and_inputs_stay_untouched(layer, shape):
    rng = np.random.default_rng(0)
    params, state = (_trees.map_leaves(np.float32, t) for t in layer.init(shape, rng))
    x, context = rng.normal(size=(*shape[:-1], 3, shape[-1])).astype(np.float32), nn.Context(True)
    x.flags.writeable = False
    y, cache = layer.forward(x, params, state, context)
    grad = np.ones_like(y)
    grad.flags.writeable = False
    grad_x, grads = layer.backward(grad, cache, params, context)
    assert {a.dtype for _, a in _trees.leaves({"y": y, "x": grad_x, "g": grads, "s": state})} == {
        x.dtype
    }


def test_the_gradient_check_catches_a_wrong_layer():
    class Wrong(nn.Tanh):
        def backward(self, grad, cache, params, context):
            return grad * (1 - cache), {}

    class Forgetful(nn.Dense):
        def backward(self, grad, cache, params, context):
            return super().backward(grad, cache, params, context)[0], {}

    class Misshapen(nn.Flatten):
        def output_shape(self, shape):
            return shape

    for layer, message in (
        (Wrong(), "input is off"),
        (Forgetful(), "weight"),
        (Misshapen(), "output_shape"),
    ):
        with pytest.raises(AssertionError, match=message):
            nn.check_gradients(layer, (2, 4))


@given(st.integers(3, 19), st.integers(3, 19), st.integers(1, 5), st.integers(0, 1), st.booleans())
def test_winograd_matches_im2col_in_blocks_of_any_size(height, width, batch, padding, tiny):
    rng, layer = np.random.default_rng(0), nn.Conv2D(5, 3, padding=padding)
    x, weight = rng.normal(size=(height, width, batch, 8)), rng.normal(size=(3, 3, 8, 5))
    window, results = layer._window(), []
    assert winograd.suits(x, window)
    with pytest.MonkeyPatch.context() as patch:
        for method in (winograd, im2col):
            patch.setattr(method, "_BLOCK", 1 if tiny else method._BLOCK)
            context = nn.Context(True)
            y, cache = method.forward(x, weight, np.arange(5.0), window, context)
            results.append([y, *method.backward(np.cos(y), x, cache, weight, window, context)])
    for fast, plain in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-9)


def test_mean_pooling_is_a_convolution_and_convolution_is_equivariant():
    x = np.random.default_rng(0).normal(size=(8, 8, 1, 1))
    conv, constant = nn.Conv2D(1, 2, stride=2, bias=False), {"weight": np.full((2, 2, 1, 1), 0.25)}
    np.testing.assert_allclose(run(nn.MeanPool(2), x), run(conv, x, constant))
    np.testing.assert_allclose(run(conv, x[2:], constant), run(conv, x, constant)[1:])


def test_activations_at_worked_points():
    x, context = np.array([[-2.0, 0.0, 3.0]]), nn.Context(True)
    for layer, y, slopes in [
        (nn.ReLU(), [0, 0, 3], [0, 0, 1]),
        (nn.LeakyReLU(), [-0.02, 0, 3], [0.01, 1, 1]),
        (nn.Sigmoid(), [0.1192, 0.5, 0.9526], [0.105, 0.25, 0.0452]),
    ]:
        output, cache = layer.forward(x, {}, {}, context)
        np.testing.assert_allclose(output, [y], atol=1e-4)
        np.testing.assert_allclose(
            layer.backward(x * 0 + 1, cache, {}, context)[0], [slopes], atol=1e-4
        )


def test_dropout_keeps_the_mean_and_is_off_in_prediction():
    x = np.ones((400, 100))
    y = run(nn.Dropout(0.25), x, training=True)
    assert ((y == 0).mean(), y.mean()) == pytest.approx((0.25, 1), abs=0.02)
    np.testing.assert_array_equal(run(nn.Dropout(0.25), x), x)


def test_batch_norm_at_a_worked_value_far_from_zero():
    params, state = (_trees.map_leaves(np.float32, t) for t in nn.BatchNorm().init((1,), None))
    y = run(nn.BatchNorm(), np.float32([[99999], [100001]]), params, state, training=True)
    np.testing.assert_allclose(y, [[-1], [1]], atol=1e-4)
    np.testing.assert_allclose(
        [state["mean"][0], state["var"][0]], [10000, 0.9 + 0.1 * 2], rtol=1e-6
    )


def test_summary_at_worked_values():
    layers = [
        nn.Conv2D(8, (3, 5), stride=2),
        nn.BatchNorm(),
        nn.MaxPool(2),
        nn.Conv2D(4, 3),
        nn.Flatten(),
        nn.Dense(2),
    ]
    rows = nn.summary(layers, (33, 37, 3)).layers
    assert rows[0][1:] == ((16, 17, 8), 8 * 46, 8 * 16 * 17 * 45, 16 * 16 * 17 * 45, (3, 5))
    assert (rows[1].parameters, rows[3].receptive_field) == (16, (13, 15))
    assert (rows[5].parameters, rows[5].macs) == (290, 288)
    block = nn.Residual([nn.Conv1D(4, 3, stride=2, padding=1)], projection=True)
    found = nn.summary([block, nn.Conv1D(1, 3), nn.GlobalMeanPool()], (10, 2)).layers
    assert (found[0].macs, found[1].receptive_field) == (5 * 4 * (6 + 2), (7,))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([("deep", nn.Conv2D(2, 9))], r"'deep'.*\(8, 8, 1\)"),
        ([nn.Conv1D(2)], "spatial_dims"),
        ([nn.Conv2D(0)], "filters must be"),
        ([nn.Conv2D(2, (3, 3, 3))], "kernel_size must be"),
        ([nn.Conv2D(2, padding="full")], "padding"),
        ([nn.MaxPool(2, padding=2)], "less than size"),
        ([nn.Flatten(), nn.MaxPool()], "before any flattening"),
        ([nn.SelfAttention(3)], "must divide"),
        ([nn.Flatten(), nn.SelfAttention(1)], "is flat"),
        ([nn.TokenPool()], "ClassToken"),
        ([nn.Dropout(1)], "rate must be"),
        ([nn.Residual([nn.Conv2D(4, 3)])], "projection=True"),
        ([nn.ReLU], "must hold layers"),
        ([("a", nn.ReLU()), ("a", nn.ReLU())], "unique"),
        (nn.ReLU(), "must be a list"),
    ],
)
def test_bad_layers_are_named(layers, message):
    with pytest.raises(ValueError, match=message):
        nn.summary(layers, (8, 8, 1))


def test_convolution_matrix_checks_shapes():
    with pytest.raises(ValueError, match="weight must have shape"):
        nn.convolution_matrix(np.ones((3, 3)), (8, 8, 1))


def test_subclasses_find_the_caches_that_were_released():
    x, context = np.array([[[-1.0, 2.0]]]), nn.Context(True)
    np.testing.assert_array_equal(nn.ReLU().forward(x, {}, {}, context)[1], [[[0, 2]]])
    dense = nn.Dense(1, bias=False)
    assert dense.forward(x, {"weight": np.ones((2, 1))}, {}, context)[1].shape == (1, 2)


def test_a_transformers_summary_at_worked_values():
    layers = [nn.PositionEmbedding(), nn.SelfAttention(2), nn.ClassToken(), nn.TokenPool()]
    rows = nn.summary(layers, (3, 2, 4)).layers
    assert [row.parameters for row in rows] == [24, 4 * (16 + 4), 4, 0]
    assert (rows[1].macs, rows[1].receptive_field) == (4 * 6 * 16 + 2 * 36 * 4, (3, 2))
    assert rows[3].output_shape == (8,)


def test_a_weight_in_fortran_order_trains_as_one_in_c_order(digits):
    from skvision import CNNClassifier

    class Mix(nn.Layer):
        def __init__(self, order="C"):
            self.order = order

        def init(self, shape, rng):
            return {"weight": np.array(np.eye(4) + np.tri(4) / 10, order=self.order)}, {}

        def forward(self, x, params, state, context):
            return x @ params["weight"], x

        def backward(self, grad, x, params, context):
            grad_weight = np.array(x.reshape(-1, 4).T @ grad.reshape(-1, 4), order=self.order)
            return grad @ params["weight"].T, {"weight": grad_weight}

    c, f = (
        CNNClassifier([nn.Conv2D(4), Mix(order)], max_iter=2, random_state=0)
        .fit(*digits)
        .params_["mix"]["weight"]
        for order in "CF"
    )
    assert np.abs(c - np.eye(4) - np.tri(4) / 10).max() > 1e-3
    np.testing.assert_allclose(f, c, atol=1e-6)


def test_a_bare_standardize_stands_beside_the_classifiers_own(digits):
    from skvision import CNNClassifier

    model = CNNClassifier([nn.Conv2D(2), nn.Standardize()], max_iter=1)
    model.set_params(standardize__scale=False).fit(*digits)
    assert model.state_["standardize-1"]["scale"] == 1 != model.state_["standardize"]["scale"]


@pytest.mark.parametrize("layer", [nn.Conv2D(1, padding=1, whiten=True), nn.Standardize()])
def test_a_layer_inside_residual_blocks_learns_its_state_from_the_data(layer):
    from skvision import CNNClassifier

    X, y = np.random.default_rng(0).random((8, 6, 6)), np.arange(8) % 2
    layers = [("scale", nn.Scale(3.0)), ("it", layer)]
    nested = [("outer", nn.Residual([("inner", nn.Residual(layers))]))]
    plain, found = (
        CNNClassifier(it, max_iter=1, random_state=0).fit(X, y).state_ for it in (layers, nested)
    )
    for name, expected in plain["it"].items():
        np.testing.assert_array_equal(found["outer"]["main"]["inner"]["main"]["it"][name], expected)
