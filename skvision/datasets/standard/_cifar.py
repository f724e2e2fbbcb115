"""CIFAR-10 and CIFAR-100, in their binary and Python editions."""

import codecs
import io
import pickle
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from skvision._runtime.docstrings import documented, entries
from skvision._runtime.types import Array, StrPath
from skvision._runtime.validation import check_choice
from skvision.datasets._loaders import LOADERS, Loaded, existing, labelled, standard_set
from skvision.datasets.standard._download import download

_PIXELS = 3072
_MOST_BYTES = 2**29  # in one file; the largest real one has 155 MB
_DOCS = standard_set("32, 32, 3") | entries("""
    path : str or path-like, optional
        The archive of the binary or the Python edition, its unpacked folder, or a folder that
        holds either. No code in a pickle can run.
""")


class _Record:
    """Stands in for NumPy's arrays and dtypes: it only notes what a pickle says of them."""

    def __init__(self, *arguments: object) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    """Builds plain containers and records. Nothing that the file names is imported or called."""

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Record
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: codecs.encode(text, "latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which CIFAR never does")


def _text(value: str | bytes) -> str:
    return value.decode("latin1") if isinstance(value, bytes) else value


def _unpickle(content: bytes) -> dict[str, Any]:
    found = _Unpickler(io.BytesIO(content), encoding="latin1").load()
    return {_text(key): value for key, value in found.items()}


def _batch(content: bytes, binary: bool, kind: str) -> tuple[Array, Array]:
    """One file's rows of pixels and labels. `kind` is "", "coarse_" or "fine_"."""
    if binary:
        length = _PIXELS + (2 if kind else 1)
        if not content or len(content) % length:
            raise ValueError(f"its {len(content):,} bytes are not whole records of {length:,}")
        records = np.frombuffer(content, np.uint8).reshape(-1, length)
        label_at = 1 if kind == "fine_" else 0  # the coarse label comes first
        return records[:, -_PIXELS:], records[:, label_at].astype(np.int64)
    batch = _unpickle(content)
    _, shape, dtype, fortran, data = batch["data"].state
    labels = np.array(batch[f"{kind}labels"], np.int64)
    if _text(dtype.arguments[0]) != "u1" or shape != (len(labels), _PIXELS) or labels.ndim != 1:
        raise ValueError(f"its data is not {_PIXELS} bytes for each label")
    pixels = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, np.uint8)
    return pixels.reshape(shape, order="F" if fortran else "C"), labels


def _contents(path: Path, wanted: list[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the wanted files of a folder or an archive. Nothing is unpacked to disk."""

    def check(name: str, size: int) -> None:
        if size > _MOST_BYTES:
            raise ValueError(f"{name} in {path} has {size:,} bytes, far more than any CIFAR file.")

    if path.is_dir():
        for file in (path / name for name in wanted if (path / name).is_file()):
            check(file.name, file.stat().st_size)
            yield file.name, file.read_bytes()
        return
    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                check(member.name, member.size)
                name = PurePosixPath(member.name).name
                if member.isfile() and name in wanted and (content := archive.extractfile(member)):
                    yield name, content.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is truncated, or not an archive: {error}.") from error


def _load(classes: int, path: StrPath | None, subset: str, kind: str, return_X_y: bool) -> Loaded:
    check_choice("subset", subset, ("train", "test"))
    root = download("cifar", f"cifar-{classes}-binary.tar.gz") if path is None else existing(path)
    if classes == 10:
        stems = [f"data_batch_{n}" for n in range(1, 6)] if subset == "train" else ["test_batch"]
        metas, folders = ("batches.meta.txt", "batches.meta"), ["batches-bin", "batches-py"]
    else:
        stems, metas, folders = [subset], (f"{kind}label_names.txt", "meta"), ["binary", "python"]
    editions = [[*(f"{stem}.bin" for stem in stems), metas[0]], [*stems, metas[1]]]
    inside = (
        root / f"cifar-{classes}-{end}" for end in (*folders, "binary.tar.gz", "python.tar.gz")
    )
    root = next((place for place in inside if place.exists()), root)
    contents = dict(_contents(root, editions[0] + editions[1]))
    names = max(editions, key=lambda edition: sum(name in contents for name in edition))
    if missing := [name for name in names if name not in contents]:
        raise FileNotFoundError(
            f"{root} lacks {missing[0]}. Give CIFAR-{classes}'s folder or archive."
        )
    binary, batches = names is editions[0], []
    name = names[-1]  # the file being read, for the error
    try:
        meta = contents[name]
        titles = (
            meta.decode().split()
            if binary
            else list(map(_text, _unpickle(meta)[f"{kind}label_names"]))
        )
        for name in names[:-1]:
            pixels, labels = _batch(contents.pop(name), binary, kind)
            if not 0 <= labels.min() <= labels.max() < len(titles):
                raise ValueError(f"it has labels outside 0 to {len(titles) - 1}")
            batches.append((pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1).copy(), labels))
    except Exception as error:  # a damaged pickle can raise any type
        raise ValueError(
            f"{name} in {root} is damaged, or not CIFAR-{classes}: {error}."
        ) from error
    X, y = map(np.concatenate, zip(*batches, strict=True))
    return labelled(X, y, return_X_y, titles)


@documented(LOADERS, _DOCS)
def load_cifar10(
    path: StrPath | None = None,
    *,
    subset: Literal["train", "test"] = "train",
    return_X_y: bool = False,
) -> Loaded:
    """Load Krizhevsky's CIFAR-10.

    {download}

    Parameters
    ----------
    {path, subset}
    {return_X_y}

    Returns
    -------
    {loaded images}

    Examples
    --------
    ``load_cifar10()`` downloads the real images. This reads a folder with one made-up image:

    >>> import pathlib, tempfile
    >>> from skvision.datasets import load_cifar10
    >>> with tempfile.TemporaryDirectory() as root:
    ...     _ = pathlib.Path(root, "test_batch.bin").write_bytes(bytes([1]) + bytes(3072))
    ...     _ = pathlib.Path(root, "batches.meta.txt").write_text("airplane automobile")
    ...     data = load_cifar10(root, subset="test")
    >>> data.images.shape, data.target_names[data.target].tolist()
    ((1, 32, 32, 3), ['automobile'])
    """
    return _load(10, path, subset, "", return_X_y)


@documented(LOADERS, _DOCS)
def load_cifar100(
    path: StrPath | None = None,
    *,
    subset: Literal["train", "test"] = "train",
    labels: Literal["fine", "coarse"] = "fine",
    return_X_y: bool = False,
) -> Loaded:
    """Load Krizhevsky's CIFAR-100.

    {download}

    Parameters
    ----------
    {path, subset}
    labels : {"fine", "coarse"}, default="fine"
        The 100 classes, or their 20 superclasses.
    {return_X_y}

    Returns
    -------
    {loaded images}

    Examples
    --------
    ``load_cifar100()`` downloads the real images. This reads a folder with one made-up image:

    >>> import pathlib, tempfile
    >>> from skvision.datasets import load_cifar100
    >>> with tempfile.TemporaryDirectory() as root:
    ...     _ = pathlib.Path(root, "train.bin").write_bytes(bytes([1, 1]) + bytes(3072))
    ...     _ = pathlib.Path(root, "coarse_label_names.txt").write_text("aquatic_mammals fish")
    ...     data = load_cifar100(root, labels="coarse")
    >>> data.images.shape, data.target_names[data.target].tolist()
    ((1, 32, 32, 3), ['fish'])
    """
    check_choice("labels", labels, ("fine", "coarse"))
    return _load(100, path, subset, f"{labels}_", return_X_y)
