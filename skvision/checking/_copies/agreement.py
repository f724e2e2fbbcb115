"""Deciding whether two aligned images are copies of each other.

A high correlation is not enough. Two frames of a fixed camera have it, but differ in one place.
Two faint images under a bold caption have it, but differ wherever the caption is not.
Two digits, or two striped cloths, have it too, but differ in their fine detail.
Two blurred eyes in one round mask have it, but differ in their shading within the mask.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import next_fast_len, rfft2

from skvision._runtime.types import Array
from skvision.checking._copies.sketch import KEYPOINTS_FROM, THUMBNAIL, Sketch

_MIN_OVERLAP = 0.25  # of the smaller image
_COARSE = 9  # pixels; brightness that varies more slowly is lighting, and is ignored
_NOISE = 4.0  # the variance, in grey levels, of what rounding and compression add
_FAINTEST = 0.5  # the variance of the faintest texture that counts
_MAX_UNRELATED = 0.15
_FINEST = 0.25  # cycles a pixel; resampling and compression spoil finer detail
_RICH_FROM = 50  # keypoints
_BOLD = 2.0  # times the mean power of the edges
_FAINTEST_SHADING = 0.3  # the variance, in grey levels, of the least difference that counts
_MIN_SHADING_CORRELATION = 0.97


class Thresholds(NamedTuple):
    """How closely two images must agree."""

    correlation: float  # at least; of their edges
    mismatch: float  # at most; where they differ most: 0 if equal there, about 1 if unrelated
    coherence: float  # at least; a correlation in which faint patterns count as much as bold ones


# The less there is to see, the more easily different images agree by chance.
_RICH = Thresholds(correlation=0.9, mismatch=0.4, coherence=0.5)
_SMOOTH = Thresholds(correlation=0.97, mismatch=0.3, coherence=0.85)
_SMALL = Thresholds(correlation=0.97, mismatch=0.2, coherence=0.94)
_SILHOUETTE = Thresholds(correlation=0.9999, mismatch=0.002, coherence=0.95)


class Overlay(NamedTuple):
    """Two images on one grid of pixels, as uint8 (H, W)."""

    first: Array
    second: Array
    shared: Array  # 1 where both show the image, else 0


class _Edges(NamedTuple):
    correlation: float
    mismatch: float
    unrelated: float  # the share of the area where each image has a texture of its own


def agree(first: Sketch, second: Sketch, affine: Array) -> bool:
    """Whether two images show the same everywhere that they overlap under an alignment."""
    thresholds = _thresholds(first, second)
    if thresholds is _SILHOUETTE and not share_a_frame(first, second, affine):
        return False  # any square is a shifted and resized copy of any other
    overlay = overlaid(first, second, affine)
    if overlay is None:
        return False
    overlay = _with_equal_tones(overlay)
    edges = _compare_edges(overlay)
    return (
        edges.correlation >= thresholds.correlation
        and edges.mismatch <= thresholds.mismatch
        and edges.unrelated <= _MAX_UNRELATED
        and _coherence(overlay) >= thresholds.coherence
        and (thresholds is not _SMOOTH or not _differ_in_shading(overlay))
    )


def _thresholds(first: Sketch, second: Sketch) -> Thresholds:
    if min(len(first.points), len(second.points)) >= _RICH_FROM:
        return _RICH
    if _is_silhouette(first.grey) and _is_silhouette(second.grey):
        return _SILHOUETTE
    return _SMALL if min(*first.grey.shape, *second.grey.shape) < KEYPOINTS_FROM else _SMOOTH


def _is_silhouette(grey: Array) -> bool:
    """Whether an image is little but a shape on a plain backdrop, as a digit or a mask is."""
    shares = np.convolve(np.bincount(grey.ravel(), minlength=256), [1, 1, 1], "same") / grey.size
    backdrop = int(shares.argmax())
    if min(grey.shape) < KEYPOINTS_FROM:
        return bool(shares[backdrop] > 1 / 3)
    ink = shares[np.abs(np.arange(256) - backdrop) > 2].max()
    return bool(shares[backdrop] + ink > 0.8)


def overlaid(first: Sketch, second: Sketch, affine: Array) -> Overlay | None:
    """Bring the finer image onto the coarser one's grid; None if they share too little."""
    zoom = abs(np.linalg.det(affine[:, :2])) ** 0.5
    if zoom < 1:
        first, second, affine, zoom = second, first, cv2.invertAffineTransform(affine), 1 / zoom

    def warp(image: Array, border: int) -> Array:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, affine, first.grey.shape[::-1], flags=flags, borderMode=border)

    finer = second.grey
    if zoom > 1.2:  # against aliasing
        finer = cv2.GaussianBlur(finer, (0, 0), 0.4 * (zoom**2 - 1) ** 0.5)
    warped = warp(finer, cv2.BORDER_REPLICATE)
    if share_a_frame(first, second, affine):
        # No margin was added, so what stands in one image's blank corner is a real difference.
        # Only a rim is left out, where the slightest turn leaves slivers.
        inner = np.s_[2:-2, 2:-2] if min(warped.shape) >= KEYPOINTS_FROM else np.s_[:, :]
        return Overlay(first.grey[inner], warped[inner], np.ones_like(warped[inner]))

    ours, theirs = _inside_outline(first), _inside_outline(second)
    shared = cv2.bitwise_and(ours, warp(theirs, cv2.BORDER_CONSTANT))
    smaller = min(np.count_nonzero(ours), np.count_nonzero(theirs) / zoom**2)
    if np.count_nonzero(shared) < _MIN_OVERLAP * smaller:
        return None
    reach = np.ones((_COARSE + 2,) * 2, np.uint8)  # of the filters, which must not see a margin
    shared = cv2.erode(shared, reach, borderValue=(0,))
    if np.count_nonzero(shared) < THUMBNAIL**2:
        return None
    return Overlay(first.grey, warped, shared)


def share_a_frame(first: Sketch, second: Sketch, affine: Array) -> bool:
    """Whether the corners of one image fall within two pixels of the other's."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    ours, theirs = (corners * sketch.grey.shape[::-1] - 0.5 for sketch in (first, second))
    moved = ours @ affine[:, :2].T + affine[:, 2]
    return bool(np.linalg.norm(moved[:, None] - theirs, axis=2).min(axis=1).max() < 2)


def _inside_outline(sketch: Sketch) -> Array:
    return cv2.fillConvexPoly(np.zeros_like(sketch.grey), sketch.outline, (1,))


def _with_equal_tones(overlay: Overlay) -> Overlay:
    """Give one image the other's histogram, which undoes any change of brightness or contrast.

    What was clipped to white cannot be brought back, so both directions are tried.
    """
    first, second, shared = overlay
    ours, theirs = (
        cv2.calcHist([image], [0], shared, [256], [0, 256]).ravel() for image in (first, second)
    )
    options = [
        Overlay(cv2.LUT(first, _tone_curve(ours, theirs)), second, shared),
        Overlay(first, cv2.LUT(second, _tone_curve(theirs, ours)), shared),
    ]

    def relative_error(option: Overlay) -> float:
        contrast = cv2.meanStdDev(option.first, mask=shared)[1].item()
        return cv2.norm(option.first, option.second, cv2.NORM_L1, shared) / max(contrast, 1e-6)

    return min(options, key=relative_error)


def _tone_curve(source: Array, target: Array) -> Array:
    """For each level of one histogram, the level that has the same rank in another."""
    ranks = np.cumsum(source) - source / 2
    return np.searchsorted(np.cumsum(target), np.maximum(ranks, 0.5)).astype(np.uint8)


def _compare_edges(overlay: Overlay) -> _Edges:
    """Compare the band-passed images, as a whole and window by window."""
    inside = overlay.shared > 0
    side = np.count_nonzero(inside) ** 0.5
    fine = min(1.0, max(0.6, side / 100))

    def edges(image: Array) -> Array:
        image = image.astype(np.float32)
        band = cv2.GaussianBlur(image, (5, 5), fine) - cv2.blur(image, (_COARSE, _COARSE))
        return band * overlay.shared

    def local_power(band: Array) -> Array:
        """The mean square in the window around every second pixel."""
        window = max(5, int(side / 14))
        return cv2.blur(band * band, (window, window))[::2, ::2][inside[::2, ::2]]

    first, second = edges(overlay.first), edges(overlay.second)
    ours, theirs, error = local_power(first), local_power(second), local_power(first - second)
    power = ours + theirs
    if power.mean() < _NOISE:  # blank
        return _Edges(correlation=0.0, mismatch=1.0, unrelated=1.0)
    # Noise in a flat region is no mismatch, and neither is an error that is usual for this pair,
    # such as the blocks that JPEG leaves in an image of low contrast.
    floor = 0.1 * power.mean() + 2 * _NOISE + 12 * np.median(error)
    both_textured = np.minimum(ours, theirs) > _FAINTEST
    return _Edges(
        correlation=float(1 - error.sum() / power.sum()),
        mismatch=float(np.max(error / (power + floor))),
        unrelated=float(np.mean(both_textured & (error > power / 2))),
    )


def _differ_in_shading(overlay: Overlay) -> bool:
    """Whether the images differ away from their bold edges, which may be only a mask or a frame.

    Noise and compression leave a fine-grained error, and another subject leaves a coarse one.
    """
    inside = overlay.shared > 0
    images = [image.astype(np.float32) for image in (overlay.first, overlay.second)]
    edges = (cv2.GaussianBlur(it, (5, 5), 1) - cv2.blur(it, (_COARSE, _COARSE)) for it in images)
    power = np.sum([band**2 for band in edges], axis=0) * inside
    bold = (power > _BOLD * power[inside].mean()).astype(np.uint8)
    flat = inside & (cv2.dilate(bold, np.ones((7, 7), np.uint8)) == 0)
    if np.count_nonzero(flat) < THUMBNAIL**2:
        return False
    weights = flat.astype(np.float32)

    def local_mean(image: Array, side: int) -> Array:
        """Over the flat pixels alone, so that no bold edge bleeds in."""
        return cv2.blur(image * weights, (side, side))[flat] / cv2.blur(weights, (side, side))[flat]

    ours, theirs = (local_mean(image, 5) - local_mean(image, 21) for image in images)
    difference = images[0] - images[1]
    fine_error = np.mean((local_mean(difference, 3) - local_mean(difference, _COARSE)) ** 2)
    usual_error = (1 - _MIN_SHADING_CORRELATION) * np.mean(ours**2 + theirs**2)
    return bool(
        np.mean((ours - theirs) ** 2) > max(_FAINTEST_SHADING, 1.2 * fine_error, usual_error)
    )


def _coherence(overlay: Overlay) -> float:
    """The mean cosine between the images' phases, over the frequencies that rise above noise."""
    taper = cv2.blur(overlay.shared.astype(np.float32), (3, 3), borderType=cv2.BORDER_CONSTANT)
    height, width = (next_fast_len(side, real=True) for side in taper.shape)

    def spectrum(image: Array) -> Array:
        image = image.astype(np.float32)
        return rfft2(taper * (image - cv2.blur(image, (5, 5))), (height, width))

    frequencies = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    cross = (spectrum(overlay.first) * spectrum(overlay.second).conj())[frequencies < _FINEST]
    weights = 1 / (np.abs(cross) + _NOISE * taper.sum())
    return float(cross.real @ weights / max(np.abs(cross) @ weights, 1e-6))
