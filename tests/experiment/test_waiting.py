"""The order of the work, stopping a CNN that is behind, the progress, and Ctrl-C."""

import re
import time
from functools import partial

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import RepeatedStratifiedKFold

import skvision as sv
from skvision._runtime.parallel.threads import Team
from skvision.cli import main
from skvision.recipes import RECIPES
from skvision.recipes._table import Step

y = np.arange(200) % 2
X = np.random.default_rng(0).integers(100, size=(200, 8, 8), dtype=np.uint8)
X[:, 0, 0] = y
QUICK = {"n_jobs": 1, "duplicates": "ignore"}
FITS = []


class Reader(ClassifierMixin, BaseEstimator):
    """Reads the label from a pixel, and gets about `wrong` percent of the images wrong."""

    def __init__(self, name="", wrong=0):
        self.name, self.wrong = name, wrong

    def fit(self, X, y):
        FITS.append(self.name)
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return (X[:, 0, 0] ^ (X[:, 1, 1] < self.wrong)) - 0.5

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


@pytest.fixture
def cnn_errs(monkeypatch):
    """Makes all recipes perfect readers, and returns a function that sets the CNN's error rate."""

    def errs(wrong, name="cnn"):
        reader = Step("Reader", name=name, wrong=wrong)
        monkeypatch.setitem(RECIPES, name, RECIPES[name]._replace(features=None, classifier=reader))

    monkeypatch.setattr(sv, "Reader", Reader, raising=False)
    for name in RECIPES:
        errs(0, name)
    FITS.clear()
    return errs


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"time_limit": 1e4},
        {"groups": np.arange(200) // 4},
        {"cv": RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)},
    ],
)
def test_a_cnn_that_is_clearly_behind_runs_last_and_is_stopped(cnn_errs, options):
    cnn_errs(45)
    result = sv.compare(None, X, y, **QUICK, **options)
    assert [name for name in result if result[name].stopped] == ["cnn"]
    assert FITS.count("cnn") == 2
    assert set(FITS[FITS.index("cnn") :]) == {"cnn", "cnn-features"}
    first = result.indices[result.folds < 2]
    assert result["cnn"].accuracy == pytest.approx(np.mean(X[first, 1, 1] >= 45), abs=0.03)
    assert np.isnan(result["cnn"].p_value)


@pytest.mark.parametrize(
    ("wrong", "models", "options"),
    [
        (2, None, {}),
        (45, ["bovw", "cnn"], {}),
        (45, "all", {"cv": 3}),
        (45, None, {"cv": 2}),
        (45, None, {"test": (X, y), "cv": None}),
        (45, None, {"cv": 3, "train_sizes": [0.5]}),
        pytest.param(
            45, None, {"groups": np.arange(200) // 40}, marks=pytest.mark.filterwarnings("ignore")
        ),
    ],
)
def test_otherwise_it_runs_in_full(cnn_errs, wrong, models, options):
    cnn_errs(wrong)
    assert sv.compare(models, X, y, **QUICK, **options)["cnn"].finished


def test_folds_in_the_cache_do_not_keep_it_from_being_stopped(cnn_errs, tmp_path, monkeypatch):
    for name in RECIPES:  # only scikit-learn's classes are cached
        monkeypatch.setitem(RECIPES, name, RECIPES[name]._replace(classifier=Step("Ridge")))
    monkeypatch.setitem(RECIPES, "cnn", RECIPES["cnn"]._replace(classifier=Step("Dummy")))
    monkeypatch.setattr(sv, "Ridge", RidgeClassifier, raising=False)
    monkeypatch.setattr(sv, "Dummy", DummyClassifier, raising=False)
    monkeypatch.setattr("skvision.experiment._compare.default_recipes", lambda *_: ["bovw", "cnn"])
    run = partial(sv.compare, X=y[:, None], y=y, memory=tmp_path, **QUICK)
    assert run(["cnn"])["cnn"].finished
    assert run(None)["cnn"].stopped


@pytest.mark.parametrize("recipes", [None, ["bovw", "cnn"]])
def test_auto_stops_it_too_unless_it_is_named(cnn_errs, recipes):
    cnn_errs(45)
    auto = sv.AutoClassifier(recipes=recipes, random_state=0, **QUICK).fit(X, y)
    assert (auto.comparison_["cnn"].stopped, auto.score(X, y)) == (recipes is None, 1)


def test_the_command_stops_it_only_if_no_model_is_named(cnn_errs, tmp_path, capsys):
    cnn_errs(45)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    command = ["compare", str(tmp_path / "data.npz"), "--jobs", "1", "--duplicates", "ignore"]
    assert (main(command), FITS.count("cnn")) == (0, 2)
    lines = capsys.readouterr().err.splitlines()
    assert "Plan: pixels-softmax" in next(line for line in lines if line.startswith("compare"))
    assert "compare: cnn stopped after 2 folds, clearly behind the best" in lines
    assert (main([*command, "--models", "bovw,cnn", "--quiet"]), FITS.count("cnn")) == (0, 7)
    assert capsys.readouterr().err.count("compare:") == 0


@pytest.mark.slow
def test_each_network_runs_just_before_its_first_recipe(striped, computed, monkeypatch, capsys):
    def model(name, **settings):
        return sv.make_recipe(name).set_params(classifier__alpha=1, **settings)

    models = {
        "pixels-softmax": model("pixels-softmax"),
        "pretrained": model("pretrained", features__size=32),
        "patches": model("patches", features__n_words=4),
        "larger": model("pretrained", features__size=40),
    }
    fit, seen = sv.LinearClassifier.fit, []
    monkeypatch.setattr(
        sv.LinearClassifier, "fit", lambda *it: seen.append(sum(computed)) or fit(*it)
    )
    sv.compare(models, *striped, cv=2, verbose=1, **QUICK)
    done = re.findall(r"(\S+) done, with", capsys.readouterr().err)
    assert done == ["pretrained", "patches", "pixels-softmax", "larger"]
    assert seen == [36] * 6 + [72] * 2


class CountsThreads(Reader):
    def predict(self, X):
        return np.full(len(X), Team(None).size)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_fifth_fold_on_two_cores_gets_both():
    result = sv.compare({"m": CountsThreads()}, X, y, n_jobs=2, duplicates="ignore")
    threads = [set(result["m"].predictions[result.folds == fold]) for fold in range(5)]
    assert threads == [{1}, {1}, {1}, {1}, {2}]


class Dozing(Reader):
    """Sleeps until the bar has been drawn again."""

    def fit(self, X, y):
        time.sleep(0.6)
        return super().fit(X, y)


@pytest.mark.slow
def test_a_terminal_shows_the_table_so_far_above_one_bar(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    sv.compare({"quick": Reader(), "slow": Dozing()}, X, y, cv=2, verbose=1, **QUICK)
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", capsys.readouterr().err)
    assert re.search(r"\nquick +100.0%.*?compare +\S+ +\d+%, about [^\n]* left, slow", shown, re.S)


@pytest.mark.parametrize("command", ["compare", "train"])
@pytest.mark.parametrize("cache", ["--cache={}/cache", "--no-cache"])
def test_ctrl_c_prints_the_table_so_far(command, cache, folder, tmp_path, monkeypatch, capsys):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(sv.PolarWarp, "fit", interrupt)
    flags = {
        "compare": ["--models", "polar,pixels-softmax", "--cv", "2", "--set", "alpha=1"],
        "train": ["--set", "recipes=['polar','pixels-softmax']", "-o", str(tmp_path / "m.skv")],
    }[command]
    flags += [cache.format(tmp_path), "--quiet", "--jobs", "1", "--duplicates", "ignore"]
    assert main([command, str(folder), *flags]) == 130
    out = capsys.readouterr().out
    assert re.search(r"^pixels-softmax +\d+\.\d%", out, re.M)
    assert "Not finished: polar." in out
    assert ("same command resumes" in out) == (cache != "--no-cache")
