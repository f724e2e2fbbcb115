import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from skvision.cli import main
from skvision.datasets import check_dataset
from skvision.report import render_findings


@pytest.fixture
def data(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cuts = [photo[200:280, left : left + 100] for left in (80, 200, 320)]
    for name, pixels in {
        "train/=1+1/a.png": cuts[0],
        "train/<i>&/b.png": cuts[1],
        "test/=1+1/<b>.png": cuts[1][4:, ::-1],
        "test/<i>&/c.png": cuts[2],
    }.items():
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(tmp_path / "data" / name)
    shutil.copy("data/train/=1+1/a.png", "data/train/=1+1/again.png")
    (tmp_path / "data/train/=1+1/bad.png").touch()
    return "data"


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_all_findings_reach_the_table_and_the_page(data, tmp_path, capsys):
    assert main(["check", data, "--csv", "found.csv", "--report", "found.html"]) == 1
    assert "Near-duplicates: 1 altered pairs, 1 across the split" in capsys.readouterr().out
    rows = read_rows(tmp_path / "found.csv")
    assert [(r["finding"], r["set"], r["part"], r["file"][-7:], r["label"]) for r in rows] == [
        ("unreadable", "1", "train", "bad.png", "'=1+1"),
        ("identical", "1", "train", "1/a.png", "'=1+1"),
        ("identical", "1", "train", "ain.png", "'=1+1"),
        ("near-duplicate", "1", "train", "&/b.png", "<i>&"),
        ("near-duplicate", "1", "test", "<b>.png", "'=1+1"),
    ]
    assert rows[-1]["detail"] == "two labels, across the split"
    page = (tmp_path / "found.html").read_text("utf-8")
    assert page.count('src="data:image/jpeg') == page.count("src=") == 4
    assert "&lt;b&gt;.png" in page
    assert "<i>" not in page
    assert "bad.png" in page


def test_a_search_that_was_left_out_is_named(data, tmp_path, capsys):
    main(["check", data, "--no-duplicates", "--csv", "found.csv"])
    assert "Near-duplicates: not searched" in capsys.readouterr().out
    assert "not searched" in read_rows(tmp_path / "found.csv")[-1]["detail"]


def test_an_output_that_cannot_be_written_stops_it_before_the_work(data, capsys):
    assert main(["check", data, "--report", "nowhere/found.html"]) != 0
    out, err = capsys.readouterr()
    assert (out, "nowhere" in err) == ("", True)


def test_the_page_is_bounded_and_shows_the_odd_one_of_a_large_set():
    X = np.repeat(np.arange(70, dtype=np.uint16), 10)[:, None, None, None] * np.ones(
        (6, 6, 5), "u2"
    )
    y = ["usual"] * 9 + ["odd"] + [f"class {index}" for index in range(690)]
    page = render_findings(check_dataset(X, y), {"train": X})
    assert page.count("<img") == 60 * 6
    assert "And 10 more" in page
    assert "And 492 more" in page
    assert "<b>odd</b>" in page


@pytest.mark.parametrize("place", ["test", "test/unknown", "pred"])
def test_all_parts_are_read_and_an_unlabelled_one_too(data, place, tmp_path, capsys):
    (tmp_path / "data/test").rename(tmp_path / "data/val")
    folder = tmp_path / "data" / place
    folder.mkdir(parents=True)
    shutil.copy("data/val/<i>&/c.png", folder / "leak.png")
    (folder / "empty.png").touch()
    main(["check", data, "--csv", "found.csv", "--report", "found.html"])
    assert "8 images in 2 classes" in capsys.readouterr().out
    rows = [row for row in read_rows(tmp_path / "found.csv") if row["part"] == "unlabelled"]
    assert [(row["finding"], row["file"][-8:], row["label"]) for row in rows] == [
        ("unreadable", "mpty.png", ""),
        ("identical", "leak.png", ""),
    ]
    assert "(no label)" in (tmp_path / "found.html").read_text("utf-8")
    shutil.copy("data/val/<i>&/c.png", folder / "other.bmp")
    assert main(["check", data, "--skip-bad", "--extension", "png"]) == 0
    out, err = capsys.readouterr()
    assert ("6 images in 2 classes" in out, "empty.png" in err) == (True, True)


def test_a_folder_named_unlabelled_among_the_classes_is_checked(data, capsys):
    shutil.copytree("data/train/<i>&", "data/train/unlabelled")
    main(["check", "data/train"])
    assert "Duplicates: 2 identical pairs, 1 across the split" in capsys.readouterr().out


def test_unlabelled_images_are_sampled_as_one_class(data, capsys):
    shutil.copytree("data/test", "data/pred")
    main(["check", data, "--max-per-class", "1"])
    assert "5 images in 2 classes" in capsys.readouterr().out


def test_groups_in_both_parts_are_named_everywhere(data, tmp_path, capsys):
    tables = {
        "train.csv": ["data/train/=1+1/a.png,a,Ann", "data/train/<i>&/b.png,b,Bob"],
        "test.csv": ["data/test/=1+1/<b>.png,a,Cy", "data/test/<i>&/c.png,b,Ann"],
    }
    for name, rows in tables.items():
        (tmp_path / name).write_text("\n".join(["file,label,group", *rows]))
    assert (
        main(["check", "train.csv", "--test", "test.csv", "--csv", "f.csv", "--report", "f.html"])
        == 0
    )
    text = "1 groups have images in both the train and the test part, which inflates every score"
    assert text in capsys.readouterr().out
    assert text in (tmp_path / "f.html").read_text("utf-8")
    rows = [row for row in read_rows(tmp_path / "f.csv") if row["finding"] == "shared group"]
    assert [(row["file"][-5:], row["detail"]) for row in rows] == [
        ("a.png", "Ann"),
        ("c.png", "Ann"),
    ]


def test_groups_are_matched_whatever_their_types():
    X, y = np.zeros((2, 5, 5)), [0, 1]
    found = check_dataset(X, y, groups=[1.0, 2.0], val=(X, y, [1, 3]), test=(X, y, ["3", "4"]))
    assert found.warnings == [
        "2 groups have images in more than one part, which inflates every score: 1, 3."
    ]
    assert not check_dataset(X, y, groups=[1, 1], test=(X, y)).warnings
    with pytest.raises(ValueError, match="groups of shape"):
        check_dataset(X, y, groups=[1])
