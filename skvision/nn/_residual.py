"""The residual block (He, Zhang, Ren and Sun, 2016)."""

from typing import Self

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags
from skvision.nn import _chain
from skvision.nn._backends.protocol import Backward, Gradients, Result
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D
from skvision.nn._dense import Dense
from skvision.nn._layer import Context, Layer
from skvision.nn._naming import Layers, named_layers, nested_params, replace_layers
from skvision.nn._normalization import BatchNorm
from skvision.nn._trees import Arrays


def add_branches(
    branches: dict[str, _chain.LayerSteps],
    x: Array,
    params: Arrays,
    state: Arrays,
    context: Context,
    relu: bool = False,
) -> Result:
    """Run both branches on the same input, add their outputs, and optionally apply a ReLU."""
    (main, main_backward), (shortcut, shortcut_backward) = (
        _chain.run(branches[name], x, params[name], state[name], context)
        for name in ("main", "shortcut")
    )
    y, sum_backward = context._backend.add(main, shortcut, relu, context)

    def backward(grad: Array, context: Context) -> Gradients:
        grad_sum, _ = sum_backward(grad, context)
        assert grad_sum is not None
        through_main, main_grads = main_backward(grad_sum, context)
        through_shortcut, shortcut_grads = shortcut_backward(grad_sum, context)
        grads = {"main": main_grads, "shortcut": shortcut_grads}
        if not context.needs_input_grad or through_main is None or through_shortcut is None:
            return None, grads
        return context._backend.add(through_main, through_shortcut, False, context)[0], grads

    return y, backward


class Residual(Layer):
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

    def __init__(self, layers: Layers = (), *, projection: bool = False) -> None:
        self.layers = layers
        self.projection = projection

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters; with `deep`, also the inner layers and their parameters."""
        return (nested_params(self.layers) if deep else {}) | super().get_params(deep)

    def set_params(self, **params: object) -> Self:
        """Set parameters. A layer's name replaces the layer; "passthrough" leaves it out."""
        replace_layers(self, params)
        return super().set_params(**params)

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
                f"its layers give shape {main}, but its shortcut gives {shortcut}. Use "
                "padding='same', and projection=True if the channels or the stride change."
            )
        return main

    def macs(self, shape: Shape) -> int:
        steps = (_chain.walk(chain, shape) for chain in self._branches(shape).values())
        return sum(layer.macs(inputs) for walk in steps for _, layer, inputs in walk)

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        reaches = list(_chain.reaches(named_layers(self.layers), shape))
        return reaches[-1] if reaches else super().reach(shape)

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        params, state = {}, {}
        for name, chain in self._branches(shape).items():
            params[name], state[name] = _chain.init(chain, shape, rng)
        return params, state

    def forward(self, x: Array, params: Arrays, state: Arrays, context: Context) -> Result:
        chains = self._branches(x.shape[:-2] + x.shape[-1:])
        branches = {name: _chain.as_written(chain) for name, chain in chains.items()}
        return add_branches(branches, x, params, state, context)

    def backward(self, grad: Array, cache: Backward, params: Arrays, context: Context) -> Gradients:
        return cache(grad, context)
