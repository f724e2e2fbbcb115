"""The `Extractor` for the built-in networks, which are chains of `skvision.nn` layers."""

import weakref
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from skvision import nn
from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.types import Array, Shape
from skvision.backbones._backbone import CLASS_LAYER
from skvision.backbones._extractor import BatchOutputs, Extractor, Run, Tracer, V
from skvision.backbones._precision import has_int8_form
from skvision.nn import Arrays, Chain, Network, Program

_digests: dict[int, str] = {}  # of read-only arrays, by their id


def _digest(array: Array) -> str:
    """Hash an array. Loaded weights are read-only and shared by all folds, so once is enough."""
    if array.flags.writeable:
        return fingerprint(array)
    if id(array) not in _digests:
        _digests[id(array)] = fingerprint(array)
        weakref.finalize(array, _digests.pop, id(array), None)
    return _digests[id(array)]


@dataclass(frozen=True)
class LayeredExtractor(Extractor):
    """Its three stages end after a half, three quarters and all of the residual blocks."""

    layers: Chain
    params: Arrays
    state: Arrays

    @cached_property
    def network(self) -> Network:
        """The layers up to the features."""
        layers = [(name, layer) for name, layer in self.layers if name != CLASS_LAYER]
        return Network(layers, self.params, self.state, (*self.input_size, 3))

    @property
    def class_layer(self) -> Arrays | None:
        return self.params.get(CLASS_LAYER)

    @cached_property
    def key(self) -> str:
        arrays = nn.leaves({"params": self.params, "state": self.state})
        digests = {path: _digest(array) for path, array in arrays}
        return fingerprint(self.layers, digests, self.preprocessing, self.tiles, self.device)

    @cached_property
    def _shapes(self) -> list[Shape]:
        return nn.shapes(self.network.layers, self.network.input_shape)

    @property
    def n_features(self) -> int:
        return self._shapes[-1][0]

    @property
    def grid(self) -> Shape:
        return [shape for shape in self._shapes if len(shape) == 3][-1]

    @property
    def stage_channels(self) -> list[int]:
        return [nn.shapes(block.layers, block.input_shape)[-1][-1] for block in self._split()[0]]

    @property
    def has_class_token(self) -> bool:
        return isinstance(self.network.layers[-1][1], nn.TokenPool)

    @property
    def has_int8_form(self) -> bool:
        return has_int8_form(self.layers)

    def _split(self) -> tuple[list[Network], Network, Network]:
        """Split the network into its stages, a transformer's final norm, and the pooling."""
        layers, norms = [layer for _, layer in self.network.layers], int(self.has_class_token)
        starts = [index for index, layer in enumerate(layers) if isinstance(layer, nn.Residual)]
        cuts = {starts[int(share * len(starts))] for share in (0.5, 0.75) if starts}
        blocks, rest = [], self.network
        for start, stop in pairwise(sorted({0, *cuts, len(layers) - 1 - norms})):
            block, rest = rest.split(stop - start)
            blocks.append(block)
        return blocks, *rest.split(norms)

    def start(self, count: int) -> Run:
        backend = nn.usable_backend(self.device, self.network.job(count))
        blocks, norm, pool = self._split()
        programs = [Program(block, backend) for block in blocks]
        normalize = Program(norm, backend).predict if norm.layers else None
        pooling = Program(pool, backend)

        def run(x: Array, with_stages: bool) -> BatchOutputs:
            stages = []
            for program in programs:
                x = program.predict(x)
                if with_stages or program is programs[-1]:
                    stages.append(normalize(x) if normalize else x)
            return BatchOutputs(pooling.predict(stages[-1]), stages if with_stages else [])

        return run

    def trace(self, x: V, tracer: Tracer[V], with_stages: bool) -> list[V]:
        if not with_stages:
            return [tracer(x, self.network)]
        (blocks, norm, _), stages = self._split(), []
        for block in blocks:
            x = tracer(x, block)
            stages.append(tracer(x, norm) if norm.layers else x)
        return stages
