"""The folder for decoded images and their local descriptors.

These entries are many and large. They have a size limit of their own, so that they never evict
other results.
"""

import pickle
from contextlib import suppress
from pathlib import Path

from skvision._runtime.cache.folder import CacheEntry, Folder, size_limit

_FRACTION = 0.25  # of the size limit, which descriptors may take in addition
# A grid search makes many calls, and none should evict the descriptors that the next one needs.
_SECONDS_IN_USE = 600


class _DescriptorFolder(Folder):
    """Uses the standard pickler, as joblib's is slow. The time comes first, to be read alone."""

    def _load(self, file: Path) -> CacheEntry:
        with file.open("rb") as content:
            return CacheEntry(core_seconds=pickle.load(content), value=pickle.load(content))

    def _dump(self, entry: CacheEntry, file: Path) -> None:
        with file.open("wb") as content:
            pickle.dump(entry.core_seconds, content)
            pickle.dump(entry.value, content, protocol=5)

    def seconds(self, key: str) -> float:
        with suppress(Exception), self.file(key).open("rb") as content:  # missing or damaged
            return CacheEntry(None, pickle.load(content)).seconds
        return 0.0


def descriptor_folder(owner: Folder) -> Folder:
    """The folder for descriptors: beside a persistent folder, or inside a temporary one."""
    if owner.descriptors is None:
        root = f"{owner.root}-descriptors"
        if not owner.is_lasting:
            root = str(Path(owner.root, "descriptors"))
            with suppress(OSError):  # a worker on another machine does not have the folder
                Path(root).mkdir(exist_ok=True)
        owner.descriptors = _DescriptorFolder(
            root,
            min(owner.max_blocks, size_limit()) * _FRACTION,
            owner.is_lasting,
            has_checksums=owner.is_lasting,  # for temporary entries they cost too much
            opened=owner.opened - _SECONDS_IN_USE,
        )
    return owner.descriptors
