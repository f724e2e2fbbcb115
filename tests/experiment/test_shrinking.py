import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skvision as sv

pytestmark = pytest.mark.filterwarnings("ignore:The scores may be limited")
X, y = np.random.default_rng(0).integers(200, size=(24, 40, 60), dtype=np.uint8), np.arange(24) % 2


def notes(X, **steps):
    models = {
        name: make_pipeline(it, sv.LinearClassifier(alpha=0.01)) for name, it in steps.items()
    }
    result = sv.compare(models, X, y, cv=2, duplicates="ignore", n_jobs=1)
    return [text for text in result.warnings if "shrinking" in text]


def test_poor_scores_on_shrunken_images_say_by_how_much(resnet_folder, short_resnet):
    network = sv.PretrainedFeatures(size=(10, 15), resize_mode="pad", weights=resnet_folder)
    words = sv.VLAD(n_words=2, max_area=24 * 16, random_state=0)
    (text,) = notes(X, pixels=sv.RawPixels(4), network=network)
    assert "Even network, which shrinks them least, saw 40x60 pixels as 10x15, 4.0 times" in text
    (text,) = notes(X, words=words)
    assert "words saw 40x60 pixels as 16x24, 2.5 times" in text
    assert "tiles=auto" in text


def test_nothing_is_said_if_one_model_saw_it_all_or_the_scores_are_good():
    assert not notes(X, small=sv.RawPixels(4), whole=sv.RawPixels())
    assert not notes(X + 50 * y[:, None, None].astype(np.uint8), small=sv.RawPixels(4))
