"""What kernels on different threads need to work together: shared counters, and addresses.

These functions work inside kernels only. An atomic operation also orders memory: a thread that
sees its result sees all that the other thread wrote before it.
"""

import ctypes
import sys

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from skvision.nn._backends.compiled.vectors import Typed, Values


def yield_address() -> int:
    """The address of the system's function that offers this thread's core to other threads."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _entry(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
) -> ir.Value:
    """The address of ``counters[index]``, which are the first two arguments."""
    counters = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(counters.data, [values[1]])


@intrinsic
def atomic_read(_: object, counters: types.Array, index: types.Integer) -> Typed:
    """``counters[index]``, read from memory each time."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.load_atomic(_entry(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, types.intp), emit


@intrinsic
def atomic_add(_: object, counters: types.Array, index: types.Integer, n: types.Integer) -> Typed:
    """``counters[index] += n``."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        entry = _entry(context, builder, signature, values)
        return builder.atomic_rmw("add", entry, values[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), emit


@intrinsic
def count_down(_: object, counters: types.Array, index: types.Integer, old: types.Integer) -> Typed:
    """Subtract one from ``counters[index]`` if it still equals `old`. Return whether it did."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        entry, old = _entry(context, builder, signature, values), values[2]
        outcome = builder.cmpxchg(entry, old, builder.sub(old, old.type(1)), "seq_cst", "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.intp, types.int64), emit


@intrinsic
def array_at(_: object, address: types.Integer, shape: types.BaseTuple) -> Typed:
    """The C-contiguous float32 at an address, as an array. Its owner must keep it alive."""
    kind = types.Array(types.float32, len(shape), "C")

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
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


@intrinsic
def call(_: object, address: types.Integer) -> Typed:
    """Call the C function at an address. It takes no arguments, and returns an int."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [])

    return types.int32(types.int64), emit
