"""The preprocessing that is published beside a network, in timm's or in transformers' format."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from skvision.backbones._backbone import Config

CONFIGURATIONS = ("preprocessor_config.json", "config.json")


def published_preprocessing(folder: Path) -> Config:
    """Those keys of `Preprocessing` that a folder's files give, and "bgr". No key is guessed."""
    for name, read in zip(CONFIGURATIONS, (_of_transformers, _of_timm), strict=True):
        if (path := folder / name).is_file():
            try:
                found = read(json.loads(path.read_bytes()))
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise ValueError(f"Cannot read the preprocessing in {path}: {error}") from error
            return {key: value for key, value in found.items() if value is not None}
    return {}


def _of_timm(config: Config) -> Config:
    settings = config.get("pretrained_cfg", config)
    keys = ("input_size", "interpolation", "crop_pct", "mean", "std")
    return {key: settings.get(key) for key in keys} if "input_size" in settings else {}


def _sides(size: Any) -> list[int] | None:
    if isinstance(size, dict):
        size = [size["height"], size["width"]] if "height" in size else size.get("shortest_edge")
    return None if size is None else np.broadcast_to(size, 2).tolist()


def _of_transformers(config: Config) -> Config:
    resized = _sides(config.get("size"))
    cropped = _sides(config.get("crop_size")) if config.get("do_center_crop", True) else None
    sides, method = cropped or resized, config.get("resample")
    found = {
        "input_size": sides and [3, *sides],
        "interpolation": None if method is None else Image.Resampling(method).name.lower(),
        "crop_pct": min(cropped[0] / resized[0], 1) if cropped and resized else None,
        "bgr": config.get("do_flip_channel_order"),
    }
    # Some processors, such as MobileViT's, never normalise, and so do not mention it.
    if config.get("do_normalize", "do_flip_channel_order" not in config):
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
