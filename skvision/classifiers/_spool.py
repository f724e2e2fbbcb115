"""A temporary file of a training set's descriptors, which the solver reads at every step."""

import math
import threading
from typing import BinaryIO, NamedTuple

import numpy as np

from skvision._runtime.types import Array, Shape

_BLOCK = 2**19  # values that are read together
_SAMPLED_BLOCKS, _SAMPLED_VALUES = 200, 2**22
_LARGEST = np.iinfo(np.int16).max


class Block(NamedTuple):
    """Some images that have equally many regions."""

    images: Array  # (n,): their indices
    steps: Array  # (n, 1, 1): the factor from each image's stored integers to its values
    shape: Shape  # (n, n_regions, d)
    offset: int  # in the file


class Spool:
    """Holds descriptors as int16, which NumPy widens far faster than float16."""

    def __init__(self, file: BinaryIO) -> None:
        self.blocks: list[Block] = []
        self.n_images = 0
        self._file, self._lock = file, threading.Lock()

    def add(self, regions: Array) -> None:
        """Append one image's descriptors (n_regions, d). It may have none."""
        number, self.n_images = self.n_images, self.n_images + 1
        if not regions.size:
            return
        step = np.float32(np.abs(regions).max() / _LARGEST or 1).reshape(1, 1, 1)
        block = Block(np.array([number]), step, (1, *regions.shape), self._file.tell())
        self._file.write(np.rint(regions / step).astype(np.int16).tobytes())
        last = self.blocks[-1] if self.blocks else None
        if last and last.shape[1:] == regions.shape and len(last.images) * regions.size < _BLOCK:
            images, steps = np.append(last.images, number), np.concatenate([last.steps, step])
            self.blocks[-1] = Block(images, steps, (len(images), *regions.shape), last.offset)
        else:
            self.blocks.append(block)

    def sample(self) -> Array:
        """A sample of regions (n, d), drawn equally from evenly spaced blocks."""
        blocks = self.blocks[:: math.ceil(len(self.blocks) / _SAMPLED_BLOCKS)]
        rng, parts = np.random.default_rng(0), []
        for block in blocks:
            x = self.read(block, np.ones(len(block.images), bool)) * block.steps
            x = x.reshape(-1, x.shape[-1])
            quota = math.ceil(_SAMPLED_VALUES / len(blocks) / x.shape[1])
            parts.append(x[rng.permutation(len(x))[:quota]])
        return np.concatenate(parts)

    def read(self, block: Block, wanted: Array) -> Array:
        """Float32 (n, n_regions, d) of the images in a mask. Multiply by `steps` for the values."""
        counts = np.empty(block.shape, np.int16)
        with self._lock:
            self._file.seek(block.offset)
            self._file.readinto(counts)  # type: ignore[attr-defined]
        return (counts if wanted.all() else counts[wanted]).astype(np.float32)
