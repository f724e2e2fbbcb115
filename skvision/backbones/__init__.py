"""Pretrained networks. Each is a `Backbone`: its layers, its weights and its preprocessing."""

from typing import Literal, TypeAlias

from skvision.backbones._backbone import Backbone as Backbone
from skvision.backbones._preprocessing import Preprocessing as Preprocessing, prepare as prepare
from skvision.backbones._resnet import resnet

BackboneName: TypeAlias = Literal["resnet18", "resnet50"]

BACKBONES: dict[str, Backbone] = {
    "resnet18": resnet("timm/resnet18.a1_in1k", blocks=(2, 2, 2, 2), bottleneck=False),
    "resnet50": resnet("timm/resnet50.a1_in1k", blocks=(3, 4, 6, 3), bottleneck=True),
}
