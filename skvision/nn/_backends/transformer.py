"""A transformer's two slow parts, for prediction: in place, and in pieces that stay in cache."""

import math

import numpy as np

from skvision._runtime.types import Array

GELU_LINEAR = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR


def by_head(x: Array, heads: int, parts: int = 1) -> Array:
    """View (*spatial, N, parts * C) as (parts, N, heads, tokens, d)."""
    size = x.shape[-1] // parts // heads
    return x.reshape(-1, x.shape[-2], parts, heads, size).transpose(2, 1, 3, 0, 4)


def gelu_in_place(x: Array, block: int) -> Array:
    """``x * (1 + tanh(x * (linear + cubic * x**2))) / 2``, on `block` values at a time."""
    flat = x.reshape(-1)
    scratch = np.empty_like(flat[:block])
    for start in range(0, len(flat), block):
        piece = flat[start : start + block]
        factor = np.square(piece, out=scratch[: len(piece)])
        factor *= GELU_CUBIC
        factor += GELU_LINEAR
        factor *= piece
        np.tanh(factor, out=factor)
        factor += 1
        piece *= factor
        piece *= 0.5
    return flat.reshape(x.shape)


def attend(projections: Array, heads: int, out: Array, block: int) -> Array:
    """Write ``softmax(Q K^T / sqrt(d)) V``, for as many heads at a time as fit into a block.

    The scores are transposed, since NumPy reduces faster across rows than along them. The
    division by their sum waits until after the product with V, which is smaller.
    """
    (queries, keys, values), (results,) = by_head(projections, heads, 3), by_head(out, heads)
    count, _, tokens, size = queries.shape
    together = max(1, block // tokens**2)
    n_samples, n_heads = max(1, together // heads), min(together, heads)
    floor = np.full_like(out, -50, shape=tokens)  # exp must give no slow, denormal numbers
    for sample in range(0, count, n_samples):
        for head in range(0, heads, n_heads):
            part = np.s_[sample : sample + n_samples, head : head + n_heads]
            scores = keys[part] @ (queries[part] * size**-0.5).swapaxes(2, 3)
            scores -= scores.max(axis=2, keepdims=True)
            np.exp(np.maximum(scores, floor, out=scores), out=scores)
            results[part] = scores.swapaxes(2, 3) @ values[part] / scores.sum(axis=2)[..., None]
    return out
