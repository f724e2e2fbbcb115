"""Colour profiles, against the formulas of the colour spaces."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from imagecodecs import cms_profile
from PIL import Image, ImageCms

from skvision import RawPixels
from skvision.images import read_image

pytestmark = pytest.mark.filterwarnings("error")

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ADOBE_RGB = bytes(cms_profile("adobergb"))
# Adobe RGB has a gamma of 2.2, and differs from sRGB only in its green primary.
TO_LINEAR_SRGB = np.array([[1.3984, -0.3984, 0], [0, 1, 0], [0, -0.0429, 1.0429]])
STORED = (
    np.random.default_rng(0).integers(110, 190, (4, 4, 3), np.uint8).repeat(16, 0).repeat(16, 1)
)


def encoded(linear):
    return 1.055 * linear ** (1 / 2.4) - 0.055


SHOWN = encoded((STORED / 255) ** 2.2 @ TO_LINEAR_SRGB.T)


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        ("png", "RGB", {}),
        ("png", "RGBA", {}),
        ("png", "P", {}),
        ("jpg", "RGB", {"quality": 100, "subsampling": 0}),
        ("webp", "RGB", {"lossless": True}),
        ("tif", "RGB", {}),
        ("tif", "RGBA", {}),
        ("tif", "P", {}),
        ("tif", "RGB", {"compression": "jpeg", "quality": 100}),
    ],
)
def test_colours_become_srgb(tmp_path, suffix, mode, options):
    path, image = tmp_path / f"a.{suffix}", Image.fromarray(STORED)
    image = image.quantize() if mode == "P" else image.convert(mode)
    image.save(path, icc_profile=ADOBE_RGB, **options)
    np.testing.assert_allclose(read_image(path), SHOWN * 255, atol=3)
    with Image.open(path) as opened:
        rows = RawPixels(center=False).fit_transform([opened])
    np.testing.assert_allclose(rows[0], SHOWN.ravel(), atol=3 / 255)


def test_a_large_jpeg_that_is_decoded_small(tmp_path):
    large = Image.fromarray(STORED).resize((1024, 1024), Image.Resampling.NEAREST)
    large.save(tmp_path / "a.jpg", icc_profile=ADOBE_RGB, quality=98, subsampling=0)
    rows = RawPixels(64, center=False).fit_transform([tmp_path / "a.jpg"])
    np.testing.assert_allclose(rows[0], SHOWN.ravel(), atol=3 / 255)


def test_16_bits_stay_16_bits(tmp_path):
    deep = STORED * np.uint16(257)
    tifffile.imwrite(tmp_path / "a.tif", deep, extratags=[(34675, 7, None, ADOBE_RGB)])
    png, chunk = cv2.imencode(".png", deep[..., ::-1])[1].tobytes(), b"iCCPa\0\0"
    chunk += zlib.compress(ADOBE_RGB)
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    for file in tmp_path / "a.tif", png[:33] + chunk + png[33:]:
        np.testing.assert_allclose(read_image(file) / 65535, SHOWN, atol=3e-3)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_grey_stays_grey(tmp_path, suffix):
    path, grey = tmp_path / f"a.{suffix}", STORED[..., 0]
    Image.fromarray(grey).save(path, icc_profile=bytes(cms_profile("gray", gamma=1.0)))
    np.testing.assert_allclose(read_image(path), encoded(grey / 255) * 255, atol=1.5)


@pytest.mark.parametrize(
    "profile",
    [SRGB, ADOBE_RGB[:150], b"x", bytes(cms_profile("gray", gamma=1.0))],
    ids=["sRGB", "cut short", "no profile", "for grey"],
)
def test_profiles_that_change_nothing(tmp_path, profile):
    Image.fromarray(STORED).save(tmp_path / "a.png", icc_profile=profile)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), STORED)


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_older_models_go_on_ignoring_profiles(tmp_path, as_fitted_in, version, suffix):
    Image.fromarray(STORED).save(tmp_path / f"a.{suffix}", icc_profile=ADOBE_RGB)
    model = as_fitted_in(version, RawPixels(center=False).fit([STORED]))
    np.testing.assert_allclose(model.transform([tmp_path / f"a.{suffix}"])[0] * 255, STORED.ravel())
