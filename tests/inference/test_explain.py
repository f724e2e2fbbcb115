import numpy as np
import pytest
import tifffile
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skvision as sv
from skvision import nn
from skvision.report._heat import _overlaid, heat_peak


@pytest.fixture(scope="module")
def marked():
    """Wide images. The class "mark" has a bright square, low and right of the middle."""
    rng, y = np.random.default_rng(0), np.array(["mark", "plain"] * 12)
    X = rng.integers(60, 90, (24, 32, 48), dtype=np.uint8)
    X[::2, 20:26, 28:34] = rng.integers(200, 256, (12, 6, 6))
    return X, y


@pytest.fixture
def small(resnet_folder, short_resnet):
    return {"model": "resnet18", "size": 32, "weights": resnet_folder}


def peak(heat):
    """In the pixels of `marked`."""
    return (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape * (32, 48)


def pixels(classifier=None, **settings):
    return make_pipeline(sv.RawPixels(**settings), classifier or sv.LinearClassifier(alpha=0.1))


MODELS = {
    "pixels": lambda _: pixels(),
    "cropped": lambda _: pixels(size=16, resize_mode="crop"),
    "padded": lambda _: pixels(size=16, resize_mode="pad"),
    "arrays": lambda _: sv.LinearClassifier(alpha=1),
    "neighbours": lambda _: pixels(KNeighborsClassifier(20, weights="distance")),
    "calibrated": lambda _: sv.CalibratedClassifier(pixels()),
    "calibrated head": lambda _: pixels(sv.CalibratedClassifier(sv.LinearClassifier(alpha=0.1))),
    "search": lambda _: GridSearchCV(pixels(), {"rawpixels__size": [16]}, cv=2),
    "auto": lambda _: sv.AutoClassifier(recipes=["pixels-svm"], duplicates="ignore", n_jobs=1),
    "polar": lambda _: sv.make_recipe("polar"),
    "patches": lambda _: sv.RegionClassifier(sv.Patches(), random_state=0),
    "regions": lambda it: sv.RegionClassifier(sv.PretrainedDescriptor(**it), random_state=0),
    "tiles": lambda it: sv.RegionClassifier(sv.PretrainedDescriptor(tiles=(1, 2), **it), alpha=0.1),
    **{
        f"mean, {mode}": lambda it, mode=mode: make_pipeline(
            sv.PretrainedFeatures(resize_mode=mode, **it), sv.LinearClassifier(alpha=1e-3)
        )
        for mode in ("crop", "pad", "stretch")
    },
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_the_peak_is_on_the_evidence(name, marked, small):
    X, y = marked
    (heat,) = sv.explain(MODELS[name](small).fit(X, y), X[:1])
    assert (heat.dtype, heat.ndim) == (np.float32, 2)
    np.testing.assert_allclose(peak(heat), (23, 31), atol=6)


def test_pixels_add_up_to_the_score(digits):
    X, y = digits
    model = pixels().fit(X, y)
    totals = np.sum(sv.explain(model, X[:5], label=3), axis=(1, 2)) + model[-1].intercept_[3]
    np.testing.assert_allclose(totals, model.decision_function(X[:5])[:, 3], atol=1e-4)


def test_the_mean_of_a_networks_map_is_the_score(marked, small):
    X, y = marked
    features = sv.PretrainedFeatures(resize_mode="stretch", **small)
    model = make_pipeline(features, StandardScaler(), LogisticRegression()).fit(X, y)
    means = np.mean(sv.explain(model, X[:4], label="mark"), axis=(1, 2))
    np.testing.assert_allclose(means, -model.decision_function(X[:4]) / 2, atol=0.01)


@pytest.mark.slow
def test_so_it_is_with_dinov2s_class_token(striped):
    model = sv.make_recipe("dinov2").set_params(features__size=42).fit(*(it[::3] for it in striped))
    maps, scores = sv.explain(model, striped[0][:2]), model.decision_function(striped[0][:2])
    np.testing.assert_allclose(np.mean(maps, axis=(1, 2)), scores.max(axis=1), atol=0.01)
    assert maps[0].shape == (3, 3)


def test_so_it_is_with_a_network_that_ends_in_a_mean_and_averages_with_a_mirror(striped):
    layers = [nn.Conv2D(4, 3), nn.ReLU(), nn.GlobalMeanPool()]
    model = sv.CNNClassifier(layers, max_iter=2, average_mirrored=True).fit(*striped)
    maps, scores = sv.explain(model, striped[0][:3]), model.decision_function(striped[0][:3])
    np.testing.assert_allclose(np.mean(maps, axis=(1, 2)), scores.max(axis=1), atol=1e-4)


def test_the_soft_maximum_of_the_regions_map_is_the_score(striped, small):
    model = sv.RegionClassifier(sv.PretrainedDescriptor(**small), alpha=0.1).fit(*striped)
    pooled = np.log(np.mean(np.exp(sv.explain(model, striped[0][:3], "flat")), axis=(1, 2)))
    expected = model.decision_function(striped[0][:3])[:, 0]
    np.testing.assert_allclose(pooled + model.intercept_[0], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["cropped", "polar"])
def test_a_turned_file_has_an_upright_map(name, marked, tmp_path):
    X, y = marked
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(X[0])).save(tmp_path / "turned.png", exif=exif)
    model = MODELS[name](None).fit(X, y)
    found, expected = sv.explain(model, [tmp_path / "turned.png"]), sv.explain(model, X[:1])
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


def test_labels_and_flat_rows(marked):
    X, y = marked
    model = sv.make_recipe("polar").set_params(features__image_shape=(32, 48))
    flat = X.reshape(24, -1)
    mark, plain = sv.explain(model.fit(flat, y), flat[[0, 0]], ["mark", "plain"])
    np.testing.assert_allclose(mark, -plain)
    with pytest.raises(ValueError, match="'dent' is not one of"):
        sv.explain(model, flat[:1], "dent")
    with pytest.raises(ValueError, match="one label, or 1"):
        sv.explain(model, flat[:1], y)
    with pytest.raises(ValueError, match="X is flat"):
        sv.explain(sv.LinearClassifier().fit(flat[:, :9], y), flat[:, :9])


def test_what_is_cropped_away_is_never_the_peak(marked, small):
    X, y = marked
    model = MODELS["mean, crop"](small).fit(X, y)
    model[-1].intercept_ -= 1000  # so that all scores are negative
    for label in "mark", "plain":
        (heat,) = sv.explain(model, X[1:2], label)
        assert heat[:, 0].max() == heat[:, -1].max() == heat.min() < heat.max()


@pytest.mark.parametrize("dtype", ["float32", "int16", "int32", "uint16", "uint8"])
def test_occlusion_explains_a_file_as_it_does_its_array(dtype, marked, tmp_path):
    X, y = marked[0].astype(dtype), marked[1]
    tifffile.imwrite(tmp_path / "plain.tif", X[1])  # its own range is far narrower than the set's
    model = sv.make_recipe("polar").fit(X, y)
    read = X[1:2].astype("float32" if dtype.startswith("int") else dtype)  # as such a file is
    found, expected = sv.explain(model, [tmp_path / "plain.tif"]), sv.explain(model, read)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_page_colours_the_peak_of_a_map_that_is_mostly_cropped():
    heat = np.full((1, 10), -9.0)
    heat[0, 3:7] = -9, -6, -2, -7
    picture = _overlaid(np.zeros((1, 10, 3)), heat, heat_peak([heat]))
    assert np.flatnonzero(picture.sum(axis=(0, 2))).tolist() == [5]


def test_a_narrow_grey_image_is_not_taken_for_a_row_of_colours():
    images = list(np.random.default_rng(0).integers(256, size=(6, 20, 24), dtype=np.uint8))
    model = make_pipeline(sv.RawPixels(8), KNeighborsClassifier(1))
    model.fit(images, np.arange(6) % 2)
    assert sv.explain(model, [images[0][:, :3]])[0].shape == (8, 3)


@pytest.mark.parametrize("is_transformer", [False, True])
def test_statistics_have_a_map_whose_mean_is_the_score(is_transformer, marked, small, tiny_dinov2):
    X, y = marked
    network = {"model": "dinov2-small", "size": 84} if is_transformer else small
    features = sv.PretrainedFeatures(pooling="statistics", **network)
    model = make_pipeline(features, sv.LinearClassifier(alpha=1)).fit(X[:12], y[:12])
    maps = sv.explain(model, X[12:14], label="mark")
    expected = -model.decision_function(X[12:14]) / 2
    np.testing.assert_allclose(np.mean(maps, axis=(1, 2)), expected, atol=0.01)
    np.testing.assert_allclose(peak(maps[0]), (23, 31), atol=6)


@pytest.mark.parametrize("kind", ["mean", "std", "max", "min"])
def test_a_map_has_each_region_s_share_of_a_statistic(kind, marked, small):
    X, y = marked
    features = sv.PretrainedFeatures(pooling="statistics", **small)
    model = make_pipeline(features, LogisticRegression()).fit(X[:6], y[:6])
    grid = sv.PretrainedDescriptor(**small).fit(X).describe(X[0])[0]
    channel = np.ptp(grid, axis=0).argmax()
    is_used = features.get_feature_names_out() == f"resnet18_stage1_{kind}_{channel}"
    model[-1].coef_ = 2 * features.scale_ * is_used[None]
    (heat,), x = sv.explain(model, X[:1], label="plain"), grid[:, channel]
    offsets = x - x.mean()
    above, below = offsets.clip(min=0) ** 2, offsets.clip(max=0) ** 2
    expected = {
        "mean": x,
        "std": offsets**2 / x.std(),
        "max": x + offsets.max() * above / above.mean(),
        "min": x + offsets.min() * below / below.mean(),
    }[kind]
    found, scale = heat.ravel() - heat.mean(), np.ptp(expected)
    np.testing.assert_allclose(found, expected - expected.mean(), atol=0.01 * scale)


@pytest.mark.slow
def test_each_of_several_labels_has_its_own_peak(marked):
    X, Y = marked[0].copy(), np.column_stack([marked[1] == "mark", np.arange(24) % 4 < 2])
    X[Y[:, 1], 6:12, 8:14] = 255 * (np.arange(6) % 2)
    maps = sv.explain(MODELS["patches"](None).fit(X, Y * 1), X[[0, 0]], [0, 1])
    np.testing.assert_allclose([peak(heat) for heat in maps], [(23, 31), (9, 11)], atol=6)


@pytest.mark.parametrize("is_tuned", [False, True])
@pytest.mark.slow
def test_the_mean_of_a_labels_map_is_its_own_score(is_tuned, marked, small):
    X, Y = marked[0], np.column_stack([marked[1] == "mark", np.arange(24) % 3 == 0]) * 1
    tuned = sv.FineTunedClassifier(resize_mode="stretch", max_iter=1, random_state=0, **small)
    model = (tuned if is_tuned else MODELS["mean, stretch"](small)).fit(X, Y)
    means = np.mean(sv.explain(model, X[:4], 1), axis=(1, 2))
    np.testing.assert_allclose(means, model.decision_function(X[:4])[:, 1], atol=1e-2)


def test_the_mean_of_a_regressors_map_is_its_prediction(marked, small):
    X, y = marked[0], 10 + 5.0 * (marked[1] == "mark")
    model = sv.make_recipe("pretrained", target="number")
    model["features"].set_params(resize_mode="stretch", **small)
    means = np.mean(sv.explain(model.fit(X, y), X[:4]), axis=(1, 2))
    np.testing.assert_allclose(means.clip(y.min(), y.max()), model.predict(X[:4]), atol=1e-2)
