"""Decorators for Numba. Nothing is compiled until `cache.load_kernels` is called."""

import inspect
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, TypeAlias, TypeVar, cast, get_args

import numba
import numpy as np
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.core.dispatcher import Dispatcher
from numpy.typing import DTypeLike

from skvision._runtime.types import Array

F = TypeVar("F", bound=Callable[..., object])


def cpu_features() -> list[str]:
    """What Numba compiles for, such as "+avx". On some processors it leaves AVX unused."""
    named = numba.config.CPU_FEATURES
    return str(get_host_cpu_features() if named is None else named).split(",")


def array_type(dtype: DTypeLike, axes: int, readonly: bool = False) -> types.Array:
    """Numba's type for a C-contiguous array."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), axes, "C", readonly=readonly)


# Arrays of float32 with this number of axes, which a kernel reads (In) or also writes (Out).
In1: TypeAlias = Annotated[Array, array_type(np.float32, 1, readonly=True)]
In2: TypeAlias = Annotated[Array, array_type(np.float32, 2, readonly=True)]
In3: TypeAlias = Annotated[Array, array_type(np.float32, 3, readonly=True)]
In4: TypeAlias = Annotated[Array, array_type(np.float32, 4, readonly=True)]
Out1: TypeAlias = Annotated[Array, array_type(np.float32, 1)]
Out2: TypeAlias = Annotated[Array, array_type(np.float32, 2)]
Out3: TypeAlias = Annotated[Array, array_type(np.float32, 3)]
Totals: TypeAlias = Annotated[Array, array_type(np.float64, 2)]
# Unsigned, so that Numba need not check for negative indices.
Offsets: TypeAlias = Annotated[Array, array_type(np.uintp, 1, readonly=True)]
Pair: TypeAlias = Annotated[tuple[int, ...], types.UniTuple(types.intp, 2)]

_SCALARS = {int: types.intp, float: types.float32}
# Kernels allocate nothing, so they can do without Numba's reference counts, which are slow.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class Kernel(NamedTuple):
    """A function that Python calls, and the one set of types that it is compiled for."""

    dispatcher: Dispatcher
    signature: tuple[types.Type, ...]


# Each group of kernels is compiled and loaded separately. The second is the package `features`.
Group: TypeAlias = Literal["networks", "features"]
KERNELS: dict[Group, list[Kernel]] = {"networks": [], "features": []}


def kernel(function: F) -> F:
    """Mark a function that runs without the GIL. Its annotations are its signature."""
    annotations = inspect.get_annotations(function, eval_str=True)
    hints = [hint for name, hint in annotations.items() if name != "return"]
    signature = tuple(_SCALARS.get(hint) or get_args(hint)[1] for hint in hints)
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
    group: Group = "features" if ".features." in function.__module__ else "networks"
    KERNELS[group].append(Kernel(dispatcher, signature))
    return cast(F, dispatcher)


def inlined(function: F) -> F:
    """Mark a function that only kernels call, and that is compiled into them."""
    return cast(F, numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS))
