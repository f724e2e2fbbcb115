"""Which of a pretrained network's weights are quantised to 8 bits."""

from typing import Literal, TypeAlias

from skvision.nn import Arrays, Chain, in_8_bits

Precision: TypeAlias = Literal["float32", "int8"]

# DINOv2's first two blocks stay in float32. Quantising them ruins the features of images with large
# blank areas, such as plankton.
_QUANTISED = {f"{part}{block}" for part in ("attention", "mlp") for block in range(2, 12)}


def has_int8_form(layers: Chain) -> bool:
    """Whether precision="int8" quantises any of these layers."""
    return any(name in _QUANTISED for name, _ in layers)


def in_precision(params: Arrays, precision: Precision) -> Arrays:
    """A network's parameters in this precision. Those that are in 8 bits stay so."""
    quantised = _QUANTISED if precision == "int8" else ()
    return {name: in_8_bits(it) if name in quantised else it for name, it in params.items()}
