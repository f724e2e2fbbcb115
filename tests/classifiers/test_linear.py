import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from skvision import LinearClassifier
from skvision.classifiers._convex import alpha_path, coordinates, problem as convex
from skvision.nn._losses import LOSSES, make_loss

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def problem(count=120, features=6, classes=3, **more):
    X, y = make_classification(
        count, features, n_informative=4, n_redundant=0, n_classes=classes, random_state=0, **more
    )
    return X + 3, y


def plain_objective(W, b, X, y, loss, alpha, margin=1.0):
    """The mean loss plus the penalty, and its gradients for W (classes, features) and b.

    `y` holds the index of each sample's class.
    """
    scores = X @ W.T + b
    is_true = np.arange(len(b)) == y[:, None]
    if loss == "log_loss":
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))  # shifted, so none overflows
        probabilities = powers / powers.sum(axis=1, keepdims=True)
        losses, grad_scores = -np.log(probabilities[is_true]), probabilities - is_true
    elif loss == "rmse":
        losses = np.linalg.norm(scores - is_true, axis=1)
        grad_scores = (scores - is_true) / np.where(losses > 0, losses, 1)[:, None]
    else:
        # By how much each wrong class comes too close to the true one.
        excess = np.maximum(scores - scores[is_true][:, None] + margin, 0) * ~is_true
        losses = (excess if loss == "hinge" else excess**2).sum(axis=1)
        grad_scores = np.sign(excess) if loss == "hinge" else 2 * excess
        grad_scores[is_true] = -grad_scores.sum(axis=1)  # the true score rises as the others fall
    objective = losses.mean() + alpha / 2 * np.sum(W**2)
    return float(objective), grad_scores.T @ X / len(X) + alpha * W, grad_scores.mean(axis=0)


def objective(model, X, y, alpha):
    return plain_objective(model.coef_, model.intercept_, X, y, model.loss, alpha, model.margin)[0]


@pytest.mark.parametrize("loss", LOSSES)
def test_the_plain_objective_has_the_gradient_of_finite_differences(loss):
    X, y = problem(20)

    def at(v):
        value, grad_w, grad_b = plain_objective(v[3:].reshape(3, 6), v[:3], X, y, loss, 0.3, 2)
        return value, np.r_[grad_b, grad_w.ravel()]

    point = np.random.default_rng(0).normal(0, 0.2, 21)
    expected = optimize.approx_fprime(point, lambda v: at(v)[0], 1e-7)
    np.testing.assert_allclose(at(point)[1], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
def test_a_fit_ends_where_the_plain_gradient_vanishes(loss):
    X, y = problem()
    model = LinearClassifier(loss, 0.1, tol=1e-12).fit(X, y)
    _, grad_w, grad_b = plain_objective(model.coef_, model.intercept_, X, y, loss, 0.1)
    assert max(np.abs(grad_w).max(), np.abs(grad_b).max()) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(120, 6), (30, 80), (90, 70)])
def test_softmax_reaches_the_optimum_of_logistic_regression(shape, form, intercept, monkeypatch):
    for name, value in ("_MOST_FEATURES", 50), ("_SAMPLED", 40):  # so that each method runs
        monkeypatch.setattr(coordinates, name, value)
    X, y = problem(*shape)
    weight = np.random.default_rng(0).uniform(0.2, 2, len(y))
    ours = LinearClassifier(alpha=0.05, fit_intercept=intercept).fit(form(X), y, weight)
    theirs = LogisticRegression(
        C=20 / weight.sum(), fit_intercept=intercept, tol=1e-12, max_iter=20000
    )
    np.testing.assert_allclose(ours.coef_, theirs.fit(X, y, weight).coef_, atol=1e-4)
    np.testing.assert_allclose(ours.predict_proba(form(X)), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(("alpha", "margin"), [(0.1, 1.0), (0.001, 1.0), (0.1, 3.0)])
def test_hinge_reaches_the_optimum_of_a_quadratic_program(alpha, margin):
    X, y = problem(24, 4)
    biased, pairs = np.column_stack([X, np.ones(24)]), np.argwhere(np.arange(3) != y[:, None])
    # Variables: 3 x 5 weights, and a slack for each sample and wrong class.
    gaps = np.array([np.kron(np.eye(3)[y[i]] - np.eye(3)[j], biased[i]) for i, j in pairs])
    quadratic, linear = (
        np.r_[np.tile([alpha] * 4 + [0], 3), np.zeros(48)],
        np.r_[np.zeros(15), np.full(48, 1 / 24)],
    )
    best = optimize.minimize(
        lambda v: (v @ (quadratic * v) / 2 + linear @ v, quadratic * v + linear),
        np.r_[np.zeros(15), np.full(48, margin)],
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * 15 + [(0, None)] * 48,
        constraints=optimize.LinearConstraint(np.hstack([gaps, np.eye(48)]), margin),
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    ours = LinearClassifier("hinge", alpha, margin=margin).fit(X, y)
    assert objective(ours, X, y, alpha) == pytest.approx(best.fun, rel=1e-3)


@pytest.mark.parametrize("loss", ["squared_hinge", "rmse"])
def test_other_losses_reach_the_minimum_that_scipy_finds(loss):
    X, y = problem()

    def value(v):
        weights = v.reshape(3, 7)
        return (
            make_loss(loss, 1, 0)(X @ weights[:, :6].T + weights[:, 6], y)[0].mean()
            + 0.05 * (weights[:, :6] ** 2).sum()
        )

    ours = objective(LinearClassifier(loss, 0.1).fit(X, y), X, y, 0.1)
    assert ours == pytest.approx(optimize.minimize(value, np.zeros(21)).fun, rel=5e-4)


@pytest.mark.parametrize("loss", LOSSES)
def test_stochastic_solvers_minimise_the_same_objective(loss):
    X, y = problem()
    best = objective(LinearClassifier(loss, 0.1).fit(X, y), X, y, 0.1)
    for solver, batch_size in ("sgd", 40), ("sgd", None), ("adam", 40):
        model = LinearClassifier(
            loss, 0.1, solver, batch_size=batch_size, max_iter=150, random_state=0
        ).fit(X, y)
        assert objective(model, X, y, 0.1) == pytest.approx(best, rel=0.01)
        assert model.loss_curve_[-1] == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("loss", LOSSES)
def test_defaults_converge_on_separable_data(loss):
    X, y = problem(40, 200)
    assert LinearClassifier(loss).fit(X.astype(np.float32), y).score(X, y) == 1


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
def test_stopping_short_warns(loss):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        LinearClassifier(loss, max_iter=2).fit(*problem())


def test_two_classes_and_probabilities():
    X, y = problem(classes=2)
    model = LinearClassifier().fit(X, y)
    scores = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), scores[:, 1] - scores[:, 0])
    assert not hasattr(LinearClassifier("hinge"), "predict_proba")
    assert (
        LinearClassifier().fit(X.astype(np.float32), y).predict_proba(X.astype(np.float32)).dtype
        == np.float32
    )


def test_a_strong_penalty_flattens_probabilities_but_spares_the_bias():
    X, y = problem(weights=[0.7, 0.2, 0.1])
    for solver in ("lbfgs", "sgd"):
        model = LinearClassifier(
            alpha=1e4 if solver == "lbfgs" else 100, solver=solver, batch_size=8
        ).fit(X, y)
        np.testing.assert_allclose(
            model.predict_proba(X).mean(axis=0), np.bincount(y) / len(y), atol=0.02
        )


@pytest.mark.parametrize("shape", [(120, 6), (30, 80)])
def test_warm_start_begins_at_the_last_solution(shape):
    X, y = problem(*shape)
    model = LinearClassifier(alpha=0.1, warm_start=True, remove_prior=True).fit(X, y)
    last = model.loss_curve_[-1]
    assert model.fit(X, y).loss_curve_[0] == pytest.approx(last)


@pytest.mark.parametrize("enough", [2000, 50])
def test_automatic_alpha_is_near_the_best_and_follows_the_scale(enough, monkeypatch):
    monkeypatch.setattr(alpha_path, "_ENOUGH_HELD_OUT", enough)
    X, y = load_digits(return_X_y=True)
    small, large = (
        LinearClassifier(alpha="auto", random_state=0).fit(X[::3] * s, y[::3]) for s in (1, 128)
    )
    assert large.alpha_ == pytest.approx(small.alpha_ * 128**2)
    best = max(LinearClassifier(alpha=a).fit(X[::3], y[::3]).score(X, y) for a in (1e-3, 0.1, 10))
    assert small.score(X, y) > best - 0.01


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 1], [0, 0, 1, 1, 2]])
@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
def test_inner_validation_copes_with_tiny_classes(y, loss):
    X = np.eye(3)[y]
    assert LinearClassifier(loss, "auto", remove_prior=True).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
def test_removing_the_prior_helps_rare_classes_more_than_weights_do(loss):
    X, y = problem(3000, weights=[0.9, 0.06, 0.04], n_clusters_per_class=1, class_sep=0.6)
    options = [{}, {"class_weight": "balanced"}, {"remove_prior": True}]
    models = (
        LinearClassifier(loss, 0.01, random_state=0, **o).fit(X[:1000], y[:1000]) for o in options
    )
    plain, weighted, removed = (
        balanced_accuracy_score(y[1000:], m.predict(X[1000:])) for m in models
    )
    assert plain + 0.05 < weighted < removed


def test_many_classes_and_constant_features(monkeypatch):
    X, y = problem()
    expected = LinearClassifier(alpha=0.1).fit(X, y).coef_
    monkeypatch.setattr(convex, "_MOST_COUPLED", 2)
    np.testing.assert_allclose(LinearClassifier(alpha=0.1).fit(X, y).coef_, expected, atol=1e-4)
    for features in (2, 50):
        blank = np.ones((4, features))
        found = LinearClassifier(alpha="auto").fit(blank, [0, 0, 0, 1]).predict_proba(blank)
        np.testing.assert_allclose(found[0], [0.75, 0.25], atol=1e-4)
