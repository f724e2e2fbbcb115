"""Confidence intervals of scores, and significance tests of the gaps between them.

Both come from one variance, so a gap is significant exactly if its interval excludes zero. The best
model is picked afterwards, so p-values and intervals are adjusted for all pairs (Bonferroni).
benchmarks/verdicts.py checks the constants, on learners that are really fitted.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import stats

from skvision.evaluation._estimates import Estimate, effective_count

Interval: TypeAlias = tuple[float, float]

UNKNOWN = (math.nan, math.nan)
LEVEL = 0.05
_LEVEL_TO_STOP = 0.01
FEWEST_FOR_AN_INTERVAL = 3  # groups
FEWEST_FOR_A_VERDICT = 6  # with five, one of two equal models wins on each in 1 of 16 trials


class Gap(NamedTuple):
    """How far one score lies above another."""

    value: float
    p_value: float = math.nan
    interval: Interval = UNKNOWN
    detectable: float = math.nan  # the gap that this much data detects with a power of 80%


def _variance_of_fits(found: Estimate) -> float:
    """The variance between the folds' fits, beyond what their test images explain."""
    expected = (1 + found.inflation) * np.sum(found.by_group**2) / found.repeats
    return float(np.fmax(np.sum(found.by_fold**2) - expected, 0))


def _variance(found: Estimate, of_fits: float) -> tuple[float, float]:
    """The variance of an estimate, and its degrees of freedom."""
    terms, n_folds = found.by_group, len(found.by_fold)
    freedom = max(min(effective_count(found.group_shares), len(terms)) - 1, 1)
    if np.isnan(terms).any() and n_folds > 1:  # the folds are all that there is to go by
        terms, freedom = found.by_fold * math.sqrt(found.repeats), min(freedom, n_folds - 1)
    variance = float((1 + found.inflation) * np.sum(terms**2)) + of_fits
    if of_fits > 1e-12 * variance > 0:  # only this part rests on the few folds (Satterthwaite)
        freedom = min(freedom, (n_folds - 1) * (variance / of_fits) ** 2)
    return variance, freedom


def score_interval(score: Estimate) -> Interval:
    """A 95% interval, if there are enough groups for one."""
    variance, freedom = _variance(score, _variance_of_fits(score))
    if len(score.group_shares) < FEWEST_FOR_AN_INTERVAL or math.isnan(variance + score.value):
        return UNKNOWN
    margin = float(stats.t.isf(LEVEL / 2, freedom)) * math.sqrt(variance)
    if math.isnan(score.lowest):
        if score.is_loss and score.value:
            # A sample often lacks the rare large errors, so the interval is made on a log scale.
            factor = math.exp(min(margin / -score.value, 50))
            return score.value * factor, score.value / factor
        return score.value - margin, score.value + margin
    # Wilson's interval, for as many independent images as would give this margin (Franco and
    # others, 2019), and no more than there are. A few groups may all happen to be easy, so the
    # heaviest also counts as if it were a single image.
    span, z_squared = 1 - score.lowest, float(stats.norm.isf(LEVEL / 2)) ** 2
    share = min(max((score.value - score.lowest) / span, 0), 1)
    spread = share * (1 - share)
    by_images = z_squared / score.n_images
    a = max((margin / span) ** 2 / max(spread, 1e-9), by_images)
    a += z_squared * score.group_shares.max() ** 2
    centre, radius = share + a / 2, math.sqrt(a * spread + a**2 / 4)
    low, high = (score.lowest + span * it / (1 + a) for it in (centre - radius, centre + radius))
    return float(min(max(low, score.lowest), score.value)), float(max(min(high, 1), score.value))


def reported_interval(name: str, score: Estimate) -> Interval:
    """The interval of the score of this name as users see it, within the values it can take."""
    low, high = score_interval(score)
    if score.is_loss:  # its estimate is negated
        return abs(high), abs(low)
    # scikit-learn's scores whose names begin with "neg_" are losses with a minus sign.
    return low, min(high, 0 if name.startswith("neg_") else 1 if name == "r2" else math.inf)


def _tested(gap: Estimate, of_fits: float, pairs: int) -> Gap:
    variance, freedom = _variance(gap, of_fits)
    n_groups, size = len(gap.group_shares), abs(gap.value)
    if math.isnan(variance + size):
        return Gap(gap.value)
    # Groups that agree by chance show no variance. So add that of one more wrong image, or of
    # one more group that shows no gap. A rare class's group weighs more, and may reverse the gap.
    extra = max(gap.step, size * (2 * gap.group_shares.max() - 1 / n_groups), 1e-30)
    error = math.sqrt(variance + extra**2)
    # A score changes one image at a time, so the margin grows by half of such a step.
    p_value = min(2 * pairs * float(stats.t.sf((size - gap.step / 2) / error, freedom)), 1)
    margin = float(stats.t.isf(LEVEL / 2 / pairs, freedom)) * error + gap.step / 2
    if n_groups < FEWEST_FOR_A_VERDICT:
        p_value, margin = max(p_value, 2 / 2**n_groups), max(margin, size)
    if n_groups < FEWEST_FOR_AN_INTERVAL:
        return Gap(gap.value, p_value)
    widest = math.inf if math.isnan(gap.lowest) else 1 - gap.lowest
    interval = max(gap.value - margin, -widest), min(gap.value + margin, widest)
    detectable = float(stats.norm.isf(LEVEL / 2 / pairs) + stats.norm.ppf(0.8)) * error
    return Gap(gap.value, p_value, interval, detectable)


def is_clear(gap: Estimate) -> bool:
    """Whether a gap is significant at the 1% level, by the variance due to the test images.

    Two folds cannot measure the variance between fits, so the caller must look at each fold.
    """
    return gap.value > 0 and _tested(gap, 0, 1).p_value < _LEVEL_TO_STOP


def gaps_to_first(scores: Sequence[Estimate]) -> list[Gap]:
    """Test each later score against the first."""
    variances = [_variance_of_fits(one - other) for one, other in itertools.combinations(scores, 2)]
    # Among many models whose fits often fail, some are lucky in every fold. So each pair is
    # given at least the median variance of fits among all pairs.
    usual = float(np.median(variances or [0]))
    pairs = zip(scores[1:], variances, strict=False)  # those with the first score come first
    return [_tested(scores[0] - other, max(own, usual), len(variances)) for other, own in pairs]
