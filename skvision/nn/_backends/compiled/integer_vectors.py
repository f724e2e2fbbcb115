"""Operations that read a vector's bits as integers of 32, 16 or 8 bits, and not as floats."""

from llvmlite import ir
from numba import types

from skvision.nn._backends.compiled.intrinsics import (
    FLOATS,
    INT,
    INTEGERS,
    LANES,
    VECTOR,
    Builder,
    Value,
    call_llvm,
    operation,
    repeat,
)
from skvision.nn._backends.compiled.jit import cpu_features

# The integers in a lane of `add_dots`: four bytes with x86's VNNI, and otherwise two of 16 bits.
PER_LANE = 4 if {16: "+avx512vnni", 8: "+avxvnni"}.get(LANES) in cpu_features() else 2
HAS_BYTE_DOTS = {16: "+avx512bw", 8: "+avx2"}.get(LANES) in cpu_features()

_SHORT = ir.IntType(16)
_SHORTS, _BYTES = ir.VectorType(_SHORT, 2 * LANES), ir.VectorType(ir.IntType(8), 4 * LANES)


def _shuffle(builder: Builder, first: Value, second: Value, lanes: range) -> Value:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(lanes))(list(lanes)))


def _add_neighbours(builder: Builder, vector: Value) -> Value:
    """``vector[::2] + vector[1::2]``."""
    halves = range(0, vector.type.count, 2), range(1, vector.type.count, 2)
    return builder.add(*(_shuffle(builder, vector, vector, half) for half in halves))


@operation(VECTOR)
def as_floats(builder: Builder, sums: Value) -> Value:
    """Convert 32-bit integers to floats."""
    return builder.sitofp(builder.bitcast(sums, INTEGERS), FLOATS)


@operation(VECTOR)
def add_dots(builder: Builder, sums: Value, inputs: Value, weights: Value) -> Value:
    """Add to each 32-bit integer the dot product of `PER_LANE` inputs and weights.

    If these are bytes, the weights are unsigned.
    """
    total = builder.bitcast(sums, INTEGERS)
    if PER_LANE == 4:
        factors = [builder.bitcast(it, INTEGERS) for it in (weights, inputs)]
        total = call_llvm(builder, f"x86.avx512.vpdpbusd.{32 * LANES}", INTEGERS, total, *factors)
        return builder.bitcast(total, FLOATS)
    # Without VNNI the factors have 16 bits, because x86's instruction for bytes would saturate.
    factors = [builder.bitcast(it, _SHORTS) for it in (weights, inputs)]
    if LANES == 8 and "+avx2" in cpu_features():
        dots = call_llvm(builder, "x86.avx2.pmadd.wd", INTEGERS, *factors)
    else:
        wide = ir.VectorType(INT, 2 * LANES)
        dots = _add_neighbours(builder, builder.mul(*(builder.sext(it, wide) for it in factors)))
    return builder.bitcast(builder.add(total, dots), FLOATS)


@operation(VECTOR)
def add_byte_dots(builder: Builder, sums: Value, unsigned: Value, signed: Value) -> Value:
    """Add to each 16-bit integer the dot product of two pairs of bytes, which must fit 16 bits."""
    left, right = (builder.bitcast(it, _BYTES) for it in (unsigned, signed))
    if HAS_BYTE_DOTS:
        name = "x86.avx2.pmadd.ub.sw" if LANES == 8 else "x86.avx512.pmaddubs.w.512"
        dots = call_llvm(builder, name, _SHORTS, left, right)
    else:
        wide = ir.VectorType(_SHORT, 4 * LANES)
        products = builder.mul(builder.zext(left, wide), builder.sext(right, wide))
        dots = _add_neighbours(builder, products)
    return builder.bitcast(builder.add(builder.bitcast(sums, _SHORTS), dots), FLOATS)


@operation(VECTOR)
def shorts_max(builder: Builder, left: Value, right: Value) -> Value:
    """As `numpy.maximum`, for 16-bit integers."""
    a, b = (builder.bitcast(it, _SHORTS) for it in (left, right))
    return builder.bitcast(builder.select(builder.icmp_signed(">", a, b), a, b), FLOATS)


@operation(types.int16)
def top_short(builder: Builder, vector: Value) -> Value:
    """The largest of a vector's 16-bit integers."""
    name = f"vector.reduce.smax.v{2 * LANES}i16"
    return call_llvm(builder, name, _SHORT, builder.bitcast(vector, _SHORTS))


@operation(types.int64, broadcast=False)
def shorts_above(builder: Builder, first: Value, second: Value, floor: Value) -> Value:
    """An integer whose bits say which 16-bit integers of two vectors exceed `floor`."""
    first, second = (builder.bitcast(it, _SHORTS) for it in (first, second))
    joined = _shuffle(builder, first, second, range(4 * LANES))
    floors = repeat(builder, builder.trunc(floor, _SHORT), 4 * LANES)
    bits = builder.bitcast(builder.icmp_signed(">", joined, floors), ir.IntType(4 * LANES))
    return builder.zext(bits, ir.IntType(64))
