"""A model that is stopped early keeps its score so far, and changes nothing for the others."""

import json

import numpy as np
import pytest

from skvision.evaluation import Scorers, is_clearly_behind
from tests.evaluation.helpers import fold_results, hits, ranked


@pytest.mark.parametrize(
    ("right", "is_behind"),
    [
        (hits(0.5, 1), True),
        (hits(0.85, 1), False),
        (hits(1, 1), False),
        (hits(0.9, 0) & (np.arange(300) >= 60), False),  # only one of its fits failed
    ],
)
def test_only_a_model_that_is_far_behind_in_each_fold_is_stopped(right, is_behind):
    layout, folds = fold_results({"weak": hits(0.5, 2), "best": hits(0.9, 0), "new": right})
    own = folds.pop("new")[:2]
    assert is_clearly_behind(layout, own, folds, Scorers(), 0) is is_behind
    assert not is_clearly_behind(layout, own, {}, Scorers(), 0)


def test_a_stopped_model_enters_no_test():
    right = {"slow": hits(0.5, 2), "best": hits(0.9, 0), "next": hits(0.8, 1)}
    layout, folds = fold_results(right)
    first_two = folds.pop("slow")[:2]
    without, result = ranked(layout, folds), ranked(layout, {"slow": first_two} | folds)
    assert list(result) == ["best", "next", "slow"]
    assert result["next"].gap_interval == without["next"].gap_interval
    assert result["next"].accuracy == pytest.approx(right["next"].mean())
    slow = result["slow"]
    assert (slow.stopped, slow.finished, slow.error) == (True, False, None)
    assert slow.accuracy == pytest.approx(right["slow"][:120].mean())
    assert np.isnan([slow.p_value, *slow.gap_interval]).all()
    assert any(it.startswith("slow ") and "stopped" in it for it in str(result).splitlines())
    assert json.loads(result.to_json())["models"]["slow"]["stopped"]
    assert list(result.predictions_frame()) == ["path", "y_true", "best", "next"]
