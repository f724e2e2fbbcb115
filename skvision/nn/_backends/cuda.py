"""The kernels on an NVIDIA GPU, through CuPy. The per-channel ones are those of `channels`.

A convolution is im2col and one matrix product, which in float32 runs on the tensor cores (TF32,
as PyTorch's convolutions do).
"""

import math
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import ParamSpec, TypeAlias, TypeVar

import cupy
import numpy as np
from cupy.cuda import cublas, runtime

from skvision._runtime.types import Shape
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context

P = ParamSpec("P")
R = TypeVar("R")
DeviceArray: TypeAlias = cupy.ndarray
Unrolled: TypeAlias = tuple[DeviceArray, Shape]  # the matrix of windows, and the input's shape
# The input's shape, and the kernel's arguments.
PoolingLaunch: TypeAlias = tuple[Shape, tuple[DeviceArray, np.uint32, np.uint32]]

_THREADS = 256
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


_hashed = cupy.ElementwiseKernel(
    "uint64 seed",
    "float32 u",
    """unsigned long long z = seed + (i + 1) * 0x9E3779B97F4A7C15ULL;  // SplitMix64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    u = (z >> 40) / 16777216.0f""",
    "skvision_uniform",
)


def uniform(shape: Shape, rng: np.random.Generator) -> DeviceArray:
    """Draw float32 from [0, 1)."""
    return _hashed(np.uint64(rng.integers(2**63)), cupy.empty(shape, np.float32))


def _lanes(x: DeviceArray) -> int:
    lanes = 16 // x.itemsize
    return lanes if x.shape[-1] % lanes == 0 else 1


@cache
def _module(
    itemsize: int, lanes: int, channels: int, size: Shape, window: Window | None
) -> Callable[[str], cupy.RawKernel]:
    """Compile `cuda.cu` for one layer: with constants, the index arithmetic is cheap."""
    macros = {
        "T": "float" if itemsize == 4 else "double",
        "LANES": lanes,
        "GROUPS": channels // lanes,
    }
    if window is not None:
        macros["WINDOW"] = 1
        for letter, values in zip("IOKSP", (size, window.output(size), *window[:3]), strict=True):
            padded = (int(letter != "P"),) * (3 - len(values)) + values
            macros |= {f"{letter}{axis}": value for axis, value in enumerate(padded)}
    header = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    source = files(__package__).joinpath("cuda.cu").read_text()
    return cache(cupy.RawModule(code=header + source).get_function)


def _kernel(name: str, x: DeviceArray, window: Window | None = None) -> cupy.RawKernel:
    return _module(x.itemsize, _lanes(x), x.shape[-1], x.shape[:-2] if window else (), window)(name)


def _launch(kernel: cupy.RawKernel, count: int, *arguments: DeviceArray | np.generic) -> None:
    kernel((math.ceil(count / _THREADS),), (_THREADS,), arguments)


def matmul(a: DeviceArray, b: DeviceArray, out: DeviceArray) -> DeviceArray:
    """Write the product of two matrices, each contiguous or a transpose of one, to `out`."""
    if a.dtype != np.float32:
        return cupy.matmul(a, b, out=out)
    # cuBLAS is column-major, so it is asked for out^T = b^T a^T.
    turn_a, turn_b = not a.flags.c_contiguous, not b.flags.c_contiguous
    (rows, inner), columns, single = a.shape, b.shape[1], runtime.CUDA_R_32F
    cublas.gemmEx(
        cupy.cuda.device.get_cublas_handle(),
        *(int(turn_b), int(turn_a), columns, rows, inner, _ONE.ctypes.data),
        *(b.data.ptr, single, inner if turn_b else columns),
        *(a.data.ptr, single, rows if turn_a else inner),
        *(_ZERO.ctypes.data, out.data.ptr, single, columns),
        *(cublas.CUBLAS_COMPUTE_32F_FAST_TF32, cublas.CUBLAS_GEMM_DEFAULT),
    )
    return out


def convolve(
    x: DeviceArray, weight: DeviceArray, bias: DeviceArray | None, window: Window
) -> tuple[DeviceArray, Unrolled]:
    """Correlate x (*spatial, N, C) with weights (*kernel, C, K); also return a cache."""
    flat = weight.reshape(-1, weight.shape[-1])
    places = (*window.output(x.shape[:-2]), x.shape[-2])
    matrix = cupy.empty((math.prod(places), len(flat)), x.dtype)
    _launch(
        _kernel("unroll", x, window), matrix.size // _lanes(x), x, matrix, np.uint32(places[-1])
    )
    y = matmul(matrix, flat, cupy.empty((len(matrix), flat.shape[1]), x.dtype))
    if bias is not None:
        y += bias
    return y.reshape(*places, -1), (matrix, x.shape)


def convolve_backward(
    grad: DeviceArray, cache: Unrolled, weight: DeviceArray, window: Window, context: Context
) -> tuple[DeviceArray | None, DeviceArray]:
    """Return the gradients of the input and of the weights."""
    (matrix, shape), flat = cache, weight.reshape(-1, weight.shape[-1])
    rows = grad.reshape(len(matrix), -1)
    grad_weight = matmul(matrix.T, rows, cupy.empty_like(flat)).reshape(weight.shape)
    if not context.needs_input_grad:
        return None, grad_weight
    shares, grad_x = matmul(rows, flat.T, cupy.empty_like(matrix)), cupy.empty(shape, grad.dtype)
    count = grad_x.size // _lanes(grad_x)
    _launch(_kernel("fold", grad_x, window), count, shares, grad_x, np.uint32(shape[-2]))
    return grad_x, grad_weight


def pool(x: DeviceArray, window: Window, maximum: bool) -> tuple[DeviceArray, PoolingLaunch]:
    """Return the maximum or the sum of each window, and what `pool_backward` needs."""
    y = cupy.empty(window.output(x.shape[:-2]) + x.shape[-2:], x.dtype)
    settings = cupy.empty(y.shape, np.int32), np.uint32(x.shape[-2]), np.uint32(maximum)
    _launch(_kernel("pool", x, window), y.size // _lanes(x), x, y, *settings)
    return y, (x.shape, settings)


def pool_backward(grad: DeviceArray, cache: PoolingLaunch, window: Window) -> DeviceArray:
    """Send each gradient to the entry that won, or for a sum to all entries."""
    grad_x = cupy.empty(cache[0], grad.dtype)
    _launch(_kernel("unpool", grad_x, window), grad_x.size // _lanes(grad), grad, grad_x, *cache[1])
    return grad_x


def channel_moments(a: DeviceArray, b: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Sum `a` and ``a * b`` over all but the channels, in float64: (2, C)."""
    channels, lanes = a.shape[-1], _lanes(a)
    unit = math.lcm(channels // lanes, _THREADS)
    threads = unit * max(1, min(2**16, a.size // lanes // 8) // unit)
    sums, totals = cupy.empty(2 * threads * lanes), cupy.empty((2, channels))
    _launch(_kernel("moments", a), threads, a, b, sums, np.uint64(a.size // lanes))
    rows = np.uint32(threads * lanes // channels)
    _launch(_kernel("total", a), totals.size * _THREADS, sums, totals, rows)
    return totals[0], totals[1]


def channel_sum(x: DeviceArray) -> DeviceArray:
    """Sum (..., C) to (C,)."""
    return channel_moments(x, x)[0].astype(x.dtype)


_from_sums = cupy.ElementwiseKernel(
    "float64 sum, float64 squares, float64 count",
    "float64 mean, float64 var",
    "mean = sum / count; var = max(squares / count - mean * mean, 0.0)",
    "skvision_from_sums",
)


def mean_and_variance(x: DeviceArray) -> tuple[DeviceArray, float, DeviceArray, DeviceArray]:
    """As on the CPU. The sums are in float64, so the offset is always zero."""
    mean, var = _from_sums(*channel_moments(x, x), x.size // x.shape[-1])
    return x, 0.0, mean, var


def _affine(
    x: DeviceArray, scale: DeviceArray, shift: DeviceArray, y: DeviceArray, add: bool
) -> DeviceArray:
    vectors = (cupy.ascontiguousarray(vector, float) for vector in (scale, shift))
    count = x.size // _lanes(x)
    _launch(_kernel("affine", x), count, x, *vectors, y, np.uint64(count), np.uint32(add))
    return y


def affine(x: DeviceArray, scale: DeviceArray, shift: DeviceArray, context: Context) -> DeviceArray:
    """Return ``x * scale + shift``."""
    return _affine(x, scale, shift, cupy.empty_like(x), False)


def multiply(x: DeviceArray, scale: DeviceArray, context: Context) -> DeviceArray:
    """Return ``x * scale``."""
    return affine(x, scale, cupy.zeros(len(scale)), context)


def add_affine(
    total: DeviceArray, x: DeviceArray, scale: DeviceArray, shift: DeviceArray, context: Context
) -> None:
    """Add ``x * scale + shift`` to `total`."""
    _affine(x, scale, shift, total, True)


def _gate(x: DeviceArray, gate: DeviceArray, out: DeviceArray) -> DeviceArray:
    count = x.size // _lanes(x)
    _launch(_kernel("gate", x), count, x, gate, out, np.uint64(count))
    return out


def relu(x: DeviceArray, out: DeviceArray) -> DeviceArray:
    """Write ``max(x, 0)`` to `out`, which may be `x`."""
    return _gate(x, x, out)


def relu_backward(grad: DeviceArray, y: DeviceArray, context: Context) -> DeviceArray:
    """Return the gradient where the output was positive, and zero elsewhere."""
    return _gate(grad, y, cupy.empty_like(grad))


@cache
def fused(function: Callable[P, R]) -> Callable[P, R]:
    """Compile elementwise arithmetic into one kernel: on small arrays, launches cost the most."""
    return cupy.fuse(function)


sgd = cupy.ElementwiseKernel(
    "T grad, T rate, T decay, T momentum, bool nesterov",
    "T weight, T velocity",
    """T g = grad + decay * weight;
    velocity = momentum * velocity + g;
    weight -= rate * (nesterov ? g + momentum * velocity : velocity)""",
    "skvision_sgd",
)
adam = cupy.ElementwiseKernel(
    "T grad, T rate, T decay, T beta_1, T beta_2, T epsilon",
    "T weight, T first, T second",
    """T g = grad + decay * weight;
    first = beta_1 * first + g;
    second = beta_2 * second + g * g;
    weight -= rate * first / (sqrt(second) + epsilon)""",
    "skvision_adam",
)
