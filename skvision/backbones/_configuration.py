"""How a network's pixels are normalised: as published beside it, or as the user names it."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from skvision.backbones._backbone import Config
from skvision.backbones._preprocessing import TIMM_KEYS

_VARIANT = re.compile(r"([._-](fp16|fp32|u?int8|q4|bnb4|quant|sim|opt)[a-z\d]*)+$")
_IMAGENET_IN_BGR = (0.406, 0.456, 0.485)


def published_preprocessing(network: Path) -> Config:
    """Read the keys of `Preprocessing` from timm's or transformers' file beside a network.

    Missing keys are left out. "bgr" gives the order of the channels, and "shared_with" names any
    other network that the file might belong to.
    """
    if network.parent.name == "onnx":  # on the Hub, this folder holds the variants of one model
        return _read(network.parent) or _read(network.parents[1])
    found = _read(network.parent)
    return found and found | {"shared_with": _other_network(network)}


def _other_network(network: Path) -> str | None:
    """An ONNX file in the same folder that is neither a variant of this one nor our own export."""
    own = _VARIANT.sub("", network.stem)
    for other in sorted(network.parent.glob("[!.]*.onnx")):
        if other.is_file() and _VARIANT.sub("", other.stem) != own:
            with other.open("rb") as file:
                if b"skvision" not in file.read(32):  # the producer's name comes first
                    return other.name
    return None


def _read(folder: Path) -> Config:
    for name, read in ("preprocessor_config.json", _of_transformers), ("config.json", _of_timm):
        if (path := folder / name).is_file():
            try:
                found = read(json.loads(path.read_bytes()))
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise ValueError(f"Cannot read the preprocessing in {path}: {error}") from error
            return {key: value for key, value in found.items() if value is not None}
    return {}


def _of_timm(config: object) -> Config:
    """Read timm's config.json. That of any other program gives no settings."""
    settings = config.get("pretrained_cfg", config) if isinstance(config, dict) else {}
    size = settings.get("input_size")
    if not (isinstance(size, list) and len(size) == 3 and size[0] in (1, 3)):
        return {}
    return {key: settings.get(key) for key in TIMM_KEYS}


def _sides(size: Any) -> list[int] | None:
    if isinstance(size, dict):
        size = [size["height"], size["width"]] if "height" in size else size.get("shortest_edge")
    return None if size is None else np.broadcast_to(size, 2).tolist()


def _of_transformers(config: Config) -> Config:
    resized = _sides(config.get("size"))
    cropped = _sides(config.get("crop_size")) if config.get("do_center_crop", True) else None
    sides, method = cropped or resized, config.get("resample")
    is_bgr = config.get("do_flip_channel_order", config.get("do_flip_channels"))  # its older name
    found = {
        "input_size": sides and [3, *sides],
        "interpolation": None if method is None else Image.Resampling(method).name.lower(),
        "crop_pct": min(cropped[0] / resized[0], 1) if cropped and resized else None,
        "bgr": is_bgr,
    }
    # Some processors, such as MobileViT's, never normalise, and so do not mention it.
    if config.get("do_normalize", is_bgr is None or "image_mean" in config):
        if config.get("image_mean") is None or config.get("image_std") is None:
            return found
        mean, std = np.array(config["image_mean"], float), np.array(config["image_std"], float)
    else:
        mean, std = np.zeros(3), np.ones(3)
    white = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    if config.get("rescale_offset"):
        mean = mean + 1
    if config.get("include_top"):  # EfficientNet's processor divides a second time
        std = std * config["image_std"]
    return found | {"mean": (mean / white).tolist(), "std": (std / white).tolist()}


def unit_statistics(mean: ArrayLike, std: ArrayLike, is_bgr: bool) -> Config:
    """Convert a mean and std, given for pixels from 0 to 1 or from 0 to 255, to 0 to 1."""
    given = f"mean={mean!r} and std={std!r}"
    try:
        both = np.array([np.broadcast_to(it, 3) for it in (mean, std)], float)
    except (TypeError, ValueError):
        both = np.zeros((2, 3))
    if not np.isfinite(both).all() or both[1].min() <= 0:
        raise ValueError(
            "mean and std must each be one number, or three for red, green and blue, and std must "
            f"be positive; got {given}."
        )
    means, deviations = both / (255 if both.max() > 2 else 1)
    # No network subtracts, or divides by, less than one of the 255 grey levels.
    if 0 < 255 * np.abs(means).max() < 0.9 or 255 * deviations.min() < 0.9:
        raise ValueError(
            f"The normalisation, {given}, mixes pixels from 0 to 1 with pixels from 0 to 255. Set "
            "mean= and std= in one of these ranges; the network gets (pixels - mean) / std."
        )
    if np.allclose(means, _IMAGENET_IN_BGR, atol=0.005):
        put = 'put {"do_flip_channel_order": true} in a preprocessor_config.json beside the file'
        raise ValueError(
            f"mean={mean!r} is ImageNet's in the order blue, green, red. Give mean= and std= for "
            "red, green, blue" + ("." if is_bgr else f". If the network takes BGR, also {put}.")
        )
    return {"mean": means.tolist(), "std": deviations.tolist()}
