"""OpenCV's SIFT."""

import cv2
import numpy as np

from skvision._runtime.types import Array
from skvision._runtime.validation import check_flags, check_integer, check_number
from skvision.features._descriptor import BaseDescriptor
from skvision.images import WORD

_MIN_SIDE = 96  # the detector ignores a border, and finds few keypoints in less


class KeypointSIFT(BaseDescriptor):
    """SIFT at the blobs that OpenCV's detector finds, each at its own scale and direction.

    For classification `DenseSIFT` is usually better and faster. Images whose longer side is
    under 96 pixels are enlarged first.

    Parameters
    ----------
    max_keypoints : int or None, default=1000
        The number of keypoints to keep, starting with the strongest.
    contrast_threshold : float, default=0.02
        OpenCV's ``contrastThreshold``. A lower value finds more keypoints.
    root : bool, default=True
        Whether to return RootSIFT, the square root of the L1-normalised vector.

    See Also
    --------
    DenseSIFT : SIFT on a regular grid.
    BagOfVisualWords, VLAD, FisherVector : Turn an image's descriptors into one vector.

    References
    ----------
    Lowe, "Distinctive image features from scale-invariant keypoints", IJCV 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> from skvision import KeypointSIFT
    >>> KeypointSIFT(max_keypoints=50).describe(load_sample_image("china.jpg"))[0].shape
    (50, 128)
    """

    _channels = 1
    _stacks = False
    _measured_by = ("max_keypoints", "contrast_threshold", "root", "window_")

    def __init__(
        self,
        max_keypoints: int | None = 1000,
        *,
        contrast_threshold: float = 0.02,
        root: bool = True,
    ) -> None:
        self.max_keypoints = max_keypoints
        self.contrast_threshold = contrast_threshold
        self.root = root

    def _fit(self, sample: list[Array], side: float, shortest: float) -> None:
        check_integer("max_keypoints", self.max_keypoints, also=(None,))
        check_number("contrast_threshold", self.contrast_threshold)
        check_flags(self, "root")
        low, high = float(min(map(np.min, sample))), float(max(map(np.max, sample)))
        # OpenCV takes 8 bits, so images that use little of their range are stretched first.
        narrow = high - low < 0.25 or self._reading["uint16_range"] != WORD
        self.window_ = (low, high) if narrow and high > low else (0.0, 1.0)

    def region_size(self) -> float:
        return 24

    def _describe(self, *measured: Array) -> tuple[Array, Array]:
        return measured[0], measured[1]

    def _measure(self, stack: Array) -> tuple[Array, ...]:
        grey, (low, high) = stack[0, ..., 0], self.window_
        if max(grey.shape) < _MIN_SIDE:
            zoom = _MIN_SIDE / max(grey.shape)
            grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        grey = np.rint((grey - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
        sift = cv2.SIFT.create(self.max_keypoints or 0, contrastThreshold=self.contrast_threshold)
        keypoints, found = sift.detectAndCompute(grey, None)
        if not keypoints:
            return np.empty((1, 0, 128), np.float32), np.empty((0, 2))
        keys = np.array([(point.angle, *point.pt, -point.response) for point in keypoints])
        centres = np.array([point.pt[::-1] for point in keypoints]) + 0.5  # (row, column)
        order = np.lexsort(keys.T)[: self.max_keypoints]  # OpenCV's own order is not repeatable
        powers = np.asarray(found, np.float32)[order] ** (0.5 if self.root else 1)
        descriptors = powers / np.maximum(np.linalg.norm(powers, axis=1, keepdims=True), 1e-12)
        return descriptors[None], (centres[order] / grey.shape).clip(0, 1 - 1e-9)
