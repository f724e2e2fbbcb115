"""Migrations of how a fitted estimator reads images."""

import math

from skvision._runtime.migrations import Migrations, State


def _keep_reading_images_as_before(state: State) -> None:
    """In format 1, uint16 spanned its dtype, and a file had one page and at most RGB."""
    if "channels_" not in state or "_reading" in state:
        return
    state["uint16_range_"] = state["_typical_shape"] = None
    state["_reading"] = {
        "bands": None if state["channels_"] == 1 else state["channels_"],
        "alpha": state.get("color") != "keep",
        "keep_opacity": False,
        "released": True,
    }
    # How bright the training images were is unknown, so no new ones count as too dark.
    dtypes = ["uint8", "uint16"] if state["value_range_"] is None else ["untyped"]
    state["_trained_on"] = {"dtypes": dtypes, "dim_level": 0.0}


def _keep_describing_as_before(state: State) -> None:
    if "contrast_" in state and "_reading" not in state:
        state["_reading"] = {"uint16_range": (0.0, 65535.0), "alpha": True, "released": True}


def _with_a_plainer_name(state: State) -> None:
    if "released" in state.get("_reading", ()):
        reading = state["_reading"] = dict(state["_reading"])
        reading["is_format_1"] = reading.pop("released")


def _without_training_sizes(state: State) -> None:
    if "_typical_shape" in state:
        state.setdefault("_training_sizes", None)


def _with_the_reach_of_the_values(state: State) -> None:
    """Only a range that the user named can have left training values outside it."""
    if "_trained_on" in state:
        reach = 1.0 if state.get("value_range") is None else math.inf
        state["_trained_on"] = {"reach": reach} | state["_trained_on"]


MIGRATIONS: Migrations = {
    1: {
        "CNNClassifier": _keep_reading_images_as_before,
        "ImageInputMixin": _keep_reading_images_as_before,
        "BaseDescriptor": _keep_describing_as_before,
    },
    2: {
        "ImageInputMixin": _without_training_sizes,
        "StoredEstimator": _with_a_plainer_name,
    },
    3: {"StoredEstimator": _with_the_reach_of_the_values},
}
