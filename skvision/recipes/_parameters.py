"""Reaching the parameters of a pipeline's steps by their short names."""

from __future__ import annotations

from typing import TYPE_CHECKING

from skvision._runtime.text import first_few

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def set_everywhere(model: BaseEstimator, name: str, value: object) -> BaseEstimator:
    """Set a parameter in every step that has it."""
    keys = [key for key in model.get_params() if key.rpartition("__")[2] == name]
    return model.set_params(**dict.fromkeys(keys, value))


def full_name(model: BaseEstimator, name: str) -> str:
    """Expand a parameter's short name, such as "n_words", to its path in a pipeline."""
    known = list(model.get_params())
    if name in known:
        return name
    found = [key for key in known if key.endswith(f"__{name}")]
    if not found:
        short = sorted({key.rpartition("__")[2] for key in known if "__" in key})
        raise ValueError(f"This model has no parameter {name!r}. It has: {', '.join(short)}.")
    if len(found) > 1:
        raise ValueError(f"{name!r} could mean {first_few(found, 4)}. Give the full name.")
    return str(found[0])
