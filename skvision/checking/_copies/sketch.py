"""What the search keeps of an image: a small grey version, a thumbnail and keypoints."""

from dataclasses import dataclass

import cv2
import numpy as np

from skvision._runtime.types import Array
from skvision.images import resize

THUMBNAIL = 16  # pixels a side; smaller images cannot be told from their look-alikes
_AREA = 128 * 128
_KEYPOINTS = 200
KEYPOINTS_FROM = 40  # pixels on the shorter side; below it there are too few to align by
_FILL_TOLERANCE = 10  # grey levels that JPEG leaves in a blank corner
_NO_DATA = 1e30  # values so large stand for missing ones
_QUANTILES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
_NO_TINTS = np.zeros((len(_QUANTILES), 2))
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Of a descriptor's 4 x 4 cells of 8 directions, a mirror reverses the rows and the directions.
_MIRROR = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


@dataclass(frozen=True)
class Sketch:
    """An image in about 50 kB."""

    grey: Array  # uint8 (H, W), stretched to the full range
    outline: Array  # int32 (corners, 2): the polygon that holds the image, without blank margins
    tints: Array  # quantiles of the differences between channels, as shares of the whole range
    clipped: float  # the share of the pixels with a channel at either end of the range
    thumbnail: Array  # float32 (16, 16): edges, with length 1
    points: Array  # float32 (keypoints, 2): x and y
    descriptors: Array  # uint8 (keypoints, 128): RootSIFT, with length 512


def working_size(height: int, width: int) -> tuple[int, int]:
    """The size of the grey version. Images are never enlarged."""
    scale = min(1.0, (_AREA / (height * width)) ** 0.5)
    return max(1, round(height * scale)), max(1, round(width * scale))


def make_sketch(pixels: Array, size: tuple[int, int]) -> Sketch | None:
    """Sketch (H, W, C) of any dtype at `size`; None if it is too small or blank to compare."""
    grey = _grey(pixels, size) if min(size) >= THUMBNAIL else None
    if grey is None:
        return None
    # Colours serve only to tell look-alikes, which is not tried on small images.
    tints, clipped = _colours(pixels) if min(size) >= KEYPOINTS_FROM else (_NO_TINTS, 0.0)
    return Sketch(grey, _outline(grey), tints, clipped, _thumbnail(grey), *_keypoints(grey))


def _grey(pixels: Array, size: tuple[int, int]) -> Array | None:
    """Stretching each image by itself makes bit depth and exposure irrelevant."""
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            bands = pixels.astype(np.float32)
            grey = bands @ _LUMA if bands.shape[2] == 3 else bands.mean(axis=2)
        known = np.abs(grey) < _NO_DATA  # false for NaN too
        if not known.any():
            return None
        grey[~known] = grey[known].min()
    grey = resize(grey[..., None], size)[..., 0]
    ordered = np.sort(grey, axis=None)
    outliers = grey.size // 2000  # such as hot pixels
    low, high = ordered[outliers], ordered[-1 - outliers]
    if high - low <= 1e-5 * abs(high):  # resizing leaves rounding errors in a blank image
        return None
    return np.rint((grey.clip(low, high) - low) / (high - low) * 255).astype(np.uint8)


def _outline(grey: Array) -> Array:
    """Leave out the blank corners and bars that turning, shifting and padding add."""
    height, width = grey.shape
    frame = np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]], np.int32)
    if min(height, width) < KEYPOINTS_FROM:
        return frame
    blank = np.zeros((height + 2, width + 2), np.uint8)  # OpenCV wants a border
    flags = 4 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
    for x, y in frame.tolist():
        cv2.floodFill(grey, blank, (x, y), (0,), (_FILL_TOLERANCE,), (_FILL_TOLERANCE,), flags)
    contours, _ = cv2.findContours(
        1 - blank[1:-1, 1:-1], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    if not contours:
        return frame
    hull = cv2.convexHull(np.concatenate(contours)).reshape(-1, 2)
    # A smaller hull is an object on a plain backdrop, and the backdrop is part of the image.
    return hull if cv2.contourArea(hull) > grey.size / 3 else frame


def _colours(pixels: Array) -> tuple[Array, float]:
    """What the grey version hides: the tints, and the share of clipped pixels."""
    step = 1 + int((pixels[..., 0].size / _AREA) ** 0.5)
    sample = pixels[::step, ::step, :3].astype(np.float64).reshape(-1, min(3, pixels.shape[2]))
    sample[~(np.abs(sample) < _NO_DATA)] = 0
    sample = (sample - sample.min()) / (np.ptp(sample) or 1)
    differences = np.sort(sample[:, [0, -1]] - sample[:, [sample.shape[1] // 2]], axis=0)
    tints = differences[(_QUANTILES * len(sample)).astype(int)]
    return tints, float(np.mean((np.abs(sample - 0.5) > 0.495).any(axis=1)))


def _thumbnail(grey: Array) -> Array:
    small = cv2.resize(grey.astype(np.float32), (THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA)
    edges = small - cv2.blur(small, (5, 5))
    return edges / max(float(np.linalg.norm(edges)), 1e-6)


def _keypoints(grey: Array) -> tuple[Array, Array]:
    none = np.empty((0, 2), np.float32), np.empty((0, 128), np.uint8)
    if min(grey.shape) < KEYPOINTS_FROM:
        return none
    sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=0.01, enable_precise_upscale=True)
    found, histograms = sift.detectAndCompute(grey, None)
    if not found:
        return none
    # OpenCV keeps all that tie for the last place, which on a regular pattern may be thousands.
    points = np.array([keypoint.pt for keypoint in found[:_KEYPOINTS]], np.float32)
    histograms = np.asarray(histograms[:_KEYPOINTS])
    root = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))
    return points, np.rint(512 * root).clip(0, 255).astype(np.uint8)


def mirrored(descriptors: Array) -> Array:
    """The descriptors that the mirror image has at the same keypoints."""
    return descriptors[:, _MIRROR]
