"""Writing files so that a crash never leaves half of one, and no input is overwritten."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from skvision._runtime.temporary import temporary_folder
from skvision._runtime.types import StrPath

R = TypeVar("R")

_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)  # seconds between tries to replace a file


def _is_stream(path: Path) -> bool:
    """Whether this is a pipe or a device, which is written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _target(path: StrPath) -> Path:
    target = Path(path).expanduser()
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise IsADirectoryError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {target}: there is no folder {target.parent}.")
    return target


@contextmanager
def _errors_naming(target: Path) -> Iterator[None]:
    """Make the system's errors name the user's file, and not our temporary one."""
    try:
        yield
    except OSError as error:
        if error.strerror is None:
            raise
        raise type(error)(f"Cannot write {target}: {error.strerror.lower()}.") from error


def check_writable(path: StrPath) -> Path:
    """Check that a file can be written, by writing beside it. Call it before long work."""
    with _errors_naming(Path(path)):
        target = _target(path)
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(f"Cannot write {target}: the file is read-only.")
        if not _is_stream(target):
            if target.exists():
                target.open("r+b").close()  # only this detects the lock of a program such as Excel
            with temporary_folder(target.resolve().parent) as trial:
                (trial / target.name).write_bytes(b"trial")  # a full disk takes no bytes
    return target


def check_writable_folder(name: str, path: StrPath) -> Path:
    """Make the folder that the argument `name` gives, and check that files can be written in it."""
    folder = Path(path).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{name} must name a folder, but {folder} is a file.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with temporary_folder(folder) as trial:
            (trial / "trial").write_bytes(b"trial")
    except OSError as error:
        raise type(error)(f"Cannot write in {folder}, for {name}: {error.strerror}.") from error
    return folder


def _identity(path: StrPath) -> object:
    """A value that is equal for all paths of one file, such as links or another letter case."""
    full = Path(path).expanduser()
    try:
        status = full.stat()
    except (OSError, ValueError):
        return os.path.normcase(full)
    return (status.st_dev, status.st_ino) if status.st_ino else full.resolve()


def check_distinct(outputs: Iterable[StrPath], inputs: Iterable[StrPath] = ()) -> None:
    """Raise if two outputs are one file, or if an output is an input."""
    written: dict[object, Path] = {}
    for output in (Path(path).expanduser() for path in outputs):
        if _is_stream(output):
            continue
        if (key := _identity(output.resolve())) in written:
            raise ValueError(f"Two outputs would be written to {output}. Give each its own name.")
        written[key] = output
    if any(output.exists() for output in written.values()):  # only these can be lost
        for key in map(_identity, inputs):
            if key in written:
                raise ValueError(
                    f"Cannot write {written[key]}: it is also an input. Give the output "
                    "another name."
                )


def retried(
    call: Callable[[], R], errors: tuple[type[Exception], ...], pauses: Iterable[float]
) -> R:
    """Call a function, and retry after each pause (in seconds) while it raises one of `errors`."""
    for pause in pauses:
        with suppress(*errors):
            return call()
        time.sleep(pause)
    return call()


def replace_file(source: Path, target: Path) -> None:
    """On Windows this fails while a virus scanner or a reader holds the file, so it is retried."""
    retried(lambda: source.replace(target), (PermissionError,), _PAUSES)


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete."""
    with _errors_naming(Path(path)):
        target = _target(path)
        if _is_stream(target):
            with target.open("wb") as file:
                yield file
            return
        target = target.resolve()
        with temporary_folder(target.parent) as folder:
            temporary = folder / "partial"
            with temporary.open("wb") as file:
                with suppress(OSError):
                    shutil.copymode(target, temporary)  # a private file stays private
                yield file
                file.flush()
                os.fsync(file.fileno())
            replace_file(temporary, target)


def write_text(path: StrPath, text: str) -> None:
    """Write UTF-8 atomically. Bytes of a file name that are not text come out escaped."""
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))
