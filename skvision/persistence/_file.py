"""A model file is a skops archive with one more member, which holds the format's version."""

import io
import json
import re
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TypedDict

from sklearn.base import BaseEstimator

from skvision._runtime.cache.fingerprint import versions
from skvision._runtime.extras import require
from skvision._runtime.files import atomic_write
from skvision._runtime.formats import FORMAT
from skvision._runtime.messages import note, warn
from skvision._runtime.types import StrPath
from skvision.persistence._foreign import keeping_samples, rebuild_search_trees
from skvision.persistence._types import (
    TRUSTED,
    check_networks,
    forget_folders,
    hide_network_paths,
    portable,
    use_public_paths,
)

_HEADER, _SCHEMA = "skvision.json", "schema.json"
_MOST_BYTES = 2**32
# To list scikit-learn's estimators, skops imports all its modules. These would bring in PyTorch,
# Dask and CuPy, for seconds. It passes over a module that is None in `sys.modules`.
_SLOW_IMPORTS = [f"sklearn.externals.array_api_compat.{it}" for it in ("torch", "dask", "cupy")]


class FileHeader(TypedDict):
    """A file's format, and the versions that wrote it."""

    format: int
    versions: dict[str, str]


def skops() -> ModuleType:
    """Import the library that does the encoding."""
    version = require("skops", "models", "A model file").__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (0, 16):
        raise ImportError(
            f"A model file needs skops 0.16 or later, since {version} may run code that a file "
            "names. Run: pip install --upgrade skops"
        )
    hidden = [name for name in _SLOW_IMPORTS if name not in sys.modules]
    try:
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        return require("skops.io", "models", "A model file")
    finally:
        for name in hidden:
            sys.modules.pop(name, None)


def _how_to_trust(names: list[str]) -> str:
    return f"trusted={names} to load, or --trusted {','.join(names)} to a command"


def save(model: BaseEstimator, path: StrPath) -> None:
    """Write an estimator or a pipeline to a file, atomically.

    The file holds all that prediction needs, pretrained weights too, and none of your folders:
    `memory` and `checkpoint` are saved as None, and `weights`, or a `model` that is a path, must
    be set again before another `fit`. It needs the ``models`` extra.

    It warns if `load` will have to be told to trust some types: your own classes, and decision
    trees, whose nodes a crafted file could abuse. It reads the file back before it replaces an
    older one, and refuses a model that would not load, holds a lambda, or passes 4 GiB.

    Parameters
    ----------
    model : estimator
        Fitted or not.
    path : str or path-like
        By convention it ends in ``.skv``.

    Examples
    --------
    >>> import tempfile
    >>> from skvision import LinearClassifier, load, save
    >>> model = LinearClassifier().fit([[0], [1]], ["dark", "light"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(model, folder + "/model.skv")
    ...     load(folder + "/model.skv").predict([[0.9]]).tolist()
    ['light']
    """
    if not hasattr(model, "get_params"):
        raise ValueError(f"save takes an estimator and then a path; got {model!r} first.")
    library = skops()
    with atomic_write(path) as file:
        try:
            content = library.dumps(portable(model))
        except Exception as error:
            raise ValueError(f"This model holds something that cannot be saved: {error}") from error
        content = _with_header(zipfile.ZipFile(io.BytesIO(content)), model)
        untrusted = _check_loadable(content)  # in memory, since a pipe cannot be read back
        file.write(content)
    if names := keeping_samples(model):
        note(
            f"{path} holds feature vectors of training images, since {' and '.join(names)} "
            "cannot predict without them."
        )
    if untrusted:
        warn(
            f"{path} is saved, but holds types that are unsafe in a file of unknown origin. "
            f"To open it, pass {_how_to_trust(untrusted)}."
        )


def _with_header(source: zipfile.ZipFile, model: BaseEstimator) -> bytes:
    """Copy skops's archive, with our header, our classes' public names, and no network's path."""
    schema = json.loads(source.read(_SCHEMA))
    if '"<lambda>"' in (text := json.dumps(schema)) or "<locals>" in text:
        raise ValueError("A lambda or a local function cannot be saved. Define it in a module.")
    if sum(member.file_size for member in source.infolist()) > _MOST_BYTES:
        raise ValueError("This model cannot be saved: it is larger than the limit of 4 GiB.")
    use_public_paths(schema)
    hide_network_paths(schema, model)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as target:
        target.writestr(_HEADER, json.dumps({"format": FORMAT, "versions": versions()}))
        target.writestr(_SCHEMA, json.dumps(schema), zipfile.ZIP_DEFLATED)
        for name in source.namelist():
            if name != _SCHEMA:
                target.writestr(name, source.read(name))
    return file.getvalue()


def _check_loadable(content: bytes) -> list[str]:
    """Read back what we are about to write. Return the types that need the user's trust."""
    library = skops()
    try:
        types = library.get_untrusted_types(data=content)
        library.loads(content, trusted=types)
    except Exception as error:
        raise ValueError(f"This model cannot be saved so that it loads again: {error}") from error
    return sorted(set(types) - set(TRUSTED))


def read_header(path: StrPath) -> FileHeader:
    """Check a file, and return its format and the versions that wrote it."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no model file {file}.")
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError("it unpacks to more than the limit of 4 GiB")
            header: FileHeader = json.loads(archive.read(_HEADER))
            is_newer = header["format"] > FORMAT
            if member := archive.testzip():
                raise ValueError(f"{member} fails its checksum")
    except Exception as error:  # a damaged archive raises many types
        raise ValueError(f"{file} is damaged, or no skvision model file: {error}.") from error
    if is_newer:
        raise ValueError(
            f"{file} has format version {header['format']}, newer than the {FORMAT} that this "
            "skvision reads. Upgrade skvision."
        )
    return header


def load(path: StrPath, *, trusted: Iterable[type | str] = ()) -> BaseEstimator:
    """Read a file that `save` wrote. No code from the file runs.

    Parameters
    ----------
    path : str or path-like
        The model file.
    trusted : list of types or of their full names, optional
        What to accept beyond skvision's and scikit-learn's estimators, such as your own layers
        or decision trees. Pass it only for a file whose author you trust.

    Returns
    -------
    estimator
        The model, as it was saved.

    Examples
    --------
    >>> import tempfile
    >>> from skvision import RawPixels, load, save
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(RawPixels(size=16), folder + "/pixels.skv")
    ...     load(folder + "/pixels.skv")
    RawPixels(size=16)
    """
    library, file = skops(), Path(path).expanduser()
    read_header(file)
    trusted = [trusted] if isinstance(trusted, str | type) else trusted
    allowed = TRUSTED + [
        t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in trusted
    ]
    try:
        unknown = sorted(set(library.get_untrusted_types(file=file)) - set(allowed))
        if not unknown:
            model = forget_folders(library.load(file, trusted=allowed))
            check_networks(model)
            rebuild_search_trees(model)
            return model
    except Exception as error:
        raise ValueError(f"Cannot load {file}: {type(error).__name__}: {error}") from error
    raise ValueError(
        f"{file} holds types that are not trusted. If you know them, pass {_how_to_trust(unknown)}."
    )
