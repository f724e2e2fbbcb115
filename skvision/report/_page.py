"""The HTML report of a comparison."""

import numpy as np

from skvision._runtime.extras import require
from skvision.evaluation import (
    Confusions,
    Ranking,
    findings,
    how_to_train,
    percent_or_number,
    pictures_in,
)
from skvision.plotting import (
    Learned,
    mosaic,
    plot_accuracy_against_time,
    plot_catching_curves,
    plot_learning_curves,
    plot_scores,
    scores_size,
    what_was_learned,
)
from skvision.recipes import description_of
from skvision.report import _examples, _tables
from skvision.report._html import chart, fill_in, picture

_LISTED_CLASSES = 2000
_DRAWN_MODELS = 12


def check_can_render() -> None:
    """Raise before the work, not after it, if the report's extra is missing."""
    for module in ("matplotlib", "jinja2"):
        require(module, "plot", "The report")


def _beats_chance(comparison: Ranking, name: str) -> bool:
    """Whether a model knows enough for its weights or its doubts to be worth a look."""
    result = comparison[name]
    lead = result.balanced_accuracy - comparison.chance["balanced_accuracy"]
    return bool(lead > np.fmax(result.balanced_accuracy_std, 1e-9))


def _learned(comparison: Ranking, working: dict[str, Confusions]) -> dict[str, Learned]:
    """Each model's pictures. Words take a pass over images, so only the best encoder's are made."""
    rows, firsts = np.unique(comparison.indices, return_index=True)
    found: dict[str, Learned] = {}
    for name in [name for name in working if _beats_chance(comparison, name)][:_DRAWN_MODELS]:
        if name in comparison._learned:  # a pickle of the first release has tiles, and no models
            title, tiles = comparison._learned[name]
            found[name] = Learned("filters", title, {None: mosaic(tiles)})
        elif (model := (comparison._fitted or {}).get(name)) is not None:
            success = {
                row.label: float(np.fmin(row.recall, row.precision))
                for row in working[name].by_class()
                if row.size
            }
            learned = what_was_learned(
                model,
                comparison._images,
                rows,
                comparison.y_true[firsts],
                success,
                with_words=all(other.kind != "words" for other in found.values()),
            )
            if learned:
                found[name] = learned
    return found


def _charts(comparison: Ranking, n_working: int) -> dict[str, str]:
    """The figures that say more than the table, by their titles."""
    charts = {}
    if any(result.positive_scores is not None for result in comparison.values()):
        charts["Recall against false alarms; the line marks 95%"] = chart(
            lambda ax: plot_catching_curves(comparison, ax=ax)
        )
        charts["Precision against recall; the line marks guessing"] = chart(
            lambda ax: plot_catching_curves(comparison, "precision", ax=ax)
        )
    if n_working > 2:
        charts["Score against fitting time"] = chart(
            lambda ax: plot_accuracy_against_time(comparison, ax=ax)
        )
    if len(comparison[comparison.best].learning_curve) > 1:
        charts["Learning curves, with 95% intervals"] = chart(
            lambda ax: plot_learning_curves(comparison, ax=ax)
        )
    return charts


def _amount(count: float) -> str:
    """Under repeated folds, a count of images need not be whole."""
    return f"{count:,.1f}".removesuffix(".0")


def render(comparison: Ranking) -> str:
    """Fill in the page."""
    check_can_render()
    working = {
        name: Confusions(comparison, name) for name, result in comparison.items() if result.finished
    }
    training = None if comparison._training is None else pictures_in(comparison._training[0])
    winner = working[comparison.best]
    # Without scores, a model's suspects are merely its mistakes.
    judge = next((name for name in working if comparison[name].class_scores is not None), None)
    suspects = []
    if judge is not None and _beats_chance(comparison, judge):
        suspects = _examples.suspects(comparison, judge, working)
    seen = {suspect.number for suspect in suspects}
    return fill_in(
        "report.html",
        comparison=comparison,
        best=comparison[comparison.best],
        findings=findings(comparison),
        training=how_to_train(comparison),
        scores_chart=chart(lambda ax: plot_scores(comparison, ax=ax), scores_size(comparison)),
        recipes={name: description_of(it.recipe) for name, it in comparison.items() if it.recipe},
        unscored=_tables.unranked(comparison),
        working=working,
        tables=_tables.html_tables(comparison),
        leaks=_examples.leaks(comparison, training),
        grouped=_examples.grouped_copies(comparison, training),
        judge=judge,
        suspects=suspects,
        mistakes=_examples.mistakes(comparison, winner, seen),
        explained=_examples.explained(comparison, winner),
        classes=winner.by_class(),
        most_classes=_LISTED_CLASSES,
        matrices={
            name: answers.matrix() for name, answers in working.items() if not answers.right.all()
        },
        gains={name: it.weights[it.right & ~winner.right].sum() for name, it in working.items()},
        losses={name: it.weights[~it.right & winner.right].sum() for name, it in working.items()},
        learned=_learned(comparison, working),
        charts=_charts(comparison, len(working)),
        picture=picture,
        amount=_amount,
        percent=lambda share: percent_or_number("accuracy", share),
    )
