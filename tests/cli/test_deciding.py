"""Training for a recall, and what the commands do with the predictions."""

import csv
import os
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import FixedThresholdClassifier

import skvision as sv
from skvision.cli import main
from skvision.datasets import load_image_folder
from skvision.inference import Prediction, Review, Sorter, predict_files

pytestmark = pytest.mark.filterwarnings("default::UserWarning")
AS_IT_IS = "--model pixels-softmax --duplicates ignore --jobs 1 --quiet"
QUICK = f"{AS_IT_IS} --set alpha=0.01"


def put(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """One image in five has a crack, which only makes it a little brighter."""
    root, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for part, index in np.ndindex(2, 150):
        label = "good" if index % 5 else "crack"
        pixels = rng.normal(120 + 10 * (label == "crack"), 30, (6, 6))
        put(root / ("old", "new")[part] / label / f"{index}.png", pixels)
    with warnings.catch_warnings():
        line = f"train {root}/old {QUICK} --no-cache --positive crack --recall 0.95 -o {root}/m.skv"
        assert main(line.split()) == 0
    return root


@pytest.fixture
def run(parts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(parts, tmp_path / "here"))
    capsys.readouterr()
    return lambda line: (main(line.split()), *capsys.readouterr())


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.slow
def test_train_says_what_to_expect_and_the_file_keeps_the_threshold(run):
    _, out, _ = run(f"train old {QUICK} --positive crack --recall 0.9 --test new -o m.skv")
    model = sv.load("m.skv")
    point = model["classifier"].operating_point_
    assert f"expect a recall of {point.recall:.1%} ({point.recall_interval[0]:.1%} to" in out
    assert "expect an accuracy" not in out
    assert re.search(r"On the test part.*Detecting crack: \d+ missed of 30", out, re.DOTALL)
    assert f"the threshold, {model.threshold_:.4g}" in run("describe m.skv")[1]
    assert model.familiarity(["new/good/1.png"]).shape == (1,)


@pytest.mark.slow
def test_a_named_recipe_gets_the_score_of_its_folds(run):
    out = run(f"train old {AS_IT_IS} -o m.skv")[1]
    X, y = load_image_folder("old", return_X_y=True)
    expected = sv.compare(["pixels-softmax"], X, y, duplicates="ignore", n_jobs=1)
    assert f"expect an accuracy of about {expected['pixels-softmax'].accuracy:.1%}" in out
    assert " to " not in out.split("expect an accuracy")[1].splitlines()[0]  # the table has it


@pytest.mark.slow
def test_the_command_after_ranking_by_specificity_sets_that_threshold(run):
    line = "compare old --models pixels-softmax --positive crack --scoring specificity --no-cache"
    (command,) = re.findall(r"  skvision (train .*)", run(f"{line} --jobs 1")[1])
    assert "--no-cache" in command
    assert run(f"{command} --jobs 1")[0] == 0
    assert sv.load("model.skv")["classifier"].recall == 0.95


@pytest.mark.parametrize("model", ["--model polar", "--set recipes=['polar']"])
def test_too_few_positives_are_refused_before_any_fit(run, model):
    status, _, err = run(f"train old {model} --positive crack --recall 0.99 -o other.skv")
    assert (status, "needs at least 99" in err, "fold" in err) == (1, True, False)


def test_evaluate_counts_misses_and_false_alarms_and_writes_each_result(run):
    X, y = load_image_folder("new", return_X_y=True)
    said = sv.load("m.skv").predict(X)
    misses, alarms = np.sum((y == "crack") & (said != y)), np.sum((y == "good") & (said != y))
    _, out, err = run("evaluate m.skv new --csv each.csv")
    assert f"{misses} missed of 30, and {alarms} false positives of 120" in out
    assert "trained on" not in err
    rows = rows_of("each.csv")
    assert [(it["path"], it["label"], it["prediction"]) for it in rows] == list(
        zip(X, y, said, strict=True)
    )
    assert [it["outcome"] for it in rows].count("false alarm") == alarms
    assert "Detecting good" in run("evaluate m.skv new --positive good")[1]


def test_evaluate_leaves_training_images_out_of_its_first_score(run):
    alone = run("evaluate m.skv new")[1].splitlines()
    for index in 1, 2, 3:
        Image.open(f"old/good/{index}.png").save(f"new/good/renamed{index}.bmp")
    mixed = run("evaluate m.skv new --csv each.csv")[1].splitlines()
    assert mixed[:2] + mixed[4:] == alone
    assert "leaves out 3" in mixed[2]
    assert "153 images" in mixed[3]
    seen = [it["path"] for it in rows_of("each.csv") if it["seen_in_training"] == "yes"]
    assert [Path(it).stem for it in seen] == ["renamed1", "renamed2", "renamed3"]
    assert "no score for new images" in run("evaluate m.skv old")[1].splitlines()[0]


def test_an_image_on_another_scale_gets_no_label(run):
    Image.fromarray(np.full((6, 6), 3000, np.float32) + np.eye(6, dtype="f")).save("new/raw.tif")
    status, out, err = run("predict m.skv new")
    assert (status, len(out.splitlines()), "Cannot predict new/raw.tif" in err) == (1, 150, True)


def test_scikit_learns_threshold_is_followed_or_refused_by_name(run):
    (X, y), new = load_image_folder("old", return_X_y=True), load_image_folder("new")
    inner = sv.CalibratedClassifier(sv.make_recipe("pixels-softmax"), random_state=0)
    model = FixedThresholdClassifier(inner, threshold=0.05, pos_label="crack").fit(X, y)
    sv.save(model, "fixed.skv")
    said = model.predict(new.data)
    assert np.mean(said != model.estimator_.predict(new.data)) > 0.05
    assert run("predict fixed.skv new --csv p.csv")[0] == 0
    assert [row["label"] for row in rows_of("p.csv")] == said.tolist()
    assert all(row["familiarity"] for row in rows_of("p.csv"))
    assert f"accuracy {np.mean(said == new.target):.1%}," in run("evaluate fixed.skv new")[1]
    assert "Cannot export FixedThresholdClassifier" in run("export fixed.skv -o m.onnx")[2]


def test_the_table_has_the_models_labels_but_for_uncertain_rows(run):
    run("predict m.skv new --top 2 --min-confidence 0.6 --csv p.csv --class-shares crack=0.1")
    rows, model = rows_of("p.csv"), sv.load("m.skv")
    assert ",".join(rows[0]) == "path,label,confidence,label_2,confidence_2,note,familiarity"
    paths = [row["path"] for row in rows]
    probabilities = model.predict_proba(paths, class_shares={"crack": 0.1})
    for row, label, (crack, good) in zip(rows, model.predict(paths), probabilities, strict=True):
        confidence = crack if label == "crack" else good
        assert float(row["confidence"]) == pytest.approx(confidence, abs=6e-4)
        assert (row["label"], row["note"]) == (
            ("", "uncertain") if confidence < 0.6 else (label, "")
        )
        assert {row["label"], row["label_2"]} in ({""}, {"crack", "good"})


@pytest.mark.parametrize(
    "text",
    ["good/2.png\ncrack/5.png\n", "id;image;remark\n7;good/2.png;\n8;crack/5.png;look again\n"],
)
def test_predict_takes_a_table_of_files(run, text):
    Path("list.csv").write_text(text)
    status, out, _ = run("predict m.skv list.csv --images new")
    assert (status, [Path(it.split("\t")[0]).name for it in out.splitlines()]) == (
        0,
        ["2.png", "5.png"],
    )
    os.unlink("new/good/2.png")  # noqa: PTH108
    status, out, err = run("predict m.skv list.csv --images new --csv p.csv")
    assert [bool(row["note"]) for row in rows_of("p.csv")] == [True, False]
    assert (status, len(out.splitlines()), "good/2.png on line" in err) == (1, 1, True)


def test_a_lone_strange_image_gets_no_label_and_a_usual_batch_does(run):
    put("wall.png", np.full((6, 6), 250))
    for sources in "wall.png", "new wall.png":
        _, out, err = run(f"predict m.skv {sources}")
        assert (out.count("\tunfamiliar"), "wall.png\tunfamiliar" in out) == (1, True)
        assert re.search("far from all training images: wall.png.", err)
    assert "unfamiliar" not in run("predict m.skv wall.png --min-familiarity 0")[1]


class Cramped(sv.RawPixels):
    def transform(self, X):
        if any("7" in Path(path).name for path in X):
            raise MemoryError
        return super().transform(X)


def test_an_image_that_is_too_large_spoils_no_other(run):
    X, y = load_image_folder("new", return_X_y=True)
    fits = np.array(["7" not in Path(path).name for path in X])
    model = sv.make_recipe("pixels-softmax").set_params(features=Cramped()).fit(X[fits], y[fits])
    found = list(predict_files(model, X.tolist(), Review()))
    assert [it.path for it in found] == X.tolist()
    assert [it.labels[0] for it in found if not it.error] == model.predict(X[fits]).tolist()
    assert all(it.path in it.error and "memory" in it.error for it in found if it.error)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["", "--link"])
def test_sorted_images_can_be_corrected_and_trained_on(run, link):
    shutil.copy("old/good/2.png", "new/2.png")  # the name of another image
    before = {path: path.read_bytes() for path in Path("new").rglob("*.png")}
    line = f"predict m.skv new --sort sorted {link} --min-confidence 0.2 --csv p.csv"
    assert run(line)[0] == 0
    assert {path: path.read_bytes() for path in Path("new").rglob("*.png")} == before
    expected = {(it["label"] or it["note"], before[Path(it["path"])]) for it in rows_of("p.csv")}
    files = list(Path("sorted").rglob("*.png"))
    assert {(it.parent.name, it.read_bytes()) for it in files} == expected
    assert (len(files), {it.is_symlink() for it in files}) == (151, {bool(link)})

    moved, *waiting = Path("sorted/uncertain").glob("*.png")
    moved.rename("sorted/good/" + moved.name)
    assert "151 were there already" in run(line)[2]
    _, _, err = run(f"train sorted {QUICK} -o again.skv")
    assert f"Left out {len(waiting)} " in err
    assert sv.load("again.skv").classes_.tolist() == ["crack", "good"]
    for path in waiting:
        path.unlink()
    assert "uncertain" not in run("check sorted")[2]


def test_no_label_leads_outside_or_into_anothers_folder(tmp_path, notes):
    labels = ["..", "../up", "/top", "a/b", "a_b", "A_B", ".hidden", "uncertain", "test", "x" * 300]
    put(tmp_path / "1.png", np.zeros((2, 2)))
    sorter = Sorter(tmp_path / "in/sorted", labels)
    assert "folder names" in notes()
    for label in labels:
        sorter.place(Prediction(str(tmp_path / "1.png"), [label], [1.0]))
    sorter.place(Prediction(str(tmp_path / "1.png"), ["a_b"], [0.1], withheld="uncertain"))
    assert (
        len(list(tmp_path.rglob("*.png"))) - 1
        == len(list(tmp_path.glob("in/sorted/*/1.png")))
        == 11
    )
    assert len(list(tmp_path.glob("in/sorted/*"))) == 11
    (tmp_path / "in/sorted/out").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="a file or a link"):
        Sorter(tmp_path / "in/sorted", ["out"])


def test_the_page_shows_the_withheld_and_then_the_least_sure(run):
    put("new/<b>.png", np.full((6, 6), 250))
    run("predict m.skv new --min-familiarity 0.01 --csv p.csv --report r.html")
    page, rows = Path("r.html").read_text(), {it["path"]: it for it in rows_of("p.csv")}
    shown = [
        rows[it.replace("&lt;b&gt;", "<b>")] for it in re.findall('<figure title="(.*)"', page)
    ]
    order = [(not it["note"], float(it["confidence"])) for it in shown]
    assert order == sorted((not it["note"], float(it["confidence"])) for it in rows.values())[:60]
    assert ("<b>.png" in page, shown[0]["note"], "151 images" in page) == (
        False,
        "unfamiliar",
        True,
    )


@pytest.mark.parametrize(("kept", "is_scored"), [(1, False), (120, True)])
def test_a_class_of_one_image_does_not_keep_a_recipe_from_training(run, kept, is_scored):
    for label, count in ("crack", 1), ("good", kept):
        for path in sorted(Path("old", label).iterdir())[count:]:
            path.unlink()
    status, out, err = run(f"train old {QUICK} -o few.skv")
    assert (status, "expect an accuracy" in out, "gets no score" in err) == (
        0,
        is_scored,
        not is_scored,
    )


def test_sorting_beside_or_within_the_source_and_renaming_a_pile(run):
    assert "there already" not in run("predict m.skv new --sort .")[2]
    assert len(list(Path("crack").iterdir())) + len(list(Path("good").iterdir())) == 150
    assert "also a source" in run("predict m.skv new --sort new")[2]
    line = "predict m.skv new --sort new/sorted --min-confidence 0.2"
    assert [len(run(line)[1].splitlines()) for _ in range(2)] == [150, 150]
    Path("new/sorted/uncertain").rename("new/sorted/scratch")
    assert "scratch" in load_image_folder("new/sorted").target_names


def sort(root, labelled, **options):
    """Sort some files as their labels say, and list the result."""
    sorter = Sorter(root, set(labelled.values()), sources=map(str, labelled), **options)
    for path, label in labelled.items():
        sorter.place(Prediction(str(path), [label], [1.0]))
    return sorted(it.relative_to(root).as_posix() for it in root.glob("*/*.png"))


def test_a_link_to_a_file_that_has_changed_is_sorted_again(tmp_path):
    first, second, root = tmp_path / "1.png", tmp_path / "2.png", tmp_path / "sorted"
    for content, label in (b"old", "cat"), (b"new", "dog"), (b"new", "cat"):
        first.write_bytes(content), second.write_bytes(b"same")
        found = sort(root, {first: label, second: label}, links=True)
    assert found == ["cat/2.png", "dog/1.png"]


def test_long_and_reserved_names_and_identical_files_are_sorted_once(tmp_path):
    files = [tmp_path / folder / f"{'猫' * 83}.png" for folder in "abc"]
    for file in files:
        put(file, np.zeros((2, 2)))
    for _ in range(2):
        found = sort(tmp_path / "sorted", dict(zip(files, ["CON", "CON", "aux.1"], strict=True)))
        assert [it.split("/")[0] for it in found] == ["CON_", "CON_", "aux_.1"]


def test_an_image_that_cannot_be_sorted_costs_no_other(run, monkeypatch):
    def copy(source, target):
        if Path(source.name).name == "5.png":
            raise OSError(22, "Invalid argument")
        target.write(source.read())

    monkeypatch.setattr(shutil, "copyfileobj", copy)
    status, _, err = run("predict m.skv new/crack --sort sorted --csv p.csv")
    assert (status, "Cannot sort" in err, len(rows_of("p.csv"))) == (1, True, 30)
    assert len(list(Path("sorted").rglob("*.png"))) == 29


def test_a_positive_class_may_have_a_comma_in_its_name(run, capsys):
    Path("new/crack").rename("new/crack, deep")
    sv.save(
        sv.make_recipe("pixels-softmax").fit(*load_image_folder("new", return_X_y=True)), "c.skv"
    )
    assert main(["evaluate", "c.skv", "new", "--positive", "crack, deep"]) == 0
    assert "Detecting crack, deep: " in capsys.readouterr().out
    assert "not all" in run("evaluate m.skv old --positive crack,good")[2]
