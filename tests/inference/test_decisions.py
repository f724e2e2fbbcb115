"""Probabilities under class shares, and thresholds for a recall."""

import math

import numpy as np
import onnxruntime
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, cross_val_predict

import skvision as sv
from skvision.inference._probabilities import fit_calibration
from skvision.inference._threshold import threshold_for

pytestmark = pytest.mark.filterwarnings("ignore:The least populated class")


def head(loss="squared_hinge"):
    return sv.LinearClassifier(loss, "auto", remove_prior=True, random_state=0, n_jobs=1)


def blobs(rng, counts, gap=2.0, width=6):
    """Class k is a standard normal, moved along axis k."""
    y = np.repeat(np.arange(len(counts)), counts)
    return rng.normal(size=(len(y), width)) + gap * np.eye(width)[y] / 2**0.5, y


def test_scores_without_their_prior_get_it_back():
    shares = np.array([0.85, 0.12, 0.03])
    X, y = blobs(np.random.default_rng(0), (shares * 20_000).astype(int), width=3)
    logs = 2**0.5 * X  # each class's log-likelihood, up to a constant
    calibration = fit_calibration(5 * logs, y, shares)
    expected = softmax(logs + np.log(shares), axis=1)
    assert calibration.temperature == pytest.approx(5, rel=0.05)
    np.testing.assert_allclose(calibration.probabilities(5 * logs), expected, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("counts", [(475, 25), (270, 30), (150, 150, 100, 10)])
def test_each_classs_confidence_is_how_often_it_is_right(counts):
    said, confidences, right = [], [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        (X, y), (new, truth) = blobs(rng, counts), blobs(rng, np.multiply(counts, 10))
        model = sv.CalibratedClassifier(head(), random_state=seed).fit(X, y)
        said.append(labels := model.predict(new))
        confidences.append(model.predict_proba(new)[np.arange(len(new)), labels])
        right.append(labels == truth)
    said, confidences, right = map(np.concatenate, (said, confidences, right))
    for label in range(len(counts)):
        rows = said == label
        assert confidences[rows].mean() == pytest.approx(right[rows].mean(), abs=0.07)
    assert confidences[said == len(counts) - 1].mean() < 0.5


@pytest.mark.parametrize("counts", [(60, 60, 2, 3), (100, 8), (30, 30, 30)])
def test_calibration_changes_no_label(counts):
    rng = np.random.default_rng(0)
    (X, y), (new, _) = blobs(rng, counts), blobs(rng, np.multiply(counts, 10))
    inner = [head(), head("log_loss")]
    inner += [FixedThresholdClassifier(LogisticRegression(), threshold=0.1)] * (len(counts) == 2)
    for model in inner:
        calibrated = sv.CalibratedClassifier(model, random_state=0).fit(X, y)
        np.testing.assert_array_equal(calibrated.predict(new), model.fit(X, y).predict(new))


@pytest.mark.slow
def test_tiny_classes_do_not_flip_the_rule_between_the_folds_and_the_last_fit():
    gaps = []
    for seed in range(8):
        rng, counts = np.random.default_rng(seed), np.array([120, 120, 2, 3])
        (X, y), new = blobs(rng, counts, width=30), blobs(rng, 20 * counts, width=30)
        promised = np.mean(cross_val_predict(head("log_loss"), X, y) == y)
        gaps.append(promised - head("log_loss").fit(X, y).score(*new))
    assert abs(np.mean(gaps)) < 0.03
    assert np.max(np.abs(gaps)) < 0.15


def test_other_shares_follow_bayess_rule_and_change_no_label():
    X, y = blobs(np.random.default_rng(0), (60, 30, 10))
    model = sv.CalibratedClassifier(head(), random_state=0).fit(X, y)
    odds = model.predict_proba(X) * [0.66 / 0.6, 0.33 / 0.3, 0.01 / 0.1]
    expected = odds / odds.sum(axis=1, keepdims=True)
    for shares in {2: 0.01}, {"2": 0.01}, {0: 0.66, 1: 0.33, 2: 0.01}:
        np.testing.assert_allclose(model.predict_proba(X, shares), expected)
    for wrong in {7: 0.1}, {0: 0.6, 1: 0.6}, {0: 0.1, 1: 0.1, 2: 0.1}, {0: 5}, [0.5]:
        with pytest.raises(ValueError, match="class_shares"):
            model.predict_proba(X, wrong)


@pytest.mark.parametrize(("count", "recall"), [(19, 0.95), (39, 0.95), (100, 0.9), (9, 0.9)])
def test_the_threshold_lies_just_below_the_kth_lowest_positive(count, recall):
    positives = np.linspace(0.3, 0.9, count)
    scores, is_positive = np.r_[positives, positives - 1e-4], np.arange(2 * count) < count
    kth = positives[math.floor(round((count + 1) * (1 - recall), 9)) - 1]
    assert kth - 1e-4 < threshold_for(recall, scores, is_positive, np.arange(2 * count)) <= kth


def test_a_group_of_positives_counts_as_one():
    recalls = []
    for rng in map(np.random.default_rng, range(400)):
        groups = np.repeat(np.arange(20), rng.integers(1, 30, 20))
        values = rng.normal(size=20)[groups] + rng.normal(0, 0.1, len(groups))
        scores = stats.norm.cdf(np.r_[values, np.linspace(-4, 4, 400)] / 1.01**0.5)
        is_positive = np.arange(len(scores)) < len(groups)
        recalls.append(1 - threshold_for(0.9, scores, is_positive, np.r_[groups, [-1] * 400]))
    assert 0.895 < np.mean(recalls) < 0.97


@pytest.mark.slow
@pytest.mark.parametrize(("counts", "positive"), [((300, 100), 1), ((200, 100, 50, 50), [2, 3])])
def test_a_model_for_95_percent_recall_reaches_it_with_few_needless_alarms(counts, positive):
    figures, inner = [], RidgeClassifier(class_weight="balanced")
    for seed in range(60):  # of 20 true 95% intervals, three miss too often
        rng = np.random.default_rng(seed)
        (X, y), (new, truth) = blobs(rng, counts, 3), blobs(rng, np.multiply(counts, 10), 3)
        model = sv.CalibratedClassifier(inner, positive=positive, recall=0.95, random_state=seed)
        called, wanted = np.isin(model.fit(X, y).predict(new), positive), np.isin(truth, positive)
        chances = model.predict_proba(new)[:, np.isin(model.classes_, positive)].sum(axis=1)
        np.testing.assert_array_equal(called, chances >= model.threshold_)
        hindsight = np.mean(chances[~wanted] >= np.quantile(chances[wanted], 0.05))
        (low, high), recall = model.operating_point_.recall_interval, called[wanted].mean()
        alarms, promised = called[~wanted].mean(), model.operating_point_.false_alarms
        figures.append([recall, alarms - hindsight, alarms - promised, low <= recall <= high])
    recall, needless, unpromised, covered = np.mean(figures, axis=0)
    assert (recall >= 0.93, needless <= 0.1, abs(unpromised) < 0.03, covered >= 0.9) == (True,) * 4


class Unfittable(LogisticRegression):
    def fit(self, X, y):
        raise AssertionError("it was fitted")


@pytest.mark.parametrize(
    ("settings", "group_size", "message"),
    [
        ({"positive": 1, "recall": 0.99}, 1, "at least 99 .* there are 30. .* 0.96 at most"),
        ({"positive": 1, "recall": 0.95}, 3, "at least 19 .* 30, in 10 groups"),
        ({"recall": 0.9}, 1, "recall needs positive"),
        ({"positive": 1, "recall": 95}, 1, "recall must be"),
        ({"positive": "crack"}, 1, "names 'crack', but the classes are 0, 1"),
        ({"positive": [0, 1]}, 1, "not all"),
    ],
)
def test_an_aim_that_cannot_be_met_is_refused_before_any_fit(settings, group_size, message):
    X, y = blobs(np.random.default_rng(0), (60, 30))
    with pytest.raises(ValueError, match=message):
        sv.CalibratedClassifier(Unfittable(), **settings).fit(X, y, np.arange(90) // group_size)


@pytest.mark.parametrize("aim", [{}, {"positive": [1, 2], "recall": 0.9}], ids=["own", "threshold"])
@pytest.mark.parametrize("gap", [1, 12])
def test_onnx_gives_the_models_labels_and_its_threshold(aim, gap, tmp_path):
    rng = np.random.default_rng(0)
    (X, y), (new, _) = blobs(rng, (200, 15, 10), gap), blobs(rng, (500, 200, 200), gap / 2)
    model = sv.CalibratedClassifier(head(), random_state=0, **aim).fit(X, y)
    sv.export_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    chances, labels = session.run(None, {"images": new.astype(np.float32)})
    assert (labels.dtype, np.mean(labels != chances.argmax(axis=1)) > 0) == (np.int64, True)
    np.testing.assert_array_equal(labels, model.predict(new))
    np.testing.assert_allclose(chances, model.predict_proba(new), atol=1e-4)
    stored = session.get_modelmeta().custom_metadata_map.get("threshold")
    assert (stored and float(stored)) == model.threshold_


def test_a_positive_class_that_cannot_be_held_out_is_named():
    X, y = blobs(np.random.default_rng(0), (60, 25, 25))
    groups = np.minimum(np.arange(110), 85)
    model = sv.CalibratedClassifier(head(), positive=[1, 2], recall=0.95)
    with pytest.raises(ValueError, match="recall of 2 cannot be"):
        model.fit(X, y, groups)
    with pytest.warns(UserWarning, match="recall of 2 cannot be"):
        model.set_params(recall=None).fit(X, y, groups)


def test_the_point_to_expect_is_that_of_the_classifiers_own_rule():
    X, y = blobs(np.random.default_rng(0), (100, 10), gap=0.1)
    always = FixedThresholdClassifier(LogisticRegression(), threshold=0.0)
    point = sv.CalibratedClassifier(always, positive=1).fit(X, y).operating_point_
    assert (point.recall, point.false_alarms) == (1, 1)
