import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning

from skvision import LinearClassifier, make_recipe
from skvision.classifiers._convex import coordinates, problem, splitting
from skvision.nn._losses import make_loss

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
HINGES = ["hinge", "squared_hinge"]


def small_classes(classes, features, each=2):
    """Unit vectors with no negative entry and unequal variances, as encoders give."""
    rng, y = np.random.default_rng(0), np.arange(each * classes) % classes
    X = rng.exponential(size=(classes, features))[y] + rng.exponential(size=(len(y), features))
    X *= np.arange(1, features + 1) ** -0.3
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def objective(model, X, y, weight=None):
    losses, _ = make_loss(model.loss, model.margin, 0)(X @ model.coef_.T + model.intercept_, y)
    return np.average(losses, weights=weight) + model.alpha_ / 2 * np.square(model.coef_).sum()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("capped", [False, True])
def test_shrinking_solves_its_equation(capped, dtype):
    rng = np.random.default_rng(0)
    violations = rng.normal(rng.normal(size=(300, 1)), size=(300, 40)).round(1).astype(dtype)
    strength = (10 ** rng.uniform(-4, 0, (300, 1))).astype(dtype)
    strength[:5] = 0
    share, cap = (np.ones_like(strength), strength) if capped else (strength, np.inf)
    falls = splitting.shrink_violations(violations, share, cap)
    expected = np.clip(share * (violations - falls.sum(axis=1, keepdims=True)), 0, cap)
    np.testing.assert_allclose(falls, expected, atol=1000 * np.finfo(dtype).eps)


def test_squared_hinge_reaches_the_minimum_that_scipy_finds():
    X, y = small_classes(24, 12)
    biased, loss = np.column_stack([X, np.ones(len(y))]), make_loss("squared_hinge", 1, 0)

    def value_and_gradient(flat):
        weights = flat.reshape(24, 13)
        penalised = weights * (np.arange(13) < 12)
        losses, slopes = loss(biased @ weights.T, y)
        gradient = slopes.T @ biased / len(y) + 0.01 * penalised
        return losses.mean() + 0.005 * np.square(penalised).sum(), gradient.ravel()

    best = optimize.minimize(value_and_gradient, np.zeros(24 * 13), jac=True, method="L-BFGS-B")
    ours = LinearClassifier("squared_hinge", 0.01).fit(X, y)
    assert objective(ours, X, y) == pytest.approx(best.fun, rel=1e-5)
    assert ours.loss_curve_[-1] == pytest.approx(objective(ours, X, y))


@pytest.mark.parametrize("loss", HINGES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("features", "form"),
    [(20, np.asarray), (90, np.asarray), (45, np.asarray), (90, sparse.csr_array)],
)
def test_both_solvers_reach_the_same_minimum(loss, intercept, features, form, monkeypatch):
    for name, value in ("_MOST_FEATURES", 40), ("_SAMPLED", 30):  # so that each kind of axes is met
        monkeypatch.setattr(coordinates, name, value)
    X, y = small_classes(24, features)
    weight = np.random.default_rng(0).uniform(0.2, 2, len(y))
    model = LinearClassifier(loss, 0.02, margin=2, fit_intercept=intercept)
    found = objective(model.fit(form(X), y, weight), X, y, weight)
    assert intercept or not model.intercept_.any()
    monkeypatch.setattr(splitting, "_MANY_CLASSES", np.inf)
    expected = objective(model.fit(form(X), y, weight), X, y, weight)
    assert found == pytest.approx(expected, rel=5e-4 if loss == "hinge" else 1e-5)


@pytest.mark.parametrize("loss", HINGES)
@pytest.mark.parametrize("classes", [30, pytest.param(100, marks=pytest.mark.slow)])
def test_the_head_needs_at_most_twice_the_passes_of_the_softmax(loss, classes, monkeypatch):
    passes, add_up = [], problem.Problem.add_up
    monkeypatch.setattr(problem.Problem, "add_up", lambda *it: passes.append(1) or add_up(*it))
    X, y = small_classes(classes, 2 * classes + 10)
    head = make_recipe("bovw")["classifier"]
    head.set_params(loss="log_loss").fit(X.astype(np.float32), y)
    softmax = len(passes)
    assert head.set_params(loss=loss).fit(X.astype(np.float32), y).score(X, y) == 1
    assert len(passes) - softmax <= 2 * softmax


@pytest.mark.parametrize("loss", HINGES)
def test_a_weak_penalty_gives_the_hard_margin_in_few_iterations(loss):
    X, y = small_classes(100, 300)
    weak, weaker = (LinearClassifier(loss, a).fit(X.astype(np.float32), y) for a in (1e-6, 1e-9))
    assert max(weak.n_iter_, weaker.n_iter_) < 60
    assert objective(weak, X, y) == pytest.approx(1000 * objective(weaker, X, y), rel=0.01)


@pytest.mark.parametrize("loss", HINGES)
def test_one_image_in_two_classes_costs_only_its_own_loss(loss):
    X, y = small_classes(30, 100)
    X[0] = X[1]
    model = LinearClassifier(loss, 1e-7).fit(X.astype(np.float32), y)
    assert objective(model, X, y) == pytest.approx(2 / len(y), rel=0.01)


@pytest.mark.parametrize("settings", [{"alpha": 0}, {"alpha": "auto"}, {"alpha": 1e6}])
def test_blank_features_and_extreme_penalties(settings):
    X, y = small_classes(24, 60)
    model = LinearClassifier("squared_hinge", **settings)
    assert objective(model.fit(0 * X, y), 0 * X, y) == pytest.approx(23)
    assert objective(model.fit(X, y), X, y) <= 23


@pytest.mark.slow
def test_threads_and_restarts_do_not_change_the_result():
    X, y = small_classes(100, 180, each=42)  # two blocks of samples
    one, two = (LinearClassifier("hinge", 0.1, n_jobs=n, tol=0.01) for n in (1, 2))
    X = X.astype(np.float32)
    np.testing.assert_array_equal(one.fit(X, y).coef_, two.fit(X, y).coef_)
    last = one.loss_curve_[-1]
    assert one.set_params(warm_start=True).fit(X, y).loss_curve_[0] == pytest.approx(last, rel=0.01)


@pytest.mark.parametrize("loss", HINGES)
@pytest.mark.parametrize(
    "kind", ["faint", "of low rank", pytest.param("with a huge column", marks=pytest.mark.slow)]
)
def test_awkward_features_and_unequal_classes_reach_the_minimum(loss, kind, monkeypatch):
    rng = np.random.default_rng(0)
    y = np.arange(24).repeat(1 + np.arange(24) % 12)
    X = rng.normal(size=(24, 40))[y] + rng.normal(size=(len(y), 40))
    X = {
        "faint": 1e-5 * X,
        "of low rank": X[:, :3] @ rng.normal(size=(3, 40)),
        "with a huge column": np.column_stack([X, 1e4 * rng.normal(size=len(y))]),
    }[kind].astype(np.float32)
    model = LinearClassifier(loss, 0.03)
    found = objective(model.fit(X, y), X, y)
    monkeypatch.setattr(splitting, "_MANY_CLASSES", np.inf)
    assert found == pytest.approx(objective(model.fit(X, y), X, y), rel=3e-3)


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = LinearClassifier("hinge", max_iter=2).fit(*small_classes(30, 100))
    assert model.n_iter_ == 2
