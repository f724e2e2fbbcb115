"""Hashes of data and parameters, which name checkpoints.

A fingerprint depends on values alone. It survives a move of a module and a new parameter left at
its default, so that a later release finds the checkpoints of this one. The cache
uses `keys`, which is stricter.
"""

import hashlib
import inspect
from functools import cache
from importlib import metadata
from numbers import Integral, Real
from pathlib import Path
from types import CodeType, FunctionType

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skvision._runtime.pipelines import is_estimator, package_of
from skvision._runtime.types import StrPath
from skvision._runtime.version import VERSION

# These change how a result is computed, never what it is.
INCIDENTAL = frozenset({"n_jobs", "verbose", "memory", "checkpoint", "cache_size"})


def fingerprint(*values: object) -> str:
    """Hash arrays, containers, functions and the parameters of estimators."""
    digest = hashlib.sha256()
    _feed(digest, values)
    return digest.hexdigest()[:32]


def file_fingerprint(path: StrPath) -> str:
    """Hash a file's bytes: its size and date would miss some edits."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def _dependency_versions() -> dict[str, str]:
    import cv2

    names = ("numpy", "scipy", "scikit-learn", "pillow")
    return {name: metadata.version(name) for name in names} | {"opencv": cv2.__version__}


def versions() -> dict[str, str]:
    """The versions that a result depends on."""
    return {"skvision": VERSION} | _dependency_versions()


def _feed(digest: "hashlib._Hash", value: object) -> None:
    def tag(text: str) -> None:
        digest.update(f"{len(text)}:{text}".encode(errors="backslashreplace"))

    if value is None or isinstance(value, bool | np.bool_ | bytes):
        tag(f"constant {value!s}")
    elif isinstance(value, str):
        tag(f"text {value}")
    elif isinstance(value, Real):
        tag(f"number {int(value) if isinstance(value, Integral) else float(value)}")
    elif isinstance(value, list | tuple):
        tag(f"sequence {len(value)}")
        for item in value:
            _feed(digest, item)
    elif isinstance(value, dict):
        tag("mapping")
        _feed(digest, sorted(value.items(), key=lambda pair: str(pair[0])))
    elif isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        _feed(digest, value.tolist())
    elif isinstance(value, np.ndarray):
        tag(f"array {value.dtype.str} {value.shape}")
        rows = np.atleast_1d(value)
        step = max(1, 2**22 // max(1, rows[:1].size))  # a memory map is never copied whole
        for start in range(0, len(rows), step):
            digest.update(np.ascontiguousarray(rows[start : start + step]).view(np.uint8).data)
    elif isinstance(value, sparse.sparray | sparse.spmatrix):
        rows = value.tocsr()
        _feed(digest, ("sparse", rows.shape, rows.data, rows.indices, rows.indptr))
    elif isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        plain = [item for item in captured if not isinstance(item, type) and item is not value]
        _feed(digest, (value.__qualname__, value.__code__, value.__defaults__, plain))
    elif isinstance(value, CodeType):
        _feed(digest, (value.co_code, value.co_consts, value.co_names))
    elif isinstance(value, set | frozenset):
        _feed(digest, sorted(map(fingerprint, value)))
    elif is_estimator(value):
        _feed(digest, (type(value).__name__, _own_code(type(value)), _settings(value)))
    else:
        tag(joblib.hash(value))


def _own_code(cls: type) -> list[object]:
    """The methods of a user's class, so that editing one invalidates what it computed."""
    return [
        member
        for base in cls.__mro__
        if package_of(base) not in ("skvision", "sklearn")
        for member in vars(base).values()
        if isinstance(member, FunctionType)
    ]


def _settings(estimator: BaseEstimator) -> dict[str, object]:
    declared = inspect.signature(type(estimator)).parameters
    return {
        name: value
        for name, value in estimator.get_params(deep=False).items()
        if name not in INCIDENTAL
        and not (
            name in declared
            and type(value) is type(declared[name].default)
            and fingerprint(value) == fingerprint(declared[name].default)
        )
    }
