"""Plots of grid searches and comparisons."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from skvision._runtime.docstrings import documented
from skvision._runtime.targets import TargetKind
from skvision._runtime.validation import check_choice
from skvision.evaluation import Confusions, Ranking, is_loss, percent_or_number, title_of
from skvision.plotting._axes import AX, axes, literal
from skvision.recipes import KINDS, OTHER

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.lines import Line2D
    from sklearn.model_selection import GridSearchCV

_ERRORS_ARE_IN = {
    "class": "Use plot_confusions.",
    "labels": "Each label's scores are in result[model].per_class.",
    "number": "Use plot_predictions.",
}
_MARKERS = "osD^vP*X<>"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers serve in grey print.
_COLORS = "#CC79A7", "#E69F00", "#009E73", "#0072B2", "#D55E00", "#666666"
_STYLES = dict(zip([*KINDS, "joined", OTHER], zip(_COLORS, "sD^oPv", strict=True), strict=True))


@documented(AX)
def plot_grid_search(
    search: GridSearchCV, x: str | None = None, y: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a heat map of a grid search's mean test scores over two parameters.

    If the grid has further parameters, each cell shows the best score over them.

    Parameters
    ----------
    search : GridSearchCV
        A fitted search.
    x : str, optional
        The parameter on the horizontal axis. By default it is the first that is not `y`.
    y : str, optional
        The parameter on the vertical axis. By default it is the first that is not `x`.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from skvision import LinearClassifier, plotting
    >>> grid = {"alpha": [0.01, 0.1, 1], "loss": ["log_loss", "squared_hinge"]}
    >>> search = GridSearchCV(LinearClassifier(), grid, cv=2).fit(*load_iris(return_X_y=True))
    >>> plotting.plot_grid_search(search).images[0].get_array().shape
    (2, 3)
    """
    results = search.cv_results_
    names = list(dict.fromkeys(name for point in results["params"] for name in point))
    x = x or next((name for name in names if name != y), None)
    y = y or next((name for name in names if name != x), None)
    check_choice("x", x, names)
    check_choice("y", y, [*names, None])
    across, down = ([str(point.get(name, "")) for point in results["params"]] for name in (x, y))
    columns, rows = list(dict.fromkeys(across)), list(dict.fromkeys(down))
    key = f"mean_test_{search.refit}" if isinstance(search.refit, str) else "mean_test_score"
    scores = np.full((len(rows), len(columns)), np.nan)
    cells = list(map(rows.index, down)), list(map(columns.index, across))
    np.fmax.at(scores, cells, results.get(key, results.get("mean_test_score")))
    ax = axes(ax)
    heat = ax.imshow(scores, aspect="auto")
    for (row, column), score in np.ndenumerate(scores):
        color = "white" if np.asarray(heat.norm(score)) < 0.6 else "black"
        ax.text(column, row, f"{score:.3f}", ha="center", va="center", color=color)
    ax.set_xticks(range(len(columns)), list(map(literal, columns)))
    ax.set_yticks(range(len(rows)), list(map(literal, rows)))
    ax.set(xlabel=literal(x, 60), ylabel=literal(y or "", 60))
    return ax


def _title(comparison: Ranking) -> str:
    return literal(title_of(comparison.metric, comparison.target), 40)


def _format_ticks(axis: Axis, metric: str | None = None) -> None:
    """Write percentages as the tables do, and other numbers without an offset or a multiplier."""
    if metric is not None and percent_or_number(metric, 0).endswith("%"):
        axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    else:
        axis.set_major_formatter("{x:,.10g}")
        axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]


def _model_to_draw(comparison: Ranking, model: str | None, target: TargetKind) -> str:
    """The name of the model to draw, in a plot that needs this kind of target."""
    if comparison.target != target:
        raise ValueError(
            f"This plot needs a comparison with target={target!r}, but this one has "
            f"target={comparison.target!r}. {_ERRORS_ARE_IN[comparison.target]}"
        )
    check_choice("model", model, [*(name for name, it in comparison.items() if it.finished), None])
    return comparison.best if model is None else model


def baseline_name(comparison: Ranking) -> str:
    """What tables and plots call the model that ignores the images."""
    return "median" if comparison.target == "number" else "chance"


def scores_size(comparison: Ranking) -> tuple[float, float]:
    """The figure size, in inches, that `plot_scores` needs."""
    return 5.4, 1 + 0.3 * len(comparison)


@documented(AX)
def plot_scores(comparison: Ranking, *, ax: Axes | None = None) -> Axes:
    """Draw each model's ranking score with its 95% interval, coloured by its kind of features.

    The best model is on top. A dotted line marks the chance level, if the score has a known one.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`. Models without a score are left out, and those that were stopped
        have a hollow marker.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare, plotting
    >>> digits = load_digits(n_class=2)
    >>> result = compare(["polar"], digits.images, digits.target, cv=2, n_jobs=1)
    >>> [text.get_text() for text in plotting.plot_scores(result).get_legend().get_texts()]
    ['raw pixels', 'chance']
    """
    metric, (width, height) = comparison.metric, scores_size(comparison)
    results = [it for it in comparison.values() if not np.isnan(it.scores.get(metric, np.nan))]
    ax = axes(ax, (width + 1.5, height + 0.4))
    handles: dict[str, Line2D] = {}
    for row, result in enumerate(results):
        kind = "joined" if " + " in result.kind else result.kind
        color, marker = _STYLES[kind]
        ax.hlines(row, *result.score_interval, color=color, linewidth=2)
        fill = "white" if result.stopped else color
        (point,) = ax.plot(result.scores[metric], row, marker, color=color, mfc=fill, markersize=7)
        handles.setdefault(kind, point)
    if metric in comparison.chance:
        line = ax.axvline(comparison.chance[metric], color="gray", linestyle=":")
        handles[baseline_name(comparison)] = line
    names = [literal(it.name, 40) + " (stopped)" * it.stopped for it in results]
    ax.set_yticks(range(len(results)), names)
    title = f"{_title(comparison)}, with its 95% interval" + " (lower is better)" * is_loss(metric)
    ax.set(ylim=(len(results) - 0.5, -0.5), xlabel=title)
    _format_ticks(ax.xaxis, metric)
    ax.grid(axis="x", alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(
        handles.values(),
        handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
        columnspacing=1,
        handletextpad=0.3,
        fontsize="small",
    )
    return ax


@documented(AX)
def plot_confusions(
    comparison: Ranking, model: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a model's confusion matrix: counts of images, shaded by their share of the true class.

    With more than 16 classes, it keeps the most often confused ones, and a column for the rest.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare` for one class per image.
    model : str, optional
        The name of a model that finished; by default the best.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare, plotting
    >>> digits = load_digits(n_class=3)
    >>> result = compare(["polar"], digits.images, digits.target, cv=2, n_jobs=1)
    >>> plotting.plot_confusions(result).images[0].get_array().shape
    (3, 3)
    """
    name = _model_to_draw(comparison, model, "class")
    labels, counts, sizes, is_part = Confusions(comparison, name).matrix()
    names, shares = list(map(literal, labels)), np.divide(counts, np.maximum(sizes, 1)[:, None])
    ax, size = axes(ax, (5.5, 5)), min(9, 110 / len(labels))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(shares).tolist():
        color, text = "white" if shares[row, column] > 0.6 else "black", counts[row][column]
        ax.text(column, row, f"{round(text, 1):g}", ha="center", va="center", c=color, size=size)
    across = [*names, "(any other)"] if is_part else names
    ax.set_xticks(range(len(across)), across, rotation=90 * (max(map(len, across)) > 2), size=size)
    ax.set_yticks(range(len(names)), names, size=size)
    part = f" ({len(labels)} of {len(comparison.classes):,})" * is_part
    ax.set(xlabel=f"class predicted by {literal(name)}", ylabel=f"true class{part}")
    return ax


@documented(AX)
def plot_predictions(
    comparison: Ranking, model: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a regressor's out-of-fold predictions against the true values.

    Perfect predictions would lie on the dotted diagonal.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare` for a number.
    model : str, optional
        The name of a model that finished; by default the best.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skvision import compare, plotting
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = compare({"ridge": Ridge()}, X, y, target="number", n_jobs=1)
    >>> plotting.plot_predictions(result).collections[0].get_offsets().shape
    (442, 2)
    """
    name = _model_to_draw(comparison, model, "number")
    points = np.array([comparison.y_true, comparison[name].predictions])
    ax, count = axes(ax, (5, 5)), points.shape[1]
    opacity = float(np.clip(8 / count**0.5, 0.05, 0.8))
    ax.scatter(points[0], points[1], 14, alpha=opacity, linewidths=0, rasterized=count > 5000)
    ends = [np.nanmin(points), np.nanmax(points)]
    ax.plot(ends, ends, color="gray", linestyle=":")
    ax.set(xlabel="true value", ylabel=f"predicted by {literal(name)}", aspect="equal")
    for axis in ax.xaxis, ax.yaxis:
        _format_ticks(axis)
    ax.tick_params(labelsize="small")
    ax.grid(alpha=0.25)
    return ax


def _draw_models(
    ax: Axes | None,
    comparison: Ranking,
    points: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    xlabel: str,
) -> Axes:
    ax, lines = axes(ax, (8, 4)), []
    for index, (across, scores) in enumerate(points.values()):
        lines += ax.plot(across, scores, marker=_MARKERS[index % len(_MARKERS)], markersize=7)
    labels = list(map(literal, points))
    if comparison.metric in comparison.chance:
        lines.append(ax.axhline(comparison.chance[comparison.metric], color="gray", linestyle=":"))
        labels.append(baseline_name(comparison))
    _format_ticks(ax.yaxis, comparison.metric)
    ax.set(xscale="log", xlabel=xlabel, ylabel=_title(comparison))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
    ax.grid(alpha=0.25)
    ax.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return ax


@documented(AX)
def plot_accuracy_against_time(comparison: Ranking, *, ax: Axes | None = None) -> Axes:
    """Draw each model's ranking score against its fitting time.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare`. Models that failed are left out.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare, plotting
    >>> digits = load_digits(n_class=2)
    >>> result = compare(["polar"], digits.images, digits.target, cv=2, n_jobs=1)
    >>> ax = plotting.plot_accuracy_against_time(result)
    >>> ax.get_xlabel(), [text.get_text() for text in ax.get_legend().get_texts()]
    ('seconds to fit', ['polar', 'chance'])
    """
    working = (result for result in comparison.values() if result.finished)
    points = {r.name: ([r.fit_time], [r.scores[comparison.metric]]) for r in working}
    ax = _draw_models(ax, comparison, points, "seconds to fit")
    low, high = ax.get_xlim()
    ax.set_xlim(low / 2, high * 2)  # wide enough to hold two ticks
    ax.locator_params(axis="x", subs=(1, 2, 5) if high < 1000 * low else (1,))
    return ax


@documented(AX)
def plot_learning_curves(comparison: Ranking, *, ax: Axes | None = None) -> Axes:
    """Draw each model's ranking score against the number of training images, with its 95% band.

    Parameters
    ----------
    comparison : Comparison
        The result of `compare` with ``train_sizes=``.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import compare, plotting
    >>> X, y = load_digits().images[:500], load_digits().target[:500]
    >>> result = compare(["polar"], X, y, cv=2, n_jobs=1, train_sizes=[50, 200])
    >>> sizes, scores = plotting.plot_learning_curves(result).lines[0].get_data()
    >>> sizes.tolist(), bool(scores[0] < scores[1])
    ([50, 200], True)
    """
    curves = {name: r.learning_curve for name, r in comparison.items() if r.learning_curve}
    if not curves:
        raise ValueError("This comparison has no learning curves. Pass train_sizes= to compare.")
    points = {name: (list(curve), list(curve.values())) for name, curve in curves.items()}
    ax = _draw_models(ax, comparison, points, "training images")
    has_chance = comparison.metric in comparison.chance  # its line comes last
    for name, line in zip(curves, ax.lines[-len(curves) - has_chance :], strict=False):
        bands = comparison[name].learning_curve_intervals
        low, high = np.transpose(list(bands.values()))
        ax.fill_between(list(bands), low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set_xticks(list(curves[comparison.best]))
    return ax
