import re
import warnings

import numpy as np
import pytest

from skvision.cli import main
from skvision.cli._data import joined
from skvision.datasets import load_image_table, load_splits
from skvision.evaluation import Labelled
from tests.datasets.files import relative, touch


@pytest.fixture
def load(tmp_path, notes):
    """Make a tree, where "name=a;b" is a table. Return each part's labels, and the messages."""

    def run(tree, source="", **options):
        for name, _, text in (entry.partition("=") for entry in tree.split("|")):
            touch(tmp_path, name)
            if text:
                (tmp_path / name).write_text(text.replace(";", "\n"))
        with warnings.catch_warnings(record=True, action="always") as caught:
            parts = load_splits(tmp_path / source, **options)
        said = " ".join([notes(), *(str(warning.message) for warning in caught)]).strip()
        return {name: "".join(part.target) for name, part in parts.items()}, said

    return run


@pytest.mark.parametrize(
    ("train", "other", "part"),
    [
        ("train", "valid", "val"),
        ("Training", "Testing", "test"),
        ("training_set", "test_set", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
        ("Train Data", "DEV", "val"),
        ("trainset", "testImages", "test"),
        ("1-train", "2-Validation", "val"),
        ("train/train", "test1/test1", "test"),
        ("train/images", "val/images", "val"),
        ("archive/xray/train", "archive/xray/test", "test"),
        ("trainval", "PublicTest", "test"),
    ],
)
def test_parts_are_known_by_their_words(load, train, other, part):
    tree = f"{train}/a/1.png|{train}/b/1.png|{other}/b/1.png"
    assert load(tree) == ({"train": "ab", part: "b"}, "")


@pytest.mark.parametrize(
    ("tree", "labels"),
    [
        ("train/old/1.png|car/1.png", "cartrain"),
        ("bullet_train/x/1.png|test_tube/x/1.png|cat/x/1.png", "bullet_traincattest_tube"),
        ("train/a/1.png|train/b/1.png", "ab"),
        ("d/d/a/1.png|d/d/b/1.png", "ab"),
    ],
)
def test_a_train_may_be_a_class(load, tree, labels):
    assert load(tree, "d" if tree.startswith("d/") else "") == ({"train": labels}, "")


@pytest.mark.parametrize(
    "extra",
    [
        "test/1.png",
        "test/unknown/1.png",
        "test/test/1.png",
        "test1/1.png|test2/1.png",
        "seg_pred/1.png",
        "unlabeled/1.png",
        "Meta/1.png",
        "train_masks/a/1.png",
        "test/1.png|test/metadata.csv=file_name;1.png",
        "test/1.png|test.csv=id,label;1,-1",
        "test/1.png|test/2.png|test.csv=id,sex;1,f;2,m",
        "test_old/a/1.png|test_old/b/1.png",
        "backup_test/a/1.png",
        "test2/a/1.png",
        "test_2019/1.png|test_2019/metadata.csv=file_name,label;1.png,a",
        "test2.csv=file,label;val/a/1.png,a",
        "test.txt=all went well",
        "test.csv=x|test.txt=x",
    ],
)
def test_what_has_no_labels_is_left_out_by_name(load, extra, tmp_path):
    parts, said = load(f"train/a/1.png|train/b/1.png|val/a/1.png|{extra}")
    assert parts == {"train": "ab", "val": "a"}
    assert (
        f"of the entries in {tmp_path}:" in said
        and extra.partition("/")[0].partition("=")[0] in said
    )


def test_two_of_many_classes_may_be_named_as_parts(load):
    tree = "a/1.png|b/1.png|c/1.png|eval/1.png|training/1.png"
    assert load(tree) == ({"train": "abcevaltraining"}, "")


@pytest.mark.parametrize(
    "layout",
    [
        "{label}/train/{n}.png {label}/test/{n}.png",
        "{label}/{n}.png {label}/day1/Testing/{n}.png",
        "{label}/{n}.png test/{label}/{n}.png",
        "{label}/{n}.png test_images/{label}/{n}.png",
        "{label}_train/{n}.png {label}_test/{n}.png",
        "{label}/{n}.png test-{label}/{n}.png",
        "train/{label}/{n}.png train/{label}/test/{n}.png",
        "pets/{label}/{n}.png pets/{label}/test/{n}.png",
    ],
)
@pytest.mark.parametrize("options", [{}, {"label_pattern": r"(\w)\d\.png"}])
def test_images_that_are_set_aside_form_a_part(load, layout, options):
    train, test = layout.split()
    names = [train.format(label=it, n=f"{it}{n}") for it in "xy" for n in (1, 2)]
    names += [test.format(label=it, n=f"{it}3") for it in "xy"]
    assert load("|".join(names), **options) == ({"train": "xxyy", "test": "xy"}, "")


@pytest.mark.parametrize(
    "lists",
    [
        "train.txt=a/1.png a;b/1.png b|test.txt=a/2.png a;b/2.png b",
        "train.txt=a/1.png;b/1.png|test.txt=a/2.png;b/2.png",
        "test.txt=a/2.png;b/2.png",
    ],
)
@pytest.mark.parametrize("folder", ["", "objects/"])
def test_lists_set_aside_the_images_of_class_folders(load, lists, folder):
    images = "|".join(f"{folder}{label}/{n}.png" for label in "ab" for n in (1, 2))
    assert load(f"{images}|{lists}")[0] == {"train": "ab", "test": "ab"}


def test_spellings_are_merged_across_parts(load, tmp_path):
    tree = "train/cat/P1.png|train/dog/P2.png|test/Cat/p1.png"
    assert load(tree)[0] == {"train": "catdog", "test": "cat"}
    assert load_splits(tmp_path, group_pattern=r"(\w\d)")["test"].groups.tolist() == ["P1"]


def test_unlabelled_images_beside_classes(load):
    parts, said = load("a/1.png|b/1.png|unlabeled/1.png")
    assert (parts, "unlabeled/1.png" in said) == ({"train": "ab"}, True)


FLAT = "train/1.png|train/2.png|test/1.png"


@pytest.mark.parametrize(
    "tables",
    [
        "train/metadata.csv=file_name,label;1.png,a;2.png,b|test/metadata.csv=file_name,label;1.png,b",
        'train/metadata.jsonl={"file_name":"1.png","label":"a"};{"file_name":"2.png","label":"b"}'
        '|test/metadata.jsonl={"file_name":"1.png","label":"b"}',
        "metadata.csv=file_name,label;train/1.png,a;train/2.png,b;test/1.png,b",
        "train/_classes.csv=filename, a, b;1.png, 1, 0;2.png, 0, 1"
        "|test/_classes.csv=filename, a, b;1.png, 0, 1",
        "train.csv=id,label;1,a;2,b|test.csv=id,label;1,b|sample_submission.csv=id,label;1,a",
        "train.txt=train/1.png a;train/2.png b|test.txt=test/1.png b",
    ],
)
def test_parts_with_tables(load, tables, tmp_path):
    assert load(f"{FLAT}|{tables}") == ({"train": "ab", "test": "b"}, "")
    assert relative(load_splits(tmp_path)["test"].data, tmp_path) == ["test/1.png"]


def test_lists_that_share_a_folder(load):
    tree = "img/1.png|img/2.png|img/3.png|train.txt=1.png a;2.png b|val.txt=3.png a"
    assert load(tree) == ({"train": "ab", "val": "a"}, "")


def test_roboflow_marks_images_without_a_class(load):
    rows = "filename, Unlabeled, a;1.png, 1, 0;2.png, 0, 1"
    parts, said = load(f"1.png|2.png|3.png|_classes.csv={rows}")
    assert parts == {"train": "a"} and "1.png" in said and "3.png" in said


@pytest.mark.parametrize(
    ("table", "labels", "message"),
    [
        ("file_name,label;a/1.png,0;a/2.png,0;b/1.png,1", "aab", ""),
        ("file_name,label;a/1.png,x;a/2.png,y;b/1.png,x", "xyx", "not from the names"),
        ("file_name,text;a/1.png,x;a/2.png,y;b/1.png,z", "aab", ""),
        ("camera,lens;old,long", "aab", "metadata.csv (not images)"),
    ],
)
def test_class_folders_with_a_table(load, table, labels, message):
    parts, said = load(f"a/1.png|a/2.png|b/1.png|metadata.csv={table}")
    assert parts == {"train": labels}
    assert message in said and bool(said) == bool(message)


@pytest.mark.parametrize("name", ["metadata.csv", "labels.csv"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("label;p/1.png,a;p/2.png,b;q/3.png,", "line 4"),
        ("label;p/1.png,a;p/2.png,b;q/3.png,a;q/4.png,a", "q/4.png"),
        ("shade;p/1.png,a;p/2.png,b;q/3.png,a", "--label-column"),
    ],
)
def test_a_faulty_table_never_gives_way_to_the_folders(load, name, rows, message):
    tree = f"p/1.png|p/2.png|q/3.png|{name}=file_name,{rows}"
    with pytest.raises((ValueError, FileNotFoundError), match=f"{message}.*--label-pattern"):
        load(tree)
    assert load(tree, label_pattern="^([^/]+)/")[0] == {"train": "ppq"}


@pytest.mark.parametrize("names", ["images labels.csv", "train train_v2.csv", "train metadata.csv"])
def test_a_table_of_labels_above_the_folders_is_used(load, names):
    top, name = names.split()
    assert load(f"{top}/p/1.png|{top}/q/2.png|{name}=id,label;1,a;2,a")[0] == {"train": "aa"}


def test_class_folders_take_their_groups_from_a_table(load, tmp_path):
    tree = "a/1.png|b/2.png|metadata.csv=file_name,group;a/1.png,p;b/2.png,q"
    assert load(tree)[0] == {"train": "ab"}
    assert load_splits(tmp_path)["train"].groups.tolist() == ["p", "q"]


def test_other_files_beside_class_folders_do_not_stop_them(load):
    parts, said = load("a/1.png|b/1.png|train.txt=x|train.csv=x|test.txt=x")
    assert (parts, "test.txt, train.csv, train.txt" in said) == ({"train": "ab"}, True)


def test_a_named_column_finds_the_only_table(load):
    assert load("x/1.png|y/2.png|t.csv=id,p,q;1,a,c;2,b,d", label_column="q")[0] == {"train": "cd"}


def test_patterns_are_searched_below_each_part(load):
    tree = "train/train/a.1.png|train/train/b.1.png|val/a.1.png|test1/1.png"
    parts, said = load(tree, label_pattern=r"^([ab])\.")
    assert (parts, "test1" in said) == ({"train": "ab", "val": "a"}, True)


@pytest.mark.parametrize(
    ("column", "cells", "options"),
    [
        ("split", "train train test", {}),
        ("data set", "Training Training PrivateTest", {}),
        ("group", "TRAIN TRAIN TEST", {}),
        ("is_training_image", "1 1 0", {}),
        ("is_test", "False False True", {}),
        ("holdout", "0 0 1", {"split_column": "holdout"}),
    ],
)
def test_a_split_column(load, column, cells, options):
    rows = [f"{i}.png,{'aba'[i]},{cell}" for i, cell in enumerate(cells.split())]
    tree = f"0.png|1.png|2.png|t.csv=id,kind,{column};{';'.join(rows)}"
    assert load(tree, "t.csv", **options) == ({"train": "ab", "test": "a"}, "")


@pytest.mark.parametrize("label", ["", "-1"])
def test_a_tables_part_without_labels(load, label):
    tree = f"1.png|2.png|3.png|t.csv=id,label,split;1,a,train;2,a,val;3,{label},test"
    parts, said = load(tree, "t.csv")
    assert (parts, "without labels" in said) == ({"train": "a", "val": "a"}, True)


def test_a_class_that_training_lacks_is_named(load):
    assert (
        "train split lacks: c" in load("train/a/1.png|train/b/1.png|test/a/1.png|test/c/1.png")[1]
    )


def test_an_argument_without_effect_is_an_error(load):
    with pytest.raises(ValueError, match="no effect.*--group-column"):
        load("a/1.png|b/1.png", group_column="patient")


@pytest.mark.parametrize(
    ("tree", "source", "message"),
    [
        (FLAT, "", "--label-pattern"),
        (f"{FLAT}|kinds.csv=id,label;1,a", "", "kinds.csv"),
        ("train_1/a/1.png|train_2/a/1.png|test/a/1.png", "", "train_1, train_2"),
        (f"{FLAT}|train.csv=x|train.txt=x", "", "train.csv, train.txt"),
        ("val/a/1.png|test/a/1.png", "", "no train split"),
        (f"{FLAT}|train.csv=id,label;1,a|test.csv=id,label;9,a", "", "no image '9'"),
        ("t.xlsx", "t.xlsx", "save it as CSV"),
        ("t.npz", "t.npz", "cannot be read"),
    ],
)
def test_questions(load, tree, source, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load(tree, source)


X, Y = np.arange(36, dtype=np.uint8).reshape(4, 3, 3), np.array([0, 1, 1, 0])


@pytest.mark.parametrize("names", ["{}_images {}_labels", "x_{} y_{}"])
@pytest.mark.parametrize("y", [Y, Y[:, None], np.eye(2)[Y]])
def test_arrays(tmp_path, names, y):
    arrays = {}
    for part, count in ("test", 2), ("train", 4), ("val", 3):
        arrays |= dict(zip(names.format(part, part).split(), (X[:count], y[:count]), strict=True))
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    parts = load_splits(tmp_path / "a.npz")
    assert [(name, part.target.tolist()) for name, part in parts.items()] == [
        ("train", [0, 1, 1, 0]),
        ("val", [0, 1, 1]),
        ("test", [0, 1]),
    ]
    assert np.array_equal(parts["val"].data, X[:3])
    assert len(load_splits(tmp_path / "a.npz", max_per_class=1)["train"].data) == 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "y": Y.astype(object)}, "pickles are never loaded"),
        ({"x": X, "y": np.full((4, 3), 2)}, "only 0 and 1"),
        ({"x": X, "y": Y[:3]}, "there are 4 images"),
        ({"x": X, "y": [0, 1, np.nan, 0]}, "missing"),
        ({"x": np.ones((4, 5, 5, 5)), "y": Y}, "volumes"),
        ({"x": Y, "y": Y}, "must be numbers of shape"),
        ({"x": X, "y": Y, "labels": 1 - Y}, "both y and labels"),
        ({"arr_0": X, "arr_1": Y}, "it has arr_0, arr_1"),
    ],
)
def test_bad_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load_splits(tmp_path / "a.npz")


def test_arrays_that_are_not_used_are_named(tmp_path, notes):
    np.savez(tmp_path / "a.npz", images=X, labels=[b"a", b"b", b"a", b"b"], x_test=X)
    assert load_splits(tmp_path / "a.npz")["train"].target.tolist() == [*"abab"]
    assert "x_test" in notes()


def test_pooling_keeps_groups():
    parts = [Labelled(X[:2], Y[:2], np.array(["p", "q"])), Labelled(X[:1], Y[:1], np.array(["p"]))]
    groups = joined([*parts, Labelled(X[:2], Y[:2], None)]).groups
    assert (groups[:3].tolist(), len(set(groups))) == (["p", "q", "p"], 4)
    assert joined([Labelled(X, Y, None), Labelled(X, Y, None)]).groups is None


def test_a_command_begins_with_what_it_understood(folder, tmp_path, capsys):
    paths = sorted(folder.glob("*/*"))
    rows = [
        f"{path},{path.parent.name},{i % 4},{('train', 'val', 'test')[i % 3]}"
        for i, path in enumerate(paths)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["file,kind,group,set", *rows, rows[0]]))
    words = ["compare", str(tmp_path / "t.csv"), "--models", "pixels-softmax", "--jobs", "1"]
    assert main([*words, "--cv", "5"]) == 0
    out, err = capsys.readouterr()
    first, second, third = err.splitlines()[:3]
    assert "train 12, val 12, test 12; classes: 3 (flat, slanted, upright); groups: 4" in first
    assert "8-bit" in first
    assert "files in 'file', labels in 'kind', groups in 'group', splits in 'set'" in second
    assert "the splits are pooled" in second
    assert "Left out 1" in third
    assert "4 folds of 36 images" in out  # no more folds than groups


def test_a_tables_labels_mean_the_same_in_every_part(load):
    tree = "train/1/1.png|train/2/2.png|test/3.png|test/4.png|train.csv=file,label;1.png,2;2.png,1"
    parts, said = load(f"{tree}|test.csv=file,label;3.png,2;4.png,1")
    assert (parts, said) == ({"train": "12", "test": "12"}, "")


def test_folders_of_a_scored_part_yield_to_the_train_parts_table(load):
    tree = "train/1.png|train/2.png|val/a/3.png|val/b/4.png|train.csv=file,label;1.png,b;2.png,a"
    assert load(f"{tree}|val.csv=file,label;3.png,b;4.png,a")[0] == {"train": "ba", "val": "ba"}


def test_a_list_takes_its_images_out_of_the_class_folders(load):
    tree = "train/a/1.png|train/a/2.png|train/b/3.png|train/b/4.png"
    parts, said = load(f"{tree}|train.txt=a/1.png 0;b/3.png 1|val.txt=a/2.png 0;b/4.png 1")
    assert (parts, "b/4.png (in the val split)" in said) == ({"train": "ab", "val": "ab"}, True)


@pytest.mark.parametrize("below", ["{}", "data/{}", "{}/images"])
def test_one_table_above_the_parts(load, below):
    one, two = f"{below.format('train')}/1.png", f"{below.format('test')}/1.png"
    tree = f"{one}|{two}|metadata.csv=file_name,label;{one},a;{two},b;{one[:-5]}2.png,b"
    assert load(f"{tree}|{one[:-5]}2.png") == ({"train": "ab", "test": "b"}, "")


@pytest.mark.parametrize(
    ("tree", "source", "message"),
    [
        ("1.png|2.png|train.txt=1.png a;2.png b|val.txt=2.png b", "", "2.png .in the val split"),
        (
            "1.png|2.png|3.png|t.csv=id,label,split;1,a,train;2,a,PublicTest;3,a,PrivateTest",
            "t.csv",
            "PrivateTest, PublicTest.*one test split",
        ),
    ],
)
def test_nothing_is_passed_over_or_merged_without_a_word(load, tree, source, message):
    assert re.search(message, load(tree, source)[1])


def test_a_named_column_finds_the_table_above_the_images(load):
    tree = "images/p/1.png|images/q/2.png|t.csv=id,kind;1,a;2,b"
    assert load(tree, label_column="kind") == ({"train": "ab"}, "")


def test_a_row_that_two_parts_have_is_used_once(load):
    tree = "1.png|2.png|t.csv=file,label,split;1,a,train;2,a,test;1,a,test"
    parts, said = load(tree, "t.csv")
    assert (parts, "repeated from another split" in said) == ({"train": "a", "test": "a"}, True)


def test_a_test_table_of_zeros_is_a_sample_submission(load):
    files, rows = "|".join(f"test/{i}.png" for i in range(10)), ",0;".join("0123456789")
    tree = f"train/a.png|train/b.png|train.csv=id,label;a,0;b,1|{files}|test.csv=id,label;{rows},0"
    parts, said = load(tree)
    assert (parts, "only placeholders" in said) == ({"train": "01"}, True)


@pytest.mark.parametrize(
    ("tree", "parts", "message"),
    [
        ("a/1.png|b/1.png|unlabeled_images/1.png", {"train": "ab"}, "unlabeled_images/1.png"),
        ("a/1.png|b/1.png|predict/1.png", {"train": "ab"}, "predict/1.png (unlabelled)"),
        ("train/a/1.png|test/a/1.png|x.png", {"train": "a", "test": "a"}, "x.png (in no split)"),
        (
            "CT_train/a/1.png|CT_train/b/1.png|MR_test/a/1.png|MR_test/b/1.png|misc/1.png",
            {"train": "ab", "test": "ab"},
            "misc",
        ),
    ],
)
def test_parts_among_other_folders(load, tree, parts, message):
    found, said = load(tree)
    assert (found, message in said) == (parts, True)


def test_a_rows_part_tells_its_folder(load):
    tree = "training/1.png|testing/1.png|t.csv=id,label,split;1,a,train;1,a,test"
    assert load(tree, "t.csv") == ({"train": "a", "test": "a"}, "")


PREDICTED = "path,label,confidence,label_2,confidence_2,note,familiarity;test/b/1.png,a,0.9,b,0.1,,"


@pytest.mark.parametrize(
    ("tree", "tested"),
    [("test/b/1.png", "b"), ("test/a/2.png|test/b/1.png", "ab"), ("test/1.png", None)],
)
def test_predictions_beside_a_part_are_not_its_labels(load, tree, tested):
    parts, said = load(f"train/a/1.png|train/b/1.png|{tree}|test.csv={PREDICTED}")
    assert (parts.get("test"), "test.csv holds a model's predictions" in said) == (tested, True)


@pytest.mark.parametrize(
    "text",
    [
        '"path","label","confidence","note"\r\n"1.png","a","0.900",""',
        "\ufeffpath;label;confidence;note\r\n1.png;a;0,9;",
        ",path,label,confidence,note\n0,1.png,a,,",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_predictions_are_labels_only_if_their_column_is_named(tmp_path, text, encoding):
    touch(tmp_path, "1.png")
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    with pytest.raises(ValueError, match="predictions.*--label-column"):
        load_splits(tmp_path / "t.csv")
    assert load_image_table(tmp_path / "t.csv", label_column="label").target.tolist() == ["a"]


def test_predictions_that_lost_their_notes_are_still_predictions(load):
    with pytest.raises(ValueError, match="predictions"):
        load("1.png|2.png|t.csv=path,label,confidence;1.png,a,0.9;2.png,b,0.7", "t.csv")


def test_a_persons_confidence_makes_no_predictions(load):
    tree = "1.png|2.png|t.csv=path,label,confidence,note;1.png,a,1,;2.png,b,4,blurred"
    assert load(tree, "t.csv") == ({"train": "ab"}, "")


@pytest.mark.parametrize(
    "error",
    ["#N/B", "#I/T", "#Н/Д", "#N/D!", "#YOK", "#¡REF!", "#¿NOMBRE?", "#¡DIV/0!", "Err:502"],  # noqa: RUF001
)
def test_a_spreadsheets_errors_are_missing_labels_in_any_language(tmp_path, error):
    touch(tmp_path, "1.png", "2.png")
    (tmp_path / "t.csv").write_text(f"file,label\n1.png,a\n2.png,{error}", "utf-8")
    with pytest.raises(ValueError, match="line 3: the label is empty or missing"):
        load_splits(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "tree",
    [
        "a/train_1.png|b/train_2.png|b/test_1.png",
        "a/a_train/1.png|b/b_train/1.png|b/b_test/1.png",
        "a_train.png|b_train.png|b_test.png|labels.csv=file,label;a_train,a;b_train,b;b_test,b",
        "images/a/1.png|images/b/2.png|images/b/3.png|meta/test.txt=b/3|meta/train.txt=a/1;b/2",
        "images/a/1.png|images/b/2.png|images/b/3.png|test.txt=b/3.png",
        "a/1.png|b/2.png|b/3.png|splits/test.txt=b/3.png",
    ],
)
def test_names_and_lists_nearby_set_images_aside(load, tree):
    assert load(tree)[0] == {"train": "ab", "test": "b"}


@pytest.mark.parametrize(
    "tree",
    [
        "a/1.png|a/2.png|b/train.png|b/test.png",
        "a/train_1.png|a/train_2.png|b/test_1.png|b/test_2.png",
        "train/a/train_1.png|train/a/test_1.png|train/b/train_2.png|train/b/test_2.png",
        "a/1.png|a/2.png|b/3.png|b/4.png|splits/test1.txt=a/1.png|splits/test2.txt=b/3.png",
        "a/1.png|a/2.png|b/3.png|b/4.png|unsorted/5.png",
    ],
)
def test_stray_names_and_numbered_lists_make_no_part_or_class(load, tree):
    assert load(tree)[0] == {"train": "aabb"}


def test_one_patient_for_each_class_gives_no_score(load):
    tree = "1.png|2.png|3.png|4.png|t.csv=file,label,patient;1,a,P1;2,a,P1;3,b,P2;4,b,P2"
    with pytest.raises(ValueError, match=r"single 'patient'.*--no-groups"):
        load(tree, "t.csv")
    assert load(tree, "t.csv", groups=False)[0] == {"train": "aabb"}
