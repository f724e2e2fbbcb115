"""Bit depths: the scale is settled in fit, and another one is refused."""

import cv2
import numpy as np
import pytest
import tifffile
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision import RawPixels, plotting
from skvision._runtime.cache.fingerprint import fingerprint
from skvision.images import ScaleError, describe_pixels, why_on_another_scale

pytestmark = pytest.mark.filterwarnings("error")

PICTURES = np.random.default_rng(0).integers(256, size=(10, 12, 12, 3), dtype=np.uint8)


def in_bits(X, bits):
    return X if bits == 8 else np.rint(X * ((2**bits - 1) / 255)).astype(np.uint16)


def seen(X):
    """The pixels that reach an estimator."""
    return RawPixels(center=False).fit_transform(X).reshape(len(X), 12, 12, -1)


def saved(X, folder, suffix):
    paths = [str(folder / f"{index}.{suffix}") for index in range(len(X))]
    assert all(cv2.imwrite(path, image[..., ::-1]) for path, image in zip(paths, X, strict=True))
    return paths


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("form", ["array", "png", "tif", "ppm"])
@pytest.mark.parametrize("brightness", [1, 0.4])
def test_every_depth_gives_the_same_pixels(tmp_path, bits, form, brightness):
    X = (PICTURES * brightness).astype(np.uint8)
    deep = in_bits(X, bits) if form == "array" else saved(in_bits(X, bits), tmp_path, form)
    np.testing.assert_allclose(seen(deep), X / 255, atol=0.5 / 1023)
    assert describe_pixels(deep).startswith(f"{bits}-bit")


@pytest.mark.parametrize(
    "model",
    [
        sv.PolarWarp(),
        sv.VLAD(sv.Patches(), 2, random_state=0),
        sv.CNNClassifier(max_iter=1, width=2, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_estimators_agree_on_8_bits_in_either_container(model):
    y = np.arange(10) % 2
    np.testing.assert_array_equal(
        model.fit_transform(PICTURES.astype(np.uint16), y), model.fit_transform(PICTURES, y)
    )


def test_hot_pixels_and_a_dark_first_image_do_not_set_the_scale():
    X = in_bits(PICTURES, 12)
    X[0] //= 100
    X[1:, 3, 4] = 65535
    expected = X / 4095
    expected[1:, 3, 4] = 2
    np.testing.assert_allclose(seen(X), expected, atol=1e-6)


@pytest.mark.parametrize("where", [np.s_[:, 7], np.s_[:, 7:10, 7:10]], ids=["line", "spot"])
def test_thin_lines_and_small_spots_are_no_hot_pixels(where):
    X = np.full((2, 200, 200), 100, np.uint16)
    X[where] = 4000
    assert RawPixels(8).fit(X).uint16_range_ == (0, 4095)


def test_a_narrow_band_far_above_zero_is_stretched():
    X = PICTURES * np.uint16(4) + 29000
    np.testing.assert_allclose(seen(X), PICTURES / 255, atol=0.03)


def test_8_and_12_bit_files_can_be_mixed():
    mixed = [*PICTURES[:5], *in_bits(PICTURES[5:], 12)]
    np.testing.assert_allclose(seen(mixed), PICTURES / 255, atol=1e-3)
    assert RawPixels().fit(mixed).transform(PICTURES).shape == (10, 432)
    assert describe_pixels(mixed) == "8-bit and 12-bit (stored in 16) colour"


@pytest.mark.parametrize("kind", ["depth", "fill"])
def test_an_image_that_flattens_the_others_is_named(kind):
    X = in_bits(PICTURES, 10).astype(np.uint16 if kind == "depth" else np.float32)
    X[3] = in_bits(PICTURES[3], 16) if kind == "depth" else -32768
    with pytest.raises(ScaleError, match=r"but image 3 spans.*value_range="):
        RawPixels().fit(X)
    assert RawPixels(value_range=(0, 1023)).fit(X).transform(X).shape == (10, 432)


@pytest.mark.parametrize("fitted", [8, 10, 12, 16])
@pytest.mark.parametrize("new", [8, 10, 12, 16])
def test_another_depth_is_refused(fitted, new):
    model, X = RawPixels(center=False).fit(in_bits(PICTURES, fitted)), in_bits(PICTURES, new)
    if fitted == new or {fitted, new} == {8, 16}:
        np.testing.assert_allclose(model.transform(X), PICTURES.reshape(10, -1) / 255, atol=1e-3)
        return
    with pytest.raises(ScaleError, match="another scale"):
        model.transform(X)
    mixed = [*in_bits(PICTURES, fitted), X[0]]
    assert [bool(it) for it in why_on_another_scale(model, mixed)] == [False] * 10 + [True]
    with pytest.warns(UserWarning, match="One is image 10"):
        rows = model.transform(mixed)
    np.testing.assert_allclose(rows[:10], PICTURES.reshape(10, -1) / 255, atol=1e-3)


def test_every_image_of_a_large_batch_is_judged():
    X = np.tile(in_bits(PICTURES, 16), (30, 1, 1, 1))
    model = RawPixels().fit(X)
    X[::7] //= 16
    assert np.flatnonzero(why_on_another_scale(model, X)).tolist() == list(range(0, 300, 7))
    with pytest.raises(ScaleError):
        model.transform(np.tile(X[::7], (10, 1, 1, 1)))
    assert why_on_another_scale(sv.LinearClassifier(), X[:2]) == [None, None]


def test_values_beyond_a_named_window_are_as_in_training():
    X = PICTURES * 16.0 - 1000
    assert why_on_another_scale(RawPixels(value_range=(0, 80)).fit(X), X) == [None] * 10


def test_a_named_range_and_floats_notice_other_depths_too():
    X = in_bits(PICTURES, 12)
    named, floats = RawPixels(value_range=(0, 4095)).fit(X), RawPixels().fit(X * 1.0)
    for model, new in (named, PICTURES), (named, X * 16), (floats, PICTURES * 1.0):
        with pytest.raises(ScaleError, match="another scale"):
            model.transform(new)
    np.testing.assert_array_equal(RawPixels().fit(X).transform(X * 1.0), named.transform(X))


def test_a_rare_class_of_dark_images_is_on_the_scale():
    X = np.tile(in_bits(PICTURES, 12), (4, 1, 1, 1))
    X[5] //= 20
    model = RawPixels().fit(X)
    np.testing.assert_array_equal([model.transform([x])[0] for x in X], model.transform(X))


def test_a_float_image_is_read_the_same_beside_any_other():
    model = RawPixels().fit(PICTURES)
    mixed = [PICTURES[0] / 255, PICTURES[1] * 1.0]
    for X in mixed, np.array(mixed):
        np.testing.assert_allclose(model.transform(X), model.transform(PICTURES[:2]), atol=1e-6)


@pytest.mark.parametrize(
    ("X", "value_range"), [(PICTURES, (0.0, 1.0)), (PICTURES * 1.0, (0.0, 255.0))]
)
def test_plain_inputs_keep_the_fingerprints_that_name_checkpoints(X, value_range):
    images, _ = RawPixels()._fit_images(X)
    assert images.fingerprint() == fingerprint(X, value_range, False, 3, True)


def test_released_models_keep_their_scale_and_their_decoding(tmp_path, as_fitted_in):
    X, path = in_bits(PICTURES, 12), tmp_path / "a.tif"
    colour = as_fitted_in(1, RawPixels(center=False).fit(X))
    np.testing.assert_allclose(colour.transform(X), X.reshape(10, -1) / 65535, rtol=1e-6)
    for suffix in ("png", "tif"):
        rows = colour.transform(saved(X, tmp_path, suffix))
        np.testing.assert_allclose(rows, (X >> 8).reshape(10, -1) / 255, rtol=1e-6)
    grey = as_fitted_in(1, RawPixels(center=False).fit(X[..., 0]))
    tifffile.imwrite(path, X[:2, ..., 0], imagej=True)
    np.testing.assert_allclose(grey.transform([path])[0], X[0, ..., 0].ravel() / 65535, 1e-6)
    # What Pillow misread is mended for them too.
    tifffile.imwrite(path, np.moveaxis(X[0], 2, 0), photometric="rgb")
    np.testing.assert_array_equal(colour.transform([path]), colour.transform(X[:1]))


def test_a_stored_model_that_spells_grey_can_be_fitted_again():
    old = RawPixels.__new__(RawPixels)
    old.__setstate__(RawPixels().__getstate__() | {"color": "grey", "_format": 3})
    assert old.fit(PICTURES).channels_ == 1
    with pytest.raises(ValueError, match="gray"):
        RawPixels(color="grey").fit(PICTURES)


def test_a_descriptor_keeps_the_scale_of_its_fit():
    dark = PICTURES[0] // 8  # alone, it would pass for 10 bits
    expected = sv.ColorStatistics().fit(PICTURES).describe(dark)[0]
    found = sv.ColorStatistics().fit(in_bits(PICTURES, 12)).describe(in_bits(dark, 12))[0]
    np.testing.assert_allclose(found, expected, atol=1e-2)


def test_occlusion_shows_a_file_to_the_model_on_its_own_scale(tmp_path):
    X = in_bits(PICTURES, 12)
    X[1] //= 8
    paths = saved(X, tmp_path, "png")
    model = make_pipeline(RawPixels(), sv.LinearClassifier(alpha=1)).fit(paths, np.arange(10) % 2)
    maps = [
        plotting.plot_occlusion(model, image, ax=Figure().subplots()) for image in (paths[1], X[1])
    ]
    np.testing.assert_allclose(*(ax.images[-1].get_array() for ax in maps), atol=1e-6)
