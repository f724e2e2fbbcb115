"""The built-in networks by name, and loading them."""

from typing import get_args

from skvision._runtime.types import Shape, StrPath
from skvision._runtime.validation import check_choice, per_axis
from skvision.backbones._backbone import Backbone, Pretrained
from skvision.backbones._dinov2 import dinov2
from skvision.backbones._precision import Precision, has_int8_form
from skvision.backbones._resnet import resnet

# The revisions are pinned, since a repository's files may change under its name.
BACKBONES: dict[str, Backbone] = {
    "resnet18": resnet(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        blocks=(2, 2, 2, 2),
        bottleneck=False,
    ),
    "resnet50": resnet(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        blocks=(3, 4, 6, 3),
        bottleneck=True,
    ),
    "dinov2-small": dinov2(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", channels=384
    ),
    "dinov2-base": dinov2(
        "facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", channels=768
    ),
}


def check_backbone(name: str, size: int | Shape | None, precision: Precision) -> None:
    """Raise unless there is a network of this name that runs at this size and precision."""
    check_choice("model", name, BACKBONES)
    check_choice("precision", precision, get_args(Precision))
    if precision == "int8" and not has_int8_form(BACKBONES[name].layers()):
        raise ValueError(
            f"precision='int8' is for DINOv2's dense layers, and {name} has none. Choose "
            "model='dinov2-small', or precision='float32'."
        )
    sides, step = () if size is None else per_axis("size", size, 2), BACKBONES[name].size_step
    if any(side % step for side in sides):
        raise ValueError(
            f"size must be a multiple of {step}, the side of {name}'s patches, such as {8 * step} "
            f"or {16 * step}; got {sides}."
        )


def load_backbone(
    name: str,
    folder: StrPath | None = None,
    size: int | Shape | None = None,
    precision: Precision = "float32",
) -> Pretrained:
    """Read a network from a folder, or else from the Hub. Its arrays are shared and read-only."""
    sides = None if size is None else per_axis("size", size, 2)
    return BACKBONES[name].load(name, folder, sides, precision)
