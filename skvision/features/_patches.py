"""Whitened patches of pixels (Coates, Lee and Ng, 2011)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skvision._runtime.types import Array, Auto
from skvision._runtime.validation import check_flags, check_integer
from skvision.features._descriptor import BaseDescriptor
from skvision.features._grid import positions_of


class Patches(BaseDescriptor):
    """Square patches of pixels, normalised to zero mean and unit contrast, and then whitened.

    Parameters
    ----------
    patch_size : int or "auto", default="auto"
        The side of a patch, in pixels. "auto" is 6, or 3 for images under 20 pixels.
    step : int or "auto", default="auto"
        The distance between patches. "auto" is 1 for thumbnails, and about 1/48 of a photo's side.
    whiten : bool, default=True
        Whether to decorrelate the pixels (ZCA), with statistics learned in `fit`.

    Attributes
    ----------
    patch_size_, step_ : int
        The settings in use.
    whitening_ : ndarray of shape (n_dimensions, n_dimensions) or None
        The matrix that decorrelates a patch.

    See Also
    --------
    DenseSIFT : Describes gradients, and so is more robust to small shifts.
    BagOfVisualWords, VLAD, FisherVector : Turn an image's descriptors into one vector.

    References
    ----------
    Coates, Lee and Ng, "An analysis of single-layer networks in unsupervised feature learning",
    AISTATS 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import Patches
    >>> Patches().describe(np.random.default_rng(0).random((32, 32, 3)))[0].shape
    (729, 108)
    """

    _channels = None

    def __init__(
        self, patch_size: int | Auto = "auto", step: int | Auto = "auto", *, whiten: bool = True
    ) -> None:
        self.patch_size = patch_size
        self.step = step
        self.whiten = whiten

    def _fit(self, sample: list[Array], side: float, shortest: float) -> None:
        check_integer("patch_size", self.patch_size, also=("auto",))
        check_integer("step", self.step, also=("auto",))
        check_flags(self, "whiten")
        automatic = 6 if side >= 20 else 3
        self.patch_size_ = automatic if isinstance(self.patch_size, str) else int(self.patch_size)
        self.step_ = max(1, round(side / 48)) if isinstance(self.step, str) else int(self.step)
        self.whitening_ = None
        if self.whiten:
            found = (self._normalized(image[None])[0][0] for image in sample)
            patches = np.concatenate([p[:: 1 + len(p) // 2000] for p in found], dtype=float)
            variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
            self.whitening_ = (axes / np.sqrt(variances + 0.1) @ axes.T).astype(np.float32)

    def region_size(self) -> float:
        return self.patch_size_

    def _normalized(self, stack: Array) -> tuple[Array, Array]:
        size, step = self.patch_size_, self.step_
        missing = np.maximum(size - np.array(stack.shape[1:3]), 0)
        if missing.any():
            stack = np.pad(stack, [(0, 0), (0, missing[0]), (0, missing[1]), (0, 0)], "edge")
        views = sliding_window_view(stack, (size, size), (1, 2))[:, ::step, ::step]
        length = size * size * stack.shape[3]
        patches = np.moveaxis(views, 3, -1).copy().reshape(len(stack), -1, length)
        patches -= (patches @ np.full(length, 1 / length, np.float32))[..., None]
        variances = np.vecdot(patches, patches)[..., None] / length
        floor = 0.004 * self.contrast_**2  # keeps the noise in flat patches small
        patches *= np.where(variances > 1e-6 * floor, 1 / np.sqrt(variances + floor), 0)
        rows, columns = (
            (np.arange(0, n - size + 1, step) + size / 2) / n for n in stack.shape[1:3]
        )
        return patches, positions_of(rows, columns)

    def _describe(self, *measured: Array) -> tuple[Array, Array]:
        patches, positions = self._normalized(*measured)
        return (patches if self.whitening_ is None else patches @ self.whitening_), positions
