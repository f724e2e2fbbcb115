"""Layers run one after another: shapes, initial weights, the forward and the backward pass."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision.nn._backends.protocol import Backward, Gradients, Result
from skvision.nn._layer import Context, Layer
from skvision.nn._trees import Arrays

Chain: TypeAlias = list[tuple[str, Layer]]
# A step is a layer, or several fused: (x, params, state, context) to (y, its backward pass).
LayerStep: TypeAlias = Callable[[Array, Arrays, Arrays, Context], Result]
LayerSteps: TypeAlias = list[tuple[str, LayerStep]]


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


def _adaptive(chain: Chain, shape: Shape, state: Arrays) -> list[int]:
    """The indices of the layers that initialise their state from data, or contain one that does."""
    return [
        index
        for index, (name, layer, inputs) in enumerate(walk(chain, shape))
        if (type(layer).adapt is not Layer.adapt and state[name])
        or any(_adaptive(c, inputs, state[name][key]) for key, c in layer._branches(inputs).items())
    ]


def adapt(chain: Chain, x: Array, params: Arrays, state: Arrays) -> None:
    """Call `Layer.adapt` on the layers that initialise their state from data, inner ones too."""
    shape = x.shape[:-2] + x.shape[-1:]
    last = max(_adaptive(chain, shape, state), default=-1)
    for index, (name, layer, inputs) in enumerate(walk(chain[: last + 1], shape)):
        for key, branch in layer._branches(inputs).items():
            adapt(branch, x, params[name][key], state[name][key])
        state[name] = layer.adapt(x, state[name])
        if index < last:
            x, _ = layer.forward(x, params[name], state[name], Context())


def as_step(layer: Layer) -> LayerStep:
    """A step that runs a layer just as it is written."""

    def step(x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
        y, cache = layer.forward(x, params, state, context)
        return y, lambda grad, context: layer.backward(grad, cache, params, context)

    return step


def as_written(chain: Chain) -> LayerSteps:
    """A step for each layer."""
    return [(name, as_step(layer)) for name, layer in chain]


def run(steps: LayerSteps, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
    """Return the output, and in training the backward pass, which can be called once."""
    tape: list[tuple[str, Backward]] = []
    for name, step in steps:
        x, step_backward = step(x, params[name], state[name], context)
        if context.training:
            tape.append((name, step_backward))
        del step_backward  # in prediction, the next step can reuse its memory

    def backward(grad: Array, context: Context) -> Gradients:
        learners = [index for index, (name, _) in enumerate(tape) if params[name]]
        first = 0 if context.needs_input_grad else min(learners, default=len(tape))
        inner, grads = replace(context, needs_input_grad=True), {}
        while len(tape) > first:
            name, step_backward = tape.pop()
            grad_x, grads[name] = step_backward(grad, context if len(tape) == first else inner)
            if grad_x is None and len(tape) == first:
                return None, grads
            assert grad_x is not None, f"Layer {name!r} must return its input's gradient."
            grad = grad_x
        return grad, grads

    return x, backward
