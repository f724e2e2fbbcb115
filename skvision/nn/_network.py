"""Layers together with their weights, on a device."""

import math
import threading
from typing import Any

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn import _chain
from skvision.nn._kernels import kernels_for
from skvision.nn._layer import Arrays, Context, Memo

# BLAS may round a row by its place in a matrix. Up to so many samples are predicted one by one,
# so that neighbours cannot change even the last bit, as scikit-learn's contract asks.
ONE_BY_ONE = 24


class Network:
    """A chain ready to run from many threads. It lives for one call and is never saved."""

    def __init__(
        self, chain: _chain.Chain, params: Arrays, state: Arrays, device: str = "cpu"
    ) -> None:
        self.chain = chain
        self.kernels = kernels_for(device)
        self.params = _chain.map_leaves(self.kernels.to_device, params)
        self.state = _chain.map_leaves(self.kernels.to_device, state)
        self.memo = Memo()
        self._local = threading.local()

    def context(self, training: bool, rng: np.random.Generator) -> Context:
        """A context with the calling thread's memory pool."""
        if not hasattr(self._local, "pool"):
            self._local.pool = self.kernels.Pool()
        return Context(training, rng, False, self.kernels, self._local.pool, self.memo)

    def forward(self, samples: Array, state: Arrays, context: Context) -> tuple[Array, Any]:
        """Run samples (N, *spatial, C) to an output (*spatial, N, C), and return the tape too."""
        x = self.kernels.to_device(samples)
        return _chain.forward(self.chain, self.kernels.batch_inward(x), self.params, state, context)

    def chunk_size(self, shape: Shape) -> int:
        """How many samples of this shape to predict at a time."""
        largest = max(map(math.prod, _chain.shapes(self.chain, shape)))
        return min(max(self.kernels.CHUNK_VALUES // largest, 8), self.kernels.CHUNK_SAMPLES)

    def predict(self, samples: Array) -> Array:
        """Run samples (N, *spatial, C) to a NumPy array (N, *spatial, C)."""
        y, _ = self.forward(samples, self.state, self.context(False, np.random.default_rng(0)))
        return np.moveaxis(self.kernels.to_host(y), -2, 0).copy()

    def snapshot(self, tree: Arrays) -> Arrays:
        """Copy arrays off the device."""
        return _chain.map_leaves(lambda array: self.kernels.to_host(array).copy(), tree)
