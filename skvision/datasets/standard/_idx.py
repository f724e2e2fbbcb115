"""MNIST and Fashion-MNIST, in the IDX format."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Literal

import numpy as np

from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, StrPath
from skvision._runtime.validation import check_choice
from skvision.datasets._loaders import LOADERS, Loaded, existing, labelled, standard_set
from skvision.datasets._walk import other_entries
from skvision.datasets.standard._download import download

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MOST_BYTES = 2**33
_FASHION = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]


def read_idx(path: Path) -> Array:
    """Read an IDX file, gzipped or not. A false header cannot make it allocate memory."""
    with path.open("rb") as raw:
        packed = raw.peek(2)[:2] == b"\x1f\x8b"  # browsers unpack files and keep the name
        file = gzip.GzipFile(fileobj=raw) if packed else raw
        try:
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            if zero or code not in _DTYPES or not 1 <= rank <= 4:
                raise ValueError(f"{path} is not an IDX file: its magic number is wrong.")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_DTYPES[code])
            size = math.prod(shape) * dtype.itemsize
            if not 0 < size <= _MOST_BYTES:
                raise ValueError(f"{path} claims shape {shape}: empty, or over the limit of 8 GiB.")
            content = bytearray()
            while len(content) <= size and (piece := file.read(2**20)):
                content += piece
        except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is truncated or damaged.") from error
    if len(content) != size:
        fault = "truncated" if len(content) < size else "too long"
        raise ValueError(f"{path} is {fault}: its header declares {size:,} bytes of data.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def find_idx(folder: Path, subset: str, kind: str) -> Path | None:
    """The file of a subset's "images" or "labels", under any of its usual names."""
    pattern = rf"({'train' if subset == 'train' else 't10k|test'})-{kind}[-.]idx\d-ubyte(\.gz)?"
    found = (path for path in other_entries(folder) if re.fullmatch(pattern, path.name))
    return next((path for path in found if path.is_file()), None)


def _load(source: str, path: StrPath | None, subset: str) -> tuple[Array, Array]:
    check_choice("subset", subset, ("train", "test"))
    arrays = []
    for kind, rank in ("images", 3), ("labels", 1):
        name = f"{'train' if subset == 'train' else 't10k'}-{kind}-idx{rank}-ubyte.gz"
        file = download(source, name) if path is None else find_idx(existing(path), subset, kind)
        if file is None:
            raise FileNotFoundError(f"There is no {name} in {path}, packed or unpacked.")
        arrays.append(read_idx(file))
        if arrays[-1].ndim != rank or len(arrays[-1]) != len(arrays[0]):
            raise ValueError(
                f"{file} has shape {arrays[-1].shape}, which does not suit these {kind}."
            )
    return arrays[0], arrays[1].astype(np.int64)


def _docs(loader: str, name: str) -> dict[str, str]:
    """The docstring that both loaders share. `name` is that of class 7."""
    text = f"""\
{LOADERS["download"]}

Parameters
----------
path : str or path-like, optional
    A folder with the IDX files, gzipped or not.
{LOADERS["subset"]}
{LOADERS["return_X_y"]}

Returns
-------
{standard_set("28, 28")["loaded images"]}

Examples
--------
``{loader}()`` downloads the real images. This reads a folder with one made-up image:

>>> import pathlib, struct, tempfile
>>> from skvision.datasets import {loader}
>>> images = struct.pack(">4I", 2051, 1, 28, 28) + bytes(28 * 28)
>>> labels = struct.pack(">2I", 2049, 1) + bytes([7])
>>> with tempfile.TemporaryDirectory() as root:
...     _ = pathlib.Path(root, "train-images-idx3-ubyte").write_bytes(images)
...     _ = pathlib.Path(root, "train-labels-idx1-ubyte").write_bytes(labels)
...     data = {loader}(root)
>>> data.images.shape, data.target_names[data.target].tolist()
((1, 28, 28), [{name!r}])"""
    return {"details": text}


@documented(_docs("load_mnist", "7"))
def load_mnist(
    path: StrPath | None = None,
    *,
    subset: Literal["train", "test"] = "train",
    return_X_y: bool = False,
) -> Loaded:
    """Load the handwritten digits of LeCun, Cortes and Burges.

    {details}
    """
    return labelled(*_load("mnist", path, subset), return_X_y, list("0123456789"))


@documented(_docs("load_fashion_mnist", "Sneaker"))
def load_fashion_mnist(
    path: StrPath | None = None,
    *,
    subset: Literal["train", "test"] = "train",
    return_X_y: bool = False,
) -> Loaded:
    """Load Zalando's images of clothes.

    {details}
    """
    return labelled(*_load("fashion-mnist", path, subset), return_X_y, _FASHION)
