"""`PretrainedFeatures(pooling="statistics")`."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skvision import LinearClassifier, PretrainedFeatures, nn
from skvision.backbones._preprocessing import prepare


@pytest.fixture
def crops(photo):
    return np.stack([photo[top : top + 56, 200:256] for top in range(0, 300, 50)])


def test_the_last_stage_s_statistics_are_those_of_its_feature_map(resnet_folder, crops):
    model = PretrainedFeatures(pooling="statistics", size=64, weights=resnet_folder).set_output(
        transform="pandas"
    )
    rows = model.fit_transform(crops) * model.scale_ + model.mean_
    body = nn.Network(model.layers_[:-2], model.params_, model.state_, (64, 64, 3))
    inputs = np.stack([prepare(crop / np.float32(255), model.preprocessing_) for crop in crops])
    maps = nn.Program(body, nn.backend_for("numpy")).predict(inputs)
    last = rows.columns[-1].split("_")[1]
    for kind in "mean", "std", "max", "min":
        expected = getattr(np, kind)(maps, axis=(1, 2))
        np.testing.assert_allclose(rows.filter(like=f"{last}_{kind}_"), expected, atol=1e-3)


def test_statistics_are_standardised_by_the_training_images_alone(tiny_dinov2, crops):
    model = PretrainedFeatures("dinov2-small", pooling="statistics", size=56)
    rows = model.fit_transform(crops)
    assert rows.dtype == np.float32
    assert model.get_feature_names_out()[0] == "dinov2-small_stage0_token_0"
    assert len(model.get_feature_names_out()) == rows.shape[1]
    np.testing.assert_allclose(rows.mean(axis=0), 0, atol=1e-3)
    assert np.median(rows.std(axis=0)) == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(model.transform(crops[:1]), rows[:1], atol=1e-2)
    assert np.isfinite(model.fit(crops[:1]).transform(crops)).all()


def test_a_pipeline_s_fit_runs_the_network_once(computed, resnet_folder, crops):
    features = PretrainedFeatures(pooling="statistics", size=32, weights=resnet_folder)
    make_pipeline(features, LinearClassifier()).fit(crops, [0, 1] * 3)
    assert sum(computed) == len(crops)


def test_imagenet_scores_do_not_depend_on_the_pooling(resnet_folder, crops):
    mean, statistics = (
        PretrainedFeatures(pooling=pooling, size=32, weights=resnet_folder)
        .fit(crops)
        .predict_logits(crops)
        for pooling in ("mean", "statistics")
    )
    np.testing.assert_array_equal(mean, statistics)


def test_an_unknown_pooling_is_refused(crops):
    with pytest.raises(ValueError, match="pooling"):
        PretrainedFeatures(pooling="max").fit(crops)
