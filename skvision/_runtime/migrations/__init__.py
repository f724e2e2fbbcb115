"""What changed from each stored format to the next, with the modules named after packages.

In each module, ``MIGRATIONS[n][kind]`` changes a state of format n into one of format n + 1, in
place. A kind is "checkpoint", or the name of one of our classes; it then applies to the subclasses
too. Each must leave a newer state alone: a user's own `__getstate__` may have dropped the version.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]
Migrations: TypeAlias = dict[int, dict[str, Callable[[State], None]]]


def new_parameters(**defaults: object) -> Callable[[State], None]:
    """A migration that adds the attributes that a state lacks."""
    return lambda state: state.update(defaults | state)
