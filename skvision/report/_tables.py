"""A comparison's tables, and how it prints in a terminal and in a notebook."""

import html
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few, printable, table
from skvision.evaluation import (
    ACCURACIES,
    ModelResult,
    Ranking,
    findings,
    gap_of,
    how_to_train,
    is_significant,
    percent_or_number,
    range_text,
    seconds_of,
    seconds_text,
    title_of,
)
from skvision.plotting import baseline_name

Cells: TypeAlias = list[list[str]]  # the rows of a table, the header first

_NAMED_CLASSES = 30
_SETTING_WIDTH = 60
_HEADINGS = {
    "class": {"balanced_accuracy": "balanced accuracy", "top5_accuracy": "top-5"},
    "labels": {"average_precision": "mAP", "f1_micro": "micro F1", "f1_macro": "macro F1"},
    "number": {"mean_absolute_error": "MAE", "r2": "R²", "root_mean_squared_error": "RMSE"},
}
_FORMATS = {"average_precision": "average_precision", "f1": "f1_macro"}  # as their means are shown
_ABBREVIATIONS = {
    "class": "",
    "labels": "mAP is the mean of the labels' average precisions.",
    "number": "MAE is the mean absolute error, and RMSE the root mean squared error. For both, "
    "lower is better. The row 'median' always predicts the median of the training values.",
}
_WIDTH = 112  # characters, up to which further scores are columns of the main table


class CaptionedTable(NamedTuple):
    """A table of text cells, before it is formatted."""

    name: str
    caption: str
    rows: Cells
    has_winner: bool = False  # whether the first row after the header is the best model's


def _heading(metric: str, target: TargetKind) -> str:
    return _HEADINGS[target].get(metric, metric)


def _caption(comparison: Ranking) -> str:
    """What was trained and tested on."""
    tested = f"{len(np.unique(comparison.indices)):,} images"
    if comparison.target == "class":
        tested += f" in {len(np.unique(comparison.y_true))} classes"
    if left_out := len(np.setdiff1d(comparison.leaked, comparison.indices)):
        tested += f", without the {left_out:,} that have a duplicate or their group in training"
    splits = f"on {comparison.n_splits} folds of"
    if comparison.n_splits == 1:
        splits = f"after training on {comparison.n_train:,} images, tested on"
    return f"Ranked by {title_of(comparison.metric, comparison.target)}, {splits} {tested}."


def _legend(comparison: Ranking) -> str:
    has_gaps = sum(result.finished for result in comparison.values()) > 1
    gap = "The gap is to the best model, and * marks a significant one. " * has_gaps
    return f"{gap}The time is for one fit and its test."


def _size(size: float) -> str:
    if math.isnan(size):
        return "-"
    return f"{size / 1e6:.1f} MB" if size > 1e6 else f"{max(size / 1e3, 1):.0f} kB"


def _score_cells(comparison: Ranking, result: ModelResult) -> list[str]:
    """A model's name, its score and that score's interval, and its gap, interval and mark."""
    metric = comparison.metric
    if result.error:
        return [result.name, "left out" if result.left_out else "failed", "", "", "", ""]
    score = percent_or_number(metric, result.scores[metric])
    own = [result.name, score, range_text(metric, result.score_interval)]
    if result.stopped or result.name == comparison.best:
        return [*own, "stopped" * result.stopped, "", ""]
    gap = percent_or_number(metric, gap_of(comparison, result)).removesuffix("%")
    return [*own, gap, range_text(metric, result.gap_interval), "*" * is_significant(result)]


def _main_rows(comparison: Ranking) -> Cells:
    metric = comparison.metric
    score = _heading(metric, comparison.target)
    rows = [["model", score, "95% CI", "gap", "95% CI", "", "kind", "time", "size"]]
    for result in comparison.values():
        costs = ["", ""]
        if not result.error:
            costs = [seconds_text(seconds_of(result)), _size(result.model_size)]
        rows.append([*_score_cells(comparison, result), result.kind, *costs])
    if metric in comparison.chance:
        chance = percent_or_number(metric, comparison.chance[metric])
        rows.append([baseline_name(comparison), chance, *[""] * 7])
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*filled, strict=True)]


def _further_columns(comparison: Ranking) -> Cells:
    """The other scores, for each of `_main_rows`. An accuracy that repeats a column is left out."""

    def column(key: str) -> list[str]:
        cells = [
            "" if it.error else percent_or_number(key, it.scores.get(key, math.nan))
            for it in comparison.values()
        ]
        if comparison.metric in comparison.chance:
            known = key in comparison.chance
            cells.append(percent_or_number(key, comparison.chance[key]) if known else "")
        return cells

    columns = {comparison.metric: column(comparison.metric)}
    for key in comparison[comparison.best].scores:
        if key not in ACCURACIES or column(key) not in columns.values():
            columns[key] = column(key)
    return [[_heading(key, comparison.target), *cells] for key, cells in columns.items()][1:]


def _score_tables(comparison: Ranking, width: int) -> list[CaptionedTable]:
    """The main table. Scores that would make it wider than `width` get a table of their own."""
    rows, further = _main_rows(comparison), _further_columns(comparison)
    main = CaptionedTable(
        "scores", f"{_caption(comparison)} {_legend(comparison)}", rows, has_winner=True
    )
    extras = [[column[number] for column in further] for number in range(len(rows))]
    whole = [row + extra for row, extra in zip(rows, extras, strict=True)]
    if not further or len(table(whole).splitlines()[0]) <= width:
        return [main._replace(rows=whole)]
    rest = [row[:2] + extra for row, extra in zip(rows, extras, strict=True) if any(extra)]
    return [main, CaptionedTable("further_scores", "Further scores, on the same images.", rest)]


def scores_text(comparison: Ranking) -> str:
    """The main table alone, for a terminal."""
    return table(_score_tables(comparison, _WIDTH)[0].rows)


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
    """For each parameter that was searched, the values tried and how often each was chosen."""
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
    return [["tuned", "parameter", "tried", "chosen"], *rows] if rows else []


def settings(comparison: Ranking) -> Cells:
    """The parameters that were changed from a recipe's defaults, if any."""
    rows = [
        [name, key, _setting(value)]
        for name, result in comparison.items()
        for key, value in result.settings.items()
    ]
    return [["set in", "parameter", "value"], *rows] if rows else []


def per_class(comparison: Ranking) -> Cells:
    """The best model's scores on each class or label, the worst first. A number has none."""
    figures = comparison[comparison.best].per_class
    keys, header = ["recall", "precision"], ["class", "recall", "precision"]
    if comparison.target == "labels":
        keys = ["average_precision", "f1", *keys]
        header = ["label", "average precision", "F1", "recall", "precision"]

    def badness(label: object) -> list[float]:
        return np.nan_to_num([figures[label][key] for key in keys], nan=np.inf).round(9).tolist()

    rows = []
    for label in sorted(figures, key=badness):
        found = figures[label]
        scores = (percent_or_number(_FORMATS.get(key, "accuracy"), found[key]) for key in keys)
        rows.append([str(label), *scores, f"{found.count:,}"])
    return [[*header, "images"], *rows] if rows else []


def labels(comparison: Ranking) -> Cells:
    """For several labels, as much of `per_class` as fits on a printed page."""
    if comparison.target != "labels":
        return []
    header, *rows = per_class(comparison)
    part = f" (the worst {_NAMED_CLASSES} of {len(rows):,})" * (len(rows) > _NAMED_CLASSES)
    return [[f"best model, by label{part}", *header[1:]], *rows[:_NAMED_CLASSES]]


def search_text(search: Sequence[tuple[Mapping[str, object], float]], metric: str) -> str:
    """The points of a grid, the best first, each with its score."""
    keys = list(dict.fromkeys(key for point, _ in search for key in point))
    rows = [
        [*(_setting(point.get(key, "-")) for key in keys), percent_or_number(metric, score)]
        for point, score in search
    ]
    chosen = [printable(f"Chose {key}={value}") for key, value in search[0][0].items()]
    caveat = "The best of these scores is optimistic, since it was chosen on the same images."
    return "\n".join([table([[*keys, title_of(metric)], *rows]), caveat, "", *chosen])


def with_leaks(comparison: Ranking) -> Cells:
    """The scores that include the leaked test images, if there are any."""
    if not comparison[comparison.best].scores_with_leaks:
        return []
    keys = [key for key in ACCURACIES[::-1] if key in comparison[comparison.best].scores]
    keys = list(dict.fromkeys([comparison.metric, *keys]))
    rows = [
        [name, *(percent_or_number(key, found[key]) for key in keys)]
        for name, result in comparison.items()
        if (found := result.scores_with_leaks)
    ]
    count = len(np.union1d(comparison.indices, comparison.leaked))
    headings = (_heading(key, comparison.target) for key in keys)
    return [[f"on all {count:,}, leaks included", *headings], *rows]


def tables(comparison: Ranking, width: int = _WIDTH) -> list[CaptionedTable]:
    """The tables that have something to show, the main one first."""
    others = {
        labels: f"The scores of {comparison.best} on each label, the worst first.",
        settings: "Parameters that were changed from the recipes' defaults.",
        curves: f"Learning curves of {title_of(comparison.metric, comparison.target)}.",
        tuning: "Parameters that were tuned by a grid search within each training set.",
        with_leaks: "Scores on all test images. The leaked ones make them optimistic.",
    }
    found = (
        CaptionedTable(make.__name__, caption, make(comparison)) for make, caption in others.items()
    )
    return [*_score_tables(comparison, width), *(it for it in found if it.rows)]


def unranked(comparison: Ranking) -> list[str]:
    """Why some models have no score, or only that of their first folds."""
    results, metric = comparison.values(), comparison.metric
    return [it.verdict for it in results if not it.finished or math.isnan(it.scores[metric])]


def about_target(comparison: Ranking) -> str:
    """The classes or labels, which of them are positive, and what the headings abbreviate."""
    texts = [_ABBREVIATIONS[comparison.target]]
    if names := comparison.classes.tolist():
        noun = "Classes" if comparison.target == "class" else "Labels"
        texts.append(f"{noun}: {first_few(names, _NAMED_CLASSES)}.")
    if comparison.positive is not None:
        texts.append(
            f"Positive: {first_few(comparison.positive.tolist(), _NAMED_CLASSES)}. "
            f"false_alarms is the false-positive rate at a recall of {comparison.recall:g}."
        )
    return " ".join(filter(None, texts))


def remarks(comparison: Ranking) -> list[str]:
    """Why models did not finish, whether more labels would help, the target and the warnings."""
    texts = unranked(comparison)
    texts += [result.learning_verdict for result in comparison.values() if result.learning_verdict]
    return [*texts, about_target(comparison), *(f"Warning: {text}" for text in comparison.warnings)]


def as_text(comparison: Ranking) -> str:
    """The answer, the tables and the remarks."""
    main, *others = tables(comparison)
    parts = [
        comparison.answer,
        "\n".join([printable(_caption(comparison)), table(main.rows), _legend(comparison)]),
        *(table(it.rows) for it in others),
        "\n".join(printable(" ".join(text.split())) for text in remarks(comparison)),
    ]
    return "\n\n".join(parts)


def _escape(text: str) -> str:
    """Escape HTML, and also dollar signs, between which a notebook would typeset mathematics."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _html_table(found: CaptionedTable) -> str:
    lines = [f"<caption>{_escape(found.caption)}</caption>"] if found.has_winner else []
    for number, cells in enumerate(found.rows):
        tag = "td" if number else "th"
        lines.append("<tr>" + "".join(f"<{tag}>{_escape(c)}</{tag}>" for c in cells) + "</tr>")
    return f"<table>{''.join(lines)}</table>"


def html_tables(comparison: Ranking) -> dict[str, str]:
    """The tables that have something to show, by name."""
    return {it.name: _html_table(it) for it in tables(comparison)}


def as_html(comparison: Ranking) -> str:
    """What a notebook shows."""
    parts = [f"<p>{html.escape(' '.join(findings(comparison)))}</p>"]
    if training := how_to_train(comparison):
        introduction, *code = map(html.escape, training)
        parts += [f"<p>{introduction}</p>", "<pre>" + "\n".join(code) + "</pre>"]
    items = "".join(f"<li>{html.escape(printable(text))}</li>" for text in remarks(comparison))
    parts += [*html_tables(comparison).values(), f"<ul>{items}</ul>"]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
