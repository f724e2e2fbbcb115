"""The moments of a Gaussian mixture, which skip the Gaussians that are far from a descriptor.

Of 256 posteriors, only a few are large enough to change a sum of 1 in float32. So a few additions
take the place of most exponentials, and of a whole matrix product.
"""

import math
from typing import Annotated, TypeAlias

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In2, Out1, Out2, inlined, kernel
from skvision.nn._backends.compiled.vectors import (
    LANES,
    as_bits,
    lane_max,
    load_whole,
    splat,
    store_whole,
    where,
)

_NEGLIGIBLE = 17  # exp(-17) is 4e-8
_FLOOR = math.exp(-30)  # as under NumPy, no Gaussian is left with nothing at all
_MASK = 64  # the Gaussians whose comparisons fill one integer
_BLOCK = 512  # descriptors whose scores fit the cache

Indices: TypeAlias = Annotated[Array, numba.types.Array(numba.types.uintp, 1, "C")]


@kernel
def _fill_powers(x: In2, powers: Out2) -> None:
    d = x.shape[1]
    for t in range(len(x)):
        values, row, squares = x[t], powers[t], powers[t, d:]
        for k in range(d):
            row[k] = values[k]
        for k in range(d):
            squares[k] = values[k] * values[k]
        squares[d] = 1


@inlined
def _add_row(sums: Array, k: int, weight: float, powers: Array, t: int) -> None:
    for j in range(0, powers.shape[1], LANES):
        store_whole(sums, (k, j), load_whole(sums, (k, j)) + weight * load_whole(powers, (t, j)))


@kernel
def _add_weighted(joint: In2, powers: In2, near: Indices, shares: Out1, sums: Out2) -> float:
    """Add each row of powers, times its posteriors, to `sums`. Return the log-likelihood.

    The last row of `sums` gets all powers with a weight of 1. `near` and `shares` are scratch.
    """
    likelihood = 0.0
    for t in range(len(joint)):
        peaks = splat(-np.inf)
        for k in range(0, joint.shape[1], 2 * LANES):
            left, right = load_whole(joint, (t, k)), load_whole(joint, (t, k + LANES))
            higher = where(left > right, left, right)
            peaks = where(higher > peaks, higher, peaks)
        peak, count = lane_max(peaks), 0
        for first in range(0, joint.shape[1], _MASK):
            bits = 0
            for lane in range(0, _MASK, LANES):
                bits |= as_bits(load_whole(joint, (t, first + lane)) - peak > -_NEGLIGIBLE) << lane
            while bits:
                near[count] = first + trailing_zeros(bits)
                bits &= bits - 1
                count += 1
        total = np.float32(0)
        for i in range(count):
            shares[i] = np.exp(joint[t, near[i]] - peak)
            total += shares[i]
        for i in range(count):
            _add_row(sums, near[i], shares[i] / total, powers, t)
        _add_row(sums, len(sums) - 1, 1, powers, t)
        likelihood += peak + np.log(total)
    return likelihood


def add_moments(x: Array, matrix: Array, out: Array) -> float:
    """Add the moments of descriptors (T, d) to `out`, and return their log-likelihood.

    `matrix` (K, 2 d + 1) turns the powers [x, x^2, 1] into the Gaussians' log-probabilities.
    """
    count, depth = matrix.shape
    width = count + -count % _MASK
    powers = np.zeros((_BLOCK, depth + -depth % LANES), np.float32)
    joint = np.full((_BLOCK, width), -np.inf, np.float32)
    sums = np.zeros((width + 1, powers.shape[1]), np.float32)
    near, shares = np.empty(width, np.uintp), np.empty(width, np.float32)
    x, columns, likelihood = np.ascontiguousarray(x, np.float32), matrix.T.copy(), 0.0
    for start in range(0, len(x), _BLOCK):
        size = min(_BLOCK, len(x) - start)
        _fill_powers(x[start : start + size], powers)
        np.matmul(powers[:size, :depth], columns, out=joint[:size, :count])
        likelihood += _add_weighted(joint[:size], powers, near, shares, sums)
    out += sums[:count, :depth] + _FLOOR * sums[-1, :depth]
    return likelihood
