"""The building blocks of the HTML pages: escaped text and embedded images."""

import base64
import io
from dataclasses import replace
from typing import Literal

import numpy as np
from PIL import Image

from skvision._runtime.extras import require
from skvision._runtime.text import printable
from skvision._runtime.types import Array
from skvision.images import Geometry, ImageBatch, as_images, with_own_range
from skvision.plotting import visible

_CHARACTERS = 300


def check_can_render(figures: bool = False) -> None:
    """Raise if the ``plot`` extra is missing, so that a command can fail before its work."""
    for module in ("matplotlib", "jinja2") if figures else ("jinja2",):
        require(module, "plot", "The report")


def _shortened(value: object, most: int = _CHARACTERS) -> str:
    """Cut the middle out of a long text: a path's name and a message's reason are at its end."""
    text, half = printable(value), most // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"


def fill_in(template: str, **values: object) -> str:
    """Render one of the package's templates. Its filter `text` shortens, and `whole` does not."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.loader = jinja2.PackageLoader(__package__, "")
    environment.filters["text"] = _shortened
    environment.filters["whole"] = lambda text: " ".join(map(printable, text.splitlines()))
    return environment.get_template(template).render(values)


def data_url(file: io.BytesIO, kind: str) -> str:
    """An image file as a URL that holds its bytes."""
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def picture(pixels: Array, kind: Literal["png", "jpeg"] = "png") -> str:
    """RGB values from 0 to 1, as a data URL."""
    file = io.BytesIO()
    Image.fromarray(np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)).save(file, kind, quality=85)
    return data_url(file, kind)


def preview(batch: ImageBatch, side: int) -> Array | None:
    """The first image of a batch in RGB, to fit a square; or None if it cannot be drawn."""
    try:
        images = replace(with_own_range(as_images(batch)), channels=3)
        return visible(images.scaled(0, Geometry((side, side), "pad")))
    except (ValueError, TypeError, OSError):  # no image, NaN, or a file that was deleted since
        return None


def thumbnail(batch: ImageBatch, side: int = 128) -> str | None:
    """A `preview` as a data URL."""
    return None if (pixels := preview(batch, side)) is None else picture(pixels, "jpeg")
