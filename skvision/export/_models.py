"""Whole models: which can be exported, and how their steps are put together.

Classes are looked up exactly. A subclass may compute anything, so it is refused.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, TypeAlias, get_args

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.svm import LinearSVR
from sklearn.utils.validation import check_is_fitted

from skvision import nn
from skvision._runtime.pipelines import (
    THRESHOLD_CLASSIFIERS,
    is_pipeline,
    is_step,
    package_of,
    walk,
    working_parts,
)
from skvision._runtime.text import first_few
from skvision._runtime.validation import check_choice
from skvision.backbones import Precision
from skvision.classifiers import (
    CNNClassifier,
    FineTunedClassifier,
    LinearClassifier,
    MLPClassifier,
    RegionClassifier,
    ScaledRidgeCV,
)
from skvision.export import _steps
from skvision.export._decisions import RULES, Decision
from skvision.export._descriptors import DESCRIPTORS
from skvision.export._encoders import ENCODERS, encode
from skvision.export._graph import Tensor, concatenate
from skvision.export._layers import LAYERS
from skvision.export._regions import region_features, region_scores
from skvision.features import (
    KeypointSIFT,
    PolarCoordinates,
    PolarWarp,
    PretrainedFeatures,
    RawPixels,
    extractor_of,
)
from skvision.inference import CalibratedModel, target_of, view_of

ConvertStep: TypeAlias = Callable[[Tensor, Any], Tensor]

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
# These predict ``X @ coef_ + intercept_``. Generalised linear models do not: they add a link.
_LINEAR_NAMES = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV
    LassoLars LassoLarsCV LassoLarsIC LinearRegression OrthogonalMatchingPursuit
    OrthogonalMatchingPursuitCV QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor
"""
_LINEAR_REGRESSORS = LinearSVR, *attrgetter(*_LINEAR_NAMES.split())(linear_model)
_HEADS: dict[type, ConvertStep] = {
    **dict.fromkeys(_LINEAR_REGRESSORS, _steps.linear_scores),
    ScaledRidgeCV: lambda x, ridge: _steps.linear_scores(x, ridge).clip(*ridge.y_range_),
    LinearClassifier: _steps.linear_scores,
    MLPClassifier: _steps.mlp_scores,
    CNNClassifier: _steps.cnn_scores,
    FineTunedClassifier: _steps.cnn_scores,
}
_KNOWN = {*_TRANSFORMERS, *_HEADS, *DESCRIPTORS, *LAYERS, nn.Residual}


def _does_nothing(step: BaseEstimator) -> bool:
    """Whether a step is "passthrough" or "drop". A fitted union replaces the former."""
    return not is_step(step) or (type(step) is FunctionTransformer and step.func is None)


def _only_holds_steps(model: BaseEstimator) -> bool:
    """Whether this is a union, or one of the estimators that `view_of` sees through."""
    if package_of(type(model)) not in ("sklearn", "skvision"):
        return False
    if hasattr(model, "cv_results_") and not model.refit:
        raise ValueError(f"Cannot export this {type(model).__name__}: it has refit=False.")
    has_steps = isinstance(model, FrozenEstimator) or bool(working_parts(model))
    return has_steps and not isinstance(model, THRESHOLD_CLASSIFIERS)


def _parts(model: BaseEstimator) -> Sequence[BaseEstimator]:
    """All that takes part in a model's prediction, down to descriptors and layers."""
    if type(model) in (*_TRANSFORMERS, *_HEADS) or isinstance(model, CalibratedModel):
        check_is_fitted(model)
    if type(model) in _LINEAR_REGRESSORS and len(np.atleast_2d(model.coef_)) > 1:
        raise ValueError(f"Cannot export this {type(model).__name__}: it has several outputs.")
    if type(model) in (*ENCODERS, RegionClassifier):
        if model.descriptor_ is None:
            raise ValueError(
                "Cannot export descriptor='precomputed': the model's input is not images."
            )
        return [model.descriptor_]
    if isinstance(model, nn.Residual):
        return [layer for _, layer in nn.named_layers(model.layers)]
    if type(model) in (CNNClassifier, FineTunedClassifier, MLPClassifier):
        return [layer for _, layer in model.layers_]
    return [model.estimator] if isinstance(model, FrozenEstimator) else working_parts(model)


def check_exportable(model: BaseEstimator) -> None:
    """Raise an error that names any parts of a model that cannot be exported."""
    unknown = [
        type(part)
        for part in walk(model, _parts)
        if not (type(part) in _KNOWN or _does_nothing(part) or _only_holds_steps(part))
    ]
    if KeypointSIFT in unknown:
        raise ValueError(
            "Cannot export KeypointSIFT: ONNX has no operator for its search for keypoints. "
            "Use DenseSIFT."
        )
    if ColumnTransformer in unknown:
        raise ValueError(
            "Cannot export a model with a ColumnTransformer: the ONNX file takes only images, and "
            "no other columns. Use skvision.save, or export its image transformer alone."
        )
    if unknown:
        names = first_few(list(dict.fromkeys(kind.__name__ for kind in unknown)), 10)
        raise ValueError(
            f"Cannot export {names}. Export supports skvision's own estimators, descriptors and "
            "layers, but not their subclasses, and scikit-learn's Pipeline, FeatureUnion, "
            "searches, StandardScaler, Normalizer and linear regressors such as Ridge."
        )


def has_int8_weights(model: BaseEstimator, precision: Precision) -> bool:
    """Whether a model's file will hold weights in 8 bits."""
    check_choice("precision", precision, get_args(Precision))
    networks = [
        part
        for part in walk(model, _parts)
        if (extractor := extractor_of(part)) and extractor.has_int8_form
    ]
    if precision == "int8" and not networks:
        raise ValueError("precision='int8' is for DINOv2's dense layers, and this model has none.")
    return "int8" in (precision, *(getattr(it, "precision", None) for it in networks))


def check_has_no_threshold(model: BaseEstimator) -> None:
    """Raise if a model has a target recall, which quantised weights might not reach."""
    if getattr(view_of(model).calibrator, "recall", None) is not None:
        raise ValueError(
            "Weights in 8 bits can move images across this model's threshold, and so change its "
            "recall. Pass some of your images as check= (--check) to verify that they do not, or "
            "train and export the model in float32."
        )


def _steps_of(model: BaseEstimator) -> list[BaseEstimator]:
    return [it for it in view_of(model).steps if not (_does_nothing(it) or is_pipeline(it))]


def first_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The estimators that receive the model's input."""
    for step in _steps_of(model):
        if not isinstance(step, FeatureUnion | CalibratedModel):
            return [step]
        if found := [first for part in working_parts(step) for first in first_steps(part)]:
            return found
    return []


def features_of(x: Tensor, model: BaseEstimator) -> Tensor:
    """What a model's ``transform`` returns."""
    for step in _steps_of(model):
        x = _TRANSFORMERS.get(type(step), _joined)(x, step)
    return x


def _joined(x: Tensor, union: FeatureUnion) -> Tensor:
    weights, blocks = union.transformer_weights or {}, []
    for name, part in union.transformer_list:
        if part != "drop":
            block = features_of(x, part).astype(np.float32)
            blocks.append(block * weights[name] if name in weights else block)
    return concatenate(blocks, axis=1)


def decision_of(x: Tensor, model: BaseEstimator) -> Decision:
    """A model's scores, and what its ``predict`` returns."""
    view, rule = view_of(model), RULES[target_of(model).kind]
    for step in view.features:
        x = features_of(x, step)
    if isinstance(view.head, CalibratedModel):
        decision = decision_of(x, view.head)
    elif isinstance(view.head, RegionClassifier):
        scores, maps = region_scores(x, view.head)
        decision = Decision(scores, rule.predict(scores), maps)
    else:
        scores = _HEADS[type(view.head)](x, view.head)
        decision = Decision(scores, rule.predict(scores))
    return decision if view.calibrator is None else rule.calibrated(decision, view.calibrator)
