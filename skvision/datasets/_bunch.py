"""What every loader returns."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.types import Array, StrPath

Loaded: TypeAlias = Bunch | tuple[Array, Array]  # the pair with `return_X_y`


def existing(path: StrPath) -> Path:
    """Make a path absolute, so that it holds in any worker and after any change of folder."""
    full = Path(path).expanduser().absolute()
    if not full.exists():
        raise FileNotFoundError(f"There is no file or folder {full}.")
    return full


def labelled(
    X: Array, y: Array, return_X_y: bool, target_names: Sequence[str] | None = None, **more: object
) -> Loaded:
    """Return ``(X, y)``, or a Bunch in which `data` and `images` are both `X`."""
    if return_X_y:
        return X, y
    names = sorted(set(y.tolist())) if target_names is None else target_names
    return Bunch(data=X, images=X, target=y, target_names=np.array(names), **more)
