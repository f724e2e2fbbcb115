"""Layers that centre and scale."""

from typing import NamedTuple

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags, check_number
from skvision.nn._backends.protocol import Gradients
from skvision.nn._layer import Context, Layer
from skvision.nn._trees import Arrays


class _Normalized(NamedTuple):
    z: Array  # (x - mean) / std, as rows of channels
    std: Array
    from_batch: bool  # whether the mean and the deviation depend on x


class BatchNorm(Layer):
    """``gamma * (x - mean) / sqrt(var + eps) + beta`` for each channel. Keeps the shape.

    Training uses the mean and biased variance of the micro-batch, over all positions. Prediction
    uses running averages of them (of the unbiased variance), and so does a micro-batch of one
    sample, whose own statistics would remove its brightness and contrast, unlike in prediction.

    Parameters
    ----------
    momentum : float, default=0.1
        The weight of a step's statistics in the running averages.
    eps : float, default=1e-5
        Added to the variance.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> params, state = nn.BatchNorm().init((1,), None)
    >>> x = np.array([[10.0], [30.0]])
    >>> nn.BatchNorm().forward(x, params, state, nn.Context(training=True))[0].round(3)
    array([[-1.],
           [ 1.]])
    """

    def __init__(self, momentum: float = 0.1, eps: float = 1e-5) -> None:
        self.momentum = momentum
        self.eps = eps

    def output_shape(self, shape: Shape) -> Shape:
        check_number("momentum", self.momentum, "(0, 1]")
        check_number("eps", self.eps, "(0, inf)")
        return shape

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        params = {"gamma": np.ones(shape[-1]), "beta": np.zeros(shape[-1])}
        return params, {"mean": np.zeros(shape[-1]), "var": np.ones(shape[-1])}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, _Normalized]:
        rows = x.reshape(-1, x.shape[-1])
        count, mean, var = len(rows), state["mean"], state["var"]
        from_batch = context._uses_batch_statistics(x)
        if from_batch:
            mean, var = rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)
            for name, new in ("mean", mean), ("var", var * count / (count - 1)):
                moved = (1 - self.momentum) * state[name] + self.momentum * new
                state[name] = moved.astype(state[name].dtype)
        std = np.sqrt(var + self.eps).astype(x.dtype)
        z = ((rows - mean) / std).astype(x.dtype)
        y = (params["gamma"] * z.reshape(x.shape) + params["beta"]).astype(x.dtype)
        return y, _Normalized(z, std, from_batch)

    def backward(
        self, grad: Array, cache: _Normalized, params: Arrays, context: Context
    ) -> Gradients:
        z, std, from_batch = cache
        rows = grad.reshape(z.shape)
        grads = {"gamma": (rows * z).sum(axis=0), "beta": rows.sum(axis=0)}
        if from_batch:  # x also reaches the output through the mean and through the variance
            rows = rows - rows.mean(axis=0) - z * (rows * z).mean(axis=0)
        return (rows * params["gamma"] / std).reshape(grad.shape), grads


class LayerNorm(Layer):
    """``gamma * (x - mean) / sqrt(var + eps) + beta`` over each position's channels.

    Unlike `BatchNorm` it does not depend on other samples, and is the same in training and
    prediction. Keeps the shape.

    Parameters
    ----------
    eps : float, default=1e-6
        Added to the variance.

    References
    ----------
    Ba, Kiros and Hinton, "Layer normalization", 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> params, state = nn.LayerNorm().init((2,), None)
    >>> nn.LayerNorm().forward(np.array([[10.0, 30.0]]), params, state, nn.Context())[0].round(3)
    array([[-1.,  1.]])
    """

    def __init__(self, eps: float = 1e-6) -> None:
        self.eps = eps

    def output_shape(self, shape: Shape) -> Shape:
        check_number("eps", self.eps, "(0, inf)")
        return shape

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        return {"gamma": np.ones(shape[-1]), "beta": np.zeros(shape[-1])}, {}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, tuple[Array, Array]]:
        std = np.sqrt(x.var(axis=-1, keepdims=True) + float(self.eps))
        z = (x - x.mean(axis=-1, keepdims=True)) / std
        return params["gamma"] * z + params["beta"], (z, std)

    def backward(
        self, grad: Array, cache: tuple[Array, Array], params: Arrays, context: Context
    ) -> Gradients:
        z, std = cache
        others = tuple(range(z.ndim - 1))
        grads = {"gamma": (grad * z).sum(axis=others), "beta": grad.sum(axis=others)}
        grad_z = grad * params["gamma"]
        # x also reaches the output through the mean and through the variance.
        through = grad_z.mean(-1, keepdims=True) + z * (grad_z * z).mean(-1, keepdims=True)
        return (grad_z - through) / std, grads


class Standardize(Layer):
    """Subtract each channel's mean, and divide all channels by one common standard deviation.

    Both are measured once, on training samples, before training starts. The classifiers put this
    layer first, so that one learning rate suits data in any unit. Keeps the shape.

    Parameters
    ----------
    scale : bool, default=True
        Whether to divide by the standard deviation.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> x = np.array([[10.0], [30.0]])
    >>> state = nn.Standardize().adapt(x, {})
    >>> nn.Standardize().forward(x, {}, state, nn.Context())[0]
    array([[-1.],
           [ 1.]])
    """

    def __init__(self, scale: bool = True) -> None:
        self.scale = scale

    def output_shape(self, shape: Shape) -> Shape:
        check_flags(self, "scale")
        return shape

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        return {}, {"mean": np.zeros(shape[-1]), "scale": np.ones(1)}

    def adapt(self, x: Array, state: Arrays) -> Arrays:
        rows = x.reshape(-1, x.shape[-1]).astype(float)
        mean = np.ones(len(rows)) @ rows / len(rows)
        rows -= mean
        deviation = np.linalg.norm(rows) / np.sqrt(rows.size) if self.scale else 1.0
        varies = deviation > 1e-6 * np.abs(mean).mean()  # else it is rounding error
        return {
            "mean": mean.astype(x.dtype),
            "scale": np.full(1, 1 / deviation if varies else 1, x.dtype),
        }

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array]:
        # Multiplied out, it rounds as the backends do, and a seeded fit repeats in any release.
        scale = state["scale"]
        return x * scale - state["mean"] * scale, scale

    def backward(self, grad: Array, cache: Array, params: Arrays, context: Context) -> Gradients:
        return grad * cache, {}
