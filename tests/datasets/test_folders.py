import unicodedata

import pytest

from skvision.datasets import load_image_folder
from tests.datasets.files import pairs, relative, touch

pytestmark = pytest.mark.filterwarnings("error")


def test_a_messy_folder(tmp_path, monkeypatch):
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
    with pytest.warns(UserWarning, match="Left out 8 of the entries") as caught:
        data = load_image_folder("~/data")
    assert (len(caught), relative(data.data, root)) == (1, images)
    assert data.target.tolist() == ["Zebra", "café au lait", *"猫猫猫猫"]
    assert data.target_names.tolist() == ["Zebra", "café au lait", "猫"]


def test_bad_files_can_be_found_before_training(tmp_path):
    touch(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a/0.png").write_text("text")
    assert len(load_image_folder(tmp_path).data) == 3
    with pytest.raises(ValueError, match=r"0\.png.*1 of 3"):
        load_image_folder(tmp_path, on_error="raise")
    with pytest.warns(UserWarning, match=r"0\.png"):
        assert load_image_folder(tmp_path, on_error="skip").target.tolist() == ["a", "b"]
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
        ("ok/1.png|bad/1.png|copies/ok/1.png", "'copies'.*named as other classes: ok"),
        ("Training/a/1.png|Testing/a/1.png", "look like a split"),
        ("cat/1.png|dog/1.png|test/1.png", "look like a split: test"),
        ("train/a/1.png|train/b/1.png|logs/1.png", "look like a split: train"),
        ("all/a/1.png|all/b/1.png", "one class only.*all"),
        ("a/train/1.png|a/test/1.png|b/train/1.png|b/test/1.png", "they are pooled"),
        ("images/1.png|masks/1.png", "taken for a class"),
        ("a/1.bmp|a/1.png|b/2.bmp", "'a/1.bmp' and 'a/1.png'.*--extension"),
        ("a/1.png|a/1_mask.png|b/2.png", "masks.*move"),
        ("a/images/1.png|a/masks/1.png|b/2.png", "masks.*move"),
        ("red fox/1.png|Red_Fox/1.png", "'Red_Fox' and 'red fox'"),
        ("1/1.png|01/1.png", "'01' and '1'"),
    ],
)
def test_a_likely_mistake_gets_a_warning(tmp_path, names, message):
    touch(tmp_path, *names.split("|"))
    with pytest.warns(UserWarning, match=message):
        assert len(load_image_folder(tmp_path).data) == names.count("|") + 1


@pytest.mark.parametrize(
    "names",
    [
        "train/1.png|car/1.png|test_tube/1.png",
        "1/2/a.png|2/1/a.png",
        "mask/1.png|no_mask/1.png",
        "A+/1.png|A-/1.png|1.5/1.png|15/1.png|-15/1.png",
    ],
)
def test_sound_folders_get_none(tmp_path, names):
    touch(tmp_path, *names.split("|"))
    assert len(load_image_folder(tmp_path).target_names) == names.count("|") + 1


def test_labels_and_groups_from_paths(tmp_path):
    touch(tmp_path, "cat.0.jpg", "dog.0.jpg", "more/cat.17.jpg")
    data = load_image_folder(tmp_path, label_pattern=r"(\w+)\.\d", group_pattern=r"\.(\d+)\.")
    assert (data.target.tolist(), data.groups.tolist()) == (["cat", "dog", "cat"], ["0", "0", "17"])
    with pytest.raises(ValueError, match="no label in 1 of the 3.*more/cat.17.jpg"):
        load_image_folder(tmp_path, label_pattern="^(cat|dog)")
    with pytest.warns(UserWarning, match="more/cat.17.jpg .the pattern finds no label"):
        assert (
            len(load_image_folder(tmp_path, label_pattern="^(cat|dog)", on_error="skip").data) == 2
        )
    with pytest.raises(ValueError, match="no group in 2"):
        load_image_folder(tmp_path, label_pattern="(cat|dog)", group_pattern="(.+)/")
    with pytest.raises(ValueError, match="no label in 3"):  # the folder's own name is not searched
        load_image_folder(tmp_path, label_pattern=f"({tmp_path.name})")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_pattern": "cat"}, "parentheses"),
        ({"group_pattern": "(cat"}, "no regular expression"),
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
    touch(tmp_path, "a/1.dcm", "b/1.dcm")
    with pytest.raises(ValueError, match=r"\.dcm.*format"):
        load_image_folder(tmp_path)
