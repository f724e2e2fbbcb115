"""The fully connected layer, and the flattening that feeds it."""

import math

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags, check_integer
from skvision.nn._backends.protocol import Gradients
from skvision.nn._layer import Context, Layer
from skvision.nn._trees import Arrays


def initial_params(shape: Shape, bias: bool, rng: np.random.Generator) -> Arrays:
    """Weights (..., outputs) drawn from ±1/sqrt(inputs), and zero biases."""
    bound = math.prod(shape[:-1]) ** -0.5
    params = {"weight": rng.uniform(-bound, bound, shape)}
    return params | {"bias": np.zeros(shape[-1])} if bias else params


class Dense(Layer):
    """``x @ weight + bias``: ``(..., channels)`` to ``(..., units)``.

    On an image it acts on each pixel separately; put `Flatten` before it to connect all pixels.

    Parameters
    ----------
    units : int, default=128
        The number of outputs.
    bias : bool, default=True
        Whether to add a bias to each output.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.summary([nn.Dense(10)], (784,)).parameters
    7850
    """

    def __init__(self, units: int = 128, *, bias: bool = True) -> None:
        self.units = units
        self.bias = bias

    def output_shape(self, shape: Shape) -> Shape:
        check_integer("units", self.units)
        check_flags(self, "bias")
        return (*shape[:-1], int(self.units))

    def macs(self, shape: Shape) -> int:
        return math.prod(shape) * int(self.units)

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        return initial_params((shape[-1], self.units), self.bias, rng), {}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array]:
        y = x @ params["weight"]
        return (y + params["bias"] if self.bias else y), x.reshape(-1, x.shape[-1])

    def backward(self, grad: Array, cache: Array, params: Arrays, context: Context) -> Gradients:
        inputs, rows = cache, grad.reshape(-1, self.units)
        grads = {"weight": inputs.T @ rows}
        if self.bias:
            grads["bias"] = rows.sum(axis=0)
        return grad @ params["weight"].T, grads


class Flatten(Layer):
    """Flatten each sample: ``(*spatial, channels)`` to ``(prod(spatial) * channels,)``.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.Flatten().output_shape((4, 4, 3))
    (48,)
    """

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return shape[:-1], shape[:-1]

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Shape]:
        samples = np.moveaxis(x, -2, 0).copy()
        return samples.reshape(len(samples), -1), samples.shape

    def backward(self, grad: Array, cache: Shape, params: Arrays, context: Context) -> Gradients:
        return np.moveaxis(grad.reshape(cache), 0, -2).copy(), {}
