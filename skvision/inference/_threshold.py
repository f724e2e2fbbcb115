"""Thresholds from held-out outputs: for a recall, for the best F1, and for a number's error.

A new positive image is equally likely to fall at any rank among n held-out ones. So it passes the
k-th lowest of their scores with a probability of at least ``1 - k / (n + 1)``, whatever the model.
The same holds for errors (conformal prediction). Images of one group are alike, so a group counts
as one.
"""

import math

import numpy as np
from scipy import stats
from scipy.special import expit, logit
from sklearn.utils import Bunch

from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_number

_LEAST_GAIN = 0.05  # by which a label's probability must exceed its prevalence


def check_recall(recall: float | None, positive: object, kind: TargetKind | None = None) -> None:
    """Raise unless `recall` is None, or a valid recall for some `positive` classes."""
    if kind == "number" and (recall is not None or positive is not None):
        raise ValueError(
            "positive and recall (--positive, --recall) are for classes and labels, but the target "
            "is a number. Leave them out."
        )
    check_number("recall", recall, "(0, 1)", also=(None,))
    if recall is not None and positive is None:
        raise ValueError("recall needs positive= (--positive), the classes whose recall is meant.")


def check_enough_positives(recall: float, groups: Array, names: list[object]) -> None:
    """Raise if the positive validation images, which have these `groups`, are too few."""
    count, needed = len(set(groups.tolist())), math.ceil(round(1 / (1 - recall), 9)) - 1
    if count >= max(needed, 2):
        return
    have = f"{len(groups)}" + f", in {count} groups or sets of duplicates" * (count < len(groups))
    lower = f", or ask for a recall of {math.floor(100 * count / (count + 1)) / 100} at most"
    raise ValueError(
        f"A recall of {recall:g} needs at least {max(needed, 2)} independent positive images to "
        f"hold out, but there are {have}. Add more of {first_few(names)}{lower * (count > 1)}."
    )


def threshold_for(recall: float, scores: Array, is_positive: Array, groups: Array) -> float:
    """The lowest probability that counts as positive, given held-out probabilities (n,)."""
    order = np.argsort(scores[is_positive], kind="stable")
    ranked = scores[is_positive][order]
    _, members, sizes = np.unique(
        groups[is_positive][order], return_inverse=True, return_counts=True
    )
    # The groups that lie below each score: counted by their shares, and by images of a mean size.
    by_groups = np.cumsum(1 / sizes[members]) - 1 / sizes[members]
    below = np.maximum(by_groups, np.arange(len(ranked)) / sizes.mean())
    lowest = ranked[below + 1 <= (len(sizes) + 1) * (1 - recall) + 1e-9].max(initial=ranked[0])
    # Down to the next negative image, recall costs no false positive. Halfway leaves two margins.
    negative = scores[~is_positive & (scores < lowest)].max(initial=0)
    ends = logit(np.clip([negative, lowest], 1e-12, 1 - 1e-12))
    return float(min(expit(ends.mean()), lowest)) if negative else float(lowest) / 2


def _interval(share: float, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval of a share among `count` independent trials."""
    hits = share * count
    low = stats.beta.ppf(0.025, hits, count - hits + 1) if share > 0 else 0.0
    high = stats.beta.ppf(0.975, hits + 1, count - hits) if share < 1 else 1.0
    return float(low), float(high)


def operating_point(called: Array, is_positive: Array, groups: Array) -> Bunch:
    """The recall and false-positive rate of some decisions, with intervals that count groups."""
    point = Bunch()
    for name, rows in ("recall", is_positive), ("false_alarms", ~is_positive):
        count = len(set(groups[rows].tolist()))
        point[name] = float(called[rows].mean()) if count else math.nan
        point[f"{name}_interval"] = _interval(point[name], count) if count else (math.nan, math.nan)
    return point


def expected_point(
    called: Array, is_positive: Array, groups: Array, folds: Array, recall: float | None
) -> Bunch:
    """The `operating_point` to expect of the final model, from the decisions in some `folds`."""
    point = operating_point(called, is_positive, groups)
    if recall is not None:  # the threshold was chosen on these images, and misses more new ones
        count = len(set(groups[is_positive].tolist()))
        point.recall *= count / (count + 1)
    # The last fit will differ from the folds' fits about as much as they do from each other.
    shares = [called[~is_positive & (folds == k)].mean() for k in set(folds[~is_positive].tolist())]
    if len(shares) > 1:
        reach, (low, high) = 2 * float(np.std(shares, ddof=1)), point.false_alarms_interval
        low, high = min(low, point.false_alarms - reach), max(high, point.false_alarms + reach)
        point.false_alarms_interval = max(low, 0), min(high, 1)
    return point


def _prevalence_weights(y: Array, shares: Array | float) -> Array:
    """Weights under which each label has its share. A sample of a large set favours rare ones."""
    held = y.mean(axis=0).clip(1e-12, 1 - 1e-12)
    return np.where(y, shares / held, (1 - shares) / (1 - held))


def best_f1_threshold(probabilities: Array, is_positive: Array, share: float) -> float:
    """The threshold with the best expected F1, given a label's calibrated probabilities (n,).

    It is half of that F1 (Lipton, Elkan and Naryanaswamy, 2014). The expectation is smooth, whereas
    the F1 of a rare label's few held-out images peaks by chance.
    """
    order = np.argsort(-probabilities)
    weights = _prevalence_weights(is_positive, share)[order]
    hits = np.cumsum(weights * probabilities[order])
    half_of_best = np.max(hits / (np.cumsum(weights) + hits[-1]))
    # If a label cannot be learned, its best F1 comes from giving it to every image.
    return float(min(max(half_of_best, share + _LEAST_GAIN), 0.5))


def expected_f1(predictions: Array, y: Array, shares: Array) -> dict[str, float]:
    """The F1 scores of indicator matrices (n, n_labels), if the labels have these `shares`."""
    weights = _prevalence_weights(y, shares)
    hits, totals = ((weights * it).sum(axis=0) for it in (2 * predictions * y, predictions + y))
    occurs = y.any(axis=0) & ~y.all(axis=0)  # the labels that a comparison's macro F1 counts
    micro, macro = hits.sum() / totals.sum(), np.mean(hits[occurs] / totals[occurs])
    return {"f1_micro": float(micro), "f1_macro": float(macro)}


def error_bound(errors: Array, groups: Array, coverage: float) -> float:
    """The error that a new group's image stays within, with probability `coverage`.

    It is infinite if the held-out `errors` (n,) come from too few groups.
    """
    order = np.argsort(errors)
    _, members, sizes = np.unique(groups[order], return_inverse=True, return_counts=True)
    is_enough = np.cumsum(1 / sizes[members]) >= coverage * (len(sizes) + 1) - 1e-9
    return float(errors[order][is_enough].min(initial=np.inf))
