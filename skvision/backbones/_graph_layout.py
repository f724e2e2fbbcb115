"""The layout of an ONNX graph's input and outputs.

A file need not declare its shapes, so the graph is run on test images. A layout that is still
ambiguous is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from skvision._runtime.types import Array, Shape

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

DTYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_EXTRA_TOKENS = (0, 1, 2, 4, 5, 8, 9)  # a class token, a distillation token, 4 or 8 registers
_EVIDENCE_RATIO = 3  # the factor by which the evidence for one layout must exceed the other's


class InputLayout(TypedDict):
    """How a graph takes an image."""

    name: str
    dtype: str
    batch: int  # the fixed batch size, or 1
    channels: int
    channels_first: bool
    bgr: bool


class OutputLayout(TypedDict):
    """How one image's output is read."""

    name: str
    shape: list[int]  # as the graph gives it, without the batch
    channels_first: bool
    grid: list[int]  # the rows and columns of its regions; empty for a vector
    tokens: list[int]  # which to keep: any class token, and then the regions; empty for a map


# `to_input` and `from_output` take NumPy arrays, or the values of a graph being exported.
def to_input(x: Any, port: InputLayout) -> Any:
    """From one prepared image (1, height, width, 3) to the graph's input."""
    if port["channels"] == 1:
        x = x @ _LUMA
    elif port["bgr"]:
        x = x.take(np.array([2, 1, 0]), axis=3)
    x = (x + 0.5 if port["dtype"] == "uint8" else x).astype(port["dtype"])
    x = x.transpose(0, 3, 1, 2) if port["channels_first"] else x
    return x if port["batch"] == 1 else x.take(np.zeros(port["batch"], int), axis=0)


def from_output(y: Any, port: OutputLayout) -> Any:
    """Convert an output to a vector (1, C), a map (1, rows, columns, C) or tokens (1, n, C)."""
    y = (y if y.shape[0] == 1 else y.take(np.array([0]), axis=0)).astype(np.float32)
    if not port["grid"]:
        return y.reshape(1, -1)
    y = y.transpose(0, *range(2, y.ndim), 1) if port["channels_first"] else y
    return y.take(np.array(port["tokens"]), axis=1) if port["tokens"] else y


def possible_inputs(session: InferenceSession, bgr: bool) -> list[tuple[InputLayout, list[int]]]:
    """Each layout that the input's declaration allows, with its height and width; 0 if free."""
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in DTYPES or len(inputs[0].shape) not in (0, 4):
        found = ", ".join(f"{it.name} ({it.type}, {it.shape})" for it in inputs)
        raise ValueError(
            "A network must have one input, a batch of images with four axes, as floats or uint8. "
            f"This one takes {found or 'nothing'}."
        )
    name, dtype = inputs[0].name, DTYPES[inputs[0].type]
    batch, *axes = (max(it, 0) if isinstance(it, int) else 0 for it in inputs[0].shape or [0] * 4)
    layouts = [(True, axes[0], axes[1:]), (False, axes[2], axes[:2])]
    allowed = [it for it in layouts if it[1] in (1, 3)] or [it for it in layouts if not it[1]]
    if not allowed:
        raise ValueError(
            f"A network must take images of 1 or 3 channels, but its input is {inputs[0].shape}."
        )
    common = InputLayout(
        name=name, dtype=dtype, batch=batch or 1, channels=3, channels_first=True, bgr=bgr
    )
    return [
        ({**common, "channels": channels or 3, "channels_first": is_first}, sides)
        for is_first, channels, sides in allowed
    ]


def _grid_for(lengths: Shape, size: Shape) -> list[int]:
    """The grid that a map or token sequence of these lengths has on an input; [] if none fits."""
    height, width = size
    if len(lengths) == 2:
        rows, columns = lengths
        slack = 0 if height == width else 2 * max(size)  # strides round, and padding may be lacking
        fits = abs(rows * width - columns * height) <= slack and rows <= height and columns <= width
        return [rows, columns] if fits else []
    grids = [(height // patch, width // patch) for patch in range(1, min(size) + 1)]
    return next(([r, c] for r, c in grids if lengths[0] - r * c in _EXTRA_TOKENS), [])


def _token_order(
    count: int, grid: list[int], blank: Array, tokens_of: Callable[[Array], Array]
) -> list[int]:
    """The tokens to keep. Extra tokens are assumed to come first, unless a probe disagrees."""
    regions, plain, changed = grid[0] * grid[1], tokens_of(blank), []
    if not (extra := count - regions):
        return list(range(count))
    down, across = blank.shape[1] // grid[0], blank.shape[2] // grid[1]
    for corner in np.s_[0, :down, :across], np.s_[0, -down:, -across:]:
        marked = blank.copy()
        marked[corner] += 1 + np.abs(marked[corner]) / 2
        changed.append(np.linalg.norm(tokens_of(marked) - plain, axis=1).argmax())
    if changed == [0, regions - 1]:
        return [regions, *range(regions)]
    return [0, *range(extra, count)]


def probed_output(name: str, blank: Array, run: Callable[[Array], Array]) -> OutputLayout:
    """Infer an output's layout. `run` computes it, without the batch, for images like `blank`."""
    y = run(blank).astype(np.float32)
    if not np.allclose(y, run(blank), rtol=1e-3, equal_nan=True):
        raise ValueError(
            f"The output {name!r} changes from run to run, as it does under dropout. Export the "
            "network in evaluation mode."
        )
    port = OutputLayout(name=name, shape=list(y.shape), channels_first=False, grid=[], tokens=[])
    if y.size == max(y.shape, default=0):
        return port
    lengths = {True: y.shape[1:], False: y.shape[:-1]} if y.ndim in (2, 3) else {}
    grids = {key: grid for key, it in lengths.items() if (grid := _grid_for(it, blank.shape[1:3]))}
    if True in grids and (False in grids or y.ndim == 2):
        # On a blank image, channels differ far more than neighbouring regions do. This also keeps
        # tokens from being mistaken for channels when their width happens to be a square number.
        first, last = (np.abs(np.diff(y, axis=axis)).mean() for axis in (0, -1))
        if first > _EVIDENCE_RATIO * last:
            grids.pop(False, None)
        elif last > _EVIDENCE_RATIO * first or y.ndim == 2:  # tokens usually have channels last
            del grids[True]
    if len(grids) != 1:
        raise ValueError(
            f"Cannot tell where the channels and the regions are in the output {name!r}, of shape "
            f"{y.shape} for an image. Name another with output=, or export the pooled features."
        )
    ((port["channels_first"], port["grid"]),) = grids.items()
    if y.ndim == 2:
        axes = (1, 0) if port["channels_first"] else (0, 1)
        port["tokens"] = _token_order(
            y.shape[axes[0]], port["grid"], blank, lambda x: run(x).transpose(axes)
        )
    return port
