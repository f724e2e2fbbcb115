"""Layers that centre and scale."""

from typing import Any

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags, check_number
from skvision.nn._layer import Arrays, Context, Layer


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

    def _as_affine(self, params: Arrays, mean: Array, var: Array) -> tuple[Array, Array]:
        """The layer as ``x * scale + shift``."""
        scale = params["gamma"] / np.sqrt(var + self.eps)
        return scale, params["beta"] - mean * scale

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context, pool: Layer | None = None
    ) -> Any:
        count = x.size // x.shape[-1]
        from_batch = context.training and count > 1
        mean, var = state["mean"], state["var"]
        if from_batch:
            x, removed, mean, var = context._kernels.mean_and_variance(x)
            for name, new in ("mean", removed + mean), ("var", var * (count / (count - 1))):
                state[name] = (state[name] + self.momentum * (new - state[name])).astype(x.dtype)
        kept, pooling = (x, None) if pool is None else pool.forward(x, {}, {}, context)
        y = context._kernels.affine(kept, *self._as_affine(params, mean, var), context)
        return y, (x, mean, var, from_batch, kept, pool, pooling)

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Any:
        x, mean, var, from_batch, kept, pool, pooling = cache
        inverse_std = (var + self.eps) ** -0.5
        grad_beta, products = context._kernels.channel_moments(grad, kept)
        grad_gamma = (products - mean * grad_beta) * inverse_std
        # With z the normalised input, grad_x = scale * (grad - mean(grad) - z * mean(grad * z)).
        # The two means come from the batch statistics. Collect the terms in grad, x and 1:
        scale = params["gamma"] * inverse_std
        share = scale * (-x.shape[-1] / x.size if from_batch else 0.0)
        slope = share * grad_gamma * inverse_std
        shift = share * grad_beta - slope * mean
        grad_x = context._kernels.multiply(grad, scale, context)
        if pool is not None:
            grad_x, _ = pool.backward(grad_x, pooling, {}, context)
        context._kernels.add_affine(grad_x, x, slope, shift, context)
        return grad_x, {"gamma": grad_gamma.astype(x.dtype), "beta": grad_beta.astype(x.dtype)}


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
        rows = x.reshape(-1, x.shape[-1])
        mean = rows.mean(axis=0, dtype=float)
        deviation = np.sqrt(rows.var(axis=0, dtype=float).mean()) if self.scale else 1.0
        varies = deviation > 1e-6 * np.abs(mean).mean()  # else it is rounding error
        return {"mean": mean.astype(x.dtype), "scale": np.full(1, 1 / deviation if varies else 1, x.dtype)}

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Any:
        scale = np.broadcast_to(state["scale"], state["mean"].shape)
        return context._kernels.affine(x, scale, -state["mean"] * scale, context), state["scale"]

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Any:
        return grad * cache, {}
