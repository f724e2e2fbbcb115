"""A type for the processor's vector registers: `LANES` floats that are computed on at once.

Compilers find vectors in simple loops only. With this type a kernel says what stays in registers.
Vectors have ``+ - * / < > ==``, with each other and with numbers, and the functions below, which
work inside kernels only. Only this file and `atomics` use LLVM, the language beneath Numba.
"""

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import cpu_features

LANES = 16 if "+avx512f" in cpu_features() else 8 if "+avx" in cpu_features() else 4
# The integers in a lane of `add_dots`: four bytes with x86's VNNI, and else two of 16 bits.
PER_LANE = 4 if {16: "+avx512vnni", 8: "+avxvnni"}.get(LANES) in cpu_features() else 2

Vector: TypeAlias = Array  # to a type checker; it behaves as an array of one axis would
Values: TypeAlias = Sequence[ir.Value]
Emit: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value]
Typed: TypeAlias = tuple[Signature, Emit]  # an intrinsic's types, and what writes its code

_INT = ir.IntType(32)
_INTEGERS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    def __init__(self, name: str, llvm: ir.Type) -> None:
        self.llvm = llvm
        super().__init__(name)


_VECTOR = _VectorType("vector", _FLOATS)
_CONDITION = _VectorType("condition", ir.VectorType(ir.IntType(1), LANES))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


def _repeat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _as_vectors(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
) -> list[ir.Value]:
    """The arguments, with each number repeated in all lanes."""
    return [
        value
        if isinstance(kind, _VectorType)
        else _repeat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _define(function: Callable[..., object], instruction: str) -> None:
    """Give an operator its meaning for vectors: an arithmetic instruction, or a comparison."""
    compares = not instruction.isalpha()

    def result_type(left: types.Type, right: types.Type) -> _VectorType | None:
        if _VECTOR not in (left, right):
            return None
        return _CONDITION if compares else _VECTOR

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        left, right = _as_vectors(context, builder, signature, values)
        if compares:
            return builder.fcmp_ordered(instruction, left, right)
        # "contract" lets a product and a sum become one instruction. Nothing is reordered.
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(function)(lambda _: result_type)
    for pair in (
        (_VectorType, _VectorType),
        (_VectorType, types.Number),
        (types.Number, _VectorType),
    ):
        lower_builtin(function, *pair)(emit)


for _function, _instruction in {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
    operator.lt: "<",
    operator.gt: ">",
    operator.eq: "==",
}.items():
    _define(_function, _instruction)


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _locate(
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    values: Values,
    checked: bool = True,
) -> tuple[ir.Value, ir.Value]:
    """The address of ``array[index]``, and how many entries its last axis has from there on."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
    index = [context.cast(builder, value, part, types.intp) for value, part in parts]
    strides[-1] = context.get_constant(types.intp, 4)
    address = cgutils.get_item_pointer2(
        context, builder, array.data, shape, strides, "A", index,
        boundscheck=checked and context.enable_boundscheck,
    )  # fmt: skip
    pointer = builder.bitcast(address, _FLOATS.as_pointer())
    return pointer, builder.sub(shape[-1], index[-1])


def _first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    numbers = _INTEGERS(list(range(LANES)))
    return builder.icmp_signed("<", numbers, _repeat(builder, builder.trunc(count, _INT)))


def _check_fits(context: BaseContext, builder: ir.IRBuilder, left: ir.Value) -> None:
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, left.type(LANES - 1), left)


@intrinsic
def load(_: object, array: types.Array, index: types.BaseTuple) -> Typed:
    """``array[i, j : j + LANES]`` for the index (i, j), with zeros beyond the end of the row."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer, left = _locate(context, builder, signature, values)
        result = cgutils.alloca_once(builder, _FLOATS)
        fits = builder.icmp_signed(">=", left, left.type(LANES))
        with builder.if_else(fits, likely=True) as (inside, at_the_end):
            with inside:
                builder.store(builder.load(pointer, align=4), result)
            with at_the_end:
                arguments = pointer, _INT(4), _first_lanes(builder, left), _FLOATS(None)
                name = f"llvm.masked.load.v{LANES}f32.p0"
                builder.store(_call(builder, name, _FLOATS, *arguments), result)
        return builder.load(result)

    return _VECTOR(array, index), emit


@intrinsic
def store(_: object, array: types.Array, index: types.BaseTuple, vector: _VectorType) -> Typed:
    """``array[i, j : j + LANES] = vector``, for the lanes that lie within the row."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer, left = _locate(context, builder, signature, values)
        fits = builder.icmp_signed(">=", left, left.type(LANES))
        with builder.if_else(fits, likely=True) as (inside, at_the_end):
            with inside:
                builder.store(values[2], pointer, align=4)
            with at_the_end:
                arguments = values[2], pointer, _INT(4), _first_lanes(builder, left)
                _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)
        return context.get_dummy_value()

    return types.none(array, index, vector), emit


@intrinsic
def load_whole(_: object, array: types.Array, index: types.BaseTuple) -> Typed:
    """`load`, where all lanes are known to lie within the row."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer, left = _locate(context, builder, signature, values)
        _check_fits(context, builder, left)
        return builder.load(pointer, align=4)

    return _VECTOR(array, index), emit


@intrinsic
def store_whole(
    _: object, array: types.Array, index: types.BaseTuple, vector: _VectorType
) -> Typed:
    """`store`, where all lanes are known to lie within the row."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer, left = _locate(context, builder, signature, values)
        _check_fits(context, builder, left)
        builder.store(values[2], pointer, align=4)
        return context.get_dummy_value()

    return types.none(array, index, vector), emit


@intrinsic
def prefetch(_: object, array: types.Array, index: types.BaseTuple) -> Typed:
    """Ask the cache for an entry that will be needed soon. An index out of bounds is harmless."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointer, _ = _locate(context, builder, signature, values, checked=False)
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        for_reading, second_level, data = _INT(0), _INT(2), _INT(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, second_level, data)
        return context.get_dummy_value()

    return types.none(array, index), emit


@intrinsic
def splat(_: object, number: types.Number) -> Typed:
    """A vector with this number in every lane."""
    return _VECTOR(number), lambda *arguments: _as_vectors(*arguments)[0]


@intrinsic
def where(_: object, condition: _VectorType, yes: types.Type, no: types.Type) -> Typed:
    """As `numpy.where`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.select(*_as_vectors(context, builder, signature, values))

    return _VECTOR(condition, yes, no), emit


@intrinsic
def shift_into_exponent(_: object, vector: _VectorType) -> Typed:
    """Move each float's lowest bits to where a float keeps its exponent."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        shifted = builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * LANES))
        return builder.bitcast(shifted, _FLOATS)

    return vector(vector), emit


@intrinsic
def square_root(_: object, vector: _VectorType) -> Typed:
    """As `numpy.sqrt`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, *values)

    return vector(vector), emit


@intrinsic
def as_bits(_: object, condition: _VectorType) -> Typed:
    """An integer whose bit i says whether the condition holds in lane i."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), emit


def _across_lanes(combine: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Emit:
    """Combine the halves of a vector, then the halves of that, down to one number."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        (value,), half = values, LANES // 2
        while half:
            swapped = _INTEGERS([lane ^ half for lane in range(LANES)])
            value = combine(builder, value, builder.shuffle_vector(value, value, swapped))
            half //= 2
        return builder.extract_element(value, _INT(0))

    return emit


@intrinsic
def lane_sum(_: object, vector: _VectorType) -> Typed:
    """The sum of a vector's lanes."""
    return types.float32(vector), _across_lanes(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def lane_max(_: object, vector: _VectorType) -> Typed:
    """The largest of a vector's lanes."""
    return types.float32(vector), _across_lanes(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


@intrinsic
def rounded_product(_: object, left: _VectorType, right: types.Type) -> Typed:
    """A product that is never fused with a sum, so that it rounds as NumPy's does."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.fmul(*_as_vectors(context, builder, signature, values))

    return _VECTOR(left, right), emit


@intrinsic
def as_floats(_: object, sums: _VectorType) -> Typed:
    """The floats that equal the 32-bit integers which the lanes hold."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return builder.sitofp(builder.bitcast(values[0], _INTEGERS), _FLOATS)

    return _VECTOR(sums), emit


def _dots_of_pairs(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """For lanes of two 16-bit integers. x86's like instruction for bytes would saturate."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
    factors = [builder.bitcast(it, narrow) for it in (left, right)]
    if LANES == 8 and "+avx2" in cpu_features():
        return _call(builder, "llvm.x86.avx2.pmadd.wd", _INTEGERS, *factors)
    products = builder.mul(*(builder.sext(it, wide) for it in factors))
    halves = (_INTEGERS(list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, it) for it in halves))


@intrinsic
def add_dots(_: object, sums: _VectorType, weights: _VectorType, inputs: types.Type) -> Typed:
    """Add to each lane's 32-bit integer the dot product of the others' `PER_LANE` integers.

    Where these are bytes, the weights have no sign.
    """

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        vectors = _as_vectors(context, builder, signature, values)
        total, *factors = (builder.bitcast(it, _INTEGERS) for it in vectors)
        if PER_LANE == 4:
            name = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
            return builder.bitcast(_call(builder, name, _INTEGERS, total, *factors), _FLOATS)
        return builder.bitcast(builder.add(total, _dots_of_pairs(builder, *factors)), _FLOATS)

    return _VECTOR(sums, weights, inputs), emit


# Below, a vector holds twice `LANES` integers of 16 bits, or four times as many bytes.
_SHORT = ir.IntType(16)
_SHORTS, _BYTES = ir.VectorType(_SHORT, 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)
HAS_BYTE_DOTS = {16: "+avx512bw", 8: "+avx2"}.get(LANES) in cpu_features()


@intrinsic
def add_byte_dots(_: object, sums: _VectorType, unsigned: types.Type, signed: _VectorType) -> Typed:
    """Add to each 16-bit integer the dot product of two pairs of bytes, which must fit 16 bits."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        total, *factors = _as_vectors(context, builder, signature, values)
        left, right = (builder.bitcast(it, _BYTES) for it in factors)
        if HAS_BYTE_DOTS:
            name = "avx2.pmadd.ub.sw" if LANES == 8 else "avx512.pmaddubs.w.512"
            dots = _call(builder, f"llvm.x86.{name}", _SHORTS, left, right)
        else:
            wide, indices = (ir.VectorType(*it) for it in [(_SHORT, 4 * LANES), (_INT, 2 * LANES)])
            products = builder.mul(builder.zext(left, wide), builder.sext(right, wide))
            halves = (indices(list(range(first, 4 * LANES, 2))) for first in (0, 1))
            dots = builder.add(*(builder.shuffle_vector(products, products, it) for it in halves))
        return builder.bitcast(builder.add(builder.bitcast(total, _SHORTS), dots), _FLOATS)

    return _VECTOR(sums, unsigned, signed), emit


@intrinsic
def shorts_max(_: object, left: _VectorType, right: _VectorType) -> Typed:
    """The larger of each two 16-bit integers."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        a, b = (builder.bitcast(it, _SHORTS) for it in values)
        return builder.bitcast(builder.select(builder.icmp_signed(">", a, b), a, b), _FLOATS)

    return _VECTOR(left, right), emit


@intrinsic
def top_short(_: object, vector: _VectorType) -> Typed:
    """The largest of a vector's 16-bit integers."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        name = f"llvm.vector.reduce.smax.v{2 * LANES}i16"
        return _call(builder, name, _SHORT, builder.bitcast(values[0], _SHORTS))

    return types.int16(vector), emit


@intrinsic
def shorts_above(_: object, first: _VectorType, second: _VectorType, floor: types.Integer) -> Typed:
    """An integer with a bit for each 16-bit integer of two vectors: whether it exceeds `floor`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        count, number = 4 * LANES, builder.trunc(values[2], _SHORT)
        indices = ir.VectorType(_INT, count)
        halves = (builder.bitcast(it, _SHORTS) for it in values[:2])
        joined = builder.shuffle_vector(*halves, indices(list(range(count))))
        floors = builder.insert_element(_SHORTS(None), number, _INT(0))
        floors = builder.shuffle_vector(floors, floors, indices(None))
        bits = builder.bitcast(builder.icmp_signed(">", joined, floors), ir.IntType(count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(first, second, floor), emit
