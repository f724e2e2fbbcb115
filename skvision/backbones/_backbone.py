"""What defines a pretrained network, and where its files come from."""

import errno
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from skvision._runtime.clock import unbilled
from skvision._runtime.extras import require
from skvision._runtime.files import retried
from skvision._runtime.messages import warn
from skvision._runtime.types import Array, Shape, StrPath
from skvision._runtime.validation import per_axis
from skvision.backbones._preprocessing import Preprocessing
from skvision.nn import Arrays, Chain

Config: TypeAlias = dict[str, Any]  # a config.json
Tensors: TypeAlias = dict[str, Array]  # a model.safetensors

_PAUSES = (0.5, 1.0)  # seconds between tries to reach the Hub
_UNWRITABLE = (errno.EACCES, errno.EDQUOT, errno.ENOSPC, errno.ENOTDIR, errno.EROFS)
_NAMES_SOURCE = "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19"


class Pretrained(NamedTuple):
    """A backbone with its weights."""

    layers: Chain
    params: Arrays
    state: Arrays
    preprocessing: Preprocessing
    class_names: list[str]  # if the last layer, "fc", gives class scores


@dataclass(frozen=True)
class Backbone:
    """A published network in our layers."""

    repository: str  # on the Hugging Face Hub
    revision: str
    layers: Callable[[], Chain]
    convert: Callable[[Chain, Tensors, Shape], tuple[Arrays, Arrays]]  # for inputs of a size
    read_config: Callable[[Config], tuple[str, Preprocessing]]  # the model's name, and its input
    size_step: int = 1  # the input's sides must be multiples of this

    def checked_size(self, name: str, size: int | Shape | None) -> Shape | None:
        """The height and width that a user asks of the model called `name`, if any."""
        sides = None if size is None else per_axis("size", size, 2)
        if sides is not None and any(side % self.size_step for side in sides):
            raise ValueError(
                f"size must be a multiple of {self.size_step}, the side of {name}'s patches, "
                f"such as {8 * self.size_step} or {16 * self.size_step}; got {sides}."
            )
        return sides

    def load(self, name: str, folder: StrPath | None, size: int | Shape | None) -> Pretrained:
        """Read the weights of the model called `name` from a folder, or else from the Hub."""
        size = self.checked_size(name, size)
        safetensors = require("safetensors", "pretrained", "PretrainedFeatures")
        load_file = require("safetensors.numpy", "pretrained", "PretrainedFeatures").load_file
        config_path, weights_path = (
            _download(self.repository, self.revision, file)
            if folder is None
            else _find(folder, file)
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
        if size is not None:
            preprocessing["input_size"] = [3, *size]
        layers = self.layers()
        tensors = {key: value.astype(np.float32, copy=False) for key, value in tensors.items()}
        try:
            params, state = self.convert(layers, tensors, tuple(preprocessing["input_size"][1:]))
        except KeyError as error:
            raise ValueError(f"{weights_path} lacks {error}, so it is not {name}'s.") from error
        class_names = _imagenet_names(config, online=folder is None) if "fc" in params else []
        return Pretrained(layers, params, state, preprocessing, class_names)


def _find(folder: StrPath, file: str) -> Path:
    path = Path(folder).expanduser() / file
    if not path.is_file():
        raise FileNotFoundError(f"weights must be a folder with {file}; there is no {path}.")
    return path


def _download(
    repository: str, revision: str, file: str, pauses: tuple[float, ...] = _PAUSES
) -> Path:
    hub = require("huggingface_hub", "pretrained", "Downloading a pretrained model")

    def ask_for_it() -> None:
        # A Hub that answers with an error can be reached, and the download deals with that.
        with suppress(hub.errors.HfHubHTTPError):
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=revision))

    try:
        known = hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(known, str):
            return Path(known)
        with unbilled():
            retried(ask_for_it, (Exception,), pauses)  # offline, the download would try for 23 s
            return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # each HTTP client has errors of its own
        if isinstance(error, OSError) and error.errno in _UNWRITABLE:
            raise OSError(
                f"Cannot write to the cache {hub.constants.HF_HUB_CACHE}: {error.strerror}. Set "
                "HF_HUB_CACHE to another folder."
            ) from error
        raise OSError(
            f"Cannot download {file} of {repository}, and it is not cached. Go online once, or "
            f"copy config.json and model.safetensors from https://huggingface.co/{repository} "
            "into a folder, and pass that as weights=."
        ) from error


def _imagenet_names(config: Config, online: bool) -> list[str]:
    names = config.get("label_names") or [str(index) for index in range(1000)]
    if online:  # timm's files have no names; this model's are in the same order
        try:
            labels = json.loads(_download(*_NAMES_SOURCE, "config.json", pauses=()).read_bytes())
            names = [labels["id2label"][name] for name in names]
        except OSError:
            warn(
                "The names of the ImageNet classes cannot be downloaded, so class_names_ holds "
                "numbers. The features are not affected."
            )
    return names
