"""The layers of `skvision.nn`, as they predict."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from skvision import nn
from skvision.backbones import in_precision
from skvision.export._graph import BATCH, Tensor, concatenate
from skvision.nn import Arrays, Chain, Network

# ONNX convolves and pools (N, C, *spatial); the other layers take (N, *spatial, C), or either.
ChannelAxis: TypeAlias = Literal["first", "last"] | None
ConvertLayer: TypeAlias = Callable[[Tensor, Any, Arrays, Arrays], Tensor]  # x, layer, params, state


class _Activations(NamedTuple):
    value: Tensor
    channels: ChannelAxis

    def with_channels(self, layout: ChannelAxis) -> "_Activations":
        if layout in (None, self.channels):
            return self
        axes = (-1, 1) if layout == "first" else (1, -1)
        return _Activations(self.value.moveaxis(*axes), layout)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        shape = self.value.shape[1:]
        return shape if self.channels == "last" else (*shape[1:], shape[0])


def _affine(x: Tensor, params: Arrays) -> Tensor:
    if "integers" in params:
        # Only the weights are quantised. Integer products saturate on some processors, and another
        # machine would not reproduce the model's quantisation of its inputs.
        y = x @ (x.graph.constant(params["integers"]).astype(np.float32) * params["scales"])
    else:
        y = x @ params["weight"]
    return y + params["bias"] if "bias" in params else y


def _sliding(window: Any) -> dict[str, list[int]]:
    pads = [*window.before, *window.after]
    return {"kernel_shape": list(window.kernel), "strides": list(window.stride), "pads": pads}


def _convolution(x: Tensor, layer: nn.Conv2D, params: Arrays, state: Arrays) -> Tensor:
    weight = np.moveaxis(layer.effective_weight(params, state), (-1, -2), (0, 1))
    bias = [params["bias"]] if "bias" in params else []
    return x.apply("Conv", weight, *bias, **_sliding(layer._window()))


def _max_pool(x: Tensor, layer: nn.MaxPool, params: Arrays, state: Arrays) -> Tensor:
    return x.apply("MaxPool", **_sliding(layer._window(x.ndim - 2)))


def _mean_pool(x: Tensor, layer: nn.MeanPool, params: Arrays, state: Arrays) -> Tensor:
    return x.apply("AveragePool", count_include_pad=True, **_sliding(layer._window(x.ndim - 2)))


def _batch_norm(x: Tensor, layer: nn.BatchNorm, params: Arrays, state: Arrays) -> Tensor:
    arrays = params["gamma"], params["beta"], state["mean"], state["var"]
    return x.apply("BatchNormalization", *arrays, epsilon=float(layer.eps))


def _layer_norm(x: Tensor, layer: nn.LayerNorm, params: Arrays, state: Arrays) -> Tensor:
    return x.apply("LayerNormalization", params["gamma"], params["beta"], epsilon=float(layer.eps))


def _standardize(x: Tensor, layer: nn.Standardize, params: Arrays, state: Arrays) -> Tensor:
    return (x - state["mean"]) * state["scale"]


def _gelu(x: Tensor, layer: nn.GELU, params: Arrays, state: Arrays) -> Tensor:
    inner = (x + x.apply("Pow", 3) * 0.044715) * math.sqrt(2 / math.pi)
    return (x * 0.5) * (inner.apply("Tanh") + 1)


def _attention(x: Tensor, layer: nn.SelfAttention, params: Arrays, state: Arrays) -> Tensor:
    channels = x.shape[-1]
    size = channels // layer.heads
    projections = _affine(x.reshape(BATCH, -1, channels), params["qkv"])
    q, k, v = (
        projections.slice(start, start + channels, axis=2).reshape(BATCH, -1, layer.heads, size)
        for start in (0, channels, 2 * channels)
    )
    scores = (q.transpose(0, 2, 1, 3) * size**-0.5) @ k.transpose(0, 2, 3, 1)
    gathered = scores.apply("Softmax", axis=-1) @ v.transpose(0, 2, 1, 3)
    return _affine(gathered.transpose(0, 2, 1, 3).reshape(*x.shape), params["output"])


def _class_token(x: Tensor, layer: nn.ClassToken, params: Arrays, state: Arrays) -> Tensor:
    tokens = x.reshape(BATCH, -1, x.shape[-1])
    token = tokens.slice(0, 1, axis=1) * 0 + params["token"]  # one for each sample
    return concatenate([token, tokens], axis=1)


def _token_pool(x: Tensor, layer: nn.TokenPool, params: Arrays, state: Arrays) -> Tensor:
    token, others = x.slice(0, 1, axis=1), x.slice(1, x.shape[1], axis=1)
    return concatenate([token.reshape(BATCH, -1), others.mean(1)], axis=1)


LAYERS: dict[type, tuple[ChannelAxis, ConvertLayer]] = {
    nn.Conv1D: ("first", _convolution),
    nn.Conv2D: ("first", _convolution),
    nn.Conv3D: ("first", _convolution),
    nn.MaxPool: ("first", _max_pool),
    nn.MeanPool: ("first", _mean_pool),
    nn.GlobalMaxPool: ("first", lambda x, *_: x.max(*range(2, x.ndim))),
    nn.GlobalMeanPool: ("first", lambda x, *_: x.mean(*range(2, x.ndim))),
    nn.BatchNorm: ("first", _batch_norm),
    nn.LayerNorm: ("last", _layer_norm),
    nn.Standardize: ("last", _standardize),
    nn.Dense: ("last", lambda x, layer, params, state: _affine(x, params)),
    nn.Flatten: ("last", lambda x, *_: x.reshape(BATCH, -1)),
    nn.SelfAttention: ("last", _attention),
    nn.PositionEmbedding: ("last", lambda x, layer, params, state: x + params["positions"]),
    nn.ClassToken: ("last", _class_token),
    nn.TokenPool: ("last", _token_pool),
    nn.ReLU: (None, lambda x, *_: x.apply("Relu")),
    nn.LeakyReLU: (None, lambda x, layer, *_: x.apply("LeakyRelu", alpha=float(layer.slope))),
    nn.GELU: (None, _gelu),
    nn.Sigmoid: (None, lambda x, *_: x.apply("Sigmoid")),
    nn.Tanh: (None, lambda x, *_: x.apply("Tanh")),
    nn.Scale: (None, lambda x, layer, *_: x * layer.factor),
    nn.Dropout: (None, lambda x, *_: x),
}


def _run(x: _Activations, chain: Chain, params: Arrays, state: Arrays) -> _Activations:
    for name, layer in chain:
        if isinstance(layer, nn.Residual):
            main, shortcut = (
                _run(x, branch, params[name][key], state[name][key])
                for key, branch in layer._branches(x.sample_shape).items()
            )
            x = main._replace(value=main.value + shortcut.with_channels(main.channels).value)
        else:
            layout, convert = LAYERS[type(layer)]
            x = x.with_channels(layout)
            x = x._replace(value=convert(x.value, layer, params[name], state[name]))
    return x


def run_pretrained(x: Tensor, network: Network) -> Tensor:
    """Run a part of a pretrained network, with its weights in the graph's precision."""
    params = in_precision(network.params, x.graph.precision)
    return run_layers(x, network.layers, params, network.state)


def run_layers(x: Tensor, chain: Chain, params: Arrays, state: Arrays) -> Tensor:
    """Run layers on samples (N, *spatial, C)."""
    return _run(_Activations(x, "last"), chain, params, state).with_channels("last").value
