"""Checks of parameters and labels, with messages that name the argument and what it accepts."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from skvision._runtime.types import Seed


def _invalid(name: str, value: object, wanted: list[str]) -> ValueError:
    listed = wanted[0] if len(wanted) == 1 else f"{', '.join(wanted[:-1])} or {wanted[-1]}"
    return ValueError(f"{name} must be {listed}; got {value!r}.")


def _is_among(value: object, options: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def check_choice(name: str, value: object, options: Collection[str | None]) -> None:
    """Raise unless `value` is one of `options`."""
    if not _is_among(value, options):
        raise _invalid(name, value, [repr(option) for option in options])


def check_flags(owner: object, *names: str) -> None:
    """Raise unless these attributes are booleans: the string "False" would count as true."""
    for name in names:
        if not isinstance(getattr(owner, name), bool | np.bool_):
            raise _invalid(name, getattr(owner, name), ["True", "False"])


def check_integer(
    name: str,
    value: object,
    low: int = 1,
    high: float = math.inf,
    also: Collection[str | None] = (),
) -> None:
    """Raise unless `value` is an integer in [low, high], or among `also`."""
    number = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else math.nan
    if not (_is_among(value, also) or low <= number <= high):
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise _invalid(name, value, [f"an integer {bounds}", *map(repr, also)])


def check_number(
    name: str, value: object, interval: str = "[0, inf)", also: Collection[str | None] = ()
) -> None:
    """Raise unless `value` lies in an interval written like "[0, 1)", or among `also`."""
    low, high = map(float, interval[1:-1].split(","))
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    above = number >= low if interval[0] == "[" else number > low
    below = number <= high if interval[-1] == "]" else number < high
    if not (_is_among(value, also) or (above and below)):
        raise _invalid(name, value, [f"a number in {interval}", *map(repr, also)])


def per_axis(name: str, value: Any, axes: int, low: int = 1) -> tuple[int, ...]:
    """Expand an integer to one for each axis, or check a sequence of them."""
    values = tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value,) * axes
    if len(values) != axes:
        raise _invalid(name, value, ["an integer", f"{axes} of them, one for each axis"])
    for item in values:
        check_integer(name, item, low)
    return tuple(map(int, values))


def check_seed(random_state: object) -> None:
    """Raise unless this is a `random_state`. Nothing is drawn from it."""
    try:
        check_random_state(random_state)
    except ValueError:
        wanted = ["a non-negative integer", "a RandomState", "None"]
        raise _invalid("random_state", random_state, wanted) from None


def draw_seed(random_state: Seed) -> int:
    """Draw from a `random_state` the integer that seeds everything else."""
    check_seed(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _is_missing(label: object) -> bool:
    if isinstance(label, str | bytes):
        return not label
    try:
        return label is None or bool(label != label)  # NaN and NaT differ from themselves
    except TypeError:  # pandas' NA has no truth value
        return True
    except ValueError:  # an array, which is refused elsewhere
        return False


def refuse_missing(y: ArrayLike, name: str = "y") -> None:
    """Raise for a label that is None, NaN, NA, masked or empty.

    Call this before ``np.asarray``, which turns NaN among text into the label "nan".
    """
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has missing (masked) labels. Label those samples or drop them.")
    labels = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if labels.dtype.kind in "biu" or not labels.ndim:
        return
    for index, label in enumerate(labels.ravel().tolist()):
        if _is_missing(label):
            row = index * len(labels) // labels.size
            shown = "NaN" if isinstance(label, float) else repr(label)
            raise ValueError(
                f"Input {name} contains {shown}. The label {name}[{row}] is missing: label that "
                "sample or drop it."
            )


def integer_seed(random_state: Seed) -> int:
    """A `random_state` as an integer that a user can pass again: itself, if it is one."""
    drawn = draw_seed(random_state)
    return int(random_state) if isinstance(random_state, Integral) else drawn
