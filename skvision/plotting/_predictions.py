"""Plots that explain predictions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from skvision._runtime.cache.store import caching
from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array
from skvision._runtime.validation import check_integer
from skvision.images import Geometry, ImageBatch, ImageLike, as_images, with_own_range
from skvision.inference import occlusion_maps, target_of, view_of
from skvision.plotting._axes import AX, axes, literal, number_format, show, show_captioned
from skvision.plotting._tiles import as_rgb, thumbnails

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_Errors: TypeAlias = tuple[Array, Array, Callable[[int], str]]  # wrong rows, badness, a caption


def _class_errors(model: BaseEstimator, X: ImageBatch, y: Array, predicted: Array) -> _Errors:
    scores = getattr(model, "predict_proba", view_of(model).class_scores)(X)
    confidence = scores[predicted[:, None] == model.classes_]

    def caption(row: int) -> str:
        return f"{literal(predicted[row], 11)} {confidence[row]:.2f}\nis {literal(y[row], 13)}"

    return predicted != y, confidence, caption


def _label_errors(model: BaseEstimator, X: ImageBatch, y: Array, predicted: Array) -> _Errors:
    scores, names = view_of(model).class_scores(X), target_of(model).classes()
    centred = scores - 0.5 * (scores.min() >= 0 and scores.max() <= 1)  # if they are probabilities
    confidence = np.where(predicted != y, np.where(predicted, centred, -centred), -np.inf)

    def caption(row: int) -> str:
        column = confidence[row].argmax()
        return f"{literal(names[column], 15)}\n{'missed' if y[row, column] else 'false positive'}"

    return (predicted != y).any(axis=1), confidence.max(axis=1), caption


def _number_errors(model: BaseEstimator, X: ImageBatch, y: Array, predicted: Array) -> _Errors:
    text, sizes = number_format(y), np.abs(predicted - y)
    return sizes > 0, sizes, lambda row: f"{text(predicted[row])}\nis {text(y[row])}"


_ERRORS = {"class": _class_errors, "labels": _label_errors, "number": _number_errors}


@documented(AX)
def plot_mistakes(
    model: BaseEstimator,
    X: ImageBatch,
    y: ArrayLike,
    *,
    n_images: int = 15,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a model's most confident errors, or a regressor's largest ones.

    Mislabelled images tend to be among them.

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor of images.
    X : n_samples images
        The images to predict, preferably ones that the model was not trained on.
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        Their true classes, labels or numbers.
    n_images : int, default=15
        The maximum number of images to draw.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import LinearClassifier, plotting
    >>> X, y = load_digits().images, load_digits().target
    >>> len(plotting.plot_mistakes(LinearClassifier().fit(X[:300], y[:300]), X, y).images)
    15
    """
    target = target_of(model)
    with caching():  # so that the predictions and the scores share their features
        predicted = np.asarray(model.predict(X))
        y = target.checked(y, len(predicted))
        is_wrong, badness, caption = _ERRORS[target.kind](model, X, y, predicted)
    wrong = np.flatnonzero(is_wrong)
    worst = wrong[np.argsort(-badness[wrong], kind="stable")[:n_images]]
    if not len(worst):
        ax = axes(ax)
        ax.set_axis_off()
        ax.text(0.5, 0.5, "no mistakes", ha="center")
        return ax
    return show_captioned(ax, thumbnails(X, worst, 96), list(map(caption, worst)))


@documented(AX)
def plot_occlusion(
    model: BaseEstimator,
    image: ImageLike,
    *,
    label: object = None,
    n_cells: int = 8,
    ax: "Axes | None" = None,
) -> "Axes":
    """Show how much a score drops when each part of an image is covered (Zeiler and Fergus, 2014).

    Parameters
    ----------
    model : estimator
        Any fitted classifier or regressor of images.
    image : path, PIL image or array of shape (height, width[, channels])
        The image whose prediction is explained.
    label : class or label, optional
        Whose score to show. By default it is the predicted class, or the label with the highest
        score. A regressor takes none, since its score is the predicted number.
    n_cells : int, default=8
        The number of cells along each side. A cover spans 2x2 cells, in the image's mean colour.
    {ax, returns}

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
    target = target_of(model)
    names = list(model.classes_ if target.kind == "class" else target.classes())
    if label is not None and label not in names:
        raise ValueError(f"label={label!r} is not one of the model's classes or labels.")
    losses = occlusion_maps(model, image, n_cells)
    if target.kind == "number":
        names = [label := "the predicted number"]
    elif label is None and target.kind == "labels":
        label = names[view_of(model).class_scores([image]).argmax()]
    column = names.index(model.predict([image])[0] if label is None else label)
    pixels = with_own_range(as_images([image])).scaled(0, Geometry(max_area=512 * 512))
    ax, reach = axes(ax), np.abs(losses[..., column]).max() or 1.0
    extent = show(ax, as_rgb(pixels.mean(axis=2, keepdims=True))).get_extent()
    heat = ax.imshow(
        losses[..., column], "RdBu_r", vmin=-reach, vmax=reach, alpha=0.6, extent=extent
    )
    ax.figure.colorbar(heat, ax=ax, label="score lost when covered")
    ax.set_title(literal(names[column]))
    return ax
