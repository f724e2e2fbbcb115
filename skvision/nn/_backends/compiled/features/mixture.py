"""The moments of a Gaussian mixture, which skip the Gaussians that are far from a descriptor.

Of 256 posteriors, about twenty are large enough to change a sum of 1 in float32. So each Gaussian
gets a list of the descriptors that are near it, and adds up only those. That takes the place of
most exponentials, and of a whole matrix product.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.features.affine import fill_products, panels_of
from skvision.nn._backends.compiled.jit import In2, In3, Out1, Out2, array_type, inlined, kernel
from skvision.nn._backends.compiled.products import ROWS
from skvision.nn._backends.compiled.transformer import exp
from skvision.nn._backends.compiled.vectors import (
    LANES,
    as_bits,
    lane_max,
    lane_sum,
    load,
    load_whole,
    splat,
    store,
    store_whole,
    where,
)

_NEGLIGIBLE = 17  # exp(-17) is 4e-8
_FLOOR = math.exp(-30)  # the smallest posterior, as under NumPy, so that no Gaussian is empty
_MASK = 64  # the Gaussians whose comparisons fill one integer
_BLOCK, _SCORED = 48 * ROWS, 6 * ROWS  # descriptors whose powers, and whose scores, fit the caches
_WIDE = 6 * LANES  # the sums that stay in registers

Indices: TypeAlias = Annotated[Array, array_type(np.uint32, 1)]
Lists: TypeAlias = Annotated[Array, array_type(np.uint32, 2)]


@kernel
def _fill_powers(x: In2, powers: Out2) -> None:
    d = x.shape[1]
    for t in range(len(x)):
        row = powers[t, : 2 * d]
        for k in range(0, d, LANES):
            store(row, (k,), load(x, (t, k)))
        for k in range(0, d, LANES):
            store(row, (d + k,), load(x, (t, k)) * load(x, (t, k)))


@inlined
def _find_near(joint: Array, near: Array, gaps: Array) -> tuple[int, float]:
    """List the scores (K,) that are near the highest. Return their number, and the highest."""
    peaks = splat(-np.inf)
    for k in range(0, len(joint), 2 * LANES):
        left, right = load_whole(joint, (k,)), load_whole(joint, (k + LANES,))
        higher = where(left > right, left, right)
        peaks = where(higher > peaks, higher, peaks)
    peak, count = lane_max(peaks), 0
    for first in range(0, len(joint), _MASK):
        bits = 0
        for lane in range(0, _MASK, LANES):
            bits |= as_bits(load_whole(joint, (first + lane,)) - peak > -_NEGLIGIBLE) << lane
        while bits:
            at = np.uintp(first + trailing_zeros(bits))
            near[np.uintp(count)], gaps[np.uintp(count)] = at, joint[at] - peak
            bits &= bits - 1
            count += 1
    return count, peak


@kernel
def _list_members(
    powers: In2,
    rows: int,
    panels: In3,
    joint: Out2,
    near: Indices,
    gaps: Out1,
    members: Lists,
    posteriors: Out2,
    sizes: Indices,
) -> float:
    """List each Gaussian's `members` among the first `rows` rows, and their `posteriors`.

    Return the log-likelihood. `joint`, `near` and `gaps` are scratch.
    """
    likelihood = 0.0
    for t in range(rows):
        if t % _SCORED == 0:
            fill_products(powers[t : t + _SCORED], panels, gaps[:0], joint)
        count, peak = _find_near(joint[t % _SCORED], near, gaps)
        store_whole(gaps, (count,), splat(-np.inf))  # the rest of the last vector adds nothing
        totals = splat(0)
        for i in range(0, count, LANES):
            value = exp(load_whole(gaps, (i,)))
            store_whole(gaps, (i,), value)
            totals += value
        total = lane_sum(totals)
        factor = np.float32(1) / total
        for i in range(count):
            k = near[i]
            size = sizes[k]
            members[k, size], posteriors[k, size], sizes[k] = t, gaps[i] * factor, size + 1
        likelihood += peak + np.log(total)
    return likelihood


@kernel
def _add_members(powers: In2, members: Lists, posteriors: In2, sizes: Indices, sums: Out2) -> None:
    """Add to each row of `sums` its members' powers, weighted by their posteriors."""
    for k in range(len(sums)):
        for j in range(0, powers.shape[1], _WIDE):
            a = b = c = d = e = f = splat(0)
            for i in range(sizes[k]):
                t, posterior = members[k, i], posteriors[k, i]
                a += posterior * load_whole(powers, (t, j))
                b += posterior * load_whole(powers, (t, j + LANES))
                c += posterior * load_whole(powers, (t, j + 2 * LANES))
                d += posterior * load_whole(powers, (t, j + 3 * LANES))
                e += posterior * load_whole(powers, (t, j + 4 * LANES))
                f += posterior * load_whole(powers, (t, j + 5 * LANES))
            parts = a, b, c, d, e, f
            for part in range(6):
                at = k, j + part * LANES
                store_whole(sums, at, load_whole(sums, at) + parts[part])


def add_moments(x: Array, matrix: Array, out: Array) -> float:
    """Add the moments of descriptors (T, d) to `out`, and return their log-likelihood.

    `matrix` (K, 2 d + 1) turns the powers [x, x^2, 1] into the Gaussians' log-probabilities.
    """
    count, depth = matrix.shape
    width = count + -count % _MASK
    padded = np.zeros((width, depth), np.float32)
    padded[:count], padded[count:, -1] = matrix, -np.inf
    powers = np.zeros((_BLOCK, depth + -depth % _WIDE), np.float32)
    powers[:, depth - 1] = 1
    panels, joint = panels_of(padded.T), np.empty((_SCORED, width), np.float32)
    scratch = joint, np.empty(width, np.uint32), np.empty(width + LANES, np.float32)
    # One more list holds all descriptors, for the floor.
    members = np.empty((width + 1, _BLOCK), np.uint32)
    posteriors, sizes = np.empty(members.shape, np.float32), np.empty(width + 1, np.uint32)
    members[-1], posteriors[-1] = np.arange(_BLOCK), 1
    sums = np.zeros((width + 1, powers.shape[1]), np.float32)
    lists = members, posteriors, sizes
    x, likelihood = np.ascontiguousarray(x, np.float32), 0.0
    for start in range(0, len(x), _BLOCK):
        block = x[start : start + _BLOCK]
        sizes[:-1], sizes[-1] = 0, len(block)
        _fill_powers(block, powers)
        likelihood += _list_members(powers, len(block), panels, *scratch, *lists)
        _add_members(powers, *lists, sums)
    out += sums[:count, :depth] + _FLOOR * sums[-1, :depth]
    return likelihood
