"""The geometry of a sliding window."""

from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from skvision._runtime.types import Shape
from skvision._runtime.validation import check_choice, per_axis

PerAxis: TypeAlias = int | Shape  # one number for all spatial axes, or one for each
Padding: TypeAlias = Literal["valid", "same"] | PerAxis


class Window(NamedTuple):
    """Kernel size, stride and zero padding, each with an entry for every spatial axis."""

    kernel: Shape
    stride: Shape
    before: Shape
    after: Shape

    def padded(self, size: Shape) -> Shape:
        """The size of the input with its padding."""
        return tuple(map(sum, zip(size, self.before, self.after, strict=True)))

    def inside(self, size: Shape) -> tuple[slice, ...]:
        """Where the input lies within its padding."""
        return tuple(slice(b, b + n) for b, n in zip(self.before, size, strict=True))

    def output(self, size: Shape) -> Shape:
        """The number of positions along each axis."""
        axes = zip(self.padded(size), self.kernel, self.stride, strict=True)
        return tuple((n - k) // s + 1 for n, k, s in axes)


def make_window(axes: int, size: tuple[str, PerAxis], stride: PerAxis, padding: Padding) -> Window:
    """Check a layer's named size, stride and padding, and spell them out for each axis."""
    settings = (
        tuple(v) if isinstance(v, list | np.ndarray) else v for v in (size[1], stride, padding)
    )
    return _window(axes, size[0], *settings)


@lru_cache(maxsize=256, typed=True)  # layers ask in every pass
def _window(axes: int, name: str, size: PerAxis, stride: PerAxis, padding: Padding) -> Window:
    kernel = per_axis(name, size, axes)
    if isinstance(padding, str):
        check_choice("padding (unless a number)", padding, ("valid", "same"))
        before = tuple((k - 1) // 2 if padding == "same" else 0 for k in kernel)
        after = tuple(k // 2 if padding == "same" else 0 for k in kernel)
    else:
        before = after = per_axis("padding", padding, len(kernel), low=0)
    return Window(kernel, per_axis("stride", stride, len(kernel)), before, after)
