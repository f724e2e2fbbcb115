import os
import re
import unicodedata
from pathlib import Path

import pytest

from skvision.datasets import load_image_folder
from skvision.datasets._walk import below
from tests.datasets.files import pairs, relative, touch

pytestmark = pytest.mark.filterwarnings("error")


def test_a_messy_folder(tmp_path, monkeypatch, notes):
    root, cafe = tmp_path / "data", unicodedata.normalize("NFD", "café au lait")
    images = [
        "Zebra/b.JPG",
        f"{cafe}/1.png",
        "猫/10.Jpeg",
        "猫/9.png",
        "猫/deep/er/a.tif",
        "猫/link/x.png",
    ]
    touch(root, *images[:-1], "../outside/x.png", "loose.png", "Zebra/notes.txt")
    touch(
        root,
        ".git/a.png",
        "__MACOSX/a.png",
        "Zebra/._b.JPG",
        "Zebra/Thumbs.db",
        "Zebra/.cache/a.png",
    )
    links = {
        "猫/link": "../../outside",
        "猫/loop": "..",
        "猫/other": "../Zebra",
        "猫/gone.png": "none",
        "up": "..",
        "self": "self",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    (root / "empty").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    data = load_image_folder("~/data")
    assert relative(data.data, root) == images
    assert "Left out 8 of the entries" in notes()
    assert data.target.tolist() == ["Zebra", "café au lait", *"猫猫猫猫"]
    assert data.target_names.tolist() == ["Zebra", "café au lait", "猫"]


def test_bad_files_can_be_found_before_training(tmp_path, notes):
    touch(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a/0.png").write_text("text")
    assert len(load_image_folder(tmp_path).data) == 3
    with pytest.raises(ValueError, match=r"0\.png.*1 of 3"):
        load_image_folder(tmp_path, on_error="raise")
    assert load_image_folder(tmp_path, on_error="skip").target.tolist() == ["a", "b"]
    assert "0.png (unreadable)" in notes()
    for name, message in (
        ("a", "class folders"),
        ("c", "no file or folder"),
        ("a/1.png", "is a file"),
    ):
        with pytest.raises((ValueError, OSError), match=message):
            load_image_folder(tmp_path / name)


@pytest.mark.parametrize(
    "name",
    [
        "a/@eaDir/1.png/SYNOPHOTO_THUMB_M.jpg",
        "@eaDir/x.png",
        "#recycle/a/1.png",
        "$RECYCLE.BIN/1.png",
        "@Recycle/1.png",
        "a/.@__thumb/1.png",
        "System Volume Information/x.png",
        "lost+found/1.png",
        "a/1.png\uf03aZone.Identifier",
    ],
)
def test_what_systems_leave_behind_is_ignored(tmp_path, name):
    touch(tmp_path, "a/1.png", "b/1.png", name)
    assert pairs(load_image_folder(tmp_path), tmp_path) == {"a/1.png": "a", "b/1.png": "b"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("ok/1.png|bad/1.png|copies/ok/1.png", "copies holds.*other classes: ok"),
        ("train/a/1.png|train/b/1.png|logs/1.png", "train may be a class"),
        ("a/1.png|b/1.png|train/1.png|test/1.png", "train may be a class"),
        ("images/1.png|figures/1.png", "images does not seem to be a class"),
        ("raw/a/1.png|raw/b/1.png|grey/a/1.png|grey/b/1.png", "same folders: a, b"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_a_pattern_that_works(tmp_path, names, message):
    touch(tmp_path, *names.split("|"))
    with pytest.raises(ValueError, match=message) as caught:
        load_image_folder(tmp_path)
    pattern = re.findall(r"--label-pattern\) '(.*?)'", str(caught.value))[-1]
    expected = {name: name.partition("/")[0] for name in names.split("|")}
    assert pairs(load_image_folder(tmp_path, label_pattern=pattern), tmp_path) == expected


@pytest.mark.parametrize(
    ("names", "labels", "message"),
    [
        ("Training/a/1.png|Training/b/1.png|Testing/a/1.png", "a b", "a/1.png (in the test"),
        ("a/train/1.png|a/test/1.png|b/1.png", "a b", "a/test/1.png (in the test split"),
        ("a/1.png|b/1.png|test/1.png", "a b", "test/1.png (unlabelled)"),
        ("a/1.png|b/1.png|no_label/1.png", "a b", "no_label/1.png (unlabelled)"),
        ("zip/all/a/1.png|zip/all/b/1.png", "a b", ""),
        ("a/1.png|a/1_mask.png|b/2.png", "a b", "a/1_mask.png (masks"),
        ("a/images/1.png|a/masks/1.png|b/2.png", "a b", "a/masks/1.png (masks"),
        ("ab/1.png|ab/2.png|A_b/1.png|c/1.png", "ab ab ab c", "'A_b' as 'ab'"),
        ("1/1.png|01/1.png|2/1.png", "1 1 2", "'01' as '1'"),
    ],
)
def test_what_is_plain_is_put_right(tmp_path, notes, names, labels, message):
    touch(tmp_path, *names.split("|"))
    assert load_image_folder(tmp_path).target.tolist() == labels.split()
    assert message in notes()


def test_paths_below_the_root_of_a_drive():
    assert below(Path(os.sep), str(Path(os.sep, "cat", "1.png"))) == "cat/1.png"


@pytest.mark.parametrize(
    "names",
    [
        "train/1.png|car/1.png|test_tube/1.png",
        "1/2/a.png|2/1/a.png",
        "control/1.png|test/1.png",
        "a/1.png|b/1.png|test_/1.png",
        "valid/1.png|invalid/1.png|unclear/1.png",
        "good_label/1.png|torn_label/1.png|no_label/1.png",
        "blood/1.png|blood_test/1.png|urine_test/1.png",
        "mask/1.png|no_mask/1.png",
        "A+/1.png|A-/1.png|1.5/1.png|15/1.png|-15/1.png",
    ],
)
def test_odd_names_may_be_classes(tmp_path, names):
    touch(tmp_path, *names.split("|"))
    assert len(load_image_folder(tmp_path).target_names) == names.count("|") + 1


def test_labels_and_groups_from_paths(tmp_path):
    touch(tmp_path, "cat.0.jpg", "dog.0.jpg", "more/cat.17.jpg")
    data = load_image_folder(tmp_path, label_pattern=r"(\w+)\.\d", group_pattern=r"\.(\d+)\.")
    assert (data.target.tolist(), data.groups.tolist()) == (["cat", "dog", "cat"], ["0", "0", "17"])
    with pytest.raises(ValueError, match="no label in 1 of the 3.*more/cat.17.jpg"):
        load_image_folder(tmp_path, label_pattern="^(cat|dog)")
    data = load_image_folder(tmp_path, label_pattern="^(cat|dog)", on_error="skip")
    assert (len(data.data), list(data.left_out.values())) == (2, ["the pattern finds no label"])
    with pytest.raises(ValueError, match="no group in 2"):
        load_image_folder(tmp_path, label_pattern="(cat|dog)", group_pattern="(.+)/")
    with pytest.raises(ValueError, match="no label in 3"):  # the folder's own name is not searched
        load_image_folder(tmp_path, label_pattern=f"({tmp_path.name})")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_pattern": "cat"}, "parentheses"),
        ({"group_pattern": "(cat"}, "not a regular expression"),
        ({"extension": "xml"}, "extension must be"),
        ({"extension": "jpg"}, "ends in .jpg; there is 'a/1.png'"),
        ({"max_per_class": 0}, "max_per_class"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    touch(tmp_path, "a/1.png")
    with pytest.raises(ValueError, match=message):
        load_image_folder(tmp_path, **options)


def test_an_extension_leaves_the_masks(tmp_path):
    touch(tmp_path, "a/1.BMP", "a/1.png", "b/1.bmp", "b/1.png")
    X, _ = load_image_folder(tmp_path, extension=".bmp", return_X_y=True)
    assert relative(X, tmp_path) == ["a/1.BMP", "b/1.bmp"]


def test_a_sample_is_seeded_and_keeps_labels_and_groups_with_their_images(tmp_path):
    touch(tmp_path, *(f"a/{i}.png" for i in range(30)), "b/1.png")
    first, again, other = (
        load_image_folder(tmp_path, max_per_class=4, random_state=seed, group_pattern="(.*)")
        for seed in (0, 0, 1)
    )
    assert first.data.tolist() == again.data.tolist() != other.data.tolist()
    assert first.target.tolist() == [*"aaaab"]
    assert first.groups.tolist() == relative(first.data, tmp_path)


def test_files_of_another_format_are_named_as_the_cause(tmp_path):
    touch(tmp_path, "a/1.nii", "b/1.nii")
    with pytest.raises(ValueError, match=r"\.nii.*format"):
        load_image_folder(tmp_path)
