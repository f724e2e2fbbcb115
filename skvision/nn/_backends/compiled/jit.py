"""Marking functions for Numba. Nothing is compiled until `cache.load_kernels` asks."""

import inspect
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, TypeAlias, TypeVar, cast, get_args

import numba
from numba import types
from numba.core.codegen import get_host_cpu_features
from numba.core.dispatcher import Dispatcher

from skvision._runtime.types import Array

F = TypeVar("F", bound=Callable[..., object])


def cpu_features() -> list[str]:
    """What Numba compiles for, such as "+avx". On some processors it leaves AVX unused."""
    named = numba.config.CPU_FEATURES
    return str(get_host_cpu_features() if named is None else named).split(",")


def _floats(axes: int, readonly: bool) -> types.Array:
    return types.Array(types.float32, axes, "C", readonly=readonly)


# C-contiguous float32 with so many axes, which a kernel reads (In) or also writes (Out).
In1: TypeAlias = Annotated[Array, _floats(1, True)]
In2: TypeAlias = Annotated[Array, _floats(2, True)]
In3: TypeAlias = Annotated[Array, _floats(3, True)]
In4: TypeAlias = Annotated[Array, _floats(4, True)]
Out1: TypeAlias = Annotated[Array, _floats(1, False)]
Out2: TypeAlias = Annotated[Array, _floats(2, False)]
Out3: TypeAlias = Annotated[Array, _floats(3, False)]
Totals: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "C")]
# Unsigned, so that Numba need not look out for indices that count from the end.
Offsets: TypeAlias = Annotated[Array, types.Array(types.uintp, 1, "C", readonly=True)]
Pair: TypeAlias = Annotated[tuple[int, ...], types.UniTuple(types.intp, 2)]

_SCALARS = {int: types.intp, float: types.float32}
# Kernels allocate nothing, so they can do without Numba's reference counts, which are slow.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class Kernel(NamedTuple):
    """A function that Python calls, and the one set of types that it is compiled for."""

    dispatcher: Dispatcher
    signature: tuple[types.Type, ...]


# A job compiles and loads only its own group. Those of the features are in the package `features`.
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
