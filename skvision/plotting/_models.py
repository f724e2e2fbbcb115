"""Plots of the weights, activations and training of models."""

from itertools import combinations
from typing import TYPE_CHECKING, Literal

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.docstrings import documented
from skvision._runtime.types import Shape
from skvision._runtime.validation import check_choice
from skvision.images import ImageLike
from skvision.inference import target_of, view_of
from skvision.plotting._axes import AX, axes, literal, show, show_captioned
from skvision.plotting._tiles import (
    as_rgb,
    filter_images,
    is_one_vs_one,
    mosaic,
    step_with,
    weight_images,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented(AX)
def plot_templates(
    model: BaseEstimator, *, image_shape: Shape | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw each row of a linear model's weights as an image; zero is grey.

    Parameters
    ----------
    model : estimator
        A fitted linear classifier or regressor on pixels, or a pipeline that ends in one.
    image_shape : tuple of int, optional
        The (height, width[, channels]) of the features, if the model does not know it.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import LinearClassifier, plotting
    >>> digits = load_digits()
    >>> model = LinearClassifier(alpha=1).fit(digits.images, digits.target)
    >>> len(plotting.plot_templates(model).images)
    10
    """
    linear = step_with(model, "coef_", "linear model")
    weights, target = np.atleast_2d(linear.coef_), target_of(model)
    classes = view_of(model).head.classes_ if target.kind == "class" else target.classes()
    names = [literal(name, 14) for name in classes[-len(weights) :]] or ["weights"]
    if is_one_vs_one(linear):
        names = [f"{literal(a, 7)} vs {literal(b, 7)}" for a, b in combinations(classes, 2)]
    return show_captioned(ax, weight_images(model, weights, image_shape), names)


@documented(AX)
def plot_filters(model: BaseEstimator, *, n_filters: int = 64, ax: "Axes | None" = None) -> "Axes":
    """Draw the weights of a network's first layer; zero is grey.

    Parameters
    ----------
    model : estimator
        A fitted CNN, `PretrainedFeatures`, or MLP on pixels; or a pipeline with one.
    n_filters : int, default=64
        The maximum number of filters to draw.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import CNNClassifier, plotting
    >>> digits = load_digits()
    >>> cnn = CNNClassifier(max_iter=1).fit(digits.images[:50], digits.target[:50])
    >>> ax = plotting.plot_filters(cnn, n_filters=6)
    >>> ax.images[0].get_array().shape  # 2 rows of 3 tiles, each 17 pixels a side
    (34, 51, 3)
    """
    tiles, ax = filter_images(model)[:n_filters], axes(ax)
    show(ax, mosaic(tiles))
    return ax


@documented(AX)
def plot_activations(
    model: BaseEstimator, image: ImageLike, *, layer: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw each channel of a layer's output for one image, scaled from its minimum to its maximum.

    Parameters
    ----------
    model : estimator
        A fitted `CNNClassifier`, or a pipeline with one.
    image : path, PIL image or array of shape (height, width[, channels])
        The CNN's input.
    layer : str, optional
        A name in ``layers_``; by default the first layer with weights. Its first 64 channels
        are drawn.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import CNNClassifier, plotting
    >>> digits = load_digits()
    >>> cnn = CNNClassifier(max_iter=1).fit(digits.images[:50], digits.target[:50])
    >>> plotting.plot_activations(cnn, digits.images[0], layer="relu1").get_title()
    'relu1'
    """
    cnn = step_with(model, "input_shape_", "CNNClassifier")
    rows = cnn.summary().layers
    spatial = [row.name for row in rows if len(row.output_shape) == 3]
    layer = layer or next(row.name for row in rows if row.parameters)
    check_choice("layer", layer, spatial or ["a layer with two spatial axes"])
    output = cnn.activations([image], layer)[0]
    maps = np.moveaxis(output, 2, 0)[:64, ..., None]
    maps = maps - maps.min(axis=(1, 2), keepdims=True)
    ax = axes(ax)
    show(ax, mosaic(as_rgb(maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-30))))
    ax.set_title(literal(layer))
    return ax


@documented(AX)
def plot_training_curves(
    model: BaseEstimator,
    *,
    metric: Literal["loss", "accuracy", "learning_rate"] = "loss",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a classifier's `history_` on the training data, and on any validation data.

    Parameters
    ----------
    model : estimator
        A fitted classifier, or a pipeline with one.
    metric : {"loss", "accuracy", "learning_rate"}, default="loss"
        What to draw for each epoch, or for each iteration of L-BFGS.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import MLPClassifier, plotting
    >>> mlp = MLPClassifier(16, max_iter=5, early_stopping=True).fit(*load_digits(return_X_y=True))
    >>> len(plotting.plot_training_curves(mlp).lines)
    2
    """
    check_choice("metric", metric, ("loss", "accuracy", "learning_rate"))
    history, ax = step_with(model, "history_", "classifier").history_, axes(ax)
    for key, label in (metric, "training"), (f"val_{metric}", "validation"):
        if np.isfinite(history.get(key, np.nan)).any():
            ax.plot(np.arange(len(history[key])) + 1, history[key], ".-", label=label)
    in_epochs = np.isfinite(history["learning_rate"]).any()
    ax.set(xlabel="epoch" if in_epochs else "iteration", ylabel=metric)
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax
