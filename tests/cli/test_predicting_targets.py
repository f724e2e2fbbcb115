"""`predict`, `evaluate` and `explain` for several labels and for a number."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import skvision as sv
from skvision.cli import main
from skvision.inference import CalibratedRegressor, interval_texts, record_training

NAMES = ["rust", "note", "path"]
OLD, NEW = slice(60), slice(60, None)


@pytest.fixture(scope="module")
def leaves(tmp_path_factory):
    """Each label brightens two columns of pixels. The number follows the last two."""
    root, rng = tmp_path_factory.mktemp("leaves"), np.random.default_rng(0)
    Y, ages = rng.integers(2, size=(100, 3)), rng.integers(20, 80, 100)
    bands = np.column_stack([25 * Y, ages]).repeat(2, axis=1)
    X = np.array([str(root / f"{index}.png") for index in range(100)], object)
    for path, row in zip(X, bands, strict=True):
        Image.fromarray((rng.normal(90, 20, (6, 8)) + row).astype(np.uint8)).save(path)
    return X, Y, ages.astype(float)


@pytest.fixture(scope="module")
def models(leaves):
    X, Y, ages = (it[OLD] for it in leaves)

    def pixels(head):
        return make_pipeline(sv.RawPixels(), head)

    labels = sv.CalibratedClassifier(pixels(sv.LinearClassifier(alpha=0.1)), random_state=0)
    number = CalibratedRegressor(pixels(Ridge(10)), random_state=0)
    found = {
        "labels": labels.fit(X, Y, target_names=NAMES),
        "one against rest": OneVsRestClassifier(pixels(LinearSVC(C=0.1))).fit(X, Y),
        "votes": pixels(KNeighborsClassifier(5)).fit(X, Y),
        "number": number.fit(X, ages),
        "ridge": pixels(Ridge(10)).fit(X, ages),
        "neighbours": pixels(KNeighborsRegressor(10, weights="distance")).fit(X, ages),
    }
    labels._training = number._training = record_training(X, None)
    return found


@pytest.fixture
def run(models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, model, *rest):
        sv.save(models[model], "m.skv")
        status = main([command, "m.skv", *map(str, rest), "--jobs", "1"])
        return status, *capsys.readouterr()

    return run


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def write_table(heading, *columns):
    with Path("truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows([heading, *zip(*columns, strict=True)])


def figure(title, text):
    return float(re.search(rf"{title} (-?[\d.]+\d)", text)[1])


@pytest.mark.parametrize("name", ["labels", "one against rest", "votes"])
def test_predict_names_the_models_own_labels(run, models, leaves, name):
    X, names = leaves[0][NEW], NAMES if name == "labels" else ["0", "1", "2"]
    expected = models[name].predict(X)
    status, out, _ = run("predict", name, *X, "--csv", "p.csv")
    printed = [set(line.split("\t")[1::2]) for line in out.splitlines()]
    assert (status, expected.any(axis=1).all()) == (0, False)
    assert printed == [set(np.array(names)[row == 1]) or {"(no labels)"} for row in expected]
    rows = rows_of("p.csv")
    assert [[int(row[it]) for it in names] for row in rows] == expected.tolist()
    if name == "labels":
        written = [[float(row[f"confidence_{it}"]) for it in names] for row in rows]
        np.testing.assert_allclose(written, models[name].predict_proba(X), atol=6e-4)


def test_the_table_of_labels_reads_back_without_its_withheld_rows(run, models, leaves):
    X = leaves[0][NEW]
    Image.new("L", (8, 6), 255).save("wall.png")
    for _ in range(2):  # the second run replaces the first one's table
        status, out, _ = run("predict", "labels", *X, "wall.png", "--csv", "p.csv")
        assert (status, out.splitlines()[-1]) == (0, "wall.png\tunfamiliar")
    table = sv.datasets.load_image_table("p.csv", target="labels", on_error="skip")
    assert (table.target_names.tolist(), table.data.tolist()) == (NAMES, X.tolist())
    np.testing.assert_array_equal(table.target, models["labels"].predict(X))


def test_predict_gives_a_number_with_its_interval(run, models, leaves):
    X, model = leaves[0][NEW], models["number"]
    Image.new("L", (8, 6), 255).save("wall.png")
    out = run("predict", "number", *X, "wall.png", "--csv", "p.csv")[1]
    expected = np.column_stack([model.predict(X), model.predict_interval(X)])
    printed = re.findall(r"\t(\S+)\t90% interval: (\S+) to (\S+)", out)
    np.testing.assert_allclose(np.array(printed, float), expected, atol=0.051)
    *rows, wall = rows_of("p.csv")
    assert [(it["label"], it["interval_low"], it["interval_high"]) for it in rows] == printed
    assert (wall["label"], wall["interval_low"], wall["note"]) == ("", "", "unfamiliar")
    plain = [float(line.split("\t")[1]) for line in run("predict", "ridge", *X)[1].splitlines()]
    np.testing.assert_allclose(plain, models["ridge"].predict(X), atol=1e-4)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ((41.2345, 29.01, 53.459), ["41.2", "29.0", "53.5"]),
        ((512345.6, 0, 1112345.6), ["512346", "0", "1112346"]),
        ((2.5e-6, 1e-6, 4e-6), ["0.00000250", "0.00000100", "0.00000400"]),
        ((2.5e-19, 1e-19, 4e-19), [f"0.{'0' * 18}{it}" for it in (250, 100, 400)]),
        ((-0.0001, -1.0001, 0.9999), ["0.00", "-1.00", "1.00"]),
        ((2020.3712, 0, np.inf), ["2020.37", "", ""]),
    ],
)
def test_the_precision_suits_the_interval(values, texts):
    assert interval_texts(*values) == texts


@pytest.mark.parametrize("name", ["labels", "ridge"])
@pytest.mark.parametrize(
    "flag", ["--sort sorted", "--top 2", "--min-confidence 0.5", "--class-shares rust=0.1"]
)
def test_flags_for_classes_are_refused_before_any_image_is_read(run, name, flag):
    status, out, err = run("predict", name, "missing.png", *flag.split())
    assert (status, out, Path("sorted").exists()) == (1, "", False)
    assert f"error: {flag.split()[0]} needs" in err


@pytest.mark.parametrize("name", ["labels", "one against rest", "number", "ridge"])
def test_the_review_page_has_a_map_for_each_image(run, leaves, name):
    assert run("predict", name, *leaves[0][60:63], "--report", "r.html")[0] == 0
    page = Path("r.html").read_text()
    assert page.count("<img") == 3
    assert page.count("the evidence for") == (0 if name in ("number", "ridge") else 3)
    assert page.count("90% interval") == (3 if name == "number" else 0)


def test_evaluate_matches_labels_by_name_and_leaves_out_training_images(run, models, leaves):
    (X, Y, _), model = leaves, models["labels"]
    write_table(["file", *NAMES[::-1]], X[55:], *Y[55:].T[::-1])
    status, out, _ = run("evaluate", "labels", "truth.csv", "--positive", "rust", "--csv", "e.csv")
    said, chances, truth = model.predict(X[NEW]), model.predict_proba(X[NEW]), Y[NEW]
    first, intervals = (list(map(float, re.findall(r"\d\.\d+", it))) for it in out.split("\n")[:2])
    expected = [
        metrics.average_precision_score(truth, chances),
        *(metrics.f1_score(truth, said, average=it) for it in ("micro", "macro")),
    ]
    assert (status, out.startswith("40 images"), "leaves out 5" in out) == (0, True, True)
    assert first == pytest.approx(expected, abs=6e-4)
    assert np.all((np.array(intervals[::2]) < first) & (first <= np.array(intervals[1::2])))
    recall = metrics.recall_score(truth[:, 1], said[:, 1])
    assert re.search(rf"\nnote +\S+ +\S+ +{recall:.1%} +\S+ +{truth[:, 1].sum()}\n", out)
    assert f"rust: {np.sum(truth[:, 0] > said[:, 0])} missed of {truth[:, 0].sum()}" in out
    assert [int(row["label_path"]) for row in rows_of("e.csv")] == Y[55:, 2].tolist()


@pytest.mark.parametrize("name", ["number", "ridge"])
def test_evaluate_reads_whole_numbers_as_the_models_kind(run, models, leaves, name):
    (X, _, ages), model = (it[NEW] for it in leaves), models[name]
    write_table(["file", "age"], X, ages.astype(int))
    status, out, _ = run("evaluate", name, "truth.csv", "--csv", "e.csv")
    error, baseline = (np.abs(ages - it).mean() for it in (model.predict(X), np.median(ages)))
    assert (status, figure("absolute error", out)) == (0, pytest.approx(error, rel=0.01))
    assert figure("median.*absolute error of", out) == pytest.approx(baseline, rel=0.01)
    assert figure("intervals: mean absolute error", out) < error < figure("error \\S+ to", out)
    assert [float(row["label"]) for row in rows_of("e.csv")] == ages.tolist()
    if name == "number":
        low, high = model.predict_interval(X).T
        assert f"contain {np.mean((low <= ages) & (ages <= high)):.1%}" in out
    assert "predicts a number" in run("evaluate", name, "truth.csv", "--positive", "20")[2]


def test_evaluate_lists_grades_in_numerical_order(run, models, leaves, monkeypatch):
    X, y = leaves[0], np.array(["10", "2", "1"])[leaves[1][:, :2].sum(axis=1)]
    monkeypatch.setitem(models, "grades", make_pipeline(sv.RawPixels(), LinearSVC()).fit(X, y))
    write_table(["file", "grade"], X, y)
    out = run("evaluate", "grades", "truth.csv")[1]
    assert re.findall(r"^(\d+) +\S+%", out, re.MULTILINE) == ["1", "2", "10"]


def test_a_labels_map_adds_up_to_its_own_score(models, leaves):
    X, model = leaves[0][:4], models["labels"]
    by_name, by_index = (sv.explain(model, X, label) for label in ("note", 1))
    np.testing.assert_array_equal(by_name, by_index)
    totals = np.sum(by_name, axis=(1, 2)) + model.estimator_[-1].intercept_[1]
    np.testing.assert_allclose(totals, model.estimator_.decision_function(X)[:, 1], atol=1e-4)
    likeliest = model.predict_proba(X).argmax(axis=1)
    np.testing.assert_array_equal(sv.explain(model, X), sv.explain(model, X, likeliest))
    with pytest.raises(ValueError, match="label=3"):
        sv.explain(model, X, 3)


def test_a_numbers_map_adds_up_to_the_prediction(models, leaves):
    X, model = leaves[0][:4], models["ridge"]
    totals = np.sum(sv.explain(model, X), axis=(1, 2)) + model[-1].intercept_
    np.testing.assert_allclose(totals, model.predict(X), atol=1e-3)
    with pytest.raises(ValueError, match="no label"):
        sv.explain(model, X, 0)


@pytest.mark.parametrize(
    ("name", "label", "band"), [("one against rest", 1, 1), ("neighbours", None, 3)]
)
def test_an_occlusion_map_peaks_on_the_evidence(models, name, label, band):
    image = np.full((6, 8), 90, np.uint8)
    image[:, 2 * band : 2 * band + 2] = 170
    (heat,) = sv.explain(models[name], [image], label)
    assert heat.mean(axis=0).argmax() // 2 == band
