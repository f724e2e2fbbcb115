"""Comparisons for several labels and for a number, held against scikit-learn."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import HuberRegressor, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision.evaluation import SeveralLabels, score_intervals, stratified
from skvision.evaluation.targets._several_labels import average_precisions

NAMES = ["rust", "scab", "miner"]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 6))
Y = (X[:, :3] + RNG.normal(0, 0.5, (150, 3)) > [0, 0.5, 1.4]).astype(int)
AGES = np.rint(45 + 12 * X[:, 0] + RNG.normal(0, 4, 150))


def compared(models, y, **options):
    return sv.compare(models, X, y, **{"cv": 3, "n_jobs": 1} | options)


def splits_of(result):
    folds = result.folds
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_that_of_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y, weights = (rng.random((40, 4)) < [0.5, 0.2, 0, 2]).astype(int), rng.uniform(0.2, 1, 40)
    scores = (rng.normal(size=y.shape) + y).round(seed % 2)  # with ties
    expected = metrics.average_precision_score(
        y[:, :2], scores[:, :2], average=None, sample_weight=weights
    )
    np.testing.assert_allclose(average_precisions(y, scores, weights), [*expected, np.nan, np.nan])


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [RandomForestClassifier(5, random_state=0), OneVsRestClassifier(LogisticRegression())],
    ids=["forest", "one against the rest"],
)
def test_labels_on_a_test_set_score_as_in_scikit_learn(model, count):
    y, further = Y[:, :count], ["roc_auc", "accuracy"]
    table = pd.DataFrame(y, columns=NAMES[:count])
    test = X[90:], table[90:].iloc[:, ::-1]  # columns are matched by name
    scoring = ["average_precision", *further]
    result = sv.compare({"m": model}, X[:90], table[:90], test=test, scoring=scoring, n_jobs=1)
    model.fit(X[:90], y[:90])
    predicted, chances = model.predict(X[90:]), model.predict_proba(X[90:])
    chances = np.array(chances)[..., 1].T if isinstance(chances, list) else chances
    for name, expected in {
        "f1_micro": metrics.f1_score(y[90:], predicted, average="micro"),
        "f1_macro": metrics.f1_score(y[90:], predicted, average="macro"),
        "accuracy": metrics.accuracy_score(y[90:], predicted),
        "average_precision": metrics.average_precision_score(y[90:], chances),
        "roc_auc": metrics.roc_auc_score(y[90:], chances),
    }.items():
        assert result["m"].scores[name] == pytest.approx(expected), name
    assert (result.target, result.classes.tolist()) == ("labels", NAMES[:count])
    hits, harmonic = y[90:].sum(axis=0), (1 / np.arange(1, 61)).sum()
    of_random_order = (hits - 1 + (60 - hits) * harmonic / 60) / 59  # the exact expectation
    assert result.chance["average_precision"] == pytest.approx(of_random_order.mean(), abs=0.02)
    recall = metrics.recall_score(y[90:, 1], model.predict(X[90:])[:, 1])
    assert result["m"].per_class["scab"].recall == pytest.approx(recall)


class Rescaled(RidgeClassifier):
    """Each fit gives its scores another scale and offset, as a tuned penalty does."""

    def decision_function(self, X):
        factor = np.exp(40 * np.sin(1e4 * self.intercept_[0]) / 10)
        return factor * (super().decision_function(X) + 1)

    def predict(self, X):
        return (super().decision_function(X) > 0).astype(int)


def test_the_scale_of_a_folds_scores_does_not_change_the_mean_average_precision():
    result = compared({"plain": RidgeClassifier(), "rescaled": Rescaled()}, Y)
    assert result["rescaled"].scores == pytest.approx(result["plain"].scores)
    by_fold = cross_val_score(
        RidgeClassifier(), X, Y, cv=splits_of(result), scoring="average_precision"
    )
    assert result["plain"].scores["average_precision"] == pytest.approx(by_fold.mean(), abs=0.03)
    np.testing.assert_allclose(result["plain"].fold_scores["average_precision"], by_fold)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [1, 2])
def test_folds_spread_rare_labels_and_keep_groups(seed, size):
    rng = np.random.default_rng(seed)
    y = (rng.random((100, 6)) < [0.5, 0.3, 0.2, 0, 0, 0]).astype(int)
    for label in 3, 4, 5:
        y[rng.choice(100, 5, replace=False), label] = 1
    y, groups = y.repeat(size, axis=0), np.arange(100).repeat(size)
    strata = SeveralLabels(tuple(range(6))).strata(y)
    tests = [test for _, test in stratified(strata, groups if size > 1 else None, 5, seed)]
    assert sum(len(set(groups[test])) for test in tests) == 100
    assert np.ptp([y[test].sum(axis=0) for test in tests], axis=0)[3:].max() == 0
    assert np.ptp([len(test) for test in tests]) <= 6 * size


def test_a_label_without_images_is_left_out_of_the_means():
    whole = compared({"m": RidgeClassifier()}, Y, cv=KFold(3))
    with pytest.warns(UserWarning, match="leave out these labels.*: 3"):
        padded = compared({"m": RidgeClassifier()}, np.c_[Y, 0 * Y[:, 0]], cv=KFold(3))
    assert padded["m"].scores == pytest.approx(whole["m"].scores)


def test_one_1_in_each_row_is_one_class(notes):
    codes = X[:, :3].argmax(axis=1)
    one_hot = compared({"m": RidgeClassifier()}, np.eye(3)[codes], target_names=NAMES)
    assert any("exactly one 1" in text for text in one_hot.notes)
    assert (
        one_hot["m"].scores == compared({"m": RidgeClassifier()}, np.take(NAMES, codes))["m"].scores
    )


@pytest.mark.parametrize("unit", [1e-7, 1, 1e4])
def test_the_lowest_error_ranks_first_in_any_unit(unit):
    models = {"median": DummyRegressor(strategy="median"), "weak": Ridge(300), "good": Ridge()}
    result, y = compared(models, AGES * unit), AGES * unit
    assert list(result) == ["good", "weak", "median"]
    predicted = cross_val_predict(Ridge(), X, y, cv=splits_of(result))
    best, error = result["good"], metrics.mean_absolute_error(y, predicted)
    assert best.scores["mean_absolute_error"] == pytest.approx(error, rel=1e-9, abs=0)
    assert best.scores["r2"] == pytest.approx(metrics.r2_score(y, predicted))
    assert result.chance == pytest.approx(result["median"].scores, rel=1e-9, abs=0)
    assert 0.7 * error < best.score_interval[0] < error < best.score_interval[1] < 1.3 * error
    low, high = result["weak"].gap_interval
    assert 0 < low < result["weak"].scores["mean_absolute_error"] - error < high
    assert result["weak"].p_value == pytest.approx(compared(models, AGES)["weak"].p_value, rel=1e-4)
    assert "wins" in result.answer


def test_a_useless_regressor_is_said_to_be_no_better_than_the_median():
    result = compared({"m": Ridge()}, np.random.default_rng(1).permutation(AGES))
    assert "No model is clearly better than guessing" in result.answer


def test_a_few_extreme_values_do_not_hide_that_a_model_beats_the_median():
    prices = np.where(np.arange(150) % 50, AGES, 600)
    result = compared({"m": HuberRegressor()}, prices)
    assert result["m"].score_interval[1] > result.chance["mean_absolute_error"]
    assert result["m"].beats_median
    assert "guessing" not in result.answer


def test_a_grid_and_a_learning_curve_seek_the_lowest_error():
    grid = {"m": {"alpha": [1e4, 1, 300]}}
    assert compared({"m": Ridge()}, AGES, param_grids=grid)["m"].best_params == [{"alpha": 1}] * 3
    found = compared({"m": Ridge(20)}, AGES, train_sizes=[12, 1.0])["m"]
    assert "are likely to help" in found.learning_verdict


def test_chance_is_what_noise_scores_on_rare_labels():
    rng = np.random.default_rng(1)
    result = compared({"m": RidgeClassifier()}, (rng.random((150, 40)) < 0.04).astype(int), cv=5)
    chance = result.chance["average_precision"]
    assert result["m"].scores["average_precision"] == pytest.approx(chance, abs=0.04)
    assert chance > 0.07


def test_a_label_that_is_never_found_is_not_suspect():
    y = np.column_stack([X[:, :2] > 0, np.isin(range(150), [3, 40, 77])]).astype(int)
    y[row := X[:, 1].argmax(), 1] = 0
    found = compared({"m": RidgeClassifier()}, y, target_names=NAMES).suspects(4)
    assert found[0].index == row
    assert "miner" not in [it.label for it in found]


def test_a_test_table_with_other_names_is_not_matched_by_position():
    table = pd.DataFrame(Y, columns=NAMES)
    test = X[90:], table[90:].iloc[:, ::-1].rename(columns=str.upper)
    with pytest.raises(ValueError, match="a column for each.*MINER"):
        sv.compare({"m": RidgeClassifier()}, X[:90], table[:90], test=test)


def test_suspects_are_the_labels_and_numbers_that_were_changed():
    y, ages, row = Y.copy(), AGES.copy(), X[:, 1].argmax()
    y[row, 1], ages[7] = 0, 450
    result = compared({"m": RidgeClassifier()}, y, target_names=NAMES)
    assert (row, "scab", True) in [(it.index, it.label, it.suggested) for it in result.suspects(2)]
    (worst,) = compared({"m": Ridge()}, ages).suspects(1)
    assert (worst.index, worst.label) == (7, 450)
    assert worst.suggested == pytest.approx(AGES[7], abs=12)


@pytest.mark.parametrize(("model", "y"), [(RidgeClassifier(), Y), (Ridge(), AGES)])
def test_results_can_be_stored_and_exported(model, y):
    result = pickle.loads(pickle.dumps(compared({"m": model}, y).anonymized()))
    assert json.loads(result.to_json())["target"] == result.target
    frame = result.predictions_frame()
    np.testing.assert_array_equal(frame.filter(like="y_true").squeeze(), y)
    assert result.to_frame()[result.metric]["m"] == result["m"].scores[result.metric]


@pytest.mark.parametrize(
    ("models", "y", "options", "cause"),
    [
        (["pixels-softmax"], AGES, {}, "--target number.*--target class"),
        (["pixels-softmax"], AGES.astype(int).astype(str), {}, "--target number"),
        (["pixels-softmax"], [["a"], ["a", "b"], []] * 50, {}, "MultiLabelBinarizer"),
        ({"m": Ridge()}, Y, {}, "regressor"),
        ({"m": Ridge()}, AGES, {"target": "class"}, "regressor"),
        ({"m": RidgeClassifier()}, AGES, {"target": "number"}, "classifier"),
        ({"m": Ridge()}, AGES, {"positive": 40}, "positive"),
        ({"m": Ridge()}, AGES, {"scoring": "accuracy"}, "cannot be computed"),
        ({"m": Ridge()}, AGES, {"scoring": {"error": "mean_absolute_error"}}, "lower is better"),
        ({"m": Ridge()}, AGES, {"scoring": metrics.make_scorer(metrics.max_error)}, "greater_is"),
        ({"m": Ridge()}, np.r_[AGES[1:], np.nan], {}, "missing"),
        ({"m": RidgeClassifier()}, 2 * Y, {}, "indicator matrix"),
        ({"m": RidgeClassifier()}, Y, {"target_names": ["a", "b"]}, "column for each"),
        ({"m": RidgeClassifier()}, Y, {"target": "class"}, "one class"),
    ],
)
def test_what_cannot_be_right_is_refused(models, y, options, cause):
    with pytest.raises(ValueError, match=cause):
        compared(models, y, **options)


@pytest.mark.parametrize("kind", ["labels", "number"])
@pytest.mark.parametrize("tie", ["groups", "copies"])
def test_a_target_that_only_a_leak_can_predict_scores_at_chance(kind, tie):
    rng = np.random.default_rng(0)
    sources = np.arange(40).repeat(3)
    images = np.kron(rng.uniform(60, 200, (40, 4, 4)), np.ones((4, 4)))[sources]
    images = (images + (tie == "groups") * rng.normal(0, 25, images.shape)).clip(0, 255)
    y = (rng.integers(2, size=(40, 3)) if kind == "labels" else rng.normal(size=40))[sources]
    nearest = KNeighborsClassifier(1) if kind == "labels" else KNeighborsRegressor(1)
    models = {"m": make_pipeline(sv.RawPixels(4), nearest)}
    given = {"models": models, "X": images.astype(np.uint8), "y": y, "cv": 3, "n_jobs": 1}
    leaky = sv.compare(**given, duplicates="ignore")
    assert "guessing" not in leaky.answer
    assert "guessing" in sv.compare(**given, groups=sources if tie == "groups" else None).answer


def test_copies_with_a_number_of_their_own_stay_in_one_fold():
    rng = np.random.default_rng(0)
    images, y = rng.integers(0, 256, (31, 8, 8), np.uint8), rng.normal(size=31)
    model = {"1nn": make_pipeline(sv.RawPixels(), KNeighborsRegressor(1))}
    # The median is a stratum, which one pair of copies fills.
    result = sv.compare(model, np.tile(images, (2, 1, 1)), np.tile(y, 2), n_jobs=1)
    first, second = result.folds.reshape(2, 31)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(("unit", "text"), [(1e-18, "e-18"), (1e25, "e+25")])
def test_errors_are_printed_at_any_scale(unit, text):
    result = compared({"ridge": Ridge()}, AGES * unit, target="number")
    assert f"{result['ridge'].scores['mean_absolute_error'] / unit:.2f}{text}" in result.answer


def test_a_gap_between_tiny_errors_is_no_tie():
    result = compared({"a": Ridge(1), "b": Ridge(2)}, AGES * 1e-15, target="number")
    assert "not significant" in result.answer


def test_a_rare_label_hardly_widens_the_interval_of_the_micro_f1():
    rng = np.random.default_rng(0)
    y = np.column_stack([rng.integers(2, size=(200, 2)), np.arange(200) < 1])
    said = np.where(rng.random(y.shape) < [0.1, 0.1, 0], 1 - y, y)
    widths = []
    for count in 2, 3:
        target, part = SeveralLabels(tuple(range(count))), np.s_[:, :count]
        found = score_intervals(target, y[part], said[part], None, np.arange(200))
        widths.append(np.ptp(found["f1_micro"]))
    assert widths[1] == pytest.approx(widths[0], rel=0.1)
