"""The HTML page of a data set's check."""

import base64
import io
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from PIL import Image

from skvision._runtime.extras import require
from skvision._runtime.text import printable
from skvision.datasets import DataCheck, Entry, Finding, class_table, count_sets, headline
from skvision.images import Geometry, ImageBatch, ImageLike, as_images, with_own_range

# These keep the page within a few megabytes, whatever was found.
_SETS = 60  # of each kind
_IMAGES_OF_A_SET = 6
_ROWS = 200  # of classes, and of unreadable files
_CHARACTERS = 300
_SIDE = 128


class _Tile(NamedTuple):
    image: Entry
    caption: str
    picture: str | None  # as a data address


def check_can_render_findings() -> None:
    """Raise before the work, not after it, if the page's extra is missing."""
    require("jinja2", "plot", "The report")


def render_findings(found: DataCheck, images: Mapping[str, ImageBatch]) -> str:
    """Fill in the page. `images` holds each part that was checked."""
    check_can_render_findings()
    import jinja2

    items = {part: as_images(batch).items for part, batch in images.items()}

    def tiles(copies: Finding) -> list[_Tile]:
        return [
            _Tile(image, PurePath(image.name).name, _thumbnail(items[image.part][image.position]))
            for image in _telling(copies.images)
        ]

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["text"] = _shortened
    template = environment.from_string(files(__package__).joinpath("check.html").read_text("utf-8"))
    page: str = template.render(
        found=found,
        headline=headline(found),
        classes=class_table(found),
        identical=count_sets(found.duplicates, "identical"),
        altered=count_sets(found.near_duplicates, "altered"),
        tiles=tiles,
        most_sets=_SETS,
        most_rows=_ROWS,
    )
    return page


def _shortened(value: object) -> str:
    """Cut the middle out of a long text: a path's name and a message's reason are at its end."""
    text, half = printable(value), _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]}…{text[-half:]}"


def _telling(images: Sequence[Entry]) -> list[Entry]:
    """A few images of a set, with each label and each part among them if there is room."""
    firsts = {(image.part, image.label): image for image in reversed(images)}.values()
    chosen = list(dict.fromkeys([*reversed(firsts), *images]))[:_IMAGES_OF_A_SET]
    return [image for image in images if image in chosen]


def _thumbnail(item: ImageLike) -> str | None:
    try:
        pixels = with_own_range(as_images([item])).scaled(0, Geometry((_SIDE, _SIDE), "pad"))
    except (ValueError, OSError):  # NaN, or a file that has gone since
        return None
    if pixels.shape[2] != 3:
        pixels = pixels.mean(axis=2)
    if 0 < pixels.max() < 0.25:  # scientific images often use little of their range
        pixels = pixels / pixels.max()
    file = io.BytesIO()
    Image.fromarray(np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)).save(file, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
