"""Type aliases."""

from os import PathLike
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
StrPath: TypeAlias = str | PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
Auto: TypeAlias = Literal["auto"]
Size: TypeAlias = int | tuple[int, int] | Auto | None
Device: TypeAlias = Literal["cpu", "cuda"]
