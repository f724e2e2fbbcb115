"""Missing labels, in whatever container they come."""

import numpy as np
from numpy.typing import ArrayLike


def _is_missing(label: object) -> bool:
    if isinstance(label, str | bytes):
        return not label
    try:
        return label is None or bool(label != label)  # NaN and NaT differ from themselves
    except TypeError:  # pandas' NA will not say
        return True
    except ValueError:  # an array, which is refused elsewhere
        return False


def refuse_missing(y: ArrayLike, name: str = "y") -> None:
    """Raise for a label that is None, NaN, NA, masked or empty.

    Call this before ``np.asarray``, which turns NaN among text into the label "nan".
    """
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has masked labels, which are missing. Label them or drop them.")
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
