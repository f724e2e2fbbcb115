"""Layers that centre and scale."""

from typing import Any

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags, check_number
from skvision.nn._layer import Arrays, Context, Layer


def as_affine(
    gamma: Array, beta: Array, mean: Array, var: Array, eps: float
) -> tuple[Array, Array]:
    """Write batch normalisation as ``x * scale + shift``."""
    scale = gamma / (var + eps) ** 0.5
    return scale, beta - mean * scale


def _running(old: Array, new: Array, factor: float, offset: Any, momentum: float) -> Array:
    return (old + momentum * (new * factor + offset - old)).astype(old.dtype)


def _gradient_terms(
    sums: Array, products: Array, gamma: Array, mean: Array, var: Array, eps: float, share: float
) -> tuple[Array, ...]:
    """The gradients of gamma and beta, and that of x as ``scale * grad + slope * x + shift``.

    With z the normalised input, ``grad_x = scale * (grad - mean(grad) - z * mean(grad * z))``.
    The two means are the paths through the batch's statistics; `share` turns sums into them.
    """
    inverse_std = 1 / (var + eps) ** 0.5
    grad_gamma = (products - mean * sums) * inverse_std
    scale = gamma * inverse_std
    slope = -scale * share * grad_gamma * inverse_std
    shift = -scale * share * sums - slope * mean
    return grad_gamma.astype(gamma.dtype), sums.astype(gamma.dtype), scale, slope, shift


class BatchNorm(Layer):
    """``gamma * (x - mean) / sqrt(var + eps) + beta`` for each channel. Keeps the shape.

    Training uses the mean and biased variance of the micro-batch, over all positions. Prediction
    uses running averages of them (of the unbiased variance), and so does a micro-batch that holds
    a single value for each channel.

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
        self, x: Array, params: Arrays, state: Arrays, context: Context, pool: Layer | None = None
    ) -> Any:
        kernels, count = context._kernels, x.size // x.shape[-1]
        from_batch = context.training and count > 1
        mean, var = state["mean"], state["var"]
        if from_batch:
            x, removed, mean, var = kernels.mean_and_variance(x)
            running, momentum = kernels.fused(_running), float(self.momentum)
            state["mean"] = running(state["mean"], mean, 1.0, removed, momentum)
            state["var"] = running(state["var"], var, count / (count - 1), 0.0, momentum)
        kept, pooling = (x, None) if pool is None else pool.forward(x, {}, {}, context)
        terms = kernels.fused(as_affine)(params["gamma"], params["beta"], mean, var, self.eps)
        y = kernels.affine(kept, *terms, context)
        return y, (x, mean, var, from_batch, kept, pool, pooling)

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Any:
        x, mean, var, from_batch, kept, pool, pooling = cache
        kernels, share = context._kernels, x.shape[-1] / x.size if from_batch else 0.0
        grad_gamma, grad_beta, scale, slope, shift = kernels.fused(_gradient_terms)(
            *kernels.channel_moments(grad, kept), params["gamma"], mean, var, self.eps, share
        )
        grad_x = kernels.multiply(grad, scale, context)
        if pool is not None:
            grad_x, _ = pool.backward(grad_x, pooling, {}, context)
        kernels.add_affine(grad_x, x, slope, shift, context)
        return grad_x, {"gamma": grad_gamma, "beta": grad_beta}


class PooledBatchNorm(Layer):
    """Stands in for `BatchNorm` and then max pooling, while every gamma is positive.

    An increasing map commutes with a maximum, so only the maxima need to be normalised.
    """

    def __init__(self, norm: BatchNorm, pool: Layer) -> None:
        self.norm = norm
        self.pool = pool

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Any:
        return self.norm.forward(x, params, state, context, self.pool)

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Any:
        return self.norm.backward(grad, cache, params, context)


class Standardize(Layer):
    """Subtract each channel's mean, and divide all channels by one common deviation.

    Both are measured once, on training samples, before training starts. The classifiers put this
    layer first, so that one learning rate suits data in any unit. Keeps the shape.

    Parameters
    ----------
    scale : bool, default=True
        Whether to divide.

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

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Any:
        scale = np.broadcast_to(state["scale"], state["mean"].shape)
        return context._kernels.affine(x, scale, -state["mean"] * scale, context), state["scale"]

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Any:
        return grad * cache, {}
