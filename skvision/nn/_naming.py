"""Names for layers, and nested parameters such as ``conv1__filters``."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias

from sklearn.base import BaseEstimator

from skvision.nn._layer import Layer

# What users write: bare layers, or named ones, of which "passthrough" and None are left out.
Layers: TypeAlias = Sequence[Layer | tuple[str, Layer | Literal["passthrough"] | None]]


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def _pairs(layers: object) -> list[tuple[str, object]]:
    """Name bare layers as `make_pipeline` names steps. Like `get_params`, it never raises."""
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


def named_layers(layers: Layers, reserved: Collection[str] = ()) -> list[tuple[str, Layer]]:
    """Check a `layers` argument, and return (name, layer) pairs without the skipped ones."""
    if not isinstance(layers, list | tuple):
        raise ValueError(f"layers must be a list of layers or (name, layer) pairs; got {layers!r}.")
    pairs = _pairs(layers)
    if "standardize" in reserved:  # a bare `Standardize` must not clash with the classifier's own
        pairs = [("standardize-1" if name == "standardize" else name, it) for name, it in pairs]
    counts = Counter(name for name, _ in pairs)
    for name, layer in pairs:
        if not isinstance(layer, Layer) and layer not in (None, "passthrough"):
            raise ValueError(f"layers must hold layers, such as nn.ReLU(); got {layer!r}.")
        if counts[name] > 1 or "__" in name or "/" in name or name in reserved:
            raise ValueError(
                f"Rename the layer {name!r}: names must be unique, without '__' or '/', and "
                "differ from the estimator's own parameters and layers."
            )
    return [(name, layer) for name, layer in pairs if isinstance(layer, Layer)]


def nested_params(layers: Layers | None) -> dict[str, object]:
    """The layers and their parameters, as `Pipeline.get_params` lists its steps."""
    params: dict[str, object] = {}
    for name, layer in _pairs(layers):
        params[name] = layer
        if isinstance(layer, Layer):
            params |= {f"{name}__{key}": value for key, value in layer.get_params().items()}
    return params


def replace_layers(owner: BaseEstimator, params: dict[str, object]) -> None:
    """Take from `params`, and apply to ``owner.layers``, the entries that name whole layers."""
    owner.layers = params.pop("layers", owner.layers)
    pairs, own = _pairs(owner.layers), owner.get_params(deep=False)
    new = {name: params.pop(name) for name, _ in pairs if name in params and name not in own}
    if new:
        owner.layers = [(name, new.get(name, layer)) for name, layer in pairs]
