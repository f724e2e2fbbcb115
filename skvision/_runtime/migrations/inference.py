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


MIGRATIONS: Migrations = {
    1: {"CalibratedClassifier": new_parameters(max_folds=5, _summary=None)},
    2: {"CalibratedClassifier": _keep_deciding_as_before},
}
