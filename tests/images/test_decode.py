import io
import os
import struct
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageFile

from skvision import RawPixels
from skvision.images import read_image
from skvision.images._decode import read_header


@pytest.fixture
def picture(photo):
    return Image.fromarray(photo).resize((60, 40))


def gap(path, expected):
    return np.abs(read_image(path).astype(float) - np.asarray(expected)).mean()


def png(width, height, depth, kind, rows, *extra):
    """A PNG, written from its specification."""
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)
    chunks = [header, *extra, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("name", "mode", "options", "loss"),
    [
        ("a.png", "RGB", {}, 0),
        ("a.png", "RGBA", {}, 0),
        ("a.png", "P", {}, 15),
        ("a.bmp", "RGB", {}, 0),
        ("a.ppm", "RGB", {}, 0),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.jpg", "RGB", {"progressive": True, "quality": 95}, 4),
        ("a.jpg", "CMYK", {"quality": 95}, 4),
        ("a.webp", "RGB", {"lossless": True}, 0),
        ("a.gif", "RGB", {}, 4),
        ("a.avif", "RGB", {"quality": 95}, 4),
    ],
)
def test_formats_give_the_same_pixels(picture, tmp_path, name, mode, options, loss):
    picture.convert(mode).save(tmp_path / name, **options)
    assert gap(tmp_path / name, picture) <= loss
    assert read_header(tmp_path / name)[:3] == (40, 60, 3)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm", "float.tif", "a.gif"])
def test_grey_in_any_depth_gives_the_same_features(picture, tmp_path, name):
    grey = np.asarray(picture.convert("L"))
    stored = {"float.tif": grey / np.float32(255), "a.gif": grey}.get(name, grey * np.uint16(257))
    Image.fromarray(stored).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), stored)
    np.testing.assert_allclose(
        RawPixels(center=False).fit_transform([tmp_path / name])[0], grey.ravel() / 255, atol=1e-6
    )


# How the stored pixels lie, for each value of the tag.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).T,
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(picture, tmp_path, orientation, suffix):
    grey, exif, path = np.asarray(picture.convert("L")), Image.Exif(), tmp_path / f"a.{suffix}"
    exif[274] = orientation
    Image.fromarray(STORED[orientation](grey)).save(
        path, exif=exif, **({} if suffix == "tif" else {"quality": 98})
    )
    assert np.abs(np.atleast_3d(read_image(path))[..., 0] - grey.astype(float)).mean() < 2
    assert read_header(path)[:2] == (40, 60)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            png(2, 1, 8, 6, bytes([0, 255, 0, 0, 0, 0, 0, 255, 51])),
            [[[255, 255, 255], [204, 204, 255]]],
        ),
        (png(1, 1, 16, 2, bytes([0, 0, 1, 1, 2, 255, 3])), [[[1, 258, 65283]]]),
        (png(2, 1, 16, 4, bytes([0, 1, 2, 255, 255, 1, 2, 0, 0])), [[258, 65535]]),
        (png(1, 1, 16, 6, bytes([0, 0, 0, 0, 5, 0, 10, 51, 51])), [[[52428, 52429, 52430]]]),
        (b"P6 1 1 1023\n" + bytes([0, 0, 1, 85, 3, 255]), [[[0, 21845, 65535]]]),
        (png(1, 1, 8, 4, bytes([0, 0, 51])), [[204]]),
        (png(2, 1, 1, 0, bytes([0, 0b01000000])), [[0, 255]]),
        (png(2, 1, 4, 0, bytes([0, 0x12]), b"tRNS\0\2"), [[17, 255]]),
        (png(2, 1, 16, 0, bytes([0, 1, 2, 1, 3]), b"tRNS\1\3"), [[258, 65535]]),
        (
            png(1, 1, 16, 2, bytes([0, 1, 9, 2, 9, 3, 9]), b"tRNS\1\x09\2\x09\3\x09"),
            [[[65535] * 3]],
        ),
        (
            png(2, 1, 8, 3, bytes([0, 0, 1]), b"PLTE\1\2\3\4\5\6", b"tRNS\0"),
            [[[255] * 3, [4, 5, 6]]],
        ),
    ],
)
def test_depths_and_transparency_at_worked_values(tmp_path, content, expected):
    (tmp_path / "a.png").write_bytes(content)
    assert read_image(tmp_path / "a.png").tolist() == expected


def test_a_tiff_whose_zero_is_white(tmp_path):
    Image.fromarray(np.uint16([[0, 1000]])).save(tmp_path / "a.tif", tiffinfo={262: 0})
    assert read_image(tmp_path / "a.tif").tolist() == [[65535, 64535]]


def test_heic_needs_its_extra(picture, tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").from_pillow(picture).save(tmp_path / "a.heic", quality=95)
    assert gap(tmp_path / "a.heic", picture) < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImportError, match=r"a\.heic.*\[heic\]"):
        read_image(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "gif", "webp", "avif", "ppm"])
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("lenient", [False, True])
def test_truncated_files_name_their_path(picture, tmp_path, suffix, lenient, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)  # other code may have set it
    picture.save(path := tmp_path / f"cut.{suffix}")
    assert read_image(path).shape == (40, 60, 3)
    content = path.read_bytes()
    for length in (0, 9, len(content) // 2):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=f"cut.{suffix}"):
            read_image(path)


def test_other_files_are_refused(picture, tmp_path):
    picture.save(tmp_path / "eps.jpg", "EPS")
    (tmp_path / "huge.png").write_bytes(png(60000, 60000, 8, 2, b""))
    for name, message in (
        ("eps.jpg", "not one of"),
        ("huge.png", "past the limit"),
        ("none.png", "no such file"),
    ):
        with pytest.raises((ValueError, FileNotFoundError), match=f"{name}.*{message}"):
            read_image(tmp_path / name)
    with pytest.raises(ValueError, match="path must be"):
        read_image(np.zeros((2, 2)))


@pytest.mark.filterwarnings("error")
def test_the_largest_cameras_are_within_the_limit(tmp_path):
    (tmp_path / "a.png").write_bytes(png(16320, 12240, 8, 2, b""))
    assert read_header(tmp_path / "a.png")[:2] == (12240, 16320)


def test_a_large_jpeg_is_decoded_small_to_nearly_the_same_pixels(picture, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    picture.resize((1800, 1200)).save(tmp_path / "a.jpg", exif=exif)
    pixels = RawPixels((30, 20), center=False, resize_mode="crop")
    np.testing.assert_allclose(
        *pixels.fit_transform([tmp_path / "a.jpg", read_image(tmp_path / "a.jpg")]), atol=0.03
    )


def test_an_orientation_in_xmp_or_beside_an_odd_tag(picture, tmp_path):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    entries = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack("<HHI4s", 282, 2, 3, b"72")
    odd = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4)  # the resolution is text
    for name, options in [
        ("xmp.jpg", {"xmp": xmp, "quality": 98}),
        ("odd.jpg", {"exif": odd, "quality": 98}),
        ("xmp.tif", {"tiffinfo": {700: xmp}}),
    ]:
        picture.save(tmp_path / name, **options)
        assert gap(tmp_path / name, np.rot90(picture, -1)) < 4
        assert read_header(tmp_path / name)[:2] == (60, 40)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_bytes_and_open_files_are_images(picture, tmp_path, suffix):
    picture.save(path := tmp_path / f"a.{suffix}", compression="tiff_lzw")
    content, model = path.read_bytes(), RawPixels(center=False).fit([path])
    expected = model.transform([path])
    just_written = io.BytesIO()
    just_written.write(content)
    with path.open("rb") as file:
        for upload in content, bytearray(content), memoryview(content), just_written, file, file:
            np.testing.assert_array_equal(model.transform([upload]), expected)
            np.testing.assert_array_equal(read_image(upload), read_image(os.fsencode(path)))
        assert file.tell() == 0
    stream = SimpleNamespace(read=io.BytesIO(content).read)
    for batch in np.array([content]), iter([content]), [stream]:
        np.testing.assert_array_equal(model.fit_transform(batch), expected)


def test_mistakes_with_uploads_are_named(picture):
    async def read():
        pass

    for X, message in [
        (b"content", "single image"),
        (io.BytesIO(), "single image"),
        ([picture, b""], "image 1: the file is empty"),
        ([io.StringIO()], "binary mode"),
        ([SimpleNamespace(read=read)], "await"),
    ]:
        with pytest.raises(ValueError, match=message):
            RawPixels().fit(X)
