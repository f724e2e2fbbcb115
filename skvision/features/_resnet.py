"""timm's ResNets (He, Zhang, Ren and Sun, 2016) in our layers, and their weights."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from skvision import nn
from skvision._runtime.extras import require
from skvision._runtime.types import StrPath
from skvision.nn import Arrays, Chain

BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}


def layers(model: str) -> Chain:
    """The network up to the class scores. The names are timm's."""
    stem = nn.Conv2D(64, 7, stride=2, padding=3, bias=False)
    chain: Chain = [("conv1", stem), ("bn1", nn.BatchNorm()), ("act1", nn.ReLU())]
    chain.append(("maxpool", nn.MaxPool(3, stride=2, padding=1)))
    channels = 64
    for stage, count in enumerate(BLOCKS[model]):
        for block in range(count):
            width, stride = 64 << stage, 2 if stage and not block else 1
            plan = [(width, 3, stride), (width, 3, 1)]  # filters, kernel and stride
            if model == "resnet50":
                plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            inner: Chain = []
            for n, (filters, kernel, step) in enumerate(plan, 1):
                conv = nn.Conv2D(filters, kernel, stride=step, padding=kernel // 2, bias=False)
                inner += [(f"conv{n}", conv), (f"bn{n}", nn.BatchNorm()), (f"act{n}", nn.ReLU())]
            name = f"layer{stage + 1}.{block}"
            chain.append((name, nn.Residual(inner[:-1], projection=filters != channels)))
            chain.append((f"{name}.act", nn.ReLU()))
            channels = filters
    return [*chain, ("global_pool", nn.GlobalMeanPool()), ("fc", nn.Dense(1000))]


def convert(chain: Chain, tensors: Arrays, prefix: str = "") -> tuple[Arrays, Arrays]:
    """Sort PyTorch's tensors into our parameters and state."""
    params: Arrays = {name: {} for name, _ in chain}
    state: Arrays = {name: {} for name, _ in chain}
    for name, layer in chain:

        def get(kind: str, name: str = name) -> Any:
            return tensors[f"{prefix}{name}.{kind}"].astype(np.float32)

        if isinstance(layer, nn.Conv2D):
            params[name] = {"weight": get("weight").transpose(2, 3, 1, 0).copy()}
        elif isinstance(layer, nn.Dense):
            params[name] = {"weight": get("weight").T.copy(), "bias": get("bias")}
        elif isinstance(layer, nn.BatchNorm):
            params[name] = {"gamma": get("weight"), "beta": get("bias")}
            state[name] = {"mean": get("running_mean"), "var": get("running_var")}
        elif isinstance(layer, nn.Residual):
            main = convert(layer.layers, tensors, f"{name}.")
            projection = [("0", nn.Conv2D()), ("1", nn.BatchNorm())] if layer.projection else []
            shortcut = convert(projection, tensors, f"{name}.downsample.")
            for tree, ours, theirs in zip((params, state), main, shortcut, strict=True):
                renamed = dict(zip(("linear", "norm"), theirs.values(), strict=False))
                tree[name] = {"main": ours, "shortcut": renamed}
    return params, state


def _downloader(repository: str) -> Callable[[str], Path]:
    hub = require("huggingface_hub", "pretrained", "Downloading a pretrained model")

    def download(name: str) -> Path:
        try:
            known = hub.try_to_load_from_cache(repository, name)
            return Path(known if isinstance(known, str) else hub.hf_hub_download(repository, name))
        except Exception as error:  # each HTTP client has errors of its own
            raise OSError(
                f"Cannot download {name} of {repository}, and it is not cached. Go online once, or "
                f"copy config.json and model.safetensors from https://huggingface.co/{repository} "
                "into a folder, and pass that as weights=."
            ) from error

    return download


def fetch(model: str, folder: StrPath | None) -> tuple[Arrays, dict[str, Any], list[str]]:
    """Return a model's tensors, its preprocessing and its class names."""
    safetensors = require("safetensors", "pretrained", "PretrainedFeatures")
    load_file = require("safetensors.numpy", "pretrained", "PretrainedFeatures").load_file
    locate = (
        _downloader(f"timm/{model}.a1_in1k")
        if folder is None
        else Path(folder).expanduser().joinpath
    )
    paths = [locate(name) for name in ("config.json", "model.safetensors")]
    for path in paths:
        if not path.is_file():
            raise FileNotFoundError(
                f"weights must be a folder with {path.name}; there is no {path}."
            )
    try:
        config, tensors = json.loads(paths[0].read_bytes()), load_file(paths[1])
        architecture, preprocessing = config["architecture"], config["pretrained_cfg"]
    except (ValueError, KeyError, safetensors.SafetensorError) as error:
        raise ValueError(f"The files in {paths[0].parent} are damaged, or not timm's.") from error
    if architecture != model:
        raise ValueError(f"{paths[0].parent} holds {architecture}, but model={model!r}.")
    names = config.get("label_names") or [str(index) for index in range(1000)]
    if folder is None:  # timm's files have no names; this model's are in the same order
        with suppress(OSError):
            labels = json.loads(_downloader("microsoft/resnet-50")("config.json").read_bytes())
            names = [labels["id2label"][name] for name in names]
    return tensors, preprocessing, names
