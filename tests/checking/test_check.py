import shutil

import numpy as np
import pytest
from PIL import Image

from skvision.checking import _check, size_warning
from skvision.datasets import check_dataset, load_image_folder


@pytest.fixture(scope="module")
def cuts(photo):
    return [photo[200:280, left : left + 100] for left in (80, 200, 320)]


def test_copies_are_found_across_three_parts(cuts):
    a, b, c = cuts
    found = check_dataset(
        [a, b, c, c], [[0], [1], [1], [1]], val=([a[:, ::-1]], [1]), unlabelled=[b, c[5:]]
    )
    assert found.class_counts == {0: [1, 0, 0], 1: [3, 1, 0], None: [0, 0, 2]}
    assert found.duplicates == [
        (["image 1", "unlabelled image 0"], [1, None], True),
        (["image 2", "image 3"], [1, 1], False),
    ]
    assert found.near_duplicates == [
        (["image 0", "val image 0"], [0, 1], True),
        (["image 2", "image 3", "unlabelled image 1"], [1, 1, None], True),
    ]
    lines = str(found).splitlines()
    assert lines[0] == "7 images in 2 classes"
    assert lines[2].split() == ["class", "train", "val", "unlabelled"]
    assert "Duplicates: 2 identical pairs, 1 across the split, 0 with conflicting labels" in lines
    assert "Near-duplicates: 2 altered sets, 2 across the split, 1 with conflicting labels" in lines
    assert "  [two labels] [across the split] image 0 ~ val image 0" in lines


def test_above_the_limit_near_duplicates_are_sought_only_on_request(cuts, monkeypatch):
    monkeypatch.setattr(_check, "NEAR_SEARCH_LIMIT", 2)
    X, y = [cuts[0], cuts[0], cuts[0][::-1]], [0, 0, 0]
    found = check_dataset(X, y)
    assert (found.near_duplicates, len(found.duplicates)) == (None, 1)
    assert "up to 2 images" in str(found)
    assert len(check_dataset(X, y, duplicates=True).near_duplicates) == 1
    with pytest.raises(ValueError, match="duplicates must be"):
        check_dataset(X, y, duplicates="no")


def test_images_with_nan_are_reported(tmp_path):
    X = np.random.default_rng(0).random((3, 20, 20), np.float32)
    X[1, 4, 4] = np.nan
    (message,) = check_dataset(X, [0, 1, 1]).unreadable
    assert "image 1" in message
    assert "NaN" in message
    Image.fromarray(X[1]).save(tmp_path / "nan.tif")
    Image.fromarray(X[0] * 0 - 9999).save(tmp_path / "none.tif", tiffinfo={42113: "-9999"})
    files = [tmp_path / "nan.tif", tmp_path / "none.tif", b"no picture"]
    nan, no_data, damaged = check_dataset(files, [0, 1, 1]).unreadable
    assert "nan.tif" in nan
    assert "none.tif" in no_data
    assert damaged.startswith("image 2: ")


def test_a_missing_label_is_refused(cuts):
    with pytest.raises(ValueError, match="missing"):
        check_dataset(cuts, ["a", np.nan, "b"])


def test_long_lists_are_cut_short():
    X = np.arange(25.0).repeat(2).reshape(50, 1, 1, 1)
    assert str(check_dataset(X, [0] * 50)).count("image ") == 40
    assert "\n  and 5 more\n" in str(check_dataset(X, [0] * 50))


def test_the_size_warning_needs_only_headers(tmp_path):
    y = np.arange(40) % 2
    paths = [tmp_path / f"{index}.png" for index in range(40)]
    for path, label in zip(paths[1:], y[1:], strict=True):
        Image.new("L", (8 + label, 8)).save(path)
    assert size_warning(paths, y).startswith("Image size alone predicts the class with 100%")
    assert check_dataset(paths, y).warnings == [size_warning(paths, y)]
    assert size_warning(paths, np.arange(40) // 20) is None
    assert size_warning(paths[:1], y[:1]) is None
    assert size_warning(np.zeros((40, 8, 8)), y) is None


def test_the_check_finds_leaks_conflicts_and_bad_files(folder, tmp_path):
    train = shutil.copytree(folder, tmp_path / "train")
    (tmp_path / "test/flat").mkdir(parents=True)
    Image.open(train / "flat/00.png").save(tmp_path / "test/flat/same.bmp")
    shutil.copy(train / "flat/01.png", train / "slanted/[red].png")
    (train / "flat/bad.png").touch()
    found = check_dataset(
        *load_image_folder(train, return_X_y=True),
        test=load_image_folder(tmp_path / "test", return_X_y=True),
    )
    assert [(d.labels, d.crosses_split) for d in found.duplicates] == [
        (["flat", "slanted"], False),
        (["flat", "flat"], True),
    ]
    assert found.class_counts == {"flat": [13, 1], "slanted": [13, 0], "upright": [12, 0]}
    assert (found.sizes, found.modes, len(found.unreadable)) == ({(24, 24): 38}, {"RGB": 38}, 1)
    assert "2 identical pairs, 1 across the split, 1 with conflicting labels" in str(found)


def test_the_check_warns_only_when_size_tells_the_class():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    images = [rng.random((8 + 20 * label + rng.integers(9), 9)) for label in y]
    assert "size alone predicts" in str(check_dataset(images, y))
    assert "size alone" not in str(check_dataset(images, rng.permutation(y)))
    with pytest.raises(ValueError, match="80 images"):
        check_dataset(images, y[1:])
