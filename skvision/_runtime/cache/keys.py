"""Cache keys. Two computations with equal keys give the same result.

Only skvision's and scikit-learn's code is known to depend on nothing but its parameters. Any other
code may read a file or a global value, so it equals only itself, and only for the current call.
"""

import hashlib
import os
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import NamedTuple
from weakref import WeakKeyDictionary

import joblib
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator

from skvision._runtime.cache.fingerprint import INCIDENTAL, file_fingerprint, fingerprint, versions
from skvision._runtime.pipelines import inherits_parameter, is_estimator, package_of

_SCALARS = bool | int | float | bytes | np.number | np.bool_
_KNOWN_CODE = {"skvision", "sklearn"}
# The classes of these packages hold the data and the parameters that the known code works on.
_KNOWN_VALUES = {"builtins", "collections", "functools", "numpy", "scipy", "pandas", "PIL"}

# Unlike an `id`, such a name is never reused for another object or in another process.
_names: WeakKeyDictionary[object, str] = WeakKeyDictionary()


class Key(NamedTuple):
    """A hash, and whether it is still valid in a later call."""

    hash: str
    is_lasting: bool


def key_of(*values: object) -> Key:
    """The key of any values, such as estimators, arrays and other keys."""
    describer = _Describer()
    try:
        described = fingerprint(describer.describe(values))
    except Exception:  # a model may hold anything, such as a lock; it then equals nothing
        return Key(uuid.uuid4().hex, is_lasting=False)
    setting = versions(), _own_source(), get_config()["transform_output"]
    return Key(fingerprint(described, setting), describer.is_lasting)


def data_key(*data: object) -> Key:
    """The key of samples, and of the content of every file that they name, in whatever column."""
    paths = map(os.path.expanduser, _texts_in(data))
    files = [file_fingerprint(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113
    return key_of(data, files)


def _texts_in(value: object) -> Iterator[str | os.PathLike[str]]:
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item)


@cache
def _own_source() -> str:
    """Hash skvision's source, since an install from git may change and keep its version."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _contents(path: str | os.PathLike[str]) -> list[tuple[str, str]]:
    """The hashes of a file of weights, or of the files in a folder of them."""
    root = Path(path).expanduser()
    files = sorted(root.iterdir()) if root.is_dir() else [root]
    return [(file.name, file_fingerprint(file)) for file in files if file.is_file()]


class _Describer:
    """Turns anything into the plain values and containers that `fingerprint` hashes in full."""

    def __init__(self) -> None:
        self.is_lasting = True
        self._open: list[int] = []  # what is being described, to notice a cycle

    def describe(self, value: object, frozen: bool = False) -> object:
        """Within `frozen` values, which `clone` does not reset, all fitted state counts."""
        if value is None or isinstance(value, _SCALARS) or sparse.issparse(value):
            return value
        if isinstance(value, str | os.PathLike):
            return os.fsdecode(value)
        if id(value) in self._open:
            return "cycle", self._open.index(id(value))
        self._open.append(id(value))
        described = self._compound(value, frozen)
        self._open.pop()
        return described

    def _compound(self, value: object, frozen: bool) -> object:
        if isinstance(value, Key):
            self.is_lasting &= value.is_lasting
            return value.hash
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return self.describe(value.tolist(), frozen) if value.dtype.kind in "OUT" else value
        if isinstance(value, list | tuple):
            return type(value).__name__, [self.describe(item, frozen) for item in value]
        if isinstance(value, dict):
            return "dict", [(repr(key), self.describe(it, frozen)) for key, it in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(fingerprint(self.describe(item, frozen)) for item in value)
        if isinstance(value, type | FunctionType):
            return self._code(value)
        if is_estimator(value):
            return self._code(type(value)), self._state(value, frozen)
        if package_of(type(value)) == "pandas" or isinstance(value, np.ufunc):
            self.is_lasting &= not isinstance(value, np.ufunc) or value.__name__ in vars(np)
            return joblib.hash(value)
        parts = value.__reduce_ex__(4)  # how pickle would rebuild it
        if isinstance(parts, str):  # by its name alone, as a compiled function is
            return self._identity(value)
        state = [list(part) if isinstance(part, Iterator) else part for part in parts[1:]]
        return self._code(type(value)), self.describe(state, frozen=True)

    def _code(self, value: type | FunctionType) -> object:
        package = package_of(value)
        if isinstance(value, type):
            is_known = package in _KNOWN_CODE | _KNOWN_VALUES
        else:  # a wrapper of the user's takes on the names of the function that it wraps
            named = getattr(sys.modules.get(value.__module__), value.__qualname__, None)
            is_known = package in _KNOWN_CODE and named is value
        return (value.__module__, value.__qualname__) if is_known else self._identity(value)

    def _identity(self, value: object) -> str:
        self.is_lasting = False
        return _names.setdefault(value, uuid.uuid4().hex)

    def _state(self, estimator: BaseEstimator, frozen: bool) -> object:
        own_clone = getattr(type(estimator), "__sklearn_clone__", None)
        frozen = frozen or own_clone not in (None, BaseEstimator.__sklearn_clone__)
        # `clone` copies these two besides the parameters.
        copied = ("_sklearn_output_config", "_metadata_request")
        others = {name: it for name, it in vars(estimator).items() if frozen or name in copied}
        package = package_of(type(estimator))
        state: dict[str, object] = {}
        for name, value in (others | estimator.get_params(deep=False)).items():
            is_known = package in _KNOWN_CODE or inherits_parameter(estimator, name)
            if name == "weights" and package == "skvision" and value is not None:
                state[name] = _contents(value)
            elif name == "model" and hasattr(estimator, "_model_key") and "graph_" not in others:
                state[name] = estimator._model_key()
            elif not (is_known and name in INCIDENTAL):
                state[name] = self.describe(value, frozen)
        return state
