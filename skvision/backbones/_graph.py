"""The `Extractor` for networks that are not built in: an ONNX graph, run by ONNX Runtime."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, TypedDict

import numpy as np

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.extras import require
from skvision._runtime.messages import note
from skvision._runtime.types import Array, Shape
from skvision.backbones._extractor import BatchOutputs, Extractor, Run, Tracer, V
from skvision.backbones._graph_file import has_cuda_provider, session_for
from skvision.backbones._graph_layout import InputLayout, OutputLayout, from_output, to_input


class StoredGraph(TypedDict):
    """A network as a fitted estimator holds it."""

    content: bytes  # a self-contained ONNX file
    input: InputLayout
    features: OutputLayout  # any regions are averaged, and appended to any class token
    stages: list[OutputLayout]
    ends_in_mean: bool


@lru_cache(maxsize=3)
def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _channels(port: OutputLayout) -> int:
    return port["shape"][0 if port["channels_first"] else -1]


def keeps_class_token(port: OutputLayout) -> bool:
    """Whether an output is read with a class token before its regions."""
    return len(port["tokens"]) > math.prod(port["grid"])


def pooled(y: Any, port: OutputLayout) -> Any:
    """Pool the result of `from_output` to (1, D): any class token, and the regions' mean."""
    if not port["grid"]:
        return y
    count, extra = math.prod(port["grid"]), int(keeps_class_token(port))
    weights = np.eye(extra + 1, extra + count, dtype=np.float32)
    weights[-1, extra:] = 1 / count
    return (weights @ y.reshape(1, extra + count, -1)).reshape(1, -1)


@dataclass(frozen=True)
class GraphExtractor(Extractor):
    """Runs one image at a time, so that results depend neither on the batch nor on the threads."""

    graph: StoredGraph

    @cached_property
    def key(self) -> str:
        version = require("onnxruntime", "onnx", "A network in ONNX form").__version__
        graph = {**self.graph, "content": _digest(self.graph["content"])}
        return fingerprint(graph, version, self.preprocessing, self.tiles, self.device)

    @property
    def n_features(self) -> int:
        port = self.graph["features"]
        if not port["grid"]:
            return math.prod(port["shape"])
        return _channels(port) * (1 + keeps_class_token(port))

    @property
    def grid(self) -> Shape:
        last = self.graph["stages"][-1]
        return (*last["grid"], _channels(last))

    @property
    def stage_channels(self) -> list[int]:
        return list(map(_channels, self.graph["stages"]))

    @property
    def has_class_token(self) -> bool:
        return any(map(keeps_class_token, self.graph["stages"]))

    @property
    def ends_in_mean(self) -> bool:
        return self.graph["ends_in_mean"]

    def _of_one(
        self, call: Callable[[Any, list[OutputLayout]], list[Any]], with_stages: bool, image: Any
    ) -> list[Any]:
        """One image's features and any stages. `call` runs the graph, or adds it to another."""
        ports = [self.graph["features"], *self.graph["stages"] * with_stages]
        by_name = {port["name"]: port for port in ports}
        x = to_input(image.reshape(1, *image.shape), self.graph["input"])
        found = dict(zip(by_name, call(x, list(by_name.values())), strict=True))
        features, *stages = (from_output(found[port["name"]], port) for port in ports)
        return [y.reshape(*y.shape[1:]) for y in (pooled(features, ports[0]), *stages)]

    def start(self, count: int) -> Run:
        device = self.device
        if device == "cuda" and not has_cuda_provider():  # a fit would have refused this
            note("ONNX Runtime has no CUDA provider here, so the network runs on the CPU.")
            device = "cpu"
        session, name = session_for(self.graph["content"], device), self.graph["input"]["name"]

        def call(x: Array, ports: list[OutputLayout]) -> list[Array]:
            return list(session.run([port["name"] for port in ports], {name: x}))

        def run(batch: Array, with_stages: bool) -> BatchOutputs:
            results = (self._of_one(call, with_stages, image) for image in batch)
            features, *stages = map(np.stack, zip(*results, strict=True))
            return BatchOutputs(features, stages)

        return run

    def trace(self, x: V, tracer: Tracer[V], with_stages: bool) -> list[V]:
        port = self.graph["input"]

        def call(x: V, ports: list[OutputLayout]) -> list[V]:
            shapes = {it["name"]: (port["batch"], *it["shape"]) for it in ports}
            return tracer.add_graph(self.graph["content"], port["name"], x, shapes)

        features, *stages = tracer.one_by_one(x, partial(self._of_one, call, with_stages))
        return stages if with_stages else [features]
