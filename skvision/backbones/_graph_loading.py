"""From ``model=`` to a `StoredGraph` and its preprocessing."""

from __future__ import annotations

import copy
import json
import os
import re
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from skvision._runtime.types import Array, Shape, StrPath
from skvision._runtime.validation import check_choice
from skvision.backbones._backbone import Config
from skvision.backbones._configuration import published_preprocessing, unit_statistics
from skvision.backbones._conversion import converted
from skvision.backbones._graph import StoredGraph, keeps_class_token, pooled
from skvision.backbones._graph_file import file_hashes, self_contained, session_for
from skvision.backbones._graph_layout import (
    DTYPES,
    InputLayout,
    OutputLayout,
    from_output,
    possible_inputs,
    probed_output,
    to_input,
)
from skvision.backbones._preprocessing import Preprocessing
from skvision.backbones._table import BACKBONES

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_USUAL_SIZE = (224, 224)


class LoadedGraph(NamedTuple):
    """A network, its origin, and notes for the user on how it was read."""

    graph: StoredGraph
    preprocessing: Preprocessing
    source: str | None  # its name on the Hub
    revision: str | None
    notes: list[str]


def is_onnx_file(model: StrPath) -> bool:
    """Whether a name is that of an ONNX file."""
    return os.fspath(model).lower().endswith(".onnx")


def _is_local(model: StrPath) -> bool:
    """Whether a name is that of an ONNX file, or of a folder with a model."""
    return is_onnx_file(model) or os.path.isfile(os.path.expanduser(f"{model}/config.json"))  # noqa: PTH111, PTH113


def is_hub_name(model: StrPath) -> bool:
    """Whether a name has the form "owner/name" or "owner/name@revision", and is no local one."""
    has_form = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@.+)?", os.fspath(model))
    return bool(has_form) and not _is_local(model)


def is_graph(model: object) -> bool:
    """Whether ``model=`` names a network that is not built in."""
    if isinstance(model, str):
        return model not in BACKBONES and ("/" in model or os.sep in model or _is_local(model))
    return isinstance(model, os.PathLike)


def _file_of(model: StrPath, size: Shape | None) -> tuple[Path, Config]:
    """The ONNX file, and the preprocessing that lies beside it."""
    if not is_onnx_file(model):
        if not (Path(model).expanduser().is_dir() or is_hub_name(model)):
            raise FileNotFoundError(
                f"There is no folder {model}, and that is neither an .onnx file nor an "
                "'owner/name' on the Hugging Face Hub."
            )
        return converted(model, size), {}
    if not (path := Path(model).expanduser().absolute()).is_file():
        raise FileNotFoundError(f"There is no ONNX file {model}.")
    return path, published_preprocessing(path)


def graph_key(model: StrPath, size: Shape | None) -> object:
    """The hashes of all that `load_graph` reads."""
    path, published = _file_of(model, size)
    return file_hashes(path), published


def load_graph(
    model: StrPath,
    size: Shape | None,
    mean: ArrayLike | None,
    std: ArrayLike | None,
    output: str | None,
) -> LoadedGraph:
    """Read an ONNX file, or a model of the Hub or of a folder, which is converted once."""
    if (mean is None) != (std is None):
        raise ValueError("Give both mean= and std=, or neither.")
    given = {} if mean is None else {"mean": mean, "std": std}
    named = json.dumps(given, default=lambda array: np.asarray(array, float).tolist())
    path, published = _file_of(model, size)
    found = _load(path, file_hashes(path), json.dumps(published), named, size, output)
    return copy.deepcopy(found)  # the graph's bytes stay shared


@lru_cache(maxsize=3)
def _load(
    path: Path, hashes: object, published: str, named: str, size: Shape | None, output: str | None
) -> LoadedGraph:
    content, metadata = self_contained(path)
    session, own = session_for(content, "cpu"), json.loads(metadata.get("skvision", "{}"))
    name, given = path.name, json.loads(named)
    settings = own or _trusted(session, json.loads(published), bool(given), name)
    port, sides, size_notes = _input_of(session, settings, size, name)
    statistics, scale_notes = _statistics(port, settings, given, name)
    preprocessing = Preprocessing(
        input_size=[3, *sides],
        interpolation=settings.get("interpolation", "bilinear"),
        crop_pct=settings.get("crop_pct"),
        mean=statistics["mean"],
        std=statistics["std"],
    )
    methods = [method.name.lower() for method in Image.Resampling]
    check_choice(f"The interpolation of {name}", preprocessing["interpolation"], methods)
    grey = (0.5 - np.array(statistics["mean"])) / statistics["std"]
    blank = np.full((1, *sides, 3), grey, np.float32)
    if "has_class_token" in own and output in (None, "features"):
        graph, notes = _converted_outputs(content, port, blank, own), list[str]()
    else:
        graph, notes = _named_output(content, port, blank, output, name)
    notes = size_notes + scale_notes + notes
    return LoadedGraph(graph, preprocessing, own.get("source"), own.get("revision"), notes)


def _input_of(
    session: InferenceSession, settings: Config, size: Shape | None, name: str
) -> tuple[InputLayout, Shape, list[str]]:
    """The only input layout in which the graph runs, its image size, and any notes."""
    wanted, working, failures = size or settings.get("input_size", _USUAL_SIZE)[-2:], [], []
    for port, fixed in possible_inputs(session, bool(settings.get("bgr"))):
        height, width = sides = tuple(a or b for a, b in zip(fixed, wanted, strict=True))
        if size and size != sides:
            raise ValueError(f"{name} takes only images of {height}x{width}. Leave out size.")
        try:
            session.run(None, {port["name"]: to_input(np.zeros((1, *sides, 3), np.float32), port)})
        except Exception as error:  # its errors share no base class
            failures.append(f"{name} fails on images of {height}x{width}. Set size=. {error}")
            continue
        is_known = size or all(fixed) or "input_size" in settings
        text = f"{name} states no input size, so {height}x{width} is used. Set size= for another."
        working.append((port, sides, [] if is_known else [text]))
    if len(working) > 1:
        raise ValueError(
            f"Cannot tell whether {name} takes its channels first or last. Export it with a fixed "
            "number of channels in its input's shape."
        )
    if not working:
        raise ValueError(failures[0])
    return working[0]


def _mismatch(session: InferenceSession, published: Config) -> str | None:
    """The reason, if any, why the configuration beside a file may belong to another network."""
    if other := published.get("shared_with"):
        return f"the folder also contains {other}"
    height, width = size = published.get("input_size", [0, 0])[-2:]
    fixed = [sides for _, sides in possible_inputs(session, False)]
    if height and all(all(sides) and sides != size for sides in fixed):
        return f"it is for images of {height}x{width}, which this network does not take"
    return None


def _trusted(session: InferenceSession, published: Config, is_named: bool, name: str) -> Config:
    """The configuration beside a file, unless it may be another network's."""
    if not (mismatch := _mismatch(session, published)):
        return published
    if not published.get("bgr") and (is_named or session.get_inputs()[0].type == "tensor(uint8)"):
        return {}
    found = " and ".join(f"{it}={published[it]}" for it in ("mean", "std") if it in published)
    cure = "" if published.get("bgr") else ", or set mean= and std= (--set)"
    raise ValueError(
        f"The configuration beside {name} may belong to another network: {mismatch}. Put the file "
        f"in a folder of its own, with its own configuration{cure}. The present one has "
        f"{found or 'no mean'}."
    )


def _statistics(
    port: InputLayout, settings: Config, named: Config, name: str
) -> tuple[Config, list[str]]:
    """The mean and std for pixels from 0 to 1, and any note."""
    given = named or {key: settings[key] for key in ("mean", "std") if key in settings}
    if port["dtype"] == "uint8":
        if named and (np.any(named["mean"]) or not np.isin(named["std"], (1, 1 / 255)).all()):
            raise ValueError(
                f"{name} takes uint8, which cannot hold normalised pixels. Leave out mean and std."
            )
        text = f"{name} takes uint8, so it gets the pixels as they are, from 0 to 255."
        return {"mean": [0.0] * 3, "std": [1 / 255] * 3}, [text]
    if len(given) < 2:
        raise ValueError(
            f"{name} does not say how its pixels are normalised, and a wrong guess would go "
            "unnoticed. Put its timm config.json or its preprocessor_config.json beside it, or set "
            "mean= and std= (--set) for RGB from 0 to 1. ImageNet's are mean=(0.485,0.456,0.406) "
            "and std=(0.229,0.224,0.225). With mean=0, std=1 leaves the pixels from 0 to 1, and "
            "std=0.0039216 gives 0 to 255."
        )
    found, notes = unit_statistics(given["mean"], given["std"], port["bgr"]), []
    mean, std = (np.round(found[key], 4).tolist() for key in ("mean", "std"))
    if not named and "has_class_token" not in settings:
        notes = [f"The configuration beside {name} gives mean={mean} and std={std}."]
    elif np.max(given["std"]) > max(found["std"]):
        notes = ["mean and std are too large for pixels from 0 to 1, so they are read as 0 to 255."]
    if port["channels"] == 1 and any(len(set(values)) > 1 for values in found.values()):
        raise ValueError(f"{name} takes grey images, so mean= and std= must each be one number.")
    return found, notes


def _output(content: bytes, port: InputLayout, name: str, x: Array) -> Array:
    """One output for one image, without the batch."""
    (y,) = session_for(content, "cpu").run([name], {port["name"]: to_input(x, port)})
    if y.ndim < 2 or len(y) != port["batch"]:
        raise ValueError(f"The output {name!r} must have a row for each image; it is {y.shape}.")
    return np.asarray(y[0])


def _named_output(
    content: bytes, port: InputLayout, blank: Array, output: str | None, name: str
) -> tuple[StoredGraph, list[str]]:
    """The output that the user named, or else the only one that can hold features."""
    outputs = session_for(content, "cpu").get_outputs()
    names = [it.name for it in outputs if it.type in DTYPES]
    if output is None and len(names) != 1:
        shapes = ", ".join(f"{it.name!r} {it.shape}" for it in outputs)
        raise ValueError(f"{name} has the outputs {shapes}. Name the features with output=.")
    check_choice("output", chosen := names[0] if output is None else output, names)
    found, notes = probed_output(chosen, blank, partial(_output, content, port, chosen)), []
    if found["tokens"]:
        rows, columns = found["grid"]
        has_token = keeps_class_token(found)
        token = f"a class token at index {found['tokens'][0]}" if has_token else "no class token"
        notes = [f"The output of {name} is read as {rows}x{columns} patch tokens and {token}."]
    stages = [found] if found["grid"] else []
    graph = StoredGraph(
        content=content, input=port, features=found, stages=stages, ends_in_mean=bool(stages)
    )
    return graph, notes


def _converted_outputs(content: bytes, port: InputLayout, blank: Array, own: Config) -> StoredGraph:
    """The outputs of a file that `_tracing` wrote, whose metadata describes them."""
    session, ports = session_for(content, "cpu"), []
    names = ["features", *sorted(it.name for it in session.get_outputs() if it.name != "features")]
    x = np.random.default_rng(0).normal(size=blank.shape).astype(np.float32)
    values = session.run(names, {port["name"]: to_input(x, port)})
    for name, y in zip(names, values, strict=True):
        grid = {4: list(y.shape[2:]), 3: own["grid"]}.get(y.ndim, [])
        tokens, shape = list(range(y.shape[1])) if y.ndim == 3 else [], list(y.shape[1:])
        ports.append(
            OutputLayout(
                name=name, shape=shape, channels_first=y.ndim == 4, grid=grid, tokens=tokens
            )
        )
    features, last = values[0][0], from_output(values[-1], ports[-1])
    mean, width = pooled(last, ports[-1])[0], min(len(features), last.shape[-1])
    is_mean = np.allclose(features[-width:], mean[-width:], atol=1e-4 * np.abs(features).max())
    return StoredGraph(
        content=content,
        input=port,
        features=ports[0],
        stages=ports[1:],
        ends_in_mean=len(ports) > 1 and is_mean,
    )
