"""Figures that explain predictions."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import caching
from skvision._runtime.docstrings import documented
from skvision._runtime.validation import check_integer
from skvision.images import Geometry, ImageBatch, ImageLike, as_images, with_own_range
from skvision.inference import occlusion_maps, view_of
from skvision.plotting._axes import AX, axes, literal, show, show_captioned
from skvision.plotting._tiles import as_rgb, thumbnails

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    with caching():  # so that labels and probabilities share their features
        said, y = np.asarray(model.predict(X)), np.asarray(y)
        support = getattr(model, "predict_proba", view_of(model).class_scores)(X)
    confidence = support[said[:, None] == model.classes_]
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
        The class whose score is watched; by default the predicted one.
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
    classes = list(model.classes_)
    if label is not None and label not in classes:
        raise ValueError(f"label={label!r} is not one of the model's classes.")
    losses = occlusion_maps(model, image, n_cells)
    column = classes.index(model.predict([image])[0] if label is None else label)
    pixels = with_own_range(as_images([image])).scaled(0, Geometry(max_area=512 * 512))
    ax, reach = axes(ax), np.abs(losses[..., column]).max() or 1.0
    extent = show(ax, as_rgb(pixels.mean(axis=2, keepdims=True))).get_extent()
    heat = ax.imshow(
        losses[..., column], "RdBu_r", vmin=-reach, vmax=reach, alpha=0.6, extent=extent
    )
    ax.figure.colorbar(heat, ax=ax, label="score lost when covered")
    ax.set_title(literal(classes[column]))
    return ax
