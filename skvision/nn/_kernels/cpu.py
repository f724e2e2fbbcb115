"""The kernels on a CPU."""

from typing import Any

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn._kernels import im2col, winograd
from skvision.nn._kernels.channels import (
    add_affine,
    affine,
    channel_moments,
    channel_sum,
    mean_and_variance,
    multiply,
    relu,
    relu_backward,
)
from skvision.nn._kernels.memory import Pool
from skvision.nn._kernels.pooling import pool, pool_backward
from skvision.nn._kernels.window import Window

__all__ = [
    "Pool",
    "add_affine",
    "affine",
    "channel_moments",
    "channel_sum",
    "mean_and_variance",
    "multiply",
    "pool",
    "pool_backward",
    "relu",
    "relu_backward",
]

THREADED = True
CHUNK_VALUES, CHUNK_SAMPLES = 2**19, 256  # the most in one activation when predicting
UPDATE_BLOCK = 2**18  # weights that one thread updates at a time

to_device = to_host = np.asarray
matmul = np.matmul


def room() -> int:
    """Bytes of training data worth copying to the device: none, since it is there already."""
    return 0


def batch_inward(samples: Array) -> Array:
    """Copy (N, *spatial, C) to (*spatial, N, C), a pixel at a time rather than a number."""
    samples = np.ascontiguousarray(samples)
    pixels = samples.view(f"V{samples.shape[-1] * samples.itemsize}")
    return np.ascontiguousarray(np.moveaxis(pixels, 0, -2)).view(samples.dtype)


def fused(function: Any) -> Any:
    """Return elementwise arithmetic as it is; a GPU compiles it into one kernel."""
    return function


def uniform(shape: Shape, rng: np.random.Generator) -> Array:
    """Draw float32 from [0, 1)."""
    return rng.random(shape, np.float32)


def convolve(
    x: Array, weight: Array, bias: Array | None, window: Window, context: Any
) -> tuple[Array, Any]:
    """Correlate x (*spatial, N, C) with weights (*kernel, C, K); also return a cache."""
    method: Any = winograd if winograd.suits(x, window) else im2col
    y, kept = method.forward(x, weight, bias, window, context)
    return y, (method, x, kept)


def convolve_backward(
    grad: Array, cache: Any, weight: Array, window: Window, context: Any
) -> tuple[Array | None, Array]:
    """Return the gradients of the input and of the weights."""
    method, x, kept = cache
    return method.backward(grad, x, kept, weight, window, context)


def sgd_update(
    weight: Array,
    grad: Array,
    velocity: Array,
    rate: float,
    decay: float,
    momentum: float,
    nesterov: bool,
) -> None:
    """Take a step of `SGD` in place; `grad` serves as scratch."""
    if decay:
        grad += decay * weight
    if momentum:
        velocity *= momentum
        velocity += grad
        if nesterov:
            grad += momentum * velocity
        else:
            grad[...] = velocity
    grad *= rate
    weight -= grad


def adam_update(
    weight: Array,
    grad: Array,
    first: Array,
    second: Array,
    rate: float,
    decay: float,
    beta_1: float,
    beta_2: float,
    epsilon: float,
) -> None:
    """Take a step of `Adam`, with its constant factors moved into `rate` and `epsilon`."""
    if decay:
        grad += decay * weight
    first *= beta_1
    first += grad
    second *= beta_2
    second += np.square(grad, out=grad)
    np.sqrt(second, out=grad)
    grad += epsilon
    np.divide(first, grad, out=grad)
    grad *= rate
    weight -= grad
