"""Image classification the scikit-learn way.

Names are imported when first used, so that the command line starts at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

from skvision._runtime.version import VERSION as __version__

if TYPE_CHECKING:
    from skvision import datasets, images, nn, plotting
    from skvision.classifiers import (
        CNNClassifier,
        FineTunedClassifier,
        LinearClassifier,
        MLPClassifier,
        RegionClassifier,
    )
    from skvision.evaluation import ModelResult
    from skvision.experiment import compare
    from skvision.export import export_onnx
    from skvision.features import (
        VLAD,
        BagOfVisualWords,
        ColorStatistics,
        DenseSIFT,
        FisherVector,
        KeypointSIFT,
        Patches,
        PolarCoordinates,
        PolarWarp,
        PretrainedDescriptor,
        PretrainedFeatures,
        RawPixels,
    )
    from skvision.inference import CalibratedClassifier, explain
    from skvision.persistence import load, save
    from skvision.recipes import make_recipe
    from skvision.report import Comparison
    from skvision.selection import AutoClassifier, AutoRegressor

__all__ = [
    "VLAD",
    "AutoClassifier",
    "AutoRegressor",
    "BagOfVisualWords",
    "CNNClassifier",
    "CalibratedClassifier",
    "ColorStatistics",
    "Comparison",
    "DenseSIFT",
    "FineTunedClassifier",
    "FisherVector",
    "KeypointSIFT",
    "LinearClassifier",
    "MLPClassifier",
    "ModelResult",
    "Patches",
    "PolarCoordinates",
    "PolarWarp",
    "PretrainedDescriptor",
    "PretrainedFeatures",
    "RawPixels",
    "RegionClassifier",
    "__version__",
    "compare",
    "datasets",
    "explain",
    "export_onnx",
    "images",
    "load",
    "make_recipe",
    "nn",
    "plotting",
    "save",
]

# A name is looked up in this order, so that it imports little more than it needs.
_PACKAGES = (
    "recipes features classifiers evaluation inference persistence report experiment export "
    "selection"
)


def __getattr__(name: str) -> Any:
    if name in ("datasets", "images", "nn", "plotting"):
        return importlib.import_module(f"skvision.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'skvision' has no attribute {name!r}")
    packages = (importlib.import_module(f"skvision.{it}") for it in _PACKAGES.split())
    return next(getattr(package, name) for package in packages if name in package.__all__)


def __dir__() -> list[str]:
    return sorted(__all__)
