"""What `save` writes of scikit-learn's models, `load` reads."""

import re
import warnings

import numpy as np
import pytest
import skops
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.model_selection import GridSearchCV, StratifiedShuffleSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skvision as sv
from skvision.cli import main
from skvision.persistence import _file

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LINEAR = linear_model.LogisticRegression()
TREE = "sklearn.tree._tree.Tree"


@pytest.mark.parametrize(
    "last",
    [
        neighbors.KNeighborsClassifier(),
        neighbors.KNeighborsClassifier(algorithm="ball_tree", p=1, leaf_size=2, weights="distance"),
        neighbors.RadiusNeighborsClassifier(9.0),
        CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        CalibratedClassifierCV(neighbors.KNeighborsClassifier(), cv=2, method="isotonic"),
        MLPClassifier(2, max_iter=2),
        MLPClassifier(2, max_iter=2, solver="sgd"),
        svm.SVC(),
        linear_model.SGDClassifier(),
        linear_model.RidgeClassifierCV(),
        GaussianNB(),
        GaussianProcessClassifier(),
        LinearDiscriminantAnalysis(),
        OneVsRestClassifier(LINEAR),
        ensemble.VotingClassifier([("linear", LINEAR)], voting="soft"),
        ensemble.StackingClassifier([("linear", LINEAR)], cv=2),
        make_pipeline(SelectKBest(k=2), LINEAR),
        GridSearchCV(LINEAR, {"tol": [0.01]}, scoring="f1_macro", cv=StratifiedShuffleSplit(2)),
    ],
    ids=lambda last: type(last).__name__,
)
def test_ordinary_classifiers_load_without_a_warning(last, striped, tmp_path, notes):
    X, y = striped
    model = make_pipeline(sv.RawPixels(2, n_jobs=1), last).fit(X, y)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    with warnings.catch_warnings(action="error", category=UserWarning):
        sv.save(model, tmp_path / "m.skv")
    found = getattr(sv.load(tmp_path / "m.skv"), method)(X[:, ::-1])
    np.testing.assert_array_equal(found, getattr(model, method)(X[:, ::-1]))
    keeps_samples = re.search(r"Neighbors|^SVC|GaussianProcess", repr(last))
    assert ("holds feature vectors" in notes()) == bool(keeps_samples)


@pytest.fixture
def forest(striped, tmp_path):
    model = make_pipeline(sv.RawPixels(), ensemble.RandomForestClassifier(3)).fit(*striped)
    with pytest.warns(UserWarning, match=f"--trusted {TREE}"):
        sv.save(model, tmp_path / "m.skv")
    return model, str(tmp_path / "m.skv")


def test_save_says_what_must_be_trusted(forest, striped):
    model, path = forest
    with pytest.raises(ValueError, match=f"not trusted.*{TREE}"):
        sv.load(path)
    for trusted in [TREE], TREE:
        found = sv.load(path, trusted=trusted).predict_proba(striped[0])
        np.testing.assert_array_equal(found, model.predict_proba(striped[0]))


@pytest.mark.parametrize("command", ["describe", "predict", "evaluate"])
def test_the_commands_take_trusted(command, forest, folder, capsys):
    line = [command, forest[1], *([] if command == "describe" else [str(folder)])]
    assert main(line) == 1
    assert f"--trusted {TREE}" in capsys.readouterr().err
    assert main([*line, "--trusted", f"my.Layer,{TREE}"]) == 0


def test_no_cache_comes_along_within_a_calibration(striped, tmp_path):
    inner = make_pipeline(sv.RawPixels(2), LINEAR, memory=str(tmp_path / "cache"))
    sv.save(CalibratedClassifierCV(inner, cv=2).fit(*striped), tmp_path / "m.skv")
    assert sv.load(tmp_path / "m.skv").calibrated_classifiers_[0].estimator.memory is None


def test_what_would_not_load_is_not_saved(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="cannot be saved"):
        sv.save(FunctionTransformer(kw_args={None: 1}), tmp_path / "m.skv")
    monkeypatch.setattr(_file, "_MOST_BYTES", 10)
    with pytest.raises(ValueError, match="limit"):
        sv.save(sv.RawPixels(), tmp_path / "m.skv")
    assert not list(tmp_path.iterdir())


def test_an_unsafe_skops_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(skops, "__version__", "0.14.0")
    with pytest.raises(ImportError, match="0.16 or later"):
        sv.load(tmp_path / "m.skv")
