"""ROC and precision-recall curves for the positive classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from skvision._runtime.docstrings import documented
from skvision._runtime.validation import check_choice
from skvision.evaluation import Ranking
from skvision.plotting._axes import AX, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_MODELS = 6


@documented(AX)
def plot_catching_curves(
    comparison: Ranking, kind: Literal["roc", "precision"] = "roc", *, ax: Axes | None = None
) -> Axes:
    """Draw the ROC or precision-recall curves of the six best models that give scores.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare` with ``positive=``.
    kind : {"roc", "precision"}, default="roc"
        Recall against the false-positive rate, or precision against recall.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare, plotting
    >>> X, y = load_digits().images[:500], load_digits().target[:500]
    >>> result = compare(["polar"], X, y, cv=2, n_jobs=1, positive=8)
    >>> plotting.plot_catching_curves(result).get_xlabel()
    'false-positive rate'
    """
    check_choice("kind", kind, ("roc", "precision"))
    scored = {
        name: it.positive_scores
        for name, it in comparison.items()
        if it.positive_scores is not None
    }
    if comparison.positive is None or not scored:
        raise ValueError("These curves need a comparison with target='class' and positive=.")
    ax, truth = axes(ax), np.isin(comparison.y_true, comparison.positive)
    for name, scores in list(scored.items())[:_MOST_MODELS]:
        if kind == "roc":
            across, up, _ = roc_curve(truth, scores)
        else:
            up, across, _ = precision_recall_curve(truth, scores)
        style = "default" if kind == "roc" else "steps-post"
        ax.plot(across, up, drawstyle=style, label=f" {literal(name)}")  # "_x" would be hidden
    level, meaning = (0.95, " 95% recall") if kind == "roc" else (truth.mean(), " chance")
    ax.axhline(level, color="grey", linestyle=":", linewidth=1, label=meaning)
    labels = ("false-positive rate", "recall") if kind == "roc" else ("recall", "precision")
    ax.set(xlabel=labels[0], ylabel=labels[1], xlim=(-0.01, 1.01), ylim=(0, 1.02))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(lambda share, _: f"{share:.0%}")
    ax.legend(fontsize="small")
    return ax
