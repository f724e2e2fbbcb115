"""Each image is described once, and that changes no result."""

from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.utils.parallel import Parallel, delayed

import skvision as sv
from skvision._runtime.cache.store import cache_for, caching, once_per_image, seconds_kept
from skvision._runtime.clock import add_cached_time

SIFT = sv.DenseSIFT(12, (4, 6), min_contrast=0.2)
SMALL = {"n_words": 3, "pyramid_levels": 0, "pca_dims": 4, "random_state": 0}
Y = [0, 1] * 4


@pytest.fixture
def X(photo):
    """Large enough to be kept. Their contrast differs, so each fold has its own threshold."""
    return [photo[170 + 20 * i :, 60 * i :][:96, : 90 + i % 2] for i in range(8)]


@pytest.fixture
def blurred(monkeypatch):
    """A count of the images that `SIFT` has described: it blurs each of them once."""
    import cv2

    calls, blur = [], cv2.GaussianBlur
    monkeypatch.setattr(cv2, "GaussianBlur", lambda *given: calls.append(1) or blur(*given))
    return calls


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*.pkl"))


def test_one_fit_describes_each_image_once(X, blurred):
    sv.VLAD(SIFT, **SMALL).fit_transform(X)
    assert len(blurred) == len(X)


def test_the_folds_and_the_models_of_a_comparison_share_descriptors(X, blurred):
    encoders = {"words": sv.BagOfVisualWords(SIFT, **SMALL), "vlad": sv.VLAD(SIFT, **SMALL)}
    models = {name: make_pipeline(it, NearestCentroid()) for name, it in encoders.items()}
    sv.compare(models, X, Y, cv=2, duplicates="ignore", n_jobs=1)
    assert len(blurred) == len(X)


def test_a_users_search_shares_descriptors(X, blurred, tmp_path):
    model = make_pipeline(sv.VLAD(SIFT, memory=tmp_path, **SMALL), NearestCentroid())
    GridSearchCV(model, {"vlad__descriptor__min_contrast": [0.01, 0.05]}, cv=2).fit(X, Y)
    assert len(blurred) == len(X)


@pytest.mark.parametrize(
    ("descriptor", "change"),
    [
        (SIFT, {"root": False}),
        (SIFT, {"smoothing": 0.5}),
        (sv.KeypointSIFT(20), {"max_keypoints": 9}),
        (sv.ColorStatistics(12, 6), {"bin_size": 5}),
        (sv.Patches(3, 12), {"whiten": False}),
    ],
    ids=str,
)
def test_kept_descriptors_change_no_bit(descriptor, change, X):
    runs = [(descriptor, X[:5]), (descriptor, X[3:]), (clone(descriptor).set_params(**change), X)]

    def results():
        return [sv.VLAD(it, **SMALL).fit(train).transform(X) for it, train in runs]

    with caching():
        kept = results()
    for found, expected in zip(kept, results(), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("is_lasting", [False, True])
def test_the_time_of_descriptors_is_known_without_loading_them(tmp_path, is_lasting):
    def compute(indices):
        add_cached_time(1000)
        return [NotLoadable()]

    with nullcontext() if is_lasting else caching():
        cache = cache_for(tmp_path if is_lasting else None).for_descriptors()
        list(once_per_image("work", ["a", "b"], compute, 1, cache))
        assert 2000 <= seconds_kept("work", ["a", "b", "missing"], cache) < 2500


class NotLoadable:
    def __reduce__(self):
        return int, ("not a number",)


def test_past_the_limit_the_first_images_stay_and_so_do_other_results(
    X, blurred, tmp_path, monkeypatch
):
    monkeypatch.setenv("SKVISION_CACHE_GB", "0.002")
    model = sv.VLAD(SIFT, memory=tmp_path, n_jobs=1, **SMALL)
    first, counts = model.fit_transform(X), []
    for words in 4, 5, 6:
        blurred.clear()
        clone(model).set_params(n_words=words).fit(X)
        counts.append(len(blurred))
        assert 0 < size_of(tmp_path / "joblib/skvision-descriptors") <= 0.002e9 / 4
    assert 0 < max(counts) < len(X)
    blurred.clear()
    np.testing.assert_array_equal(model.fit_transform(X), first)
    assert not blurred
    np.testing.assert_array_equal(model.set_params(memory=None).fit_transform(X), first)


@pytest.mark.slow
def test_worker_processes_share_descriptors_and_give_the_same_bits(X, blurred, tmp_path):
    model = sv.VLAD(SIFT, memory=tmp_path, **SMALL)
    first, second = Parallel(2)(delayed(clone(model).fit_transform)(X) for _ in range(2))
    clone(model).set_params(n_words=2).fit(X)
    assert not blurred
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, model.set_params(memory=None).fit_transform(X))
