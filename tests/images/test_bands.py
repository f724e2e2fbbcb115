"""Grey, colour, opacity and further bands."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import skvision as sv
from skvision import RawPixels
from skvision.images import describe_pixels

pytestmark = pytest.mark.filterwarnings("error")


def noise(bands):
    return np.random.default_rng(0).integers(256, size=(12, 16, 16, bands), dtype=np.uint8)


def seen(X, **settings):
    return RawPixels(center=False, **settings).fit_transform(X).reshape(len(X), 16, 16, -1)


def test_grey_stored_as_rgb_is_grey():
    grey = noise(1)
    X = grey.repeat(3, axis=3)
    for form in X, list(map(Image.fromarray, X)), [X[0], *grey[1:]]:
        np.testing.assert_array_equal(seen(form), seen(grey))
    assert describe_pixels(X) == "8-bit grey (stored as RGB)"
    assert seen(X, color="rgb").shape == seen(X, color="keep").shape == X.shape
    X[7, 3, 3, 0] ^= 1
    assert seen(X).shape == seen(np.zeros_like(X)).shape == X.shape


def test_an_arrays_fourth_channel_is_opacity_only_if_it_looks_so():
    X = noise(4)
    np.testing.assert_allclose(seen(X), X / 255, rtol=1e-6)
    X[..., 3] = np.where(X[..., 3] > 240, X[..., 3], 0)  # a sparse stain, here and there saturated
    assert seen(X).shape == X.shape
    X[..., 3] = 255
    X[:, :4, :, 3] = 0
    expected = np.where(X[..., 3:], X[..., :3] / 255, 1)
    np.testing.assert_allclose(seen(X), expected, rtol=1e-6)
    deep = np.rint(X / 255 * [4095, 4095, 4095, 65535]).astype(np.uint16)
    np.testing.assert_allclose(seen(deep), expected, atol=1e-3)


def test_files_say_what_their_fourth_band_is(tmp_path, notes):
    X, path = noise(4)[:1], tmp_path / "a.tif"
    tifffile.imwrite(path, X[0], photometric="rgb", extrasamples=[0])
    np.testing.assert_array_equal(seen([path]), seen(X))
    tifffile.imwrite(path, X[0], photometric="rgb")
    np.testing.assert_array_equal(seen([path]), seen(X))
    assert "holds data" in notes()
    assert describe_pixels([path]) == "8-bit with 4 channels"
    Image.fromarray(X[0]).save(tmp_path / "a.png")
    for image in path, tmp_path / "a.png", Image.fromarray(X[0]):
        np.testing.assert_array_equal(seen([image], color="keep"), seen(X))
    assert seen([tmp_path / "a.png", X[0, ..., :3]], color="keep").shape[3] == 3


def test_data_that_only_some_tiffs_call_opacity_is_refused(tmp_path, as_fitted_in):
    X, path = noise(4), tmp_path / "a.tif"
    tifffile.imwrite(path, X[0], photometric="rgb")
    model = RawPixels().fit(X[..., :3])
    for method in model.transform, RawPixels().fit:
        with pytest.raises(ValueError, match=r"a\.tif is marked as opacity"):
            method([X[1, ..., :3], path])
    assert as_fitted_in(3, model).transform([path]).shape == (1, 16 * 16 * 3)


def test_a_tiffs_true_opacity_is_composited(tmp_path):
    X, path = noise(4)[0], tmp_path / "a.tif"
    X[..., 3] = 255
    X[:10, :, 3] = 0
    tifffile.imwrite(path, X, photometric="rgb")
    np.testing.assert_allclose(seen([path])[0], np.where(X[..., 3:], X[..., :3] / 255, 1), 1e-6)


def test_an_animation_is_its_first_frame(tmp_path, notes):
    first, second = map(Image.fromarray, noise(3)[:2])
    first.save(tmp_path / "a.png", save_all=True, append_images=[second])
    np.testing.assert_array_equal(seen([tmp_path / "a.png"]), seen([first]))
    assert "first frame" in notes()


@pytest.mark.parametrize("bands", [2, 4, 13])
@pytest.mark.parametrize("recipe", ["pixels-softmax", "polar", "bovw", "fisher", "patches", "cnn"])
def test_recipes_learn_from_the_last_band(recipe, bands, notes):
    X, y = noise(bands)[[0] * 12] // 16, np.arange(12) % 2  # the other bands tell nothing
    X[y == 0, ::4, :, -1] = X[y == 1, :, ::4, -1] = 250
    model = sv.make_recipe(recipe)
    quick = {"max_iter": 30, "augment": None, "width": 4} if recipe == "cnn" else {}
    model[-1].set_params(**quick or {"alpha": 1e-3})
    if recipe in ("bovw", "fisher", "patches"):
        model[0].set_params(n_words=4)
    model.fit(X[:8], y[:8])
    said = f"the mean of the {bands} bands" in notes()
    assert said == (recipe in ("bovw", "fisher"))
    assert model.score(X[8:], y[8:]) == 1


@pytest.mark.parametrize(
    ("bands", "expected", "words"),
    [
        (2, [0, 1, 0.5], "band 1 as red, band 2 as green and the mean of bands 1 to 2 as blue"),
        (4, [0.5, 2, 3], "the mean of bands 1 to 2 as red, band 3 as green and band 4 as blue"),
    ],
)
def test_bands_become_rgb_as_the_note_says(bands, expected, words, notes):
    X = np.ones((1, 16, 16, 1)) * np.arange(bands) / 10
    assert seen(X, color="rgb")[0, 0, 0] * 10 == pytest.approx(expected)
    assert words in notes()


@pytest.mark.parametrize(("fitted", "new"), [(13, 12), (13, 1), (4, 3), (3, 5), (1, 2)])
def test_another_number_of_bands_is_an_error(fitted, new):
    with pytest.raises(ValueError, match=f"Expected {fitted} channels, but image . has {new}"):
        RawPixels().fit(noise(fitted)).transform(noise(new))


def test_a_batch_is_described_without_its_bad_files(tmp_path):
    tifffile.imwrite(tmp_path / "z.tif", noise(1)[..., 0], imagej=True, metadata={"axes": "ZYX"})
    missing = tmp_path / "missing.png"
    assert describe_pixels([missing]) == "no readable pixels"
    assert describe_pixels([missing, tmp_path / "z.tif", noise(3)[0]]) == "8-bit colour"
    X = noise(13).astype(np.int16)
    assert describe_pixels(X) == "int16 (0 to 255) with 13 channels"
    X = noise(1) / 255
    X[0, 0, 0] = np.nan
    assert describe_pixels(X.reshape(12, 16, 16)) == "float64 (0 to 1) grey"
