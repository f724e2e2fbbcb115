"""Figures that explain predictions."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skvision._runtime.docstrings import documented
from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array
from skvision._runtime.validation import check_integer
from skvision.images import Geometry, ImageBatch, ImageLike, as_images, resize, with_own_range
from skvision.plotting._axes import AX, axes, literal, show, show_captioned
from skvision.plotting._tiles import as_rgb, thumbnails

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _support(model: BaseEstimator, X: ImageBatch) -> tuple[Array, str]:
    """How much a model believes in each class (n, classes), and what the number is."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X), "probability"
    scores = model.decision_function(X)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores, "score"


@documented(AX)
def plot_mistakes(
    model: BaseEstimator,
    X: ImageBatch,
    y: ArrayLike,
    *,
    n_images: int = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the mistakes that a model is surest of. Wrong labels tend to turn up here.

    Parameters
    ----------
    model : estimator
        Any fitted classifier of images.
    X : n_samples images
        The images to classify. Those that the model was not trained on tell the most.
    y : array-like of shape (n_samples,)
        Their labels.
    n_images : int, default=15
        The most mistakes to draw.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import LinearClassifier, plotting
    >>> X, y = load_digits().images, load_digits().target
    >>> len(plotting.plot_mistakes(LinearClassifier().fit(X[:300], y[:300]), X, y).images)
    15
    """
    (support, _), y = _support(model, X), np.asarray(y)
    said, confidence = model.classes_[support.argmax(axis=1)], support.max(axis=1)
    wrong = np.flatnonzero(said != y)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:n_images]]
    if not len(worst):
        ax = axes(ax)
        ax.set_axis_off()
        ax.text(0.5, 0.5, "no mistakes", ha="center")
        return ax
    captions = [
        f"{literal(said[i], 11)} {confidence[i]:.2f}\nis {literal(y[i], 13)}" for i in worst
    ]
    return show_captioned(ax, thumbnails(X, worst, 96), captions)


@documented(AX)
def plot_occlusion(
    model: BaseEstimator,
    image: ImageLike,
    *,
    label: object = None,
    n_cells: int = 8,
    ax: "Axes | None" = None,
) -> "Axes":
    """Show how much a class loses when each part of an image is covered (Zeiler and Fergus, 2014).

    Parameters
    ----------
    model : estimator
        Any fitted classifier of images, or pipeline.
    image : path, PIL image or array of shape (height, width[, channels])
        The image whose prediction is explained.
    label : class label, optional
        The class whose probability or score is watched; by default the predicted one.
    n_cells : int, default=8
        The cells along each side. A cover spans 2x2 cells, in the image's mean colour.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import LinearClassifier, plotting
    >>> X, y = load_digits().images, load_digits().target
    >>> ax = plotting.plot_occlusion(LinearClassifier(alpha=1).fit(X, y), X[0])
    >>> ax.get_title(), ax.images[1].get_array().shape  # the class, and its loss in each cell
    ('0', (8, 8))
    """
    check_integer("n_cells", n_cells, 2, 32)
    images = with_own_range(as_images([image]))
    pixels = images.scaled(0, Geometry(max_area=512 * 512))
    # Covers go on the image as it was given, so that the model sees its usual scale.
    source, same = pixels, False
    if isinstance(image, np.ndarray) and image.shape[:2] == pixels.shape[:2]:
        source, same = image, True
    elif images.header(0).dtype == "uint16":  # the model knows how many of its bits are used
        counts = resize(images.stored(0)[0].astype(np.float32), pixels.shape[:2])
        source = np.rint(counts).astype(np.uint16)
    elif fitted_range := getattr(steps_of(model)[0], "value_range_", None):
        low, high = fitted_range
        source = low + pixels * (high - low)
    rows, columns = (np.linspace(0, n, min(n_cells, n) + 1).astype(int) for n in source.shape[:2])
    covers = list(np.ndindex(max(1, len(rows) - 2), max(1, len(columns) - 2)))
    batch = np.repeat(source[None], len(covers) + 1, axis=0)
    for copy, (i, j) in zip(batch[1:], covers, strict=True):
        down, across = rows[i : i + 3], columns[j : j + 3]
        copy[down[0] : down[-1], across[0] : across[-1]] = source.mean(axis=(0, 1))
    support, unit = _support(model, batch if same else list(batch))
    classes = list(model.classes_)
    if label is not None and label not in classes:
        raise ValueError(f"label={label!r} is not one of the model's classes.")
    column = support[0].argmax() if label is None else classes.index(label)
    drops, counts = np.zeros((2, len(rows) - 1, len(columns) - 1))
    for drop, (i, j) in zip(support[0, column] - support[1:, column], covers, strict=True):
        drops[i : i + 2, j : j + 2] += drop
        counts[i : i + 2, j : j + 2] += 1
    ax, reach = axes(ax), np.abs(drops / counts).max() or 1.0
    extent = show(ax, as_rgb(pixels.mean(axis=2, keepdims=True))).get_extent()
    heat = ax.imshow(drops / counts, "RdBu_r", vmin=-reach, vmax=reach, alpha=0.6, extent=extent)
    ax.figure.colorbar(heat, ax=ax, label=f"{unit} lost when covered")
    ax.set_title(literal(classes[column]))
    return ax
