"""Each transformer's graph gives the features that the transformer does."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import skvision as sv
from tests.export.helpers import crops, exported, metadata, run
from tests.persistence.make_samples import tiny_pretrained

WORDS = {"n_words": 6, "random_state": 0, "n_jobs": 1}
SIFT = sv.DenseSIFT(3, (2, 5, 9))
TRANSFORMERS = [
    sv.RawPixels(),
    sv.RawPixels((9, 50), scale=True),
    sv.RawPixels(16, "gray", center=False, resize_mode="crop"),
    sv.RawPixels((50, 21), resize_mode="pad"),
    sv.PolarWarp(),
    sv.PolarWarp(5, 9, log=True, invariant=True, size=(20, 12)),
    sv.PolarWarp(40, 8, invariant=True, color="gray"),
    sv.BagOfVisualWords(SIFT, pyramid_levels=2, pca_dims=8, pca_whiten=True, **WORDS),
    sv.BagOfVisualWords(pyramid_levels=0, pooling="max", tfidf=True, norm="l2", **WORDS),
    sv.BagOfVisualWords(assignment="soft", coordinates=True, norm="l1", max_area=900, **WORDS),
    sv.BagOfVisualWords(SIFT, pyramid_levels=4, assignment="soft", pooling="max", **WORDS),
    sv.BagOfVisualWords(sv.Patches(step=2), assignment="triangle", pooling="max", **WORDS),
    sv.BagOfVisualWords(sv.Patches(35, whiten=False), assignment="triangle", norm=None, **WORDS),
    sv.VLAD(**WORDS),
    sv.VLAD(sv.DenseSIFT(root=False, bin_sizes=20), pyramid_levels=1, norm="l2", **WORDS),
    sv.VLAD(sv.ColorStatistics(), pyramid_levels=2, norm="power", pca_dims=None, **WORDS),
    sv.VLAD(sv.DenseSIFT(min_contrast=0.05, smoothing=3), norm=None, coordinates=False, **WORDS),
    sv.FisherVector(SIFT, add_color=True, **WORDS),
    sv.FisherVector(pyramid_levels=2, norm="l2", pca_dims=8, pca_whiten=True, **WORDS),
    sv.FisherVector(sv.Patches(4, 3), norm=None, pca_dims=None, coordinates=False, **WORDS),
    make_pipeline(sv.RawPixels(4), StandardScaler(), "passthrough", Normalizer("l1")),
    make_pipeline(sv.RawPixels(4), StandardScaler(with_mean=False), Normalizer("max")),
    make_pipeline(sv.PolarWarp(8), sv.RawPixels(5)),
    make_pipeline(sv.RawPixels(6, "gray"), sv.PolarWarp(image_shape=(6, 6))),
    make_pipeline(
        sv.RawPixels(2), FeatureUnion([("own", "passthrough"), ("polar", sv.PolarCoordinates())])
    ),
    FeatureUnion(
        [
            ("pixels", make_pipeline(sv.RawPixels(4, "gray"), Normalizer())),
            ("nothing", "drop"),
            ("words", sv.BagOfVisualWords(**WORDS)),
        ],
        transformer_weights={"words": 0.3},
    ),
]


def assert_close(found, expected, share=0.002):
    """Roots magnify rounding near zero, so each row is compared as a whole."""
    assert (found.dtype, found.shape) == (np.float32, expected.shape)
    errors, lengths = (
        np.linalg.norm(rows.reshape(len(rows), -1), axis=1) for rows in (found - expected, expected)
    )
    np.testing.assert_array_less(errors, share * lengths + 1e-30)


@pytest.mark.filterwarnings("ignore:.*no descriptors")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda it: " ".join(repr(it).split()))
def test_features_at_the_training_size_and_at_another(transformer, photo, tmp_path):
    model = clone(transformer).fit(crops(photo, (32, 40), 12))
    for X in crops(photo[5:], (32, 40)), crops(photo[5:], (53, 29)):
        assert_close(exported(model, X, tmp_path), model.transform(list(X)))


@pytest.mark.filterwarnings("ignore:.*no descriptors")
def test_a_blank_image_has_zero_features(photo, tmp_path):
    X = crops(photo, (24, 24))
    # Fitted on X alone, a Gaussian would shrink onto the sky, and its gradients be mere rounding.
    model = sv.FisherVector(add_color=True, **WORDS).fit(crops(photo[5:], (32, 40), 12))
    X[1] = (200, 30, 30)
    found = exported(model, X, tmp_path)
    assert not found[1].any()
    assert_close(found, model.transform(X))


@pytest.mark.parametrize("size", [(1, 30), (2, 2)])
def test_images_smaller_than_a_region(size, photo, tmp_path):
    model = sv.FisherVector(SIFT, add_color=True, norm="l2", **WORDS).fit(crops(photo, (32, 32)))
    X = crops(photo, size)[1:]
    assert_close(exported(model, X, tmp_path), model.transform(X), 0.02)


@pytest.mark.parametrize("crop", [0.95, None])
@pytest.mark.parametrize("any_size", [False, True])
def test_pillows_resizing_before_a_pretrained_network(any_size, crop, photo, tmp_path):
    model = tiny_pretrained()
    model.preprocessing_ |= {"crop_pct": crop, "input_size": [3, 16, 20]}
    model.layers_ = [("same", sv.nn.Dropout(0)), ("all", sv.nn.Flatten())]
    model.params_ = model.state_ = {"same": {}, "all": {}}
    path = tmp_path / "model.onnx"
    for size in (16, 16), (8, 8), (41, 30), (9, 100), (31, 17):
        X = crops(photo, size)
        if not (any_size and path.exists()):
            sv.export_onnx(model, path, "any" if any_size else size, check=X[:1])
        levels = np.rint(255 * 0.2 * abs(run(path, X) - model.transform(X)))
        assert levels.max() <= 1 and levels.mean() < 0.005  # a few halves round the other way


FORMS = {
    "12-bit": lambda X: X.astype(np.uint16) * 16,
    "16-bit": lambda X: X.astype(np.uint16) * 257,
    "pedestal": lambda X: X.astype(np.uint16) + 29_000,
    "unit": lambda X: X / np.float32(255),
    "signed": lambda X: X.astype(np.float32) * 8 - 1000,
    "two bands": lambda X: X[..., :2].copy(),
    "five bands": lambda X: np.concatenate([X, X[:, ::-1, :, :2]], axis=3),
    "grey": lambda X: X[..., :1].copy(),
    "grey in RGB": lambda X: X[..., :1].repeat(3, axis=3),
}


@pytest.mark.filterwarnings("ignore:.*(bands|band 1|another scale)")
@pytest.mark.parametrize("form", FORMS)
def test_the_input_has_the_form_of_the_training_images(form, photo, tmp_path):
    X = FORMS[form](crops(photo, (20, 24)))
    parts = sv.RawPixels(7), sv.RawPixels(7, "rgb"), sv.VLAD(sv.Patches(4, 4), norm="l2", **WORDS)
    model = FeatureUnion([(str(number), part) for number, part in enumerate(parts)]).fit(X)
    if X.dtype == np.uint16:
        X[0, 3, 3] = 65_535  # a hot pixel, which the model clips
    sv.export_onnx(model, tmp_path / "default.onnx")
    described = metadata(tmp_path / "default.onnx")["input"]
    assert (described["dtype"], described["shape"]) == (X.dtype.name, list(X.shape[1:]))
    assert_close(run(tmp_path / "default.onnx", X), model.transform(X))


def test_a_named_value_range_holds_for_bytes_too(photo, tmp_path):
    X = crops(photo, (8, 8))
    model = sv.RawPixels(center=False, value_range=(50, 150)).fit(X)
    assert_close(exported(model, X, tmp_path), (X.reshape(6, -1) - 50.0) / 100, 1e-6)
    assert metadata(tmp_path / "model.onnx")["input"]["value_range"] == [50, 150]


def test_other_channels_and_dtypes_on_request(photo, tmp_path):
    X = crops(photo, (8, 8))
    model = sv.RawPixels().fit(X)
    for other in X[..., :1].copy(), np.concatenate([X, X[:, ::-1, :, :1]], axis=3):
        found = exported(model, other, tmp_path, channels=other.shape[3])
        assert_close(found, model.transform(other), 1e-6)
    model.fit(X / 255)
    assert_close(exported(model, X, tmp_path, dtype="uint8"), model.transform(X / 255), 1e-6)
    masks = X > 128
    assert sv.export_onnx(model.fit(masks), tmp_path / "m.onnx", check=masks).within_tolerance == 1
    scans = X.astype(np.int16) * 8 - 1000
    model.fit(scans)
    assert_close(exported(model, scans, tmp_path, dtype="int16"), model.transform(scans), 1e-6)
