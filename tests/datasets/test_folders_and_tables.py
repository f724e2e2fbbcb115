import os
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from skvision.datasets import check_dataset, load_image_folder, load_image_table
from skvision.datasets._open import joined, open_data


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / name, "PNG")


def relative(paths, root):
    return [os.path.relpath(path, root) for path in paths]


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


def test_splits_are_recognised_and_trains_may_be_a_class(tmp_path):
    touch(
        tmp_path,
        "s/train/a/1.png",
        "s/train/b/1.png",
        "s/val/b/1.png",
        "s/logs/x.png",
        "v/train/old/1.png",
        "v/car/1.png",
    )
    parts = open_data(str(tmp_path / "s"))
    assert [part.y.tolist() for part in [*parts, joined(parts)]] == [
        ["a", "b"],
        ["b"],
        ["a", "b", "b"],
    ]
    assert open_data(str(tmp_path / "v"))[0].y.tolist() == ["car", "train"]
    with pytest.warns(UserWarning, match="look like a split"):
        load_image_folder(tmp_path / "s")
    with pytest.raises(ValueError, match="Unpack it"):
        open_data(str(tmp_path / "v/car/1.png"))


@pytest.fixture
def table(tmp_path):
    touch(tmp_path, "img/007.png", "img/b, é.JPG")

    def load(text, written="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(written))
        return load_image_table(tmp_path / "t.csv", **options)

    return load


CLEAN = 'file,label\nimg/007.png,NA\n"img/b, é.JPG",café\n'


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *((CLEAN.replace("\n", end), "utf-8") for end in ("\r\n", "\r", "\n\n,\n", ",,\n")),
        (CLEAN.replace("/", "\\"), "utf-8"),
        (CLEAN.partition("\n")[2], "utf-8"),
        (unicodedata.normalize("NFD", CLEAN), "utf-8"),
        ("Pets, 2024\n\n" + CLEAN, "utf-8"),
        ("sep=;\nMy photos, sorted;;\nDatei;Art\nimg/007.png;NA\nimg/b, é.JPG;café", "cp1252"),
        ("id\tbreed\n007\tNA\nb, é\tcafé", "utf-16"),
        (',Label ,size, File Name\n0, NA ,4, ./img/007.png\n1,café,4,"B, é.jpg"', "utf-8"),
    ],
)
def test_tables_as_people_save_them(table, tmp_path, text, encoding):
    data = table(text, encoding)
    assert relative(data.data, tmp_path) == ["img/007.png", "img/b, é.JPG"]
    assert (data.target.tolist(), data.groups) == (["NA", "café"], None)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["é", "Größe", "niño", "œuf €", "ÅÄÖ", "à côté", "£5 ±1 °C"])
def test_accents_survive(table, label, encoding):
    assert table(f"file,label\n007,{label}", encoding).target[0] == label


def test_columns_groups_and_other_encodings(table):
    assert table("file,label,group\n007,a,p1").groups.tolist() == ["p1"]
    data = table(
        "id,age,вид,who\n007,3,кот,p",
        "cp1251",
        encoding="cp1251",
        label_column="вид",
        group_column=3,
    )
    assert (data.target[0], data.groups[0]) == ("кот", "p")
    with pytest.warns(UserWarning, match="Left out 2"):
        assert len(table("file,label\nnone.png,a\n007,b\n007,b", on_error="skip").data) == 1
    with pytest.warns(UserWarning, match="differ only in case"):
        table("file;label\n007;Cat\nb, é;cat")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,age,sex\n007,3,f", "label_column="),
        ("a,b,label\n007,007,x", "file_column="),
        ("file,label\n007,a\n007.png,b", "line 3.*another label.*line 2"),
        ("file,label\n008,a\n007,b", "line 2: there is no image '008'"),
        ("008,a\n007,b\nfile,label", "no image"),
        ("file,label\n007,a\nimg/007.png,", "line 3.*empty"),
        ("file,label\n007,a,b", "line 2: more cells"),
        ('file,label\n007,"a\n008,b', "spans lines"),
        ("file,label\nx,a", "names no image"),
        ("007.png", "column of file names"),
        ("", "column of file names"),
        ("PK\3\4\0\0", "not text"),
    ],
)
def test_ambiguous_tables_get_a_message(table, text, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        table(text)


def test_an_id_that_fits_two_files_is_not_guessed(table, tmp_path):
    touch(tmp_path, "test/007.png")
    with pytest.raises(ValueError, match="fits"):
        table("id,label\n007,a")
    assert relative(table("id,label\n007,a", image_folder=tmp_path / "img").data, tmp_path) == [
        "img/007.png"
    ]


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
    assert "2 identical pairs, 1 across the split, 1 with more than one label" in str(found)


def test_the_check_warns_only_when_size_tells_the_class():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    images = [rng.random((8 + 20 * label + rng.integers(9), 9)) for label in y]
    assert "size alone predicts" in str(check_dataset(images, y))
    assert "size alone" not in str(check_dataset(images, rng.permutation(y)))
    with pytest.raises(ValueError, match="80 images"):
        check_dataset(images, y[1:])
