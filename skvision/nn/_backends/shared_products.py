"""The large matrix products of dense layers, shared among threads.

A product is cut into blocks by its shape alone, and one thread computes the whole of a block. So
the number of threads never changes a result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.nn._optimizers import Update

if TYPE_CHECKING:
    from skvision.nn._backends.protocol import Backend

LARGE_PRODUCT = 2**21  # multiplications from which a product is worth sharing
_BLOCK_PRODUCT = 2**24  # multiplications in a block, which must outweigh waking a thread
_UPDATE_COST = 64  # the multiplications that take as long as the update of one weight
_NARROWEST_BLOCK = 128  # BLAS packs the other factor anew for each block


class Product(NamedTuple):
    """A weight gradient ``inputs.T @ grads`` that is not yet multiplied out.

    Each block of it is computed just before the optimizer needs it, and so stays in cache.
    """

    inputs: Array
    grads: Array

    @staticmethod
    def joined(parts: list[Product]) -> Product:
        """The sum of several micro-batches' gradients, as one product."""
        if len(parts) == 1:
            return parts[0]
        return Product(*(np.concatenate(factors) for factors in zip(*parts, strict=True)))


def _blocks(length: int, multiplications: int) -> list[slice]:
    """Cut an axis of a product into a power of two of blocks, which threads can share evenly."""
    most = max(1, min(multiplications // _BLOCK_PRODUCT, length // _NARROWEST_BLOCK))
    count = 2 ** (most.bit_length() - 1)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


class SharedProducts:
    """Products in NumPy, on the threads of a team. Only one thread may call its methods."""

    def __init__(self, backend: Backend, team: Team) -> None:
        self.backend, self.team = backend, team

    def multiply(self, a: Array, b: Array, bias: Array | None) -> Array:
        """Return ``a @ b + bias``."""
        out = self.backend.empty((len(a), b.shape[1]), a.dtype)

        @np.errstate(all="ignore")  # overflow is reported once, as divergence
        def compute(columns: slice) -> None:
            np.matmul(a, b[:, columns], out=out[:, columns])

        self.team.map(compute, _blocks(b.shape[1], len(a) * b.size))
        if bias is not None:
            out += bias
        return out

    def update(self, update: Update, weight: Array, grad: Product, moments: Array) -> None:
        """Update a weight matrix and its moments (n_moments, weight.size) in place.

        The update may go on in the background. Call `finish` before reading either array.
        """
        moments = moments.reshape(-1, *weight.shape)

        @np.errstate(all="ignore")
        def compute(rows: slice) -> None:
            arrays = weight[rows], grad.inputs[:, rows].T @ grad.grads, *moments[:, rows]
            self.backend.update(update, [array.reshape(-1) for array in arrays])

        self.team.map(
            compute, _blocks(len(weight), (len(grad.inputs) + _UPDATE_COST) * weight.size)
        )

    def finish(self) -> None:
        """Wait until all updates are complete."""

    def release_threads(self) -> None:
        """Finish, and release any threads that wait for a product. The next one wakes them."""
