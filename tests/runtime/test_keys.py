"""Two steps share a fit or a cache entry only if they are the same."""

import threading
from collections import deque
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
from sklearn import neural_network
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import f1_score, make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize

import skvision as sv
from skvision._runtime.cache.keys import data_key, key_of
from skvision.recipes import RECIPES

X, y = np.arange(24.0)[:, None] % 2 + np.arange(24)[:, None] / 100, np.arange(24) % 2
THRESHOLD = 0.5


class Window(ClassifierMixin, BaseEstimator):
    """Its `memory` is a threshold."""

    def __init__(self, memory=0.5, checkpoint="stage 2"):
        self.memory, self.checkpoint = memory, checkpoint

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] > self.memory).astype(int)


class FromFile(Window):
    def predict(self, X):
        return (X[:, 0] > np.loadtxt(self.memory)).astype(int)


def with_class_constant(value):
    class Local(BaseEstimator):
        factor = value

    return Local()


def closing_over(value):
    return FunctionTransformer(lambda X: value.transform(X))


def above_threshold(X):
    return X > THRESHOLD


def test_what_computes_otherwise_differs():
    first, second = StandardScaler().fit(X), StandardScaler().fit(2 * X)
    words = [sv.LinearClassifier().fit(X, labels) for labels in (y, 1 - y)]
    values = [
        sv.MLPClassifier(),
        neural_network.MLPClassifier(),
        *map(FrozenEstimator, [first, second, *words]),
        *map(closing_over, [first, second, StandardScaler, GaussianNB]),
        *(FunctionTransformer(it.transform) for it in (first, second)),
        *(FunctionTransformer(partial(np.clip, a_max=most)) for most in (1, 2)),
        *map(FunctionTransformer, [np.sin, np.cos, abs]),
        *map(
            Window,
            [{1: 0, 2: 0}, {2: 0, 1: 0}, 1.0, 2.0, [1], (1,), {1}, deque([1]), deque([2]), np],
        ),
        *map(with_class_constant, [1, 2, [1], [2], {1: 1}, slice(1), np.sin, np.cos, int, float]),
        StandardScaler(),
        StandardScaler().set_output(transform="pandas"),
        *(make_scorer(lambda a, b: 0, greater_is_better=flag) for flag in (True, False)),
    ]
    assert len({key_of(value).hash for value in values}) == len(values)


def test_what_computes_the_same_is_the_same(tmp_path):
    plain = sv.make_recipe("bovw")
    tuned = clone(plain).set_params(features__n_jobs=3, memory=str(tmp_path), verbose=True)
    assert key_of(plain) == key_of(tuned)
    circular = [Window()]
    circular.append(circular)
    assert key_of(circular) == key_of(circular)


def disguised(function):
    return wraps(function)(lambda *arguments: function(*arguments))


@pytest.mark.parametrize(
    "step",
    [
        Window(),
        FunctionTransformer(above_threshold),
        FunctionTransformer(np.load),
        FunctionTransformer(partial(above_threshold)),
        FunctionTransformer(disguised(normalize)),
        FunctionTransformer(np.frompyfunc(above_threshold, 1, 1)),
        type("RawPixels", (sv.RawPixels,), {})(),
        make_pipeline(sv.RawPixels(), FrozenEstimator(Window())),
    ],
)
def test_other_code_has_no_lasting_key(step):
    assert not key_of(step).is_lasting


def test_known_code_has_a_lasting_key():
    steps = [FunctionTransformer(normalize), FunctionTransformer(np.sqrt), make_scorer(f1_score)]
    fitted = FrozenEstimator(GaussianNB().fit(X, y))
    recipes = [sv.make_recipe(name, random_state=np.random.RandomState(0)) for name in RECIPES]
    assert all(key_of(step).is_lasting for step in [*steps, fitted, *recipes])


def test_a_function_that_reads_a_global_value_never_gets_an_old_score(tmp_path, monkeypatch, notes):
    models = {"m": make_pipeline(FunctionTransformer(above_threshold), GaussianNB(var_smoothing=1))}
    for threshold, accuracy in (0.5, 1), (0.115, 0.5):
        monkeypatch.setitem(globals(), "THRESHOLD", threshold)
        result = sv.compare(models, X, y, cv=2, n_jobs=1, memory=tmp_path)
        assert (result["m"].accuracy > 0.9) == (accuracy == 1)
    assert "are not cached" in notes()
    assert not list(tmp_path.rglob("output.pkl"))


def test_the_files_of_weights_count_by_their_content(tmp_path):
    keys = []
    for content in "one", "one", "two":
        (tmp_path / "model.safetensors").write_text(content)
        keys.append(key_of(sv.PretrainedFeatures(weights=tmp_path)))
    assert keys[0] == keys[1] != keys[2]


def test_steps_without_a_key_never_share_a_fit():
    def model(flip):
        lock = threading.Lock()
        return make_pipeline(FunctionTransformer(lambda X: abs(flip + lock.locked() - X)), Window())

    models = {f"m{number}": model(number % 2) for number in range(6)}
    grids = {name: {"checkpoint": ["stage 1"]} for name in models}
    result = sv.compare(models, X, y, cv=3, n_jobs=1, param_grids=grids)
    assert [result[name].accuracy for name in models] == [1, 0] * 3


def test_each_model_gets_its_own_score(tmp_path):
    models = {
        "right": FrozenEstimator(GaussianNB().fit(X, y)),
        "wrong": FrozenEstimator(GaussianNB().fit(X, 1 - y)),
        "low": Window(0.5),
        "high": Window(9.0),
    }
    for _ in range(2):
        result = sv.compare(models, X, y, cv=2, n_jobs=1, memory=tmp_path)
        assert [result[name].accuracy for name in models] == [1, 0, 1, 0.5]


def test_the_cache_notices_an_edited_file_in_a_parameter(tmp_path):
    for threshold, accuracy in ("0.5", 1), ("9.0", 0.5):
        (tmp_path / "limit").write_text(threshold)
        models = {"m": FromFile(tmp_path / "limit")}
        result = sv.compare(models, X, y, cv=2, n_jobs=1, memory=tmp_path / "cache")
        assert result["m"].accuracy == accuracy


@pytest.mark.parametrize(
    "form",
    [
        lambda paths: pd.DataFrame({"age": 1, "file": paths}),
        np.vstack,
        lambda paths: [[p] for p in paths],
    ],
)
def test_the_cache_notices_edited_files_wherever_the_paths_sit(form, tmp_path):
    paths = [str(tmp_path / f"{index}.txt") for index in range(24)]
    keys = []
    for numbers in y, y, 1 - y:
        for path, number in zip(paths, numbers, strict=True):
            np.savetxt(path, [number])
        keys.append(data_key(form(paths)))
    assert keys[0] == keys[1] != keys[2]


def test_a_model_that_cannot_be_hashed_runs_uncached(tmp_path):
    lock = threading.Lock()
    model = make_pipeline(FunctionTransformer(lambda X: X + lock.locked()), Window())
    assert sv.compare({"m": model}, X, y, cv=2, n_jobs=1, memory=tmp_path)["m"].accuracy == 1


def test_save_erases_only_folders_that_it_knows(tmp_path):
    sv.save(make_pipeline(Window(7.0), memory=str(tmp_path)), tmp_path / "m.skv")
    loaded = sv.load(tmp_path / "m.skv", trusted=[Window])
    assert (loaded.memory, loaded[0].memory, loaded[0].checkpoint) == (None, 7.0, "stage 2")
