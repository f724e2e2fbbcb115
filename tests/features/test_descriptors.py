import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import ndimage

from skvision import ColorStatistics, DenseSIFT, KeypointSIFT, Patches
from tests import vlfeat


def naive_sift(image, step, size):
    dy, dx = np.gradient(image)
    angle, planes = np.arctan2(dy, dx) * 4 / np.pi, []
    triangle = size - abs(np.arange(1 - size, size))
    for direction in range(8):
        share = np.maximum(0, 1 - abs((angle - direction + 4) % 8 - 4))
        planes.append(
            ndimage.correlate(
                np.hypot(dy, dx) * share, np.outer(triangle, triangle), mode="nearest"
            )
        )
    cells, found = np.dstack(planes), []
    window = np.exp(-np.square(np.indices((4, 4)) - 1.5).sum(axis=0) / 8)[..., None]
    for top in range(0, image.shape[0] - 3 * size, step):
        for left in range(0, image.shape[1] - 3 * size, step):
            vector = (cells[top::size, left::size][:4, :4] * window).ravel()
            vector = np.minimum(vector / np.linalg.norm(vector), 0.2)
            found.append(vector / np.linalg.norm(vector))
    return np.array(found)


@given(st.integers(16, 45), st.integers(16, 45), st.integers(1, 5), st.integers(1, 5))
def test_dense_sift_matches_its_formula(height, width, step, size):
    image = np.random.default_rng(0).random((height, width))
    found, positions = DenseSIFT(step, size, root=False).describe(image)
    np.testing.assert_allclose(found, naive_sift(image, step, size), atol=2e-3)
    np.testing.assert_allclose(positions[0], (1.5 * size + 0.5) / np.array([height, width]))
    rooted, _ = DenseSIFT(step, size).describe(image)
    np.testing.assert_allclose(rooted**2, found / found.sum(axis=1, keepdims=True), atol=1e-6)


@pytest.mark.skipif(not vlfeat.PATH, reason="needs VLFeat")
def test_dense_sift_correlates_with_vlfeat(photo):
    grey = np.ascontiguousarray(photo[100:300, 100:350, 1] / np.float32(255))
    ours, _ = DenseSIFT(4, 4, root=False, min_contrast=0).describe(grey)
    theirs = vlfeat.dense_sift(grey.shape, 4, 4)(grey)
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99


def test_scales_are_concatenated_and_smoothing_blurs():
    image = np.random.default_rng(0).random((40, 40))
    parts = [DenseSIFT(4, size).describe(image)[0] for size in (2, 5)]
    np.testing.assert_allclose(
        DenseSIFT(4, (2, 5), smoothing=0).describe(image)[0], np.concatenate(parts), atol=1e-6
    )
    parts[1] = DenseSIFT(4, 5).describe(ndimage.gaussian_filter(image, 0.6, mode="mirror"))[0]
    np.testing.assert_allclose(
        DenseSIFT(4, (2, 5)).describe(image)[0], np.concatenate(parts), atol=0.01
    )


@pytest.mark.parametrize("descriptor", [DenseSIFT(), KeypointSIFT(), Patches()], ids=str)
def test_a_scan_that_uses_little_of_its_range_is_described_as_well(descriptor, photo):
    grey = photo[150:250, 200:320, 1].copy()
    grey[0, :2] = 0, 255
    expected, positions = descriptor.describe(grey)
    assert len(expected) > 20
    assert ((positions >= 0) & (positions < 1)).all()
    np.testing.assert_allclose(
        descriptor.describe(grey * np.uint16(2) + 291)[0], expected, atol=0.01
    )


@pytest.mark.parametrize(
    ("shape", "sizes"), [((256, 256), (4, 8, 12, 18)), ((28, 28), (2, 4)), ((32, 2048), (4, 8, 10))]
)
def test_wide_adds_a_scale_where_one_fits(shape, sizes):
    image = np.random.default_rng(0).random(shape)
    assert DenseSIFT(bin_sizes="wide").fit([image]).bin_sizes_ == sizes


def test_keypoints_are_rows_and_columns():
    rows, columns = np.indices((60, 90))
    blob = np.exp(-((rows - 15.2) ** 2 + (columns - 63.3) ** 2) / 40)
    np.testing.assert_allclose(KeypointSIFT().describe(blob)[1][0], [0.25, 0.7], atol=0.02)
    assert KeypointSIFT().describe(blob * 0)[0].shape == (0, 128)


def test_colour_statistics_at_worked_values():
    red = np.zeros((16, 16, 3)) + np.array([1, 0, 0])
    expected = [0.0324, 0.8009, 0.672, 0, 0, 0]  # sRGB red is Lab (53.24, 80.09, 67.20)
    np.testing.assert_allclose(ColorStatistics(4, 4).describe(red)[0][0], expected * 16, atol=2e-3)
    checkered = np.indices((16, 16)).sum(axis=0) % 2 == 0
    np.testing.assert_allclose(
        ColorStatistics(4, 4).describe(checkered)[0][0, 30:36], [0, 0, 0, 0.5, 0, 0], atol=2e-3
    )


def test_patches_are_normalised_and_whitened(photo):
    image = photo[200:260, 200:260] / 255
    plain, _ = Patches(4, 1, whiten=False).describe(image)
    first = image[:4, :4].ravel()
    np.testing.assert_allclose(
        plain[0], (first - first.mean()) / np.sqrt(first.var() + 0.004 * image.var()), atol=1e-4
    )
    before, after = (
        np.linalg.eigvalsh(p.T @ p / len(p)) for p in (plain, Patches(4, 1).describe(image)[0])
    )
    np.testing.assert_allclose(after, before / (before + 0.1), atol=0.1)
