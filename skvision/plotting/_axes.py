"""Helpers that all plots share."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from skvision._runtime.docstrings import entries
from skvision._runtime.extras import require
from skvision._runtime.text import printable
from skvision._runtime.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

Edges = tuple[float, float, float, float]  # left, right, bottom and top

AX = entries("""
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default a new figure is created.
""")
AX["returns"] = "\nReturns\n-------\nmatplotlib.axes.Axes\n    The Axes that holds the plot."


def axes(ax: "Axes | None", size: tuple[float, float] = (6.4, 4.4)) -> "Axes":
    """The given Axes, or that of a new figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "plot", "Plotting")
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def literal(value: object, most: int = 28) -> str:
    """A user's text, shortened, and safe from being typeset as mathematics."""
    text = printable(value)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def number_format(values: Array) -> Callable[[float], str]:
    """A function that writes a number with enough decimals to tell typical `values` apart."""
    spread = float(np.median(np.abs(values - np.median(values))) or np.std(values) or 1)
    return f"{{:,.{max(0, 1 - math.floor(math.log10(spread)))}f}}".format


def show(ax: "Axes", pixels: Array, extent: Edges | None = None) -> "AxesImage":
    """Draw an image with values from 0 to 1, without a frame."""
    ax.set_axis_off()
    return ax.imshow(pixels.clip(0, 1), interpolation="nearest", extent=extent)


def show_captioned(ax: "Axes | None", tiles: Array, captions: Sequence[str]) -> "Axes":
    """Draw RGB tiles (n, H, W, 3) in a grid, each under its caption."""
    columns = len(tiles) if len(tiles) <= 5 else math.ceil(math.sqrt(2 * len(tiles)))
    rows, height = math.ceil(len(tiles) / columns), tiles.shape[1] / tiles.shape[2]
    pitch = height + 0.1 + 0.22 * (1 + captions[0].count("\n"))
    ax = axes(ax, (8, min(10, 0.3 + 8 * rows * pitch / (1.1 * columns))))
    points = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * 72 / columns
    font_size = np.clip(points / 9, 4, 10)
    for index, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        left, top = 1.1 * (index % columns), pitch * (index // columns + 1) - height
        show(ax, tile, extent=(left, left + 1, top + height, top))
        ax.text(left + 0.5, top - 0.02, caption, ha="center", va="bottom", size=font_size)
    ax.set(xlim=(-0.05, 1.1 * columns - 0.05), ylim=(pitch * rows, 0))
    return ax
