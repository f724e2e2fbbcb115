import numpy as np
import pytest

import skvision as sv
from tests.export.helpers import crops, exported


@pytest.fixture
def small(resnet_folder, short_resnet):
    return {"model": "resnet18", "size": 16, "weights": resnet_folder}


@pytest.fixture
def data(photo):
    return crops(photo, (24, 40), 13)[1:], np.arange(12) % 3


@pytest.mark.parametrize(
    ("tiles", "statistics"), [("sift", True), (None, False), ((1, 2), True), ("auto", False)]
)
def test_regions(tiles, statistics, small, data, tmp_path):
    descriptor = None if tiles == "sift" else sv.PretrainedDescriptor(tiles=tiles, **small)
    model = sv.RegionClassifier(descriptor, alpha=1, statistics=statistics).fit(*data)
    found = exported(model, data[0], tmp_path)
    np.testing.assert_allclose(found, model.predict_proba(data[0]), atol=5e-3)


@pytest.mark.parametrize("kind", [sv.BagOfVisualWords, sv.VLAD, sv.FisherVector])
def test_words_of_a_network(kind, small, data, tmp_path):
    descriptor = sv.PretrainedDescriptor(tiles=(2, 1), **small)
    model = kind(descriptor, 2, pyramid_levels=1, norm="l2", random_state=0).fit(data[0])
    assert np.abs(exported(model, data[0], tmp_path) - model.transform(data[0])).mean() < 2e-3


@pytest.mark.parametrize("is_transformer", [False, True])
def test_statistics_pooling(is_transformer, small, tiny_dinov2, data, tmp_path):
    network = {"model": "dinov2-small", "size": 28} if is_transformer else small
    model = sv.PretrainedFeatures(pooling="statistics", **network).fit(data[0])
    assert np.abs(exported(model, data[0], tmp_path) - model.transform(data[0])).max() < 0.05
