"""Migrations of the results of comparisons. Up to format 3, they did not name their format."""

import math

import numpy as np

from skvision._runtime.migrations import Migrations, State, new_parameters

_UNKNOWN = (math.nan, math.nan)


def _complete_model_result(state: State) -> None:
    new_parameters(
        per_class={},
        class_scores=None,
        scores_without_copies={},
        recipe=None,
        left_out=False,
        estimated_time=math.nan,
        score_interval=_UNKNOWN,
        gap_interval=_UNKNOWN,
        param_grid=[],
        learning_curve_intervals=dict.fromkeys(state["learning_curve"], _UNKNOWN),
        learning_verdict="",
        positive_scores=None,
    )(state)
    if state["error"] and not state["verdict"]:
        state["verdict"] = f"{state['name']} failed. {state['error']}"


def _complete_comparison(state: State) -> None:
    indices, notes = state["indices"], []
    if "warnings" not in state:
        notes.append("An earlier release saved this result, and did not keep its warnings.")
    new_parameters(
        classes=np.unique(state["y_true"]),
        folds=np.zeros(len(indices), int),
        n_groups=len(np.unique(indices)),
        copy_of=np.full(len(indices), -1),
        _fitted=None,
        _training=None,
        warnings=[],
        notes=notes,
        duplicates=None,
        duplicates_grouped=False,
        train_command=None,
        sample=None,
        positive=None,
        recall=None,
    )(state)


MIGRATIONS: Migrations = {
    3: {"ModelResult": _complete_model_result, "Comparison": _complete_comparison},
}
