"""Migrations of calibrated models."""

import numpy as np

from skvision._runtime.migrations import Migrations, State, new_parameters


def _keep_deciding_as_before(state: State) -> None:
    """Up to format 2, there was only a temperature, and the label had the highest score."""
    new_parameters(positive=None, recall=None)(state)
    if "temperature_" in state:
        unknown = dict.fromkeys(("class_shares_", "positive_", "threshold_", "operating_point_"))
        offsets = np.zeros(len(state["classes_"]))
        new_parameters(offsets_=offsets, _keeps_labels=False, **unknown)(state)


def _keep_familiarity_as_before(state: State) -> None:
    """Up to format 3, familiarity treated all classes alike, and no digests were kept."""
    if "classes_" in state:
        new_parameters(_training=None)(state)
    if (summary := state.get("_summary")) is not None and "allowances" not in summary:
        state["_summary"] = summary | {"allowances": np.zeros(len(state["classes_"]))}


MIGRATIONS: Migrations = {
    1: {"CalibratedClassifier": new_parameters(max_folds=5, _summary=None)},
    2: {"CalibratedClassifier": _keep_deciding_as_before},
    3: {"CalibratedClassifier": _keep_familiarity_as_before},
}
