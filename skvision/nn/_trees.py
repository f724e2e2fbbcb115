"""Nested dicts of arrays, the form of a network's parameters, state and gradients."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from skvision._runtime.types import Array

Arrays: TypeAlias = dict[str, Any]  # arrays by name; a block of layers nests one for each layer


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
