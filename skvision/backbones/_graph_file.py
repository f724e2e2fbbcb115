"""Reading ONNX files: inlining external weights, and refusing graphs that open other files."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skvision._runtime.cache.fingerprint import file_fingerprint
from skvision._runtime.extras import require
from skvision._runtime.types import Device

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto
    from onnxruntime import InferenceSession

_PURPOSE = "A network in ONNX form"
_CUDA = "CUDAExecutionProvider"
_MAX_BYTES = 2 * 10**9  # Protocol Buffers hold little more
_OPENS_FILES = ("EPContext", "Snpe")  # operators that load a compiled network by its path


def messages_in(message: Any) -> Iterator[Any]:
    """Yield every part of a model: those of inner graphs, functions and sparse tensors too."""
    yield message
    if message.DESCRIPTOR.name != "TensorProto":  # listing its fields would copy the weights
        for field, value in message.ListFields():
            if field.message_type is not None:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from messages_in(part)


def _parsed(content: bytes, name: object) -> ModelProto:
    onnx = require("onnx", "onnx", _PURPOSE)
    try:
        model: ModelProto = onnx.load_model_from_string(content)
    except Exception as error:  # each implementation of Protocol Buffers has its own errors
        raise ValueError(f"{name} is damaged, or is not an ONNX file.") from error
    if not model.graph.output:
        raise ValueError(f"{name} is damaged, or is not an ONNX file: it has no output.")
    return model


def _external_tensors(model: ModelProto) -> Iterator[tuple[TensorProto, dict[str, str]]]:
    for part in messages_in(model):
        if part.DESCRIPTOR.name == "TensorProto" and part.data_location == part.EXTERNAL:
            yield part, {entry.key: entry.value for entry in part.external_data}


def checked_graph(content: bytes) -> ModelProto:
    """Parse a stored graph, which may be untrusted. Raise if it refers to any file."""
    model = _parsed(content, "The model's network")
    operators = (getattr(part, "op_type", "") for part in messages_in(model))
    if any(_external_tensors(model)) or any(name in _OPENS_FILES for name in operators):
        raise ValueError("The network refers to an external file, which is not allowed.")
    return model


def _weights_file(path: Path, location: str) -> Path:
    """The file of an external tensor. In the Hub's cache, both files are links into one folder."""
    file = path.parent / location
    if not any(map(file.resolve().is_relative_to, (path.parent.resolve(), path.resolve().parent))):
        raise ValueError(f"{path} names the weights {location!r}, which lie outside its folder.")
    if not file.is_file():
        raise FileNotFoundError(f"{path} keeps its weights in {location!r}. Put that beside it.")
    return file


@lru_cache(maxsize=64)
def _remembered_hash(path: Path, version: object) -> str:
    return file_fingerprint(path)


def file_hash(path: Path) -> str:
    """Hash a large file once, and not for each fold.

    On POSIX, no edit can keep a file's ctime, except within one tick of the clock.
    """
    status = path.stat()
    if os.name != "posix" or time.time() - status.st_ctime < 2:
        return file_fingerprint(path)
    return _remembered_hash(path.resolve(), (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=64)
def _locations(path: Path, content_hash: str) -> list[str]:
    tensors = _external_tensors(_parsed(path.read_bytes(), path))
    return sorted({entries.get("location", "") for _, entries in tensors})


def check_graph_size(what: str, size: int, error: type[Exception] = ValueError) -> None:
    """Raise if a graph of so many bytes, with its weights, is too large for one ONNX file."""
    if size > _MAX_BYTES:
        raise error(f"{what} takes {size / 1e9:.2f} GB, and the limit for ONNX is 2 GB.")


def file_hashes(path: Path) -> tuple[str, ...]:
    """The hashes of an ONNX file and of the files of its weights."""
    check_graph_size(str(path), path.stat().st_size)
    own = file_hash(path)
    others = [_weights_file(path, location) for location in _locations(path, own)]
    check_graph_size(f"{path} with its weights", sum(it.stat().st_size for it in (path, *others)))
    return own, *map(file_hash, others)


def self_contained(path: Path) -> tuple[bytes, dict[str, str]]:
    """A file's graph with all its weights inside, and its metadata."""
    model = _parsed(path.read_bytes(), path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    for tensor, entries in _external_tensors(model):
        with _weights_file(path, entries.get("location", "")).open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            tensor.raw_data = file.read(int(entries.get("length", -1)))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    # Exporters leave stack traces in these fields, with the paths of the user's machine.
    for part in messages_in(model):
        for field in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)
    model.graph.name = "network"
    return model.SerializeToString(), metadata


def has_cuda_provider() -> bool:
    """Whether this build of ONNX Runtime can use an NVIDIA GPU."""
    return _CUDA in require("onnxruntime", "onnx", _PURPOSE).get_available_providers()


def check_provider(device: Device) -> None:
    """Raise unless ONNX Runtime can run on this device."""
    if device == "cuda" and not has_cuda_provider():
        raise RuntimeError(
            f"For a network in ONNX form, device='cuda' needs ONNX Runtime's {_CUDA}. Install "
            "onnxruntime-gpu in place of onnxruntime, or use device='cpu'."
        )


@lru_cache(maxsize=3)  # a comparison alternates between a few networks
def session_for(content: bytes, device: Device) -> InferenceSession:
    """Open a single-threaded session. The caller's threads each run one image on it."""
    runtime = require("onnxruntime", "onnx", _PURPOSE)
    checked_graph(content)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    options.add_session_config_entry("session.load_model_format", "ONNX")  # as it was checked
    providers = [(_CUDA, {"use_tf32": "0"})] * (device == "cuda") + ["CPUExecutionProvider"]
    try:
        session = runtime.InferenceSession(content, options, providers, enable_fallback=False)
    except Exception as error:  # its errors share no base class
        raise ValueError(f"ONNX Runtime cannot open the network: {error}") from error
    if device == "cuda" and _CUDA not in session.get_providers():
        raise RuntimeError(
            "ONNX Runtime could not start its CUDA provider. Install the versions of CUDA and "
            "cuDNN that onnxruntime-gpu requires, or use device='cpu'."
        )
    return session
