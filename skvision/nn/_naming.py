"""Names for layers, and nested parameters such as ``conv1__filters``."""

from collections import Counter
from typing import Any, Self

from sklearn.base import BaseEstimator

from skvision.nn._layer import Layer


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def _pairs(layers: Any) -> list[tuple[str, Any]]:
    """Name bare layers as `make_pipeline` names steps. Never raises: `get_params` may not."""
    items = layers if isinstance(layers, list | tuple) else []
    totals = Counter(type(item).__name__.lower() for item in items)
    seen: Counter[str] = Counter()
    pairs = []
    for item in items:
        name = type(item).__name__.lower()
        seen[name] += 1
        numbered = f"{name}-{seen[name]}" if totals[name] > 1 else name
        pairs.append((item[0], item[1]) if _is_pair(item) else (numbered, item))
    return pairs


def named_layers(layers: Any, reserved: Any = ()) -> list[tuple[str, Layer]]:
    """Check a `layers` argument, and return (name, layer) pairs without the skipped ones."""
    if not isinstance(layers, list | tuple):
        raise ValueError(f"layers must be a list of layers or (name, layer) pairs; got {layers!r}.")
    pairs = _pairs(layers)
    counts = Counter(name for name, _ in pairs)
    for name, layer in pairs:
        if not isinstance(layer, Layer) and layer not in (None, "passthrough"):
            raise ValueError(f"layers must hold layers, such as nn.ReLU(); got {layer!r}.")
        if counts[name] > 1 or "__" in name or "/" in name or name in reserved:
            raise ValueError(
                f"Rename the layer {name!r}: names must be unique, without '__' or '/', and "
                "differ from the names of the parameters beside them."
            )
    return [(name, layer) for name, layer in pairs if isinstance(layer, Layer)]


class NestedLayersMixin(BaseEstimator):
    """Makes the layers in `layers` parameters of their owner, as a Pipeline does its steps."""

    layers: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; with `deep`, also the layers and theirs."""
        params: dict[str, Any] = super().get_params(deep=deep)
        for name, layer in _pairs(self.layers) if deep else []:
            params.setdefault(name, layer)
            if isinstance(layer, Layer):
                params |= {f"{name}__{key}": value for key, value in layer.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A layer's name replaces the layer; "passthrough" leaves it out."""
        self.layers = params.pop("layers", self.layers)
        pairs, own = _pairs(self.layers), super().get_params(deep=False)
        new = {name: params.pop(name) for name, _ in pairs if name in params and name not in own}
        if new:
            self.layers = [(name, new.get(name, layer)) for name, layer in pairs]
        super().set_params(**params)
        return self
