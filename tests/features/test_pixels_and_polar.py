import cv2
import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline

from skvision import LinearClassifier, PolarCoordinates, PolarWarp, RawPixels


def test_pixels_are_centred_by_the_training_mean(striped):
    X = striped[0]
    model = RawPixels().fit(X[:10])
    np.testing.assert_allclose(
        model.transform(X), (X - X[:10].mean(axis=0)).reshape(36, -1) / 255, atol=1e-6
    )
    with pytest.raises(ValueError, match="1728 columns"):
        model.inverse_transform([[1.0]])


@pytest.mark.parametrize("center", [True, False])
def test_scaling_and_its_inverse(digits, center):
    model = RawPixels(center=center, scale=True)
    rows = model.fit_transform(digits[0])
    assert np.abs(rows).max() == pytest.approx(1)
    np.testing.assert_allclose(model.inverse_transform(rows), digits[0] / 255, atol=1e-6)


def test_polar_coordinates_at_worked_values():
    points = np.array([[4, 5, 7], [0, 1, 8], [1, 1, 9.0]])
    model = PolarCoordinates((1, 1)).fit(points)
    np.testing.assert_allclose(
        model.transform(points), [[5, np.arctan2(4, 3), 7], [1, np.pi, 8], [0, 0, 9]]
    )
    np.testing.assert_allclose(model.inverse_transform(model.transform(points)), points, atol=1e-12)
    assert PolarCoordinates().fit_transform([[-1, -0.0]])[0, 1] == np.pi
    assert list(model.get_feature_names_out()) == ["radius", "angle", "x2"]
    with pytest.raises(ValueError, match="center"):
        PolarCoordinates("middle").fit(points)
    with pytest.raises(ValueError, match="3 columns"):
        model.inverse_transform([[1, 2]])


def test_polar_coordinates_make_rings_separable():
    X, y = make_circles(200, factor=0.5, noise=0.05, random_state=0)
    assert LinearClassifier().fit(X + 9, y).score(X + 9, y) < 0.65
    assert (
        make_pipeline(PolarCoordinates("mean"), LinearClassifier()).fit(X + 9, y).score(X + 9, y)
        == 1
    )


@pytest.mark.parametrize("log", [False, True])
def test_the_warp_samples_where_it_says(log):
    ramps = np.dstack([*np.indices((21, 31)) / 30, np.zeros((21, 31))])
    warp = PolarWarp(log=log).fit([ramps])
    rows, columns, _ = np.moveaxis(warp.transform([ramps])[0] * 30, 2, 0)
    expected = np.outer(warp.radii_, np.exp(1j * warp.angles_))
    np.testing.assert_allclose(columns - 15 + 1j * (rows - 10), expected, atol=0.03)
    assert np.ptp(np.diff(np.log(warp.radii_) if log else warp.radii_)) < 1e-9


def test_the_invariant_vector_survives_a_turn_of_37_degrees(photo):
    square = np.ascontiguousarray(photo[:, :427])
    turned = cv2.warpAffine(square, cv2.getRotationMatrix2D((213, 213), 37, 1), (427, 427))
    for invariant in (True, False):
        vectors = PolarWarp(invariant=invariant).fit_transform([square, turned]).reshape(2, -1)
        assert (np.corrcoef(vectors)[0, 1] > 0.98) == invariant


def test_feature_names_follow_the_values(striped):
    X = striped[0]
    frame = RawPixels(center=False).set_output(transform="pandas").fit_transform(X)
    np.testing.assert_allclose(frame["pixel_2_5_1"], X[:, 2, 5, 1] / 255, atol=1e-6)
    frame = PolarWarp(invariant=True).set_output(transform="pandas").fit_transform(X)
    ring_means = PolarWarp().fit_transform(X)[:, 3, :, 2].mean(axis=1)
    np.testing.assert_allclose(frame["ring3_frequency0_2"], ring_means, atol=1e-5)
