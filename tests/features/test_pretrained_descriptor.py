import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision._runtime.cache.store import caching


@pytest.fixture
def small(resnet_folder, short_resnet):
    """A network that gives 4x4 regions."""
    return {"model": "resnet18", "size": 16, "weights": resnet_folder}


def test_the_features_are_the_mean_of_the_descriptors(small, photo):
    descriptors, positions = sv.PretrainedDescriptor(**small).describe(photo)
    features = sv.PretrainedFeatures(**small).fit_transform([photo])
    np.testing.assert_allclose(descriptors.mean(axis=0), features[0], atol=2e-3)
    np.testing.assert_array_equal(positions[[0, 1, 15]] * 8, [[1, 1], [1, 3], [7, 7]])


def test_dinov2s_tokens_and_statistics_are_those_of_its_features(photo, tiny_dinov2):
    features = sv.PretrainedFeatures("dinov2-small", size=56).fit_transform([photo])[0]
    tokens, _ = sv.PretrainedDescriptor(size=56).describe(photo)
    np.testing.assert_allclose(tokens.mean(axis=0), features[64:], atol=5e-3)
    model = sv.RegionClassifier(sv.PretrainedDescriptor(size=56)).fit([photo, photo], [0, 1])
    last = model.statistics_mean_.reshape(3, 5, 64)[2]
    expected = features[:64], tokens.mean(0), tokens.std(0), tokens.max(0), tokens.min(0)
    np.testing.assert_allclose(last, expected, atol=2e-2)


@pytest.mark.parametrize("tiles", [(2, 3), "auto"])
def test_a_tile_is_described_as_if_it_were_an_image(small, photo, tiles):
    image = photo[200:232, 200:248]
    grid = sv.PretrainedDescriptor(tiles=tiles, **small).describe(image)[0].reshape(8, 12, -1)
    alone, _ = sv.PretrainedDescriptor(**small).describe(image[16:, 16:32])
    np.testing.assert_allclose(grid[4:, 4:8].reshape(16, -1), alone, atol=5e-3)


def test_tiles_are_no_flag(small, photo):
    with pytest.raises(ValueError, match="tiles"):
        sv.PretrainedDescriptor(tiles=True, **small).fit([photo])


def test_automatic_tiles_follow_each_image_up_to_a_limit(small, photo):
    descriptor = sv.PretrainedDescriptor(tiles="auto", **small).fit([photo[:16, :16]])
    assert len(descriptor.describe(photo[:17, :40])[0]) == 2 * 3 * 16
    with pytest.raises(ValueError, match="27x40 tiles"):
        descriptor.describe(photo)


@pytest.mark.parametrize("kind", [sv.BagOfVisualWords, sv.VLAD, sv.FisherVector])
def test_an_encoder_sees_the_descriptors_once_and_unshrunk(kind, small, striped, computed):
    X, descriptor = striped[0][::4], sv.PretrainedDescriptor(**small)
    rows = kind(descriptor, 3, max_area=9, random_state=0).fit_transform(X)
    assert sum(computed) == len(X)
    described = [descriptor.describe(image) for image in X]
    expected = kind("precomputed", 3, random_state=0).fit(described)
    assert rows.shape == expected.transform(described).shape
    fitted = kind(descriptor, 3, max_area=9, random_state=0).fit(X)
    np.testing.assert_array_equal(fitted.transform(X), rows)
    fitted.descriptor_ = None
    np.testing.assert_allclose(fitted.transform(described), rows, atol=1e-5)


@pytest.mark.slow
def test_all_folds_and_recipes_share_one_pass(small, striped, computed):
    descriptor, linear = sv.PretrainedDescriptor(**small), sv.LinearClassifier()
    models = {
        "mean": make_pipeline(sv.PretrainedFeatures(**small), linear),
        "words": make_pipeline(sv.VLAD(descriptor, 2, random_state=0), linear),
        "regions": sv.RegionClassifier(descriptor, statistics=True, random_state=0),
    }
    X = striped[0][..., :1].repeat(3, axis=3)  # grey in RGB, which the estimators read differently
    result = sv.compare(models, X, striped[1], cv=2, duplicates="ignore", n_jobs=1)
    assert sum(computed) == len(X)
    assert result["regions"].balanced_accuracy > 0.9


def test_a_search_shares_the_pass_through_memory(small, striped, computed, tmp_path):
    model = sv.RegionClassifier(sv.PretrainedDescriptor(**small), memory=tmp_path, max_iter=2)
    GridSearchCV(model, {"alpha": [0.1, 1]}, cv=2).fit(*striped)
    assert sum(computed) == len(striped[0])


def test_features_do_not_depend_on_whether_regions_are_kept(resnet_folder, photo):
    model = sv.PretrainedFeatures(weights=resnet_folder).fit([photo])
    alone = model.transform([photo])
    with caching():
        np.testing.assert_array_equal(model.transform([photo]), alone)


def test_only_cropping_is_blind_to_the_edges(small):
    X = np.full((2, 20, 60), 128, np.uint8)
    X[1, :, :10] = 0
    for mode, is_blind in {"crop": True, "pad": False, "stretch": False}.items():
        rows = sv.PretrainedFeatures(resize_mode=mode, **small).fit_transform(X)
        assert np.array_equal(*rows) == is_blind
    assert not np.array_equal(*sv.PretrainedFeatures(**small).fit_transform(X))


def test_padding_adds_black_on_both_sides(small, photo):
    image = Image.fromarray(photo[200:208, 200:216])
    padded = np.pad(image, [(4, 4), (0, 0), (0, 0)])
    rows = sv.PretrainedFeatures(resize_mode="pad", **small).fit_transform([image, padded])
    np.testing.assert_array_equal(*rows)


def test_learned_words_are_drawn(small, striped):
    words = sv.BagOfVisualWords(sv.PretrainedDescriptor(**small), 4, random_state=0)
    ax = sv.plotting.plot_visual_words(words.fit(striped[0]), striped[0][::6], n_words=3)
    assert (len(ax.get_xticklabels()), words.descriptor_.region_size()) == (3, 6)
