"""Other libraries' models and the user's scores get the same care as ours."""

import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.parallel import LokyBackend
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import skvision as sv

pytestmark = pytest.mark.filterwarnings("default::UserWarning")

X, y = load_iris(return_X_y=True)


def wipe(X):
    X *= 0
    return X


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_a_step_that_works_in_place_spoils_no_other_model(form):
    train, test = form(X[::2].copy()), form(X[1::2].copy())
    models = {"wiped": make_pipeline(FunctionTransformer(wipe), SVC()), "plain": GaussianNB()}
    result = sv.compare(models, train, y[::2], test=(test, y[1::2]), n_jobs=1)
    assert result["plain"].accuracy == GaussianNB().fit(X[::2], y[::2]).score(X[1::2], y[1::2])
    assert result["wiped"].error is None
    assert np.array_equal(train, X[::2])


def test_scores_of_three_pairs_are_not_taken_for_three_classes():
    model = SVC(decision_function_shape="ovo")
    result = sv.compare({"svm": model}, X, y, n_jobs=1)
    assert len(result.suspects(150)) == np.sum(result["svm"].predictions != y)
    calibrated = sv.CalibratedClassifier(model, random_state=0).fit(X, y)
    np.testing.assert_array_equal(calibrated.predict(X), model.fit(X, y).predict(X))
    assert np.mean(calibrated.predict_proba(X).argmax(axis=1) == y) > 0.9


def test_every_kind_of_warning_is_kept_from_any_thread():
    def complain(X):
        for number in range(7):
            warnings.warn(f"step {number} is slow", stacklevel=1)
        warnings.warn("the last straw", stacklevel=1)
        reader = threading.Thread(target=warnings.warn, args=["a page is not read"])
        reader.start()
        reader.join()
        return X

    model = make_pipeline(FunctionTransformer(complain), GaussianNB())
    with pytest.warns(UserWarning, match="."):
        result = sv.compare({"m": model}, X, y, cv=2, n_jobs=1)
    assert result.warnings[0] == "a page is not read"
    assert result.warnings[-2:] == ["m: step 0 is slow", "m: the last straw"]


def test_a_warning_is_given_once_for_all_models_and_folds():
    def complain(X):
        warnings.warn(f"{len(X)} rows are few", stacklevel=1)
        return X

    models = {name: make_pipeline(FunctionTransformer(complain), GaussianNB()) for name in "ab"}
    models["b"].steps.insert(0, ("other", FunctionTransformer()))
    with pytest.warns(UserWarning, match="a, b: .* rows are few") as caught:
        sv.compare(models, X, y, cv=4, n_jobs=1)
    assert len(caught) == 1


@pytest.mark.parametrize("grid", [None, {"C": [0.01, 10]}])
def test_a_precomputed_kernel_is_cut_along_both_axes(grid):
    folds, kernel = StratifiedKFold(3, shuffle=True, random_state=0), rbf_kernel(X)
    model = peer = SVC(kernel="precomputed")
    if grid:
        peer = GridSearchCV(model, grid, cv=folds, scoring="balanced_accuracy")
    result = sv.compare({"m": model}, kernel, y, 3, n_jobs=1, param_grids=grid and {"m": grid})
    expected = cross_val_predict(peer, kernel, y, cv=folds)
    np.testing.assert_array_equal(result["m"].predictions, expected)


def test_a_union_under_pandas_output_keeps_its_column_names():
    by_name = make_column_transformer((StandardScaler(), ["pca__pca0"]))
    model = make_pipeline(make_union(PCA(2), StandardScaler()), by_name, GaussianNB())
    model.set_output(transform="pandas")
    expected = cross_val_predict(model, X, y, cv=StratifiedKFold(3, shuffle=True, random_state=0))
    result = sv.compare({"m": model}, X, y, 3, n_jobs=1)
    np.testing.assert_array_equal(result["m"].predictions, expected)


def patients(ill, healthy):
    groups = np.repeat(np.arange(ill + healthy), 6)
    y = (groups < ill).astype(int)
    return np.random.default_rng(0).normal(size=(len(y), 2)) + 1.5 * y[:, None], y, groups


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scoring", ["recall_macro", "f1", "roc_auc"])
def test_two_ill_patients_prove_nothing_under_any_score(scoring):
    models = {"guess": DummyClassifier(strategy="most_frequent"), "fit": LogisticRegression()}

    def run(X, y, groups, scoring):
        return sv.compare(models, X, y, test=(X, y, groups), scoring=scoring, n_jobs=1)["guess"]

    few = run(*patients(2, 8), scoring).p_value
    assert few > 0.05
    if scoring == "recall_macro":  # the same score under another name
        assert few >= run(*patients(2, 8), None).p_value
    assert run(*patients(10, 10), scoring).p_value < 0.01


def test_a_pooled_auc_comes_with_its_caveat():
    X, y, groups = patients(2, 8)
    with pytest.warns(UserWarning, match="lack a class"):
        result = sv.compare(
            {"m": GaussianNB()}, X, y, 5, groups, scoring=["roc_auc", "f1"], n_jobs=1
        )
    assert ["below chance" in text for text in result.warnings] == [True]


class Replacing(LokyBackend):
    """Warns as joblib does when it replaces a worker, and then works here."""

    def effective_n_jobs(self, n_jobs):
        warnings.warn("A worker stopped while some jobs were given to the executor.", stacklevel=1)
        warnings.warn("Something else happened.", stacklevel=1)
        return 1


def test_a_replaced_worker_is_no_warning_about_the_result():
    backend = joblib.parallel_config(backend=Replacing())
    with backend, pytest.warns(UserWarning, match="Something else") as caught:
        sv.compare({"bayes": GaussianNB()}, X, y, cv=2, n_jobs=2)
    assert not any("stopped" in str(warning.message) for warning in caught)


def test_a_later_step_may_work_in_place():
    def double(X):
        X *= 2
        return X

    steps = {"doubled": [FunctionTransformer(double)], "wiped": [FunctionTransformer(wipe)]}
    models = {name: make_pipeline(PCA(2), *it, SVC()) for name, it in (steps | {"": []}).items()}
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    result = sv.compare(models, X, y, folds, n_jobs=1)
    for name, model in models.items():
        expected = cross_val_predict(model, X, y, cv=folds)
        np.testing.assert_array_equal(result[name].predictions, expected)


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_a_small_cluster_runs_a_network_once(threads, striped, tiny_dinov2, computed):
    distributed = pytest.importorskip("distributed")
    network = sv.PretrainedFeatures("dinov2-small", size=28)
    model = make_pipeline(network, FunctionTransformer(np.negative), LogisticRegression())
    place = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.Client(n_workers=1, threads_per_worker=threads, **place),
        joblib.parallel_config(backend="dask"),
    ):
        result = sv.compare({"m": model}, *striped, cv=2, param_grids={"m": {"tol": [0.1, 0.2]}})
    assert (result["m"].error, sum(computed)) == (None, len(striped[0]))


def test_a_model_that_predicts_in_place_gets_the_same_scores():
    models = {
        str(copy): GridSearchCV(make_pipeline(StandardScaler(copy=copy), GaussianNB()), {}, cv=2)
        for copy in (True, False)
    }
    result = sv.compare(models, X, y, 3, scoring="neg_log_loss", n_jobs=1)
    assert result["False"].scores == pytest.approx(result["True"].scores)
