"""Converting a timm or transformers model to an ONNX file, which is then cached.

`_tracing` does the work in a separate process. So PyTorch's threads, logging, random state and
memory do not affect the user's process, and the libraries can be kept offline.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.clock import untimed
from skvision._runtime.extras import missing_extra
from skvision._runtime.files import check_writable_folder, replace_file
from skvision._runtime.messages import note
from skvision._runtime.temporary import temporary_folder
from skvision._runtime.types import Shape, StrPath
from skvision.backbones._graph_file import file_hash
from skvision.backbones._hub import download, hub_client

_GENERATION = 1  # increase it when `_tracing` writes other graphs, to convert cached ones again
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
_PROCESSORS = "preprocessor_config.json", "processor_config.json"


def converted(model: StrPath, size: Shape | None = None) -> Path:
    """The ONNX file of a folder's model, or of "owner/name" or "owner/name@revision" on the Hub.

    A name stays pinned to the revision from which it was first converted, and then needs neither a
    connection nor PyTorch. `_tracing` describes the file.
    """
    folder, name = Path(model).expanduser(), os.fspath(model)
    is_local, identity = folder.is_dir(), name
    size = None if size is None else tuple(map(int, size))
    if is_local:
        library, files = _model_files(name, folder.joinpath)
        identity = fingerprint([file_hash(file) for file in files])
    cache = Path(hub_client().constants.HF_ASSETS_CACHE, "skvision").absolute()
    target = cache / f"{fingerprint(identity, size, _GENERATION)}.onnx"
    if target.is_file():
        return target

    if is_local:
        _require(name, library)
        origin = {"source": None, "revision": identity}
    else:
        library, folder = _downloaded(name)
        origin = {"source": name.partition("@")[0], "revision": folder.name}
    from filelock import FileLock  # the Hub's client depends on it

    check_writable_folder("HF_ASSETS_CACHE", cache)
    with untimed(), FileLock(target.with_suffix(".lock")):
        if not target.is_file():  # another process may have made it while this one waited
            job = {"library": library, "folder": str(folder.absolute()), "size": size}
            _convert(name, job | {"origin": origin}, target)
            at = "" if is_local else f" at revision {folder.name[:7]}"
            note(f"{name} was converted to ONNX{at}, and is cached in {target}.")
    return target


def _downloaded(name: str) -> tuple[str, Path]:
    """A model's library, and its folder in the Hub's cache, which is named after the commit."""
    repository, _, revision = name.partition("@")
    try:
        config = download(repository, revision or "main", "config.json", "model")
    except FileNotFoundError as error:
        raise ValueError(
            f"The Hub has no config.json for {name}: the name is misspelled, or it is not a timm "
            "or transformers model."
        ) from error
    _require(name, _library(_read_json(config)))  # before the weights are downloaded in vain
    commit = config.parent.name
    library, _ = _model_files(name, lambda file: download(repository, commit, file, "model"))
    return library, config.parent


def _read_json(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    raise ValueError(f"{path} is damaged: it does not hold a JSON object.")


def _library(config: dict[str, Any]) -> str:
    is_timm = "architecture" in config and config.get("model_type") in (None, "timm_wrapper")
    return "timm" if is_timm else "transformers"


def _require(name: str, library: str) -> None:
    for module in "torch", library, "onnx", "onnxruntime":
        if find_spec(module) is None:
            raise missing_extra(module, "convert", f"Converting {name} to ONNX")


def _model_files(name: str, find: Callable[[str], Path]) -> tuple[str, list[Path]]:
    """A model's library, and all files that affect its outputs. The weights are fetched last."""

    def first_of(files: tuple[str, ...], otherwise: str) -> Path:
        for file in files:
            with suppress(FileNotFoundError):
                if (path := find(file)).is_file():
                    return path
        raise ValueError(f"{name} has no {files[0]}{otherwise}")

    files = [first_of(("config.json",), ", so it is not a timm or transformers model.")]
    config = _read_json(files[0])
    if (library := _library(config)) == "transformers":
        if "model_type" not in config:
            raise ValueError(f"The config.json of {name} is neither timm's nor transformers'.")
        kind = config["model_type"]
        if config.get("is_encoder_decoder"):
            raise ValueError(f"{name} is an encoder-decoder model ({kind}), not an image encoder.")
        unknown = f", so it is not an image encoder, or its preprocessing is unknown ({kind})."
        files.append(first_of(_PROCESSORS, unknown))
    no_pickles = (
        ". Weights in a .bin or .pth file are a pickle, which can run code, and are never loaded. "
        "Save them as safetensors in a folder, and pass that as model=."
    )
    files.append(first_of((_WEIGHTS, _SHARDS) if library != "timm" else (_WEIGHTS,), no_pickles))
    if files[-1].name == _SHARDS:
        for shard in sorted(set(_read_json(files[-1]).get("weight_map", {}).values())):
            if Path(shard).name != shard or not shard.endswith(".safetensors"):
                raise ValueError(f"{_SHARDS} of {name} names {shard!r}, which is not a shard.")
            files.append(first_of((shard,), f", which {_SHARDS} names."))
    return library, files


def _convert(name: str, job: dict[str, Any], target: Path) -> None:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",  # so that the graph's constants do not depend on the cores
    }
    with temporary_folder(target.parent) as work:
        command = [sys.executable, "-P", "-m", "skvision.backbones._tracing", json.dumps(job)]
        done = subprocess.run(command, cwd=work, env=environment, capture_output=True, check=False)
        if done.returncode == 0:
            replace_file(work / "network.onnx", target)
            return
        log = done.stderr.decode(errors="replace").strip()
        if (work / "failure").exists():
            reason = (work / "failure").read_text("utf-8")
        else:
            reason = f"PyTorch ended with status {done.returncode}, perhaps for lack of memory."
        raise ValueError(f"Cannot convert {name} to ONNX. {reason}") from RuntimeError(log)
