import numpy as np
import pytest
from PIL import Image

from skvision.datasets import find_masks


def masks_among(root, photos, shapes):
    """Write six files for each pattern. Return the names of those that are taken for masks."""
    rng = np.random.default_rng(0)
    names = [pattern.format(i) for pattern in [*photos, *shapes] for i in range(6)]
    for row, name in enumerate(names):
        pixels = rng.integers(0, 256, (24, 24), np.uint8)
        if row >= 6 * len(photos):
            pixels = np.kron(pixels[:3, :3] > 128, np.full((8, 8), 255)).astype(np.uint8)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)
    return np.array(names)[find_masks(root, [str(root / name) for name in names])].tolist()


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("a/{}.jpg", "a/{}.png"),
        ("a/{}.png", "a/{}.bmp"),
        ("a/x ({}).png", "a/x ({})_mask.png"),
        ("a/{}_sat.jpg", "a/{}_mask.jpg"),
        ("a/{}.png", "a/mask_{}.png"),
        ("a/images/{}.png", "a/masks/{}.png"),
        ("images/a/{}.jpg", "masks/a/{}.png"),
        ("a/{}.jpg", "ground_truth/{}_GT.png"),
        ("with_mask/{}.jpg", "with_mask/{}.png"),
    ],
)
def test_masks_are_found(tmp_path, photo, mask):
    assert masks_among(tmp_path, [photo], [mask]) == [mask.format(i) for i in range(6)]


@pytest.mark.parametrize(
    ("photos", "shapes"),
    [
        (["a/{}.jpg", "a/{}.png"], []),
        (["bare/{}.png", "mask/{}.png", "worn/{}_mask.png"], []),
        (["photo/{}.jpg"], ["drawing/{}.png"]),
        ([], ["hat/{}.png", "mask/{}.png", "hat/{}.bmp"]),
    ],
)
def test_photos_of_masks_and_binary_images_are_kept(tmp_path, photos, shapes):
    assert masks_among(tmp_path, photos, shapes) == []
