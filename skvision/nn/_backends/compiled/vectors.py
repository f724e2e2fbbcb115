"""Operations on the processor's vector registers: `LANES` floats that are computed on at once.

Compilers vectorise only simple loops. With vectors, a kernel says what stays in registers.
They have ``+ - * / < > ==``, with each other and with numbers, and the functions below.
"""

import operator
from collections.abc import Callable
from itertools import product
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.intrinsics import (
    CONDITION,
    FLOATS,
    INT,
    INTEGERS,
    LANES as LANES,
    VECTOR,
    Builder,
    Memory,
    Value,
    Values,
    VectorType,
    call_llvm,
    emitter,
    operation,
    repeat,
)

Vector: TypeAlias = Array  # to a type checker; it behaves as an array of one axis would
ROUNDER = 1.5 * 2**23  # a float32 of this size has no fractional bits, so adding it rounds


def _define(function: Callable[..., object], instruction: str) -> None:
    """Give an operator its meaning for vectors: an arithmetic instruction, or a comparison."""
    compares = not instruction.isalpha()

    def result_type(left: types.Type, right: types.Type) -> VectorType | None:
        if VECTOR not in (left, right):
            return None
        return CONDITION if compares else VECTOR

    def write(builder: Builder, left: Value, right: Value) -> Value:
        if compares:
            return builder.fcmp_ordered(instruction, left, right)
        # "contract" lets a product and a sum become one instruction. Nothing is reordered.
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(function)(lambda _: result_type)
    for pair in product((VectorType, types.Number), repeat=2):
        if VectorType in pair:
            lower_builtin(function, *pair)(emitter(write))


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


def _first_lanes(builder: Builder, count: Value) -> Value:
    numbers = INTEGERS(list(range(LANES)))
    return builder.icmp_signed("<", numbers, repeat(builder, builder.trunc(count, INT)))


@operation(VECTOR)
def load(builder: Builder, array: Memory, index: Values) -> Value:
    """``array[i, j : j + LANES]`` for the index (i, j), with zeros beyond the end of the row."""
    pointer, left = array.locate(index, checked=1)
    result = cgutils.alloca_once(builder, FLOATS)
    fits = builder.icmp_signed(">=", left, left.type(LANES))
    with builder.if_else(fits, likely=True) as (inside, at_the_end):
        with inside:
            builder.store(builder.load(pointer, align=4), result)
        with at_the_end:
            arguments = pointer, INT(4), _first_lanes(builder, left), FLOATS(None)
            masked = call_llvm(builder, f"masked.load.v{LANES}f32.p0", FLOATS, *arguments)
            builder.store(masked, result)
    return builder.load(result)


@operation(types.none)
def store(builder: Builder, array: Memory, index: Values, vector: Value) -> None:
    """``array[i, j : j + LANES] = vector``, for the lanes that lie within the row."""
    pointer, left = array.locate(index, checked=1)
    fits = builder.icmp_signed(">=", left, left.type(LANES))
    with builder.if_else(fits, likely=True) as (inside, at_the_end):
        with inside:
            builder.store(vector, pointer, align=4)
        with at_the_end:
            arguments = vector, pointer, INT(4), _first_lanes(builder, left)
            call_llvm(builder, f"masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)


@operation(VECTOR)
def load_whole(builder: Builder, array: Memory, index: Values) -> Value:
    """`load`, where all lanes are known to lie within the row."""
    return builder.load(array.locate(index, checked=LANES)[0], align=4)


@operation(types.none)
def store_whole(builder: Builder, array: Memory, index: Values, vector: Value) -> None:
    """`store`, where all lanes are known to lie within the row."""
    builder.store(vector, array.locate(index, checked=LANES)[0], align=4)


@operation(types.none)
def prefetch(builder: Builder, array: Memory, index: Values) -> None:
    """Fetch an entry into the cache before it is needed. An index out of bounds is harmless."""
    address = builder.bitcast(array.locate(index, checked=0)[0], cgutils.voidptr_t)
    for_reading, second_level, data = INT(0), INT(2), INT(1)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), address, for_reading, second_level, data)


@operation(VECTOR)
def splat(builder: Builder, number: Value) -> Value:
    """A vector with this number in every lane."""
    return number


@operation(VECTOR)
def where(builder: Builder, condition: Value, yes: Value, no: Value) -> Value:
    """As `numpy.where`."""
    return builder.select(condition, yes, no)


@operation(VECTOR)
def shift_into_exponent(builder: Builder, vector: Value) -> Value:
    """Move each float's lowest bits to where a float keeps its exponent."""
    shifted = builder.shl(builder.bitcast(vector, INTEGERS), INTEGERS([23] * LANES))
    return builder.bitcast(shifted, FLOATS)


@operation(VECTOR)
def square_root(builder: Builder, vector: Value) -> Value:
    """As `numpy.sqrt`."""
    return call_llvm(builder, f"sqrt.v{LANES}f32", FLOATS, vector)


@operation(VECTOR)
def rounded_product(builder: Builder, left: Value, right: Value) -> Value:
    """A product that is never fused with a sum, so that it rounds as NumPy's does."""
    return builder.fmul(left, right)


@operation(types.int64)
def as_bits(builder: Builder, condition: Value) -> Value:
    """An integer whose bit i says whether the condition holds in lane i."""
    return builder.zext(builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(64))


def _reduce(builder: Builder, combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """Combine the halves of a vector, then the halves of that, down to one number."""
    half = LANES // 2
    while half:
        swapped = INTEGERS([lane ^ half for lane in range(LANES)])
        vector = combine(vector, builder.shuffle_vector(vector, vector, swapped))
        half //= 2
    return builder.extract_element(vector, INT(0))


@operation(types.float32)
def lane_sum(builder: Builder, vector: Value) -> Value:
    """The sum of a vector's lanes."""
    return _reduce(builder, builder.fadd, vector)


@operation(types.float32)
def lane_max(builder: Builder, vector: Value) -> Value:
    """The largest of a vector's lanes."""
    return _reduce(
        builder, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), vector
    )
