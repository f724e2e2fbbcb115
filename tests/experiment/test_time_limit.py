"""Time limits, on a clock that the tests move: nothing here depends on the machine's speed."""

import json
import re
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.dummy import DummyClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision._runtime.cache.store import once_per_image
from skvision._runtime.clock import OutOfTime, check_deadline, deadline, seconds_left
from skvision.cli import main
from skvision.datasets import find_duplicates
from skvision.recipes import RECIPES
from skvision.recipes._table import Recipe, Step

X, y = np.arange(2000.0)[:, None] % 2, np.arange(2000) % 2
SETTINGS = {"cv": 2, "n_jobs": 1}


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Only `time.sleep` moves it."""
    slept = [1000.0]
    monkeypatch.setattr(time, "time", lambda: sum(slept))
    monkeypatch.setattr(time, "perf_counter", lambda: sum(slept))
    monkeypatch.setattr(time, "sleep", slept.append)


def elapsed():
    return time.time() - 1000


class Slow(ClassifierMixin, BaseEstimator):
    """Takes `seconds` on a thousand samples. If it `stops`, it does so at a deadline."""

    sizes = []  # noqa: RUF012

    def __init__(self, seconds=1.0, power=1, stops=True):
        self.seconds, self.power, self.stops = seconds, power, stops

    def fit(self, X, y):
        Slow.sizes.append(len(y))
        seconds = self.seconds * (len(y) / 1000) ** self.power
        time.sleep(max(0, min(seconds, seconds_left() + 1e-3)) if self.stops else seconds)
        if self.stops:
            check_deadline()
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, 0].astype(int)

    def decision_function(self, X):
        return X[:, 0] - 0.5


class SlowFeatures(TransformerMixin, BaseEstimator):
    def __init__(self, seconds):
        self.seconds = seconds

    def fit(self, X, y):
        time.sleep(self.seconds * len(y) / 1000)
        return self

    def transform(self, X):
        return X


def test_a_set_that_fits_is_run_once_and_whole():
    Slow.sizes.clear()
    result = sv.compare({"a": Slow(2), "b": Slow(3)}, X[:900], y[:900], time_limit=60, **SETTINGS)
    assert (Slow.sizes, result.sample) == ([450] * 4, None)


def test_what_does_not_fit_is_left_out():
    models = {"quick": Slow(2), "long": Slow(400), "fair": Slow(15)}
    result = sv.compare(models, X[:900], y[:900], time_limit=60, **SETTINGS)
    assert elapsed() <= 60
    assert [name for name in models if result[name].left_out] == ["long"]
    assert "long was left out" in str(result)
    assert json.loads(result.to_json())["models"]["long"]["left_out"] is True
    assert "left out" in result.to_html()


def test_a_model_that_needs_most_of_the_time_gets_it_after_the_others():
    models = {"quick": Slow(1), "long": Slow(40), "last": Slow(1)}
    result = sv.compare(models, X[:1000], y[:1000], 5, n_jobs=1, time_limit=200)
    assert not any(result[name].left_out for name in models)
    assert result.sample is None


def test_a_fit_that_cannot_be_interrupted_is_not_begun_twice_in_vain():
    models = {"quick": Slow(0.001), "stubborn": Slow(160, stops=False)}
    with pytest.warns(UserWarning, match="took 72 s"):
        result = sv.compare(models, X[:900], y[:900], time_limit=60, **SETTINGS)
    assert (result.best, result["stubborn"].left_out) == ("quick", True)


def test_with_room_for_no_model_it_steps_down_to_a_small_sample():
    with pytest.warns(UserWarning, match="only a sample: .* of the 2,000 images"):
        result = sv.compare({"b": Slow(40), "a": Slow(50)}, X, y, time_limit=30, **SETTINGS)
    assert (result["b"].accuracy, elapsed() <= 30) == (1, True)


def test_with_room_for_nothing_it_says_so():
    with pytest.raises(ValueError, match="No model finished"):
        sv.compare({"b": Slow(100, power=0)}, X, y, time_limit=15, **SETTINGS)
    with pytest.raises(ValueError, match="time_limit"):
        sv.compare({"a": Slow()}, X, y, time_limit=0)


def test_a_kernel_machine_does_not_overrun_the_limit():
    rows = np.arange(30_000) % 2
    model = Slow(2, power=2, stops=False)
    with pytest.warns(UserWarning, match="only a sample"):
        result = sv.compare({"svm": model}, rows[:, None], rows, time_limit=300, n_jobs=1)
    assert elapsed() <= 300
    assert len(result.sample[0][0]) > 5000


class Noisy(Slow):
    """What it says depends on which samples it was fitted on."""

    def fit(self, X, y):
        self.cut_ = X[:, 0].mean()
        return super().fit(X, y)

    def predict(self, X):
        return (X[:, 0] > self.cut_).astype(int)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:The time limit allowed only a sample")
def test_a_large_set_is_sampled_so_that_the_limit_is_used_and_kept(seed):
    rng = np.random.default_rng(seed)
    labels, groups = (np.arange(30_000) % 200 > 0).astype(int), np.arange(30_000) // 3
    rows = labels[:, None] + rng.normal(size=(30_000, 1))
    models = {f"m{n}": Noisy(rng.uniform(3, 15), rng.choice([0.8, 1, 1.2])) for n in range(4)}
    test = (rows[:5000], labels[:5000]) if seed % 2 else None
    result = sv.compare(
        models | {"hopeless": Noisy(4000)}, rows, labels, 5, groups, test, 1, time_limit=300
    )
    assert 0.7 * 300 <= elapsed() <= 300
    assert [name for name in result if result[name].left_out] == ["hopeless"]
    assert "only a sample" in str(result)
    for number, (train, tested) in enumerate(result.sample):
        assert np.bincount(labels[train]).min() >= 20
        assert np.mean(labels[tested] == 0) == pytest.approx(1 / 200, abs=1 / len(tested))
        assert test or set(groups[train]).isdisjoint(groups[tested])
        expected = rows[tested, 0] > rows[train, 0].mean()
        np.testing.assert_array_equal(result["m0"].predictions[result.folds == number], expected)


def test_cached_models_need_no_time(striped, tmp_path, monkeypatch):
    run = partial(sv.compare, ["pixels-softmax"], *striped, memory=tmp_path, **SETTINGS)
    expected = run()["pixels-softmax"].accuracy
    monkeypatch.setattr(sv.LinearClassifier, "fit", lambda self, X, y, groups=None: 1 / 0)
    assert run(time_limit=60)["pixels-softmax"].accuracy == expected


def test_recipes_run_in_the_order_of_their_priority(capsys):
    models = {"cnn": Slow(), "mine": Slow(2), "bovw": Slow(3), "pixels-softmax": Slow(4)}
    sv.compare(models, X, y, time_limit=1e4, verbose=1, **SETTINGS)
    done = re.findall(r"(\S+) done, with balanced accuracy", capsys.readouterr().err)
    assert done == ["pixels-softmax", "bovw", "mine", "cnn"]


def test_a_step_that_models_share_runs_once_and_is_charged_to_each():
    models = {name: make_pipeline(SlowFeatures(20), Slow(len(name))) for name in ("a", "bb")}
    result = sv.compare(models, X, y, **SETTINGS)
    assert [result[name].fit_time for name in models] == pytest.approx([21, 22])
    assert elapsed() == pytest.approx(2 * 23)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.filterwarnings("error")
def test_our_own_loops_stop_at_a_deadline(striped, n_jobs):
    for model in sv.CNNClassifier(), sv.LinearClassifier(), sv.VLAD(), sv.RawPixels():
        with pytest.raises(OutOfTime), deadline(999):
            model.set_params(n_jobs=n_jobs).fit(*striped)
    with pytest.raises(OutOfTime), deadline(999):
        find_duplicates(striped[0], n_jobs=n_jobs)


class Dawdling(Image.Image):
    """An image that takes time to read."""

    def load(self):
        time.sleep(self.info["seconds"])
        return super().load()


@pytest.mark.filterwarnings("ignore:The time limit allowed only a sample")
def test_copies_are_kept_apart_from_the_test_images_of_a_sample():
    pixels = np.random.default_rng(0).integers(256, size=(200, 12, 12), dtype=np.uint8)
    images = [Image.fromarray(pixels[index // 2]) for index in range(400)]
    for image in images:
        image.__class__, image.info["seconds"] = Dawdling, 1
    labels = np.arange(400) // 2 % 2
    result = sv.compare({"m": DummyClassifier()}, images, labels, time_limit=900, **SETTINGS)
    assert result.sample
    for train, test in result.sample:
        assert set(train // 2).isdisjoint(test // 2)


def test_the_statistics_count_against_the_limit():
    def slow_score(y_true, y_pred):
        time.sleep(1)
        return np.mean(y_true == y_pred)

    models, scoring = {"a": Slow(1), "b": DummyClassifier()}, make_scorer(slow_score)
    with pytest.warns(UserWarning, match="no room to test the gaps|This took"):
        result = sv.compare(models, X, y, scoring=scoring, time_limit=60, **SETTINGS)
    assert (result["a"].scores["score"], elapsed() < 70) == (1, True)
    assert "could not be tested" in result["b"].verdict


def test_the_flags(folder, tmp_path, capsys):
    command = [
        "compare",
        str(folder),
        "--models",
        "polar,pixels-softmax",
        "--cv",
        "2",
        "--jobs",
        "1",
    ]
    settings = ["--set", "size=4", "--set", "pixels-softmax:color=rgb"]
    assert main([*command, *settings, "--time-limit", "5m", "--json", str(tmp_path / "r")]) == 0
    found = json.loads((tmp_path / "r").read_text())
    assert [found["models"][name]["n_features"] for name in ("polar", "pixels-softmax")] == [48, 48]
    assert "--set size=4" in found["train_command"]
    for setting, message in ("n_words=3", "none of polar"), ("cnn:size=3", "models are"):
        assert main([*command, "--set", setting]) == 1
        assert message in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*command, "--time-limit", "soon"])


class Choosy(Slow):
    """Refuses fewer than `fewest` samples, as a PCA or a nearest-neighbour model does."""

    def __init__(self, seconds=1.0, fewest=100):
        super().__init__(seconds)
        self.fewest = fewest

    def fit(self, X, y):
        if len(y) < self.fewest:
            raise ValueError("Too few samples.")
        return super().fit(X, y)


def test_a_model_that_refuses_small_samples_gets_a_larger_one():
    models = {"choosy": Choosy(fewest=1000), "never": Choosy(fewest=9999), "quick": Slow(2)}
    result = sv.compare(models, X, y, time_limit=60, **SETTINGS)
    assert (result["choosy"].accuracy, result.sample) == (1, None)
    assert "Too few" in result["never"].error


def test_a_network_is_given_up_as_soon_as_its_pace_shows_that_it_cannot_finish():
    def compute(indices):
        time.sleep(len(indices))
        return indices

    with pytest.raises(OutOfTime), deadline(1000 + 50):
        list(once_per_image("network", list(map(str, range(100))), compute, 10))
    assert elapsed() == 10


@pytest.mark.filterwarnings("ignore:The time limit allowed only a sample")
def test_a_first_model_that_never_ends_costs_no_other_its_turn():
    models = {"endless": Slow(1e9), "a": Slow(1), "b": Slow(2)}
    result = sv.compare(models, X, y, time_limit=60, **SETTINGS)
    assert [result[name].left_out for name in models] == [True, False, False]


def test_a_gap_in_a_learning_curve_is_explained():
    with pytest.warns(UserWarning, match="no point at 10 images. Too few samples"):
        result = sv.compare({"choosy": Choosy()}, X, y, train_sizes=[10, 500], **SETTINGS)
    np.testing.assert_equal(result["choosy"].learning_curve, {10: np.nan, 500: 1})


@pytest.fixture
def slow_recipes(monkeypatch):
    """The recipes "s1", "s20" and "s900" take so many seconds on a thousand samples."""
    monkeypatch.setattr(sv, "Slow", Slow, raising=False)
    for seconds in 1, 20, 900:
        monkeypatch.setitem(RECIPES, f"s{seconds}", Recipe(None, Step("Slow", seconds=seconds)))


def test_auto_keeps_time_for_its_last_fit(slow_recipes):
    auto = sv.AutoClassifier(200, recipes=["s20", "s900", "s1"], n_jobs=1)
    with pytest.warns(UserWarning, match="left out s900"):
        auto.fit(X[:500], y[:500])
    assert (auto.recipe_, auto.n_samples_fit_) == ("s20", 500)
    assert (auto.comparison_["s900"].left_out, elapsed() <= 200) == (True, True)


@pytest.mark.filterwarnings("ignore:The time limit")
def test_a_model_that_never_ends_leaves_the_winner_time_for_all_images(slow_recipes):
    labels = np.arange(4000) % 2
    auto = sv.AutoClassifier(1100, recipes=["s20", "s900"], n_jobs=1).fit(labels[:, None], labels)
    assert (auto.recipe_, auto.n_samples_fit_, elapsed() <= 1100) == ("s20", 4000, True)


@pytest.mark.slow
def test_auto_says_if_it_fits_its_winner_on_a_sample(slow_recipes):
    labels = np.arange(50_000) % 2
    with pytest.warns(UserWarning, match="s20 be fitted on only .* of the 50,000 images"):
        auto = sv.AutoClassifier(1000, recipes=["s20"], n_jobs=1).fit(labels[:, None], labels)
    assert 3000 < auto.n_samples_fit_ < 50_000
    assert elapsed() <= 1000


@pytest.mark.filterwarnings("ignore:The time limit")
@pytest.mark.parametrize("limit", [5, 20, 100])
def test_auto_ends_with_a_model_under_a_short_limit(limit, slow_recipes):
    labels = np.arange(30_000) % 2
    auto = sv.AutoClassifier(limit, recipes=["s1", "s900"], n_jobs=1).fit(labels[:, None], labels)
    assert (auto.recipe_, auto.score(X, y)) == ("s1", 1)
    assert elapsed() <= 1.1 * limit


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_tests_a_class_that_only_some_folds_have(seed):
    groups = np.arange(8000) // 200
    labels = np.isin(groups, [3, 17, 29]) & (np.arange(8000) % 2 == 0)
    with pytest.warns(UserWarning, match="only a sample"):
        result = sv.compare(
            {"m": Slow(20)},
            np.zeros((8000, 1)),
            labels,
            5,
            groups,
            time_limit=60,
            random_state=seed,
            n_jobs=1,
        )
    assert result["m"].balanced_accuracy == 0.5


def test_a_search_that_runs_out_of_time_does_not_settle_for_another_candidate():
    candidates = {"dummyclassifier": [DummyClassifier(), Slow(1000)]}
    search = GridSearchCV(make_pipeline(DummyClassifier()), candidates, cv=2)
    models = {"quick": DummyClassifier(), "search": search}
    run = partial(sv.compare, models, X[:900], y[:900], **SETTINGS)
    assert run(time_limit=60)["search"].left_out
    assert run()["search"].accuracy == 1


@pytest.mark.filterwarnings("ignore:The time limit")
def test_one_split_is_scored_if_a_small_set_has_no_time_for_all():
    result = sv.compare({"m": Slow(10, power=0)}, X[:40], y[:40], time_limit=30, n_jobs=1)
    assert (result["m"].accuracy, len(result.sample) < 5, elapsed() <= 30) == (1, True, True)


@pytest.mark.filterwarnings("ignore:The time limit")
def test_a_sample_keeps_the_few_test_images_of_a_given_split():
    rows = np.arange(6000) % 2
    split = np.arange(5994), np.arange(5994, 6000)
    result = sv.compare({"m": Slow(20)}, rows[:, None], rows, [split], time_limit=20, n_jobs=1)
    assert set(result.sample[0][1]) <= set(split[1])
    assert result["m"].balanced_accuracy == 1


@pytest.mark.filterwarnings("ignore:The time limit")
@pytest.mark.parametrize("groups", [None, np.arange(6000) // 150])
def test_a_sample_has_enough_positives_for_a_recall(groups, slow_recipes):
    labels = (np.arange(6000) % 50 == 0).astype(int)
    auto = sv.AutoClassifier(30, recipes=["s20"], positive=1, recall=0.95, n_jobs=1)
    assert auto.fit(labels[:, None], labels, groups).n_samples_fit_ < 500
    assert auto.predict(labels[:, None])[labels == 1].mean() >= 0.95


@pytest.mark.filterwarnings("ignore:The time limit allowed only a sample")
def test_auto_keeps_its_limit_if_only_the_comparison_has_time_for_all_images(slow_recipes):
    with pytest.warns(UserWarning, match="s20 be fitted on only"):
        auto = sv.AutoClassifier(100, recipes=["s20"], n_jobs=1).fit(X[:900], y[:900])
    assert (len(auto.comparison_.indices), elapsed() <= 100) == (900, True)


@pytest.mark.filterwarnings("ignore:The time limit")
def test_auto_is_late_rather_than_without_a_model(slow_recipes):
    with pytest.warns(UserWarning, match="This took"):
        auto = sv.AutoClassifier(0.5, recipes=["s20", "s900"], n_jobs=1).fit(X, y)
    assert auto.score(X, y) == 1


def test_too_many_images_to_search_are_refused_before_any_fit():
    images = np.random.default_rng(0).integers(256, size=(2000, 8, 8), dtype=np.uint8)
    Slow.sizes.clear()
    with pytest.raises(ValueError, match="Searching 2,000 images"):
        sv.compare({"m": Slow()}, images, y, time_limit=60, duplicates_limit=1500, **SETTINGS)
    assert Slow.sizes == []


@pytest.mark.filterwarnings("ignore:The time limit")
def test_a_network_that_takes_long_on_few_images_does_not_hold_the_sample_down(monkeypatch):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        time.sleep(max(50, len(y) / 200))  # it makes fewer passes over more images
        return self

    monkeypatch.setattr(sv.CNNClassifier, "fit", fit)
    monkeypatch.setattr(sv.CNNClassifier, "predict_proba", lambda self, X: np.eye(2)[X[:, 0]])
    for method in "predict", "decision_function":
        monkeypatch.setattr(sv.CNNClassifier, method, getattr(Slow, method))
    rows, models = np.arange(30_000) % 2, {"cnn": sv.CNNClassifier(), "quick": Slow(0.1)}
    result = sv.compare(models, rows[:, None], rows, time_limit=300, n_jobs=1)
    assert (result.n_train > 6000, elapsed() <= 300) == (True, True)


@pytest.mark.filterwarnings("ignore:The time limit")
def test_auto_tries_a_hand_made_recipe_before_a_network_can_take_its_time(monkeypatch):
    monkeypatch.setattr(sv, "Slow", Slow, raising=False)
    for name, seconds in ("dinov2", 35), ("bovw", 15):
        slow = RECIPES[name]._replace(features=None, classifier=Step("Slow", seconds=seconds))
        monkeypatch.setitem(RECIPES, name, slow._replace(substitute=None))
    auto = sv.AutoClassifier(100, recipes=["dinov2", "bovw"], n_jobs=1).fit(X[:500], y[:500])
    assert auto.comparison_["bovw"].finished


class Guessing(Slow):
    def predict(self, X):
        return np.zeros(len(X), int)


@pytest.mark.filterwarnings("ignore:The time limit")
def test_a_default_cnn_that_cannot_win_does_not_hold_the_sample_down(monkeypatch):
    monkeypatch.setattr("skvision.experiment._compare.default_recipes", lambda *_: ["bovw", "cnn"])
    for name, kind, seconds in ("bovw", Slow, 0.1), ("cnn", Guessing, 50):
        monkeypatch.setattr(sv, kind.__name__, kind, raising=False)
        step = Step(kind.__name__, seconds=seconds)
        monkeypatch.setitem(RECIPES, name, RECIPES[name]._replace(features=None, classifier=step))
    rows = np.arange(8000) % 2
    run = partial(sv.compare, X=rows[:, None], y=rows, time_limit=300, n_jobs=1)
    unnamed, named = run(None), run(["bovw", "cnn"])
    assert (unnamed.n_train, unnamed["cnn"].left_out) == (6400, True)
    assert (named.n_train < 3000, named["cnn"].finished) == (True, True)
