"""One folder of cached results, with a size limit.

Entries are laid out as `joblib.Memory` lays out its own, so that its `clear` and `reduce_size`
work. Each is written under another name and then renamed, so processes need no lock.
"""

import os
import pickle
import shutil
import time
import uuid
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import joblib

from skvision._runtime.messages import note
from skvision._runtime.parallel.threads import Team

BLOCK = 4096  # bytes; sizes are counted in such blocks
_GIGABYTES = 10
_AFTER_EVICTION = 0.8  # the fraction of the size limit that may stay in use
_FILE_TIME_STEP = 0.02  # seconds by which a file's time may lag behind the clock


def size_limit() -> float:
    """The size limit of the user's cache, in blocks."""
    text = os.environ.get("SKVISION_CACHE_GB") or _GIGABYTES
    with suppress(ValueError):
        if float(text) > 0:
            return float(text) * 1e9 / BLOCK
    raise ValueError(f"SKVISION_CACHE_GB must be a number above 0; got {text!r}.")


def _blocks(size: int) -> int:
    return size // BLOCK + 2  # plus a block that is partly filled, and one for its folder


def _checksum_file(file: Path) -> Path:
    """An empty file whose name holds an entry's checksum, so two writers cannot conflict."""
    checksum = 0
    with file.open("rb") as content:
        while piece := content.read(2**20):
            checksum = zlib.crc32(piece, checksum)
    return file.with_name(f"checksum-{checksum:08x}")


class CacheEntry(NamedTuple):
    """A result, and the time that it took multiplied by the number of threads."""

    value: object
    core_seconds: float

    @property
    def seconds(self) -> float:
        """The time that it would take on the current number of threads."""
        return self.core_seconds / Team(None).size


@dataclass
class Folder:
    """A folder of entries. Past its limit, it evicts those that were least recently used.

    What the current call has used is never evicted, since the call is likely to need it again.
    """

    root: str  # a `Path` could not be unpickled by a worker on another operating system
    max_blocks: float
    is_lasting: bool = True  # False for a temporary folder
    compress: bool | int = False
    mmap_mode: str | None = None
    has_checksums: bool = True
    opened: float = field(default_factory=lambda: time.time() - _FILE_TIME_STEP)
    is_full: bool = False
    descriptors: "Folder | None" = None  # set by `descriptor_folder`

    def _load(self, file: Path) -> CacheEntry:
        return CacheEntry(*joblib.load(file, self.mmap_mode))

    def _dump(self, entry: CacheEntry, file: Path) -> None:
        joblib.dump(tuple(entry), file, self.compress)

    def file(self, key: str) -> Path:
        """The path of an entry, whether or not it exists."""
        return Path(self.root, key, "output.pkl")

    def read(self, key: str) -> CacheEntry | None:
        """Return an entry, or None if it is missing or damaged."""
        file = self.file(key)
        with suppress(Exception):  # it is missing, or a class that it names is gone
            if self.has_checksums and not _checksum_file(file).exists():
                file.unlink()
                self._note(f"The cache in {self.root} has damaged entries, which are recomputed.")
                return None
            with suppress(OSError):
                os.utime(file)
            return self._load(file)
        return None

    def seconds(self, key: str) -> float:
        """The time that an entry took, or 0 if it is missing."""
        return 0.0 if (entry := self.read(key)) is None else entry.seconds

    def write(self, key: str, entry: CacheEntry) -> bool:
        """Return whether the entry was stored. A failure to store it is never an error."""
        file, root = self.file(key), Path(self.root)
        if self.is_full or not root.is_absolute():  # the latter on a worker of another system
            return False
        partial = file.with_name(uuid.uuid4().hex)
        try:
            if self.is_lasting:  # features of private images are for their owner alone
                root.mkdir(0o700, parents=True, exist_ok=True)
                with suppress(OSError):  # some file systems have no permissions
                    root.chmod(0o700)
            with suppress(FileExistsError):  # mkdir's own check fails if another process clears
                file.parent.mkdir()
            self._dump(entry, partial)
            if (blocks := _blocks(partial.stat().st_size)) > self.max_blocks / 4:
                raise pickle.PicklingError("it would evict too many others")
            if self.has_checksums:
                _checksum_file(partial).touch()
            partial.replace(file)
            if self._count(blocks) > self.max_blocks:  # or each call would exceed it further
                shutil.rmtree(file.parent, ignore_errors=True)
                return False
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            with suppress(OSError):
                partial.unlink()
                file.parent.rmdir()
            # A folder that is gone was cleared by another process.
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                self._note(f"Results are not kept in the cache {self.root}: {error.strerror}.")
            return False
        return True

    def _note(self, text: str) -> None:
        if self.is_lasting:
            note(text)

    def _count(self, blocks: int) -> int:
        """All writers append a byte for each block to one file, so its length is the size."""
        with Path(self.root, "used").open("ab", buffering=0) as tally:
            tally.write(bytes(blocks))
            if os.fstat(tally.fileno()).st_size > self.max_blocks:
                tally.truncate(self._evict())
            return os.fstat(tally.fileno()).st_size

    def _evict(self) -> int:
        """Delete the least recently used entries. Return the number of blocks that stay in use."""
        files = []
        for folder in Path(self.root).iterdir():
            with suppress(OSError):  # another process is clearing too
                for status in (file.stat() for file in folder.iterdir() if file.is_file()):
                    if status.st_size:
                        files.append((status.st_mtime, _blocks(status.st_size), folder))
        used = sum(blocks for _, blocks, _ in files)
        for last_use, blocks, folder in sorted(files):
            if used <= _AFTER_EVICTION * self.max_blocks:
                break
            if last_use >= self.opened:
                self.is_full = True
                break
            shutil.rmtree(folder, ignore_errors=True)
            used -= blocks
        return used
