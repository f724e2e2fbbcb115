"""Per-channel arithmetic: the passes over memory that batch normalisation and ReLU make.

NumPy is fastest on long rows. So (..., C) is viewed as rows of several thousand entries, and
vectors of C entries are tiled to that length.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._layer import Context

F = TypeVar("F", bound=Callable[..., object])

matmul = np.matmul

_ROW = 8192  # NumPy copies shorter broadcast rows into a buffer first


@lru_cache(maxsize=256)
def _row_length(size: int, channels: int) -> int:
    count = size // channels
    fitting = [n for n in range(1, min(count, 2 * _ROW // channels) + 1) if count % n == 0] or [1]
    return channels * next((n for n in fitting if n * channels >= _ROW), fitting[-1])


def _rows(x: Array) -> Array:
    return x.reshape(-1, _row_length(x.size, x.shape[-1]))


def _tile(vector: Array, x: Array) -> Array:
    repeats = _row_length(x.size, x.shape[-1]) // len(vector)
    return vector.astype(x.dtype)[None].repeat(repeats, axis=0).ravel()


def fused(function: F) -> F:
    """Return elementwise arithmetic as it is; a GPU compiles it into one kernel."""
    return function


def channel_sum(x: Array) -> Array:
    """Sum (..., C) to (C,)."""
    rows = x.reshape(-1, x.shape[-2] * x.shape[-1] if x.ndim > 2 else x.shape[-1])
    return rows.sum(axis=0).reshape(-1, x.shape[-1]).sum(axis=0)


def channel_moments(a: Array, b: Array) -> tuple[Array, Array]:
    """Sum `a` and ``a * b`` over all but the channels, in float64."""
    channels = a.shape[-1]
    shape = (-1, a.shape[-2] * channels if a.ndim > 2 else channels)
    products = np.einsum("ij,ij->j", a.reshape(shape), b.reshape(shape))
    return channel_sum(a).astype(float), products.reshape(-1, channels).sum(axis=0, dtype=float)


def mean_and_variance(x: Array) -> tuple[Array, Array, Array, Array]:
    """Return ``x - offset``, the offset, and the former's mean and variance for each channel.

    The one-pass formula loses precision if the mean dwarfs the spread. Only then is the offset
    other than zero.
    """
    count, offset = x.size // x.shape[-1], np.zeros(1, x.dtype)
    mean, square = (total / count for total in channel_moments(x, x))
    if (mean * mean > 0.99 * square).any():
        offset = mean.astype(x.dtype)
        x = x - offset
        mean, square = (total / count for total in channel_moments(x, x))
    return x, offset, mean, np.maximum(square - mean * mean, 0)


def multiply(x: Array, scale: Array, context: Context) -> Array:
    """Return ``x * scale``."""
    y = context.like(x)
    np.multiply(_rows(x), _tile(scale, x), out=_rows(y))
    return y


def affine(x: Array, scale: Array, shift: Array, context: Context) -> Array:
    """Return ``x * scale + shift``."""
    y = multiply(x, scale, context)
    _rows(y)[...] += _tile(shift, x)
    return y


def add_affine(total: Array, x: Array, scale: Array, shift: Array, context: Context) -> None:
    """Add ``x * scale + shift`` to `total`."""
    total += affine(x, scale, shift, context)


def relu(x: Array, out: Array) -> Array:
    """Write ``max(x, 0)`` to `out`, which may be `x`."""
    # Against a row of zeros, `maximum` is three times as fast as against the scalar.
    np.maximum(_rows(x), np.zeros_like(_rows(x)[0]), out=_rows(out))
    return out


def relu_backward(grad: Array, y: Array, context: Context) -> Array:
    """Return the gradient where the output was positive, and zero elsewhere."""
    positive = np.greater(y, 0, out=context.empty(y.shape, bool))
    return np.multiply(grad, positive, out=context.like(grad))
