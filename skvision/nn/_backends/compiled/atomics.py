"""What kernels on different threads need to work together: shared counters, and addresses.

An atomic operation also orders memory: a thread that sees its result also sees everything that the
other thread wrote before it.
"""

import ctypes
import sys

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from skvision.nn._backends.compiled.intrinsics import (
    INT,
    Builder,
    Emit,
    Memory,
    Value,
    Values,
    operation,
)


def yield_address() -> int:
    """The address of the system's function that yields this thread's core to other threads."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@operation(types.int64, broadcast=False)
def atomic_read(builder: Builder, counters: Memory, index: Value) -> Value:
    """``counters[index]``, read from memory each time."""
    return builder.load_atomic(builder.gep(counters.array.data, [index]), "acquire", 8)


@operation(types.int64, broadcast=False)
def atomic_add(builder: Builder, counters: Memory, index: Value, n: Value) -> Value:
    """``counters[index] += n``."""
    return builder.atomic_rmw("add", builder.gep(counters.array.data, [index]), n, "seq_cst")


@operation(types.boolean, broadcast=False)
def count_down(builder: Builder, counters: Memory, index: Value, old: Value) -> Value:
    """Subtract one from ``counters[index]`` if it still equals `old`. Return whether it did."""
    entry, new = builder.gep(counters.array.data, [index]), builder.sub(old, old.type(1))
    return builder.extract_value(builder.cmpxchg(entry, old, new, "seq_cst", "seq_cst"), 1)


@intrinsic
def array_at(_: object, address: types.Integer, shape: types.BaseTuple) -> tuple[Signature, Emit]:
    """The C-contiguous float32 at an address, as an array. Its owner must keep it alive."""
    kind = types.Array(types.float32, len(shape), "C")

    def emit(context: BaseContext, builder: Builder, signature: Signature, values: Values) -> Value:
        array, itemsize = context.make_array(kind)(context, builder), values[0].type(4)
        sizes, strides = cgutils.unpack_tuple(builder, values[1]), [itemsize]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(
            array, data=data, shape=sizes, strides=strides, itemsize=itemsize, meminfo=None
        )
        return array._getvalue()

    return kind(types.intp, types.UniTuple(types.intp, len(shape))), emit


@operation(types.int32, broadcast=False)
def call(builder: Builder, address: Value) -> Value:
    """Call the C function at an address. It takes no arguments, and returns an int."""
    return builder.call(builder.inttoptr(address, ir.FunctionType(INT, []).as_pointer()), [])
