"""Plots of feature extractors."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, column_or_1d

from skvision._runtime.docstrings import documented
from skvision._runtime.validation import check_integer
from skvision.images import ImageBatch, ImageLike
from skvision.plotting._axes import AX, axes, literal, show
from skvision.plotting._tiles import as_rgb, mosaic, step_with
from skvision.plotting._words import commonest_words, discriminative_words, in_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@documented(AX)
def plot_visual_words(
    model: BaseEstimator,
    X: ImageBatch,
    y: ArrayLike | None = None,
    *,
    n_words: int = 16,
    n_patches: int = 8,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw visual words, each as a column of the patches nearest to it.

    Parameters
    ----------
    model : estimator
        A fitted encoder, or a pipeline with one.
    X : n_images images
        The images from which the patches are cut. Up to 40 of them are searched, or with `y` up
        to 12 of each class that is drawn.
    y : array-like of shape (n_images,), optional
        Their classes. If given, the most discriminative words of the first `n_words` classes are
        drawn. Otherwise the most frequent words are, which often show only blank background.
    n_words : int, default=16
        The maximum number of words, one in each column.
    n_patches : int, default=8
        The maximum number of patches for a word. Each comes from a different image.
    {ax, returns}

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skvision import BagOfVisualWords, plotting
    >>> photos = load_sample_images().images
    >>> words = BagOfVisualWords(n_words=20).fit(photos)
    >>> ax = plotting.plot_visual_words(words, photos, ["temple", "flower"], n_words=2)
    >>> [label.get_text().split(":")[0] for label in ax.get_xticklabels()]
    ['flower', 'temple']
    """
    check_integer("n_words", n_words)
    check_integer("n_patches", n_patches)
    encoder = step_with(model, "codebook_", "encoder")
    if y is None:
        words = commonest_words(encoder, X, n_words, n_patches)
        names = [str(word.number) for word in words]
    else:
        labels = column_or_1d(y)
        check_consistent_length(X, labels)
        members = {label: labels == label for label in np.unique(labels).tolist()[:n_words]}
        rows, per_class = np.arange(len(labels)), n_words // len(members)
        found = discriminative_words(encoder, X, rows, members, per_class, n_patches)
        words = [word for own in found.values() for word in own]
        names = [f"{literal(name, 16)}: {word.number}" for name in found for word in found[name]]
        if not words:
            raise ValueError("No word tells these classes apart.")
    tiles = in_rows(words).swapaxes(0, 1)
    ax, edges = axes(ax, (8, 4.6)), (-0.5, len(words) - 0.5, len(tiles) - 0.5, -0.5)
    ax.imshow(mosaic(tiles), extent=edges)
    ax.set(yticks=[], xlabel="word", frame_on=False)
    ax.set_xticks(range(len(words)), names, rotation=0 if y is None else 90)
    ax.tick_params(labelsize=8)
    return ax


@documented(AX)
def plot_image_words(model: BaseEstimator, image: ImageLike, *, ax: "Axes | None" = None) -> "Axes":
    """Draw an image with a dot for each region, coloured by its word, beside their histogram.

    Parameters
    ----------
    model : estimator
        A fitted encoder, or a pipeline with one.
    image : path, PIL image or array of shape (height, width[, channels])
        The image whose words are drawn.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The two panels are its ``child_axes``.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skvision import BagOfVisualWords, plotting
    >>> photos = load_sample_images().images
    >>> words = BagOfVisualWords(n_words=20).fit(photos)
    >>> regions, histogram = plotting.plot_image_words(words, photos[0]).child_axes
    >>> len(histogram.patches)  # a bar for each word
    20
    """
    encoder = step_with(model, "codebook_", "encoder")
    ((pixels, positions, distances),) = encoder.word_distances([image])
    words, count, ax = distances.argmin(axis=1), distances.shape[1], axes(ax, (9, 3.6))
    ax.set_axis_off()
    left, right = ax.inset_axes((0, 0, 0.5, 1)), ax.inset_axes((0.58, 0.1, 0.42, 0.85))
    show(left, as_rgb(pixels))
    rows, columns = (positions * pixels.shape[:2] - 0.5).T
    size = min(30, 8000 / max(1, len(words)))
    dots = left.scatter(
        columns, rows, size, words, cmap="turbo", vmin=0, vmax=count - 1, linewidths=0
    )
    colors = dots.to_rgba(np.arange(count))
    right.bar(range(count), np.bincount(words, minlength=count), width=1, color=colors)
    right.set(xlabel="word", ylabel="regions")
    return ax


@documented(AX)
def plot_polar_warp(model: BaseEstimator, image: ImageLike, *, ax: "Axes | None" = None) -> "Axes":
    """Draw an image with the disc that `PolarWarp` unrolls, beside the result.

    Parameters
    ----------
    model : estimator
        A fitted `PolarWarp`, or a pipeline with one.
    image : path, PIL image or array of shape (height, width[, channels])
        The image to unroll.
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The two panels are its ``child_axes``.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> from skvision import PolarWarp, plotting
    >>> flower = load_sample_image("flower.jpg")
    >>> warp = PolarWarp(n_radii=20, n_angles=90).fit([flower])
    >>> disc, unrolled = plotting.plot_polar_warp(warp, flower).child_axes
    >>> unrolled.images[0].get_array().shape
    (20, 90, 3)
    """
    warp = step_with(model, "radii_", "PolarWarp")
    pixels, polar = warp.unroll(image)
    ax = axes(ax, (9, 3.4))
    ax.set_axis_off()
    left, right = ax.inset_axes((0, 0, 0.4, 1)), ax.inset_axes((0.48, 0.12, 0.52, 0.8))
    show(left, as_rgb(pixels))
    ring = warp.radii_[-1] * np.exp(2j * np.pi * np.linspace(0, 1, 100))
    left.plot((pixels.shape[1] - 1) / 2 + ring.real, (pixels.shape[0] - 1) / 2 + ring.imag, "w--")
    right.imshow(as_rgb(polar).clip(0, 1), extent=(0, 360, len(polar), 0), aspect="auto")
    right.set(xlabel="angle in degrees", ylabel="ring", xticks=range(0, 361, 90))
    return ax
