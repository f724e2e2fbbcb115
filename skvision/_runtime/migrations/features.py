"""Migrations of the transformers and descriptors."""

from skvision._runtime.migrations import Migrations, State, new_parameters


def _without_whitening(state: State) -> None:
    state.setdefault("pca_whiten", False)
    if "codebook_" in state:
        state.setdefault("pca_whiten_", False)


def _with_a_named_resize_mode(state: State) -> None:
    """None meant the network's own: the ResNets cropped."""
    if state.get("resize_mode") is None:
        state["resize_mode"] = "crop" if str(state.get("model")).startswith("resnet") else "stretch"


def _without_boolean_tiles(state: State) -> None:
    if isinstance(state.get("tiles"), bool):
        state["tiles"] = "auto" if state["tiles"] else None


def _without_boolean_flip(state: State) -> None:
    if not isinstance(state.get("flip", ""), str):
        state["flip"] = "horizontal" if state["flip"] else False


def _with_mean_pooling(state: State) -> None:
    state.setdefault("pooling", "mean")
    if "params_" in state:
        new_parameters(mean_=None, scale_=None)(state)


def _without_a_graph(state: State) -> None:
    new_parameters(mean=None, std=None, output=None)(state)
    if "params_" in state:
        new_parameters(source_=None, revision_=None)(state)


MIGRATIONS: Migrations = {
    1: {
        "PretrainedFeatures": new_parameters(size=None, memory=None),
        "Encoder": _without_whitening,
    },
    2: {"PretrainedFeatures": new_parameters(resize_mode=None, precision="float32")},
    3: {
        "PretrainedFeatures": _with_a_named_resize_mode,
        "PretrainedDescriptor": _without_boolean_tiles,
        "FineTunedClassifier": _without_boolean_flip,
    },
    4: {"FrozenNetworkMixin": _without_a_graph, "PretrainedFeatures": _with_mean_pooling},
}
