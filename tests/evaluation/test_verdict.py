"""Whether a gap is called real: worked values, and simulations of equal models."""

import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import RepeatedKFold

from skvision import compare
from skvision.evaluation import _statistics
from tests.evaluation.helpers import Column


def judged(right, on_folds=False, groups=None, **options):
    """Compare models that are right where `right` (images, models) says so."""
    y = np.arange(len(right)) % 2
    X = np.where(right, y[:, None], 1 - y[:, None])
    models = {str(column): Column(column) for column in range(right.shape[1])}
    where = {"groups": groups} if on_folds else {"test": (X, y, groups)}
    return compare(models, X, y, n_jobs=1, **where, **options)


def disagreeing(first_only, second_only, count=400):
    right = np.ones((count, 2), bool)
    right[:first_only, 1] = right[first_only : first_only + second_only, 0] = False
    return right


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (2, 0), (4, 0), (9, 2), (30, 16), (40, 38)])
def test_two_models_get_mcnemars_exact_test(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue if wins else 1
    tolerance = 1e-12 if wins + losses <= 12 else 4 * np.sqrt(expected * (1 - expected) / 5000)
    assert judged(disagreeing(wins, losses))["1"].p_value == pytest.approx(expected, abs=tolerance)


@pytest.mark.slow
def test_a_users_score_is_tested_like_the_accuracy_that_it_equals():
    assert judged(disagreeing(4, 0), scoring="f1_macro")["1"].p_value >= 0.125
    assert judged(disagreeing(9, 2, 100), scoring="f1_micro")["1"].p_value == pytest.approx(
        stats.binomtest(9, 11).pvalue, abs=0.015
    )
    assert "the gap is real" in judged(disagreeing(50, 10), scoring="f1_macro")["1"].verdict


def test_a_group_is_one_piece_of_evidence():
    right, patients = disagreeing(60, 0), np.arange(400) // 20
    alone, grouped = judged(right)["1"], judged(right, groups=patients)["1"]
    assert (alone.p_value < 0.001, grouped.p_value) == (True, 0.25)
    assert np.ptp(grouped.accuracy_interval) > 3 * np.ptp(alone.accuracy_interval)
    assert grouped.accuracy_std > 3 * alone.accuracy_std
    with pytest.warns(UserWarning, match="4 independent groups are too few"):
        judged(right, groups=patients // 5)


def test_repeating_the_folds_adds_no_images():
    result = judged(disagreeing(4, 0), True, cv=RepeatedKFold(n_repeats=10, random_state=0))
    assert result["1"].p_value >= 0.125


def test_permutations_against_a_naive_step_down():
    terms = np.random.default_rng(0).normal(size=(3, 8)) + np.array([[1.5], [0.7], [0]])
    gaps = [terms[a] - terms[b] for a, b in itertools.combinations(range(3), 2)]
    draws = np.array(
        [
            [abs(gap @ signs) / np.linalg.norm(gap) for gap in gaps]
            for signs in itertools.product([1, -1], repeat=8)
        ]
    )
    seen = draws[0]
    ties = [min(abs(gap)) / np.linalg.norm(gap) for gap in gaps]
    raw = np.array(
        [
            np.mean(draws[:, seen <= t].max(axis=1) >= t - tie)
            for t, tie in zip(seen, ties, strict=True)
        ]
    )
    expected = [raw[seen >= t].max() for t in seen[:2]]
    np.testing.assert_allclose(_statistics.permutation_p_values(terms, 0), expected)


def test_the_t_test_and_the_interval_at_worked_values():
    folds = np.array([[0.01, 0.02, 0.03, 0.04, 0.05], [0, 0, 0, 0, 0]])
    assert _statistics.t_test_p_values(folds, 0.25) == pytest.approx(2 * stats.t.sf(8**0.5, 4))
    assert _statistics.t_test_p_values(folds * 0, 0.25) == 1
    wilson = stats.binomtest(90, 100).proportion_ci(method="wilson")
    assert _statistics.accuracy_interval(0.9, 100, np.array([0.9]), 1) == pytest.approx(wilson)


def smallest_p_value(right, folds=None, groups=None):
    """The statistics of `compare` without its fits, which would take most of the time."""
    right = right[:, np.argsort(-right.mean(axis=0), kind="stable")].T
    terms = right if groups is None else np.array([np.bincount(groups, row) for row in right])
    p_values = _statistics.permutation_p_values(terms / right.shape[1], 0)
    if folds is not None and p_values.min() < 0.05:
        by_fold = np.array([np.bincount(folds, row) / np.bincount(folds) for row in right])
        p_values = np.maximum(p_values, _statistics.t_test_p_values(by_fold, 0.25))
    return p_values.min()


def test_the_simulations_statistics_are_those_of_compare():
    right = np.random.default_rng(0).random((200, 3)) < [0.95, 0.8, 0.65]
    for on_folds in (False, True):
        result = judged(right, on_folds)
        found = smallest_p_value(right, result.folds if on_folds else None)
        assert found == pytest.approx(np.nanmin([it.p_value for it in result.values()]))


@pytest.mark.parametrize("design", ["test set", "folds", "groups"])
@pytest.mark.parametrize("n_models", [2, 3, 5, pytest.param(10, marks=pytest.mark.slow)])
def test_equal_models_are_seldom_told_apart(n_models, design):
    rng, parts, false_verdicts = np.random.default_rng(0), np.arange(200), []
    folds = parts % 5 if design == "folds" else None
    groups = parts // 10 if design == "groups" else None
    for _ in range(200):
        chance = rng.beta(4, 1, (200, 1))  # some images are hard for all models
        if folds is not None:  # each fit has its luck
            chance = chance + rng.normal(0, 0.05, (5, n_models))[folds]
        if groups is not None:  # each model suits some patients
            chance = chance + rng.normal(0, 0.15, (20, n_models))[groups]
        right = rng.random((200, n_models)) < chance
        false_verdicts.append(smallest_p_value(right, folds, groups) < 0.05)
    assert np.mean(false_verdicts) <= 0.05


def test_90_against_75_percent_on_200_images_is_found():
    rng = np.random.default_rng(0)
    found = [smallest_p_value(rng.random((200, 2)) < [0.9, 0.75]) < 0.05 for _ in range(100)]
    assert np.mean(found) >= 0.9
    assert "the gap is real" in judged(disagreeing(45, 15, 200))["1"].verdict
