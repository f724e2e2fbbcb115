"""Dense layers in 8 bits, for prediction. This is the reference for the compiled version.

Weights have a scale for each output. Inputs get one at run time, for each `GROUP` channels of
each row, so that a huge channel coarsens only its neighbours, and no row depends on another.
"""

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._trees import Arrays

LARGEST = np.float32(127)
GROUP = 128  # a sum of this many products is below 2**24, so float32 holds it exactly
MIN_PEAK = np.float32(1e-20)  # avoids a division by zero


def _rounded(values: Array, axis: int) -> tuple[Array, Array]:
    """Round to -127..127, as floats. Also return the scales, which are shared along an axis."""
    peaks = np.maximum(abs(values).max(axis=axis, keepdims=True), MIN_PEAK)
    return np.rint(values * (LARGEST / peaks)), peaks / LARGEST


def in_8_bits(params: Arrays) -> Arrays:
    """Replace the "weight" of each dense layer in a tree by "integers" and their "scales"."""
    if "weight" not in params:
        return {key: in_8_bits(it) if isinstance(it, dict) else it for key, it in params.items()}
    integers, scales = _rounded(params["weight"], axis=0)
    return {"integers": integers.astype(np.int8), "scales": scales[0], "bias": params["bias"]}


def dense(rows: Array, integers: Array, scales: Array, bias: Array) -> Array:
    """``rows @ (integers * scales) + bias`` for rounded rows: the same bits under any BLAS."""
    total = np.zeros_like(rows, shape=(len(rows), len(scales)))
    part = np.empty_like(total)
    for start in range(0, len(integers), GROUP):
        rounded, row_scales = _rounded(rows[:, start : start + GROUP], axis=1)
        np.matmul(rounded, integers[start : start + GROUP].astype(rows.dtype), out=part)
        part *= row_scales
        total += part
    total *= scales
    total += bias
    return total
