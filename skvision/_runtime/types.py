"""Type aliases."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import sparray, spmatrix

if TYPE_CHECKING:
    from pandas import DataFrame

Array: TypeAlias = NDArray[Any]
Rows: TypeAlias = "Array | Sequence[Any] | DataFrame | sparray"  # any estimator's samples
Matrix: TypeAlias = Array | sparray | spmatrix
Shape: TypeAlias = tuple[int, ...]
StrPath: TypeAlias = str | PathLike[str]
Seed: TypeAlias = int | np.random.RandomState | None
Auto: TypeAlias = Literal["auto"]
Size: TypeAlias = int | tuple[int, int] | Auto | None
Device: TypeAlias = Literal["cpu", "numpy", "cuda"]
