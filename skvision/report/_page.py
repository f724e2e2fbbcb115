"""The HTML report of a comparison."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix
from sklearn.utils import _safe_indexing

from skvision._runtime.extras import require
from skvision._runtime.text import printable
from skvision._runtime.types import Array, Rows
from skvision.plotting import (
    literal,
    mosaic,
    plot_accuracy_against_time,
    plot_learning_curves,
    thumbnails,
    what_was_learned,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from skvision.evaluation import Comparison

_NAMED_CLASSES = 30  # with more, the names of a confusion matrix could not be read
_DISPUTED = 12


class Exhibits(NamedTuple):
    """What the page shows beyond a comparison's public attributes."""

    table: str  # as HTML
    images: Rows  # which `Comparison.indices` refers to
    models: dict[str, BaseEstimator] | None  # as fitted on the first split
    training: tuple[Rows, Array] | None  # all training images, and that split's rows
    drawn: dict[str, tuple[str, Array]]  # titles and tiles that need no drawing


def check_can_render() -> None:
    """Raise before the work, not after it, if the report's extra is missing."""
    for module in ("matplotlib", "jinja2"):
        require(module, "plot", "The report")


def _address(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _picture(pixels: Array) -> str:
    png = io.BytesIO()
    Image.fromarray(np.rint(pixels * 255).clip(0, 255).astype(np.uint8)).save(png, "PNG")
    return _address(png)


def _figure(draw: Callable[[Axes], object], size: tuple[float, float]) -> str:
    from matplotlib.figure import Figure  # not pyplot, which has global state

    figure, png = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    with warnings.catch_warnings():  # the page's own text shows the names that the font lacks
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(png, format="png", dpi=110)
    return _address(png)


def _confusion(y_true: Array, predictions: Array) -> dict[str, object]:
    classes = np.unique(np.concatenate([y_true, predictions]))
    counts = confusion_matrix(y_true, predictions, labels=classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def draw(ax: Axes) -> None:
        display = ConfusionMatrixDisplay(shares, display_labels=[literal(c, 16) for c in classes])
        settings = {"include_values": len(classes) <= 8, "values_format": ".0%", "colorbar": False}
        display.plot(
            ax=ax, cmap="Blues", xticks_rotation=90, im_kw={"vmin": 0, "vmax": 1}, **settings
        )
        ax.tick_params(labelsize=7)
        if len(classes) > _NAMED_CLASSES:
            ax.set(xticks=[], yticks=[])

    np.fill_diagonal(counts, 0)
    worst = np.column_stack(np.unravel_index(np.argsort(-counts, None, "stable")[:3], counts.shape))
    pairs = [(classes[i], classes[j], counts[i, j]) for i, j in worst if counts[i, j]]
    return {"picture": _figure(draw, (3.8, 3.8)), "worst": pairs}


def _disputed(
    comparison: Comparison, images: Rows, predictions: dict[str, Array]
) -> list[dict[str, object]]:
    """The images on which the two best models part, and the others are most evenly split."""
    votes = np.array(list(predictions.values()))
    right = (votes == comparison.y_true).mean(axis=0)
    order = np.lexsort((abs(right - 0.5), votes[0] == votes[1]))
    rows = order[(votes != votes[0]).any(axis=0)[order]][:_DISPUTED]
    found: list[dict[str, object]] = []
    for row in rows:
        index = comparison.indices[row]
        try:
            picture = _picture(thumbnails(images, [index], 96)[0])
        except (ValueError, OSError):  # a table of features, or a file that has gone since
            picture = None
        name = f"image {index}" if comparison.paths is None else Path(comparison.paths[row]).name
        said = {model: labels[row] for model, labels in predictions.items()}
        found.append(
            {"picture": picture, "name": name, "label": comparison.y_true[row], "said": said}
        )
    return found


def _learned(exhibits: Exhibits) -> dict[str, tuple[str, Array]]:
    if not exhibits.models or not exhibits.training:
        return exhibits.drawn
    X = _safe_indexing(*exhibits.training)
    found = {name: what_was_learned(model, X) for name, model in exhibits.models.items()}
    return {name: picture for name, picture in found.items() if picture}


def render(comparison: Comparison, exhibits: Exhibits) -> str:
    """Fill in the page."""
    check_can_render()
    import jinja2

    predictions = {name: r.predictions for name, r in comparison.items() if r.error is None}
    has_curves = bool(comparison[comparison.best].learning_curve)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters["text"] = printable
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    page: str = template.render(
        comparison=comparison,
        results=list(comparison.values()),
        table=exhibits.table,
        costs=_figure(lambda ax: plot_accuracy_against_time(comparison, ax=ax), (8, 4)),
        curves=has_curves and _figure(lambda ax: plot_learning_curves(comparison, ax=ax), (8, 4)),
        confusions={
            name: _confusion(comparison.y_true, found) for name, found in predictions.items()
        },
        learned={
            name: (title, _picture(mosaic(tiles)))
            for name, (title, tiles) in _learned(exhibits).items()
        },
        disagreement={
            name: [(ours != theirs).mean() for theirs in predictions.values()]
            for name, ours in predictions.items()
        },
        disputed=_disputed(comparison, exhibits.images, predictions)
        if len(predictions) > 1
        else [],
    )
    return page
