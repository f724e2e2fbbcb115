"""The comparison's page: what it says, in what order, and how it fares in a real browser."""

import base64
import io
import pickle
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile
from bs4 import BeautifulSoup
from PIL import Image
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import Bunch

from skvision import (
    CNNClassifier,
    Comparison,
    LinearClassifier,
    ModelResult,
    RawPixels,
    compare,
    make_recipe,
    nn,
)

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
NASTY = ["<script>alert(1)</script>", r"$x^$ $\bad{$", "w" * 500]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the page is to show them


def page_of(result):
    return BeautifulSoup(result.to_html(), "html.parser")


def texts(page, selector):
    return [" ".join(found.get_text(" ").split()) for found in page.select(selector)]


def cells(table):
    return [[cell.get_text() for cell in row.select("td")] for row in table.select("tr")[1:]]


def pixels_of(img):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(img["src"].split(",")[1]))), float)


def ridge():
    return make_pipeline(RawPixels(), RidgeClassifier(alpha=10))


def blobs(n_classes=3, count=8):
    """Noisy images of 16x16 with a bright bar, whose place is the class."""
    y = np.repeat(np.arange(n_classes), count)
    X = np.random.default_rng(0).integers(90, size=(len(y), 16, 16), dtype=np.uint8)
    for image, label in zip(X, y, strict=True):
        image[4 * label : 4 * label + 4] += 150
    return X, y


@pytest.fixture(scope="module")
def leaky():
    """Test image 6 is training image 13, and test image 1 has the wrong label."""
    X, y = blobs(count=12)
    tested = np.arange(len(y)) % 3 == 0
    X, y, X_test, y_test = X[~tested], y[~tested], X[tested], y[tested]
    X_test[6], y_test[1] = X[13], 2
    models = {"ridge": ridge(), "guess": DummyClassifier(), "bad": LinearClassifier(alpha="x")}
    return compare(models, X, y, test=(X_test, y_test), n_jobs=1), X


def test_the_page_opens_with_the_answer_and_the_chart(leaky):
    result = pickle.loads(pickle.dumps(leaky[0]))
    result.train_command = "skvision train 'my <photos>' --model ridge -o model.skv"
    result.warnings.append("A long warning. " * 100 + "Its end.")
    result.results["slow"] = ModelResult("slow", error="no time", verdict="slow was left out.")
    page = page_of(result)
    assert texts(page, "h1") == result.answer.splitlines()[:1]
    assert texts(page, "h2")[:4] == [
        "Warnings and data quality",
        "The worst errors of ridge",
        "Where ridge looked",
        "The scores of ridge on each class",
    ]
    assert texts(page, ".warnings li") == result.warnings
    assert texts(page, "#unscored li") == [result["bad"].verdict, "slow was left out."]
    assert page.body.get_text().split()[: len(result.answer.split())] == result.answer.split()
    assert page.img["id"] == "scores-chart"
    assert len(page.select(".matrix")) == 2
    assert len(page.select("details.loser:not([open]) .matrix")) == 1
    assert texts(page, ".loser summary") == [
        "guess does better than ridge on 0 images, and worse on 7."
    ]
    assert not page.select(".chart")  # two points say no more than the table


def test_leaks_suspects_and_mistakes_show_the_right_images(leaky):
    result, X = leaky
    page = page_of(result)
    assert texts(page, "#leaks figcaption") == ["left out image 6", "trained on image 13"]
    for img in page.select("#leaks img"):
        small = Image.fromarray(pixels_of(img)[..., 0].astype(np.uint8)).resize((16, 16), Image.BOX)
        errors = np.abs(X - np.asarray(small, float)).mean(axis=(1, 2))
        assert errors.argmin() == 13
    assert cells(page.select_one("#leaks table"))[0] == ["ridge", "93.3%", "91.7%"]
    assert texts(page, "#suspects figcaption") == [
        "labelled 2 predicted as 0 by 2 of 2 models image 1"
    ]
    assert texts(page, ".mistakes p") == ["2 predicted as 0 1 of its 5 images"]
    wrong, lookalike = texts(page, ".mistakes figcaption")
    assert wrong == "image 1"
    assert result.y_true[int(lookalike.split()[-1])] == 0


def test_copies_within_a_fold_are_folded_away():
    X, y = blobs()
    X[5] = X[2]
    page = page_of(compare({"ridge": ridge()}, X, y, cv=2, n_jobs=1))
    assert texts(page, "details#grouped figcaption") == ["image 2", "image 5"]
    assert not page.select("#leaks, #suspects, .matrix, .loser")
    assert texts(page, ".mistakes") == ["It made none."]


@pytest.mark.parametrize("n_classes", [4, 30])
def test_figures_agree_with_scikit_learn_under_repeated_folds(n_classes):
    y = np.repeat(np.arange(n_classes), 6)
    X = y[:, None] + np.random.default_rng(0).normal(size=(len(y), 1))
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)
    result = compare({"near": KNeighborsClassifier(1)}, X, y, cv=folds, n_jobs=1)
    page, answers = page_of(result), (result.y_true, result["near"].predictions)
    recalls = recall_score(*answers, average=None)
    precisions = precision_score(*answers, average=None, zero_division=np.nan)
    rows = [row for table in page.select(".classes") for row in cells(table)]
    assert sorted(rows, key=lambda row: int(row[0])) == [
        [str(k), f"{recalls[k]:.1%}", f"{precisions[k]:.1%}".replace("nan%", "-"), "6"]
        for k in range(n_classes)
    ]
    assert (np.diff(recalls[[int(row[0]) for row in rows]]) >= 0).all()
    shown = [int(label) for label in texts(page, ".matrix > tr > th")]
    matrix = np.array([[float(n or 0) for n in row] for row in cells(page.select_one(".matrix"))])
    expected = confusion_matrix(*answers, labels=shown) / 2
    np.testing.assert_array_equal(matrix[:, : len(shown)], expected)
    np.testing.assert_array_equal(matrix.sum(axis=1), 6)
    assert len(shown) == min(n_classes, 16)
    errors = Counter(pair for pair in zip(*answers, strict=True) if pair[0] != pair[1])
    counts = [float(text.split()[0]) for text in texts(page, ".mistakes p .note")]
    assert counts == [count / 2 for _, count in errors.most_common(6)]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_table_of_features_has_rows_and_no_pictures(form):
    X, y = np.arange(20.0)[:, None], np.repeat(["a", "b"], 10)
    y[3] = "b"
    page = page_of(compare({"ridge": RidgeClassifier()}, form(X), y, n_jobs=1))
    assert texts(page, "#suspects .name")[0] == "row 3"
    assert not page.select("img:not(#scores-chart)")
    assert "not looked for" in page.get_text()


@pytest.mark.parametrize("bands", [1, 6])
def test_faint_16_bit_files_are_visible_and_lost_ones_are_named(tmp_path, bands):
    X, y = blobs()
    y[0] = 1
    paths = [str(tmp_path / f"{index}.tif") for index in range(len(y))]
    for path, image in zip(paths, X, strict=True):
        counts = 40_000 + image.astype(np.uint16)[..., None].repeat(bands, 2).squeeze()
        tifffile.imwrite(path, counts, photometric="minisblack", planarconfig="contig")
    model = make_pipeline(RawPixels(value_range=(40_000, 40_255)), RidgeClassifier())
    result = compare({"ridge": model}, paths, y, cv=2, n_jobs=1)
    picture = pixels_of(page_of(result).select_one('#suspects img[alt="0.tif"]'))
    assert picture[:24].mean() > picture[40:].mean() + 100
    shutil.rmtree(tmp_path)
    assert "0.tif (cannot be read now)" in texts(page_of(result), "#suspects .name")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_templates_stand_under_their_own_class(n_classes):
    page = page_of(compare({"ridge": ridge()}, *blobs(n_classes), cv=2, n_jobs=1))
    figures = page.select(".templates figure")
    assert sorted(int(it.b.text) for it in figures) == ([1] if n_classes == 2 else [0, 1, 2])
    for figure in figures:
        assert pixels_of(figure.img).mean(axis=(1, 2)).argmax() // 4 == int(figure.b.text)


def test_pictures_that_teach_nothing_are_dropped():
    X, y = blobs()
    speckles = np.random.default_rng(1).integers(150, size=(3, 16, 16), dtype=np.uint8)
    for model, images, labels in [
        (ridge(), X, np.arange(len(y)) % 2),  # no better than chance
        (ridge(), X // 8 + speckles[y], y),  # right, by weights that look like noise
        (make_pipeline(RawPixels(), SVC(kernel="linear")), X, y),  # weights for pairs of classes
        ("polar", X, y),
    ]:
        result = compare({"m": model}, images, labels, cv=2, n_jobs=1, duplicates="ignore")
        assert not page_of(result).select(".learned")


def test_from_python_the_page_has_code_that_runs():
    X, y = blobs()
    grids = {"pixels-softmax": {"classifier__alpha": [0.25]}}
    result = compare(["pixels-softmax"], X, y, cv=2, n_jobs=1, param_grids=grids, random_state=7)
    names = {"X": X, "y": y}
    exec(page_of(result).pre.text, names)
    assert (names["model"][-1].alpha, names["model"][-1].random_state) == (0.25, 7)
    assert names["model"].score(X, y) == 1


def test_a_comparison_pickled_by_the_first_release():
    file = Path(__file__).parents[1] / "persistence/format1/workflow/results/folds.pickle"
    page = page_of(pickle.loads(file.read_bytes()))
    assert page.select(".learned img")
    assert "did not keep its warnings" in texts(page, "#notes li")[0]


def test_thousands_of_classes_cost_little():
    y = np.arange(6000) % 3000
    said = np.where(np.arange(6000) < 3000, y, (y + 1) % 3000)
    figures = dict.fromkeys(range(3000), Bunch(recall=0.5, precision=0.5, count=2))
    only = ModelResult("m", scores={"accuracy": 0.5}, predictions=said, per_class=figures)
    chance = {"accuracy": 1 / 3000, "balanced_accuracy": 1 / 3000}
    tested = np.arange(6000), None, y
    rest = np.arange(3000), np.zeros(6000, int), 6000, y[:, None]
    result = Comparison({"m": only}, "accuracy", chance, 2, 3000, *tested, 0, {}, *rest)
    result.to_html()  # imports
    tracemalloc.start()
    page = result.to_html()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2  # a byte for each cell of the full matrix
    assert len(page) < 250_000
    assert "And 1,000 more" in page


@pytest.mark.slow
def test_suspects_among_many_classes_need_no_copy_of_the_scores():
    y = np.arange(2400) % 1200
    X = y[:, None] + np.random.default_rng(0).normal(0, 0.3, (len(y), 1))
    result = compare({"bayes": GaussianNB()}, X, y, cv=2, n_jobs=1)
    result.to_html()  # imports
    tracemalloc.start()
    page = result.to_html()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 'id="suspects"' in page
    assert peak < result["bayes"].class_scores.nbytes


def test_a_cnn_with_a_lambda_keeps_its_filters(digits):
    layers = [nn.Conv2D(8, 3), nn.ReLU()]
    cnn = CNNClassifier(layers, max_iter=8, schedule=lambda done: 1 - done, random_state=0)
    result = compare({"cnn": cnn}, *digits, cv=2, n_jobs=1, duplicates="ignore")
    assert page_of(pickle.loads(pickle.dumps(result))).select(".filters img")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.slow
def test_in_a_browser_the_page_is_self_contained_and_names_stay_text(tmp_path, striped):
    from playwright.sync_api import sync_playwright

    y = np.repeat(NASTY, 12)
    y[0] = NASTY[1]
    paths = [tmp_path / f'"><img src=x onerror=alert({i})>.png' for i in range(len(y))]
    for path, image in zip(paths, striped[0], strict=True):
        Image.fromarray(image).save(path)
    models = {
        "<i>$a$": make_recipe("bovw").set_params(features__n_words=8),
        "guess": DummyClassifier(),
        "<i>bad": LinearClassifier(),
        "near": make_pipeline(RawPixels(), KNeighborsClassifier(1)),
    }
    result = compare(models, paths, y, cv=2, n_jobs=1, train_sizes=[0.5, 1.0])
    result.warnings.append("<i>mind this")
    result.to_html(tmp_path / "report.html")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("dialog", lambda dialog: events.append(dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith("data:") or events.append(request.url)
        )
        page.goto((tmp_path / "report.html").as_uri())
        assert events == [page.url]
        assert page.inner_text("h1") == result.answer.splitlines()[0]
        assert page.locator("script, i").count() == 0
        assert (page.locator(".words").count(), page.locator(".chart").count()) == (1, 2)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for text in ("<i>$a$", "<i>mind this", "<img src=x onerror", *NASTY[:2]):
            assert text in page.inner_text("body")
        page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
