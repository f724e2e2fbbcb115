"""The report, in a real browser."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from skvision import LinearClassifier, RawPixels, compare, make_recipe

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
NASTY = ["<script>alert(1)</script>", r"$x^$ $\bad{$"]
SECTIONS = [
    "Scores and costs",
    "Accuracy against time",
    "Learning curves",
    "Confusion matrices",
    "What each model learned",
    "Where the models disagree",
    "Versions and seeds",
]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("n_classes", [2, 100])
def test_the_page_is_self_contained_and_names_stay_text(tmp_path, n_classes):
    from playwright.sync_api import sync_playwright

    rng, names = np.random.default_rng(0), (NASTY + [f"class {i}" for i in range(98)])[:n_classes]
    y = np.repeat(names, 4)
    paths = [tmp_path / f"<img src=x onerror=alert({i})>.png" for i in range(len(y))]
    for path in paths:
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(path)
    models = {
        "<i>$a$": "pixels-softmax",
        "words": make_recipe("bovw").set_params(features__n_words=4),
        "guess": DummyClassifier(),
        "bad": LinearClassifier(),
    }
    models |= {"cnn": make_recipe("cnn").set_params(classifier__max_iter=1)}
    result = compare(models, paths, y, cv=2, n_jobs=1, train_sizes=[0.5, 1.0])
    result.to_html(tmp_path / "report.html")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("dialog", lambda dialog: events.append(dialog.dismiss()))
        page.on(
            "request", lambda request: request.url.startswith("data:") or events.append(request.url)
        )
        page.goto((tmp_path / "report.html").as_uri())
        assert events == [page.url]
        assert page.inner_text("h1") == result[result.best].verdict
        assert page.locator("h2").all_inner_texts() == SECTIONS
        assert (page.locator("script, i").count(), page.locator("img.tiles").count()) == (0, 3)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        for text in ("<i>$a$", "<img src=x onerror", *(NASTY if n_classes == 2 else ())):
            assert text in page.inner_text("body")


def test_a_report_on_a_table_of_features():
    X, y = np.random.default_rng(0).random((20, 3)), np.arange(20) % 2
    assert (
        "nothing that can be drawn"
        in compare({"a": LinearClassifier(), "b": DummyClassifier()}, X, y, n_jobs=1).to_html()
    )


def test_templates_of_a_binary_model_from_scikit_learn(striped):
    model = make_pipeline(RawPixels(), RidgeClassifier())
    result = compare({"ridge": model}, striped[0], striped[1] == "flat", cv=2, n_jobs=1)
    assert 'class="tiles"' in result.to_html()
