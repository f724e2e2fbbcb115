"""Whether two things compute the same, so that one may stand in for the other.

This is stricter than `fingerprint`, whose hashes name checkpoints and so cannot change. A needless
difference here only costs time, while a missed one gives a model another's result.
"""

import dis
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skvision._runtime.fingerprint import INCIDENTAL, file_fingerprint, fingerprint
from skvision._runtime.pipelines import inherits_parameter, is_estimator, package_of

_SCALARS = bool | int | float | bytes | np.number | np.bool_
_CONSTANTS = _SCALARS | str | os.PathLike | tuple | np.ndarray | BaseEstimator


class Identity(NamedTuple):
    """A hash, and the existing files and folders that the hashed values name."""

    hash: str
    paths: list[str]

    def file_hashes(self) -> dict[str, str]:
        """The hash of each of those files, and of each file below those folders."""
        paths = [Path(path) for path in self.paths]
        files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
        return {str(file): file_fingerprint(file) for file in files if file.is_file()}


def identity(*values: object) -> Identity:
    """Hash values, classes by their full names and code, and what frozen estimators learned."""
    describer = _Describer()
    description = describer.describe(values)
    # "/" and "." are likelier separators than folders. Unlike Path, os.path takes any text.
    texts = map(os.path.expanduser, (text for text in describer.texts if text.strip("./\\~")))
    return Identity(fingerprint(description), sorted(filter(os.path.exists, texts)))


def _is_library(value: type | FunctionType) -> bool:
    """Whether this is installed code, for which a version stands, or else the user's own."""
    file = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
    known = package_of(value) in {"skvision", "sklearn", *sys.stdlib_module_names}
    return known or "site-packages" in file or "dist-packages" in file


def _names(code: CodeType, operation: str) -> Iterator[str]:
    """The names that some code, or code nested in it, uses in this operation."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == operation)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, operation)


def _globals_read(function: FunctionType) -> dict[str, object]:
    """The helpers and constants that a function uses. What it assigns is no constant."""
    code = function.__code__
    names = set(_names(code, "LOAD_GLOBAL")) - set(_names(code, "STORE_GLOBAL"))
    found = {name: function.__globals__.get(name) for name in names}
    return {name: it for name, it in found.items() if isinstance(it, _CONSTANTS | FunctionType)}


def _body(function: FunctionType) -> CodeType | str:
    """A function's code; or its source if it asserts, which processes may compile differently."""
    code = function.__code__
    steps = dis.get_instructions(code)
    asserts = any("assertion" in (step.opname + step.argrepr).lower() for step in steps)
    try:
        return inspect.getsource(code) if asserts else code
    except OSError:
        return code


def _members(cls: type) -> dict[str, object]:
    """A class's own methods, and the constants that none of them assigns."""
    members: dict[str, object] = {}
    for name, member in vars(cls).items():
        member = member.fget if isinstance(member, property) else member
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        is_constant = isinstance(member, _CONSTANTS) and not name.startswith("__")
        if isinstance(member, FunctionType) or is_constant:
            members[name] = member
    methods = [member for member in members.values() if isinstance(member, FunctionType)]
    assigned = {name for method in methods for name in _names(method.__code__, "STORE_ATTR")}
    return {name: member for name, member in members.items() if name not in assigned}


class _Describer:
    """Turns anything into the plain values and containers that `fingerprint` hashes in full."""

    def __init__(self) -> None:
        self.texts: set[str] = set()  # any of which may be a path
        self.open: list[int] = []  # what is being described, to notice a cycle

    def describe(self, value: object, frozen: bool = False) -> object:
        """Within `frozen` values, which `clone` does not reset, all fitted state counts."""
        if value is None or isinstance(value, _SCALARS) or sparse.issparse(value):
            return value
        if isinstance(value, str | os.PathLike):
            self.texts.add(os.fsdecode(value))
            return os.fsdecode(value)
        if id(value) in self.open:
            return "cycle", self.open.index(id(value))
        self.open.append(id(value))
        described = self._compound(value, frozen)
        self.open.pop()
        return described

    def _compound(self, value: object, frozen: bool) -> object:
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return self.describe(value.tolist(), frozen) if value.dtype.kind in "OUT" else value
        if isinstance(value, list | tuple):
            return type(value).__name__, [self.describe(item, frozen) for item in value]
        if isinstance(value, dict):
            return {repr(key): self.describe(item, frozen) for key, item in value.items()}
        if isinstance(value, set | frozenset):
            return sorted(fingerprint(self.describe(item, frozen)) for item in value)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type | FunctionType):
            version = getattr(sys.modules.get(package_of(value)), "__version__", None)
            return value.__module__, value.__qualname__, str(version), self._code(value)
        if is_estimator(value):
            return self.describe(type(value)), self._state(value, frozen)
        if hasattr(value, "to_numpy"):  # a data frame or a column, whose cells may be paths
            return joblib.hash(value), self.describe(value.to_numpy())
        try:
            recipe = value.__reduce_ex__(4)  # how pickle would rebuild it
        except TypeError:
            return joblib.hash(value)
        if isinstance(recipe, str):
            return joblib.hash(value)
        parts = [list(part) if isinstance(part, Iterator) else part for part in recipe]
        return self.describe(parts, frozen=True)

    def _code(self, value: type | FunctionType) -> object:
        if isinstance(value, type):
            return self.describe(
                [_members(it) for it in value.__mro__ if not _is_library(it)], True
            )
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        bound = self.describe((value.__defaults__, value.__kwdefaults__, captured), frozen=True)
        used = None if _is_library(value) else self.describe(_globals_read(value), frozen=True)
        return _body(value), bound, used

    def _state(self, estimator: BaseEstimator, frozen: bool) -> object:
        parameters = estimator.get_params(deep=False)
        own_clone = inspect.getattr_static(estimator, "__sklearn_clone__", None)
        frozen = frozen or own_clone not in (None, BaseEstimator.__sklearn_clone__)
        ignored = {name for name in INCIDENTAL if inherits_parameter(estimator, name)}
        # `clone` copies these two besides the parameters.
        copied = ("_sklearn_output_config", "_metadata_request")
        others = {key: it for key, it in vars(estimator).items() if frozen or key in copied}
        state = {key: it for key, it in (others | parameters).items() if key not in ignored}
        return self.describe(state, frozen)
