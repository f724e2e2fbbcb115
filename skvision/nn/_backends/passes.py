"""The operations that the NumPy and CuPy backends both build from per-channel passes."""

from abc import abstractmethod
from collections.abc import Callable
from types import ModuleType

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.nn._backends import integers, transformer
from skvision.nn._backends.protocol import Backend, Gradients, Normalization, Result
from skvision.nn._backends.shared_products import LARGE_PRODUCT, Product, SharedProducts
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context
from skvision.nn._trees import Arrays


def as_affine(
    gamma: Array, beta: Array, mean: Array, var: Array, eps: float
) -> tuple[Array, Array]:
    """Write batch normalisation as ``x * scale + shift``."""
    scale = gamma / (var + eps) ** 0.5
    return scale, beta - mean * scale


def running_average(
    old: Array, new: Array, factor: float, offset: Array | float, momentum: float
) -> Array:
    """Move an average towards ``new * factor + offset``."""
    return (old + momentum * (new * factor + offset - old)).astype(old.dtype)


def _gradient_terms(
    sums: Array, products: Array, gamma: Array, mean: Array, var: Array, eps: float, share: float
) -> tuple[Array, ...]:
    """The gradients of gamma and beta, and that of x as ``scale * grad + slope * x + shift``.

    This is `BatchNorm.backward`, multiplied out. `share` turns sums into means.
    """
    inverse_std = 1 / (var + eps) ** 0.5
    grad_gamma = (products - mean * sums) * inverse_std
    scale = gamma * inverse_std
    slope = -scale * share * grad_gamma * inverse_std
    shift = -scale * share * sums - slope * mean
    return grad_gamma.astype(gamma.dtype), sums.astype(gamma.dtype), scale, slope, shift


def then(first: Result, operation: Callable[[Array], Result]) -> Result:
    """Follow a result with an operation that has no parameters."""
    x, first_backward = first
    y, second_backward = operation(x)

    def backward(grad: Array, context: Context) -> Gradients:
        between, _ = second_backward(grad, context)
        assert between is not None
        return first_backward(between, context)

    return y, backward


def no_backward(grad: Array, context: Context) -> Gradients:
    """The backward pass of an operation that is for prediction only."""
    raise RuntimeError("A frozen network cannot be trained.")


class PassesBackend(Backend):
    """The shared base of the backends. `passes` is the module `channels`, or `cuda` on the GPU."""

    passes: ModuleType
    cache_block: int  # the values that several passes in a row should work on

    @abstractmethod
    def may_pool_first(self, gamma: Array) -> bool:
        """Whether every gamma is known to be positive: an increasing map commutes with max."""

    def shared_products(self, team: Team) -> SharedProducts:
        return SharedProducts(self, team)

    def _multiply(self, a: Array, b: Array, bias: Array | None) -> Array:
        out = self.empty((len(a), b.shape[1]), a.dtype)
        self.passes.matmul(a, b, out=out)
        if bias is not None:
            out += bias
        return out

    def dense(self, x: Array, weight: Array, bias: Array | None, context: Context) -> Result:
        inputs = x.reshape(-1, x.shape[-1])
        shared = context._shared_products
        if shared and len(inputs) * weight.size < LARGE_PRODUCT:
            shared.finish()  # after a larger batch, these weights may still be being updated
            shared = None
        multiply = shared.multiply if shared else self._multiply
        y = multiply(inputs, weight, bias)

        def backward(grad: Array, context: Context) -> Gradients:
            rows = grad.reshape(len(inputs), -1)
            grads: Arrays = {} if bias is None else {"bias": self.passes.channel_sum(rows)}
            if shared or (context._allows_products and rows.size + inputs.size < weight.size):
                grads["weight"] = Product(inputs, rows)
            else:
                grads["weight"] = multiply(inputs.T, rows, None)
            if not context.needs_input_grad:
                return None, grads
            return multiply(rows, weight.T, None).reshape(x.shape), grads

        return y.reshape(*x.shape[:-1], -1), backward

    def integer_dense(self, rows: Array, params: Arrays, context: Context) -> Array:
        return integers.dense(rows, **params)

    def standardize(self, x: Array, mean: Array, scale: Array, context: Context) -> Result:
        scales = np.broadcast_to(scale, mean.shape)
        y = self.passes.affine(x, scales, -mean * scales, context)
        return y, lambda grad, context: (grad * scale, {})

    def relu(self, x: Array, in_place: bool, context: Context) -> Result:
        y = self.passes.relu(x, x if in_place else context.like(x))
        return y, lambda grad, context: (self.passes.relu_backward(grad, y, context), {})

    def add(self, x: Array, other: Array, relu: bool, context: Context) -> Result:
        y = np.add(x, other, out=context.like(x))
        return self.relu(y, True, context) if relu else (y, lambda grad, context: (grad, {}))

    def layer_norm(
        self, x: Array, gamma: Array, beta: Array, eps: float, context: Context
    ) -> Array:
        y = np.subtract(x, x.mean(axis=-1, keepdims=True), out=context.like(x))
        y /= np.sqrt(np.einsum("...c,...c->...", y, y)[..., None] / x.shape[-1] + eps)
        y *= gamma
        y += beta
        return y

    def gelu(self, x: Array) -> Array:
        return transformer.gelu_in_place(x, self.cache_block)

    def attend(self, projections: Array, heads: int, context: Context) -> Array:
        shape = (*projections.shape[:-1], projections.shape[-1] // 3)
        out = context.empty(shape, projections.dtype)
        return transformer.attend(projections, heads, out, self.cache_block)

    def normalize_pool_activate(
        self, x: Array, params: Arrays, state: Arrays, settings: Normalization, context: Context
    ) -> Result:
        window = settings.pool
        if window is None or self.may_pool_first(params["gamma"]):
            result = self._normalize(x, params, state, settings, window, context)
        else:
            result = self._normalize(x, params, state, settings, None, context)
            result = then(result, lambda y: self.pool(y, window, True, context))
        return then(result, lambda y: self.relu(y, True, context)) if settings.relu else result

    def _normalize(
        self,
        x: Array,
        params: Arrays,
        state: Arrays,
        settings: Normalization,
        window: Window | None,
        context: Context,
    ) -> Result:
        """With a window, the statistics are those of all of x, but only its maxima are mapped."""
        passes, count = self.passes, x.size // x.shape[-1]
        mean, var, share = state["mean"], state["var"], 0.0
        if context._uses_batch_statistics(x):
            x, removed, mean, var = passes.mean_and_variance(x)
            running, share = passes.fused(running_average), 1 / count
            state["mean"] = running(state["mean"], mean, 1.0, removed, settings.momentum)
            state["var"] = running(state["var"], var, count / (count - 1), 0.0, settings.momentum)
        kept, unpool = (x, None) if window is None else self.pool(x, window, True, context)
        terms = passes.fused(as_affine)(params["gamma"], params["beta"], mean, var, settings.eps)

        def backward(grad: Array, context: Context) -> Gradients:
            grad_gamma, grad_beta, scale, slope, shift = passes.fused(_gradient_terms)(
                *passes.channel_moments(grad, kept), params["gamma"], mean, var, settings.eps, share
            )
            grad_x = passes.multiply(grad, scale, context)
            if unpool is not None:
                grad_x, _ = unpool(grad_x, context)
            passes.add_affine(grad_x, x, slope, shift, context)
            return grad_x, {"gamma": grad_gamma, "beta": grad_beta}

        return passes.affine(kept, *terms, context), backward
