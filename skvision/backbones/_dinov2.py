"""DINOv2 (Oquab and others, 2023), a vision transformer trained without labels."""

from functools import partial

import cv2
import numpy as np

from skvision import nn
from skvision._runtime.types import Array, Shape
from skvision.backbones._backbone import Backbone, Config, Tensors
from skvision.backbones._preprocessing import Preprocessing
from skvision.nn import Arrays, Chain

_PATCH, _BLOCKS, _HEAD_CHANNELS = 14, 12, 64
_NAMES = {384: "dinov2-small", 768: "dinov2-base"}  # by their channels


def dinov2(repository: str, revision: str, channels: int, blocks: int = _BLOCKS) -> Backbone:
    """A DINOv2 with these numbers of channels and blocks."""
    layers = partial(_layers, channels, blocks)
    return Backbone(repository, revision, layers, _convert, _read_config, size_step=_PATCH)


def _layers(channels: int, blocks: int) -> Chain:
    chain: Chain = [
        ("patches", nn.Conv2D(channels, _PATCH, stride=_PATCH)),
        ("positions", nn.PositionEmbedding()),
        ("token", nn.ClassToken()),
    ]
    for block in range(blocks):
        attention = nn.SelfAttention(channels // _HEAD_CHANNELS)
        mlp = [("fc1", nn.Dense(4 * channels)), ("gelu", nn.GELU()), ("fc2", nn.Dense(channels))]
        chain += [
            (f"attention{block}", nn.Residual([("norm", nn.LayerNorm()), ("heads", attention)])),
            (f"mlp{block}", nn.Residual([("norm", nn.LayerNorm()), *mlp])),
        ]
    return [*chain, ("norm", nn.LayerNorm()), ("pool", nn.TokenPool())]


def _resize_positions(positions: Array, rows: int, columns: int) -> Array:
    """Bring the learned grid (side * side, C) to (rows, columns, C), bicubically."""
    side = round(len(positions) ** 0.5)
    identity = np.eye(side, dtype=np.float32)  # resized, it is the matrix that resizes
    down, across = (
        cv2.resize(identity, (side, count), interpolation=cv2.INTER_CUBIC)
        for count in (rows, columns)
    )
    # This avoids `@`, since BLAS's rounding depends on its threads, and cache keys hash these bits.
    lowered = np.einsum("ri,ijc->rjc", down, positions.reshape(side, side, -1))
    return np.einsum("kj,rjc->rkc", across, lowered)


def _convert(chain: Chain, tensors: Tensors, size: Shape) -> tuple[Arrays, Arrays]:
    """Map the tensors of `transformers` to the layers' parameters. There is no state."""

    def norm(name: str) -> Arrays:
        return {"gamma": tensors[f"{name}.weight"], "beta": tensors[f"{name}.bias"]}

    def dense(*names: str, scale: str | None = None) -> Arrays:
        """Linear layers side by side. A learned scale on a branch folds into its last one."""
        weight = np.concatenate([tensors[f"{name}.weight"] for name in names]).T
        bias = np.concatenate([tensors[f"{name}.bias"] for name in names])
        factors = tensors[f"{scale}.lambda1"] if scale else 1
        return {"weight": np.multiply(weight, factors, order="C"), "bias": bias * factors}

    positions, patches = tensors["embeddings.position_embeddings"][0], "embeddings.patch_embeddings"
    grid = _resize_positions(positions[1:], size[0] // _PATCH, size[1] // _PATCH)
    params: Arrays = {
        "patches": {
            "weight": tensors[f"{patches}.projection.weight"].transpose(2, 3, 1, 0).copy(),
            "bias": tensors[f"{patches}.projection.bias"],
        },
        "positions": {"positions": grid},
        "token": {"token": tensors["embeddings.cls_token"][0, 0] + positions[0]},
        "norm": norm("layernorm"),
        "pool": {},
    }
    state: Arrays = {name: {} for name in params}
    for block in range(sum(isinstance(layer, nn.Residual) for _, layer in chain) // 2):
        at = f"encoder.layer.{block}"
        qkv = dense(*(f"{at}.attention.attention.{part}" for part in ("query", "key", "value")))
        output = dense(f"{at}.attention.output.dense", scale=f"{at}.layer_scale1")
        attention = {"norm": norm(f"{at}.norm1"), "heads": {"qkv": qkv, "output": output}}
        mlp = {"norm": norm(f"{at}.norm2"), "fc1": dense(f"{at}.mlp.fc1"), "gelu": {}}
        mlp["fc2"] = dense(f"{at}.mlp.fc2", scale=f"{at}.layer_scale2")
        for name, branch in (f"attention{block}", attention), (f"mlp{block}", mlp):
            params[name] = {"main": branch, "shortcut": {}}
            state[name] = {"main": {layer: {} for layer in branch}, "shortcut": {}}
    return params, state


def _read_config(config: Config) -> tuple[str, Preprocessing]:
    name = f"{config['model_type']} with {config['hidden_size']} channels"
    if (config["model_type"], config["num_hidden_layers"]) == ("dinov2", _BLOCKS):
        name = _NAMES.get(config["hidden_size"], name)
    # The published preprocessing crops the centre. We stretch, since the object may lie anywhere.
    return name, Preprocessing(
        input_size=[3, 224, 224],
        interpolation="bicubic",
        crop_pct=None,
        mean=[0.485, 0.456, 0.406],
        std=[0.229, 0.224, 0.225],
    )
