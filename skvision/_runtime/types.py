"""Type aliases."""

from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
StrPath: TypeAlias = str | PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
Size: TypeAlias = int | tuple[int, int] | str | None
