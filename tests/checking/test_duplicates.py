import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from sklearn.datasets import load_digits, load_sample_image

from skvision._runtime.parallel.threads import Team
from skvision.checking import search_copies, without_blanks
from skvision.checking._copies.agreement import agree
from skvision.checking._copies.alignment import by_frames
from skvision.checking._copies.candidates import nearest
from skvision.checking._copies.sketch import make_sketch
from skvision.checking._copies.spool import SketchSpool
from skvision.datasets import check_dataset, find_duplicates


def scene(seed, size=(120, 90)):
    """A picture unlike any other: blots of several sizes."""
    rng = np.random.default_rng(seed)
    layers = [
        cv2.resize(rng.normal(size=(cells, cells, 3)), size, interpolation=cv2.INTER_CUBIC)
        for cells in (4, 12, 30)
    ]
    return Image.fromarray((120 + 30 * sum(layers)).clip(0, 255).astype(np.uint8))


def as_jpeg(image, quality):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return Image.open(file)


def all_differ(images):
    return find_duplicates(images).tolist() == list(range(len(images)))


ALTERATIONS = {
    "re-encoded": lambda image: as_jpeg(image, 25),
    "shrunk": lambda image: image.resize((90, 60)),
    "stretched": lambda image: image.resize((120, 240)),
    "cropped": lambda image: image.crop((40, 30, 190, 140)),
    "turned": lambda image: image.rotate(33, Image.Resampling.BILINEAR),
    "turned on grey": lambda image: image.rotate(
        200, Image.Resampling.BILINEAR, True, fillcolor="gray"
    ),
    "mirrored and cropped": lambda image: ImageOps.mirror(image).crop((30, 0, 213, 120)),
    "overexposed": lambda image: ImageEnhance.Brightness(image).enhance(1.4),
    "padded": lambda image: ImageOps.pad(image, (220, 220), color="white"),
    "sharpened": lambda image: image.filter(ImageFilter.UnsharpMask()),
    "darker shadows": lambda image: image.point(lambda level: 255 * (level / 255) ** 1.5),
    "grey": lambda image: image.convert("L"),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_an_altered_copy_joins_its_photo_alone(alter):
    photos = [
        Image.fromarray(load_sample_image(name)).reduce(3) for name in ("china.jpg", "flower.jpg")
    ]
    assert find_duplicates([*photos, *map(alter, photos)]).tolist() == [0, 1, 0, 1]


@pytest.mark.slow
def test_many_copies_form_one_group_whatever_the_threads():
    # Each family of eight is nearer to itself than to the others, and so fills its candidates.
    picture, rng = np.asarray(scene(0)), np.random.default_rng(0)
    views = [picture[:70, :90], picture[20:, 30:], picture[10:80, 10:110, :][:, ::-1]]
    copies = [view + rng.normal(0, 1, view.shape) for view in views for _ in range(8)]
    images = [*copies, *map(scene, range(1, 9))]
    for n_jobs in (1, 3):
        assert find_duplicates(images, n_jobs=n_jobs).tolist() == [0] * 24 + list(range(1, 9))


@pytest.mark.parametrize("side", [1, 8, 64])
def test_identical_pixels_are_found_in_blank_images_of_any_format(side, tmp_path):
    blank = Image.new("L", (side, side), 7)
    blank.save(tmp_path / "a.png")
    blank.convert("RGB").save(tmp_path / "b.bmp")
    opaque = np.asarray(blank.convert("RGBA"))
    others = [np.full((side, side), 8, np.uint8), np.full((side, side + 1), 7, np.uint8)]
    images = [tmp_path / "a.png", tmp_path / "b.bmp", blank, opaque, np.full((side, side), 7.0)]
    assert find_duplicates(images + others).tolist() == [0, 0, 0, 0, 0, 1, 2]


def test_blank_images_of_any_colour_can_stand_alone():
    X = np.zeros((6, 9, 9, 3), np.uint8)
    X[2:4], X[4:, 3, 3] = (0, 0, 200), 1
    copies = search_copies(X)
    assert copies.groups.tolist() == [0, 0, 1, 1, 2, 2]
    groups = without_blanks(copies).groups
    assert (len(set(groups)), groups[4]) == (5, groups[5])


def test_large_jpegs_are_identical_by_all_their_pixels(tmp_path):
    paths = [tmp_path / name for name in ("a.jpg", "b.jpg", "c.bmp", "d.jpg")]
    scene(0, (1200, 900)).save(paths[0])
    shutil.copy(paths[0], paths[1])
    Image.open(paths[0]).save(paths[2])
    Image.open(paths[0]).save(paths[3], quality=50)
    copies = search_copies(paths[:2], paths[2:])
    assert (copies.identical.tolist(), copies.groups.tolist()) == ([0, 0, 0, 1], [0, 0, 0, 0])
    assert find_duplicates([paths[0], paths[1], paths[3]], near=False).tolist() == [0, 0, 1]


def test_bit_depth_bands_and_gaps_do_not_hide_a_copy():
    grey = np.asarray(scene(0).convert("L"))
    deep = grey[5:, 9:].astype(np.uint16) * 2 + 300
    bands = grey[::-1, :, None] * np.linspace(1, 2, 7)
    holed = grey / np.float32(1000)
    holed[grey == grey.min()] = np.nan
    images = [grey, deep, bands, holed, np.full((50, 50), np.nan), scene(1)]
    assert search_copies(images).groups.tolist() == [0, 0, 0, 0, 1, 2]


def test_small_images_are_compared_whole():
    small = np.stack([scene(seed, (32, 32)) for seed in range(4)])
    copies = [
        small[0, :, ::-1],
        np.rot90(small[1]),
        small[2] // 2,
        as_jpeg(Image.fromarray(small[3]), 90),
    ]
    X = np.concatenate([small, np.stack(copies)])
    assert find_duplicates(X).tolist() == [0, 1, 2, 3] * 2
    assert find_duplicates(X.reshape(8, -1), image_shape=(32, 32, 3)).tolist() == [0, 1, 2, 3] * 2
    assert find_duplicates(X, near=False).tolist() == list(range(8))


@pytest.mark.parametrize("side", [8, 28, 64])
def test_two_digits_are_no_copies(side):
    digits = load_digits()
    zeros = digits.images[digits.target == 0][:80]
    assert all_differ([cv2.resize(zero, (side, side)) for zero in zeros])


def test_a_shared_pattern_makes_no_copies(striped):
    assert all_differ(striped[0])


def test_plain_shapes_are_no_copies():
    squares = np.zeros((12, 64, 64), np.uint8)
    for index, square in enumerate(squares):
        square[8 + index : 30 + index, 5:27] = 255
    assert all_differ(squares)


def test_a_fixed_camera_joins_only_the_same_frame():
    frames = [scene(0) for _ in range(6)]
    for index, frame in enumerate(frames):
        frame.paste(scene(index + 1, (14, 14)), (20 * index, 15 * index))
    assert find_duplicates([*frames, as_jpeg(frames[2], 60)]).tolist() == [0, 1, 2, 3, 4, 5, 2]


def test_a_watermark_does_not_hide_objects_in_the_corners_of_a_backdrop():
    images = [Image.new("RGB", (140, 140), "white") for _ in range(2)]
    for image, corner in zip(images, [(2, 2), (120, 2)], strict=True):
        image.paste(scene(0, (120, 90)), (10, 40))
        ImageDraw.Draw(image).text((30, 70), "SAMPLE", font_size=22)
        image.paste(scene(corner[0], (18, 18)), corner)
    assert all_differ(images)


def test_a_bad_file_is_named_or_stands_alone(tmp_path):
    (tmp_path / "bad.png").touch()
    images = [tmp_path / "bad.png", tmp_path / "bad.png", scene(0), scene(0)]
    with pytest.raises(ValueError, match="bad.png"):
        find_duplicates(images)
    with pytest.raises(FileNotFoundError, match="gone.png"):
        find_duplicates([tmp_path / "gone.png"])
    assert search_copies(images).groups.tolist() == [0, 1, 2, 2]


def test_features_and_clips_can_be_identical():
    rows = np.array([[0.5, np.nan], [0.0, 1.5], [0.5, np.nan], [-0.0, 1.5]])
    assert search_copies(rows).groups.tolist() == [0, 1, 0, 1]
    assert search_copies(rows.reshape(4, 1, 1, 1, 2)).groups.tolist() == [0, 1, 0, 1]
    with pytest.raises(ValueError, match="single image"):
        search_copies("photo.png")


def test_candidates_are_the_nearest_outside_the_group():
    rng = np.random.default_rng(0)
    vectors, groups = rng.normal(size=(300, 5)), rng.integers(0, 4, 300)
    similarity = np.where(groups[:, None] == groups, -np.inf, vectors @ vectors.T)
    with Team(2) as team:
        found = nearest(vectors, np.arange(300), groups, 3, team)
        few = nearest(vectors[:3], np.array([0]), np.array([0, 0, 1]), 2, team)
    assert np.array_equal(found, np.argsort(-similarity)[:, :3])
    assert few.tolist() == [[2, -1]]


def test_a_bold_caption_does_not_join_faint_pictures():
    images = [
        scene(seed, (128, 128)).convert("L").point(lambda v: 110 + v / 8) for seed in range(4)
    ]
    for image in images:
        draw = ImageDraw.Draw(image)
        draw.rectangle((0, 90, 128, 128), fill=0)
        draw.text((3, 92), "20 kV x1,500 10um\nSEI WD12 No 4711", fill=255, font_size=14)
    assert find_duplicates([*images, as_jpeg(images[1], 90)]).tolist() == [0, 1, 2, 3, 1]


def test_blurred_subjects_in_one_round_mask_are_no_copies():
    y, x = np.indices((128, 128)) - 63.5
    shadings = np.random.default_rng(0).normal(size=(8, 6, 6))
    eyes = [150 + 5 * cv2.resize(it, (128, 128), interpolation=cv2.INTER_CUBIC) for it in shadings]
    images = [Image.fromarray((eye * (np.hypot(x, y) < 62)).astype(np.uint8)) for eye in eyes]
    copies = [as_jpeg(images[0], 80), ImageOps.mirror(images[1]).resize((200, 200))]
    assert find_duplicates(images + copies, look_alikes=True).tolist() == [*range(8), 0, 1]


def test_sketches_that_do_not_fit_in_memory_come_back_the_same():
    sizes = [(90, 120), (20, 30), (64, 64)]
    sketches = [make_sketch(np.asarray(scene(0)), size) for size in sizes]
    with SketchSpool(in_memory=0) as spool:
        assert [spool.put(*pair) for pair in enumerate(sketches)] == [None] * 3
        spilled = dict(spool.spilled())
    for index, sketch in enumerate(sketches):
        np.testing.assert_equal(vars(spilled[index]), vars(sketch))
    assert any(agree(spilled[0], spilled[2], it) for it in by_frames(spilled[0], spilled[2]))


def part(seed, cracked=False, shading=0):
    """One exposure of a part whose grain all parts share."""
    image = scene(0, (300, 300)).convert("L")
    if cracked:
        ImageDraw.Draw(image).line([(0, 128), (50, 124), (170, 134), (230, 150)], 90, width=2)
    noise = np.random.default_rng(seed).normal(0, 3, (300, 300))
    light = 1 + shading * np.linspace(-1, 1, 300)
    pixels = 0.7 * np.asarray(image.filter(ImageFilter.GaussianBlur(1))) * light + noise + 20
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("difference", [{"cracked": True}, {"shading": 0.05}])
def test_two_parts_of_one_design_are_look_alikes_and_keep_their_copies(difference):
    sound, other = part(0), part(1, **difference)
    images = [sound, other, as_jpeg(sound, 60), other.resize((200, 200)), scene(1)]
    assert find_duplicates(images).tolist() == [0, 1, 0, 1, 2]
    assert find_duplicates(images, look_alikes=True).tolist() == [0, 0, 0, 0, 1]
    found = check_dataset(images, ["good", "bad", "good", "bad", "good"])
    assert [copies.labels for copies in found.near_duplicates] == [["good"] * 2, ["bad"] * 2]
    assert (found.findings[-1].kind, found.findings[-1].marks) == ("look-alike", [])
    assert "Look-alikes: 1 sets" in str(found)
    assert "two labels" not in str(found)
