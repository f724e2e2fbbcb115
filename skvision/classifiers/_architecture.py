"""The network that `CNNClassifier` designs when it is given no layers."""

import math

from skvision import nn
from skvision._runtime.types import Auto, Shape
from skvision.nn import Chain

_LONGEST_FINAL_SIDE = 11


def design(shape: Shape, width: int, depth: int | Auto) -> Chain:
    """Stages that each halve the resolution and double the channels, up to 8 times `width`.

    The first stage is one convolution on whitened patches; each later one is two. Pooling comes
    before normalisation, which then has a quarter of the work.
    """
    size = shape[:-1]
    conv = (nn.Conv1D, nn.Conv2D, nn.Conv3D)[len(size) - 1]
    if isinstance(depth, str):  # halve until the longest side is short
        depth = max(2, 1 + math.ceil(math.log2(max(size) / _LONGEST_FINAL_SIDE)))
    chain: Chain = []
    number = 0
    for stage in range(depth):
        filters = width * min(2**stage, 8)
        pooling = tuple(2 if side > 4 and stage < depth - 1 else 1 for side in size)
        kernel = tuple(3 if side > 1 else 1 for side in size)
        for position in range(2 if stage else 1):
            number += 1
            layer = conv(filters, kernel, padding="same", bias=False, whiten=number == 1)
            chain.append((f"conv{number}", layer))
            if max(pooling) > 1 and (position or not stage):
                chain.append((f"pool{stage + 1}", nn.MaxPool(pooling)))
            chain += [(f"norm{number}", nn.BatchNorm()), (f"relu{number}", nn.ReLU())]
        size = tuple(side // factor for side, factor in zip(size, pooling, strict=True))
    return [*chain, ("pool", nn.GlobalMaxPool()), ("scale", nn.Scale(0.25))]


def micro_batch_size(chain: Chain, shape: Shape, batch_size: int) -> int:
    """Enough work in each piece to outweigh Python's share, and two pieces at least."""
    values = sum(map(math.prod, nn.shapes(chain, shape)))
    wanted = 64 if values < 2**17 else 32 if values < 2**20 else 16 if values < 2**21 else 8
    return max(8, min(wanted, math.ceil(batch_size / 2)))
