"""Whether two things compute the same, so that one may stand in for the other.

This is stricter than `fingerprint`, whose hashes name checkpoints and so cannot change. A needless
difference here only costs time, while a missed one gives a model another's result.
"""

import dataclasses
import dis
import inspect
import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Literal, NamedTuple

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from skvision._runtime.fingerprint import INCIDENTAL, file_fingerprint, fingerprint
from skvision._runtime.pipelines import inherits_parameter, is_estimator, package_of

_SCALARS = bool | int | float | bytes | np.number | np.bool_
_CONSTANTS = (_SCALARS, str, os.PathLike, tuple, frozenset, range, slice, Enum, np.ndarray)
_CONTAINERS = (list, dict, set, Namespace, SimpleNamespace)
_CALLABLES = type | FunctionType | MethodType | partial | np.ufunc | BaseEstimator
_ADDING = {"append", "extend", "insert", "add", "update", "setdefault"}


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


def _is_library(module: str) -> bool:
    """Whether this is installed code, for which a version stands, or else the user's own."""
    if module == "__main__":  # in a worker process, that module's file is joblib's
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    known = str(module).partition(".")[0] in {"skvision", "sklearn", *sys.stdlib_module_names}
    return known or "site-packages" in file or "dist-packages" in file


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of some code, and of the code nested in it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _changed(code: CodeType, kind: Literal["GLOBAL", "ATTR"]) -> set[str]:
    """The globals, or the attributes, that some code assigns or adds to, as to a counter."""
    steps = list(_steps(code))
    names = {step.argval for step in steps if step.opname == f"STORE_{kind}"}
    # In `calls["fit"] += 1`, the name begins where the assignment's target does.
    targets = {_start(it) for it in steps if it.opname in ("STORE_SUBSCR", "STORE_ATTR")} - {None}
    for step, following in itertools.pairwise(steps):
        adds = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _ADDING
        if step.opname == f"LOAD_{kind}" and (adds or _start(step) in targets):
            names.add(step.argval)
    return names


def _start(step: dis.Instruction) -> tuple[int | None, int] | None:
    """The line and the column at which an instruction's source begins."""
    place = step.positions
    return None if place is None or place.col_offset is None else (place.lineno, place.col_offset)


def _is_setting(value: object) -> bool:
    """Whether this is data or code, unlike a lock, a logger or an open file."""
    is_record = dataclasses.is_dataclass(value) or hasattr(type(value), "to_numpy")
    return is_record or isinstance(value, (_CONSTANTS, _CONTAINERS, _CALLABLES))


def _globals_read(function: FunctionType) -> dict[str, object]:
    """The helpers and settings that a function reads, in the user's other modules too."""
    code = function.__code__
    steps = list(_steps(code))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} - _changed(
        code, "GLOBAL"
    )
    attributes = {it.argval for it in steps if it.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    attributes -= _changed(code, "ATTR")
    waiting = [(name, function.__globals__.get(name)) for name in sorted(names)]
    found, opened = {}, set()
    while waiting:
        name, value = waiting.pop()
        if _is_setting(value):
            found[name] = value
        elif isinstance(value, ModuleType) and not (_is_library(value.__name__) or value in opened):
            opened.add(value)
            waiting += [(f"{name}.{key}", vars(value).get(key)) for key in sorted(attributes)]
    return found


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
    """A class's own methods, and the settings that none of them changes."""
    members: dict[str, object] = {}
    for name, member in vars(cls).items():
        member = member.fget if isinstance(member, property) else member
        member = member.func if isinstance(member, cached_property) else member
        member = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(member, FunctionType) or (_is_setting(member) and not name.startswith("__")):
            members[name] = member
    # scikit-learn wraps `transform`, and a decorator may wrap anything.
    methods = [inspect.unwrap(it) for it in members.values() if isinstance(it, FunctionType)]
    codes = [method.__code__ for method in methods if isinstance(method, FunctionType)]
    changed = {name for code in codes for name in _changed(code, "ATTR")}
    return {
        name: member
        for name, member in members.items()
        if name not in changed or isinstance(member, FunctionType)
    }


class _Describer:
    """Turns anything into the plain values and containers that `fingerprint` hashes in full."""

    def __init__(self) -> None:
        self.texts: set[str] = set()  # any of which may be a path
        self.open: list[int] = []  # what is being described, to notice a cycle
        self.seen_code: dict[int, type | FunctionType] = {}  # helpers may call each other a lot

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
        if id(value) in self.seen_code:
            return "as before", list(self.seen_code).index(id(value))
        self.seen_code[id(value)] = value
        if isinstance(value, type):
            return self.describe(
                [_members(it) for it in value.__mro__ if not _is_library(it.__module__)], True
            )
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        bound = self.describe((value.__defaults__, value.__kwdefaults__, captured), frozen=True)
        # A wrapper takes on the `__module__` of what it wraps, but keeps its own globals.
        used = {} if _is_library(value.__globals__.get("__name__", "")) else _globals_read(value)
        return _body(value), bound, self.describe(used, frozen=True)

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
