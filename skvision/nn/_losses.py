"""Losses. Each returns one loss for each sample, and its gradient in that sample's scores."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from skvision._runtime.docstrings import documented, entries
from skvision._runtime.types import Array

Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
LossName: TypeAlias = Literal["log_loss", "hinge", "squared_hinge", "rmse"]
LOSSES = get_args(LossName)

_ENTRIES = entries("""
    scores : array-like of shape (n_samples, n_classes)
        Class scores.
    y : array-like of shape (n_samples,)
        The index of each true class.
    label_smoothing : float, default=0.0
        The fraction of the target that is spread evenly over all classes.
    margin : float, default=1.0
        By how much the true class's score should exceed each other score.
    losses : ndarray of shape (n_samples,)
        Each sample's loss.
    gradient : ndarray of shape (n_samples, n_classes)
        Its gradient in that sample's scores.
""")


def _floats(scores: ArrayLike) -> Array:
    """Convert to floats, but leave an array of floats untouched: it may be on a GPU."""
    is_float = hasattr(scores, "dtype") and scores.dtype.kind == "f"
    return cast(Array, scores) if is_float else np.asarray(scores, float)


def targets(scores: Array, y: ArrayLike, smoothing: float = 0.0) -> Array:
    """One-hot rows shaped like `scores`, with a fraction `smoothing` spread over all classes."""
    classes = np.arange(scores.shape[1], like=scores)
    onehot = np.empty_like(scores)
    onehot[...] = np.asarray(y, like=scores)[:, None] == classes
    return onehot * (1 - smoothing) + smoothing / len(classes) if smoothing else onehot


def violations(scores: Array, onehot: Array, margin: float) -> Array:
    """``s_j - s_y + margin`` for the wrong classes, and 0 for the true one."""
    return scores - (scores * onehot).sum(axis=1, keepdims=True) + margin * (1 - onehot)


def through_violations(slopes: Array, onehot: Array) -> Array:
    """Turn a gradient in the violations into one in the scores."""
    return slopes - onehot * slopes.sum(axis=1, keepdims=True)


@documented(_ENTRIES)
def log_loss(scores: ArrayLike, y: ArrayLike, label_smoothing: float = 0.0) -> tuple[Array, Array]:
    """Cross-entropy of the softmax: ``logsumexp(s) - s_y``.

    Parameters
    ----------
    {scores, y, label_smoothing}

    Returns
    -------
    {losses, gradient}

    Examples
    --------
    >>> from skvision import nn
    >>> losses, gradient = nn.log_loss([[1, -2, 0]], [0])
    >>> gradient.round(3)
    array([[-0.295,  0.035,  0.259]])
    """
    scores = _floats(scores)
    target = targets(scores, y, label_smoothing)
    shifted = scores - scores.max(axis=1, keepdims=True)  # so that exp cannot overflow
    powers = np.exp(np.maximum(shifted, -50))  # nor give denormal numbers, which are slow
    total = powers.sum(axis=1, keepdims=True)
    return np.log(total[:, 0]) - (target * shifted).sum(axis=1), powers / total - target


@documented(_ENTRIES)
def hinge_loss(scores: ArrayLike, y: ArrayLike, margin: float = 1.0) -> tuple[Array, Array]:
    """Weston and Watkins's SVM loss: the sum over ``j != y`` of ``max(0, s_j - s_y + margin)``.

    Parameters
    ----------
    {scores, y, margin}

    Returns
    -------
    {losses, gradient}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.hinge_loss([[13, -7, 11]], [0], margin=10)
    (array([8.]), array([[-1.,  0.,  1.]]))
    """
    scores = _floats(scores)
    onehot = targets(scores, y)
    excess = np.maximum(violations(scores, onehot, margin), 0)
    return excess.sum(axis=1), through_violations((excess > 0).astype(scores.dtype), onehot)


@documented(_ENTRIES)
def squared_hinge_loss(scores: ArrayLike, y: ArrayLike, margin: float = 1.0) -> tuple[Array, Array]:
    """The terms of `hinge_loss`, squared.

    Parameters
    ----------
    {scores, y, margin}

    Returns
    -------
    {losses, gradient}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.squared_hinge_loss([[13, -7, 11]], [0], margin=10)[0]
    array([64.])
    """
    scores = _floats(scores)
    onehot = targets(scores, y)
    excess = np.maximum(violations(scores, onehot, margin), 0)
    return (excess * excess).sum(axis=1), through_violations(2 * excess, onehot)


@documented(_ENTRIES)
def rmse_loss(scores: ArrayLike, y: ArrayLike, label_smoothing: float = 0.0) -> tuple[Array, Array]:
    """The Euclidean norm of ``s - onehot(y)``, with gradient 0 where it is 0.

    Parameters
    ----------
    {scores, y, label_smoothing}

    Returns
    -------
    {losses, gradient}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.rmse_loss([[1, -2, 0]], [0])[0]
    array([2.])
    """
    scores = _floats(scores)
    errors = scores - targets(scores, y, label_smoothing)
    norms = np.sqrt((errors * errors).sum(axis=1))
    return norms, errors / np.where(norms == 0, 1, norms)[:, None]


def is_correct(scores: Array, y: Array) -> Array:
    """Whether each sample's class is predicted; for an indicator matrix, its share of labels."""
    if y.ndim == 1:
        return scores.argmax(axis=1) == y
    return ((scores > 0) == y).mean(axis=1)


def _per_label(loss: Loss, label_weight: Array, scores: Array, y: Array) -> tuple[Array, Array]:
    """Treat each label as two classes, absent and present, whose scores differ by its score."""
    half, weight = scores.ravel() / 2, np.asarray(label_weight, scores.dtype, like=scores)
    losses, gradient = loss(np.stack([0.5 - half, 0.5 + half]).T, y.ravel())
    slopes = (gradient[:, 1] - gradient[:, 0]) / 2
    weight = np.where(y == 1, weight[1], weight[0])
    return (weight * losses.reshape(y.shape)).sum(axis=1), weight * slopes.reshape(y.shape)


def make_loss(
    name: LossName, margin: float, label_smoothing: float, label_weight: Array | None = None
) -> Loss:
    """The loss that a classifier's parameters describe.

    With `label_weight` (2, n_labels), the weights of each label's absence and presence, the loss
    takes an indicator matrix, and is the sum over the labels of the loss for two classes.
    """
    loss: Loss
    if name in ("hinge", "squared_hinge"):
        loss = partial(hinge_loss if name == "hinge" else squared_hinge_loss, margin=float(margin))
    else:
        function = log_loss if name == "log_loss" else rmse_loss
        loss = partial(function, label_smoothing=float(label_smoothing))
    return loss if label_weight is None else partial(_per_label, loss, label_weight)
