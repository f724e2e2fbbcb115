"""Which kind of features a model uses. It is read from the steps, so it holds for any pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

RAW_PIXELS, HAND_MADE, TRAINED_HERE, PRETRAINED = KINDS = (
    "raw pixels",
    "hand-made",
    "trained here",
    "pretrained",
)
OTHER = "other"  # features from the user's own code, of which we know nothing

# By the names of our classes, since importing this package must stay quick. The first match wins.
_KIND_OF_CLASS = {
    "FrozenNetworkMixin": PRETRAINED,
    "FineTunedClassifier": PRETRAINED,
    "CNNClassifier": TRAINED_HERE,
    "DenseSIFT": HAND_MADE,
    "KeypointSIFT": HAND_MADE,
    "Patches": HAND_MADE,
    "ColorStatistics": HAND_MADE,
    "RawPixels": RAW_PIXELS,
    "PolarWarp": RAW_PIXELS,
}


def _of_pipeline(steps: list[BaseEstimator]) -> set[str]:
    """The first step that makes features decides. Steps around it only prepare or classify."""
    from skvision._runtime.pipelines import estimators_in, package_of

    found = [_kinds(step) for step in steps]
    for kinds in found:
        if kinds - {RAW_PIXELS, OTHER}:
            return kinds
    if any(OTHER in kinds for kinds in found):
        return next(kinds for kinds in found if OTHER in kinds)
    if not any(found):
        return set()
    # The pipeline works on pixels, but its classifier may itself learn features.
    inner = [type(it) for step in steps for it in estimators_in(step)]
    if any(cls.__name__ in ("MLPClassifier", "BernoulliRBM") for cls in inner):
        return {TRAINED_HERE}
    return {RAW_PIXELS if package_of(type(steps[-1])) in ("sklearn", "skvision") else OTHER}


def _kinds(model: BaseEstimator) -> set[str]:
    """The kinds of features that a step makes. There are none if it only scales or classifies."""
    from skvision._runtime.pipelines import estimators_in, is_estimator, is_step, package_of

    ours = {cls.__name__ for cls in type(model).__mro__ if package_of(cls) == "skvision"}
    for name, kind in _KIND_OF_CLASS.items():
        if name in ours:
            return {kind}
    if "DescriptorMixin" in ours:
        return {HAND_MADE} if model.descriptor is None else _kinds(model.descriptor) or {OTHER}
    state = getattr(model, "__dict__", {})
    if "steps" in state and hasattr(model, "named_steps"):
        return _of_pipeline([step for _, step in model.steps if is_step(step)])
    if package_of(type(model)) not in ("sklearn", "skvision") or "func" in state:
        return {OTHER} if hasattr(model, "transform") else set()
    # The parts of a union, a column transformer or an ensemble work side by side.
    named = state.get("transformer_list") or state.get("transformers") or state.get("estimators")
    if named:
        parts = [*(entry[1] for entry in named), state.get("remainder", "drop")]
        found = [_kinds(part) for part in parts if part != "drop"]
        return set().union(*(kinds or {OTHER} for kinds in found)) if any(found) else set()
    if not is_estimator(state.get("estimator")):
        return set()
    kinds = _kinds(model.estimator)
    # A search may put steps of another kind in place of the model's own.
    searched = estimators_in([state.get("param_grid"), state.get("param_distributions")])
    return kinds if all(_kinds(it) <= kinds for it in searched) else {OTHER}


def kind_of(*candidates: BaseEstimator) -> str:
    """One of `KINDS`, several joined by " + ", or `OTHER`.

    Several `candidates` are the points of one model's grid, which must agree for it to have a kind.
    """
    first, *rest = (_kinds(model) or {OTHER} for model in candidates)
    if any(kinds != first for kinds in rest):
        return OTHER
    return " + ".join(kind for kind in (*KINDS, OTHER) if kind in first)
