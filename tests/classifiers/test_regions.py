import tempfile
import tracemalloc

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

import skvision as sv
from skvision._runtime.parallel.threads import Team
from skvision.classifiers._ridge import ridge
from skvision.classifiers._soft_maximum import Bags
from skvision.classifiers._spool import Spool


def bags(counts, seed=0, regions=30):
    """Noise, with one region in each image of a class but the first that points its own way."""
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    X = [rng.normal(3, 1, (regions + index // 3 % 3 * (index < 9), 5)) for index in range(len(y))]
    for bag, label in zip(X, y, strict=True):
        bag[rng.integers(regions), label] += 7 * (label > 0)
    return X, y


def on_bags(**settings):
    return sv.RegionClassifier("precomputed", **{"random_state": 0, "n_jobs": 1} | settings)


def test_the_scores_and_the_gradient_are_those_of_the_formula():
    (X, y), rng = bags([3, 3, 2]), np.random.default_rng(1)
    point, weight, every = rng.normal(size=(3, 6)), rng.random(8), np.concatenate(X)
    weight[1], mean, mixing = 0, every.mean(axis=0), rng.normal(0, 0.3, (5, 5))

    def scores_at(point):
        by_region = [(bag - mean) @ mixing @ point[:, :-1].T for bag in X]
        return np.array([logsumexp(it, 0) - np.log(len(it)) for it in by_region]) + point[:, -1]

    def loss(point):
        return -weight @ log_softmax(scores_at(point), axis=1)[np.arange(8), y]

    with tempfile.TemporaryFile() as file, Team(2) as team:
        spool = Spool(file)
        for bag in X:
            spool.add(bag.astype(np.float32))
        scores, gradient = Bags(spool, y, weight, 3, mean, mixing, None, team).evaluate(
            point, with_gradient=True
        )
    np.testing.assert_allclose(scores[weight > 0], scores_at(point)[weight > 0], atol=2e-3)
    for index in np.ndindex(gradient.shape):
        step = np.zeros_like(point)
        step[index] = 1e-5
        expected = (loss(point + step) - loss(point - step)) / 2e-5
        assert gradient[index] == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("shape", [(20, 6), (6, 20)])
def test_the_ridge_is_scikit_learns(shape):
    rng = np.random.default_rng(0)
    X, targets, weight = rng.random(shape), rng.random((shape[0], 3)), np.arange(shape[0])
    theirs = Ridge(0.3).fit(X, targets, weight / weight.mean())
    expected = theirs.coef_, theirs.intercept_, theirs.predict(X[1:])
    for ours, wanted in zip(ridge(X.copy(), targets, weight, 0.3), expected, strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-9)


@pytest.mark.parametrize("statistics", [False, True])
def test_one_region_decides_where_a_mean_drowns_it(statistics):
    (X, y), (new, truth) = bags([40, 40], regions=300), bags([50, 50], 1, regions=300)
    assert on_bags(statistics=statistics).fit(X, y).score(new, truth) > 0.93
    mean = sv.LinearClassifier().fit([bag.mean(axis=0) for bag in X], y)
    assert mean.score([bag.mean(axis=0) for bag in new], truth) < 0.7


def test_a_rare_region_is_found_though_the_means_are_noisy_and_many():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.normal(size=(80, 600, 100)) + rng.normal(0, 0.6, (80, 1, 100))
    X[1::2, 7] += 1.2
    assert on_bags(alpha=0.008).fit(X[:40], y[:40]).score(X[40:], y[40:]) > 0.9


@pytest.mark.parametrize("rare", [2, 3, 4])
def test_a_class_of_a_few_images_is_found_and_takes_over_nothing(rare):
    new, truth = bags([40, 40, 40], 1)
    said = on_bags(statistics=True).fit(*bags([60, 30, rare])).predict(new)
    assert min(np.mean(said[truth == label] == label) for label in range(3)) > 0.7


def test_the_penalty_follows_the_data_and_threads_change_nothing():
    X, y = bags([30, 30])
    plain, noise = on_bags().fit(X, y), on_bags().fit(bags([60])[0], y)
    assert plain.alpha_ < noise.alpha_
    np.testing.assert_array_equal(on_bags(n_jobs=3).fit(X, y).region_coef_, plain.region_coef_)


def test_images_without_regions_are_named():
    X, y = bags([6, 6])
    with pytest.warns(UserWarning, match="1 of 12 images have no descriptors"):
        model = on_bags(statistics=True).fit([None, *X[1:]], y)
    with pytest.warns(UserWarning, match="1 of 2 images"):
        assert np.isfinite(model.predict_proba([None, X[0]])).all()
    with pytest.raises(ValueError, match="None of the 2"):
        on_bags().fit([None, None], [0, 1])
    with pytest.raises(ValueError, match="4 dimensions; in fit, 5"):
        model.predict([X[0][:, :4]])


class Many:
    """A megabyte of descriptors for each image."""

    def fit(self, images):
        pass

    def describe(self, image):
        return np.resize(image, (2048, 128)), None


def test_the_regions_are_never_all_in_memory():
    X = np.random.default_rng(0).random((100, 5, 5), np.float32)
    model = sv.RegionClassifier(Many(), alpha=0.1, max_iter=1, n_jobs=1)
    tracemalloc.start()
    model.fit(X, np.arange(100) % 2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 40e6


def test_dense_sift_is_tuned_in_a_search(striped):
    grid = {"descriptor__step": [3, 6]}
    search = GridSearchCV(sv.RegionClassifier(random_state=0, n_jobs=1), grid, cv=2).fit(*striped)
    assert search.best_score_ > 0.9


def test_the_choice_of_alpha_keeps_groups_together():
    """Each patient has six nearly equal images, and a label that means nothing."""
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(18), 6)
    looks = rng.normal(size=(18, 4, 30))
    X, y = list(looks[patients] + rng.normal(0, 0.05, (108, 4, 30))), patients % 2
    alone = on_bags().fit(X, y)
    assert alone.alpha_ == 0.0016
    assert on_bags().fit(X, y, groups=patients).alpha_ == 0.04
    unrelated = on_bags().fit(X, y, groups=rng.permutation(108))
    np.testing.assert_array_equal(unrelated.region_coef_, alone.region_coef_)


def test_a_class_with_one_group_is_still_learned():
    X, y = bags([12, 12, 4])
    groups = np.where(y == 2, -1, np.arange(28) % 6)
    assert set(on_bags().fit(X, y, groups).predict(X[24:])) == {2}
    with pytest.raises(ValueError, match="groups must have shape"):
        on_bags().fit(X, y, groups[1:])
