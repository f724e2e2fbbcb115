"""What defines a pretrained network, and where its files come from."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from skvision._runtime.extras import require
from skvision._runtime.types import Array, StrPath
from skvision.backbones._preprocessing import Preprocessing
from skvision.nn import Arrays, Chain

Config: TypeAlias = dict[str, Any]  # a config.json
Tensors: TypeAlias = dict[str, Array]  # a model.safetensors


class Pretrained(NamedTuple):
    """A backbone with its weights."""

    layers: Chain
    params: Arrays
    state: Arrays
    preprocessing: Preprocessing
    class_names: list[str]


@dataclass(frozen=True)
class Backbone:
    """A published network in our layers."""

    repository: str  # on the Hugging Face Hub
    layers: Callable[[], Chain]
    convert: Callable[[Chain, Tensors], tuple[Arrays, Arrays]]  # to parameters and state
    read_config: Callable[[Config], tuple[str, Preprocessing]]  # the model's name, and its input

    def load(self, name: str, folder: StrPath | None = None) -> Pretrained:
        """Read the weights of the model called `name` from a folder, or else from the Hub."""
        safetensors = require("safetensors", "pretrained", "PretrainedFeatures")
        load_file = require("safetensors.numpy", "pretrained", "PretrainedFeatures").load_file
        config_path, weights_path = (
            _download(self.repository, file) if folder is None else _find(folder, file)
            for file in ("config.json", "model.safetensors")
        )
        place = config_path.parent
        try:
            config, tensors = json.loads(config_path.read_bytes()), load_file(weights_path)
            found, preprocessing = self.read_config(config)
        except (ValueError, KeyError, safetensors.SafetensorError) as error:
            raise ValueError(
                f"The files in {place} are damaged, or not those of {self.repository}."
            ) from error
        if found != name:
            raise ValueError(f"{place} holds {found}, but model={name!r}.")
        layers = self.layers()
        class_names = _imagenet_names(config, online=folder is None)
        return Pretrained(layers, *self.convert(layers, tensors), preprocessing, class_names)


def _find(folder: StrPath, file: str) -> Path:
    path = Path(folder).expanduser() / file
    if not path.is_file():
        raise FileNotFoundError(f"weights must be a folder with {file}; there is no {path}.")
    return path


def _download(repository: str, file: str) -> Path:
    hub = require("huggingface_hub", "pretrained", "Downloading a pretrained model")
    try:
        known = hub.try_to_load_from_cache(repository, file)
        return Path(known if isinstance(known, str) else hub.hf_hub_download(repository, file))
    except Exception as error:  # each HTTP client has errors of its own
        raise OSError(
            f"Cannot download {file} of {repository}, and it is not cached. Go online once, or "
            f"copy config.json and model.safetensors from https://huggingface.co/{repository} "
            "into a folder, and pass that as weights=."
        ) from error


def _imagenet_names(config: Config, online: bool) -> list[str]:
    names = config.get("label_names") or [str(index) for index in range(1000)]
    if online:  # timm's files have no names; this model's are in the same order
        with suppress(OSError):
            labels = json.loads(_download("microsoft/resnet-50", "config.json").read_bytes())
            names = [labels["id2label"][name] for name in names]
    return names
