"""The images of a part without labels, which the loaders leave out but a check should read."""

from collections.abc import Mapping
from pathlib import Path

from skvision.datasets._walk import is_image_name, walk_images
from skvision.datasets._words import part_named

_REASONS = ("no labels", "no class of the train part", "in a part without labels", "unlabelled")


def unlabelled_images(left_out: Mapping[str, str]) -> list[str]:
    """List the image files in what a loader left out for having no labels."""
    paths: list[str] = []
    for place, reason in left_out.items():
        if reason not in _REASONS and part_named(Path(place).name) != "unlabelled":
            continue
        if Path(place).is_dir():
            paths.extend(walk_images(place, [], set()))
        elif reason in _REASONS and is_image_name(place) and Path(place).is_file():
            paths.append(place)
    return paths
