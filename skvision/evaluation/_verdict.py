"""Scores, gaps and learning curves, in words."""

import math

from skvision.evaluation._scores import ACCURACIES
from skvision.evaluation._statistics import LEVEL, Gap, Interval

_NEGLIGIBLE = 0.01  # a gap of one point


def percent_or_number(metric: str, value: float) -> str:
    """Accuracies read best as percentages."""
    if math.isnan(value):
        return "-"
    return (
        f"{value:.1%}"
        if metric in (*ACCURACIES, "top5_accuracy", "false_alarms", "specificity")
        else f"{value:.3f}"
    )


def title_of(metric: str) -> str:
    """A score's name, for a sentence."""
    return "mean per-class accuracy" if metric == "balanced_accuracy" else metric


def score_text(metric: str, score: float) -> str:
    """A score after its name."""
    return f"{title_of(metric)} {percent_or_number(metric, score)}"


def points(metric: str, *gaps: float) -> str:
    """A gap or a range of them, such as "1.0 to 5.2 points"."""
    texts = [percent_or_number(metric, gap) for gap in gaps]
    return " to ".join(it.removesuffix("%") for it in texts) + " points" * texts[0].endswith("%")


def range_text(metric: str, interval: Interval) -> str:
    """An interval without its unit, or "-" if it is not known."""
    return "-" if math.isnan(interval[0]) else points(metric, *interval).removesuffix(" points")


def seconds_text(seconds: float) -> str:
    """A measured time, to about two digits."""
    digits = 2 if seconds < 1 else 1 if seconds < 10 else 0
    return "-" if math.isnan(seconds) else f"{seconds:,.{digits}f} s"


def of_best(name: str, metric: str, score: float, interval: Interval) -> str:
    """The verdict on the model that ranks first."""
    text = f"{name} scores best, with {score_text(metric, score)}."
    low, high = (percent_or_number(metric, it) for it in interval)
    return text if math.isnan(interval[0]) else f"{text} Its 95% interval is {low} to {high}."


def _more_needed(gap: Gap, n_images: int, n_groups: int) -> str:
    """The further data that would show this gap to be real, or else to be negligible."""
    growth = (gap.detectable / max(gap.value, _NEGLIGIBLE - gap.value)) ** 2
    # A few copies also form groups. The advice should then ask for images, not for groups.
    count, unit = (n_groups, "groups") if n_groups <= n_images / 2 else (n_images, "images")
    more = max(count * (growth - 1), count / 2, 2)
    return f"About {float(f'{more:.1g}'):,.0f} more {unit}"


def of_other(name: str, best: str, metric: str, gap: Gap, n_images: int, n_groups: int) -> str:
    """The verdict on a model that is behind."""
    if math.isnan(gap.value):
        return f"{name} has no {title_of(metric)}, and so no rank."
    behind = f"{name} is {points(metric, abs(gap.value))} behind {best}"
    if math.isnan(gap.p_value):
        return f"{behind}: untested."
    evidence = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.3f}"
    low, high = gap.interval
    if gap.p_value < LEVEL:
        return f"{behind}: the gap is real ({evidence}). It is {points(metric, low, high)} behind."
    chance = f"{behind}: that could be chance ({evidence})."
    if math.isnan(low):
        return chance
    if high <= _NEGLIGIBLE:
        return (
            f"{chance} It is within {points(metric, _NEGLIGIBLE).replace('.0 points', ' point')}."
        )
    return (
        f"{chance} It may be up to {points(metric, high)} behind. "
        f"{_more_needed(gap, n_images, n_groups)} are needed to decide."
    )


def of_curve(name: str, metric: str, gain: Gap, smaller: int, larger: int) -> str:
    """Whether more labels are likely to help, from the gain between two training sizes."""
    low, high = gain.interval
    if math.isnan(low):
        return ""
    step = f"from {smaller:,} to {larger:,} training images it"
    if gain.p_value < LEVEL and gain.value > 0:
        return f"More labels are likely to help {name}: {step} gained {points(metric, low, high)}."
    # If the training set grew only a little, a small gain says nothing.
    if high <= 2 * _NEGLIGIBLE * math.log2(larger / smaller):
        gained = f"gained at most {points(metric, high)}" if high > 0 else "got worse"
        return f"More labels are unlikely to help {name} much: {step} {gained}."
    return (
        f"We cannot tell whether more labels would help {name}: {step} changed by "
        f"{points(metric, low, high)}."
    )
