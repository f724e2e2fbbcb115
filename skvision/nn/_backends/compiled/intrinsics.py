"""Teaching Numba a vector type, and operations that are written in LLVM, the language beneath it.

`vectors`, `integer_vectors` and `atomics` define such operations. They work inside kernels only.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.extending import _Intrinsic
from numba.core.typing import Signature
from numba.extending import intrinsic, models, register_model

from skvision.nn._backends.compiled.jit import cpu_features

LANES = 16 if "+avx512f" in cpu_features() else 8 if "+avx" in cpu_features() else 4

Builder: TypeAlias = ir.IRBuilder
Value: TypeAlias = ir.Value
Values: TypeAlias = Sequence[Value]
Emit: TypeAlias = Callable[[BaseContext, Builder, Signature, Values], Value]

INT = ir.IntType(32)
INTEGERS, FLOATS = ir.VectorType(INT, LANES), ir.VectorType(ir.FloatType(), LANES)


class VectorType(types.Type):
    """Numba's type for a vector register."""

    def __init__(self, name: str, llvm: ir.Type) -> None:
        self.llvm = llvm
        super().__init__(name)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


VECTOR = VectorType("vector", FLOATS)
CONDITION = VectorType("condition", ir.VectorType(ir.IntType(1), LANES))


def repeat(builder: Builder, value: Value, count: int = LANES) -> Value:
    """A vector that holds `count` copies of a number."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, count)(None))


def call_llvm(builder: Builder, name: str, result: ir.Type, *values: Value) -> Value:
    """Call the built-in function ``llvm.<name>``."""
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values)


class Memory:
    """An array, as an operation receives it."""

    def __init__(self, context: BaseContext, builder: Builder, kind: types.Array, value: Value):
        self._context, self._builder = context, builder
        self.array = context.make_array(kind)(context, builder, value)

    def locate(self, index: Values, checked: int) -> tuple[Value, Value]:
        """Return the address of a vector of float32, and the entries left in its row from there.

        If Numba checks bounds, the first `checked` lanes must lie inside the array.
        """
        context, builder, array = self._context, self._builder, self.array
        shape, strides = (cgutils.unpack_tuple(builder, it) for it in (array.shape, array.strides))
        strides[-1] = context.get_constant(types.intp, 4)
        checks = bool(checked and context.enable_boundscheck)
        address = cgutils.get_item_pointer2(
            context, builder, array.data, shape, strides, "A", index, boundscheck=checks
        )
        left = builder.sub(shape[-1], index[-1])
        if checks:
            cgutils.do_boundscheck(context, builder, left.type(checked - 1), left)
        return builder.bitcast(address, FLOATS.as_pointer()), left


def emitter(write: Callable[..., Value], broadcast: bool = True) -> Emit:
    """Adapt ``write(builder, *arguments)`` to the way in which Numba asks for code.

    An array arrives as `Memory`, and an index as a list of integers. A number is repeated in all
    lanes of a vector if `broadcast` is true, and otherwise arrives as a 64-bit integer.
    """

    def emit(context: BaseContext, builder: Builder, signature: Signature, values: Values) -> Value:
        def converted(kind: types.Type, value: Value) -> object:
            if isinstance(kind, VectorType):
                return value
            if isinstance(kind, types.Array):
                return Memory(context, builder, kind, value)
            if isinstance(kind, types.BaseTuple):
                parts = zip(cgutils.unpack_tuple(builder, value), kind, strict=True)
                return [context.cast(builder, *part, types.intp) for part in parts]
            if broadcast:
                return repeat(builder, context.cast(builder, value, kind, types.float32))
            return context.cast(builder, value, kind, types.int64)

        result = write(builder, *map(converted, signature.args, values))
        return context.get_dummy_value() if result is None else result

    return emit


def operation(result: types.Type, broadcast: bool = True) -> Callable[..., _Intrinsic]:
    """Mark a function that writes LLVM, as for `emitter`. Kernels call it without the builder."""

    def decorate(write: Callable[..., Value]) -> _Intrinsic:
        @wraps(write)
        def typed(_: object, *kinds: types.Type) -> tuple[Signature, Emit]:
            return result(*kinds), emitter(write, broadcast)

        return intrinsic(typed)

    return decorate
