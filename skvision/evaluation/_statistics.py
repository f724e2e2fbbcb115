"""How sure a score is, and whether a gap between two is real."""

import numpy as np
from scipy import stats

from skvision._runtime.types import Array


def corrected_error(values: Array, test_share: float) -> float:
    """The standard error of a mean over folds (Nadeau and Bengio, 2003).

    Training sets overlap, so the usual ``1 / folds`` grows by the ratio of test to training size.
    """
    return float(np.sqrt(np.var(values, ddof=1) * (1 / len(values) + test_share)))


def accuracy_interval(folds: Array, n_tested: int, test_share: float) -> tuple[float, float]:
    """A 95% interval: Wilson's, widened to the corrected t interval of several folds."""
    mean = float(folds.mean())
    low, high = stats.binomtest(round(mean * n_tested), n_tested).proportion_ci(method="wilson")
    if len(folds) > 1:
        reach = stats.t.ppf(0.975, len(folds) - 1) * corrected_error(folds, test_share)
        low, high = max(0, min(low, mean - reach)), min(1, max(high, mean + reach))
    return float(low), float(high)


def _two_sided(gap: float, error: float, distribution: stats.rv_continuous) -> float:
    if abs(gap) < 1e-12:
        return 1.0
    return float(2 * distribution.sf(abs(gap) / max(error, 1e-300)))


def folds_p_value(gaps: Array, test_share: float) -> float:
    """The corrected resampled t-test on two models' differences, fold by fold."""
    return _two_sided(gaps.mean(), corrected_error(gaps, test_share), stats.t(len(gaps) - 1))


def bootstrap_p_value(gap: float, resampled_gaps: Array) -> float:
    """The gap on a test set, against its deviation over paired resamples."""
    usable = resampled_gaps[np.isfinite(resampled_gaps)]
    return _two_sided(gap, usable.std(ddof=1), stats.norm) if len(usable) > 30 else np.nan


def holm(p_values: Array) -> Array:
    """Adjust for making several tests (Holm, 1979)."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]
