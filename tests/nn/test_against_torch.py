"""Every layer, loss and optimizer against PyTorch, in float64."""

import numpy as np
import pytest

from skvision import nn
from skvision.nn import _trees
from skvision.nn._optimizers import SGD, Adam
from tests.layer_cases import CASES

torch = pytest.importorskip("torch")
F = torch.nn.functional


def twin(layer, x, params, state):
    """The layer on (N, C, *spatial)."""
    dims, kind = x.ndim - 2, type(layer).__name__
    if kind.startswith("Conv"):
        weight = params["weight"]
        if layer.whiten:
            weight = (state["whitening"] @ weight.flatten(0, -2)).reshape(weight.shape)
        weight = weight.permute(-1, -2, *range(dims))
        return getattr(F, f"conv{dims}d")(
            x, weight, params.get("bias"), layer.stride, layer.padding
        )
    if kind in ("MaxPool", "MeanPool"):
        pool = getattr(F, f"{'max' if kind == 'MaxPool' else 'avg'}_pool{dims}d")
        return pool(
            x,
            layer.size,
            layer.stride or layer.size,
            0 if layer.padding == "valid" else layer.padding,
        )
    if kind == "Residual":
        outputs = []
        for branch, chain in layer._branches((*x.shape[2:], x.shape[1])).items():
            y = x
            for name, inner in chain:
                y = twin(inner, y, params[branch][name], state[branch][name])
            outputs.append(y)
        return sum(outputs)
    if kind == "SelfAttention":
        tokens, (qkv, output) = x.flatten(2).permute(2, 0, 1), params.values()
        projections = qkv["weight"].T, qkv["bias"], None, None, False, 0.0
        y, _ = F.multi_head_attention_forward(
            *[tokens] * 3, x.shape[1], layer.heads, *projections, output["weight"].T, output["bias"]
        )
        return y.permute(1, 2, 0).reshape(x.shape)
    return {
        "GELU": lambda: F.gelu(x, approximate="tanh"),
        "LayerNorm": lambda: F.layer_norm(
            x.movedim(1, -1), x.shape[1:2], *params.values(), layer.eps
        ).movedim(-1, 1),
        "PositionEmbedding": lambda: x + params["positions"].movedim(-1, 0),
        "ClassToken": lambda: torch.cat(
            [params["token"][:, None].expand(len(x), -1, 1), x.flatten(2)], 2
        ),
        "TokenPool": lambda: torch.cat([x[..., 0], x[..., 1:].mean(2)], 1),
        "Dense": lambda: F.linear(x.movedim(1, -1), params["weight"].T, params.get("bias")).movedim(
            -1, 1
        ),
        "BatchNorm": lambda: F.batch_norm(
            x, *state.values(), *params.values(), True, layer.momentum
        ),
        "GlobalMaxPool": lambda: x.flatten(2).max(2).values,
        "GlobalMeanPool": lambda: x.flatten(2).mean(2),
        "Standardize": lambda: ((x.movedim(1, -1) - state["mean"]) * state["scale"]).movedim(-1, 1),
        "Flatten": lambda: x.movedim(1, -1).flatten(1),
        "Scale": lambda: x * layer.factor,
        "ReLU": x.relu,
        "LeakyReLU": lambda: F.leaky_relu(x),
        "Sigmoid": x.sigmoid,
        "Tanh": x.tanh,
    }[kind]()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("layer", "shape"), CASES, ids=str)
def test_layers(layer, shape):
    rng, context = np.random.default_rng(0), nn.Context(True)
    params, state = (
        _trees.map_leaves(lambda a: a + rng.random(a.shape), t) for t in layer.init(shape, rng)
    )
    x = rng.normal(size=(*shape[:-1], 4, shape[-1])).round(1)  # with ties and zeros
    leaves = _trees.map_leaves(
        lambda a: torch.tensor(a, requires_grad=True), {"x": x, "params": params}
    )
    their_state = _trees.map_leaves(torch.tensor, state)
    expected = twin(layer, leaves["x"].movedim((-2, -1), (0, 1)), leaves["params"], their_state)
    expected = expected.movedim((0, 1), (-2, -1))
    y, cache = layer.forward(x, params, state, context)
    grad = rng.normal(size=y.shape)
    grad_x, grads = layer.backward(grad, cache, params, context)
    expected.backward(torch.tensor(grad))
    if isinstance(layer, nn.LeakyReLU):  # at zero, ours has slope 1
        leaves["x"].grad[x == 0] = torch.tensor(grad[x == 0])
    ours = dict(_trees.leaves({"y": y, "x": grad_x, "params": grads, "state": state}))
    theirs = {"y": expected.detach(), "state": their_state} | _trees.map_leaves(
        lambda t: t.grad, leaves
    )
    for name, value in _trees.leaves(theirs):
        np.testing.assert_allclose(ours[name], value.numpy(), atol=1e-10, err_msg=name)


def test_losses():
    scores, y = np.random.default_rng(0).normal(size=(6, 4)), np.arange(6) % 4
    pair = torch.tensor(scores), torch.tensor(y)
    for ours, theirs in [
        (
            nn.log_loss(scores, y, 0.2),
            F.cross_entropy(*pair, reduction="none", label_smoothing=0.2),
        ),
        (nn.hinge_loss(scores, y, 2), 4 * F.multi_margin_loss(*pair, margin=2, reduction="none")),
        (nn.squared_hinge_loss(scores, y), 4 * F.multi_margin_loss(*pair, p=2, reduction="none")),
    ]:
        np.testing.assert_allclose(ours[0], theirs.numpy())


@pytest.mark.parametrize(
    ("ours", "kind", "settings"),
    [
        (SGD(0.0), "SGD", {}),
        (SGD(0.9, False), "SGD", {"momentum": 0.9}),
        (SGD(0.9, True), "SGD", {"momentum": 0.9, "nesterov": True}),
        (Adam(), "Adam", {}),
    ],
)
def test_optimizers(ours, kind, settings):
    rng = np.random.default_rng(0)
    weight, moments = rng.normal(size=7), np.zeros((ours.n_moments, 7))
    tensor = torch.tensor(weight, requires_grad=True)
    theirs = getattr(torch.optim, kind)([tensor], lr=0.1, weight_decay=0.3, **settings)
    for step in range(1, 6):
        grad = rng.normal(size=7)
        tensor.grad = torch.tensor(grad)
        theirs.step()
        ours.update([weight, grad, *moments], 0.1, 0.3, step)
    np.testing.assert_allclose(weight, tensor.detach().numpy())
