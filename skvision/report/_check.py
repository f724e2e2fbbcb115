"""The HTML page of a data set's check."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

from skvision.checking import DataCheck, Entry, class_table, count_sets, headline
from skvision.images import ImageBatch, as_images
from skvision.report._html import check_can_render, fill_in, thumbnail

# These keep the page within a few megabytes, whatever was found.
_SETS = 60  # of each kind
_IMAGES_OF_A_SET = 6
_ROWS = 200  # of classes, and of unreadable files


def render_findings(found: DataCheck, images: Mapping[str, ImageBatch]) -> str:
    """Fill in the page. `images` holds each part that was checked."""
    check_can_render()
    items = {part: as_images(batch).items for part, batch in images.items()}

    def picture_and_name(image: Entry) -> tuple[str | None, str]:
        return thumbnail([items[image.part][image.position]]), PurePath(image.name).name

    return fill_in(
        "check.html",
        found=found,
        headline=headline(found),
        classes=class_table(found),
        identical=count_sets(found.duplicates, "identical"),
        altered=count_sets(found.near_duplicates, "altered"),
        varied=_varied,
        picture_and_name=picture_and_name,
        most_sets=_SETS,
        most_rows=_ROWS,
    )


def _varied(images: Sequence[Entry]) -> list[Entry]:
    """A few images of a set, with each label and each part among them if there is room."""
    firsts = {(image.part, image.label): image for image in reversed(images)}.values()
    chosen = list(dict.fromkeys([*reversed(firsts), *images]))[:_IMAGES_OF_A_SET]
    return [image for image in images if image in chosen]
