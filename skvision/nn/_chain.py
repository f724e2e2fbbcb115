"""Layers run one after another: shapes, initial weights, the forward and the backward pass."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn._activations import InPlaceReLU, ReLU
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D
from skvision.nn._dense import Dense
from skvision.nn._layer import Arrays, Context, Layer
from skvision.nn._normalization import BatchNorm, PooledBatchNorm
from skvision.nn._pooling import MaxPool

Chain: TypeAlias = list[tuple[str, Layer]]

# These return a new array and do not look at it again, so the next layer may overwrite it.
DISPOSABLE_OUTPUT: set[type] = {BatchNorm, Conv1D, Conv2D, Conv3D, Dense, MaxPool}


def leaves(tree: Arrays, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Yield the arrays of nested dicts, with paths such as "block/conv/weight"."""
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}/")
        else:
            yield prefix + name, value


def map_leaves(function: Callable[[Array], Array], tree: Arrays) -> Arrays:
    """Apply a function to the arrays of nested dicts."""
    return {
        name: map_leaves(function, value) if isinstance(value, dict) else function(value)
        for name, value in tree.items()
    }


def shapes(chain: Chain, shape: Shape) -> list[Shape]:
    """Return each layer's input shape, and last the output shape."""
    result = [tuple(shape)]
    for name, layer in chain:
        try:
            result.append(tuple(layer.output_shape(result[-1])))
        except ValueError as error:
            raise ValueError(f"Layer {name!r} ({type(layer).__name__}): {error}") from None
    return result


def walk(chain: Chain, shape: Shape) -> Iterator[tuple[str, Layer, Shape]]:
    """Yield each layer with its name and input shape."""
    for (name, layer), inputs in zip(chain, shapes(chain, shape), strict=False):
        yield name, layer, inputs


def reaches(chain: Chain, shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Yield the receptive field and the total stride after each layer."""
    field, jump = np.ones((2, len(shape) - 1), int)
    for _, layer, inputs in walk(chain, shape):
        if len(inputs) == len(shape):  # once flattened, the field grows no more
            kernel, stride = np.array(layer.reach(inputs), int)
            field, jump = field + (kernel - 1) * jump, jump * stride
        yield tuple(field.tolist()), tuple(jump.tolist())


def init(chain: Chain, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
    """Return the parameters and the state, by layer name."""
    params, state = {}, {}
    for name, layer, inputs in walk(chain, shape):
        params[name], state[name] = layer.init(inputs, rng)
    return params, state


def adapt(chain: Chain, x: Array, params: Arrays, state: Arrays) -> None:
    """Let the layers that set their state from data see some."""
    adaptive = [
        index
        for index, (_, layer) in enumerate(chain)
        if type(layer).adapt is not Layer.adapt and state[chain[index][0]]
    ]
    for index, (name, layer) in enumerate(chain[: max(adaptive, default=-1) + 1]):
        state[name] = layer.adapt(x, state[name])
        if index < adaptive[-1]:
            x, _ = layer.forward(x, params[name], state[name], Context())


def _streamlined(chain: Chain, params: Arrays, context: Context) -> Chain:
    """The same function with less traffic: max pooling comes first, and ReLU works in place."""
    steps = list(chain)
    for i in range(len(steps) - 1):
        if type(steps[i][1]) is ReLU and type(steps[i + 1][1]) is MaxPool:
            steps[i], steps[i + 1] = steps[i + 1], steps[i]
    for i in reversed(range(len(steps) - 1)):
        (name, first), (next_name, second) = steps[i : i + 2]
        if type(second) is ReLU and type(first) in DISPOSABLE_OUTPUT:
            steps[i + 1] = next_name, InPlaceReLU()
        elif (
            type(first) is BatchNorm
            and type(second) is MaxPool
            and context._kernels.THREADED  # looking at gamma would make a GPU wait
            and params[name]["gamma"].min() > 0
        ):
            steps[i : i + 2] = [(name, PooledBatchNorm(first, second))]
    return steps


def forward(
    chain: Chain, x: Array, params: Arrays, state: Arrays, context: Context
) -> tuple[Array, list[Any]]:
    """Return the output, and in training the tape that `backward` reads."""
    tape = []
    for name, layer in _streamlined(chain, params, context):
        x, cache = layer.forward(x, params[name], state[name], context)
        if context.training:
            tape.append((name, layer, cache))
        del cache
    return x, tape


def backward(grad: Any, tape: list[Any], params: Arrays, context: Context) -> tuple[Any, Arrays]:
    """Return the gradients of the input and of the parameters, using up the tape."""
    learners = [index for index, (name, _, _) in enumerate(tape) if params[name]]
    first = 0 if context.needs_input_grad else min(learners, default=len(tape))
    inner = replace(context, needs_input_grad=True)
    grads = {}
    while len(tape) > first:
        name, layer, cache = tape.pop()
        here = context if len(tape) == first else inner
        if type(layer) is Dense:
            grad, grads[name] = layer._backward(grad, cache, params[name], here, context._defer)
        else:
            grad, grads[name] = layer.backward(grad, cache, params[name], here)
    return grad, grads
