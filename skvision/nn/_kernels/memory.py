"""Recycled scratch memory. Fresh pages from the system cost more than the sums done in them."""

import math
import weakref
from collections import defaultdict
from typing import Any

import numpy as np

from skvision._runtime.types import Array, Shape

_ALIGNMENT = 64  # one cache line, one AVX-512 vector


class Pool:
    """Lends arrays, and takes their memory back when the last view of them is dropped."""

    def __init__(self) -> None:
        self._free: dict[int, list[memoryview]] = defaultdict(list)

    def empty(self, shape: Shape, dtype: Any) -> Array:
        """Like `numpy.empty`."""
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if size < 2**15:
            return np.empty(shape, dtype)
        grain = 1 << (size.bit_length() - 2)  # two sizes an octave, so that blocks get reused
        size = -(-size // grain) * grain
        free = self._free[size]
        if free:
            block = free.pop()  # the most recently used is the likeliest to be in cache
        else:
            raw = np.empty(size + _ALIGNMENT, np.uint8)
            block = raw[-raw.ctypes.data % _ALIGNMENT :].data
        loan = np.frombuffer(block, dtype, count)  # every view keeps this array alive
        weakref.finalize(loan, free.append, block).atexit = False
        return loan.reshape(shape)
