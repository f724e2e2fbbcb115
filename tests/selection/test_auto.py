import json
import math
import pickle
from functools import partial

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier

import skvision as sv
from skvision._runtime.cache.store import caching
from skvision._runtime.clock import OutOfTime
from skvision.cli import main
from skvision.datasets import load_image_folder
from skvision.evaluation import sample_rows
from skvision.recipes import RECIPES, _build, _table, auto_recipes
from skvision.selection import _search

QUICK = {"time_limit": math.inf, "n_jobs": 1, "random_state": 0}
QUICK_HEAD = ["--set", "loss=log_loss", "--set", "alpha=1"]


@pytest.fixture
def small_recipes(monkeypatch, short_resnet):
    step = _table.Step
    for name, features in {
        "fisher": step("FisherVector", n_words=2, pca_dims=4, max_descriptors=500),
        "pretrained": step("PretrainedFeatures", size=32),
    }.items():
        monkeypatch.setitem(RECIPES, name, RECIPES[name]._replace(features=features))


@pytest.mark.slow
def test_the_winner_is_refitted_calibrated_and_saved_without_its_data(folder, tmp_path):
    X, y = load_image_folder(folder, return_X_y=True)
    y = y == "flat"  # labels that a model file could lose as keys
    auto = sv.AutoClassifier(recipes=["polar", "pixels-softmax"], **QUICK)
    auto.fit(X, y, groups=False)  # under these labels, the folders look like groups
    assert (auto.score(X, y), auto.recipe_) == (1, auto.comparison_.best)
    assert isinstance(auto.estimator_[-1], sv.CalibratedClassifier)
    assert folder.name.encode() not in pickle.dumps(auto)
    sv.save(auto, tmp_path / "auto.skv")
    loaded = sv.load(tmp_path / "auto.skv")
    np.testing.assert_array_equal(loaded.predict_proba(X), auto.predict_proba(X))
    np.testing.assert_array_equal(loaded.familiarity(X), auto.familiarity(X))
    assert json.loads(loaded.comparison_.to_json()) == json.loads(auto.comparison_.to_json())
    assert loaded.comparison_[auto.recipe_].per_class[False].count == 24
    assert auto.recipe_ in loaded.comparison_.to_html()


def test_groups_and_copies_stay_in_one_fold_of_a_sample(digits, monkeypatch):
    monkeypatch.setattr(_search, "_COMPARED", 100)
    X, y = np.tile(digits[0][:80], (2, 1, 1)), np.tile(digits[1][:80], 2)
    groups = np.r_[np.arange(80) // 2, 100 + np.arange(80)]
    auto = sv.AutoClassifier(recipes=["polar"], **QUICK).fit(X, y, groups)
    found = auto.comparison_
    np.testing.assert_array_equal(found.y_true, y[found.indices])
    fold = dict(zip(found.indices.tolist(), found.folds.tolist(), strict=True))
    assert len(fold) == 101  # each class is rounded
    for a, b in [(i, i + 80) for i in range(80)] + [(i, i + 1) for i in range(0, 80, 2)]:
        assert a not in fold or b not in fold or fold[a] == fold[b]


@pytest.mark.parametrize("noise", [False, True])
@pytest.mark.slow
def test_a_join_is_tried_and_kept_only_if_better(noise, striped, small_recipes, computed):
    X, y = striped
    y = np.random.default_rng(0).permutation(y) if noise else y
    auto = sv.AutoClassifier(recipes=["fisher", "pretrained"], **QUICK).fit(X, y)
    scores = {name: result.balanced_accuracy for name, result in auto.comparison_.items()}
    joined = scores.pop("fisher+pretrained")
    assert (auto.recipe_ == "fisher+pretrained") == (joined > max(scores.values()))
    assert sum(computed) == len(X)


@pytest.mark.slow
def test_a_better_join_wins(striped, small_recipes, monkeypatch):
    # Brightness tells one half of the label, and direction the other; each part sees only one.
    X, direction = striped[0][:24], striped[1][:24]
    bright = np.arange(24) % 2 == 0
    X = (X // 2 + 100 * bright[:, None, None, None]).astype(np.uint8)

    def brightness(self, X):
        return np.array([[image.mean()] * 64 for image in X], np.float32)

    monkeypatch.setattr(sv.PretrainedFeatures, "transform", brightness)
    y = np.char.add(direction, bright.astype(str))
    auto = sv.AutoClassifier(recipes=["fisher", "pretrained"], duplicates="ignore", **QUICK)
    assert auto.fit(X, y).recipe_ == "fisher+pretrained"
    assert auto.score(X, y) == 1


class Costly(sv.PretrainedFeatures):
    """It runs out of time, unless it is shrunk or has a precision that is `quick`."""

    quick = ()

    def fit(self, X, y=None):
        self._prepare(X)
        return self

    def _planned_pass(self, X):
        return None

    def transform(self, X):
        if self.size != 112 and self.precision not in self.quick:
            raise OutOfTime
        return np.array([image[:4, :4].ravel() for image in X], np.float32)


@pytest.mark.filterwarnings("ignore:The time limit left out")
@pytest.mark.parametrize(
    ("quick", "expected"),
    [
        ((), ("dinov2 at 112 pixels", 112, "float32")),
        (("int8",), ("dinov2 in 8 bits", None, "int8")),
        (("float32",), ("dinov2", None, "float32")),
    ],
)
@pytest.mark.slow
def test_dinov2_is_rounded_or_else_shrunk(quick, expected, striped, tiny_dinov2, monkeypatch):
    monkeypatch.setattr(Costly, "quick", quick)
    monkeypatch.setattr(sv, "PretrainedFeatures", Costly)
    auto = sv.AutoClassifier(1e4, recipes=["dinov2"], n_jobs=1).fit(*striped)
    assert (auto.recipe_, auto.estimator_[0].size, auto.estimator_[0].precision) == expected
    assert [name for name, it in auto.comparison_.items() if not it.left_out] == [expected[0]]


@pytest.mark.parametrize("is_late", [False, True])
def test_fine_tuning_gets_the_time_that_is_left(is_late, striped, monkeypatch):
    class Tuned(DummyClassifier):
        def fit(self, X, y):
            if is_late:
                raise OutOfTime
            return super().fit(X, y)

    monkeypatch.setattr(sv, "Tuned", Tuned, raising=False)
    monkeypatch.setitem(RECIPES, "fine-tuned", _table.Recipe(None, _table.Step("Tuned")))
    auto = sv.AutoClassifier(1e4, recipes=["fine-tuned", "pixels-softmax"], n_jobs=1).fit(*striped)
    assert auto.comparison_["fine-tuned"].left_out == is_late
    assert auto.comparison_.sample is None


def test_candidates_follow_the_size_and_the_extra(monkeypatch):
    large, small = np.zeros((2, 64, 64), np.uint8), np.zeros((2, 32, 32), np.uint8)
    assert auto_recipes(large)[:4] == ["dinov2-regions", "dinov2", "pretrained", "fisher"]
    monkeypatch.setattr(_build, "find_spec", lambda name: None)
    assert auto_recipes(large) == auto_recipes(small)
    assert "dinov2" not in auto_recipes(large)


@pytest.mark.slow
def test_flat_rows_with_their_shape_are_images(digits):
    X, y = digits[0][:100], digits[1][:100]
    auto = sv.AutoClassifier(recipes=["polar"], **QUICK)
    expected = auto.fit(X, y).predict_proba(X)
    flat = X.reshape(100, -1)
    np.testing.assert_allclose(
        auto.set_params(image_shape=(8, 8)).fit(flat, y).predict_proba(flat), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    "name,value",
    [("time_limit", -1), ("recipes", "cnn"), ("recipes", ["auto"]), ("duplicates", True)],
)
def test_a_wrong_parameter_is_named(name, value, digits):
    with pytest.raises(ValueError, match=name):
        sv.AutoClassifier(**{name: value}).fit(*digits)


@pytest.mark.slow
def test_train_without_a_model(folder, tmp_path, capsys):
    path = str(tmp_path / "model.skv")
    command = ["train", str(folder), "-o", path, "--jobs", "1"]
    assert (
        main([*command, "--time-limit", "1h", "--set", "recipes=['polar','pixels-softmax']"]) == 0
    )
    out, err = capsys.readouterr()
    assert "pixels-softmax" in out
    assert "expect an accuracy of about 100.0%" in out
    assert "polar done" in err
    assert sv.load(path).time_limit == 3600
    assert main(["predict", path, str(folder / "flat")]) == main(["describe", path]) == 0
    described = capsys.readouterr().out
    assert f"chose the recipe {sv.load(path).recipe_}" in described
    assert "LinearClassifier(" in described
    assert described.count("\tflat\t") == 12
    for flags in (
        ["--grid", "alpha=1,2"],
        ["--model", "polar", "--time-limit", "9"],
        ["--model", "auto+polar"],
    ):
        assert main([*command, *flags]) == 1


def test_a_rare_class_keeps_enough_images_in_the_sample():
    y = np.repeat([0, 1, 2], [90_000, 9_960, 40])
    assert np.bincount(y[sample_rows(np.arange(len(y)), y, 3000, seed=0)]).tolist() == [
        2700,
        299,
        40,
    ]


def test_recipes_that_had_no_chance_are_named(digits, short_resnet, monkeypatch):
    monkeypatch.setattr(sv, "Costly", Costly, raising=False)
    for name, step in ("vlad", _table.Step("VLAD", norm="wrong")), ("big", _table.Step("Costly")):
        monkeypatch.setitem(RECIPES, name, _table.Recipe(step, _table.HEAD))
    auto = sv.AutoClassifier(1e4, recipes=["polar", "vlad", "big"], n_jobs=1)
    with pytest.warns(UserWarning, match="left out|tried") as caught:
        auto.fit(digits[0][:80], digits[1][:80])
    said = " ".join(str(warning.message) for warning in caught)
    assert "vlad could not be tried. ValueError: norm" in said
    assert "left out big, which may do better than polar" in said


@pytest.mark.slow
def test_train_takes_up_what_compare_or_a_killed_train_has_done(folder, tmp_path, computed):
    flags = [str(folder), "--set", "size=32", *QUICK_HEAD, "--jobs", "1", "--quiet"]
    assert main(["compare", *flags, "--models", "pretrained", "--cv", "2"]) == 0
    train = ["train", *flags, "--model", "pretrained", "-o", str(tmp_path / "m.skv")]
    assert (main(train), sum(computed)) == (0, 36)
    assert (main([*train, "--no-cache"]), sum(computed)) == (0, 72)


def test_a_killed_search_repeats_no_fold_that_it_had_finished(striped, tmp_path, monkeypatch):
    fits, fit = [], sv.LinearClassifier.fit

    def counted(self, X, y):
        fits.append(len(y))
        if len(fits) == 4:
            raise KeyboardInterrupt
        return fit(self, X, y)

    monkeypatch.setattr(sv.LinearClassifier, "fit", counted)
    run = partial(sv.compare, ["pixels-softmax"], *striped, n_jobs=1, memory=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run()
    run()
    assert len(fits) == 5 + 1


def test_a_calibration_takes_over_the_fits_of_the_comparison(striped, monkeypatch):
    fits, fit = [], sv.CNNClassifier.fit
    monkeypatch.setattr(sv.CNNClassifier, "fit", lambda *it: fits.append(1) or fit(*it))
    small = _table.Step("CNNClassifier", width=2, size=8, max_iter=1)
    monkeypatch.setitem(RECIPES, "cnn", _table.Recipe(None, small))
    sv.AutoClassifier(recipes=["cnn"], **QUICK).fit(*striped)
    assert len(fits) == 5 + 1


def test_no_copy_of_a_network_is_cached(folder, tmp_path, short_resnet):
    flags = ["--model", "pretrained", "--set", "size=32", "--jobs", "1", "--quiet"]
    flags += [*QUICK_HEAD, "--cache", str(tmp_path / "cache"), "-o", str(tmp_path / "m.skv")]
    assert main(["train", str(folder), *flags]) == 0
    largest = max(file.stat().st_size for file in (tmp_path / "cache").rglob("*.pkl"))
    assert largest < (tmp_path / "m.skv").stat().st_size / 10


@pytest.mark.slow
def test_it_shares_frozen_features_with_the_call_around_it(striped, small_recipes, computed):
    with caching():
        for _ in range(2):
            sv.AutoClassifier(recipes=["pretrained"], duplicates="ignore", **QUICK).fit(*striped)
    assert sum(computed) == 36
