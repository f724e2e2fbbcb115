"""The one number that turns scores into log-probabilities (Guo and others, 2017)."""

import numpy as np
from scipy.optimize import minimize_scalar

from skvision._runtime.types import Array
from skvision.nn import log_loss


def fit_temperature(held_out: list[tuple[Array, Array]]) -> float:
    """The divisor with the least cross-entropy, for pairs of scores (n, classes) and labels."""
    count = sum(len(y) for _, y in held_out)
    if not count:
        return 1.0
    spread = np.mean([scores.std() for scores, y in held_out if len(y)]) or 1.0
    # As in Platt's method, targets are softened: n right answers do not prove certainty.
    smoothing = 2 / (count + 2)

    def loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature) / spread
        return sum(float(log_loss(scores * scale, y, smoothing)[0].sum()) for scores, y in held_out)

    return float(spread * np.exp(minimize_scalar(loss, bounds=(-7, 7), options={"xatol": 1e-3}).x))
