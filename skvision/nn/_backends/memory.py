"""Recycled scratch memory. Fresh pages from the system cost more than the sums done in them."""

import math
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from skvision._runtime.types import Array, Shape

_ALIGNMENT = 64  # one cache line, one AVX-512 vector


class Pool:
    """Lends arrays to one thread. Their memory is free again when no view of them is left."""

    def __init__(self) -> None:
        self._blocks: dict[int, list[list[Any]]] = defaultdict(list)  # size: [memory, loan]

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        """Like `numpy.empty`."""
        count = math.prod(shape)
        size = count * np.dtype(dtype).itemsize
        if size < 2**12:
            return np.empty(shape, dtype)
        grain = 1 << (size.bit_length() - 2)  # two sizes an octave, so that blocks get reused
        size = math.ceil(size / grain) * grain
        for block in self._blocks[size]:
            if block[1]() is None:
                break
        else:
            raw = np.empty(size + _ALIGNMENT, np.uint8)
            block = [raw[-raw.ctypes.data % _ALIGNMENT :].data, None]
            self._blocks[size].append(block)
        loan = np.frombuffer(block[0], dtype, count)  # every view keeps this array alive
        block[1] = weakref.ref(loan)
        return loan.reshape(shape)
