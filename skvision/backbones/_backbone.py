"""What defines a pretrained network, and where its files come from."""

import copy
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skvision._runtime.cache.fingerprint import file_fingerprint
from skvision._runtime.extras import require
from skvision._runtime.types import Array, Shape, StrPath
from skvision.backbones._hub import download
from skvision.backbones._precision import Precision, in_precision
from skvision.backbones._preprocessing import Preprocessing
from skvision.nn import Arrays, Chain, leaves

Config: TypeAlias = dict[str, Any]  # a config.json
Tensors: TypeAlias = dict[str, Array]  # a model.safetensors

CLASS_LAYER = "fc"  # the name of a last layer that gives class scores
_NAMES_SOURCE = "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19"


class Pretrained(NamedTuple):
    """A backbone with its weights."""

    layers: Chain
    params: Arrays
    state: Arrays
    preprocessing: Preprocessing
    class_names: list[str]  # if there is a `CLASS_LAYER`

    @property
    def body(self) -> Chain:
        """The layers up to the features."""
        return [(name, layer) for name, layer in self.layers if name != CLASS_LAYER]


@dataclass(frozen=True)
class Backbone:
    """A published network, rebuilt from the layers of `skvision.nn`."""

    repository: str  # on the Hugging Face Hub
    revision: str
    layers: Callable[[], Chain]
    convert: Callable[[Chain, Tensors, Shape], tuple[Arrays, Arrays]]  # for inputs of a size
    read_config: Callable[[Config], tuple[str, Preprocessing]]  # the model's name, and its input
    size_step: int = 1  # the input's sides must be multiples of this
    stage_starts: tuple[str, ...] = ()  # each stage's first layer, if it can be fine-tuned

    def load(
        self, name: str, folder: StrPath | None, size: Shape | None, precision: Precision
    ) -> Pretrained:
        """Read the weights of the model called `name` from a folder, or else from the Hub."""
        require("safetensors", "pretrained", "A pretrained network")
        paths = tuple(
            download(self.repository, self.revision, file, "weights")
            if folder is None
            else _find(folder, file)
            for file in ("config.json", "model.safetensors")
        )
        # A pinned revision's files never change, but a user's may.
        contents = None if folder is None else tuple(map(file_fingerprint, paths))
        shared = _read(self, name, paths, contents, size, precision)
        arrays = leaves({"params": shared.params, "state": shared.state})
        # Everything is copied but the arrays, which stay shared.
        return copy.deepcopy(shared, {id(array): array for _, array in arrays})


@lru_cache(maxsize=3)  # a comparison alternates between a few networks
def _read(
    backbone: Backbone,
    name: str,
    paths: tuple[Path, ...],
    contents: tuple[str, ...] | None,
    size: Shape | None,
    precision: Precision,
) -> Pretrained:
    import safetensors.numpy

    config_path, weights_path = paths
    try:
        config = json.loads(config_path.read_bytes())
        tensors = safetensors.numpy.load_file(weights_path)
        found, preprocessing = backbone.read_config(config)
    except (ValueError, KeyError, safetensors.SafetensorError) as error:
        raise ValueError(
            f"The files in {config_path.parent} are damaged, or not those of {backbone.repository}."
        ) from error
    if found != name:
        raise ValueError(f"{config_path.parent} holds {found}, but model={name!r}.")
    if size is not None:
        preprocessing["input_size"] = [3, *size]
    layers = backbone.layers()
    tensors = {key: value.astype(np.float32, copy=False) for key, value in tensors.items()}
    try:
        params, state = backbone.convert(layers, tensors, tuple(preprocessing["input_size"][1:]))
    except KeyError as error:
        raise ValueError(f"{weights_path} lacks {error}, so it is not {name}'s.") from error
    params = in_precision(params, precision)
    for _, array in leaves({"params": params, "state": state}):
        array.flags.writeable = False
    class_names = _imagenet_names(config, online=contents is None) if CLASS_LAYER in params else []
    return Pretrained(layers, params, state, preprocessing, class_names)


def _find(folder: StrPath, file: str) -> Path:
    path = Path(folder).expanduser() / file
    if not path.is_file():
        raise FileNotFoundError(f"weights must be a folder with {file}; there is no {path}.")
    return path


def _imagenet_names(config: Config, online: bool) -> list[str]:
    names = config.get("label_names") or [str(index) for index in range(1000)]
    if online:  # timm's files have no names; this model's are in the same order
        with suppress(OSError):  # only predict_top needs them, and it says if they are missing
            config_path = download(*_NAMES_SOURCE, "config.json", "weights", pauses=())
            labels = json.loads(config_path.read_bytes())
            names = [labels["id2label"][name] for name in names]
    return names
