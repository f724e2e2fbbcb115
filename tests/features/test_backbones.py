"""The published networks, without PyTorch, and computing their features only once."""

import multiprocessing
import shutil
from pathlib import Path

import joblib
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from skvision import PretrainedFeatures, compare, load, make_recipe, save
from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.store import caching
from skvision.backbones import BACKBONES, LayeredExtractor
from skvision.datasets import load_image_folder
from tests.features.make_backbone_values import CASES, FILE, key


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), CASES)
def test_features_match_the_recorded_ones_of_pytorch(name, size, photo):
    mode = "crop" if name.startswith("resnet") else "stretch"
    (ours,) = PretrainedFeatures(name, size=size, resize_mode=mode).fit_transform([photo])
    with np.load(FILE) as values:
        theirs = values[key(name, size)]
    for a, b in zip(np.split(ours, 2), np.split(theirs, 2), strict=True):
        assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.9999
        assert np.linalg.norm(a) == pytest.approx(np.linalg.norm(b), rel=0.002)


@pytest.fixture
def small(photo, tiny_dinov2):
    return PretrainedFeatures("dinov2-small", size=28).fit([photo])


def test_dinov2_sees_the_ends_of_a_strip(small):
    strip = np.zeros((2, 20, 400), np.uint8)
    strip[1, :, -20:] = 255
    assert not np.allclose(*small.transform(strip), atol=0.01)


@pytest.mark.slow
def test_dinov2_works_offline_and_from_its_file(photo, tmp_path):
    small = PretrainedFeatures("dinov2-small", size=28).fit([photo])
    backbone = BACKBONES["dinov2-small"]
    for file in "config.json", "model.safetensors":
        shutil.copy(
            hf_hub_download(backbone.repository, file, revision=backbone.revision), tmp_path
        )
    model = PretrainedFeatures("dinov2-small", size=28, weights=tmp_path).fit([photo])
    save(model, tmp_path / "model.skv")
    found = load(tmp_path / "model.skv").transform([photo])
    np.testing.assert_array_equal(found, small.transform([photo]))
    assert small.get_feature_names_out()[-1] == "dinov2-small_767"
    with pytest.raises(ValueError, match="holds dinov2-small"):
        model.set_params(model="dinov2-base").fit([photo])


def test_what_dinov2_cannot_do_is_named(small, photo):
    with pytest.raises(ValueError, match="multiple of 14"):
        PretrainedFeatures("dinov2-small", size=100).fit([photo])
    with pytest.raises(ValueError, match="no classification layer"):
        small.predict_top([photo])


def test_a_search_with_memory_computes_each_image_once(folder, tmp_path, computed):
    X, y = load_image_folder(shutil.copytree(folder, tmp_path / "copy"), return_X_y=True)
    model = make_recipe("pretrained").set_params(features__size=(32, 48), features__memory=tmp_path)
    model.set_params(features__pooling="mean")  # so that the features are the cache's entries
    search = GridSearchCV(model, {"classifier__alpha": [0.1, 1]}, cv=2).fit(X, y)
    assert sum(computed) == len(X)
    features = search.best_estimator_[0]
    remembered = features.transform(X)
    # A file that changed, and a damaged entry, are computed anew.
    for entry in tmp_path.rglob("output.pkl"):
        if np.array_equal(joblib.load(entry)[0], remembered[1]):
            entry.write_bytes(entry.read_bytes()[:200])
    Path(X[0]).write_bytes(Path(X[-1]).read_bytes())
    again = features.transform(X)
    assert sum(computed) == len(X) + 1
    np.testing.assert_allclose(again, features.set_params(memory=None).transform(X), atol=1e-4)


@pytest.mark.slow
def test_the_weights_do_not_depend_on_the_number_of_threads():
    backbone, found = BACKBONES["dinov2-small"], []
    file = hf_hub_download(backbone.repository, "model.safetensors", revision=backbone.revision)
    for threads in 1, 2:
        with threadpool_limits(threads):
            found.append(backbone.convert(backbone.layers(), load_file(file), (224, 224)))
    assert fingerprint(found[0]) == fingerprint(found[1])


class NotInWorkers(PretrainedFeatures):
    def _extractor(self):
        return OnlyInTheParent(**vars(super()._extractor()))


class OnlyInTheParent(LayeredExtractor):
    def start(self, count):
        assert multiprocessing.parent_process() is None, "a worker ran the network again"
        return super().start(count)


@pytest.mark.slow
def test_the_workers_of_a_comparison_find_the_features_computed(striped):
    model = make_recipe("dinov2").set_params(features=NotInWorkers("dinov2-small", size=28))
    result = compare({"dinov2": model}, striped[0][:8], np.arange(8) % 2, cv=2, n_jobs=2)
    assert result.best == "dinov2"


def test_other_settings_share_no_rows(striped, short_resnet):
    X = striped[0][:2]
    models = [{"size": 32}, {"size": 40}, {"size": 32, "value_range": (0, 512)}]
    alone = [PretrainedFeatures(**settings).fit_transform(X) for settings in models]
    with caching():
        together = [PretrainedFeatures(**settings).fit_transform(X) for settings in models]
    np.testing.assert_array_equal(together, alone)
