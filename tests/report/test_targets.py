"""The tables, the report, the write-up and the plots, for several labels and for a number."""

import csv
import json
import shlex

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import f1_score, mean_absolute_error, precision_score, r2_score, recall_score
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline

from skvision import LinearClassifier, RawPixels, compare, plotting
from skvision.cli import main
from tests.report.test_report import cells, page_of, texts

NAMES = ["top", "<middle>", "bottom"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def barred(count=48):
    """Noisy images with a bright bar for each label."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(count, 3))
    X = rng.integers(90, size=(count, 12, 12)) + 150 * y.repeat(4, axis=1)[..., None]
    return X.astype(np.uint8), y


def on_pixels(head):
    return make_pipeline(RawPixels(), head)


class LabelsOnly(ClassifierMixin, BaseEstimator):
    """Reads the three bars, and gives no scores."""

    def fit(self, X, y):
        self.classes_ = np.arange(y.shape[1])
        return self

    def predict(self, X):
        bars = X.reshape(len(X), 3, -1).mean(axis=2) > 120
        return np.pad(bars, ((0, 0), (0, len(self.classes_) - 3))).astype(int)


def row_of(result, name):
    return next(it.split() for it in str(result).splitlines() if it.startswith(f"{name}  "))


@pytest.fixture(scope="module")
def labelled():
    """One image wrongly has "top", and another wrongly lacks "bottom"."""
    X, y = barred()
    extra, lacking = np.flatnonzero(y[:, 0] == 0)[0], np.flatnonzero(y[:, 2])[-1]
    y[extra, 0], y[lacking, 2] = 1, 0
    models = {"linear": on_pixels(LinearClassifier(alpha=0.1)), "guess": DummyClassifier()}
    return compare(models, X, y, cv=2, n_jobs=1, target_names=NAMES), extra, lacking


def measured(unit=1.0):
    """The number of bars. Image 5 is given 10 too many, and image 7 six too few."""
    X, y = barred()
    y = y.sum(axis=1) + np.linspace(0, 0.1, len(y))
    y[5], y[7] = y[5] + 10, y[7] - 6
    models = {"ridge": on_pixels(Ridge(alpha=30))}
    return compare(models, X, y * unit, cv=2, n_jobs=1, target="number")


def test_the_tables_have_each_label_s_scores(labelled):
    result = labelled[0]
    assert row_of(result, "linear")[1] == f"{result['linear'].scores['average_precision']:.3f}"
    assert "accuracy" not in str(result)
    answers = result.y_true, result["linear"].predictions
    f1, recall, precision = (
        score(*answers, average=None) for score in (f1_score, recall_score, precision_score)
    )
    rows = cells(page_of(result).select_one(".classes"))
    assert {row[0]: row[2:] for row in rows} == {
        name: [
            f"{f1[k]:.3f}",
            f"{recall[k]:.1%}",
            f"{precision[k]:.1%}",
            f"{answers[0][:, k].sum()}",
        ]
        for k, name in enumerate(NAMES)
    }
    assert [row[1] for row in rows] == sorted(row[1] for row in rows)
    assert [row_of(result, row[0]) for row in rows] == rows


def test_the_report_has_each_label_s_errors_and_heat_maps(labelled):
    result, extra, lacking = labelled
    page = page_of(result)
    assert {it.b.text: texts(it, "figcaption") for it in page.select(".mistakes .set")} == {
        "top": [f"missed image {extra}"],
        "bottom": [f"false positive image {lacking}"],
    }
    assert set(texts(page, "#suspects .name")) == {f"image {extra}", f"image {lacking}"}
    assert {f"{name}: found" for name in NAMES} <= {
        text.partition(" image")[0] for text in texts(page, "#evidence figcaption")
    }
    assert not page.select(".matrix, middle")
    assert sorted(texts(page, ".templates b")) == sorted(NAMES)


@pytest.mark.parametrize("unit", [1e-9, 0.1, 250_000])
def test_a_number_reads_well_in_any_unit(unit):
    result = measured(unit)
    error = mean_absolute_error(result.y_true, result["ridge"].predictions)
    shown = [float(row_of(result, name)[1].replace(",", "")) for name in ("ridge", "median")]
    assert shown == pytest.approx([error, result.chance["mean_absolute_error"]], rel=0.01)
    page = page_of(result)
    too_high, too_low = (texts(it, "figcaption")[0].split() for it in page.select(".mistakes .set"))
    assert (too_high[-1], too_low[-1]) == ("7", "5")
    assert float(too_low[1].replace(",", "")) == pytest.approx(result.y_true[5], rel=0.01)
    assert page.select("#predictions img")
    assert not page.select(".matrix, .classes, #suspects")


def test_rare_labels_models_without_scores_and_repeated_folds():
    X, y = barred(24)
    y = np.column_stack([y, np.arange(24) == 0, np.zeros(24, int)])
    folds = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    result = compare({"hard": LabelsOnly()}, X, y, cv=folds, n_jobs=1)
    page = page_of(result)
    assert cells(page.select_one(".classes"))[-1] == ["4", "-", "-", "-", "-", "0"]
    assert texts(page, ".mistakes p") == ["3 Missed in 1 of its 1 images. False positives: 0."]


@pytest.mark.slow
def test_the_write_ups_have_what_suits_their_target(labelled, tmp_path):
    assert {path.stem for path in labelled[0].write_up(tmp_path)} == {"results", "scores", "time"}
    assert r"\textless{}middle\textgreater{} & " in (tmp_path / "results.tex").read_text("utf-8")
    result = measured(1e-9)
    assert tmp_path / "predictions.pdf" in result.write_up(tmp_path)
    (row,) = csv.DictReader((tmp_path / "results.csv").read_text("utf-8").splitlines())
    answers = result.y_true, result["ridge"].predictions
    assert float(row["mean_absolute_error"]) / mean_absolute_error(*answers) == pytest.approx(1)
    assert float(row["r2"]) == pytest.approx(r2_score(*answers))
    assert "accuracy_low" not in row


def test_each_plot_of_errors_is_for_one_kind_of_target(labelled):
    result = measured()
    points = plotting.plot_predictions(result, ax=Figure().subplots()).collections[0].get_offsets()
    np.testing.assert_array_equal(points.T, [result.y_true, result["ridge"].predictions])
    with pytest.raises(ValueError, match="plot_predictions"):
        plotting.plot_confusions(result)
    for plot in plotting.plot_confusions, plotting.plot_predictions:
        with pytest.raises(ValueError, match="per_class"):
            plot(labelled[0])


@pytest.mark.parametrize("head", [LinearClassifier(alpha=0.1), RidgeClassifier()])
def test_the_plots_of_a_model_with_several_labels(head):
    X, y = barred()
    model = on_pixels(head).fit(X, y)
    y[3, 1] = 1 - y[3, 1]
    (caption,) = plotting.plot_mistakes(model, X, y, ax=Figure().subplots()).texts
    assert caption.get_text() == f"1\n{'missed' if y[3, 1] else 'false positive'}"
    assert len(plotting.plot_templates(model, ax=Figure().subplots()).texts) == 3
    image = X[(y == [0, 0, 1]).all(axis=1)][-1]
    ax = plotting.plot_occlusion(model, image, n_cells=6, ax=Figure().subplots())
    assert (ax.get_title(), ax.images[1].get_array().mean(axis=1).argmax() // 2) == ("2", 2)


def test_the_plots_of_a_regressor():
    X, y = barred()
    y = y[:, 0] * 1000.0
    model = on_pixels(Ridge()).fit(X, y)
    y[4] = 9000
    ax = plotting.plot_mistakes(model, X, y, n_images=2, ax=Figure().subplots())
    assert ax.texts[0].get_text().endswith("is 9,000")
    weights = plotting.plot_templates(model, ax=Figure().subplots()).images[0].get_array()
    assert weights.mean(axis=(1, 2)).argmax() < 4
    ax = plotting.plot_occlusion(model, X[y == 1000][0], n_cells=6, ax=Figure().subplots())
    assert ax.images[1].get_array().mean(axis=1).argmax() < 2


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "columns"), [("labels", "a,b,c"), ("number", "size")])
def test_the_command_and_the_train_command_that_it_prints(
    tmp_path, monkeypatch, capsys, kind, columns
):
    monkeypatch.chdir(tmp_path)
    X, y = barred()
    lines = ["file,a,b,c,size"]
    for index, (image, row) in enumerate(zip(X, y, strict=True)):
        Image.fromarray(image).save(f"{index}.png")
        lines.append(",".join(map(str, [f"{index}.png", *row, row.sum() + index / 100])))
    (tmp_path / "table.csv").write_text("\n".join(lines))
    line = f"compare table.csv --label-column {columns} --models pixels-softmax --cv 2 --jobs 1"
    line += " --set size=6 --suspects 2 --train-sizes 0.5,1.0 --json r.json --write-up paper"
    assert main([*line.split(), *(["--target", kind] if kind == "number" else [])]) == 0
    assert ("largest errors" in capsys.readouterr().out) == (kind == "number")
    found = json.loads((tmp_path / "r.json").read_text())
    assert (found["target"], found["classes"]) == (kind, ["a", "b", "c"] * (kind == "labels"))
    assert "| pixels-softmax | size | 6 |" in (tmp_path / "paper/results.md").read_text("utf-8")
    assert f"--target={kind}" in found["train_command"]
    assert main([*shlex.split(found["train_command"])[1:], "--jobs", "1"]) == 0
