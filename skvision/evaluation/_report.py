"""The HTML report of a comparison."""

import base64
import io
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.metrics import ConfusionMatrixDisplay, confusion_matrix

from skvision._runtime.extras import require
from skvision._runtime.text import printable
from skvision._runtime.types import Array
from skvision.plotting import (
    literal,
    mosaic,
    plot_accuracy_against_time,
    plot_learning_curves,
    thumbnails,
)

_NAMED_CLASSES = 30  # with more, the names of a confusion matrix could not be read
_DISPUTED = 12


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


def _figure(draw: Any, size: tuple[float, float]) -> str:
    from matplotlib.figure import Figure  # not pyplot, which has global state

    figure, png = Figure(size, layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    with warnings.catch_warnings():  # the page's own text shows the names that the font lacks
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(png, format="png", dpi=110)
    return _address(png)


def _confusion(y_true: Array, predictions: Array) -> dict[str, Any]:
    classes = np.unique(np.concatenate([y_true, predictions]))
    counts = confusion_matrix(y_true, predictions, labels=classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def draw(ax: Any) -> None:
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


def _disputed(comparison: Any, predictions: dict[str, Array]) -> list[dict[str, Any]]:
    """The images on which the two best models part, and the others are most evenly split."""
    votes = np.array(list(predictions.values()))
    right = (votes == comparison.y_true).mean(axis=0)
    order = np.lexsort((abs(right - 0.5), votes[0] == votes[1]))
    rows = order[(votes != votes[0]).any(axis=0)[order]][:_DISPUTED]
    found = []
    for row in rows:
        index = comparison.indices[row]
        try:
            picture = _picture(thumbnails(comparison._images, [index], 96)[0])
        except (ValueError, OSError):  # a table of features, or a file that has gone since
            picture = None
        name = f"image {index}" if comparison.paths is None else Path(comparison.paths[row]).name
        said = {model: labels[row] for model, labels in predictions.items()}
        found.append(
            {"picture": picture, "name": name, "label": comparison.y_true[row], "said": said}
        )
    return found


def render(comparison: Any) -> str:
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
        table=comparison._html_table(),
        costs=_figure(lambda ax: plot_accuracy_against_time(comparison, ax=ax), (8, 4)),
        curves=has_curves and _figure(lambda ax: plot_learning_curves(comparison, ax=ax), (8, 4)),
        confusions={
            name: _confusion(comparison.y_true, found) for name, found in predictions.items()
        },
        learned={
            name: (title, _picture(mosaic(tiles)))
            for name, (title, tiles) in comparison._learned.items()
        },
        disagreement={
            name: [(ours != theirs).mean() for theirs in predictions.values()]
            for name, ours in predictions.items()
        },
        disputed=_disputed(comparison, predictions) if len(predictions) > 1 else [],
    )
    return page
