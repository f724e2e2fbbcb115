"""Data augmentation for training."""

import numpy as np

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.types import Array, Auto
from skvision._runtime.validation import check_flags, check_integer


class Augment(StoredEstimator):
    """Data augmentation: random shifts, flips and cutout, for each training sample in each epoch.

    Parameters
    ----------
    shift : int or "auto", default=0
        Move by up to this many positions along each spatial axis, reflecting at the borders.
        With "auto", `CNNClassifier` takes 1/16 of the shorter side, or 0 below 15 epochs.
    flip : bool, default=False
        Mirror the last spatial axis in half of the samples. Do not use it for digits or text.
    cutout : int, default=0
        The side of a box that is filled with the sample's mean (DeVries and Taylor, 2017).

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.Augment(shift=2, flip=True)(np.zeros((5, 8, 8, 3)), np.random.default_rng(0)).shape
    (5, 8, 8, 3)
    """

    def __init__(self, shift: int | Auto = 0, flip: bool = False, cutout: int = 0) -> None:
        self.shift = shift
        self.flip = flip
        self.cutout = cutout

    def _check(self) -> None:
        check_integer("shift", self.shift, 0)
        check_integer("cutout", self.cutout, 0)
        check_flags(self, "flip")

    def __call__(self, x: Array, rng: np.random.Generator, mirrored: Array | None = None) -> Array:
        """Return an augmented copy of a batch of shape (n_samples, *spatial, channels).

        `mirrored`, of shape (n_samples,), says which samples to flip, instead of a random choice.
        """
        self._check()
        count, *spatial, channels = x.shape
        shift = int(self.shift)

        def along(axis: int, values: Array) -> Array:
            """Lay (count, size) along one spatial axis, on the device of x."""
            shape = [count] + [-1 if other == axis else 1 for other in range(len(spatial))]
            return np.asarray(values.reshape(shape), like=x)

        source = along(0, np.arange(count))  # grows into the flat index of each pixel
        covered = along(0, np.ones(count, bool))
        for axis, size in enumerate(spatial):
            moved = np.arange(size) + rng.integers(-shift, shift + 1, (count, 1))
            period = max(1, 2 * size - 2)
            moved = np.minimum(moved % period, -moved % period)
            if self.flip and axis == len(spatial) - 1:
                flipped = np.less(rng.random(count), 0.5) if mirrored is None else mirrored
                moved = np.where(flipped[:, None], moved[:, ::-1], moved)
            source = source * size + along(axis, moved)
            if self.cutout:
                starts = rng.integers(max(1, size - self.cutout + 1), size=(count, 1))
                offsets = np.arange(size) - starts
                covered = covered & along(axis, (offsets >= 0) & (offsets < self.cutout))
        y = x.reshape(-1, channels).take(source, axis=0)
        if self.cutout:
            flat = x.reshape(count, -1, channels)
            means = np.ones_like(flat[0, :, 0]) @ flat / flat.shape[1]
            y = np.where(covered[..., None], means.reshape(count, *[1] * len(spatial), -1), y)
        return y
