"""A comparison as a table of text or HTML, which is how it shows itself."""

import html
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from skvision._runtime.text import first_few, printable, table
from skvision.evaluation import ACCURACIES, ModelResult, Ranking, percent_or_number, title_of

Cells: TypeAlias = list[list[str]]  # the rows of a table, the header first

_NAMED_CLASSES = 30
_SETTING_WIDTH = 60


def _heading(metric: str) -> str:
    return {"balanced_accuracy": "per-class", "top5_accuracy": "top-5"}.get(metric, metric)


def caption(comparison: Ranking) -> str:
    """What was trained and tested on, and what ± means."""
    n_images, n_classes = len(np.unique(comparison.indices)), len(np.unique(comparison.y_true))
    tested = f"{n_images:,} images in {n_classes} classes"
    if left_out := len(np.setdiff1d(comparison.leaked, comparison.indices)):
        tested += f", without the {left_out:,} that have a copy or their group in training"
    if comparison.n_splits == 1:
        trained = f"Trained on {comparison.n_train:,} images"
        return f"{trained}, tested on {tested}; ± is a standard error."
    legend = "± is the deviation over folds, times are for one."
    return f"{comparison.n_splits} folds of {tested}; {legend}"


def _range(metric: str, interval: tuple[float, float]) -> str:
    low, high = (percent_or_number(metric, it).removesuffix("%") for it in interval)
    return "-" if math.isnan(interval[0]) else f"{low} to {high}"


def _with_deviation(score: float, deviation: float) -> str:
    return f"{score:.1%}" + ("" if math.isnan(deviation) else f" ± {100 * deviation:.1f}")


def _cells(result: ModelResult, further: list[str]) -> list[str]:
    size, (low, high) = result.model_size, result.accuracy_interval
    cells = [
        _with_deviation(result.balanced_accuracy, result.balanced_accuracy_std),
        _with_deviation(result.accuracy, result.accuracy_std),
        f"{100 * low:.1f}-{100 * high:.1f}",
        *(percent_or_number(key, result.scores.get(key, math.nan)) for key in further),
        f"{result.fit_time:.1f} s",
        f"{result.predict_time:.2f} s",
        f"{size / 1e6:.1f} MB" if size > 1e6 else f"{size / 1e3:.0f} kB",
        f"{result.n_features:,.0f}",
    ]
    shown = ["-" if "nan" in cell else cell for cell in cells]
    if result.error:
        shown[0] = "left out" if result.left_out else "failed"
    elif result.stopped:
        shown[2] = "stopped"
    return [result.name, *shown]


def scores(comparison: Ranking) -> Cells:
    """The main table's cells, header first."""
    further = [key for key in comparison[comparison.best].scores if key not in ACCURACIES]
    costs = ["fit", "predict", "size", "features"]
    header = ["model", "per-class", "accuracy", "95% CI", *map(_heading, further), *costs]
    chance = [f"{comparison.chance[key]:.1%}" for key in ("balanced_accuracy", "accuracy")]
    blanks = [""] * (len(header) - 3)
    models = [_cells(result, further) for result in comparison.values()]
    return [header, *models, ["chance", *chance, *blanks]]


def ranking(comparison: Ranking) -> Cells:
    """The score that ranks the models and each gap to the best, with their intervals."""
    metric = comparison.metric
    top = comparison[comparison.best].scores[metric]
    rows = [["model", _heading(metric), "95% CI", "behind", "95% CI of the gap", "p"]]
    for name, result in comparison.items():
        if result.finished:
            score, p = result.scores[metric], result.p_value
            gap = [
                percent_or_number(metric, abs(top - score)).removesuffix("%"),
                _range(metric, result.gap_interval),
                "< 0.001" if p < 0.001 else percent_or_number("p", p),
            ]
            own = [name, percent_or_number(metric, score), _range(metric, result.score_interval)]
            rows.append(own + (["", "", ""] if name == comparison.best else gap))
    return rows


def curves(comparison: Ranking) -> Cells:
    """The learning curves, if any."""
    rows = [
        [name, *(percent_or_number(comparison.metric, it) for it in result.learning_curve.values())]
        for name, result in comparison.items()
        if result.learning_curve
    ]
    sizes = map(str, comparison[comparison.best].learning_curve)
    return [["training images", *sizes], *rows] if rows else []


def _setting(value: object) -> str:
    """A parameter's value on one line. An estimator's text can span several."""
    text = " ".join(str(value).split())
    return text if len(text) <= _SETTING_WIDTH else text[: _SETTING_WIDTH - 1] + "…"


def tuning(comparison: Ranking) -> Cells:
    """For each parameter that was searched, the values tried and how often each won."""
    rows = []
    for name, result in comparison.items():
        searched = [*map(list, result.param_grid), *map(list, result.best_params)]
        for key in dict.fromkeys(key for keys in searched for key in keys):
            tried = [_setting(it) for part in result.param_grid for it in part.get(key, [])]
            wins = Counter(_setting(it[key]) for it in result.best_params if key in it)
            won = [
                value + f" in {count} fold{'s' * (count > 1)}" * (comparison.n_splits > 1)
                for value, count in wins.most_common()
            ]
            tried = list(dict.fromkeys(tried))
            rows.append([name, key, first_few(tried, 8) or "-", first_few(won, 5) or "-"])
    return [["tuned", "parameter", "tried", "won"], *rows] if rows else []


def search_text(search: Sequence[tuple[Mapping[str, object], float]], metric: str) -> str:
    """The points of a grid, the best first, each with its score."""
    keys = list(dict.fromkeys(key for point, _ in search for key in point))
    rows = [
        [*(_setting(point.get(key, "-")) for key in keys), percent_or_number(metric, score)]
        for point, score in search
    ]
    chosen = [printable(f"Chose {key}={value}") for key, value in search[0][0].items()]
    caveat = "The best of these scores flatters, since it was picked on the same images."
    return "\n".join([table([[*keys, _heading(metric)], *rows]), caveat, "", *chosen])


def with_leaks(comparison: Ranking) -> Cells:
    """The scores with the test images that leak counted too, if there are any."""
    if not comparison[comparison.best].scores_with_leaks:
        return []
    keys = list(dict.fromkeys([comparison.metric, *ACCURACIES[::-1]]))
    rows = [
        [name, *(percent_or_number(key, found[key]) for key in keys)]
        for name, result in comparison.items()
        if (found := result.scores_with_leaks)
    ]
    count = len(np.union1d(comparison.indices, comparison.leaked))
    return [[f"on all {count:,}, leaks included", *map(_heading, keys)], *rows]


def _learning_verdicts(comparison: Ranking) -> list[str]:
    return [result.learning_verdict for result in comparison.values() if result.learning_verdict]


def _remarks(comparison: Ranking) -> list[str]:
    classes = f"Classes: {first_few(comparison.classes.tolist(), _NAMED_CLASSES)}."
    if comparison.positive is not None:
        classes += (
            f" Positive: {first_few(comparison.positive.tolist(), _NAMED_CLASSES)}. "
            f"False alarms are counted among the others, at a recall of {comparison.recall:g}."
        )
    return [classes, *(f"Warning: {text}" for text in comparison.warnings)]


def as_text(comparison: Ranking) -> str:
    """The tables, the verdicts, the classes and the warnings."""

    def lines(texts: list[str]) -> str:
        return "\n".join(printable(" ".join(text.split())) for text in texts)

    verdicts = [result.verdict for result in comparison.values()]
    parts = [
        caption(comparison),
        table(scores(comparison)),
        table(curves(comparison)),
        lines(verdicts),
        lines(_learning_verdicts(comparison)),
        table(tuning(comparison)),
        table(with_leaks(comparison)),
        lines(_remarks(comparison)),
    ]
    return "\n\n".join(filter(None, parts))


def _escape(text: str) -> str:
    """A notebook would also typeset what stands between dollars."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _html_table(rows: Cells, legend: str = "") -> str:
    """Nothing, if there are no rows."""
    lines = [f"<caption>{_escape(legend)}</caption>"] if legend else []
    for number, cells in enumerate(rows):
        tag = "td" if number else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{_escape(c)}</{tag}>" for c in cells) + "</tr>")
    return f"<table>{''.join(lines)}</table>" if rows else ""


def html_tables(comparison: Ranking) -> dict[str, str]:
    """The tables by name. Those with nothing to show are empty."""
    tables = {it.__name__: _html_table(it(comparison)) for it in (curves, tuning, with_leaks)}
    return {"scores": _html_table(scores(comparison), caption(comparison))} | tables


def captioned_tables(comparison: Ranking) -> dict[str, Cells]:
    """The tables that have something to show, by their captions."""
    metric = title_of(comparison.metric)
    tables = {
        caption(comparison): scores(comparison),
        f"The ranking, by {metric}. The gaps allow for all pairs of models.": ranking(comparison),
        f"Learning curves of {metric}.": curves(comparison),
        "Parameters that were searched within each training set.": tuning(comparison),
        "Scores on all test images. Those that leak make them optimistic.": with_leaks(comparison),
    }
    return {title: rows for title, rows in tables.items() if rows}


def sentences(comparison: Ranking) -> list[str]:
    """The verdicts, the classes and the warnings."""
    verdicts = [result.verdict for result in comparison.values()]
    return verdicts + _learning_verdicts(comparison) + _remarks(comparison)


def as_html(comparison: Ranking) -> str:
    """What a notebook shows."""
    items = "".join(f"<li>{html.escape(printable(text))}</li>" for text in sentences(comparison))
    tables = "".join(html_tables(comparison).values())
    return f'<div class="tex2jax_ignore mathjax_ignore">{tables}<ul>{items}</ul></div>'
