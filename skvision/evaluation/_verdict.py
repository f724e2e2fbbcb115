"""Scores, gaps and learning curves, in words."""

import math
from typing import NamedTuple

from skvision._runtime.targets import TargetKind
from skvision.evaluation._scorers import is_loss
from skvision.evaluation._statistics import LEVEL, Gap, Interval
from skvision.evaluation.targets._one_class import ACCURACIES

_NEGLIGIBLE = 0.01  # a gap of one point, or 1% of the error of guessing a number
_PERCENTAGES = (*ACCURACIES, "top5_accuracy", "false_alarms", "specificity")
_TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "mean_absolute_error": "mean absolute error",
    "root_mean_squared_error": "root mean squared error",
    "r2": "R²",
    "f1_micro": "micro F1",
    "f1_macro": "macro F1",
}


def _has_unit(metric: str) -> bool:
    return is_loss(metric) or (metric.startswith("neg_") and metric.endswith("_error"))


def percent_or_number(metric: str, value: float) -> str:
    """Accuracies read best as percentages, and errors with three significant digits or more."""
    if math.isnan(value):
        return "-"
    if _has_unit(metric) and 0 < abs(value) < math.inf:
        decimals = 2 - math.floor(math.log10(abs(value)))
        return f"{value:,.{max(0, decimals)}f}" if abs(decimals) <= 12 else f"{value:.2e}"
    return f"{value:.1%}" if metric in _PERCENTAGES else f"{value:.3f}"


def title_of(metric: str, target: TargetKind = "class") -> str:
    """A score's name, for a sentence."""
    if metric == "average_precision":
        return "mean average precision" if target == "labels" else "average precision"
    return _TITLES.get(metric, metric)


def score_text(metric: str, score: float, target: TargetKind = "class") -> str:
    """A score after its name."""
    return f"{title_of(metric, target)} {percent_or_number(metric, score)}"


def scale_of(metric: str, target: TargetKind, chance: dict[str, float], best: float) -> float:
    """What gaps are large or small against: 1, or for the errors of a number, that of guessing."""
    return abs(chance.get(metric, best)) or 1 if target == "number" and metric != "r2" else 1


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


class Verdicts(NamedTuple):
    """Words the results of one comparison. `scale` is that of `scale_of`."""

    metric: str
    target: TargetKind = "class"
    scale: float = 1

    def of_best(self, name: str, score: float, interval: Interval) -> str:
        """The verdict on the model that ranks first."""
        text = f"{name} scores best, with {score_text(self.metric, score, self.target)}."
        low, high = (percent_or_number(self.metric, it) for it in interval)
        return text if math.isnan(interval[0]) else f"{text} Its 95% interval is {low} to {high}."

    def _more_needed(self, gap: Gap, n_images: int, n_groups: int) -> str:
        """The further data that would show this gap to be real, or else to be negligible."""
        growth = (gap.detectable / max(gap.value, _NEGLIGIBLE * self.scale - gap.value)) ** 2
        # A few copies also form groups. The advice should then ask for images, not for groups.
        count, unit = (n_groups, "groups") if n_groups <= n_images / 2 else (n_images, "images")
        more = max(count * (growth - 1), count / 2, 2)
        return f"About {float(f'{more:.1g}'):,.0f} more {unit}"

    def of_other(self, name: str, best: str, gap: Gap, n_images: int, n_groups: int) -> str:
        """The verdict on a model that is behind."""
        metric, negligible = self.metric, _NEGLIGIBLE * self.scale
        if math.isnan(gap.value):
            return f"{name} has no {title_of(metric, self.target)}, and so no rank."
        behind = f"{name} is {points(metric, abs(gap.value))} behind {best}"
        if math.isnan(gap.p_value):
            return f"{behind}: the gap could not be tested."
        evidence = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.3f}"
        low, high = gap.interval
        if gap.p_value < LEVEL:
            size = points(metric, low, high)
            return f"{behind}: the gap is significant ({evidence}). It is {size} behind."
        text = f"{behind}: the gap is not significant ({evidence})."
        if math.isnan(low):
            return text
        if high <= negligible:
            return (
                f"{text} It is within {points(metric, negligible).replace('.0 points', ' point')}."
            )
        return (
            f"{text} It may be up to {points(metric, high)} behind. "
            f"{self._more_needed(gap, n_images, n_groups)} are needed to decide."
        )

    def of_curve(self, name: str, gain: Gap, smaller: int, larger: int) -> str:
        """Whether more labels are likely to help, from the gain between two training sizes."""
        (low, high), size = gain.interval, points(self.metric, *gain.interval)
        if math.isnan(low):
            return ""
        step = f"from {smaller:,} to {larger:,} training images it"
        if gain.p_value < LEVEL and gain.value > 0:
            return f"More labelled images are likely to help {name}: {step} gained {size}."
        # If the training set grew only a little, a small gain says nothing.
        if high <= 2 * _NEGLIGIBLE * self.scale * math.log2(larger / smaller):
            gained = f"gained at most {points(self.metric, high)}" if high > 0 else "got worse"
            return f"More labelled images are unlikely to help {name} much: {step} {gained}."
        return (
            f"It is unclear whether more labelled images would help {name}: {step} changed by "
            f"{size}."
        )
