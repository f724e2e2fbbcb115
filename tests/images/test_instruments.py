"""Files as microscopes, satellites and the scripts around them write them."""

import numpy as np
import pytest
import tifffile

from skvision import RawPixels
from skvision.images import read_image, why_unusable

pytestmark = pytest.mark.filterwarnings("error")
VALUES = np.random.default_rng(0).integers(0, 4096, (16, 16, 40)).astype(np.uint16)


def test_channels_that_were_appended_one_by_one(tmp_path):
    for band in range(3):
        tifffile.imwrite(tmp_path / "a.tif", VALUES[..., band], append=True)
    assert np.array_equal(read_image(tmp_path / "a.tif"), VALUES[..., :3])


def test_a_square_patch_with_more_bands_than_rows(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VALUES)
    assert np.array_equal(read_image(tmp_path / "a.tif"), VALUES)


def test_a_16_bit_channel_keeps_its_numbers_under_a_display_tint(tmp_path):
    green = np.zeros((3, 2**16), np.uint16)
    green[1] = np.arange(2**16)
    tifffile.imwrite(tmp_path / "a.tif", VALUES[..., 0], photometric="palette", colormap=green)
    assert np.array_equal(read_image(tmp_path / "a.tif"), VALUES[..., 0])


@pytest.mark.parametrize(("offset", "is_void"), [(0, True), (-32768, False)])
def test_the_least_int16_is_a_void_if_far_from_the_rest(tmp_path, offset, is_void):
    heights = VALUES[..., 0].astype(np.int16) + np.int16(offset)
    heights[0, 0] = -32768
    tifffile.imwrite(tmp_path / "a.tif", heights)
    assert ("no-data value -32768" in str(why_unusable(tmp_path / "a.tif"))) == is_void


def test_floats_that_are_all_nearly_black_are_stretched(notes):
    X = np.moveaxis(VALUES, 2, 0) / 65535  # 12 bits, as scikit-image turns them into floats
    rows = RawPixels(center=False).fit_transform(X)
    np.testing.assert_allclose(rows, X.reshape(40, -1) * 16, atol=2e-3)
    assert "span only" in notes()


@pytest.mark.parametrize(("shape", "axes"), [((6, 7, 20), "YXC"), ((1, 8, 7, 5), None)])
def test_rows_as_pages_with_named_axes_or_a_batch_axis(tmp_path, shape, axes):
    values = VALUES.ravel()[: np.prod(shape)].reshape(shape)
    tifffile.imwrite(tmp_path / "a.tif", values, metadata={"axes": axes} if axes else {})
    assert np.array_equal(read_image(tmp_path / "a.tif"), values.squeeze())


@pytest.mark.parametrize("scales", [(np.uint16(1), np.uint16(16)), (1 / 4095, 255 / 4095)])
def test_a_set_from_two_cameras_is_refused(scales):
    X = np.concatenate([np.moveaxis(VALUES, 2, 0) * scale for scale in scales])
    with pytest.raises(ValueError, match="two scales"):
        RawPixels().fit(X)


def test_a_few_saturated_images_of_a_smaller_depth_are_refused():
    X = np.moveaxis(VALUES, 2, 0).copy()
    X[:3] = np.minimum(X[:3] // 3, 1023)
    with pytest.raises(ValueError, match="reach 1023"):
        RawPixels().fit(X)


def test_dark_frames_whose_peaks_scatter_around_a_white_are_one_scale():
    X = np.moveaxis(VALUES, 2, 0) * np.uint16(16)
    X[:20] //= 300
    X[:20, 4:8, 4:8] = np.array([250, 255, 255, 262, 270] * 4)[:, None, None]
    assert RawPixels().fit(X).uint16_range_ == (0, 65535)
