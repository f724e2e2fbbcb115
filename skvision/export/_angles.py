"""The direction of a vector. ONNX has the arctangent of one number only."""

import math
from collections.abc import Callable

from skvision.export._graph import Tensor, where

# OpenCV's arctangent is this odd polynomial, which is off by up to 0.01 degrees.
_OPENCV = (-0.04432655554792128, 0.1555786518463281, -0.3258083974640975, 0.9997878412794807)


def opencv_arctan(ratio: Tensor) -> Tensor:
    """OpenCV's approximate arctangent on [0, 1]. The exact one would change a few visual words."""
    square = ratio * ratio
    total = square * _OPENCV[0] + _OPENCV[1]
    for coefficient in _OPENCV[2:]:
        total = total * square + coefficient
    return total * ratio


def angle_of(x: Tensor, y: Tensor, arctan: Callable[[Tensor], Tensor]) -> Tensor:
    """The angle of (x, y), in (-pi, pi], computed from the arctangent on [0, 1] by symmetry."""
    across, down = abs(x), abs(y)
    angle = arctan(across.apply("Min", down) / across.at_least(down).at_least(1e-30))
    angle = where(across < down, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, 0 - angle, angle)
