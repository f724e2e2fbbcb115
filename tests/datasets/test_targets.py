"""Several labels and numbers, as people store them."""

import shutil
from argparse import ArgumentParser

import numpy as np
import pytest
from PIL import Image

from skvision.cli._data import read_parts
from skvision.cli._data_flags import add_data
from skvision.datasets import load_image_folder, load_image_table, load_splits
from skvision.evaluation import SeveralLabels
from tests.datasets.files import relative, touch

SETS = [{"rust"}, {"scab"}, {"rust", "scab"}, {"rot"}, {"rot", "rust", "scab"}]


@pytest.fixture
def table(tmp_path):
    """Write a table with tabs. Each row gets a file of its own, unless `files` numbers them."""

    def write(header, rows, name="t.csv", files=None, separator="\t"):
        files = [f"{name[:-4]}_{i}.png" for i in files or range(len(rows))]
        touch(tmp_path, *files)
        lines = [f"file\t{header}", *map("{}\t{}".format, files, rows)]
        (tmp_path / name).write_text("\n".join(lines).replace("\t", separator), encoding="utf-8")
        return tmp_path / name

    return write


def sets(data):
    assert (data.target_kind, data.target.dtype) == ("labels", np.int64)
    return [set(data.target_names[row == 1].tolist()) for row in data.target]


def marks(wanted, names=("scab", "rust", "rot"), yes="1", no="0"):
    return ["\t".join(yes if name in labels else no for name in names) for labels in wanted]


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        *[("1", "0"), ("1,0", "0,0"), ("TRUE", "False"), ("Y", "n"), ("x", ""), ("✓", "")],
        *[("Present", "Absent"), ("Checked", "Unchecked"), ("☒", "☐"), ("sí", "no")],
    ],
)
def test_a_column_for_each_label(table, yes, no):
    wanted = [set(), *SETS, set()]
    data = load_image_table(table("scab\trust\trot", marks(wanted, yes=yes, no=no)))
    assert sets(data) == wanted
    assert data.target_names.tolist() == ["scab", "rust", "rot"]


@pytest.mark.parametrize(
    "write",
    [
        *(separator.join for separator in ("|", ";", ", ", " ", " + ", " | ", "、")),
        lambda it: repr(np.array(it)),
        lambda it: str(list(np.array(it))),
        lambda it: str(frozenset(it)),
        lambda it: f"[{';'.join(it)}]",
        str,
        lambda it: str(tuple(it)),
        lambda it: str(np.array(it)),
        lambda it: f"[{', '.join(it)}]",
        lambda it: it[0] if len(it) == 1 else str({"choices": it}).replace("'", '"'),
    ],
)
def test_several_labels_in_a_cell(table, write):
    assert sets(load_image_table(table("tags", [write(sorted(it)) for it in SETS]))) == SETS


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["a b|c", "a", "b", "a b"], [{"a b", "c"}, {"a"}, {"b"}, {"a b"}]),
        (["a;b", "a, b", "a", "b"], [{"a", "b"}, {"a", "b"}, {"a"}, {"b"}]),
        (["a|B", "b", "b|b", "None"], [{"a", "b"}, {"b"}, {"b"}, set()]),
        (["['a, b', 'c']", "[]", "['c']"], [{"a, b", "c"}, set(), {"c"}]),
        (["16 0", "7 1 0", "5"], [{"16", "0"}, {"7", "1", "0"}, {"5"}]),
        (["[1, 1, 0]", "[0, 0, 1]", "[0, 0, 0]"], [{"0", "1"}, {"2"}, set()]),
        (["[True, True, False]", "[False False  True]"], [{"0", "1"}, {"2"}]),
        (["[np.int64(0), np.int64(1), np.int64(1)]", "tensor([1, 0, 0])"], [{"1", "2"}, {"0"}]),
        (["('a', 'b')", "('a',)", "()", "character(0)"], [{"a", "b"}, {"a"}, set(), set()]),
    ],
)
def test_only_the_separator_separates(table, cells, wanted):
    assert sets(load_image_table(table("label", cells))) == wanted


@pytest.mark.parametrize("separator", ["_", "-", ":", "#", " and "])
def test_what_also_joins_words_separates_labels_on_request(table, separator):
    path = table("label", [separator.join(sorted(it)) for it in SETS])
    assert sets(load_image_table(path, target="labels")) == SETS


def test_names_with_underscores_stay_whole(table):
    cells = ["cloudy", "partly_cloudy", "bare_ground cloudy", "bare_ground", "ground"]
    found = sets(load_image_table(table("label", cells), target="labels"))
    assert found == [set(it.split()) for it in cells]


@pytest.mark.parametrize("cell", ['{"rust": 1, "scab": 0}', "{'a': {'b': True}}", "[['a'], ['b']]"])
def test_a_structured_cell_is_no_label(table, cell):
    with pytest.raises(ValueError, match="structured"):
        load_image_table(table("label", [cell, "a", "b"]))


@pytest.mark.parametrize("header", ["label\tlabel2\tlabel3", "Disease 1\tDisease 2\tDisease 3"])
def test_names_in_numbered_columns(table, header):
    assert sets(load_image_table(table(header, ["\t".join(sorted(it)) for it in SETS]))) == SETS


@pytest.mark.parametrize("header", ["label\tsecond\tthird", "label\t\t"])
def test_names_in_other_columns_may_be_further_labels(table, header):
    path = table(header, ["\t".join(sorted(it)) for it in SETS])
    with pytest.raises(ValueError, match="--target labels.*--label-column"):
        load_image_table(path)
    assert sets(load_image_table(path, target="labels")) == SETS
    assert sets(load_image_table(path, label_column="1,2,3")) == SETS
    assert load_image_table(path, label_column="label").target_kind == "class"


def test_a_second_opinion_is_no_further_label(table):
    path = table("label\tlabel2", ["a\ta", "b\tb", "c\ta"])
    assert load_image_table(path).target.tolist() == ["a", "b", "c"]


def test_label_studios_other_columns_are_no_labels(table):
    rows = [
        f"{i + 7}\t1\t{cell}\t2.5" for i, cell in enumerate(["a", '{"choices":["a","\\u00e9"]}'])
    ]
    path = table("annotation_id\tannotator\tdisease\tlead_time", rows)
    assert sets(load_image_table(path)) == [{"a"}, {"a", "é"}]


@pytest.mark.parametrize(
    "cells",
    [["black, white", "red", "blue"], ["bear", "polar bear", "red fox"], ["0,5", "1", "1,5"]],
)
def test_names_with_separators_stay_classes(table, cells):
    data = load_image_table(table("label", cells))
    assert (data.target_kind, data.target.tolist()) == ("class", cells)


@pytest.mark.parametrize(
    "cells", [["black, white", "black", "red"], ["cat/dog", "cat", "dog"], ["1,2", "1", "2"]]
)
def test_an_ambiguous_cell_names_both_flags(table, cells):
    path = table("label", cells)
    with pytest.raises(ValueError, match="--target labels.*--target class"):
        load_image_table(path)
    assert load_image_table(path, target="class").target.tolist() == cells
    assert list(map(len, sets(load_image_table(path, target="labels")))) == [2, 1, 1]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("tags", [*("|".join(it) for it in SETS), ""]),
        ("scab\trust\trot", [*marks(SETS), "0\t\t0"]),
        ("scab\trust\trot", marks(SETS + [set()] * 8, no="")),
    ],
)
def test_a_blank_may_be_no_label_or_not_yet_labelled(table, header, rows):
    path = table(header, rows)
    with pytest.raises(ValueError, match="line 7.*--skip-bad.*--target labels"):
        load_image_table(path)
    assert sets(load_image_table(path, on_error="skip")) == SETS
    assert sets(load_image_table(path, target="labels")) == SETS + [set()] * (len(rows) - 5)


def test_a_blank_row_among_zeros_and_ones_is_not_labelled(table):
    path = table("scab\trust\trot", [*marks(SETS), "\t\t"])
    assert sets(load_image_table(path, target="labels", on_error="skip")) == SETS


def test_one_label_in_every_row_is_a_class(table):
    for header, rows in ("a\tb", ["1\t0", "0\t1"]), ("tags", ["['a']", "['b']"]):
        assert load_image_table(table(header, rows)).target.tolist() == ["a", "b"]
        assert sets(load_image_table(table(header, rows), target="labels")) == [{"a"}, {"b"}]


def test_columns_may_be_chosen(table):
    path = table("age\tscab\trust\trot", [f"31\t{row}" for row in marks(SETS, no="")])
    with pytest.raises(ValueError, match="--label-column.*--target labels"):
        load_image_table(path)
    assert sets(load_image_table(path, target="labels")) == SETS
    assert sets(load_image_table(path, label_column="rust,rot")) == [it - {"scab"} for it in SETS]
    assert "".join(load_image_table(path, label_column="rust").target) == "10101"
    with pytest.raises(ValueError, match="line 4 has several labels"):
        load_image_table(path, label_column="scab,rust,rot", target="class")


@pytest.mark.parametrize(
    "cells",
    [
        ["(0, 2)", "(4, 6)", "(8, 12)", "35"],
        ["[0-10]", "[unknown]", "old"],
        ["tiger", "shark", "tiger shark", "polar bear", "red fox"],
    ],
)
def test_classes_that_resemble_several_labels(table, cells):
    assert load_image_table(table("label", cells)).target.tolist() == cells


@pytest.mark.parametrize(
    "cells", [["2020 01", "2020 02"], ["tiger", "shark", "tiger shark", "cat", "dog", "fox"]]
)
def test_one_space_does_not_make_several_labels(table, cells):
    with pytest.raises(ValueError, match="--target labels.*--target class"):
        load_image_table(table("label", cells))


def test_a_list_may_be_kept_whole(table):
    cells = ["[1, 2, 3]", "[1, 2]"]
    assert load_image_table(table("label", cells), target="class").target.tolist() == cells


@pytest.mark.parametrize("name", ["sex", "Patient Gender", "fold"])
def test_other_columns_of_0_and_1_are_no_labels(table, name):
    rows = [f"{i % 2}\t{row}" for i, row in enumerate(marks(SETS))]
    path = table(f"{name}\tscab\trust\trot", rows)
    with pytest.raises(ValueError, match="--label-column"):
        load_image_table(path)
    assert sets(load_image_table(path, target="labels")) == SETS


@pytest.mark.parametrize("cell", ["11", "-1.0"])
def test_a_faulty_cell_does_not_lose_its_label(table, cell):
    path = table("scab\trust\trot", [*marks(SETS * 5), f"0\t{cell}\t0"])
    with pytest.raises(ValueError, match="line 27: 'rust' must be 0 or 1"):
        load_image_table(path, target="labels")


def test_rows_that_deny_a_label_do_not_give_it(table):
    files = [i // 2 for i in range(12)]
    with pytest.raises(ValueError, match="'Confidence' may say which"):
        load_image_table(table("label\tConfidence", ["a\t1", "b\t0"] * 6, files=files))
    with pytest.raises(ValueError, match="another label"):
        load_image_table(table("a\tb", ["1\t1", "1\t0"] * 6, files=files))


def test_label_studio_renames_uploaded_files(tmp_path):
    touch(tmp_path, "photos/a.png", "photos/b.png")
    rows = "/data/upload/3/0f3a9c1e-b.png,x|y\n/data/upload/3/77b0c2d4-a.png,x"
    (tmp_path / "t.csv").write_text(f"image,choice\n{rows}\n")
    data = load_image_table(tmp_path / "t.csv", target="labels")
    assert relative(data.data, tmp_path) == ["photos/b.png", "photos/a.png"]


def test_an_empty_json_list_is_no_label(tmp_path):
    touch(tmp_path, "a.png", "b.png")
    text = '{"file": "a.png", "labels": ["x", "y"]}\n{"file": "b.png", "labels": []}'
    (tmp_path / "t.jsonl").write_text(text)
    assert sets(load_image_table(tmp_path / "t.jsonl")) == [{"x", "y"}, set()]


def test_a_second_header_is_not_skipped(tmp_path):
    touch(tmp_path, "a.png", "b.png", "c.png")
    (tmp_path / "t.csv").write_text("file,Fungi,\n,rust,scab\na.png,1,1\nb.png,0,1\nc.png,1,0")
    with pytest.raises(ValueError, match="line 2 looks like a second header"):
        load_image_table(tmp_path / "t.csv", on_error="skip")


def test_labels_may_be_named_like_groups_and_parts(table):
    wanted = [{"person", "path"}, {"train"}, {"person"}, set()]
    names = ("person", "train", "path")
    data = load_image_table(table("\t".join(names), marks(wanted, names)))
    assert (sets(data), data.groups) == (wanted, None)


def test_a_row_for_each_label(table):
    files, labels = zip(*((i, it) for i, one in enumerate(SETS * 3) for it in one), strict=True)
    assert sets(load_image_table(table("label", labels, files=files))) == SETS * 3
    rated = table("label\trater", [f"{it}\tAl" for it in labels], files=files)
    with pytest.raises(ValueError, match="another label.*--target labels"):
        load_image_table(rated)


def test_one_image_in_several_class_folders(tmp_path):
    def folders(root, wanted):
        for i, labels in enumerate(wanted):
            Image.new("L", (4, 4), i).save(tmp_path / "image.png")
            for label in labels:
                (tmp_path / root / label).mkdir(parents=True, exist_ok=True)
                shutil.copy(tmp_path / "image.png", tmp_path / root / label / f"{i:02}.png")
        return tmp_path / root

    data = load_image_folder(folders("many", SETS * 3))
    found = dict(zip((int(path[-6:-4]) for path in data.data), sets(data), strict=True))
    assert found == dict(enumerate(SETS * 3))
    assert load_image_folder(tmp_path / "many", target="class").target.shape == (24,)
    mislabelled = folders("few", SETS[:2] * 8 + SETS[2:3])
    assert load_image_folder(mislabelled).target.shape == (18,)
    assert load_image_folder(mislabelled, target="labels").target.shape == (17, 2)

    for path in list((tmp_path / "many").glob("*/*.png")):
        path.rename(path.with_stem(f"{path.parent.name}_{path.stem}"))
    with pytest.raises(ValueError, match="different names.*--target labels.*--target class"):
        load_image_folder(tmp_path / "many")
    assert load_image_folder(tmp_path / "many", target="labels").target.shape == (15, 3)


def parts_of(*arguments, target=None):
    add_data(parser := ArgumentParser())
    parser.add_argument("--test")
    parser.set_defaults(command="evaluate")
    return read_parts(parser.parse_args(list(map(str, arguments))), target)


def test_columns_are_aligned_by_name(table, tmp_path):
    train = table("scab\trust\trot", marks(SETS), "train.csv")
    table("Rot\tRust\tScab", marks(SETS[:2], ("rot", "rust", "scab")), "test.csv")
    assert sets(load_splits(tmp_path)["test"]) == SETS[:2]
    cells = table("label", ["rot rust", "rot"], "new.csv")
    assert parts_of(train, "--test", cells)["test"].y.tolist() == [[0, 1, 1], [0, 0, 1]]
    model = SeveralLabels(("rust", "mould", "rot"))
    assert parts_of(cells, target=model)["train"].y.tolist() == [[1, 0, 1], [0, 0, 1]]
    with pytest.raises(ValueError, match="no column for mould"):
        parts_of(train, target=model)


def test_a_test_part_of_placeholders_is_left_out(table):
    for blank in "0\t0\t0", "\t\t", "-1\t-1\t-1":
        rows = [*(f"train\t{it}" for it in marks(SETS)), f"test\t{blank}", f"test\t{blank}"]
        assert list(load_splits(table("split\tscab\trust\trot", rows))) == ["train"]


def test_an_indicator_matrix_in_a_file_of_arrays(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros((3, 4, 4)), y=(y := [[1, 1, 0], [0, 0, 0], [0, 1, 1]]))
    assert load_splits(tmp_path / "a.npz")["train"].target.tolist() == y


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["1,5", "-0,25", "1.250", "3"], [1.5, -0.25, 1250, 3]),
        (["1.5", "1,250", "1e-3", ".5", "\u22122"], [1.5, 1250, 0.001, 0.5, -2]),
        (["1.234,5", "1\u202f200", "1'300", "1,234.5"], [1234.5, 1200, 1300, 1234.5]),
        (["$869,500", "-$5", "$ 12"], [869500, -5, 12]),
        (["869.500 €", "12 €"], [869500, 12]),
        (["1 year", "2,5 years", "0"], [1, 2.5, 0]),
        (["12%", "0.125 %", "1.250%"], [12, 0.125, 1.25]),
    ],
)
def test_numbers_as_spreadsheets_write_them(table, cells, wanted):
    data = load_image_table(table("price\tcolour", [f"{it}\tred" for it in cells]), target="number")
    assert (data.target.tolist(), data.target_names.tolist()) == (wanted, ["price"])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((it, "not a number") for it in ("<5", "90+", "20-30", "1/2", "1.2.2024", "(5)", "1:30")),
        *((it, "different unit") for it in ("5k", "5%", "$5")),
        *((it, "may be 1.25 or 1250") for it in ("1,250", "1.250")),
        *((it, "missing") for it in ("", "N/A", "#DIV/0!")),
    ],
)
def test_no_number_is_guessed(table, cell, cause):
    with pytest.raises(ValueError, match=f"line 4.*{cause}"):
        load_image_table(table("label", ["1", "2", cell]), target="number")


def test_three_decimals_between_commas(table):
    path = table("mass", ["1.250", "2.125"], separator=",")
    assert load_image_table(path, target="number").target.tolist() == [1.25, 2.125]


@pytest.mark.parametrize(
    ("header", "form"), [("age", "{}"), ("label", "{}0"), ("label", "{},5"), ("label", "{} kg")]
)
def test_many_numbers_may_be_a_measurement(table, header, form):
    path = table(header, [form.format(1 + i % 25) for i in range(50)])
    with pytest.raises(ValueError, match="--target number.*--target class"):
        load_image_table(path)
    assert len(load_image_table(path, target="class").target_names) == 25


def test_codes_and_few_grades_stay_classes(table, notes):
    for header, count in ("class_id", 25), ("grade", 12):
        data = load_image_table(table(header, [str(i % count) for i in range(50)]))
        assert data.target_names.tolist() == list(map(str, range(count)))
        assert f"{count} different numbers" in notes()


@pytest.mark.parametrize("header", ["species", "Class ID", "category"])
def test_codes_with_gaps_are_classes_if_the_heading_says_so(table, header):
    assert load_image_table(table(header, [*range(0, 175, 7)] * 2)).target_kind == "class"


@pytest.mark.parametrize("code", ["-1", "-1.0", "999", "-9999"])
def test_a_code_for_a_missing_number_is_not_learned(table, code):
    ages = list(range(0, 90, 7))
    path = table("age", [code, *ages])
    with pytest.raises(ValueError, match="line 2.*missing value.*--skip-bad"):
        load_image_table(path, target="number")
    for file in path.parent.glob("*.png"):
        Image.new("L", (4, 4)).save(file)
    assert load_image_table(path, target="number", on_error="skip").target.tolist() == ages


@pytest.mark.parametrize(
    "cells", ["-1 0 1 2 3", "20 50 80 99", "1 2 3 999.00", "-1 -20 -25 -30", "\u20131 \u20132"]
)
def test_true_values_that_resemble_codes(table, cells):
    found = load_image_table(table("value", cells.split()), target="number").target
    assert found.tolist() == list(map(float, cells.replace("\u2013", "-").split()))


def test_a_point_beside_hundreds_may_separate_thousands(table):
    with pytest.raises(ValueError, match="1.168 or 1168"):
        load_image_table(table("price", ["844", "1.168"], separator=","), target="number")


def test_row_numbers_are_no_target_unless_named(table):
    path = table("id", range(30))
    with pytest.raises(ValueError, match="--label-column"):
        load_image_table(path, target="number")
    assert load_image_table(path, target="number", label_column="id").target[-1] == 29


def test_numbered_names_are_no_numbers(table):
    names = [f"{10 * i:03}.{letter}_bird" for i, letter in enumerate("abcdefghijklmnopqrstuvwxyz")]
    assert load_image_table(table("label", names)).target.tolist() == names


def test_numbers_from_folders_and_names(tmp_path):
    touch(tmp_path, "2/a_1.5.png", "10/b_30.png")
    assert load_image_folder(tmp_path, target="number").target.tolist() == [10, 2]
    named = load_image_folder(tmp_path, target="number", label_pattern=r"_([\d.]+)\.png")
    assert named.target.tolist() == [30, 1.5]


def test_numbers_keep_their_groups_and_their_test_part(table, tmp_path):
    table("patient\tage", [f"p{i // 2}\t{30 + i // 2}" for i in range(8)], "train.csv")
    table("patient\tage", ["q1\t70", "q2\t71"], "test.csv")
    parts = load_splits(tmp_path, target="number")
    assert (len(set(parts["train"].groups)), parts["test"].target.tolist()) == (4, [70, 71])


def test_a_sample_keeps_rare_labels_and_the_range_of_numbers(table):
    path = table("tags", ["a"] * 20 + ["a|b"] * 20 + ["a|c"])
    assert load_image_table(path, max_per_class=2).target.sum(axis=0).tolist() == [5, 2, 1]
    y = load_image_table(table("age", range(40)), target="number", max_per_class=1).target
    assert (y // 4).tolist() == list(range(10))


def test_the_images_of_one_row_are_a_group(tmp_path):
    touch(tmp_path, "1l.png", "1r.png", "2r.png")
    (tmp_path / "t.csv").write_text("left,right,age\n1l.png,1r.png,50\n,2r.png,60")
    data = load_image_table(tmp_path / "t.csv", file_column="left,right", target="number")
    assert relative(data.data, tmp_path) == ["1l.png", "1r.png", "2r.png"]
    assert data.target.tolist() == [50, 50, 60]
    assert data.groups[0] == data.groups[1] != data.groups[2]


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("a\tb\tconfidence_a\tconfidence_b", "1\t1\t1\t0", {"target": "labels"}),
        ("label\tinterval_low\tinterval_high", "3\t2\t4", {"label_column": "label"}),
    ],
)
def test_predictions_are_labels_only_when_the_user_says_so(table, header, row, options):
    path = table(f"{header}\tnote", [row])
    with pytest.raises(ValueError, match="predictions"):
        load_image_table(path)
    assert load_image_table(path, **options).target_names.tolist() in (["a", "b"], ["3"])
