"""What goes into a page: text that stays text, and pictures that need no other file."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from PIL import Image

from skvision._runtime.messages import warn
from skvision._runtime.text import first_few, printable
from skvision._runtime.types import Array
from skvision.images import Geometry, ImageBatch, as_images, with_own_range
from skvision.plotting import add_fallback_fonts, visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Inches: TypeAlias = tuple[float, float]

_CHARACTERS = 300


def _shortened(value: object, most: int = _CHARACTERS) -> str:
    """Cut the middle out of a long text: a path's name and a message's reason are at its end."""
    text, half = printable(value), most // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"


def fill_in(template: str, **values: object) -> str:
    """Render one of the package's templates. Its filter `text` shortens, and `whole` does not."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["text"] = _shortened
    environment.filters["whole"] = lambda text: " ".join(map(printable, text.splitlines()))
    source = files(__package__).joinpath(template).read_text("utf-8")
    page: str = environment.from_string(source).render(values)
    return page


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def picture(pixels: Array, kind: Literal["png", "jpeg"] = "png") -> str:
    """RGB values from 0 to 1, as a data address."""
    file = io.BytesIO()
    Image.fromarray(np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)).save(file, kind, quality=85)
    return _address(file, kind)


def preview(batch: ImageBatch, side: int) -> Array | None:
    """The first image of a batch in RGB, to fit a square; or None if it cannot be drawn."""
    try:
        images = replace(with_own_range(as_images(batch)), channels=3)
        return visible(images.scaled(0, Geometry((side, side), "pad")))
    except (ValueError, TypeError, OSError):  # no image, NaN, or a file that has gone since
        return None


def thumbnail(batch: ImageBatch, side: int = 128) -> str | None:
    """A `preview` as a data address."""
    return None if (pixels := preview(batch, side)) is None else picture(pixels, "jpeg")


def drawn(draw: Callable[[Axes], object], kind: str, size: Inches | None = None) -> io.BytesIO:
    """A figure as a file of this kind, such as "png"."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure  # not pyplot, which has global state

    figure, file = Figure(size or (4.6, 3)), io.BytesIO()
    draw(figure.subplots())
    if (lacking := add_fallback_fonts(figure)) and kind == "pdf":
        warn(
            f"No installed font has these letters, so a PDF figure shows boxes for them: "
            f"{first_few(lacking, 5)}. Use the SVG figures, or install a font such as Noto Sans."
        )
    # Text stays text: journals refuse Type 3 fonts, and a browser has the letters that ours lacks.
    with warnings.catch_warnings(), rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format=kind, dpi=150, bbox_inches="tight")
    return file


def chart(draw: Callable[[Axes], object], size: Inches | None = None) -> str:
    """A figure as a data address."""
    return _address(drawn(draw, "png", size), "png")
