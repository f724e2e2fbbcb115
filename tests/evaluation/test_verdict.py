"""Whether a gap is called real: worked values, and simulations of equal models."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, make_scorer, zero_one_loss
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from skvision import compare, plotting
from tests.evaluation.helpers import Column

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/verdicts.py"))
DESIGNS, measure = SIMULATION["DESIGNS"], SIMULATION["measure"]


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
def test_on_a_test_set_two_models_get_about_mcnemars_p_value(wins, losses):
    exact = stats.binomtest(wins, wins + losses).pvalue if wins else 1
    p_value = judged(disagreeing(wins, losses))["1"].p_value
    assert min(exact, 0.4) <= p_value <= exact + 0.12


def test_a_gap_and_its_interval_at_worked_values():
    right = disagreeing(60, 20)
    gaps = right[:, 0] - right[:, 1].astype(float)
    variance = 1.25 * gaps.var(ddof=1) / 400 + 1 / 400**2  # a quarter for training, and one image
    reach = stats.t.ppf(0.975, 399) * np.sqrt(variance) + 0.5 / 400
    result = judged(right, scoring="accuracy")
    assert result["1"].gap_interval == pytest.approx((0.1 - reach, 0.1 + reach))
    assert result["0"].gap_interval == (0, 0)
    wilson = stats.binomtest(304, 320).proportion_ci(method="wilson")  # 400 images over 1.25
    assert result["0"].score_interval == pytest.approx(wilson, abs=3e-4)
    assert json.loads(result.to_json())["models"]["1"]["gap_interval"] == [
        *result["1"].gap_interval
    ]


def test_the_three_kinds_of_verdict():
    real = judged(disagreeing(60, 20))["1"].verdict
    assert real == (
        "1 is 10.0 points behind 0: the gap is significant (p < 0.001). "
        "It is 5.0 to 15.0 points behind."
    )
    close = judged(disagreeing(11, 10, 4000))["1"].verdict
    assert re.search(r"the gap is not significant \(p = .*\)\. It is within 1 point\.$", close)
    unsure = judged(disagreeing(30, 18))["1"].verdict
    more = int(re.search(r"About ([\d,]+) more images are needed", unsure)[1].replace(",", ""))
    # With that many more of the same, the gap shows; with a tenth of them it does not.
    for share, is_real in [(1, True), (0.1, False)]:
        times = 1 + share * more / 400
        grown = disagreeing(round(30 * times), round(18 * times), round(400 * times))
        assert (judged(grown)["1"].p_value < 0.05) == is_real


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_a_gap_is_real_exactly_if_its_interval_lies_above_zero(seed):
    rng = np.random.default_rng(seed)
    right = rng.random((120, 4)) < [0.97, 0.9, 0.75, 0.3]
    groups = [None, np.arange(120) // 4, np.arange(120) // 24][seed % 3]
    best, *others = judged(right, seed % 2 == 1, groups).values()
    for other in others:
        low, high = other.gap_interval
        assert low <= best.balanced_accuracy - other.balanced_accuracy <= high
        assert (low > 0) == (other.p_value < 0.05) == ("the gap is significant" in other.verdict)
        assert other.score_interval[0] <= other.balanced_accuracy <= other.score_interval[1]


@pytest.mark.slow
@pytest.mark.parametrize(("own", "users"), [("accuracy", "f1_micro"), (None, "recall_macro")])
def test_a_users_score_is_tested_like_the_accuracy_that_it_equals(own, users):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [85, 15])
    X = np.where(rng.random((100, 2)) < [0.9, 0.7], y[:, None], 1 - y[:, None])
    ours, theirs = (
        compare({"0": Column(0), "1": Column(1)}, X, y, scoring=scoring, n_jobs=1)["1"]
        for scoring in (own, users)
    )
    assert ours.gap_interval == pytest.approx(theirs.gap_interval, abs=0.005)
    assert ours.score_interval == pytest.approx(theirs.score_interval, abs=0.005)


def test_the_standard_error_is_the_jackknifes_over_groups():
    rng = np.random.default_rng(0)
    y, groups, said = rng.integers(3, size=90), rng.integers(9, size=90), rng.integers(3, size=90)
    found = compare({"m": Column()}, said[:, None], y, test=(said[:, None], y, groups), n_jobs=1)
    without = [balanced_accuracy_score(y[groups != k], said[groups != k]) for k in range(9)]
    assert found["m"].balanced_accuracy_std == pytest.approx(np.sqrt(8 * np.var(without)), rel=0.01)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_of_one_image_each_still_count_as_chance():
    y = np.arange(60)
    X = np.column_stack([np.where(y < 30, y, 0), np.where(y >= 35, y, 1)])
    result = compare({"a": Column(0), "b": Column(1)}, X, y, test=(X, y), n_jobs=1)
    assert result["b"].p_value > 0.5


def test_a_group_is_one_piece_of_evidence():
    right, patients = disagreeing(60, 0), np.arange(400) // 20
    alone, grouped = judged(right)["1"], judged(right, groups=patients)["1"]
    assert (alone.p_value < 0.001, grouped.p_value > 0.1) == (True, True)
    assert np.ptp(grouped.accuracy_interval) > 3 * np.ptp(alone.accuracy_interval)
    assert grouped.accuracy_std > 3 * alone.accuracy_std
    assert "more groups are needed" in grouped.verdict
    with pytest.warns(UserWarning, match="4 independent groups are too few"):
        assert judged(disagreeing(400, 0), groups=patients // 5)["1"].p_value >= 0.125


@pytest.mark.filterwarnings("ignore:.*to prove any gap")
@pytest.mark.parametrize("count", [1, 2])
def test_under_three_groups_intervals_are_withheld(count):
    with pytest.warns(UserWarning, match="too few for an interval"):
        result = judged(disagreeing(60, 20), groups=np.arange(400) // (400 // count))
    other = result["1"]
    assert np.isnan([other.accuracy_interval, other.score_interval, other.gap_interval]).all()
    assert ("95.0%" in str(result), "nan" in str(result)) == (True, False)


def test_a_score_that_cannot_be_tested_says_why():
    X, y = np.random.default_rng(0).normal(size=(80, 2)), np.arange(80) < 10
    models, test = {"a": RidgeClassifier(), "b": DummyClassifier()}, (X, y, np.arange(80) // 10)
    with pytest.warns(UserWarning, match="roc_auc gets no interval and no test"):
        result = compare(models, X, y, test=test, scoring="roc_auc", n_jobs=1)
    assert result["b"].verdict.endswith("could not be tested.")


def test_repeating_the_folds_adds_no_images():
    result = judged(disagreeing(4, 0), True, cv=RepeatedKFold(n_repeats=10, random_state=0))
    assert result["1"].p_value >= 0.125
    assert judged(disagreeing(4, 0, 40), True, cv=LeaveOneOut())["1"].p_value >= 0.125


def test_a_gap_that_one_fit_makes_could_be_chance():
    right = disagreeing(60, 0)
    assert judged(right, True)["1"].p_value < 0.001
    assert judged(right, True, cv=KFold(5))["1"].p_value > 0.2


# benchmarks/verdicts.py runs every design, 400 times. Its bars are 6% and 93%, and so few trials
# need a little slack.
@pytest.mark.parametrize(
    ("design", "most"),
    [
        ("pure noise", 0.07),
        ("8 groups, test set", 0.06),
        pytest.param("20 patients, 4 ill", 0.06, marks=pytest.mark.slow),
        pytest.param("failing fits", 0.1, marks=pytest.mark.slow),
    ],
)
def test_equal_learners_are_seldom_told_apart_and_intervals_hold(design, most):
    found = measure(DESIGNS[design], range(2000, 2040), counts=(2, 3))
    assert max(found.called_real.values()) <= most
    assert min(found.gaps_held, found.scores_held) >= 0.93


def test_90_against_75_percent_on_five_folds_of_200_images_is_found():
    found = measure(DESIGNS["90% against 75%"], range(2000, 2030), counts=(2,))
    assert found.truths == pytest.approx([0.9, 0.75], abs=0.01)
    assert found.called_real[2] >= 0.8


def test_learning_curves_have_bands_and_say_whether_labels_help():
    X, y = make_classification(
        1200, 400, n_informative=200, n_redundant=0, class_sep=3, random_state=0
    )
    models = {"ridge": RidgeClassifier(1e4), "guess": DummyClassifier()}
    result = compare(models, X, y, cv=3, train_sizes=[20, 100], n_jobs=1)
    assert result["ridge"].learning_verdict.startswith(
        "More labelled images are likely to help ridge: from 100 to 800 training images it gained"
    )
    assert "unlikely to help guess" in result["guess"].learning_verdict
    for rendering in (str(result), result.to_html(), result._repr_html_()):
        assert result["ridge"].learning_verdict in rendering
    bands = result["ridge"].learning_curve_intervals
    assert all(
        bands[size][0] < it < bands[size][1] for size, it in result["ridge"].learning_curve.items()
    )
    drawn = plotting.plot_learning_curves(result).collections[0].get_paths()[0].vertices
    assert set(drawn[:, 1]) == {*bands[20], *bands[100]}
    few = compare(models, X[:40], y[:40], train_sizes=[0.5], n_jobs=1)
    assert "unclear whether more labelled images would help" in few["ridge"].learning_verdict


def blobs(counts, distance):
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(0).normal(size=(len(y), 2)) + distance * y[:, None], y


@pytest.mark.parametrize(
    ("counts", "scoring"),
    [((200, 10), "recall"), ((200, 10, 9), "precision"), ((200, 10, 9), "average_precision")],
)
def test_a_score_of_one_class_is_only_as_sure_as_that_class_allows(counts, scoring):
    result = compare({"m": GaussianNB()}, *blobs(counts, 9), positive=1, scoring=scoring, n_jobs=1)
    wilson = stats.binomtest(10, 10).proportion_ci(method="wilson").low
    assert result["m"].scores[scoring] == 1
    assert result["m"].score_interval[0] == pytest.approx(wilson, abs=0.04)


def test_a_loss_that_ranks_backwards_is_refused():
    models, scoring = {"bayes": GaussianNB()}, make_scorer(zero_one_loss)
    with pytest.raises(ValueError, match="greater_is_better=False"):
        compare(models, *blobs((30, 30), 2), scoring=scoring, n_jobs=1)


def test_a_metric_function_is_refused_with_the_cure():
    with pytest.raises(ValueError, match="make_scorer"):
        compare({"bayes": GaussianNB()}, *blobs((30, 30), 2), scoring=zero_one_loss, n_jobs=1)


def test_intervals_keep_to_what_a_score_can_be():
    def interval(scoring, distance):
        result = compare(
            {"m": GaussianNB()}, *blobs((100, 100), distance), scoring=scoring, n_jobs=1
        )
        return result["m"].scores[scoring], result["m"].score_interval

    ratio, (_, high) = interval("positive_likelihood_ratio", 1)
    assert high > ratio > 1
    assert interval("neg_log_loss", 4)[1][1] <= 0


def test_a_learning_curve_adds_whole_groups():
    rng = np.random.default_rng(0)

    def patients(count, each):
        centres = rng.normal(size=(count, 3))
        X = np.repeat(centres, each, axis=0) + rng.normal(0, 0.01, (count * each, 3))
        return X, np.repeat(centres[:, 0] > 0, each), np.repeat(np.arange(count), each)

    (X, y, groups), test = patients(60, 10), patients(400, 1)[:2]
    with pytest.warns(UserWarning, match="the test images have none"):
        result = compare(
            {"m": KNeighborsClassifier(1)},
            X,
            y,
            groups=groups,
            test=test,
            train_sizes=[0.1, 1.0],
            n_jobs=1,
        )
    assert result["m"].learning_curve[60] < result["m"].learning_curve[600] - 0.03
    assert "are likely to help" in result["m"].learning_verdict


def test_a_learning_curve_on_uneven_folds_trains_on_the_size_that_it_names():
    def size(model, X, y):
        return model.n_samples_fit_

    X, y = np.zeros((120, 1)), np.arange(120) % 2
    cv = [(np.arange(20), np.arange(20, 120)), (np.arange(20, 120), np.arange(20))]
    models = {"m": KNeighborsClassifier(1)}
    result = compare(models, X, y, cv=cv, scoring=size, train_sizes=[0.5, 1.0], n_jobs=1)
    assert result["m"].learning_curve == {10: 10, 20: 20}
