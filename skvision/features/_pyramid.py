"""The spatial pyramid (Lazebnik, Schmid and Ponce, 2006): level l cuts an image 2^l by 2^l."""

from collections.abc import Callable

import numpy as np

from skvision._runtime.types import Array, Shape


def finest_cells(positions: Array | None, count: int, levels: int) -> Array:
    """The cell of the finest level, counted row by row, that holds each of `count` positions."""
    if positions is None or not levels:
        return np.zeros(count, np.intp)
    side = 2**levels
    rows, columns = np.minimum(positions * side, side - 1).astype(np.intp).T
    return rows * side + columns


def bin_numbers(cells: Array, words: Array, shape: Shape) -> Array:
    """For cells (m,) and words (n, m), each descriptor's flat index into (n, cells, words)."""
    images = np.arange(len(words))[:, None]
    return np.ravel_multi_index((images, cells, words), shape).ravel()


def all_levels(finest: Array, levels: int, merge: Callable[..., Array] = np.sum) -> Array:
    """Prepend the coarser levels to the finest level (n, 4^levels, ...)."""
    count, rest = len(finest), finest.shape[2:]
    parts = [finest]
    for level in reversed(range(levels)):
        quads = parts[0].reshape(count, 2**level, 2, 2**level, 2, *rest)
        parts.insert(0, merge(quads, axis=(2, 4)).reshape(count, -1, *rest))
    return np.concatenate(parts, axis=1)


def cell_weights(levels: int) -> Array:
    """Finer cells count more: for two levels 1/4, 1/4 and 1/2."""
    weights = [0.5 ** (levels - max(level - 1, 0)) for level in range(levels + 1)]
    return np.repeat(np.array(weights, np.float32), 4 ** np.arange(levels + 1))


def cell_names(levels: int) -> list[str]:
    """A name for each cell of all levels."""
    return [f"level{level}_cell{cell}" for level in range(levels + 1) for cell in range(4**level)]
