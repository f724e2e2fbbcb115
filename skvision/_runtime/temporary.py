"""Temporary folders that a later run removes if this one is killed.

The owner of each holds a lock on a file in it, which the system releases however the process
ends. So a folder whose lock can be taken is abandoned.
"""

import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_NAME, _LOCK = ".skvision-{}.tmp", "lock"
_next_search = Path(), 0.0  # the folder that was searched last, and when to search it again


def _remove_if_abandoned(folder: Path) -> None:
    if sys.platform == "win32":  # there, the lock is that an open file cannot be deleted
        (folder / _LOCK).unlink(missing_ok=True)
    else:
        with (folder / _LOCK).open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (folder / _LOCK).unlink()
    shutil.rmtree(folder)


def _clear_abandoned(parent: Path) -> None:
    """Remove abandoned folders, but spend at most a tenth of the time searching for them."""
    global _next_search
    start = time.monotonic()
    if parent == _next_search[0] and start < _next_search[1]:
        return
    for folder in parent.glob(_NAME.format("?" * 32)):
        with suppress(OSError):  # it is in use, or another user's
            if not folder.is_symlink():
                _remove_if_abandoned(folder)
    _next_search = parent, start + 10 * (time.monotonic() - start)


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder in `parent`, or else a private one among the system's temporary files."""
    mode = 0o700 if parent is None else 0o777
    parent = parent or Path(tempfile.gettempdir())
    _clear_abandoned(parent)
    with ExitStack() as stack:
        while True:  # until we have the lock, another run may take the folder for abandoned
            folder = parent / _NAME.format(uuid.uuid4().hex)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            folder.mkdir(mode)
            with suppress(FileNotFoundError, FileExistsError):
                lock = stack.enter_context((folder / _LOCK).open("xb"))
                if sys.platform != "win32":
                    with suppress(OSError):  # on a file system without locks, nothing is removed
                        fcntl.flock(lock, fcntl.LOCK_EX)
                if (folder / _LOCK).exists():
                    break
        yield folder
