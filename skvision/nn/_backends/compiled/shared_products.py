"""`SharedProducts` on helper threads that wait inside a kernel, and so never need the GIL.

A step of an MLP takes a few milliseconds and has several large products, so waking a sleeping
thread for each would cost much of the gain. Here the caller describes a product in an array, the
`board`, and sets a counter to its number of tiles. Every thread, the caller too, takes tiles until
none is left. A tile's sums are the same whichever thread takes it. The last update of a step goes
on in the background, while the caller fetches the next batch.

The caller never waits for a helper to arrive, only for tiles that were begun, and a waiting thread
yields its core to others. So on a busy machine a fit runs about as fast as on one thread.
"""

from concurrent.futures import Future
from typing import Annotated, TypeAlias, final

import numpy as np

from skvision._runtime.parallel.pool import ThreadPool
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Shape
from skvision.nn._backends.compiled import optimizers
from skvision.nn._backends.compiled.atomics import (
    array_at,
    atomic_add,
    atomic_read,
    call,
    count_down,
    yield_address,
)
from skvision.nn._backends.compiled.jit import In1, In2, Out2, Pair, array_type, inlined, kernel
from skvision.nn._backends.compiled.products import NO_BIAS, PANEL, multiply
from skvision.nn._backends.compiled.vectors import (
    LANES,
    load,
    load_whole,
    prefetch,
    store,
    store_whole,
)
from skvision.nn._backends.protocol import Backend
from skvision.nn._backends.shared_products import Product, SharedProducts
from skvision.nn._optimizers import Update

Board: TypeAlias = Annotated[Array, array_type(np.int64, 1)]
Tables: TypeAlias = Annotated[Array, array_type(np.uintp, 2)]

# The entries of the board. First come those that threads watch, a cache line apart.
_UNTAKEN, _UNFINISHED, _STOP, _YIELD = 0, 16, 32, 33
# Then the product: its shape and that of its tiles, each as (height, width, depth);
_SHAPE, _TILE = 34, 37
# the addresses of the factors, the output or the weights, and any bias or moments;
_LEFT, _RIGHT, _OUT, _BIAS, _MOMENTS = range(40, 45)
# whether each factor lies there transposed, whether there is a bias, and the number of moments.
_LEFT_IS_TRANSPOSED, _RIGHT_IS_TRANSPOSED, _HAS_BIAS, _N_MOMENTS = range(45, 49)

# A tile's sums, and what it needs of both factors, fit a core's own cache. The optimizer is faster
# on long rows, so its tiles are wide.
_OUTPUT_TILE, _WEIGHT_TILE = (130, 64, 256), (80, 512, 128)
_LARGEST_PART, _LONGEST_TABLE = 512 * 128, 256
_ROWS_AHEAD = 8  # a factor's rows lie too far apart for the processor to fetch them in time
_NO_MOMENTS = np.zeros((0, 0), np.float32)
_MAX_SPINS = 10_000  # how often an idle helper yields its core before it goes to sleep


@inlined
def _pack_right(board: Array, k: int, j: int, width: int, panels: Array) -> None:
    """Pack the right factor from row k and column j on."""
    depth = panels.shape[1]
    if board[_RIGHT_IS_TRANSPOSED]:
        b = array_at(board[_RIGHT], (board[_SHAPE + 1], board[_SHAPE + 2]))
        for panel in range(len(panels)):
            for column in range(PANEL):
                source = b[j + min(panel * PANEL + column, width - 1), k : k + depth]
                target = panels[panel, :, column]
                for row in range(len(source)):
                    target[row] = source[row]
    else:
        b = array_at(board[_RIGHT], (board[_SHAPE + 2], board[_SHAPE + 1]))
        whole = width // PANEL
        for row in range(depth):
            for panel in range(whole):
                column = j + panel * PANEL
                prefetch(b, (k + row + _ROWS_AHEAD, column))
                store_whole(panels, (panel, row, 0), load_whole(b, (k + row, column)))
                store_whole(panels, (panel, row, LANES), load_whole(b, (k + row, column + LANES)))
            for lane in range(0, width % PANEL, LANES):
                store_whole(
                    panels, (whole, row, lane), load(b, (k + row, j + whole * PANEL + lane))
                )


@inlined
def _locate_left(board: Array, i: int, k: int, rows: Array, columns: Array, spare: Array) -> bool:
    """Fill in the left factor's offsets from row i and column k on. Return whether it was copied.

    A transposed factor is copied to `spare`, because its columns lie too far apart for the cache.
    """
    height, depth = board[_SHAPE], board[_SHAPE + 2]
    if board[_LEFT_IS_TRANSPOSED]:
        a, stride = array_at(board[_LEFT], (depth, height)), -(-len(rows) // LANES) * LANES
        for column in range(len(columns)):
            columns[column] = column * stride
            for row in range(0, len(rows), LANES):
                prefetch(a, (k + column + _ROWS_AHEAD, i + row))
                store_whole(spare, (column * stride + row,), load(a, (k + column, i + row)))
        for row in range(len(rows)):
            rows[row] = row
        return True
    for row in range(len(rows)):
        rows[row] = (i + row) * depth
    for column in range(len(columns)):
        columns[column] = k + column
    return False


@inlined
def _deliver(board: Array, settings: Array, sums: Array, i: int, j: int) -> None:
    """Write a tile's sums to the output, or give them to the optimizer as a gradient."""
    height, width, stop = board[_SHAPE], board[_SHAPE + 1], j + sums.shape[1]
    out, bias = array_at(board[_OUT], (height, width)), array_at(board[_BIAS], (1, width))
    moments = array_at(board[_MOMENTS], (board[_N_MOMENTS] * height, width))
    for row in range(len(sums)):
        if len(moments):
            first, last = moments[i + row, j:stop], moments[i + row - height, j:stop]
            optimizers.step(out[i + row, j:stop], sums[row], first, last, settings)
        else:
            for column in range(0, sums.shape[1], LANES):
                values = load(sums, (row, column))
                if board[_HAS_BIAS]:
                    values += load(bias, (0, j + column))
                store(out, (i + row, j + column), values)


@inlined
def _compute_tile(board: Array, settings: Array, scratch: Array, tables: Array, tile: int) -> None:
    across = -(-board[_SHAPE + 1] // board[_TILE + 1])
    i, j = tile // across * board[_TILE], tile % across * board[_TILE + 1]
    height = min(board[_TILE], board[_SHAPE] - i)
    width = min(board[_TILE + 1], board[_SHAPE + 1] - j)
    sums = array_at(scratch[0].ctypes.data, (height, width))
    for k in range(0, board[_SHAPE + 2], board[_TILE + 2]):
        depth = min(board[_TILE + 2], board[_SHAPE + 2] - k)
        panels = array_at(scratch[1].ctypes.data, (-(-width // PANEL), depth, PANEL))
        _pack_right(board, k, j, width, panels)
        rows, columns = tables[0, :height], tables[1, :depth]
        a = array_at(board[_LEFT], (board[_SHAPE] * board[_SHAPE + 2],))
        if _locate_left(board, i, k, rows, columns, scratch[2]):
            a = scratch[2]
        multiply(a, rows, columns, panels, sums if k else sums[:0], sums)
    _deliver(board, settings, sums, i, j)


@kernel
def _offer(
    board: Board, left: In2, right: In2, transposed: Pair, out: Out2, bias: In2, moments: Out2
) -> int:
    """Describe a product on the board, and let threads take its tiles. Return their number.

    The factors are given as they lie in memory. The bias and the moments may be empty.
    """
    height, width = out.shape
    tile = _WEIGHT_TILE if len(moments) else _OUTPUT_TILE
    for axis, length in enumerate((height, width, left.size // height)):
        board[_SHAPE + axis], board[_TILE + axis] = length, tile[axis]
    board[_LEFT], board[_RIGHT], board[_OUT] = left.ctypes.data, right.ctypes.data, out.ctypes.data
    board[_BIAS], board[_MOMENTS] = bias.ctypes.data, moments.ctypes.data
    board[_LEFT_IS_TRANSPOSED], board[_RIGHT_IS_TRANSPOSED] = transposed
    board[_HAS_BIAS], board[_N_MOMENTS] = len(bias), len(moments)
    tiles: int = -(-height // tile[0]) * -(-width // tile[1])
    atomic_add(board, _UNFINISHED, tiles)
    atomic_add(board, _UNTAKEN, tiles)
    return tiles


@kernel
def _work(board: Board, settings: In1, scratch: Out2, tables: Tables, is_helper: int) -> None:
    """Compute tiles until the product is finished. A helper then waits for further products."""
    idle = 0
    while idle < _MAX_SPINS if is_helper else atomic_read(board, _UNFINISHED):
        untaken = atomic_read(board, _UNTAKEN)
        if untaken == 0:
            idle = _MAX_SPINS if atomic_read(board, _STOP) else idle + 1
            call(board[_YIELD])
        elif count_down(board, _UNTAKEN, untaken):
            # The product is read only now: it cannot change until this tile is finished.
            _compute_tile(board, settings, scratch, tables, untaken - 1)
            atomic_add(board, _UNFINISHED, -1)
            idle = 0


def _is_contiguous(array: Array, shape: Shape) -> bool:
    """Whether the kernel, which checks nothing, may assume float32 of this shape in C order."""
    return array.dtype == np.float32 and array.shape == shape and array.flags.c_contiguous


def _are_factors(a: Array, b: Array) -> bool:
    is_whole = all(it.dtype == np.float32 and it.flags.forc for it in (a, b))
    return is_whole and a.shape[1] == len(b)


@final
class CompiledProducts(SharedProducts):
    """Computes products of float32 in a kernel, and all others with NumPy."""

    def __init__(self, backend: Backend, team: Team) -> None:
        super().__init__(backend, team)
        self._board = np.zeros(_N_MOMENTS + 1, np.int64)
        self._board[_YIELD] = yield_address()
        self._settings = np.zeros(optimizers.N_SETTINGS, np.float32)
        self._workspace = self._new_workspace()
        self._pool: ThreadPool | None = None
        self._helpers: list[Future[None]] = []
        self._in_use: tuple[Array, ...] = ()  # what the board's addresses point into

    def multiply(self, a: Array, b: Array, bias: Array | None) -> Array:
        self.finish()
        if not _are_factors(a, b) or not (bias is None or _is_contiguous(bias, b.shape[1:])):
            return super().multiply(a, b, bias)
        out = self.backend.empty((len(a), b.shape[1]), np.float32)
        self._start(a, b, out, NO_BIAS if bias is None else bias[None], _NO_MOMENTS)
        self.finish()
        return out

    def update(self, update: Update, weight: Array, grad: Product, moments: Array) -> None:
        self.finish()
        a, b = grad.inputs.T, grad.grads
        fits = _are_factors(a, b) and _is_contiguous(weight, (len(a), b.shape[1]))
        if fits and _is_contiguous(moments, (update.optimizer.n_moments, weight.size)):
            self._settings[:] = optimizers.settings_of(update)
            self._start(a, b, weight, NO_BIAS, moments)
        else:
            super().update(update, weight, grad, moments)

    def finish(self) -> None:
        if self._in_use:
            _work(self._board, self._settings, *self._workspace, False)
            self._in_use = ()

    def release_threads(self) -> None:
        try:
            self.finish()
        finally:
            self._board[_STOP] = 1
            if self._pool is not None:
                self._pool.shutdown()
            self._board[_STOP], self._pool, self._helpers = 0, None, []

    def _new_workspace(self) -> tuple[Array, Array]:
        """One thread's scratch for a tile's sums and two factors, and for two tables of offsets."""
        scratch = self.backend.empty((3, _LARGEST_PART), np.float32)
        return scratch, np.empty((2, _LONGEST_TABLE), np.uintp)

    def _help(self) -> None:
        _work(self._board, self._settings, *self._new_workspace(), True)

    def _start(self, a: Array, b: Array, out: Array, bias: Array, moments: Array) -> None:
        """Offer the tiles of ``a @ b``, and wake any helpers that are missing."""
        self._in_use = a, b, out, bias, moments
        left, right = (it if it.flags.c_contiguous else it.T for it in (a, b))
        transposed = int(left is not a), int(right is not b)
        tiles = _offer(self._board, left, right, transposed, out, bias, moments)
        self._helpers = [helper for helper in self._helpers if not helper.done()]
        threads = self.team.size
        while len(self._helpers) < min(threads, tiles) - 1:
            self._pool = self._pool or ThreadPool(threads - 1)
            self._helpers.append(self._pool.submit(self._help))
