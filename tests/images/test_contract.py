"""One meaning of images, seen through RawPixels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

import skvision as sv
from skvision import RawPixels
from skvision.datasets import load_image_folder
from skvision.images import as_images

pytestmark = pytest.mark.filterwarnings("error")


def pixels(X, **settings):
    return RawPixels(center=False, **settings).fit_transform(X)


@given(
    st.data(),
    st.integers(5, 9),
    st.integers(5, 9),
    st.sampled_from([(), (3,)]),
    st.sampled_from([None, 6]),
)
@pytest.mark.slow
def test_every_form_gives_the_same_features(data, height, width, channels, size):
    X = data.draw(arrays(np.uint8, (3, height, width, *channels))).copy()
    X[0, 0, 0] = 255
    pictures = list(map(Image.fromarray, X))
    forms = [
        X / 255,
        X.astype(np.float32),
        X.astype(int),
        X * np.uint16(257),
        list(X),
        X.tolist(),
        iter(X),
    ]
    forms += [
        pictures,
        pd.Series(list(X), index=[7, 3, 5]),
        (pictures[0], X[1], X[2] / 255),
        X[:, ::-1][:, ::-1],
    ]
    expected = pixels(X, size=size)
    for form in forms:
        np.testing.assert_array_equal(pixels(form, size=size), expected)
    np.testing.assert_array_equal(
        pixels(X.reshape(3, -1), size=size, image_shape=X.shape[1:]), expected
    )


def test_paths_in_any_container(folder, striped):
    paths = load_image_folder(folder).data
    for form in (
        paths,
        paths.astype(str),
        sorted(folder.glob("*/*")),
        pd.Series(paths),
        pd.DataFrame(paths),
    ):
        np.testing.assert_array_equal(pixels(form), striped[0].reshape(36, -1) / np.float32(255))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (-0.4, 1.4, (0, 1)),
        (0, 0, (0, 1)),
        (-60, 300, (0, 255)),
        (0, 65, (0, 255)),
        (0, 16, (0, 16)),
        (-1, 1, (-1, 1)),
        (291, 694, (291, 694)),
        (5, 5, (0, 5)),
    ],
)
def test_the_range_is_decided_once_for_the_training_set(low, high, expected):
    model = RawPixels(center=False)
    rows = model.fit_transform([np.full((5, 5), float(low)), np.full((5, 5), float(high))])
    assert model.value_range_ == expected
    np.testing.assert_allclose(
        rows[:, 0], (np.array([low, high]) - expected[0]) / np.ptp(expected), atol=1e-6
    )


def test_value_range_overrides_the_dtype():
    assert pixels(np.full((1, 5, 5), 8, np.uint8), value_range=(0, 16))[0, 0] == 0.5
    assert pixels(np.ones((1, 5, 5), bool))[0, 0] == 1


def test_another_scale_at_predict_time_is_refused(digits):
    X = digits[0]
    for train, test in (X / 255, X * 1.0), (X * 1.0, X / 255), (X, X * 100.0), (X / 15, X):
        with pytest.raises(ValueError, match="another scale"):
            RawPixels().fit(train).transform(test)
    for test in (X / 255, X * 1.0):
        np.testing.assert_array_equal(
            RawPixels().fit(X).transform(test), RawPixels().fit_transform(X)
        )


def test_channels():
    red, clear = np.uint8([255, 0, 0]) * np.ones((5, 5, 1), np.uint8), np.zeros((5, 5, 4), np.uint8)
    assert pixels([red, np.full((9, 7), 51, np.uint8), clear], size=1) == pytest.approx(
        np.array([[1, 0, 0], [0.2] * 3, [1] * 3])
    )
    assert pixels([red], size=1, color="gray")[0] == pytest.approx([0.299])
    assert pixels([clear], size=1, color="keep").tolist() == [[0] * 4]
    assert pixels([np.ones((6, 6, 7))], size=2).shape == (1, 28)


def test_resize_modes():
    image = np.tile([0.2, 0.4, 0.6, 0.8], (2, 1))
    assert pixels([image], size=2)[0] == pytest.approx([0.3, 0.7] * 2)
    assert pixels([image], size=2, resize_mode="crop")[0] == pytest.approx([0.4, 0.6] * 2)
    assert pixels([image], size=4, resize_mode="pad")[0] == pytest.approx(
        [0] * 4 + [*image.ravel()] + [0] * 4
    )
    assert RawPixels().fit([np.zeros((50, 200)), np.zeros((150, 600))]).image_shape_ == (16, 64, 1)


@pytest.mark.parametrize(
    "model",
    [sv.PolarWarp(), sv.VLAD(), sv.CNNClassifier(), RawPixels(4), RawPixels("auto")],
    ids=repr,
)
def test_flat_rows_are_refused_where_geometry_matters(model):
    with pytest.raises(ValueError, match="image_shape"):
        model.fit(np.zeros((4, 40 * 40)), [0, 1, 0, 1])


def test_flat_rows_must_stay_flat():
    model = RawPixels().fit(np.zeros((3, 64)))
    assert model.inverse_transform(np.zeros((1, 64))).shape == (1, 64)
    with pytest.raises(ValueError, match="fitted on flat rows"):
        model.transform(np.zeros((3, 8, 8)))


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        (np.zeros((5, 3, 8, 8)), {}, r"channels-first.*transpose\(0, 2, 3, 1\)"),
        ([np.zeros((3, 8, 8))], {}, "image 0 looks channels-first"),
        (np.zeros((8, 8, 3)), {}, r"single image.*\[X\]"),
        (np.zeros((8, 8)), {"image_shape": (8, 8)}, "single image"),
        ("photo.jpg", {}, "single image"),
        (".", {}, "load_image_folder"),
        (np.zeros((2, 5, 5, 5, 1)), {}, "spatial_dims=3"),
        (np.zeros((2, 0, 5)), {}, "no pixels"),
        (np.zeros((2, 60)), {"image_shape": (8, 8)}, "does not match image_shape"),
        ([np.zeros((5, 5)), None], {}, "image 1"),
        ([np.zeros((5, 5)), np.full((5, 5), np.nan)], {}, "NaN.*image 1"),
        (np.array([0, 0, np.inf])[:, None, None] + np.zeros((5, 5)), {}, "image 2"),
        ([np.zeros((5, 5, 2)), np.zeros((5, 5, 3))], {}, "image 0 has 2"),
        (np.array([["a.png", "b.png"]]), {}, "one column"),
        (np.zeros((1, 5, 5)), {"image_shape": 5}, "image_shape must be"),
        (np.zeros((1, 5, 5)), {"value_range": (1, 0)}, "value_range must be"),
        (np.zeros((1, 5, 5)), {"value_range": 255}, "value_range must be"),
        (np.zeros((1, 5, 5)), {"size": "big"}, "size"),
        (np.zeros((1, 5, 5)), {"color": "bgr"}, "color"),
    ],
)
def test_mistakes_are_named(X, settings, message):
    with pytest.raises(ValueError, match=message):
        pixels(X, **settings)


def test_image_shape_settles_doubts_and_sizes_are_checked():
    assert pixels(np.zeros((8, 8, 3)), image_shape=(8, 3)).shape == (8, 24)
    model = RawPixels().fit(np.zeros((2, 8, 8)))
    for X, message in (np.zeros((2, 8, 9)), r"size=\(8, 8\)"), (np.zeros((8, 8)), "single image"):
        with pytest.raises(ValueError, match=message):
            model.transform(X)


def test_a_subset_of_a_subset_names_images_by_their_place_in_the_batch():
    images = as_images(np.zeros((10, 8, 8))).chunk(4, 9)
    assert images.pick(np.array([3, 1])).name(0) == "image 7"
