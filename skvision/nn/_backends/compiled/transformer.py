"""A transformer's operations besides its dense layers, for prediction."""

import math

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In1, In2, Out1, Out2, inlined, kernel
from skvision.nn._backends.compiled.products import (
    NO_BIAS,
    pack,
    pack_transpose,
    panels_shape,
    product,
)
from skvision.nn._backends.compiled.vectors import (
    LANES,
    ROUNDER,
    Vector,
    lane_max,
    lane_sum,
    load,
    load_whole,
    shift_into_exponent,
    splat,
    store,
    store_whole,
    where,
)
from skvision.nn._backends.transformer import GELU_CUBIC, GELU_LINEAR, by_head
from skvision.nn._layer import Context

_BIASED_ROUNDER = ROUNDER + 127  # 127 is the bias of a float32's exponent


@inlined
def exp(x: Vector) -> Vector:
    """``2**n * exp(r)`` for ``x = n log 2 + r``. As r is small, a short series is enough."""
    x = where(x < -50, -50, where(x > 50, 50, x))  # no overflow, and no slow, denormal numbers
    rounded = x * (1 / math.log(2)) + _BIASED_ROUNDER
    r = x - (rounded - _BIASED_ROUNDER) * math.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * shift_into_exponent(rounded)


@kernel
def gelu(x: Out1) -> None:
    """In place. ``(1 + tanh(u)) / 2`` is ``1 / (1 + exp(-2 u))``."""
    for i in range(0, len(x), LANES):
        value = load(x, (i,))
        u = value * (GELU_LINEAR + GELU_CUBIC * value * value)
        store(x, (i,), where(u < -25, 0, value / (1 + exp(-2 * u))))


@kernel
def layer_norm(x: In2, gamma: In1, beta: In1, eps: float, y: Out2) -> None:
    """`LayerNorm` of each row."""
    channels = x.shape[1]
    for row in range(len(x)):
        sums, squares = splat(0), splat(0)
        for c in range(0, channels, LANES):
            sums += load(x, (row, c))
        mean = lane_sum(sums) / channels
        for c in range(0, channels, LANES):
            store(y, (row, c), load(x, (row, c)) - mean)
            centred = load(y, (row, c))  # with zeros beyond the last channel
            squares += centred * centred
        inverse_std = 1 / np.sqrt(lane_sum(squares) / channels + eps)
        for c in range(0, channels, LANES):
            z = load(y, (row, c)) * inverse_std
            store(y, (row, c), z * load(gamma, (c,)) + load(beta, (c,)))


@kernel
def _softmax(scores: Out2, tokens: int) -> None:
    """The softmax of each row's first `tokens` entries, in place. The rest is padding."""
    for i in range(len(scores)):
        row = scores[i]
        for c in range(tokens, len(row)):
            row[c] = -math.inf
        largest, total = splat(-math.inf), splat(0)
        for c in range(0, len(row), LANES):
            value = load_whole(row, (c,))
            largest = where(value > largest, value, largest)
        highest = lane_max(largest)
        for c in range(0, len(row), LANES):
            power = exp(load_whole(row, (c,)) - highest)
            store_whole(row, (c,), power)
            total += power
        share = 1 / lane_sum(total)
        for c in range(0, len(row), LANES):
            store_whole(row, (c,), load_whole(row, (c,)) * share)


def attend(projections: Array, heads: int, context: Context) -> Array:
    """``softmax(Q K^T / sqrt(d)) V``, one head of one sample at a time."""
    out = context.empty((*projections.shape[:-1], projections.shape[-1] // 3), np.float32)
    (queries, keys, values), (results,) = by_head(projections, heads, 3), by_head(out, heads)
    tokens, size = queries.shape[2:]
    # All heads reuse the same few arrays, so that these stay in cache.
    part = context.empty((tokens, size), np.float32)
    scores = context.empty((tokens, tokens + -tokens % LANES), np.float32)
    key_panels = context.empty(panels_shape(size, tokens), np.float32)
    value_panels = context.empty(panels_shape(tokens, size), np.float32)
    for head in np.ndindex(queries.shape[:2]):
        part[:] = keys[head]
        pack_transpose(part, key_panels)
        part[:] = values[head]
        pack(part, value_panels)
        np.multiply(queries[head], size**-0.5, out=part)
        product(part, key_panels, NO_BIAS, scores)
        _softmax(scores, tokens)
        results[head] = product(scores, value_panels, NO_BIAS, part)
    return out
