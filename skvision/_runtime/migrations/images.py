"""Migrations of how a fitted estimator reads images."""

import math

import numpy as np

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


def _with_its_format(state: State) -> None:
    """Record in which format the model was fitted. It may have been saved again since."""
    reading = state["_reading"] = dict(state["_reading"])
    is_first = reading.pop("released", False) or reading.pop("is_format_1", False)
    reading.setdefault("keep_opacity", False)  # descriptors did not record it
    has_sizes = state.get("_training_sizes") is not None  # descriptors read alike in 2 and 3
    reading["format"] = 1 if is_first else 3 if has_sizes else 2


def _with_a_typical_shape(state: State) -> None:
    """Format 1 recorded no size of the training images, and format 2 only their median."""
    if state.get("_training_sizes") is None:
        state["_training_sizes"] = np.empty((0, 2), int)  # so `export_onnx` asks for a size
    if state.get("_typical_shape") is None:
        size = state.get("image_shape_", (64, 64))[:2]  # only for the images of export's check
        state["_typical_shape"] = (*size, state["_reading"]["bands"] or state["channels_"])


def _from_format_3(state: State) -> None:
    if state.get("color") == "grey":
        state["color"] = "gray"
    if "_reading" in state and "format" not in state["_reading"]:
        _with_its_format(state)
    if "_trained_on" in state:
        _with_a_typical_shape(state)
    if "_trained_on" in state and "reach" not in state["_trained_on"]:
        # Only a range that the user named can have left training values outside it.
        reach = 1.0 if state.get("value_range") is None else math.inf
        state["_trained_on"] = {"reach": reach} | state["_trained_on"]


MIGRATIONS: Migrations = {
    1: {
        "CNNClassifier": _keep_reading_images_as_before,
        "ImageInputMixin": _keep_reading_images_as_before,
        "BaseDescriptor": _keep_describing_as_before,
    },
    3: {"StoredEstimator": _from_format_3},
}
