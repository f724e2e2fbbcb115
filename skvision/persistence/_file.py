"""A model file is a skops archive with one more member, which holds the format's version."""

import io
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TypedDict

from sklearn.base import BaseEstimator

from skvision._runtime.extras import require
from skvision._runtime.files import atomic_write
from skvision._runtime.fingerprint import versions
from skvision._runtime.formats import FORMAT
from skvision._runtime.types import StrPath
from skvision.persistence._types import TRUSTED, forget_folders, portable, use_public_paths

_HEADER, _SCHEMA = "skvision.json", "schema.json"
_MOST_BYTES = 2**32


class Header(TypedDict):
    """A file's format, and the versions that wrote it."""

    format: int
    versions: dict[str, str]


def skops() -> ModuleType:
    """Import the library that does the encoding."""
    return require("skops.io", "models", "A model file")


def save(model: BaseEstimator, path: StrPath) -> None:
    """Write an estimator or a pipeline to a file, atomically.

    The file holds all that prediction needs, pretrained weights too. The `memory` and `checkpoint`
    of skvision's and scikit-learn's estimators are saved as None. It needs the ``models`` extra.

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
    dumps = skops().dumps
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as target:
        try:
            source = zipfile.ZipFile(io.BytesIO(dumps(portable(model))))
        except Exception as error:
            raise ValueError(f"This model holds something that cannot be saved: {error}") from error
        schema = json.loads(source.read(_SCHEMA))
        if '"<lambda>"' in (text := json.dumps(schema)) or "<locals>" in text:
            raise ValueError("A lambda or a local function cannot be saved. Define it in a module.")
        use_public_paths(schema)
        target.writestr(_HEADER, json.dumps({"format": FORMAT, "versions": versions()}))
        target.writestr(_SCHEMA, json.dumps(schema), zipfile.ZIP_DEFLATED)
        for name in source.namelist():
            if name != _SCHEMA:
                target.writestr(name, source.read(name))


def read_header(path: StrPath) -> Header:
    """Check a file, and return its format and the versions that wrote it."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no model file {file}.")
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError("it unpacks to more than the limit of 4 GiB")
            header: Header = json.loads(archive.read(_HEADER))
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
        The file.
    trusted : list of types or of their full names, optional
        What to accept beyond skvision's and scikit-learn's estimators, such as your own layers.

    Returns
    -------
    estimator

    Examples
    --------
    >>> from skvision import load
    >>> load("missing.skv")
    Traceback (most recent call last):
    FileNotFoundError: There is no model file missing.skv.
    """
    library, file = skops(), Path(path).expanduser()
    read_header(file)
    allowed = TRUSTED + [
        t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in trusted
    ]
    try:
        unknown = sorted(set(library.get_untrusted_types(file=file)) - set(allowed))
        if not unknown:
            return forget_folders(library.load(file, trusted=allowed))
    except Exception as error:
        raise ValueError(f"Cannot load {file}: {type(error).__name__}: {error}") from error
    raise ValueError(
        f"{file} holds types that are not trusted. If you know them, pass trusted={unknown}."
    )
