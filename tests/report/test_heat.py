import base64
import io
import pickle

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

import skvision as sv
from skvision.datasets import load_image_folder
from skvision.recipes import set_everywhere
from skvision.report._heat import heat_picture


def pixels_of(address):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))), int)


def test_the_image_stands_untouched_beside_its_map():
    heat = np.zeros((4, 4))
    heat[3, 1] = 1
    shown = pixels_of(heat_picture(np.full((1, 20, 40), 100, np.uint8), heat))
    redness = shown[..., 0] - shown[..., 2]
    assert shown.shape == (168, 2 * 336 + 6, 3)
    assert np.abs(redness[:, :330]).max() < 5
    centre = np.argwhere(redness > 50).mean(axis=0)
    np.testing.assert_allclose(centre, (3.5 * 42, 342 + 1.5 * 84), atol=8)
    assert heat_picture(["gone.png"], heat) is None


def test_the_page_explains_held_out_successes_and_mistakes_of_the_rare_class_first(
    digits, tmp_path
):
    X, y = digits[0][:150], np.where(digits[1][:150] == 8, "rare", "usual")
    y[[0, 1, 2, 3]] = "rare"
    result = sv.compare(["pixels-softmax"], X, y, cv=2, duplicates="ignore", n_jobs=1)
    result.to_html(tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    figures = page.select("#evidence figure")
    assert all(figures[n].figcaption.text.startswith("rare") for n in (0, 4))
    assert [pixels_of(figures[n].img["src"]).shape[1] // 336 for n in (0, 4)] == [2, 3]
    shown = {int(figure.select_one(".name").text.split()[1]) for figure in figures}
    assert shown <= set(result.indices[result.folds == 0].tolist())


@pytest.mark.usefixtures("tiny_dinov2")
@pytest.mark.parametrize("recipe", ["dinov2", "dinov2-regions", "dinov2-words"])
def test_a_pretrained_winner_gets_its_exact_maps_without_keeping_its_network(recipe, folder):
    X, y = load_image_folder(folder, return_X_y=True, max_per_class=6)
    model = set_everywhere(sv.make_recipe(recipe), "size", 28)
    result = sv.compare({"m": model}, X, y, cv=2, duplicates="ignore", n_jobs=1)
    kept, fitted = result._fitted["m"], model.fit(X[result.folds != 0], y[result.folds != 0])
    assert len(pickle.dumps(kept)) < len(pickle.dumps(fitted)) / 2
    assert ('id="evidence"' in result.to_html()) == (recipe != "dinov2-words")
    np.testing.assert_allclose(kept.decision_function(X), fitted.decision_function(X), atol=1e-4)


def test_a_faint_map_stays_faint_on_the_scale_of_a_strong_one():
    image, heat = np.full((1, 20, 20), 100, np.uint8), np.diag([0.0, 0, 0, 1])
    strong, faint = (pixels_of(heat_picture(image, it, peak=1)) for it in (heat, heat / 10))
    assert np.ptp(faint, axis=2).max() < np.ptp(strong, axis=2).max() / 5
