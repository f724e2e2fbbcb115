"""timm's ResNets (He, Zhang, Ren and Sun, 2016), built from `skvision.nn` layers."""

from functools import partial
from typing import cast

from skvision import nn
from skvision._runtime.types import Array, Shape
from skvision.backbones._backbone import CLASS_LAYER, Backbone, Config, Tensors
from skvision.backbones._preprocessing import TIMM_KEYS, Preprocessing
from skvision.nn import Arrays, Chain


def resnet(repository: str, revision: str, blocks: tuple[int, ...], bottleneck: bool) -> Backbone:
    """A ResNet with these numbers of blocks in its stages."""
    layers = partial(_layers, blocks, bottleneck)
    starts = tuple(f"layer{stage + 1}.0" for stage in range(len(blocks)))
    return Backbone(repository, revision, layers, _convert, _read_config, stage_starts=starts)


def _layers(blocks: tuple[int, ...], bottleneck: bool) -> Chain:
    """The network up to the class scores. The names are timm's."""
    stem = nn.Conv2D(64, 7, stride=2, padding=3, bias=False)
    chain: Chain = [("conv1", stem), ("bn1", nn.BatchNorm()), ("act1", nn.ReLU())]
    chain.append(("maxpool", nn.MaxPool(3, stride=2, padding=1)))
    channels = 64
    for stage, count in enumerate(blocks):
        for block in range(count):
            width, stride = 64 * 2**stage, 2 if stage > 0 and block == 0 else 1
            plan = [(width, 3, stride), (width, 3, 1)]  # filters, kernel and stride
            if bottleneck:
                plan = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            inner: Chain = []
            for n, (filters, kernel, step) in enumerate(plan, 1):
                conv = nn.Conv2D(filters, kernel, stride=step, padding=kernel // 2, bias=False)
                inner += [(f"conv{n}", conv), (f"bn{n}", nn.BatchNorm()), (f"act{n}", nn.ReLU())]
            name = f"layer{stage + 1}.{block}"
            chain.append((name, nn.Residual(inner[:-1], projection=filters != channels)))
            chain.append((f"{name}.act", nn.ReLU()))
            channels = filters
    return [*chain, ("global_pool", nn.GlobalMeanPool()), (CLASS_LAYER, nn.Dense(1000))]


def _convert(
    chain: Chain, tensors: Tensors, size: Shape, prefix: str = ""
) -> tuple[Arrays, Arrays]:
    """Map PyTorch's tensors to the layers' parameters and state. They suit any input size."""
    params: Arrays = {name: {} for name, _ in chain}
    state: Arrays = {name: {} for name, _ in chain}
    for name, layer in chain:

        def get(kind: str, name: str = name) -> Array:
            return tensors[f"{prefix}{name}.{kind}"]

        if isinstance(layer, nn.Conv2D):
            params[name] = {"weight": get("weight").transpose(2, 3, 1, 0).copy()}
        elif isinstance(layer, nn.Dense):
            params[name] = {"weight": get("weight").T.copy(), "bias": get("bias")}
        elif isinstance(layer, nn.BatchNorm):
            params[name] = {"gamma": get("weight"), "beta": get("bias")}
            state[name] = {"mean": get("running_mean"), "var": get("running_var")}
        elif isinstance(layer, nn.Residual):
            main = _convert(nn.named_layers(layer.layers), tensors, size, f"{name}.")
            projection = [("0", nn.Conv2D()), ("1", nn.BatchNorm())] if layer.projection else []
            shortcut = _convert(projection, tensors, size, f"{name}.downsample.")
            for tree, ours, theirs in zip((params, state), main, shortcut, strict=True):
                renamed = dict(zip(("linear", "norm"), theirs.values(), strict=False))
                tree[name] = {"main": ours, "shortcut": renamed}
    return params, state


def _read_config(config: Config) -> tuple[str, Preprocessing]:
    settings = {key: config["pretrained_cfg"][key] for key in TIMM_KEYS}
    return config["architecture"], cast(Preprocessing, settings)
