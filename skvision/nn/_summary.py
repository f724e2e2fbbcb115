"""A table of each layer's shape, size and cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skvision._runtime.text import table
from skvision._runtime.types import Shape
from skvision._runtime.validation import per_axis
from skvision.nn import _chain
from skvision.nn._naming import Layers, named_layers
from skvision.nn._trees import leaves


class LayerSummary(NamedTuple):
    """One row of a `Summary`."""

    name: str
    output_shape: Shape
    parameters: int
    macs: int
    flops: int
    receptive_field: Shape


@dataclass(frozen=True, repr=False)
class Summary:
    """The result of `summary`. It prints as a table.

    Parameters
    ----------
    layers : list of named tuples
        Each has ``name``, ``output_shape``, ``parameters``, ``macs``, ``flops`` and
        ``receptive_field``.
    parameters, macs, flops : int
        The totals, for one sample.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.summary([nn.Conv2D(8, 3), nn.Conv2D(8, 3)], (9, 9, 1)).layers[-1].receptive_field
    (5, 5)
    """

    layers: list[LayerSummary]
    parameters: int
    macs: int
    flops: int

    def __repr__(self) -> str:
        def cells(name: str, shape: Shape, counts: list[int], field: Shape) -> list[str]:
            sizes = ["x".join(map(str, sizes)) for sizes in (shape, field)]
            return [name, sizes[0], *(f"{count:,}" for count in counts), sizes[1]]

        header = ["layer", "output", "parameters", "MACs", "FLOPs", "receptive field"]
        total = cells("total", (), [self.parameters, self.macs, self.flops], ())
        rows = (cells(name, shape, counts, field) for name, shape, *counts, field in self.layers)
        return table([header, *rows, total])


def summary(layers: Layers, input_shape: Shape) -> Summary:
    """Compute each layer's output shape, size, cost and receptive field.

    Parameters
    ----------
    layers : list of Layer or of (str, Layer)
        The network.
    input_shape : tuple of int
        One sample's shape, ``(*spatial, channels)``.

    Returns
    -------
    Summary
        MACs are the multiply-accumulates of the layers as defined, without any fast algorithm.

    Examples
    --------
    >>> from skvision import nn
    >>> nn.summary([nn.Conv2D(6, 5), nn.MaxPool(2)], (32, 32, 1))
    layer     output  parameters     MACs    FLOPs  receptive field
    conv2d   28x28x6         156  117,600  235,200              5x5
    maxpool  14x14x6           0        0        0              6x6
    total                    156  117,600  235,200
    """
    chain, shape = named_layers(layers), per_axis("input_shape", input_shape, np.size(input_shape))
    rows = []
    steps = zip(_chain.walk(chain, shape), _chain.reaches(chain, shape), strict=True)
    for (name, layer, inputs), (field, _) in steps:
        params, _ = layer.init(inputs, np.random.default_rng(0))
        count, macs = sum(array.size for _, array in leaves(params)), layer.macs(inputs)
        rows.append(LayerSummary(name, layer.output_shape(inputs), count, macs, 2 * macs, field))
    macs = sum(row.macs for row in rows)
    return Summary(rows, sum(row.parameters for row in rows), macs, 2 * macs)
