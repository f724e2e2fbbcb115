"""The columns that keep images apart: the split and the groups."""

import numpy as np
import pytest
from PIL import Image

from skvision.cli import main
from skvision.cli._data import image_files
from skvision.datasets import Reading, load_image_table, load_splits
from tests.datasets.files import relative, touch


@pytest.fixture
def table(tmp_path):
    """Write a table of six images, of the classes a, b, a, b, a, b. "_" is a blank cell."""

    def write(**columns):
        columns = {"file": "0 1 2 3 4 5", "label": "a b a b a b"} | columns
        touch(tmp_path, *(f"{name}.png" for name in columns["file"].split()))
        cells = [[name, *it.replace("_", "\0").split()] for name, it in columns.items() if it]
        text = "\n".join(map(",".join, zip(*cells, strict=True)))
        (tmp_path / "t.csv").write_text(text.replace("\0", ""))
        return tmp_path / "t.csv"

    return write


def numbers(path, **options):
    parts = load_splits(path, **options)
    return {name: "".join(it[-5] for it in part.data) for name, part in parts.items()}


@pytest.mark.parametrize(
    ("columns", "part"),
    [
        ({"is_valid": "False False False False True True"}, "val"),
        ({"test": "0 0 0 0 1 1"}, "test"),
        ({"holdout": "_ _ _ _ x x"}, "test"),
        ({"in_test_set": "no no no no yes yes"}, "test"),
        ({"train": "1 1 1 1 0 0", "test": "0 0 0 0 1 1"}, "test"),
        ({"Usage": "Training Training Training Training PublicTest PrivateTest"}, "test"),
        ({"usage": "_ _ _ _ holdout holdout"}, "test"),
        ({"fold": "0 1 0 1 test test"}, "test"),
        ({"file": "train/0 train/1 train/2 train/3 test/4 test/5"}, "test"),
        ({"file": "a/0 b/1 a/2 b/3 a/val/4 b/val/5"}, "val"),
    ],
)
def test_rows_that_are_set_aside_are_not_trained_on(table, columns, part):
    path = table(**columns)
    assert numbers(path) == {"train": "0123", part: "45"}
    assert len(load_image_table(path).data) == 4
    assert numbers(path, split_column="none") == {"train": "012345"}


@pytest.mark.parametrize(
    "columns",
    [
        {"is_valid": "1 1 1 1 1 0"},
        {"test_result": "0 0 0 0 1 1"},
        {"fold": "0 1 2 0 1 2"},
        {"label": "", "test": "0 0 0 0 1 1"},
        {"label": "", "bus": "1 0 0 0 0 0", "car": "0 1 0 0 0 0", "train": "0 0 1 1 1 1"},
        {"label": "test ref test ref test ref", "file": "test/0 1 test/2 3 test/4 5"},
    ],
)
def test_what_only_looks_like_a_split(table, columns):
    assert numbers(table(**columns)) == {"train": "012345"}


@pytest.mark.parametrize(
    "columns",
    [
        {"split": "0 0 0 0 1 1"},
        {"split": "tarin tarin tarin tarin test test"},
        {"test": "1 1 1 1 0 0"},
        {"s1": "train train train train val val", "s2": "val val train train train train"},
    ],
)
def test_an_uncertain_split_is_a_question(table, columns):
    with pytest.raises(ValueError, match="--split-column.*none"):
        load_splits(table(**columns))
    assert numbers(table(**columns), split_column="none") == {"train": "012345"}


def test_a_row_in_no_part_is_left_out(table, notes):
    path = table(split="train train tset _ test test")
    assert numbers(path) == {"train": "01", "test": "45"}
    assert "2.png, 3.png (in no split)" in notes()


def partition(groups):
    return None if groups is None else [groups.tolist().index(group) for group in groups]


@pytest.mark.parametrize(
    "heading", ["patient_id", "Patient ID", "PatientName", "mrn", "subject", "slide", "lesion_id"]
)
@pytest.mark.parametrize(
    "cells", ["P01 p01 P02 P02 P03 P03", "1 1.0 2 2 3 03", "Al AL Bo Bo Cy Cy"]
)
def test_a_column_of_patients_is_the_groups(table, heading, cells):
    path = table(**{"label": "", "diagnosis": "a b a b a b", heading: cells})
    data = load_image_table(path)
    assert (partition(data.groups), "".join(data.target)) == ([0, 0, 2, 2, 4, 4], "ababab")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"slide": "1 2 1 2 1 2", "patient": "1 1 2 2 3 3"}, [0, 0, 2, 2, 4, 4]),
        ({"group": "1 1 1 1 2 2", "patient": "1 1 2 2 3 3"}, [0, 0, 0, 0, 4, 4]),
        ({"group": "1 2 2 1 1 2", "patient": "1 1 2 2 3 3"}, [0, 0, 2, 2, 4, 4]),
        ({"subject": "cat dog cat dog cat dog"}, None),
        ({"sequence": "T1 T1 T1 T2 T2 T2"}, None),
    ],
)
def test_the_widest_source_is_the_groups(table, columns, expected):
    assert partition(load_image_table(table(**columns)).groups) == expected


def test_a_missing_patient_is_an_error_unless_groups_are_denied(table):
    path = table(patient="1 1 2 2 3 N/A")
    with pytest.raises(ValueError, match="line 7: the group is.*--no-groups"):
        load_image_table(path)
    assert load_image_table(path, groups=False).groups is None


@pytest.fixture
def hospitals(tmp_path):
    """Two hospitals, of which one has reddish images and most of the tumours."""
    rng, rows = np.random.default_rng(0), ["file,label,site,patient"]
    for n in rng.permutation(60):
        site, label = n % 2, (n % 2) ^ (n < 10)
        pixels = rng.normal([100 + 30 * site, 100, 100], 10, (8, 8, 3))
        Image.fromarray(pixels.astype("u1")).save(tmp_path / f"{n}.png")
        rows.append(f"{n}.png,{('benign', 'tumour')[label]},{'AB'[site]},{n}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    return tmp_path / "t.csv"


@pytest.mark.parametrize("load", [load_image_table, lambda *a, **k: load_splits(*a, **k)["train"]])
def test_a_hospital_stops_the_loader_and_both_ways_lead_on(hospitals, load):
    with pytest.raises(ValueError, match="--group-column 'site'.*--no-groups"):
        load(hospitals)
    assert set(load(hospitals, group_column="site").groups) == {"A", "B"}
    assert load(hospitals, groups=False).groups is None


def test_check_reports_the_hospital_and_goes_on(hospitals, capsys):
    assert main(["compare", str(hospitals), "--models", "pixels-softmax"]) != 0
    assert "--no-groups" in capsys.readouterr().err
    assert main(["check", str(hospitals), "--jobs", "1"]) == 0
    assert "--group-column 'site'" in "".join(capsys.readouterr())


def test_a_name_that_fits_a_photo_and_its_mask_means_the_photo(table, tmp_path):
    path, rng = table(), np.random.default_rng(0)
    for n in range(6):
        Image.fromarray(rng.integers(0, 256, (32, 32), "u1")).save(tmp_path / f"{n}.bmp")
        Image.fromarray(255 * np.tri(32, k=n, dtype="u1")).save(tmp_path / f"{n}.png")
    assert relative(load_image_table(path).data, tmp_path) == [f"{n}.bmp" for n in range(6)]
    to_predict, _ = image_files([str(tmp_path)], Reading())
    assert relative(to_predict, tmp_path) == [f"{n}.bmp" for n in range(6)]


@pytest.mark.parametrize(
    ("benign", "tumour", "target"), [("a", "a|b", None), ("0.5", "7.5", "number")]
)
def test_a_hospital_is_found_for_any_target(hospitals, benign, tumour, target):
    hospitals.write_text(hospitals.read_text().replace("benign", benign).replace("tumour", tumour))
    with pytest.raises(ValueError, match="--group-column 'site'"):
        load_image_table(hospitals, target=target)
