"""Frozen networks run once, ahead of the folds, and keep only what is needed."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

import skvision as sv
from skvision._runtime.cache.store import caching
from skvision.features import run_extractors

pytestmark = pytest.mark.usefixtures("tiny_dinov2")


@pytest.fixture
def data(striped):
    return striped[0][::3], striped[1][::3]


def mean(*steps, size=56, **settings):
    features = sv.PretrainedFeatures("dinov2-small", size=size, **settings)
    return make_pipeline(features, *steps, sv.LinearClassifier())


def regions():
    return sv.RegionClassifier(sv.PretrainedDescriptor(size=56), alpha=0.01, max_iter=2)


def entries(folder):
    return len(list(folder.rglob("output.pkl")))


def test_one_pass_serves_every_fold_of_every_model(data, computed):
    words = sv.VLAD(sv.PretrainedDescriptor(size=56), 2)
    union = make_pipeline(make_union(words, mean()[0], sv.RawPixels()), sv.LinearClassifier())
    own_step = mean(FunctionTransformer(lambda rows: 2 * rows))
    models = [sv.make_recipe("pixels-svm"), own_step, regions(), union]
    with caching():
        assert run_extractors(models, data[0]).keys() == {1, 2, 3}
        assert sum(computed) == 12
        for model in models[1:]:
            cross_val_score(model, *data, cv=2, error_score="raise")
    assert sum(computed) == 12
    assert not hasattr(own_step[0], "params_")


def test_only_the_needed_outputs_are_kept(data, computed, tmp_path):
    with caching(tmp_path / "alone"):
        run_extractors([mean()], data[0])
        mean()[0].fit_transform(data[0][:, ::-1])
    assert entries(tmp_path / "alone") == 2 * 12
    computed.clear()
    with caching(tmp_path / "both"):
        run_extractors([mean()], data[0], also_for=[regions(), mean(size=28)])
        run_extractors([regions()], data[0])
    assert (entries(tmp_path / "both"), sum(computed)) == (2 * 12, 12)


def test_a_network_that_fails_or_gets_other_images_is_left_out(data, computed, tmp_path):
    flipped = make_pipeline(FunctionTransformer(np.fliplr), mean())
    with caching():
        assert run_extractors([mean(weights=tmp_path), flipped, mean()], data[0]).keys() == {2}
    assert sum(computed) == 12


def test_fits_share_the_weights_and_cannot_change_them(data):
    one, other = (mean()[0].fit(data[0]) for _ in range(2))
    assert one.params_["patches"]["weight"] is other.params_["patches"]["weight"]
    with pytest.raises(ValueError, match="read-only"):
        one.params_["patches"]["weight"][:] = 0
    with caching():
        before = one.transform(data[0])
        one.params_["norm"]["gamma"] = 2 * one.params_["norm"]["gamma"]
        assert not np.allclose(one.transform(data[0]), before)
        np.testing.assert_array_equal(other.transform(data[0]), before)


def test_a_cached_codebook_holds_no_network(data, tmp_path):
    words = sv.VLAD(sv.PretrainedDescriptor(size=56), 2, memory=tmp_path, random_state=0)
    rows = words.fit_transform(data[0])
    weights = sum(array.nbytes for _, array in sv.nn.leaves(words.descriptor_.params_))
    assert max(file.stat().st_size for file in tmp_path.rglob("output.pkl")) < weights / 10
    np.testing.assert_array_equal(clone(words).fit_transform(data[0]), rows)


def test_a_codebook_does_not_depend_on_the_threads(striped):
    X = np.concatenate([striped[0], striped[0][:, ::-1]])
    words = sv.VLAD(sv.PretrainedDescriptor(size=28), 2, max_descriptors=72, random_state=0)
    one, three = (clone(words).set_params(n_jobs=count).fit(X).codebook_ for count in (1, 3))
    np.testing.assert_array_equal(one, three)
