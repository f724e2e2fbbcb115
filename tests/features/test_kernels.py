"""The compiled kernels of the hand-made features, against NumPy and against the formulas."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from skvision import DenseSIFT, nn
from skvision.features._dense_sift import normalize_sift, orientation_planes
from skvision.features._grid import cell_means, grid_axis, grid_layout


@pytest.fixture(scope="module")
def kernels():
    return nn.feature_kernels() or pytest.skip("needs the extra 'fast', and a processor for it")


def numpy_sift(grey, step, size, window, root):
    cells = cell_means(orientation_planes(grey[None]), step, size)[0]
    descriptors = cells[grid_layout(*grey.shape, step, size)[0]].reshape(-1, 128) * window
    return descriptors, normalize_sift(descriptors, root)


@given(st.integers(1, 50), st.integers(1, 50), st.integers(1, 30), st.integers(1, 9), st.booleans())
def test_dense_sift_is_numpys(kernels, height, width, step, size, root):
    rng = np.random.default_rng(0)
    grey, window = rng.random((height, width), np.float32), rng.random(128, np.float32)
    grey[height // 2 :, width // 2 :] = 0.5  # a flat region has no direction
    expected, lengths = numpy_sift(grey, step, size, window, root)
    found, found_lengths = np.empty_like(expected), np.empty_like(lengths)
    down, across = grid_axis(height, step, size), grid_axis(width, step, size)
    layout = (down.pixels, across.pixels), (down.cells, across.cells)
    kernels.dense_sift(grey, down.triangle, *layout, window, root, found, found_lengths)
    np.testing.assert_allclose(found_lengths, lengths, atol=1e-6)
    power, is_sharp = 1 + root, lengths > 1e-7
    np.testing.assert_allclose(found[is_sharp] ** power, expected[is_sharp] ** power, atol=1e-5)


@given(st.integers(36, 90), st.integers(1, 40), st.integers(1, 40), st.booleans())
def test_the_projection_matches_its_formula(kernels, rows, dims, width, to_unit):
    rng = np.random.default_rng(0)
    x, axes = rng.random((rows, dims), np.float32), rng.random((dims, width), np.float32)
    shift, found = -rng.random(width, np.float32), np.empty((rows, width + 2), np.float32)
    expected = x.astype(float) @ axes - shift
    if to_unit:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    kernels.project(x, axes, shift, to_unit, found)
    np.testing.assert_allclose(found[:, :width], expected, 1e-5)


def test_a_photo_is_described_as_by_numpy(kernels, photo):
    grey = photo[:120, :150, 1] / np.float32(255)
    falloff = np.exp(-np.square(np.indices((4, 4)) - 1.5).sum(axis=0) / 8).repeat(8)
    found, _ = DenseSIFT(5, (3, 11), smoothing=0, min_contrast=0).describe(grey)
    parts = [numpy_sift(grey, 5, size, falloff.astype(np.float32), True)[0] for size in (3, 11)]
    np.testing.assert_allclose(found, np.concatenate(parts), atol=1e-4)


@given(
    st.integers(1, 200),
    st.integers(1, 256),
    st.sampled_from(["normal", "offset", "tiny", "huge", "outlier", "equal", "signs", "one axis"]),
)
def test_the_nearest_word_is_exact(kernels, count, dims, kind):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(count + 43, dims))
    points = {
        "offset": points + 1000,
        "tiny": points * 1e-6,
        "huge": points * 1e6,
        "outlier": points * rng.choice([1, 300], (len(points), 1), p=[0.97, 0.03]),
        "equal": points * 0 + 1,
        "signs": np.sign(points[:, :1]) + points * 1e-2,  # the most that sums can reach
        "one axis": points * 0.3 ** np.arange(dims),
    }.get(kind, points)
    words, x = np.split(points.astype(np.float32), [count])
    x[0] = words[-1]
    distances = cdist(x, words)
    found = kernels.WordSearch(words).nearest(x)
    np.testing.assert_allclose(distances[np.arange(43), found], distances.min(axis=1), rtol=1e-6)


@given(st.integers(1, 150), st.integers(1, 40), st.sampled_from([1, 30, 600]))
def test_the_moments_match_their_formula(kernels, count, dims, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, dims)).astype(np.float32)
    matrix = rng.normal(size=(count, 2 * dims + 1)).astype(np.float32)
    powers = np.column_stack([x, x * x, np.ones(rows)])
    found = np.zeros_like(matrix)
    likelihood = kernels.add_moments(x, matrix, found)
    np.testing.assert_allclose(found, softmax(powers @ matrix.T, axis=1).T @ powers, 1e-4, 1e-3)
    assert likelihood == pytest.approx(logsumexp(powers @ matrix.T, axis=1).sum(), 1e-5, 1e-3)
    assert (found[:, -1] > 0).all()  # the fit divides by these
