"""Loading timm and transformers models from a folder, behind one interface.

Only the converting process imports this module, which needs PyTorch.
"""

import inspect
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from skvision._runtime.types import Shape
from skvision.backbones._preprocessing import Preprocessing

TorchTensor = Any  # PyTorch is not installed where the types are checked


class UnsuitableError(Exception):
    """The model cannot be used. The text says why, in a whole sentence."""


class Original(NamedTuple):
    """A network in PyTorch."""

    module: Any
    # From normalised RGB to the features (None if nothing pools them) and the stages' outputs,
    # which are maps (N, C, rows, columns) or tokens (N, count, C).
    run: Callable[[TorchTensor], tuple[TorchTensor | None, list[TorchTensor]]]
    preprocessing: Preprocessing
    patch: int  # the side of the first tokens' patches, in pixels
    has_class_token: bool  # whether the first token is one, if there are more tokens than patches


def _earlier_depths(scales: list[object]) -> list[int]:
    """The blocks that end the two stages before the last, given the resolution of each block.

    Where all have the same, they are the blocks at a half and at three quarters of the depth.
    """
    ends = {scale: end for end, scale in enumerate(scales, 1)}.values()
    chosen = set(ends) if len(ends) > 1 else {len(scales) // 2, 3 * len(scales) // 4}
    return [end - 1 for end in sorted(chosen - {0, len(scales)})[-2:]]


def _with_channels(pixels: TorchTensor, channels: int) -> TorchTensor:
    if channels == 1:  # Pillow's weights
        return (pixels * pixels.new_tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, True)
    if channels != 3:
        raise UnsuitableError(f"It takes {channels} channels, but only 1 or 3 are supported.")
    return pixels


def from_timm(folder: Path, size: Shape | None) -> Original:
    """The features are those before the classifier, and the stages are the ones it declares."""
    import timm

    with chdir(folder):  # timm parses the path as a URL
        # With its published classifier, the model is loaded strictly: no weight may be missing.
        model = timm.create_model("local-dir:.", pretrained=True)
        published = model.pretrained_cfg
        if size is not None and published.get("fixed_input_size"):
            model = timm.create_model("local-dir:.", pretrained=True, img_size=size)
    channels, *published_size = published["input_size"]
    declared = getattr(model, "feature_info", [])
    declared = getattr(declared, "info", declared)
    found: list[TorchTensor] = []
    for depth in _earlier_depths([stage["reduction"] for stage in declared]):
        stage = model.get_submodule(declared[depth]["module"])
        # A copy, since the next layer may work in place.
        stage.register_forward_hook(lambda module, inputs, output: found.append(output.clone()))

    def run(pixels: TorchTensor) -> tuple[TorchTensor, list[TorchTensor]]:
        found.clear()
        last = model.forward_features(_with_channels(pixels, channels))
        stages = [*found, last]
        if getattr(model, "output_fmt", None) == "NHWC":
            stages = [it.permute(0, 3, 1, 2) if it.ndim == 4 else it for it in stages]
        return model.forward_head(last, pre_logits=True), stages

    preprocessing = Preprocessing(
        input_size=[3, *(size or published_size)],
        interpolation=published["interpolation"],
        crop_pct=published.get("crop_pct"),
        mean=np.resize(published["mean"], 3).tolist(),
        std=np.resize(published["std"], 3).tolist(),
    )
    patch = declared[0]["reduction"] if declared else 1
    has_class_token = getattr(model, "cls_token", None) is not None
    return Original(model, run, preprocessing, patch, has_class_token)


def from_transformers(folder: Path, size: Shape | None) -> Original:
    """The features are the pooled output, and the stages are among the hidden states."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    model, report = AutoModel.from_pretrained(
        folder,
        trust_remote_code=False,
        use_safetensors=True,
        attn_implementation="eager",  # a configuration can name a kernel on the Hub, which is code
        dtype=torch.float32,
        output_loading_info=True,
    )
    # Missing weights were initialised at random. As NaN, they show in any output that uses them.
    for key, weights in model.state_dict().items():
        if key in report["missing_keys"] and weights.is_floating_point():
            weights.fill_(torch.nan)
    encode = getattr(model, "get_image_features", model.forward)  # CLIP and SigLIP also read text
    accepted = inspect.signature(encode).parameters
    if "pixel_values" not in accepted:
        raise UnsuitableError(f"It is not an image encoder, but a {type(model).__name__}.")
    config = getattr(model.config, "vision_config", model.config)
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, backend="pil")
    preprocessing, is_bgr = _preprocessing_of(processor, getattr(config, "image_size", 224))
    options = {"output_hidden_states": True, "return_dict": True}
    if size is not None:
        preprocessing["input_size"] = [3, *size]
        if "interpolate_pos_encoding" in accepted:
            options["interpolate_pos_encoding"] = True

    def run(pixels: TorchTensor) -> tuple[TorchTensor | None, list[TorchTensor]]:
        pixels = _with_channels(pixels, getattr(config, "num_channels", 3))
        output = encode(pixel_values=pixels.flip(1) if is_bgr else pixels, **options)
        blocks = output.hidden_states[1:]  # the first is the input of the first block
        depths = _earlier_depths([int(block.shape[-2]) for block in blocks])
        stages = [*(blocks[depth] for depth in depths), output.last_hidden_state]
        return output.get("pooler_output"), stages

    patch = getattr(config, "patch_size", 1)
    return Original(model, run, preprocessing, patch if isinstance(patch, int) else 1, True)


def _preprocessing_of(processor: Any, side: int) -> tuple[Preprocessing, bool]:
    """The preprocessing, and whether red and blue are swapped.

    Processors have many options, so the size, mean and std are measured on single-colour images.
    """
    side = side if isinstance(side, int) else 224
    plain = [Image.new("RGB", (side, side), colour) for colour in ("black", "white", "red")]
    pixels = np.array(processor(plain)["pixel_values"], float)
    if pixels.ndim != 4:
        raise UnsuitableError("It does not take one whole image at a time.")
    _, _, height, width = pixels.shape
    black, white, red = (np.resize(it[:, height // 2, width // 2], 3) for it in pixels)
    is_bgr = bool(red[2] != black[2] and red[0] == black[0])
    order, std = slice(None, None, -1 if is_bgr else 1), 1 / (white - black)
    crop_pct = getattr(processor, "crop_pct", None)
    if getattr(processor, "do_center_crop", False) and processor.do_resize:
        crop_pct = min(1, height / (processor.size.shortest_edge or processor.size.height))
    return Preprocessing(
        input_size=[3, height, width],
        interpolation=Image.Resampling(processor.resample).name.lower(),
        crop_pct=crop_pct,
        mean=(-black * std)[order].round(6).tolist(),
        std=std[order].round(6).tolist(),
    ), is_bgr
