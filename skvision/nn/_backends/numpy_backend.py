"""The backend that runs everywhere, and against which the others are tested."""

import math
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import DTypeLike

from skvision._runtime.types import Array, Shape
from skvision.nn._backends import channels, im2col, pooling, winograd
from skvision.nn._backends.passes import PassesBackend
from skvision.nn._backends.protocol import Gradients, Result
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context
from skvision.nn._optimizers import Update

_ALIGNMENT = 64  # so that no SIMD vector straddles two cache lines


class NumpyBackend(PassesBackend):
    """Matrix products and passes over memory, on the CPU."""

    passes = channels
    cache_block = 2**16
    splits_batches = True
    chunk_values, chunk_samples, update_block = 2**19, 256, 2**18

    def active(self) -> AbstractContextManager[object]:
        return nullcontext()

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < 2**12:
            return np.empty(shape, dtype)
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, raw.data, -raw.ctypes.data % _ALIGNMENT)

    def spare_memory(self) -> int:
        return 0  # the data is on this device already

    def to_device(self, array: Array) -> Array:
        return np.asarray(array)

    to_host = to_device

    def batch_inward(self, samples: Array) -> Array:
        samples = np.ascontiguousarray(samples)
        if samples.ndim == 2:
            return samples
        pixels = samples.view(f"V{samples.shape[-1] * samples.itemsize}")  # copied whole, so faster
        return np.ascontiguousarray(np.moveaxis(pixels, 0, -2)).view(samples.dtype)

    def uniform(self, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.random(shape, np.float32)

    def may_pool_first(self, gamma: Array) -> bool:
        return bool(gamma.min() > 0)

    def convolve(
        self, x: Array, weight: Array, bias: Array | None, window: Window, context: Context
    ) -> Result:
        method = winograd if winograd.suits(x, window) else im2col
        y, kept = method.forward(x, weight, bias, window, context)

        def backward(grad: Array, context: Context) -> Gradients:
            grad_x, grad_weight = method.backward(grad, x, kept, weight, window, context)
            grads = {} if bias is None else {"bias": channels.channel_sum(grad)}
            return grad_x, grads | {"weight": grad_weight}

        return y, backward

    def pool(self, x: Array, window: Window, maximum: bool, context: Context) -> Result:
        y, kept = pooling.pool(x, window, maximum, context)
        return y, lambda grad, context: (pooling.pool_backward(grad, kept, window, context), {})

    def update(self, update: Update, arrays: list[Array]) -> None:
        optimizer, rate, decay, step = update
        optimizer.update(arrays, rate, decay, step)
        if step % 64 == 0:  # unused weights decay into denormal numbers, which are slow on a CPU
            weight, _, *moments = arrays
            weight[abs(weight) <= 1e-15] = 0
            for moment in moments:
                moment[abs(moment) <= 1e-30] = 0
