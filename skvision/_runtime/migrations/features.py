"""Migrations of the transformers and descriptors."""

from skvision._runtime.migrations import Migrations, State, new_parameters


def _without_whitening(state: State) -> None:
    state.setdefault("pca_whiten", False)
    if "codebook_" in state:
        state.setdefault("pca_whiten_", False)


MIGRATIONS: Migrations = {
    1: {
        "PretrainedFeatures": new_parameters(size=None, memory=None),
        "Encoder": _without_whitening,
    },
    2: {"PretrainedFeatures": new_parameters(resize_mode=None, precision="float32")},
}
