"""Which classes a model file may hold, and under which names."""

import copy
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

OURS = {
    "skvision": (
        "BagOfVisualWords CNNClassifier CalibratedClassifier ColorStatistics DenseSIFT "
        "FisherVector KeypointSIFT LinearClassifier MLPClassifier Patches PolarCoordinates "
        "PolarWarp PretrainedFeatures RawPixels VLAD"
    ),
    "skvision.nn": (
        "Augment BatchNorm Conv1D Conv2D Conv3D Dense Dropout Flatten GlobalMaxPool GlobalMeanPool "
        "LeakyReLU MaxPool MeanPool ReLU Residual Scale Sigmoid Standardize Tanh"
    ),
}
PUBLIC_MODULE = {name: module for module, names in OURS.items() for name in names.split()}

# Beyond what skops trusts itself: NumPy's arrays and scikit-learn's estimators.
TRUSTED = [
    *(f"{module}.{name}" for name, module in PUBLIC_MODULE.items()),
    "numpy.dtype",
    "sklearn.metrics._classification.accuracy_score",
    "sklearn.metrics._classification.balanced_accuracy_score",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
]


def use_public_paths(node: Any) -> None:
    """In a skops schema, name our classes by their public paths, so that modules may move."""
    if isinstance(node, dict):
        module, name = node.get("__module__"), node.get("__class__")
        if isinstance(module, str) and module.startswith("skvision.") and name in PUBLIC_MODULE:
            node["__module__"] = PUBLIC_MODULE[name]
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        use_public_paths(child)


def estimators_in(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield every estimator within a model, fitted copies too."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    is_objects = isinstance(value, np.ndarray) and value.dtype == object
    for item in value.flat if is_objects else value if isinstance(value, list | tuple) else ():
        yield from estimators_in(item, seen)


def forget_folders(model: Any) -> Any:
    """Unset caches and checkpoints. They belong to one machine, and a cache holds pickles."""
    for estimator in estimators_in(model, set()):
        for name in {"memory", "checkpoint"} & vars(estimator).keys():
            setattr(estimator, name, None)
    return model


def portable(model: Any) -> Any:
    """A copy without the values that skops would refuse, or change in silence."""
    model = forget_folders(copy.deepcopy(model))
    for estimator in estimators_in(model, set()):
        for name, value in vars(estimator).items():
            if isinstance(value, os.PathLike):
                setattr(estimator, name, os.fspath(value))
            elif isinstance(value, np.memmap):
                setattr(estimator, name, np.array(value))
            elif isinstance(value, dict) and any(isinstance(key, bool | np.bool_) for key in value):
                setattr(estimator, name, {int(key): item for key, item in value.items()})
    return model
