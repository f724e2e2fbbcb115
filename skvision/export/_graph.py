"""Writing an ONNX graph with NumPy's notation: arithmetic on a `Tensor` adds a node to its graph.

ONNX's own helpers make the nodes and infer their shapes.
"""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper, shape_inference

from skvision._runtime.types import Array, Shape
from skvision.backbones import Precision

OPSETS = [helper.make_opsetid("", 18)]
BATCH = 0  # stands for the batch's length in a shape, as it does for ONNX's Reshape
ANY = 0  # and for any other length that only the running graph knows

Operand: TypeAlias = "Tensor | Array | float"
Length: TypeAlias = "int | Tensor"  # the latter is a scalar int64


class Graph:
    """Nodes and constants, in the order in which they were made."""

    def __init__(self, precision: Precision, outer: Graph | None = None) -> None:
        self.precision = precision  # of the pretrained networks' weights
        # Inner graphs share the numbers, for unique names, and the version of each operator set.
        self.numbers: Iterator[int] = outer.numbers if outer else itertools.count()
        self.opsets: dict[str, int] = outer.opsets if outer else {"": OPSETS[0].version}
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: dict[str, onnx.TensorProto] = {}
        self._constants: dict[tuple[str, Shape, bytes], Tensor] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Tensor:
        """Declare an input."""
        sides = [int(side) or (None if axis else "N") for axis, side in enumerate(shape)]
        return Tensor(self, name, helper.make_tensor_type_proto(_element(dtype), sides))

    def constant(self, values: Array | float) -> Tensor:
        """Store an array, once however often it is used. Floats become float32."""
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        key = array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).digest()
        if key not in self._constants:
            name = f"constant{next(self.numbers)}"
            self.tensors[name] = numpy_helper.from_array(array, name)
            kind = helper.make_tensor_type_proto(_element(array.dtype), array.shape)
            self._constants[key] = Tensor(self, name, kind)
        return self._constants[key]

    def whole(self, length: Length) -> Tensor:
        """Return a length as a scalar int64 value, even if it is a constant."""
        return length if isinstance(length, Tensor) else self.constant(np.array(length, np.int64))

    def add(self, operator: str, *operands: Operand, **attributes: object) -> Tensor:
        """Apply one of ONNX's operators. Python's numbers are floats, unless they meet an int64."""
        has_integers = any(isinstance(it, Tensor) and it.dtype == np.int64 for it in operands)
        kind = int if has_integers else float
        inputs = [
            it if isinstance(it, Tensor) else self.constant(it if np.ndim(it) else kind(it))
            for it in operands
        ]
        name = f"{operator}{next(self.numbers)}"
        node = helper.make_node(operator, [it.name for it in inputs], [name], name, **attributes)  # type: ignore[arg-type]
        self.nodes.append(node)
        constants = (self.tensors[it.name] for it in inputs if it.name in self.tensors)
        sizes = {it.name: it for it in constants if it.data_type == onnx.TensorProto.INT64}
        schema = onnx.defs.get_schema(operator, OPSETS[0].version)
        types = {it.name: it.type for it in inputs}
        inferred = shape_inference.infer_node_outputs(schema, node, types, sizes, None, OPSETS)
        return Tensor(self, name, inferred[name])

    def finish(self, source: Tensor, results: dict[str, Tensor]) -> onnx.GraphProto:
        """The graph from one input to outputs of these names."""
        last = [helper.make_node("Identity", [it.name], [name]) for name, it in results.items()]
        inputs = [helper.make_value_info(source.name, source.type)]
        outputs = [helper.make_value_info(name, it.type) for name, it in results.items()]
        constants = list(self.tensors.values())
        return helper.make_graph(
            [*self.nodes, *last], next(iter(results)), inputs, outputs, constants
        )


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor that the graph computes."""

    graph: Graph
    name: str
    type: onnx.TypeProto
    stands_for: np.dtype[np.generic] | None = None  # the images' dtype, if it is not `dtype`

    __array_ufunc__ = None  # so that NumPy leaves ``array @ value`` to this class

    @property
    def shape(self) -> Shape:
        """The length of each axis, or `BATCH` or `ANY`."""
        return tuple(side.dim_value for side in self.type.tensor_type.shape.dim)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of the entries."""
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type))

    def length(self, axis: int) -> Length:
        """The length of an axis, whether it is known now or only when the graph runs."""
        return self.shape[axis] or self.apply("Shape").apply("Gather", self.graph.whole(axis))

    def known_as(self, *shape: int) -> Tensor:
        """The same value, with a shape that ONNX's helpers could not infer."""
        return self.graph.input(self.name, self.dtype, shape)

    def apply(self, operator: str, *others: Operand, **attributes: object) -> Tensor:
        """Apply one of ONNX's operators, with this as its first input."""
        return self.graph.add(operator, self, *others, **attributes)

    def __add__(self, other: Operand) -> Tensor:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Tensor:
        return self.apply("Sub", other)

    def __rsub__(self, other: Array | float) -> Tensor:
        return self.graph.add("Sub", other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return self.apply("Mul", other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Tensor:
        return self.apply("Div", other)

    def __matmul__(self, other: Operand) -> Tensor:
        return self.apply("MatMul", other)

    def __rmatmul__(self, other: Array) -> Tensor:
        return self.graph.add("MatMul", other, self)

    def __gt__(self, other: Tensor | float) -> Tensor:
        return self.apply("Greater", other)

    def __lt__(self, other: Tensor | float) -> Tensor:
        return self.apply("Less", other)

    def __abs__(self) -> Tensor:
        return self.apply("Abs")

    def sqrt(self) -> Tensor:
        """The square root of each entry."""
        return self.apply("Sqrt")

    def at_least(self, floor: Operand) -> Tensor:
        """The greater of each entry and a floor."""
        return self.apply("Max", floor)

    def clip(self, low: Operand, high: Operand) -> Tensor:
        """Bring each entry between two bounds."""
        if self.dtype == np.int64:  # OpenCV's dnn miscomputes Clip for these
            return self.at_least(low).apply("Min", high)
        return self.apply("Clip", low, high)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """Convert the entries. True becomes 1."""
        return self if self.dtype == dtype else self.apply("Cast", to=_element(dtype))

    def sum(self, *axes: int, keepdims: bool = False) -> Tensor:
        """The sum along some axes."""
        return self.apply("ReduceSum", integers(axes), keepdims=keepdims)

    def mean(self, *axes: int, keepdims: bool = False) -> Tensor:
        """The mean along some axes."""
        return self.apply("ReduceMean", integers(axes), keepdims=keepdims)

    def max(self, *axes: int, keepdims: bool = False) -> Tensor:
        """The maximum along some axes."""
        return self.apply("ReduceMax", integers(axes), keepdims=keepdims)

    def reshape(self, *shape: int) -> Tensor:
        """Rearrange the entries. One length may be -1."""
        size, given = (math.prod(n for n in sides if n > 0) for sides in (self.shape, shape))
        shape = tuple(size // given if side == -1 else side for side in shape)
        return self if shape == self.shape else self.apply("Reshape", integers(shape))

    def arranged(self, *shape: Length) -> Tensor:
        """Reshape to explicit lengths, some of which may be known only when the graph runs."""
        lengths = concatenate([self.graph.whole(side).unsqueeze(0) for side in shape], axis=0)
        known = (ANY if isinstance(side, Tensor) else side for side in shape)
        return self.apply("Reshape", lengths).known_as(*known)

    def unsqueeze(self, axis: int) -> Tensor:
        """Insert an axis of length one."""
        return self.apply("Unsqueeze", integers([axis]))

    def transpose(self, *axes: int) -> Tensor:
        """Put the axes into this order."""
        return self if sorted(axes) == list(axes) else self.apply("Transpose", perm=axes)

    def moveaxis(self, source: int, destination: int) -> Tensor:
        """Move one axis, and keep the order of the others."""
        axes = list(range(self.ndim))
        axes.insert(destination % self.ndim, axes.pop(source))
        return self.transpose(*axes)

    def take(self, indices: Array, axis: int) -> Tensor:
        """Replace an axis by the entries that an array of indices names."""
        return self.apply("Gather", np.asarray(indices, np.int32), axis=axis)

    def slice(self, start: int, stop: int, axis: int) -> Tensor:
        """Keep a run of entries along an axis."""
        return self.apply("Slice", integers([start]), integers([stop]), integers([axis]))


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def integers(values: Sequence[int]) -> Array:
    """Axes or lengths, as operators take them."""
    return np.array(values, np.int64)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Join values along an axis."""
    return parts[0].apply("Concat", *parts[1:], axis=axis) if len(parts) > 1 else parts[0]


def where(condition: Tensor, yes: Operand, no: Operand) -> Tensor:
    """Choose between two values, entry by entry."""
    return condition.apply("Where", yes, no)


def unit_length(vectors: Tensor) -> Tensor:
    """L2-normalise along the last axis; zeros stay zero."""
    return vectors / (vectors * vectors).sum(-1, keepdims=True).sqrt().at_least(1e-20)


def one_by_one(batch: Tensor, function: Callable[[Tensor], list[Tensor]]) -> list[Tensor]:
    """Apply a function to each sample in turn, so that its memory does not grow with the batch."""
    outer, body = batch.graph, Graph(batch.graph.precision, batch.graph)
    sample = body.input(f"sample{next(outer.numbers)}", batch.dtype, batch.shape[1:])
    results = function(sample)
    names = [f"Scan{next(outer.numbers)}" for _ in results]
    loop = body.finish(sample, {f"{name}_one": it for name, it in zip(names, results, strict=True)})
    outer.nodes.append(
        helper.make_node("Scan", [batch.name], names, names[0], body=loop, num_scan_inputs=1)
    )
    return [
        outer.input(name, it.dtype, (BATCH, *it.shape))
        for name, it in zip(names, results, strict=True)
    ]
