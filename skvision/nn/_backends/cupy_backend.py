"""The backend on an NVIDIA GPU. Its kernels are in `cuda`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import final

import cupy
import numpy as np
from numpy.typing import DTypeLike

from skvision._runtime.types import Array, Shape
from skvision.nn._backends import cuda
from skvision.nn._backends.passes import PassesBackend
from skvision.nn._backends.protocol import Gradients, Result
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context
from skvision.nn._optimizers import SGD, Update


@final
class CupyBackend(PassesBackend):
    """Runs whole batches on one GPU."""

    passes = cuda
    cache_block = 2**28
    splits_batches = False
    chunk_values, chunk_samples, update_block = 2**26, 4096, 2**40

    def __init__(self) -> None:
        # CuPy's current device and stream belong to a thread. Our own threads follow the caller's.
        self._card, self._stream = cupy.cuda.Device().id, cupy.cuda.get_current_stream()

    @contextmanager
    def active(self) -> Iterator[None]:
        with cupy.cuda.Device(self._card), self._stream:
            yield

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        return cupy.empty(shape, dtype)

    def spare_memory(self) -> int:
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        return int(free) // 2

    def to_device(self, array: Array) -> Array:
        return cupy.asarray(array)

    def to_host(self, array: Array) -> Array:
        return cupy.asnumpy(array)

    def batch_inward(self, samples: Array) -> Array:
        return cupy.ascontiguousarray(cupy.moveaxis(samples, 0, -2))

    def uniform(self, shape: Shape, rng: np.random.Generator) -> Array:
        return cuda.uniform(shape, rng)

    def may_pool_first(self, gamma: Array) -> bool:
        return False  # checking gamma would stall the GPU

    def convolve(
        self, x: Array, weight: Array, bias: Array | None, window: Window, context: Context
    ) -> Result:
        y, kept = cuda.convolve(x, weight, bias, window)

        def backward(grad: Array, context: Context) -> Gradients:
            grad_x, grad_weight = cuda.convolve_backward(grad, kept, weight, window, context)
            grads = {} if bias is None else {"bias": cuda.channel_sum(grad)}
            return grad_x, grads | {"weight": grad_weight}

        return y, backward

    def pool(self, x: Array, window: Window, maximum: bool, context: Context) -> Result:
        y, kept = cuda.pool(x, window, maximum)
        return y, lambda grad, context: (cuda.pool_backward(grad, kept, window), {})

    def update(self, update: Update, arrays: list[Array]) -> None:
        optimizer, rate, decay, step = update
        weight, grad, *moments = arrays
        if isinstance(optimizer, SGD):
            cuda.sgd(grad, rate, decay, optimizer.momentum, optimizer.nesterov, weight, *moments)
        else:
            rate, epsilon = optimizer.corrected(rate, step)
            betas = optimizer.beta_1, optimizer.beta_2
            cuda.adam(grad, rate, decay, *betas, epsilon, weight, *moments)
