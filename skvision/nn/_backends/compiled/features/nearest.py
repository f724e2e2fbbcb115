"""The nearest word: a product in 8 bits finds a few candidates, and floats decide among them.

The nearest word w to x has the highest score ``x . w - |w|^2 / 2``. With bytes for factors and 16
bits for sums, an instruction does four times the products of one in floats. If rounding moves x by
e and w by f, it moves the score by ``|e| |w| + |x| |f|`` at most. So a word that trails the leader
by over twice that cannot be the nearest, and the result is exact.

Dimensions k and k + d / 2 form a pair. The integers are stored in arrays and vectors of floats.
"""

from typing import Annotated, TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.features.affine import product_of
from skvision.nn._backends.compiled.integer_vectors import (
    HAS_BYTE_DOTS,
    add_byte_dots,
    shorts_above,
    shorts_max,
    top_short,
)
from skvision.nn._backends.compiled.jit import (
    In1,
    In2,
    In3,
    Out1,
    Out2,
    array_type,
    inlined,
    kernel,
)
from skvision.nn._backends.compiled.products import PANEL, ROWS
from skvision.nn._backends.compiled.vectors import (
    LANES,
    ROUNDER,
    lane_max,
    lane_sum,
    load,
    load_whole,
    splat,
    store,
    where,
)

_LOWEST = -(2**15)
_MASK = 64  # the words whose comparisons fill one integer

Bytes: TypeAlias = Annotated[Array, array_type(np.uint32, 2)]
Labels: TypeAlias = Annotated[Array, array_type(np.intp, 1)]


@kernel
def _extent(x: In2, origin: In1) -> tuple[float, float]:
    """The largest entry and the largest length of the rows of ``x - origin``."""
    largest, longest = splat(0), np.float32(0)
    for i in range(len(x)):
        squares = splat(0)
        for k in range(0, x.shape[1], LANES):
            value = load(x, (i, k)) - load(origin, (k,))
            square = value * value
            largest, squares = where(square > largest, square, largest), squares + square
        longest = max(longest, lane_sum(squares))
    return np.sqrt(lane_max(largest)), np.sqrt(longest)


@kernel
def _round(
    x: In2, origin: In1, scale: float, offset: int, row: Out1, pairs: Bytes, norms: Out2
) -> None:
    """Round rows to bytes, plus `offset`. Each pair is written twice, to fill 32 bits.

    `norms` gets each scaled row's length, and that of its rounding error. `row` is scratch.
    """
    half = pairs.shape[1]
    for i in range(len(x)):
        squares = errors = splat(0)
        for k in range(0, x.shape[1], LANES):
            value = (load(x, (i, k)) - load(origin, (k,))) * scale
            whole = value + ROUNDER - ROUNDER
            store(row, (k,), whole + offset)
            squares, errors = squares + value * value, errors + (value - whole) * (value - whole)
        norms[i, 0], norms[i, 1] = np.sqrt(lane_sum(squares)), np.sqrt(lane_sum(errors))
        upper = row[half:]
        for k in range(half):
            pairs[i, k] = (np.int32(row[k]) + (np.int32(upper[k]) << 8)) * 0x10001


_fill_scores = product_of(add_byte_dots)  # its sums may wrap around before they are complete


@inlined
def _decide(x: Array, i: int, words: Array, scores: Array, margin: int) -> int:
    """The nearest of the words whose scores are within the margin of the highest."""
    peaks = load_whole(scores, (0,))
    for j in range(0, len(scores), PANEL):
        higher = shorts_max(load_whole(scores, (j,)), load_whole(scores, (j + LANES,)))
        peaks = shorts_max(peaks, higher)
    floor, nearest, least = max(top_short(peaks) - margin, _LOWEST), 0, np.float32(np.inf)
    for first in range(0, 2 * len(scores), _MASK):
        bits = 0
        for j in range(0, _MASK, 2 * PANEL):
            at = (first + j) // 2
            left, right = load_whole(scores, (at,)), load_whole(scores, (at + LANES,))
            bits |= shorts_above(left, right, floor) << j
        while bits:
            word, squares = first + trailing_zeros(bits), splat(0)
            bits &= bits - 1
            for k in range(0, x.shape[1], LANES):
                gap = load(x, (i, k)) - load(words, (word, k))
                squares += gap * gap
            distance = lane_sum(squares)
            nearest, least = (word if distance < least else nearest), min(distance, least)
    return nearest


@kernel
def _search(
    x: In2,
    pairs: In2,
    margins: In1,
    words: In2,
    panels: In3,
    biases: In1,
    scores: Out2,
    out: Labels,
) -> None:
    """`pairs` has rows of padding for the last block. `scores` is scratch for `ROWS` rows."""
    for start in range(0, len(x), ROWS):
        _fill_scores(pairs[start : start + ROWS], panels, biases, scores)
        for i in range(start, min(start + ROWS, len(x))):
            out[i] = _decide(x, i, words, scores[i - start], int(margins[i]))


class WordSearch:
    """Words (K, d), rounded and laid out for the kernel."""

    is_fast = HAS_BYTE_DOTS  # whether this processor has the instruction

    def __init__(self, words: Array) -> None:
        self._words = np.ascontiguousarray(words, np.float32)
        (count, dims), self._origin = words.shape, self._words.mean(axis=0)
        centred = (self._words - self._origin).astype(float)
        self._squares = np.vecdot(centred, centred)
        self._longest = max(float(self._squares.max()) ** 0.5, 1e-15)
        # The 16 bits of a score are shared about equally between its two factors.
        self._scale = min(127 / max(float(np.abs(centred).max()), 1e-15), 170 / self._longest)
        rounded = np.rint(centred * self._scale)
        self._error = np.linalg.norm(rounded - centred * self._scale, axis=1).max()
        self._length, self._sums = np.linalg.norm(rounded, axis=1).max(), rounded.sum(axis=1)
        padded = np.pad(rounded, [(0, -count % _MASK), (0, dims % 2)])
        pairs = padded.reshape(len(padded) // (2 * PANEL), 2 * PANEL, 2, -1).transpose(0, 3, 1, 2)
        self._largest_pair = max(abs(pairs).sum(axis=3).max(), 1)
        flat = np.ascontiguousarray(pairs, np.int8).reshape(*pairs.shape[:2], -1)
        self._panels = flat.view(np.float32)

    def nearest(self, x: Array) -> Array:
        """The index (m,) of the word nearest to each of (m, d)."""
        x, (count, half, _) = np.ascontiguousarray(x, np.float32), self._panels.shape
        largest, longest = (it + 1e-15 for it in _extent(x, self._origin))
        # The products of a pair must not saturate. The scores, which lie between these two bounds,
        # must fit 16 bits even after rounding.
        offset = int(min(127, 16_383 // self._largest_pair))
        high, low = longest**2 / 2, -longest * self._longest - self._longest**2 / 2
        limit = 65_000 - self._length * x.shape[1] ** 0.5
        span = (high - low) * self._scale + 2 * longest * self._error
        scale = float(np.float32(min(offset / largest, limit / span)))
        unit = scale * self._scale

        pairs, norms = np.zeros((len(x) + ROWS, half), np.uint32), np.empty((len(x), 2), np.float32)
        _round(x, self._origin, scale, offset, np.zeros(2 * half, np.float32), pairs, norms)
        margins = norms @ np.array([2 * self._error, 2 * self._length], np.float32) + 4
        biases = np.full(2 * PANEL * count, _LOWEST, np.int16)  # so that padding never wins
        exact = -unit * (self._squares + high + low) / 2 - offset * self._sums
        biases[: len(exact)] = np.rint(exact).astype(np.int64).astype(np.int16)
        scores, out = np.empty((ROWS, PANEL * count), np.float32), np.empty(len(x), np.intp)
        floats = pairs.view(np.float32)
        _search(x, floats, margins, self._words, self._panels, biases.view(np.float32), scores, out)
        return out
