"""Pooling, for any number of spatial axes."""

import math

import numpy as np

from skvision._runtime.docstrings import documented, entries
from skvision._runtime.types import Array, Shape
from skvision.nn._backends.protocol import Backward, Gradients, Result
from skvision.nn._backends.window import Padding, PerAxis, Window, make_window
from skvision.nn._convolution import WINDOWS, checked_output
from skvision.nn._layer import Context, Layer, check_spatial
from skvision.nn._trees import Arrays

_POOLS = entries("""
    size : int or tuple of int, default=2
        The size of the window.
    stride : int or tuple of int, optional
        The distance between windows; by default `size`.
""")


class _Pool(Layer):
    def __init__(
        self, size: PerAxis = 2, *, stride: PerAxis | None = None, padding: Padding = "valid"
    ) -> None:
        self.size = size
        self.stride = stride
        self.padding = padding

    def _window(self, dims: int) -> Window:
        stride = self.size if self.stride is None else self.stride
        return make_window(dims, ("size", self.size), stride, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        check_spatial(shape)
        window = self._window(len(shape) - 1)
        if any(pad >= size for pad, size in zip(window.after, window.kernel, strict=True)):
            raise ValueError(f"padding must be less than size; got {self.padding!r}.")
        return (*checked_output(window, shape), shape[-1])

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return self._window(len(shape) - 1)[:2]


@documented(WINDOWS, _POOLS)
class MaxPool(_Pool):
    """Each channel's maximum in a sliding window: ``(*spatial, C)`` to ``(*smaller, C)``.

    Of equal maxima, the first gets the gradient. Padding never wins.

    Parameters
    ----------
    {size, stride, padding}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.MaxPool(3, stride=2, padding=1).output_shape((112, 112, 64))
    (56, 56, 64)
    """

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
        return context._backend.pool(x, self._window(x.ndim - 2), True, context)

    def backward(self, grad: Array, cache: Backward, params: Arrays, context: Context) -> Gradients:
        return cache(grad, context)


@documented(WINDOWS, _POOLS)
class MeanPool(_Pool):
    """Each channel's mean in a sliding window: ``(*spatial, C)`` to ``(*smaller, C)``.

    Padding counts as zeros, so this is a convolution with a constant kernel.

    Parameters
    ----------
    {size, stride, padding}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.MeanPool(2).output_shape((100, 3))
    (50, 3)
    """

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
        window = self._window(x.ndim - 2)
        sums, cache = context._backend.pool(x, window, False, context)
        sums /= math.prod(window.kernel)
        return sums, cache

    def backward(self, grad: Array, cache: Backward, params: Arrays, context: Context) -> Gradients:
        window = self._window(grad.ndim - 2)
        return cache(grad / math.prod(window.kernel), context)


class _GlobalPool(Layer):
    def output_shape(self, shape: Shape) -> Shape:
        check_spatial(shape)
        return shape[-1:]

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return shape[:-1], shape[:-1]


class GlobalMaxPool(_GlobalPool):
    """Each channel's maximum over all positions: ``(*spatial, C)`` to ``(C,)``.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.GlobalMaxPool().output_shape((7, 7, 64))
    (64,)
    """

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, tuple[Array | None, Shape]]:
        positions = x.reshape(-1, x.shape[-2] * x.shape[-1])
        winners = positions.argmax(axis=0) if context.training else None
        return positions.max(axis=0).reshape(x.shape[-2:]), (winners, x.shape)

    def backward(
        self, grad: Array, cache: tuple[Array | None, Shape], params: Arrays, context: Context
    ) -> Gradients:
        winners, shape = cache
        grad_x = context.empty(shape, grad.dtype)
        grad_x.fill(0)
        grad_x.reshape(-1, grad.size)[winners, np.arange(grad.size, like=grad)] = grad.ravel()
        return grad_x, {}


class GlobalMeanPool(_GlobalPool):
    """Each channel's mean over all positions: ``(*spatial, C)`` to ``(C,)``.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.GlobalMeanPool().output_shape((7, 7, 64))
    (64,)
    """

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Shape]:
        return x.reshape(-1, *x.shape[-2:]).mean(axis=0), x.shape

    def backward(self, grad: Array, cache: Shape, params: Arrays, context: Context) -> Gradients:
        return np.broadcast_to(grad / math.prod(cache[:-2]), cache).copy(), {}
