"""The HTML report of a comparison."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from skvision._runtime.cache.store import holds_frozen_network
from skvision.evaluation import (
    Ranking,
    findings,
    how_to_train,
    is_at_chance,
    percent_or_number,
    pictures_in,
)
from skvision.plotting import Learned, mosaic, what_was_learned
from skvision.recipes import description_of
from skvision.report import _examples, _tables
from skvision.report._errors import Errors, amount, errors_of
from skvision.report._figures import figures_of
from skvision.report._html import check_can_render, data_url, fill_in, picture

_LISTED_CLASSES = 2000
_DRAWN_MODELS = 12


def _learned(comparison: Ranking, names: list[str]) -> dict[str, Learned]:
    """What these models learned. Words need a pass over images, so only one model's are drawn."""
    rows, firsts = np.unique(comparison.indices, return_index=True)
    y = comparison.y_true[firsts]
    found: dict[str, Learned] = {}
    for name in names[:_DRAWN_MODELS]:
        if name in comparison._learned:  # a pickle of the first release has tiles, and no models
            title, tiles = comparison._learned[name]
            found[name] = Learned("filters", title, {None: mosaic(tiles)})
        elif (model := (comparison._fitted or {}).get(name)) is not None:
            if holds_frozen_network(model):  # drawing its words would run the network again
                continue
            figures = comparison[name].per_class
            success = {
                label: float(np.fmin(it.recall, it.precision))
                for label, it in figures.items()
                if it.count
            }
            with_words = all(other.kind != "words" for other in found.values())
            learned = what_was_learned(
                model, comparison._images, rows, y, success, list(figures), with_words=with_words
            )
            found |= {name: learned} if learned else {}
    return found


def _wins_and_losses(errors: Mapping[str, Errors], best: str) -> dict[str, tuple[str, str]]:
    """For each other model, on how many images its error is smaller than the best's, and larger."""
    sizes = errors[best].sizes
    return {
        name: (it.count(it.sizes < sizes), it.count(it.sizes > sizes))
        for name, it in errors.items()
        if name != best
    }


def render(comparison: Ranking) -> str:
    """Return the report as HTML."""
    check_can_render(figures=True)
    best = comparison.best
    errors = {name: errors_of(comparison, name) for name, it in comparison.items() if it.finished}
    informative = [name for name in errors if not is_at_chance(comparison, comparison[name])]
    training = None if comparison._training is None else pictures_in(comparison._training[0])
    # Without class scores, as for a number, a model's suspects are merely its errors.
    judge = next((name for name in informative if comparison[name].class_scores is not None), None)
    suspects = [] if judge is None else _examples.suspects(comparison, judge, errors)
    skipped = {"confusions", "time"} if len(errors) <= 2 else {"confusions"}  # tables show these
    return fill_in(
        "report.html",
        comparison=comparison,
        best=comparison[best],
        findings=findings(comparison),
        training=how_to_train(comparison),
        charts={
            name: (figure.title, data_url(figure.saved("png"), "png"))
            for name, figure in figures_of(comparison).items()
            if name not in skipped
        },
        recipes={
            name: description_of(it.recipe, comparison.target)
            for name, it in comparison.items()
            if it.recipe
        },
        unscored=_tables.unranked(comparison),
        tables=_tables.html_tables(comparison),
        about_target=_tables.about_target(comparison),
        leaks=_examples.leaks(comparison, training),
        grouped=_examples.grouped_copies(comparison, training),
        judge=judge,
        suspects=suspects,
        errors=errors,
        mistakes=errors[best].worst({suspect.index for suspect in suspects}),
        explained=_examples.explained(comparison, errors[best]),
        per_class=_tables.per_class(comparison),
        most_classes=_LISTED_CLASSES,
        others=_wins_and_losses(errors, best),
        learned=_learned(comparison, informative),
        tile=partial(_examples.tile, comparison._images),
        picture=picture,
        amount=amount,
        percent=partial(percent_or_number, "accuracy"),
    )
