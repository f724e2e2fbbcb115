"""Which classes a model file may hold, and under which names."""

import copy
import json
import os
import re
import sys
from collections import UserList
from pathlib import Path

import numpy as np
from joblib import Memory
from sklearn.base import BaseEstimator

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.pipelines import (
    contents,
    estimators_in,
    inherits_parameter,
    is_estimator,
    walk,
)
from skvision.backbones import checked_graph, is_hub_name
from skvision.evaluation import path_shortener
from skvision.persistence._foreign import HELPERS, drop_search_trees
from skvision.recipes import split_names

_BOOLEAN = bool | np.bool_
# With None in its place, fitting again would silently take the published weights.
_LEFT_OUT = "<a folder that the model file does not name>"
_ELIDED = ".../"

OURS = {
    "skvision": (
        "AutoClassifier AutoRegressor Comparison ModelResult "
        "BagOfVisualWords CNNClassifier CalibratedClassifier ColorStatistics DenseSIFT "
        "FineTunedClassifier "
        "FisherVector KeypointSIFT LinearClassifier MLPClassifier Patches PolarCoordinates "
        "PolarWarp PretrainedDescriptor PretrainedFeatures RawPixels RegionClassifier VLAD"
    ),
    "skvision.classifiers": "ScaledRidgeCV",
    "skvision.inference": "CalibratedPipeline CalibratedRegressor",
    "skvision.nn": (
        "Augment BatchNorm Conv1D Conv2D Conv3D Dense Dropout Flatten GlobalMaxPool GlobalMeanPool "
        "ClassToken GELU LayerNorm PositionEmbedding SelfAttention TokenPool "
        "LeakyReLU MaxPool MeanPool ReLU Residual Scale Sigmoid Standardize Tanh"
    ),
}
PUBLIC_MODULE = {name: module for module, names in OURS.items() for name in names.split()}

# Beyond what skops trusts itself: NumPy's arrays and scikit-learn's estimators.
TRUSTED = [
    *(f"{module}.{name}" for name, module in PUBLIC_MODULE.items()),
    "numpy.dtype",
    *HELPERS,
]


def use_public_paths(schema: dict[str, object]) -> None:
    """In a skops schema, name our classes by their public paths, so that modules may move."""
    for node in walk(schema, contents):
        if isinstance(node, dict):
            module, name = node.get("__module__"), node.get("__class__")
            if isinstance(module, str) and module.startswith("skvision.") and name in PUBLIC_MODULE:
                node["__module__"] = PUBLIC_MODULE[name]


def _network_paths(model: BaseEstimator) -> set[str]:
    """The paths of networks among a model's parameters, recipes and a search's candidates."""
    values = [
        name
        for part in walk(model, contents)
        if isinstance(entries := getattr(part, "__dict__", part), dict)
        for key, value in entries.items()
        if re.search(r"(^|^param_|__)(model|recipes)$", str(key))
        for name in (value, *contents(value))
        if isinstance(name, str | os.PathLike)
    ]
    return {
        name
        for value in values
        for name in split_names(str(value), "+")
        if len(Path(name).parts) > 1 and not name.startswith(_ELIDED) and not is_hub_name(name)
    }


def hide_network_paths(schema: dict[str, object], model: BaseEstimator) -> None:
    """In a model's skops schema, cut the path of each network down to ".../name".

    Such a path is also a recipe's name, so it may stand in any text: a result, a join, a message.
    """
    if not (paths := _network_paths(model)):
        return
    hide = path_shortener(sorted(paths), _ELIDED)
    for node in [it for it in walk(schema, contents) if isinstance(it, dict)]:
        if node.get("is_json") is True and isinstance(text := json.loads(node["content"]), str):
            node["content"] = json.dumps(hide(text))
        items = [(hide(key), item) for key, item in node.items()]
        node.clear()
        node.update(items)


def check_networks(model: BaseEstimator) -> None:
    """Raise if a network in ONNX form names a file outside the model file."""
    for estimator in estimators_in(model):
        if isinstance(estimator, StoredEstimator) and hasattr(estimator, "graph_"):
            checked_graph(estimator.graph_["content"])


def forget_folders(model: BaseEstimator) -> BaseEstimator:
    """Unset caches and checkpoints. They belong to one machine, and a cache holds pickles."""
    for estimator in estimators_in(model):
        for name in ("memory", "checkpoint"):
            if inherits_parameter(estimator, name):
                setattr(estimator, name, None)
    return model


def _is_folder(value: object) -> bool:
    return isinstance(value, os.PathLike | Memory) or (
        isinstance(value, str) and Path(value).expanduser().is_dir()
    )


def _hide_folders(model: BaseEstimator) -> None:
    """Replace the folders of pretrained weights, and any folder among a search's candidates."""
    for estimator in estimators_in(model):
        # scikit-learn's `weights` are no folders, and those of any other class may be anything.
        if isinstance(estimator, StoredEstimator) and inherits_parameter(estimator, "weights"):
            estimator.weights = estimator.weights and _LEFT_OUT
    for entries in walk(model, contents):
        for key, value in entries.items() if isinstance(entries, dict) else ():
            if re.search(r"(^|^param_|__)(weights|memory|checkpoint)$", str(key)):
                if _is_folder(value):
                    entries[key] = _LEFT_OUT
                elif any(map(_is_folder, contents(value))):
                    entries[key] = [_LEFT_OUT if _is_folder(it) else it for it in contents(value)]


def _storable(value: object) -> object:
    """The same value, as a type that skops can store."""
    pandas = sys.modules.get("pandas")
    if type(value) is tuple and any(isinstance(it, UserList) for it in value):
        # Before scikit-learn 1.7, a `ColumnTransformer` keeps its remaining columns in such a list.
        return tuple(it.data if isinstance(it, UserList) else it for it in value)
    if isinstance(value, np.memmap) or (pandas and isinstance(value, pandas.Index)):
        return np.array(value)  # under pandas output, a union keeps its parts' columns
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def portable(model: BaseEstimator) -> BaseEstimator:
    """A copy without the user's folders, and the values that skops would refuse or change."""
    model = forget_folders(copy.deepcopy(model))
    _hide_folders(model)
    drop_search_trees(model)
    for part in walk(model, contents):
        if isinstance(part, list):
            part[:] = map(_storable, part)
        elif is_estimator(part):
            vars(part).update({name: _storable(it) for name, it in vars(part).items()})
        elif isinstance(part, np.ndarray) and part.dtype == object:  # such as a search's candidates
            for index, item in np.ndenumerate(part):
                if isinstance(item, os.PathLike):
                    np.asarray(part)[index] = os.fspath(item)
        elif isinstance(part, dict):
            part.update({k: os.fspath(it) for k, it in part.items() if isinstance(it, os.PathLike)})
            if any(isinstance(key, _BOOLEAN) for key in part):
                items = list(part.items())  # skops reads the key False back as True
                part.clear()
                part.update({int(k) if isinstance(k, _BOOLEAN) else k: item for k, item in items})
    return model
