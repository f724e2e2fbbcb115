"""Whole models: which can be exported, and how their steps are put together.

Classes are looked up exactly. A subclass may compute anything, so it is refused.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, get_args

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.utils.validation import check_is_fitted

from skvision import nn
from skvision._runtime.pipelines import package_of, walk
from skvision._runtime.text import first_few
from skvision._runtime.validation import check_choice
from skvision.backbones import Precision
from skvision.classifiers import (
    CNNClassifier,
    FineTunedClassifier,
    LinearClassifier,
    MLPClassifier,
    RegionClassifier,
)
from skvision.export import _steps
from skvision.export._descriptors import DESCRIPTORS
from skvision.export._encoders import ENCODERS, encode
from skvision.export._graph import Value, concatenate, integers, where
from skvision.export._layers import LAYERS
from skvision.export._regions import region_features, region_scores
from skvision.features import (
    KeypointSIFT,
    PolarCoordinates,
    PolarWarp,
    PretrainedDescriptor,
    PretrainedFeatures,
    RawPixels,
)
from skvision.inference import CalibratedClassifier, CalibratedPipeline, calibrator_of

ConvertStep: TypeAlias = Callable[[Value, Any], Value]

_TRANSFORMERS: dict[type, ConvertStep] = {
    **dict.fromkeys(ENCODERS, encode),
    RawPixels: _steps.raw_pixels,
    PolarWarp: _steps.polar_warp,
    PolarCoordinates: _steps.polar_coordinates,
    PretrainedFeatures: _steps.pretrained,
    CNNClassifier: _steps.cnn_features,
    FineTunedClassifier: _steps.cnn_features,
    RegionClassifier: region_features,
    StandardScaler: _steps.standard_scaler,
    Normalizer: _steps.normalizer,
}
_CLASSIFIERS: dict[type, ConvertStep] = {
    LinearClassifier: _steps.linear_scores,
    MLPClassifier: _steps.mlp_scores,
    CNNClassifier: _steps.cnn_scores,
    FineTunedClassifier: _steps.cnn_scores,
}
_HOLDERS = (Pipeline, CalibratedPipeline, FeatureUnion, CalibratedClassifier, nn.Residual)
_KNOWN = {*_TRANSFORMERS, *_CLASSIFIERS, *DESCRIPTORS, *LAYERS, *_HOLDERS}


def _does_nothing(step: BaseEstimator) -> bool:
    """Whether a step is "passthrough", or what a fitted union makes of that."""
    if type(step) is FunctionTransformer:
        return step.func is None
    return step is None or step == "passthrough"


def _winner(model: BaseEstimator) -> BaseEstimator | None:
    """The model that a search or an `AutoClassifier` has chosen; None for all others."""
    package = package_of(type(model))
    # By its name, since `export` may not import `selection`.
    if (package, type(model).__name__) == ("skvision", "AutoClassifier"):
        return model.estimator_
    if package == "sklearn" and hasattr(model, "cv_results_"):
        if not hasattr(model, "best_estimator_"):
            raise ValueError(f"Cannot export this {type(model).__name__}: it has refit=False.")
        return model.best_estimator_
    return None


def _members(union: FeatureUnion) -> list[tuple[str, BaseEstimator]]:
    return [(name, step) for name, step in union.transformer_list if step != "drop"]


def _parts(model: BaseEstimator) -> Sequence[BaseEstimator]:
    """All that takes part in a model's prediction, down to descriptors and layers."""
    if type(model) in (*_TRANSFORMERS, *_CLASSIFIERS, CalibratedClassifier):
        check_is_fitted(model)
    if isinstance(model, Pipeline):
        return [step for _, step in model.steps]
    if isinstance(model, FeatureUnion):
        return [step for _, step in _members(model)]
    if type(model) is CalibratedClassifier:
        return [model.estimator_]
    if type(model) in (*ENCODERS, RegionClassifier):
        if model.descriptor_ is None:
            raise ValueError("Cannot export descriptor='precomputed': it is given no images.")
        return [model.descriptor_]
    if isinstance(model, nn.Residual):
        return [layer for _, layer in nn.named_layers(model.layers)]
    networks = CNNClassifier, FineTunedClassifier, MLPClassifier
    if type(model) in (*networks, PretrainedDescriptor, PretrainedFeatures):
        return [layer for _, layer in model.layers_]
    return [] if (winner := _winner(model)) is None else [winner]


def check_exportable(model: BaseEstimator) -> None:
    """Raise, with their names, if a model has parts that ONNX cannot be given."""
    unknown = [
        type(part)
        for part in walk(model, _parts)
        if not (type(part) in _KNOWN or _does_nothing(part) or _winner(part) is not None)
    ]
    if KeypointSIFT in unknown:
        raise ValueError(
            "Cannot export KeypointSIFT: ONNX has no operator for its search for keypoints. "
            "Use DenseSIFT."
        )
    if unknown:
        names = first_few(list(dict.fromkeys(kind.__name__ for kind in unknown)), 10)
        raise ValueError(
            f"Cannot export {names}. ONNX files can hold skvision's own estimators, descriptors "
            "and layers, though no subclasses, and scikit-learn's Pipeline, FeatureUnion, "
            "searches, StandardScaler and Normalizer."
        )


def _transformer_networks(model: BaseEstimator) -> list[BaseEstimator]:
    kinds = PretrainedFeatures, PretrainedDescriptor
    if isinstance(model, kinds):
        return [model] if isinstance(model.layers_[-1][1], nn.TokenPool) else []
    parts = [] if _does_nothing(model) else _parts(model)
    return [network for part in parts for network in _transformer_networks(part)]


def is_rounded(model: BaseEstimator, precision: Precision) -> bool:
    """Whether a model's file will hold weights in 8 bits."""
    check_choice("precision", precision, get_args(Precision))
    networks = _transformer_networks(model)
    if precision == "int8" and not networks:
        raise ValueError("precision='int8' is for DINOv2's dense layers, and this model has none.")
    return "int8" in (precision, *(network.precision for network in networks))


def check_has_no_threshold(model: BaseEstimator) -> None:
    """Raise if a model was set to a recall, which rounded weights need not keep."""
    if (calibrator := calibrator_of(model)) and calibrator.threshold_ is not None:
        raise ValueError(
            "Weights in 8 bits can move images across this model's threshold, and so change its "
            "recall. Give some of your images as check= (--check), to show that they do not, or "
            "train and export the model in float32."
        )


def first_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The estimators that are handed the model's input."""
    if _does_nothing(model):
        return []
    if type(model) in _TRANSFORMERS or type(model) in _CLASSIFIERS:
        return [model]
    firsts = [steps for part in _parts(model) if (steps := first_steps(part))]
    side_by_side = firsts if isinstance(model, FeatureUnion) else firsts[:1]
    return [step for steps in side_by_side for step in steps]


def features_of(x: Value, model: BaseEstimator) -> Value:
    """What a model's ``transform`` returns."""
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            x = features_of(x, step)
        return x
    if isinstance(model, FeatureUnion):
        weights, blocks = model.transformer_weights or {}, []
        for name, step in _members(model):
            block = features_of(x, step).astype(np.float32)
            blocks.append(block * weights[name] if name in weights else block)
        return concatenate(blocks, axis=1)
    if (winner := _winner(model)) is not None:
        return features_of(x, winner)
    return x if _does_nothing(model) else _TRANSFORMERS[type(model)](x, model)


class Decision(NamedTuple):
    """What a classifier's graph gives."""

    scores: Value  # (N, n_classes); if the model has probabilities, they are the softmax of these
    label: Value  # int64 (N,)
    maps: Value | None = None  # the regions' scores (N, n_classes, rows, columns)


def _best(scores: Value) -> Value:
    return scores.apply("ArgMax", axis=1, keepdims=0)


def _calibrated(x: Value, model: CalibratedClassifier) -> Decision:
    scores, label, maps = decision_of(x, model.estimator_)
    if not hasattr(model.estimator_, "decision_function"):
        scores = (scores.apply("Softmax", axis=1) + 1e-12).apply("Log")
    logits = scores / model.temperature_ + model.offsets_
    if model.threshold_ is not None:
        positive = np.isin(model.classes_, np.asarray(model.positive_))
        # As log-odds, since float32 cannot tell the probabilities near 1 apart.
        sides = (logits.take(np.flatnonzero(it), 1) for it in (positive, ~positive))
        inside, outside = (it.apply("ReduceLogSumExp", integers([1]), keepdims=0) for it in sides)
        bests = (_best(scores + np.where(it, 0, -1e30)) for it in (~positive, positive))
        label = where(inside - outside < float(logit(model.threshold_)), *bests)
    return Decision(logits, label, maps)


def decision_of(x: Value, model: BaseEstimator) -> Decision:
    """A score for each class, and the index of the label that the model's ``predict`` gives."""
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            x = features_of(x, step)
        return decision_of(x, model.steps[-1][1])
    if isinstance(model, CalibratedClassifier):
        return _calibrated(x, model)
    if (winner := _winner(model)) is not None:
        return decision_of(x, winner)
    if isinstance(model, RegionClassifier):
        scores, maps = region_scores(x, model)
        return Decision(scores, _best(scores), maps)
    scores = _CLASSIFIERS[type(model)](x, model)
    return Decision(scores, _best(scores))
