"""Layers together with their weights, and running them on a backend."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Shape
from skvision.nn import _chain
from skvision.nn._backends.choice import Job
from skvision.nn._backends.protocol import Backend, Result
from skvision.nn._layer import Context, Memo
from skvision.nn._rewriting import rewrite
from skvision.nn._samples import Samples
from skvision.nn._trees import Arrays, leaves, map_leaves

# BLAS may round a row by its place in a matrix. Up to this many samples are predicted one by one,
# so that other samples cannot change even the last bit, as scikit-learn's checks require.
ONE_BY_ONE = 24


class Network(NamedTuple):
    """Named layers, their arrays by those names, and the shape of one sample."""

    layers: _chain.Chain
    params: Arrays
    state: Arrays
    input_shape: Shape

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Network":
        """The same network in another precision."""
        params = map_leaves(lambda array: array.astype(dtype, copy=copy), self.params)
        state = map_leaves(lambda array: array.astype(dtype, copy=copy), self.state)
        return self._replace(params=params, state=state)

    def split(self, count: int) -> tuple["Network", "Network"]:
        """The first `count` layers, and the others."""

        def part(layers: _chain.Chain, shape: Shape) -> Network:
            params = {name: self.params[name] for name, _ in layers}
            return Network(layers, params, {name: self.state[name] for name in params}, shape)

        first = part(self.layers[:count], self.input_shape)
        return first, part(self.layers[count:], _chain.shapes(first.layers, self.input_shape)[-1])

    def followed_by(self, other: "Network") -> "Network":
        """The inverse of `split`."""
        params, state = self.params | other.params, self.state | other.state
        return Network(self.layers + other.layers, params, state, self.input_shape)

    def job(self, samples: int, epochs: int = 0) -> Job:
        """The size of a training run, or of a prediction, by which its backend is chosen."""
        layers = list(_chain.walk(self.layers, self.input_shape))
        is_float32 = all(value.dtype in (np.float32, np.int8) for _, value in leaves(self.params))
        if not is_float32 or (not epochs and samples <= ONE_BY_ONE):
            samples = 0  # no kernel takes float64, and a few samples must round as one does
        macs = sum(layer.macs(shape) for _, layer, shape in layers)
        return Job(macs, sum(math.prod(shape) for *_, shape in layers), samples, epochs)


class Program:
    """A network, rewritten and on a device, to be run from many threads. It is never saved."""

    def __init__(
        self, network: Network, backend: Backend, frozen: bool = True, stem: Network | None = None
    ) -> None:
        """Samples first pass through `stem`, if given: frozen layers, in prediction mode."""
        self.stem = Program(stem, backend) if stem and stem.layers else None
        self.steps, params, state = rewrite(*network, frozen)
        # In C order, so that an update can work on flat views.
        self.params = map_leaves(lambda p: backend.to_device(np.asarray(p, order="C")), params)
        self.state = map_leaves(backend.to_device, state)
        self.backend = backend
        self.memo = Memo()
        self.shapes = _chain.shapes(network.layers, network.input_shape)
        largest = max(map(math.prod, self.shapes))
        self.chunk_size = min(max(backend.chunk_values // largest, 8), backend.chunk_samples)

    def context(self, training: bool, rng: np.random.Generator) -> Context:
        """A context for one pass."""
        return Context(training, rng, False, self.backend, self.memo)

    def forward(self, samples: Array, state: Arrays, context: Context) -> Result:
        """Run samples (N, *spatial, C) to an output (*spatial, N, C) and its backward pass."""
        x = self.backend.batch_inward(self.backend.to_device(samples))
        if stem := self.stem:
            predicting = replace(context, training=False, _memo=stem.memo)
            x, _ = _chain.run(stem.steps, x, stem.params, stem.state, predicting)
        return _chain.run(self.steps, x, self.params, state, context)

    def predict(self, samples: Array) -> Array:
        """Run samples (N, *spatial, C) to a NumPy array (N, *spatial, C)."""
        with self.backend.active():
            y, _ = self.forward(samples, self.state, self.context(False, np.random.default_rng(0)))
            return np.moveaxis(self.backend.to_host(y), -2, 0).copy()

    def predict_rows(
        self, samples: Samples, rows: Array, team: Team, mirrored: Shape = ()
    ) -> Array:
        """The output for these rows, a chunk at a time.

        With `mirrored`, it is averaged with the output for the samples flipped along those axes.
        """
        size = 1 if len(rows) <= ONE_BY_ONE else self.chunk_size

        def run(start: int) -> Array:
            x = samples.take(rows[start : start + size])
            y = self.predict(x)
            return (y + self.predict(np.flip(x, mirrored))) / 2 if mirrored else y

        threads = team.size if self.backend.splits_batches or samples.slow else 1
        return np.concatenate(team.map(run, range(0, len(rows), size), threads))

    def snapshot(self, tree: Arrays) -> Arrays:
        """Copy arrays off the device."""
        return map_leaves(lambda array: self.backend.to_host(array).copy(), tree)
