"""The backend of the extra `fast`. Where it has no kernel, as for float64, it uses NumPy."""

import math
from functools import partial
from typing import final

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Shape
from skvision.nn._backends.channels import channel_sum
from skvision.nn._backends.compiled import (
    activation,
    direct,
    integers,
    normalization,
    optimizers,
    pooling,
    transformer,
    winograd,
)
from skvision.nn._backends.compiled.products import NO_BIAS, packed_weight, product
from skvision.nn._backends.compiled.shared_products import CompiledProducts
from skvision.nn._backends.numpy_backend import NumpyBackend
from skvision.nn._backends.passes import no_backward, then
from skvision.nn._backends.protocol import Gradients, Normalization, Result
from skvision.nn._backends.window import Window
from skvision.nn._backends.winograd import suits
from skvision.nn._layer import Context
from skvision.nn._optimizers import Update
from skvision.nn._trees import Arrays

_MIN_ROWS = 32  # with fewer, packing the weights of a dense layer costs more than it saves
_MIN_TOKENS = 48  # with fewer, NumPy gains more by taking many heads at once


def _suit_kernels(*arrays: Array) -> bool:
    """Whether all are C-contiguous float32, with one length along their last axes.

    Kernels check no bounds. If a user's layer returns a wrong shape, NumPy raises the error.
    """
    channels = arrays[0].shape[-1:]
    return all(
        a.dtype == np.float32 and a.flags.c_contiguous and a.shape[-1:] == channels for a in arrays
    )


def _suit_product(x: Array, weight: Array, bias: Array | None) -> bool:
    biases = [] if bias is None else [bias]
    return _suit_kernels(x) and _suit_kernels(weight, *biases) and x.shape[-1] == weight.shape[-2]


def _as_row(bias: Array | None) -> Array:
    return NO_BIAS if bias is None else bias[None]


def _contiguous(grad: Array, shape: Shape) -> Array:
    """Convert a gradient, since a user's layer may return any memory order and precision."""
    return np.ascontiguousarray(grad, np.float32).reshape(shape)


def _relu_backward(y: Array, grad: Array, context: Context) -> Gradients:
    grad_x = context.like(y)
    activation.relu_backward(_contiguous(grad, y.shape).ravel(), y.ravel(), grad_x.ravel())
    return grad_x, {}


@final
class NumbaBackend(NumpyBackend):
    """Compiled kernels, on the CPU. `cache.load_kernels` must have run."""

    def convolve(
        self, x: Array, weight: Array, bias: Array | None, window: Window, context: Context
    ) -> Result:
        if x.ndim != weight.ndim or not _suit_product(x, weight, bias):
            return super().convolve(x, weight, bias, window, context)
        method = winograd if suits(x, window) else direct
        result = method.convolve(x, weight, _as_row(bias), window, context)
        y, weight_gradient, input_gradient = result
        shape = y.shape  # y itself need not be kept

        def backward(grad: Array, context: Context) -> Gradients:
            grad = _contiguous(grad, shape)
            grads = {} if bias is None else {"bias": channel_sum(grad)}
            grads["weight"] = weight_gradient(grad)
            return input_gradient(grad) if context.needs_input_grad else None, grads

        return y, backward

    def dense(self, x: Array, weight: Array, bias: Array | None, context: Context) -> Result:
        rows = x.reshape(-1, x.shape[-1])
        if context.training or len(rows) < _MIN_ROWS or not _suit_product(rows, weight, bias):
            return super().dense(x, weight, bias, context)
        y = context.empty((len(rows), weight.shape[1]), np.float32)
        product(rows, packed_weight(weight, context), _as_row(bias), y)
        return y.reshape(*x.shape[:-1], -1), no_backward

    def integer_dense(self, rows: Array, params: Arrays, context: Context) -> Array:
        weights, scales, bias = params["integers"], params["scales"], params["bias"]
        fits = _suit_kernels(rows) and _suit_kernels(scales, bias) and integers.suits(weights)
        if not fits or weights.shape != (rows.shape[1], len(scales)):
            return super().integer_dense(rows, params, context)
        return integers.dense(rows, weights, scales, bias, context)

    def pool(self, x: Array, window: Window, maximum: bool, context: Context) -> Result:
        if not maximum or x.ndim != 4 or not _suit_kernels(x):
            return super().pool(x, window, maximum, context)
        y, winners = pooling.pool(x, window, context)

        def backward(grad: Array, context: Context) -> Gradients:
            grad = _contiguous(grad, winners.shape)
            return pooling.unpool(grad, winners, window, context.like(x), add=False), {}

        return y, backward

    def normalize_pool_activate(
        self, x: Array, params: Arrays, state: Arrays, settings: Normalization, context: Context
    ) -> Result:
        is_lone_sample = context.training and not context._uses_batch_statistics(x)
        if is_lone_sample or not _suit_kernels(x, *params.values(), *state.values()):
            return super().normalize_pool_activate(x, params, state, settings, context)
        window, pooled_after = settings.pool, None
        if window is not None and not (x.ndim == 4 and self.may_pool_first(params["gamma"])):
            pooled_after, settings = window, settings._replace(pool=None)
        y, gradients = normalization.batch_norm(x, params, state, settings, context)
        shape = y.shape
        result: Result = y, lambda grad, context: gradients(_contiguous(grad, shape), context)
        if pooled_after is None:
            return result
        return then(result, lambda y: self.pool(y, pooled_after, True, context))

    def relu(self, x: Array, in_place: bool, context: Context) -> Result:
        if not _suit_kernels(x):
            return super().relu(x, in_place, context)
        y = x if in_place else context.like(x)
        activation.add(x.ravel(), x.ravel()[:0], 0, y.ravel())
        return y, partial(_relu_backward, y)

    def add(self, x: Array, other: Array, relu: bool, context: Context) -> Result:
        if x.shape != other.shape or not _suit_kernels(x, other):
            return super().add(x, other, relu, context)
        y = context.like(x)
        activation.add(x.ravel(), other.ravel(), 0 if relu else -math.inf, y.ravel())
        return y, partial(_relu_backward, y) if relu else lambda grad, context: (grad, {})

    def layer_norm(
        self, x: Array, gamma: Array, beta: Array, eps: float, context: Context
    ) -> Array:
        if not _suit_kernels(x, gamma, beta):
            return super().layer_norm(x, gamma, beta, eps, context)
        y = context.like(x)
        transformer.layer_norm(x.reshape(-1, len(beta)), gamma, beta, eps, y.reshape(-1, len(beta)))
        return y

    def gelu(self, x: Array) -> Array:
        if not _suit_kernels(x):
            return super().gelu(x)
        transformer.gelu(x.reshape(-1))
        return x

    def attend(self, projections: Array, heads: int, context: Context) -> Array:
        if math.prod(projections.shape[:-2]) < _MIN_TOKENS or not _suit_kernels(projections):
            return super().attend(projections, heads, context)
        return transformer.attend(projections, heads, context)

    def shared_products(self, team: Team) -> CompiledProducts:
        return CompiledProducts(self, team)

    def update(self, update: Update, arrays: list[Array]) -> None:
        if not _suit_kernels(*arrays):
            super().update(update, arrays)
            return
        weight, grad, *moments = arrays
        optimizers.step(weight, grad, moments[0], moments[-1], optimizers.settings_of(update))
