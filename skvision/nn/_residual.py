"""The residual block (He, Zhang, Ren and Sun, 2016)."""

from typing import Any

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags
from skvision.nn import _chain
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D
from skvision.nn._dense import Dense
from skvision.nn._layer import Arrays, Context, Layer
from skvision.nn._naming import NestedLayersMixin, named_layers
from skvision.nn._normalization import BatchNorm


class Residual(NestedLayersMixin, Layer):
    """``layers(x) + x``. Put any activation after the block.

    The inner layers are nested parameters, as in ``block__conv1__filters``.

    Parameters
    ----------
    layers : list of Layer or of (str, Layer)
        The main branch.
    projection : bool, default=False
        Pass the shortcut through a 1x1 convolution and `BatchNorm`, so that the branch may
        change the number of channels and have a stride.

    Examples
    --------
    >>> from skvision import nn
    >>> block = nn.Residual([nn.Conv2D(32, 3, stride=2, padding=1), nn.ReLU()], projection=True)
    >>> block.output_shape((16, 16, 8))
    (8, 8, 32)
    """

    def __init__(self, layers: Any = (), *, projection: bool = False) -> None:
        self.layers = layers
        self.projection = projection

    def _branches(self, shape: Shape) -> dict[str, _chain.Chain]:
        """The two chains whose outputs are added."""
        main = named_layers(self.layers, ("layers", "projection"))
        if not self.projection:
            return {"main": main, "shortcut": []}
        channels = _chain.shapes(main, shape)[-1][-1]
        linear: Layer = Dense(channels, bias=False)
        if len(shape) > 1:
            kind = (Conv1D, Conv2D, Conv3D)[len(shape) - 2]
            linear = kind(channels, 1, stride=self.reach(shape)[1], bias=False)
        return {"main": main, "shortcut": [("linear", linear), ("norm", BatchNorm())]}

    def output_shape(self, shape: Shape) -> Shape:
        check_flags(self, "projection")
        main, shortcut = (_chain.shapes(c, shape)[-1] for c in self._branches(shape).values())
        if main != shortcut:
            raise ValueError(
                f"its layers give shape {main}, but its shortcut {shortcut}. Use padding='same', "
                "and projection=True where the channels or the stride change."
            )
        return main

    def macs(self, shape: Shape) -> int:
        steps = (_chain.walk(chain, shape) for chain in self._branches(shape).values())
        return sum(layer.macs(inputs) for walk in steps for _, layer, inputs in walk)

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return [super().reach(shape), *_chain.reaches(named_layers(self.layers), shape)][-1]

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        params, state = {}, {}
        for name, chain in self._branches(shape).items():
            params[name], state[name] = _chain.init(chain, shape, rng)
        return params, state

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Any:
        outputs, tapes = [], {}
        for name, chain in self._branches(x.shape[:-2] + x.shape[-1:]).items():
            y, tapes[name] = _chain.forward(chain, x, params[name], state[name], context)
            outputs.append(y)
        return np.add(outputs[0], outputs[1], out=context.like(y)), tapes

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Any:
        inputs, grads = [], {}
        for name, tape in cache.items():
            grad_x, grads[name] = _chain.backward(grad, tape, params[name], context)
            inputs.append(grad_x)
        return (inputs[0] + inputs[1] if context.needs_input_grad else None), grads


_chain.DISPOSABLE_OUTPUT.add(Residual)
