import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

import skvision as sv
from skvision.cli import main
from skvision.datasets import load_image_folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def split(folder, tmp_path):
    for index, path in enumerate(sorted(folder.glob("*/*"))):
        label = {"flat": "=1+1", "slanted": "[red]x\x1b[2J"}.get(path.parent.name, "upright")
        target = tmp_path / "data" / ("train" if index % 3 else "val") / label
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    return tmp_path / "data"


@pytest.mark.slow
def test_compare_uses_the_split_unless_told_otherwise(run, split, tmp_path):
    page = "--report", "r.html", "--train-sizes", "6,1.0"
    for options, expected in [
        ([split], (1, 12)),
        ([split, "--cv", 3, "--cache", "cache"], (3, 36)),
        ([split / "val", "--test", split / "train", *page], (1, 24)),
    ]:
        status, out, _ = run(
            "compare",
            "--models",
            "polar,pixels-svm",
            "--set",
            "alpha=0.01",
            "--jobs",
            1,
            "--json",
            "r.json",
            *options,
        )
        found = json.loads((tmp_path / "r.json").read_text())
        assert (status, found["n_splits"], len(found["paths"])) == (0, *expected)
        assert re.search(rf"polar +{found['models']['polar']['balanced_accuracy']:.1%}", out)
    assert "<h1>" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_compare_on_digits_and_on_a_table_with_groups(run, folder, tmp_path):
    quick = "--models", "polar", "--set", "alpha=0.01", "--jobs", 1
    assert "1,797 images" in run("compare", *quick, "--quiet")[1]
    rows = [
        f"{path.stem};{path.parent.name};{i % 2}"
        for i, path in enumerate(sorted(folder.glob("*/*")))
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["id;label;group", *rows]))
    _, out, err = run("compare", "labels.csv", "--images", folder, *quick)
    assert ", on 2 folds of " in out
    assert "skvision: note: The data allows only 2 folds" in err


@pytest.mark.slow
def test_train_predict_evaluate_describe(run, split, tmp_path):
    status, out, _ = run(
        "train",
        split,
        "--model",
        "bovw",
        "--set",
        "n_words=7",
        "--grid",
        "bin_sizes=(2,4),3",
        "--set",
        "tfidf=true",
        "--set",
        "alpha=0.01",
        "--jobs",
        1,
        "-o",
        "m.skv",
    )
    assert (status, "Chose features__descriptor__bin_sizes" in out, "accuracy 100.0%" in out) == (
        0,
        True,
        True,
    )
    features = sv.load(tmp_path / "m.skv")["features"]
    assert (features.n_words_, features.tfidf, features.memory) == (7, True, None)

    (split / "val/upright/bad.png").write_text("text")
    status, out, err = run("predict", "m.skv", split / "val", "--top", 2, "--csv", "p.csv")
    assert (status, len(out.splitlines()), "bad.png" in err) == (1, 12, True)
    assert "\t[red]x\\x1b[2J\t" in out
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert (rows[0]["label"], rows[-2]["label"], rows[-1]["label"]) == ("'=1+1", "upright", "")
    assert float(rows[0]["confidence"]) > float(rows[0]["confidence_2"])
    assert "\tuncertain\t" in run("predict", "m.skv", split / "val/=1+1", "--min-confidence", 1)[1]
    assert run("predict", "m.skv", "none.png")[0] == 1

    status, out, _ = run("check", split)
    assert (status, "Unreadable files: 1" in out, "\x1b" in out) == (1, True, False)
    (split / "val/upright").rename(split / "val/new")
    out = run("evaluate", "m.skv", split, "--skip-bad")[1]
    assert "count as wrong: new" in out
    assert re.search(r"\n=1\+1 +100.0% +\d+\.\d% +4\n(.*\n)*new +0.0% +- +4\n", out)
    assert "new predicted as upright: 4 of 4" in out
    assert re.search(r"0.00 +66.7% +12 +0 \(0%\)", out)
    assert "n_words: 7" in run("describe", "m.skv")[1]


@pytest.mark.slow
def test_learned_features_are_calibrated_on_images_that_they_never_saw(run, folder, tmp_path):
    assert (
        run(
            "train",
            folder,
            "--model",
            "cnn-features",
            "--set",
            "features__max_iter=1",
            "--set",
            "width=2",
            "--jobs",
            1,
            "-o",
            "m.skv",
        )[0]
        == 0
    )
    assert isinstance(
        sv.load(tmp_path / "m.skv")["classifier"].estimator_["features"], sv.CNNClassifier
    )
    assert "receptive field" in run("describe", "m.skv")[1]


def test_set_memory_reaches_the_encoder(run, folder, tmp_path):
    settings = "--set", "memory=kept", "--set", "n_words=2", "--duplicates", "ignore"
    assert run("compare", folder, "--models", "bovw", "--cv", 2, "--jobs", 1, *settings)[0] == 0
    assert list((tmp_path / "kept").rglob("output.pkl"))


def test_a_familiarity_that_no_image_can_miss_is_refused(run, folder):
    quick = "--set", "alpha=0.01", "--jobs", 1
    run("train", folder, "--model", "polar", *quick, "--duplicates", "ignore", "-o", "m.skv")
    status, out, err = run("predict", "m.skv", folder, "--min-familiarity", 0.01)
    assert (status, out, "can withhold nothing" in err) == (1, "", True)


def test_a_model_without_probabilities(run, folder):
    sv.save(sv.make_recipe("pixels-svm").fit(*load_image_folder(folder, return_X_y=True)), "m.skv")
    assert run("predict", "m.skv", folder / "flat")[1].count("\tflat\t\n") == 12
    assert "min. confidence" not in run("evaluate", "m.skv", folder)[1]
    assert (
        "needs a model with probabilities"
        in run("predict", "m.skv", folder, "--min-confidence", 0.5)[2]
    )
    assert "The model knows flat" in run("evaluate", "m.skv", "digits")[2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare nowhere", "no file or folder"),
        ("compare --models hog", "no recipe 'hog'"),
        ("compare --cv two", "--cv"),
        ("compare --cv 2 --test x", "not allowed"),
        ("compare --json no/r.json", "no folder no"),
        ("compare --report .", "is a folder"),
        ("compare --jobs 0", "n_jobs"),
        ("train digits --model bovw -o m --set words=3", "no parameter 'words'.*n_words"),
        ("train digits --model bovw -o m --set n_jobs=3", "could mean"),
        ("train digits --model bovw -o m --set n_words", "name=value"),
        ("train digits --model bovw -o m --set n_words=many", "n_words must be"),
        ("predict none.skv .", "no model file"),
        ("", "COMMAND"),
    ],
)
def test_an_error_is_one_line(run, line, message):
    status, out, err = run(*line.split())
    lines = [line for line in err.splitlines() if not line.startswith("skvision: read: ")]
    assert (status != 0, out, len(lines)) == (True, "", 1)
    assert re.search(message, err)


@pytest.mark.slow
def test_progress_bars_show_in_a_terminal(folder):
    command = [
        sys.executable,
        "-m",
        "skvision",
        "compare",
        folder,
        "--models",
        "mlp",
        "--set",
        "max_iter=5",
        "--cv",
        "2",
        "--jobs",
        "1",
    ]
    done = subprocess.run(
        command,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "━" in done.stderr
    assert done.stdout.startswith("Only one model was scored: mlp")


@pytest.fixture
def laboratories(folder, tmp_path):
    """Two tables that both name the files 0, 1, ..., and mean other images by them."""
    paths = sorted(folder.glob("*/*"))
    for name, own in ("one", paths[::2]), ("two", paths[::-2]):
        (tmp_path / name).mkdir()
        for number, path in enumerate(own):
            shutil.copy(path, tmp_path / name / f"{number}.png")
        rows = [f"{number}.png,{path.parent.name}" for number, path in enumerate(own)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["file,label", *rows]))
    return "one.csv", "--images", "one", "--test", "two.csv"


@pytest.mark.parametrize("command", ["compare", "check"])
def test_a_test_table_does_not_relabel_the_training_files(run, laboratories, command):
    status, out, err = run(command, *laboratories)
    assert (status, out) == (1, "")
    assert "different labels" in err
    assert "--test-images" in err


def test_a_test_table_may_have_its_own_folder(run, laboratories, tmp_path):
    flags = "--test-images", "two", "--models", "pixels-softmax", "--json", "r.json"
    assert run("compare", *laboratories, *flags)[0] == 0
    result = json.loads((tmp_path / "r.json").read_text())
    tested = [
        f"{os.path.relpath(p)},{y}" for p, y in zip(result["paths"], result["y_true"], strict=True)
    ]
    rows = (tmp_path / "two.csv").read_text().splitlines()[1:]
    assert tested == [f"two{os.sep}{row}" for row in rows]
    assert "--test, which is missing" in run("check", *laboratories[:3], *flags[:2])[2]


def test_one_file_with_two_labels_is_only_warned_of(run, laboratories, tmp_path):
    (tmp_path / "two.csv").write_text("file,label\n0.png,slanted\n1.png,flat")
    status, _, err = run("check", *laboratories)
    assert status == 0
    assert re.search(r"warning: --test lists training files.*0\.png", err)


def test_masks_beside_new_images_are_passed_over_by_extension(run, folder, tmp_path):
    X, y = load_image_folder(folder, return_X_y=True)
    sv.save(sv.make_recipe("pixels-softmax").fit(X, y), tmp_path / "m.skv")
    (tmp_path / "new").mkdir()
    for name in "1.BMP", "1.png":
        Image.open(X[0]).save(tmp_path / "new" / name)
    _, out, _ = run("predict", "m.skv", "new", "--extension", "bmp")
    assert [line.split("\t")[:2] for line in out.splitlines()] == [[f"new{os.sep}1.BMP", y[0]]]
    _, out, _ = run("export", "m.skv", "-o", "m.onnx", "--check", "new", "--extension", "bmp")
    assert "on 1 image:" in out
    assert "no jpg images" in run("predict", "m.skv", "new", "--extension", "jpg")[2]


def test_a_size_may_be_set_as_height_by_width(folder, tmp_path):
    path, flags = str(tmp_path / "model.skv"), ["--set", "size=4x8", "--jobs", "1"]
    flags += ["--set", "alpha=0.01"]
    assert main(["train", str(folder), "--model", "pixels-softmax", "-o", path, *flags]) == 0
    assert sv.load(path)[0].image_shape_[:2] == (4, 8)


def test_a_warning_is_printed_once(folder, tmp_path, capsys):
    folder = shutil.copytree(folder, tmp_path / "photos")
    for path in sorted((folder / "flat").iterdir())[3:]:
        path.unlink()
    assert main(["compare", str(folder), "--models", "pixels-softmax,polar", "--jobs", "1"]) == 0
    assert "".join(capsys.readouterr()).count("fewer images than the 5 folds") == 1
