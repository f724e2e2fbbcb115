"""Every classifier takes an indicator matrix, as scikit-learn's MLP does."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn.datasets import make_multilabel_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import skvision as sv
from skvision.nn import LOSSES, make_loss

X, Y = make_multilabel_classification(120, 8, n_classes=3, random_state=0)
X = X / 3


def naive_loss(name, scores, Y, smoothing):
    signs, target = 2 * Y - 1, Y * (1 - smoothing) + smoothing / 2
    return {
        "log_loss": np.log1p(np.exp(scores)) - target * scores,
        "hinge": np.maximum(1.5 - signs * scores, 0),
        "squared_hinge": np.maximum(1.5 - signs * scores, 0) ** 2,
        "rmse": abs(scores - (2 * target - 1)) / 2**0.5,
    }[name]


def stripes(count, seed=0):
    """Images in which each label lights one colour's stripe. The last label never occurs."""
    rng = np.random.default_rng(seed)
    Y = np.column_stack([rng.integers(2, size=(count, 2)), np.zeros(count, int)])
    images = rng.integers(60, 100, (count, 12, 12, 3))
    images[:, 2:4, :, 0] += 150 * Y[:, 0, None, None]
    images[:, :, 7:9, 2] += 150 * Y[:, 1, None, None]
    return images.astype(np.uint8), Y


@pytest.mark.parametrize("name", LOSSES)
def test_the_loss_is_a_weighted_sum_over_the_labels(name):
    scores, weights = np.random.default_rng(0).normal(size=(5, 3)), np.array([[1, 2, 3], [4, 5, 6]])
    losses, gradient = make_loss(name, 1.5, 0.2, weights)(scores, Y[:5])
    cells = np.where(Y[:5], weights[1], weights[0])
    here, there = (cells * naive_loss(name, it, Y[:5], 0.2) for it in (scores, scores + 1e-7))
    np.testing.assert_allclose(losses, here.sum(axis=1))
    np.testing.assert_allclose(gradient, (there - here) / 1e-7, atol=1e-4)


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3.0}])
def test_log_loss_equals_a_logistic_regression_for_each_label(class_weight):
    weight = np.random.default_rng(0).integers(3, size=len(X))
    model = sv.LinearClassifier(alpha=0.1, class_weight=class_weight).fit(X, Y, weight)
    for label, column in enumerate(Y.T):
        factors = np.array([1, 3.0 if class_weight and label == 1 else 1])
        if class_weight == "balanced":
            factors = weight.sum() / 2 / np.bincount(column, weight)
        other = LogisticRegression(C=1 / (0.1 * weight.sum()), tol=1e-10)
        other.fit(X, column, weight * factors[column])
        expected = other.predict_proba(X)[:, 1]
        np.testing.assert_allclose(model.predict_proba(X)[:, label], expected, atol=1e-4)


@pytest.mark.parametrize("name", LOSSES)
def test_the_solver_reaches_the_minimum(name):
    few, labels = X[:40, :2], Y[:40]
    model = sv.LinearClassifier(name, 0.1, margin=1.5, label_smoothing=0.2).fit(few, labels)
    for column, coef, intercept in zip(labels.T, model.coef_, model.intercept_, strict=True):

        def objective(w, column=column):
            return naive_loss(name, few @ w[:2] + w[2], column, 0.2).mean() + 0.05 * w[:2] @ w[:2]

        best = optimize.minimize(objective, np.zeros(3), method="Nelder-Mead").fun
        assert objective(np.r_[coef, intercept]) <= best * 1.002


@pytest.mark.parametrize("form", [sparse.csr_array, pd.DataFrame, np.bool_, np.ndarray.tolist])
def test_every_form_of_the_matrix_gives_the_same_model(form):
    given, plain = (sv.LinearClassifier().fit(X, it) for it in (form(Y), Y))
    np.testing.assert_array_equal(given.coef_, plain.coef_)


@pytest.mark.parametrize("solver", ["lbfgs", "sgd"])
@pytest.mark.parametrize("name", LOSSES)
def test_labels_that_never_vary_are_predicted_so(name, solver):
    constant = np.column_stack([Y[:, 0], np.zeros(len(Y)), np.ones(len(Y))])
    model = sv.LinearClassifier(name, "auto", solver, class_weight="balanced", remove_prior=True)
    model.set_params(random_state=0, max_iter=60 if solver == "sgd" else "auto")
    np.testing.assert_array_equal(model.fit(X, constant).predict(X)[:, 1:], constant[:, 1:])


def test_two_labels_are_not_taken_for_two_classes():
    model = sv.LinearClassifier().fit(X, Y[:, :2])
    np.testing.assert_array_equal(model.predict(X), model.decision_function(X) > 0)
    assert model.fit(X, Y[:, 0]).decision_function(X).shape == (len(X),)


@pytest.mark.parametrize("name", ["log_loss", "squared_hinge"])
def test_remove_prior_raises_the_f1_of_rare_labels(name):
    rng = np.random.default_rng(0)
    labels = (rng.random((1600, 3)) < 0.08).astype(int)
    noisy = labels + rng.normal(size=labels.shape)
    scores = []
    for remove in (False, True):
        model = sv.LinearClassifier(name, "auto", remove_prior=remove, random_state=0)
        predicted = model.fit(noisy[:600], labels[:600]).predict(noisy[600:])
        scores.append(f1_score(labels[600:], predicted, average="macro"))
    assert scores[1] > max(scores[0] + 0.1, 0.25)


def test_partial_fit_needs_no_classes_and_refuses_another_shape():
    images, labels = stripes(64)
    model = sv.LinearClassifier(batch_size=8, random_state=0)
    for _ in range(10):
        model.partial_fit(images / 50, labels)
    assert model.score(images / 50, labels) == 1
    for other in (labels[:, :2], labels[:, 0]):
        with pytest.raises(ValueError, match=r"shape \(64, 3\)"):
            model.partial_fit(images / 50, other)


def test_a_matrix_of_other_values_is_refused():
    with pytest.raises(ValueError, match="indicator matrix"):
        sv.LinearClassifier().fit(X, Y * 2)


@pytest.mark.parametrize(
    "model",
    [
        sv.MLPClassifier(16, batch_size=16, learning_rate=0.01, max_iter=15, early_stopping=True),
        pytest.param(sv.CNNClassifier(width=8, batch_size=16, max_iter=15), marks=pytest.mark.slow),
        pytest.param(sv.RegionClassifier(sv.Patches(), statistics=True), marks=pytest.mark.slow),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_other_classifiers_learn_each_label(model, tmp_path):
    model.set_params(random_state=0, n_jobs=1).fit(*stripes(80))
    images, labels = stripes(30, seed=1)
    sv.save(model, tmp_path / "model.skv")
    assert sv.load(tmp_path / "model.skv").score(images, labels) > 0.9
    np.testing.assert_array_equal(model.predict_proba(images) > 0.5, model.predict(images))


@pytest.mark.slow
def test_the_fine_tuned_network_learns_each_label(resnet_folder, short_resnet):
    model = sv.FineTunedClassifier(size=12, weights=resnet_folder, max_iter=8, jitter=0)
    model.set_params(random_state=0, n_jobs=1).fit(*stripes(48))
    assert model.score(*stripes(30, seed=1)) > 0.9


def test_a_table_of_labels_is_matched_by_its_columns_names():
    table = pd.DataFrame(Y, columns=["c", "a", "b"])
    turned = table[["a", "b", "c"]]
    first, second = (
        sv.MLPClassifier(max_iter=3, random_state=0).fit(X, table, X_val=X, y_val=it)
        for it in (table, turned)
    )
    assert first.history_["val_loss"] == second.history_["val_loss"]
    np.testing.assert_array_equal(
        first.partial_fit(X, table).predict_proba(X), second.partial_fit(X, turned).predict_proba(X)
    )
    linear = sv.LinearClassifier().fit(X, table)
    calibrated = sv.CalibratedClassifier(FrozenEstimator(linear), random_state=0).fit(X, turned)
    assert calibrated.target_names_.tolist() == ["c", "a", "b"]
    for model in linear, calibrated:
        assert model.score(X, turned) == model.score(X, Y) > model.score(X, turned.to_numpy())
    assert not hasattr(linear.fit(X, Y), "target_names_")
