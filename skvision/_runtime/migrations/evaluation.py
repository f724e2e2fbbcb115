"""Migrations of `AutoClassifier`, and of results, which up to format 3 named no format."""

import math

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.migrations import Migrations, State, new_parameters

_UNKNOWN = (math.nan, math.nan)


def _complete_model_result(state: State) -> None:
    new_parameters(
        per_class={},
        class_scores=None,
        scores_with_leaks={},
        recipe=None,
        left_out=False,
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
    # Its `copy_of` and `scores_without_copies` stay, as attributes and in the JSON.
    if np.max(state.get("copy_of", -1), initial=-1) >= 0:
        notes.append(
            "An earlier release saved this result, so its scores count test images that have a "
            "copy in training. Each model's scores_without_copies has those on the other images."
        )
    new_parameters(
        classes=np.unique(state["y_true"]),
        folds=np.zeros(len(indices), int),
        n_groups=len(np.unique(indices)),
        leaked=np.empty(0, int),
        leaked_from=np.empty(0, int),
        _named_groups=[],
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
    for result in state["results"].values():
        if not result.per_class and len(result.predictions):
            _count_classes(state, vars(result))


def _count_classes(state: State, result: State) -> None:
    """Format 1 had no figures for each class, but they follow from the predictions."""
    weights = 1 / np.bincount(state["indices"])[state["indices"]]
    for label in state["classes"].tolist():
        has, got = state["y_true"] == label, result["predictions"] == label
        hits, count, predicted = weights @ (has & got), weights @ has, weights @ got
        recall, precision = (float(hits / it) if it else math.nan for it in (count, predicted))
        result["per_class"][label] = Bunch(recall=recall, precision=precision, count=round(count))


def _forget_names(state: State) -> None:
    """The comparison in a model kept warnings that list paths and groups."""
    if (comparison := state.get("comparison_")) is not None:
        of_groups = ("groups have images in both", "share a part of their path")
        kept = [text for text in comparison.warnings if not any(it in text for it in of_groups)]
        comparison.warnings = kept
        comparison.__dict__.update(vars(comparison.anonymized()))


MIGRATIONS: Migrations = {
    2: {"AutoClassifier": new_parameters(memory=None, positive=None, recall=None)},
    3: {
        "ModelResult": _complete_model_result,
        "Comparison": _complete_comparison,
        "AutoClassifier": _forget_names,
    },
    4: {
        "ModelResult": new_parameters(stopped=False, kind="other", beats_median=None, settings={}),
        "Comparison": new_parameters(target="class"),
    },
}
