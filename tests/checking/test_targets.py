"""Checking a data set with several labels, or with a number."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skvision.cli import main
from skvision.datasets import check_dataset

NAMES = ["rust", "scab", "hail"]
LABELS = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]] * 10)


def noise(count, sides=(8,)):
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(side, 8), dtype=np.uint8) for side in np.resize(sides, count)]


def test_several_labels_are_counted_and_copies_must_agree_in_all():
    X = noise(40)
    X[1], X[6] = X[0], X[2]
    test = noise(42)[40:], pd.DataFrame([[1, 0, 0], [1, 1, 0]], columns=NAMES[::-1])
    found = check_dataset(X, pd.DataFrame(LABELS, columns=NAMES), test=test)
    assert found.class_counts == {
        "rust": [20, 0],
        "scab": [20, 1],
        "hail": [0, 2],
        "(none)": [10, 0],
    }
    assert [it.labels for it in found.duplicates] == [["rust|scab", "rust"], ["scab", "scab"]]
    assert str(found).startswith("42 images with 3 labels")
    assert "1 with conflicting labels" in str(found)
    (warning,) = found.warnings
    assert "hail (0 of 40)" in warning and "rust" not in warning


def test_a_number_is_counted_in_ranges_and_copies_must_agree_in_it():
    X = noise(20)
    X[1] = X[0]
    found = check_dataset(X, np.arange(20) + 0.5, unlabelled=noise(21)[20:])
    assert list(found.class_counts)[:2] == ["0.5 to 3.5", "4.5 to 7.5"]
    assert list(found.class_counts.values()) == [[4, 0]] * 5 + [[0, 1]]
    assert found.duplicates[0].labels == [0.5, 1.5] and not found.warnings
    assert str(found).startswith("21 images with a number")


@pytest.mark.parametrize("target", ["labels", "number"])
def test_sizes_that_predict_the_target_are_reported(target):
    y = np.tile(LABELS[:, :2], (3, 1)) if target == "labels" else np.arange(120)
    telling = 8 + (y @ [1, 2] if target == "labels" else y // 24)
    (warning,) = check_dataset(noise(120, telling), y, target=target).warnings
    assert "size alone" in warning and "class" not in warning
    shuffled = np.random.default_rng(0).permutation(telling)
    assert not check_dataset(noise(120, shuffled), y, target=target).warnings


@pytest.mark.parametrize("target", ["labels", "number"])
def test_groups_are_found_in_the_paths(tmp_path, target):
    rng, X = np.random.default_rng(0), []
    for patient, body in enumerate(noise(20)):
        for view in range(4):
            X.append(tmp_path / f"patient{patient}_{view}.png")
            Image.fromarray(body // 2 + rng.integers(40, size=(8, 8), dtype=np.uint8)).save(X[-1])
    y = (LABELS[:20, :2] if target == "labels" else rng.normal(size=20)).repeat(4, axis=0)
    assert "--group-pattern" in check_dataset(X, y).warnings[0]


@pytest.mark.parametrize(
    ("cells", "flags", "headline"),
    [
        (["rust|scab", "rust", "scab"], [], "12 images with 2 labels"),
        (["1.5", "2", "7"], ["--target", "number"], "12 images with a number"),
    ],
)
def test_the_command_and_its_page(tmp_path, monkeypatch, capsys, cells, flags, headline):
    monkeypatch.chdir(tmp_path)
    for row, pixels in enumerate(noise(11) + noise(1)):
        Image.fromarray(pixels).save(f"{row}.png")
    rows = [f"{row}.png,{cells[row % 3]}" for row in range(12)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
    assert main(["check", "labels.csv", *flags, "--report", "page.html", "--jobs", "1"]) == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert headline in capsys.readouterr().out and headline in page
    assert f"<b>{cells[0]}</b>" in page and "two labels" in page
