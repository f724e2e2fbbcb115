"""Self-attention, and the layers that make an image into a transformer's tokens and back.

A token is the vector of channels at one position. Together with `LayerNorm`, `GELU`, `Dense` and
`Residual`, these make a vision transformer (Dosovitskiy et al., 2021).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_integer
from skvision.nn._backends.protocol import Backward, Gradients
from skvision.nn._backends.transformer import by_head
from skvision.nn._dense import initial_params
from skvision.nn._layer import Context, Layer, check_spatial
from skvision.nn._trees import Arrays

_INITIAL_STD = 0.02  # of learned positions and tokens


def _softmax(scores: Array) -> Array:
    """Turn each row into weights that add up to one."""
    shifted = scores - scores.max(axis=-1, keepdims=True)  # so that exp cannot overflow
    powers = np.exp(np.maximum(shifted, -50))  # nor give denormal numbers, which are slow
    return powers / powers.sum(axis=-1, keepdims=True)


class _Attended(NamedTuple):
    projections: Array  # queries, keys and values
    weights: Array  # (N, heads, tokens, tokens)
    qkv_backward: Backward
    output_backward: Backward


class SelfAttention(Layer):
    """Multi-head self-attention: ``softmax(Q K^T / sqrt(d)) V``. Keeps the shape.

    One dense layer makes a query, a key and a value of each position. Each head takes ``d`` of
    their channels. A second dense layer mixes the heads' results. The layer does not know where a
    position lies, so put a `PositionEmbedding` before it. Time and memory grow with the square of
    the number of positions.

    Parameters
    ----------
    heads : int, default=4
        The number of heads. It must divide the number of channels.

    References
    ----------
    Vaswani et al., "Attention is all you need", 2017.

    Examples
    --------
    A small vision transformer, on patches of 2x2 pixels:

    >>> from sklearn.datasets import load_digits
    >>> from skvision import CNNClassifier, nn
    >>> layers = [
    ...     nn.Conv2D(32, 2, stride=2),
    ...     nn.PositionEmbedding(),
    ...     nn.Residual([nn.LayerNorm(), nn.SelfAttention(heads=2)]),
    ...     nn.Residual([nn.LayerNorm(), nn.Dense(64), nn.GELU(), nn.Dense(32)]),
    ...     nn.GlobalMeanPool(),
    ... ]
    >>> X, y = load_digits().images, load_digits().target
    >>> model = CNNClassifier(layers, max_iter=15, learning_rate=0.01, random_state=0)
    >>> X, y = X[y < 3], y[y < 3]
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.8
    True
    """

    def __init__(self, heads: int = 4) -> None:
        self.heads = heads

    def output_shape(self, shape: Shape) -> Shape:
        check_integer("heads", self.heads)
        check_spatial(shape)
        if shape[-1] % self.heads:
            raise ValueError(f"heads={self.heads} must divide its input's {shape[-1]} channels.")
        return shape

    def macs(self, shape: Shape) -> int:
        tokens, channels = math.prod(shape[:-1]), shape[-1]
        return 4 * tokens * channels**2 + 2 * tokens**2 * channels

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return shape[:-1], (1,) * (len(shape) - 1)

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        channels = shape[-1]
        qkv = initial_params((channels, 3 * channels), True, rng)
        return {"qkv": qkv, "output": initial_params((channels, channels), True, rng)}, {}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, _Attended]:
        dense, qkv, output = context._backend.dense, params["qkv"], params["output"]
        projections, qkv_backward = dense(x, qkv["weight"], qkv["bias"], context)
        q, k, v = by_head(projections, self.heads, 3)
        weights = _softmax(q @ k.swapaxes(2, 3) / math.sqrt(q.shape[-1]))
        gathered = context.like(x)
        by_head(gathered, self.heads)[0] = weights @ v
        y, output_backward = dense(gathered, output["weight"], output["bias"], context)
        return y, _Attended(projections, weights, qkv_backward, output_backward)

    def backward(
        self, grad: Array, cache: _Attended, params: Arrays, context: Context
    ) -> Gradients:
        projections, weights, qkv_backward, output_backward = cache
        q, k, v = by_head(projections, self.heads, 3)
        grad_gathered, output_grads = output_backward(grad, replace(context, needs_input_grad=True))
        assert grad_gathered is not None
        (grad_heads,) = by_head(grad_gathered, self.heads)
        grad_weights = grad_heads @ v.swapaxes(2, 3)
        # Through the softmax: raising one score takes weight from all the others in its row.
        grad_scores = weights * (grad_weights - (grad_weights * weights).sum(3, keepdims=True))
        grad_scores /= math.sqrt(q.shape[-1])
        grad_projections = context.like(projections)
        grad_q, grad_k, grad_v = by_head(grad_projections, self.heads, 3)
        grad_q[...] = grad_scores @ k
        grad_k[...] = grad_scores.swapaxes(2, 3) @ q
        grad_v[...] = weights.swapaxes(2, 3) @ grad_heads
        grad_x, qkv_grads = qkv_backward(grad_projections, context)
        return grad_x, {"qkv": qkv_grads, "output": output_grads}


class PositionEmbedding(Layer):
    """Add a learned vector to each position, so attention can tell them apart. Keeps the shape.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.summary([nn.PositionEmbedding()], (4, 4, 32)).parameters
    512
    """

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        return {"positions": rng.normal(0, _INITIAL_STD, shape)}, {}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, None]:
        return x + params["positions"][..., None, :], None

    def backward(self, grad: Array, cache: None, params: Arrays, context: Context) -> Gradients:
        return grad, {"positions": grad.sum(axis=-2)}


class ClassToken(Layer):
    """Prepend a learned token to the positions: ``(*spatial, C)`` to ``(1 + positions, C)``.

    The token has no position. Through attention it learns to describe the whole image.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.ClassToken().output_shape((16, 16, 384))
    (257, 384)
    """

    def output_shape(self, shape: Shape) -> Shape:
        check_spatial(shape)
        return 1 + math.prod(shape[:-1]), shape[-1]

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return shape[:-1], shape[:-1]

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        return {"token": rng.normal(0, _INITIAL_STD, shape[-1])}, {}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Shape]:
        token = np.broadcast_to(params["token"], (1, *x.shape[-2:]))
        return np.concatenate([token, x.reshape(-1, *x.shape[-2:])]), x.shape

    def backward(self, grad: Array, cache: Shape, params: Arrays, context: Context) -> Gradients:
        return grad[1:].reshape(cache), {"token": grad[0].sum(axis=0)}


class TokenPool(Layer):
    """Concatenate the class token and the others' mean: ``(1 + positions, C)`` to ``(2 * C,)``.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> tokens = np.array([7.0, 1.0, 3.0]).reshape(3, 1, 1)
    >>> nn.TokenPool().forward(tokens, {}, {}, nn.Context())[0]
    array([[7., 2.]])
    """

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 2 or shape[0] < 2:
            raise ValueError(f"it needs the output of a ClassToken; its input has shape {shape}.")
        return (2 * shape[-1],)

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return shape[:-1], shape[:-1]

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Shape]:
        return np.concatenate([x[0], x[1:].mean(axis=0)], axis=1), x.shape

    def backward(self, grad: Array, cache: Shape, params: Arrays, context: Context) -> Gradients:
        tokens, _, channels = cache
        grad_x = context.empty(cache, grad.dtype)
        grad_x[0], grad_x[1:] = grad[:, :channels], grad[:, channels:] / (tokens - 1)
        return grad_x, {}
