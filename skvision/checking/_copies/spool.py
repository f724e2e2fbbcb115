"""Keeping the sketches of a large data set in a temporary file, and not in memory."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import IO

import numpy as np

from skvision.checking._copies.sketch import Sketch

_IN_MEMORY = 400_000_000  # bytes, or the sketches of about 10,000 photos


class SketchSpool(ExitStack):
    """Takes sketches from any thread. Past `in_memory` bytes, their large arrays go to a file."""

    def __init__(self, in_memory: int = _IN_MEMORY) -> None:
        super().__init__()
        self._room = in_memory
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        # In the file's order: the index, the rest of the sketch, and the shape of its grey version.
        self._written: list[tuple[int, Sketch, tuple[int, ...]]] = []

    def put(self, index: int, sketch: Sketch | None) -> Sketch | None:
        """Return the sketch if there is room for it, and otherwise keep it for `spilled`."""
        if sketch is None:
            return None
        with self._lock:
            self._room -= sketch.grey.nbytes + sketch.descriptors.nbytes
            if self._room >= 0:
                return sketch
            if self._file is None:
                self._file = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            self._file.write(sketch.grey.tobytes() + sketch.descriptors.tobytes())
            rest = replace(sketch, grey=np.empty(0), descriptors=np.empty(0))
            self._written.append((index, rest, sketch.grey.shape))
        return None

    def spilled(self) -> Iterator[tuple[int, Sketch]]:
        """The sketches that `put` kept. They map the file, which lasts as long as they do."""
        if self._file is None:
            return
        self._file.flush()
        left = np.asarray(np.memmap(self._file, np.uint8, "r"))
        for index, rest, shape in self._written:
            ends = np.cumsum([np.prod(shape), 128 * len(rest.points)])
            grey, descriptors, left = np.split(left, ends)
            yield (
                index,
                replace(rest, grey=grey.reshape(shape), descriptors=descriptors.reshape(-1, 128)),
            )
