"""TIFFs, against what was written, OpenCV and Pillow."""

import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from skvision import RawPixels
from skvision.images import read_header, read_image, why_unusable

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def noise(shape, dtype="uint16"):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def assert_reads(path, expected):
    np.testing.assert_array_equal(read_image(path), expected)
    assert read_header(path)[:3] == np.atleast_3d(expected).shape


def assert_is_a_stack(path, first, as_fitted_in):
    """It is refused, and a model of format 3 goes on reading its first plane."""
    with pytest.raises(ValueError, match=r"a\.tif: it is a stack"):
        read_image(path)
    model = RawPixels(center=False, value_range=(0, 65535)).fit([first])
    np.testing.assert_array_equal(
        as_fitted_in(3, model).transform([path]), model.transform([first])
    )


def retag(path, **values):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
def test_the_numbers_come_back(path, dtype, byteorder, bands):
    pixels = noise((20, 18, bands), dtype)
    layouts = {"contig": pixels, "separate": np.moveaxis(pixels, 2, 0)}
    for layout, stored in layouts.items() if bands > 1 else [(None, pixels[..., 0])]:
        for options in {}, {"compression": "zlib", "tile": (16, 16), "bigtiff": True}:
            options |= {"byteorder": byteorder, "photometric": "minisblack"}
            tifffile.imwrite(path, stored, planarconfig=layout, **options)
            assert_reads(path, pixels.squeeze())


@pytest.mark.parametrize(
    ("dtype", "predictor"), [("u1", 2), ("u2", 1), ("u2", 2), ("i2", 2), ("f4", 1), ("f4", 3)]
)
@pytest.mark.parametrize("shape", [(23, 17), (23, 17, 3), (2, 17)])
def test_lzw_as_opencv_writes_it(path, dtype, predictor, shape):
    pixels = noise(shape, dtype)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 5, cv2.IMWRITE_TIFF_PREDICTOR, predictor]
    options += [cv2.IMWRITE_TIFF_ROWSPERSTRIP, min(5, shape[0])]
    assert cv2.imwrite(str(path), pixels[..., ::-1] if len(shape) == 3 else pixels, options)
    assert_reads(path, pixels)


def test_the_floating_point_predictor_in_planar_tiles_of_which_one_is_left_out(path):
    pixels = noise((2, 20, 30), "f4")
    options = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    tifffile.imwrite(path, pixels, tile=(16, 16), compression="lzw", predictor=3, **options)
    with tifffile.TiffFile(path) as file:
        sizes = file.pages[0].databytecounts
    retag(path, TileByteCounts=[0, *sizes[1:]])
    pixels[0, :16, :16] = 0
    assert_reads(path, np.moveaxis(pixels, 0, 2))


@pytest.mark.parametrize(
    ("bits", "row", "expected"),
    [
        (24, [1, 2, 3, 0, 0, 1, 9, 0, 0], [0x010203, 1, 0x090000]),
        (12, [0x12, 0x3F, 0xFF, 0x00, 0x10], [0x123, 0xFFF, 1]),
        (10, [0xFF, 0xC0, 0x10, 0x08], [1023, 1, 2]),
        (4, [0x1F, 0x20], [17, 255, 34]),
        (2, [0b00011100], [0, 85, 255]),
        (1, [0b01000000], [0, 255, 0]),
    ],
)
@pytest.mark.parametrize("byteorder", "<>")
def test_packed_samples(path, bits, row, expected, byteorder):
    tifffile.imwrite(path, np.uint8([row, row]), metadata=None, byteorder=byteorder)
    retag(path, BitsPerSample=bits, ImageWidth=3)
    assert_reads(path, [expected, expected])
    retag(path, PhotometricInterpretation=0)
    assert_reads(path, max(255, 2**bits - 1) - np.array([expected, expected]))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "tiff_lzw") for mode in ("1", "L", "P", "RGB", "RGBA", "LA", "CMYK", "YCbCr")),
        *((mode, "jpeg") for mode in ("L", "RGB", "CMYK", "YCbCr")),
        ("1", "group4"),
        ("RGB", "packbits"),
        ("LAB", "raw"),
    ],
)
def test_ordinary_pictures_are_as_pillow_shows_them(path, photo, mode, compression):
    Image.fromarray(photo).resize((48, 32)).convert(mode).save(path, compression=compression)
    with Image.open(path) as image:
        assert_reads(path, np.asarray(image.convert("L" if mode in ("1", "L", "LA") else "RGB")))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"imagej": True, "metadata": {"axes": "CYX"}, "truncate": True},
        {"ome": True, "metadata": {"axes": "CYX"}, "compression": "zlib"},
        {"metadata": None},
        {},
    ],
)
def test_pages_that_are_channels(path, options):
    pages = noise((5, 12, 10))
    tifffile.imwrite(path, pages, **options)
    assert_reads(path, np.moveaxis(pages, 0, 2))


@pytest.mark.parametrize("description", ["", "ImageJ=1.54\nimages=2\nchannels=2\n"])
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_channel_pages_from_pillow(path, description, compression):
    pages = noise((2, 12, 10))
    first, second = map(Image.fromarray, pages)
    options = {"description": description, "compression": compression}
    first.save(path, save_all=True, append_images=[second], **options)
    assert_reads(path, np.moveaxis(pages, 0, 2))


def test_bands_that_were_written_as_a_page_for_each_row(path):
    pixels = noise((20, 30, 13))
    tifffile.imwrite(path, pixels, photometric="minisblack")
    assert_reads(path, pixels)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_depths_and_times_are_refused(path, kind, as_fitted_in):
    stack = noise((2, 3, 2, 12, 10))
    tifffile.imwrite(path, stack, metadata={"axes": "TZCYX"}, **{kind: True})
    assert_is_a_stack(path, np.moveaxis(stack[0, 0], 0, 2), as_fitted_in)


@pytest.mark.parametrize("compression", ["raw", "packbits"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_predictor_that_a_converter_copied_is_idle(path, tmp_path, compression, dtype):
    pixels, source = noise((12, 10), dtype), tmp_path / "source.tif"
    tifffile.imwrite(source, pixels, compression="lzw", predictor=2)
    with Image.open(source) as image:
        image.save(path, compression=compression, tiffinfo={317: 2, 305: "tifffile.py"})
    with tifffile.TiffFile(path) as file:
        assert file.pages[0].tags["Predictor"].value == 2
    assert_reads(path, pixels)


def test_tifffile_applies_its_predictor_under_packbits(path):
    tifffile.imwrite(path, noise((2, 12, 10)), compression="packbits", predictor=2)
    assert_reads(path, np.moveaxis(noise((2, 12, 10)), 0, 2))


def write_ome(path, positions, root=""):
    """Six pages. For each position, `positions` has the file, depth and channel of each plane."""
    images = ""
    for planes in positions:
        images += '<Image><Pixels DimensionOrder="XYCZT" SizeX="10" SizeY="12" SizeT="1" '
        images += (
            f'SizeZ="{1 + max(p[1] for p in planes)}" SizeC="{1 + max(p[2] for p in planes)}">'
        )
        for n, (name, z, c) in enumerate(planes):
            images += f'<TiffData FirstZ="{z}" FirstC="{c}" IFD="{n % 6}">'
            images += f'<UUID FileName="{name}.tif">urn:{name}</UUID></TiffData>'
        images += "</Pixels></Image>"
    xml = f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org" {root}>{images}</OME>'
    tifffile.imwrite(path, noise((6, 12, 10)), description=xml, metadata=None)


BY_DEPTH = [("a", z, c) for z in range(3) for c in range(2)]
BY_CHANNEL = [("b", z, c) for c in range(3) for z in range(2)]


@pytest.mark.parametrize(
    ("positions", "root", "pages"),
    [
        ([BY_DEPTH], "", [0, 1]),
        ([BY_CHANNEL], "", [0, 2, 4]),  # the file was renamed
        ([BY_CHANNEL, BY_DEPTH], "", [0, 1]),
        ([BY_DEPTH, BY_CHANNEL], 'UUID="urn:b"', [0, 2, 4]),
        ([[("ba"[c], z, c) for c in range(2) for z in range(6)]], "", [0]),  # a file a channel
    ],
)
def test_ome_that_names_files_still_tells_depths_from_channels(
    path, positions, root, pages, as_fitted_in
):
    write_ome(path, positions, root)
    assert_is_a_stack(path, np.moveaxis(noise((6, 12, 10))[pages], 0, 2), as_fitted_in)


def test_colour_pages_are_no_bands(path, as_fitted_in):
    pages = noise((2, 12, 10, 3), "u1")
    tifffile.imwrite(path, pages, metadata=None)
    assert_is_a_stack(path, pages[0], as_fitted_in)


def test_a_predictor_on_24_bits_is_refused(path):
    strip = zlib.compress(noise((8, 24), "u1").tobytes())
    options = {"compression": "zlib", "predictor": 2, "metadata": None}
    tifffile.imwrite(path, iter([strip]), shape=(8, 24), dtype="u1", **options)
    retag(path, BitsPerSample=24, ImageWidth=8)
    assert "predictor on samples of 24 bits" in why_unusable(path)


def write_tiles(path, pixels, encode, **options):
    """Write (48, 64[, C]) as the file's tiles, of which its image leaves out a margin."""
    tiles = [encode(np.s_[y : y + 16, x : x + 32]) for y in (0, 16, 32) for x in (0, 32)]
    shape = pixels[:40, :50].shape
    tifffile.imwrite(path, iter(tiles), shape=shape, dtype=pixels.dtype, tile=(16, 32), **options)


@pytest.mark.parametrize("space", ["unknown", None], ids=["as GDAL writes", "JFIF"])
def test_three_bands_under_jpeg_are_no_ycbcr(path, space):
    ramp = np.add.outer(np.arange(48), np.arange(64))
    bands = np.dstack([ramp, 200 - ramp, ramp[::-1] + 50]).astype(np.uint8)

    def encode(at):
        return imagecodecs.jpeg8_encode(bands[at].copy(), 98, colorspace=space, outcolorspace=space)

    options = {"compression": "jpeg", "photometric": "minisblack", "planarconfig": "contig"}
    write_tiles(path, bands, encode, **options)
    np.testing.assert_allclose(read_image(path).astype(int), bands[:40, :50], atol=5)


@pytest.mark.parametrize("dtype", ["f4", "u2"])
@pytest.mark.parametrize("gap", [np.s_[10:20, 25:40], np.s_[40:]], ids=["inside", "in the margin"])
def test_the_gaps_of_lerc_are_no_zeros(path, dtype, gap):
    heights, known = noise((48, 64), dtype), np.ones((48, 64), bool)
    known[gap] = False

    def encode(at):
        return imagecodecs.lerc_encode(heights[at].copy(), masks=known[at].copy())

    write_tiles(path, heights, encode, compression="lerc")
    if dtype == "u2" and not known[:40].all():
        assert "LERC mask" in why_unusable(path)
    else:
        assert_reads(path, np.where(known, heights, np.nan)[:40, :50])


@pytest.mark.parametrize(
    "pages", [[(1, 0), (2, 1), (4, 1)], [(4, 1), (1, 0)], [(1, 0), (2, 0)], [(1, 0), (7, 0)]]
)
def test_pyramids_and_thumbnails_are_passed_over(path, pages):
    pixels = noise((64, 48))
    with tifffile.TiffWriter(path) as file:
        for step, marked in pages:
            file.write(pixels[::step, ::step], subfiletype=marked, metadata=None)
    assert_reads(path, pixels)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [(0, [10, 20, 30, 51]), (1, [214, 224, 234]), (2, [206, 208, 210])],
    ids=["unspecified", "premultiplied", "opacity"],
)
def test_a_fourth_band_is_what_the_file_says(path, extra, expected):
    tifffile.imwrite(path, np.uint8([[[10, 20, 30, 51]]]), photometric="rgb", extrasamples=[extra])
    assert_reads(path, [[expected]])


@pytest.mark.parametrize(
    ("dtype", "value", "declared", "reason"),
    [
        ("f4", np.nan, "nan", "NaN or infinity in 1 of 20 pixels"),
        ("f8", np.inf, None, "NaN or infinity"),
        ("f4", -3.4028235e38, "-3.4028234663852886e+38", "no-data value -3.40282e+38"),
        ("f4", 9.97e36, None, "no-data value 9.97e+36"),
        ("f4", -99.9, "-99.9", "no-data value -99.9"),
        ("i2", -9999, None, "no-data value -9999"),
        ("i2", -32768, "-32768", "no-data value -32768"),
        ("u2", 65535, "65535", "no-data value 65535"),
        ("u1", 0, "0", "no-data value 0"),
        ("u2", 7, "65535", None),
        ("u2", 0, None, None),
    ],
)
def test_missing_values_are_named_but_can_be_read(path, dtype, value, declared, reason):
    pixels = np.ones((4, 5), dtype)
    pixels[1, 2] = value
    tifffile.imwrite(path, pixels, extratags=[(42113, "s", 0, declared)] if declared else [])
    assert_reads(path, pixels)
    problem = why_unusable(path)
    assert reason in problem and "a.tif" in problem if reason else problem is None


def test_a_pure_colour_is_no_missing_value(path):
    tifffile.imwrite(path, np.uint8([[[255, 0, 0]] * 2]), extratags=[(42113, "s", 0, "0")])
    assert why_unusable(path) is None


def test_what_cannot_be_read_says_why(path):
    tifffile.imwrite(path, np.ones((4, 5), "c8"))
    assert "complex numbers" in why_unusable(path)
    tifffile.imwrite(path, noise((4, 5, 13)), planarconfig="contig", metadata=None)
    retag(path, ImageWidth=15000, ImageLength=15000, RowsPerStrip=15000)
    assert "values are past the limit" in why_unusable(path)
    tifffile.imwrite(path, noise((4, 5)))
    retag(path, Compression=32909)
    assert "PIXARLOG" in why_unusable(path)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True}])
def test_a_stack_that_is_cut_short_is_not_taken_for_fewer_channels(path, options):
    tifffile.imwrite(path, noise((2, 30, 30)), **options)
    path.write_bytes(path.read_bytes()[:3000])
    assert why_unusable(path)
