"""From class scores to probabilities that hold for each class.

The probabilities are ``softmax(scores / temperature + offsets)``. The temperature (Guo and others,
2017) makes them right on average. That is not enough where a class is rare: a classifier with
balanced class weights scores as if all were equally common, and the offsets restore the classes'
prevalence. Both are fitted on held-out scores, by minimising the cross-entropy.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skvision._runtime.types import Array
from skvision._runtime.validation import check_number
from skvision.evaluation import marked

_PENALTY = 0.25  # on the square of each class's own offset: a normal prior with a deviation of 1.4


class Calibration(NamedTuple):
    """What turns scores into log-probabilities, up to a constant."""

    temperature: float
    offsets: Array  # (n_classes,)

    def probabilities(self, scores: Array) -> Array:
        """From scores (n, n_classes). NaN marks a class that cannot be predicted."""
        logits = np.asarray(scores, float) / self.temperature + self.offsets
        return np.exp(log_softmax(np.where(np.isnan(logits), -np.inf, logits), axis=1))


def fit_calibration(scores: Array, codes: Array, shares: Array) -> Calibration:
    """Fit held-out scores (n, n_classes) to their classes, which are to have these `shares`."""
    count, n_classes = scores.shape
    known = ~np.isnan(scores)
    centred = np.nan_to_num(scores - np.nanmean(scores, axis=1, keepdims=True))
    spread = float(centred.std()) or 1.0
    log_shares = np.log(shares) - np.log(shares).mean()
    # As in Platt's method, targets are softened: n right answers do not prove certainty.
    softness = 2 / (count + 2)
    targets = softness * known * shares / (known @ shares)[:, None]
    targets[np.arange(count), codes] += 1 - softness
    # A class may be held out more or less often than its share, as when a group is large.
    held = np.bincount(codes, minlength=n_classes) / count
    weights = (shares / np.maximum(held, 1e-12))[codes, None]

    def unpacked(x: Array) -> tuple[float, Array]:
        return np.exp(x[0]) / spread, x[1] * log_shares + x[2:]

    def loss(x: Array) -> tuple[float, Array]:
        slope, offsets = unpacked(x)
        logs = log_softmax(np.where(known, slope * centred + offsets, -1e30), axis=1)
        errors = weights * (np.exp(logs) - targets)
        by_class = errors.sum(axis=0)
        gradient = [slope * np.sum(errors * centred), by_class @ log_shares]
        value = -np.sum(weights * targets * logs) + _PENALTY * x[2:] @ x[2:]
        return value, np.r_[gradient, by_class + 2 * _PENALTY * x[2:]]

    common = [(-7.0, 7.0), (-2.0, 3.0)]
    plain, free = (
        minimize(loss, np.zeros(2 + n_classes), jac=True, bounds=common + [bound] * n_classes)
        for bound in ((0.0, 0.0), (-20.0, 20.0))
    )
    # Each class gets an offset of its own only if that gains more than chance would (Akaike).
    slope, offsets = unpacked(free.x if plain.fun - free.fun > n_classes else plain.x)
    return Calibration(float(1 / slope), offsets)


def given_shares(given: Mapping[object, float], classes: Array) -> Array:
    """The user's `class_shares` in the order of `classes`, with NaN where none is given."""
    if not isinstance(given, Mapping):
        raise ValueError(f"class_shares must be a dict of labels and shares; got {given!r}.")
    shares = np.full(len(classes), np.nan)
    for label, share in given.items():
        check_number(f"class_shares[{label!r}]", share, "(0, 1)")
        shares[marked([label], classes, "class_shares")] = share
    return shares


def other_shares(given: Mapping[object, float], classes: Array, shares: Array) -> Array:
    """A share for each class. Those that are not `given` divide the rest as in `shares`."""
    result = given_shares(given, classes)
    is_open, rest = np.isnan(result), 1 - np.nansum(result)
    if rest <= 0 if is_open.any() else abs(rest) > 1e-3:
        raise ValueError(
            f"class_shares must add up to 1 over all classes; these make {1 - rest:g}."
        )
    result[is_open] = rest * shares[is_open] / (shares[is_open].sum() or 1)
    return result
