import json
import os
import pickle
import sys
from functools import partial

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_digits, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skvision import LinearClassifier, compare, make_recipe
from skvision.datasets import load_image_folder
from skvision.recipes import default_recipes, listed_recipes

X, y = make_classification(
    240, 20, n_informative=8, n_classes=3, weights=[0.6, 0.25], random_state=0
)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
MODELS = {"guess": DummyClassifier(), "knn": KNeighborsClassifier(), "ridge": RidgeClassifier()}
FITS = []


class Counted(TransformerMixin, BaseEstimator):
    def __init__(self, name="a"):
        self.name = name

    def fit(self, X, y=None):
        FITS.append((self.name, len(X)))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X + 0


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_scores_and_predictions_match_scikit_learn(n_jobs):
    union = make_union(StandardScaler(), make_pipeline(FunctionTransformer(lambda x: x**2)))
    models = MODELS | {
        "union": make_pipeline(
            union.set_params(transformer_weights={"pipeline": 0.1}), None, KNeighborsClassifier()
        )
    }
    result = compare(models, X, y, scoring=["f1_macro", "accuracy"], n_jobs=n_jobs)
    for name, model in models.items():
        expected = cross_validate(model, X, y, cv=FOLDS, scoring=list(result[name].scores))
        for key, values in result[name].fold_scores.items():
            np.testing.assert_allclose(values, expected[f"test_{key}"])
        np.testing.assert_array_equal(
            result[name].predictions, cross_val_predict(model, X, y, cv=FOLDS)
        )
        low, high = result[name].accuracy_interval
        assert low < result[name].accuracy < high
    assert list(result) == sorted(models, key=lambda name: -result[name].scores["f1_macro"])
    chance = {"accuracy": np.mean(y == 0), "balanced_accuracy": 1 / 3, "f1_macro": 1 / 3}
    assert result.chance == chance
    assert result["union"].n_features == 40


def test_steps_of_the_users_run_once_in_each_call(tmp_path):
    models = {
        "one": make_pipeline(Counted("a"), RidgeClassifier()),
        "two": make_pipeline(Counted("b"), RidgeClassifier()),
        "both": make_pipeline(make_union(Counted("a"), Counted("b")), KNeighborsClassifier()),
    }
    for _ in range(2):
        FITS.clear()
        compare(models, X, y, cv=2, n_jobs=1, memory=tmp_path)
        assert sorted(FITS) == [("a", 120)] * 2 + [("b", 120)] * 2


def test_the_cache_keeps_the_folds_of_known_models(tmp_path):
    run = partial(compare, {"ridge": RidgeClassifier()}, y=y, cv=2, n_jobs=1, memory=tmp_path)
    first, again, other = (run(X=rows)["ridge"].fit_time for rows in (X, X, X + 1))
    assert first == again != other


@pytest.mark.slow
def test_nested_search_and_learning_curves():
    grid = {"n_neighbors": [1, 15]}
    result = compare(MODELS, X, y, param_grids={"knn": grid}, train_sizes=[9, 0.5, 1.0], n_jobs=1)
    search = GridSearchCV(
        MODELS["knn"],
        grid,
        scoring="balanced_accuracy",
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
    )
    np.testing.assert_array_equal(
        result["knn"].predictions, cross_val_predict(search, X, y, cv=FOLDS)
    )
    curve = result["ridge"].learning_curve
    assert list(curve) == [9, 96, 192]
    assert curve[9] < curve[192] == result["ridge"].balanced_accuracy
    assert "training images" in str(result)


def test_groups_stay_within_a_fold():
    twice, groups = np.tile(np.arange(240), 2), np.tile(np.arange(240), 2)
    leaky, sound = (
        compare({"1nn": KNeighborsClassifier(1)}, X[twice], y[twice], groups=g, n_jobs=1)
        for g in (None, groups)
    )
    assert leaky["1nn"].accuracy > sound["1nn"].accuracy + 0.15


def test_a_failure_is_reported_and_the_rest_go_on():
    result = compare(
        {"bad": LinearClassifier("nonsense"), "ridge": RidgeClassifier()}, X, y, cv=FOLDS, n_jobs=1
    )
    assert (result.best, "loss must be" in result["bad"].error, "failed" in str(result)) == (
        "ridge",
        True,
        True,
    )
    assert json.loads(result.to_json())["models"]["bad"]["accuracy"] is None
    with pytest.raises(ValueError, match="loss must be"):
        compare({"bad": LinearClassifier("nonsense")}, X, y, n_jobs=1)


def test_top_5_with_more_than_ten_classes():
    features, labels = load_digits(return_X_y=True)
    labels = labels + 10 * (np.arange(1797) % 2)
    result = compare(
        {"ridge": RidgeClassifier(), "knn": KNeighborsClassifier(9)},
        features,
        labels,
        cv=2,
        n_jobs=1,
    )
    expected = cross_validate(
        RidgeClassifier(),
        features,
        labels,
        scoring=lambda m, a, b: np.mean(
            [t in np.argsort(-s)[:5] for s, t in zip(m.decision_function(a), b, strict=True)]
        ),
        cv=StratifiedKFold(2, shuffle=True, random_state=0),
    )
    assert result["ridge"].top5_accuracy == pytest.approx(expected["test_score"].mean(), abs=1e-5)
    assert "top-5" in str(result)


def test_results_as_frames_and_notebook_view(folder):
    paths, labels = load_image_folder(folder, return_X_y=True)
    result = pickle.loads(
        pickle.dumps(compare({"<b>": "polar"}, list(paths), labels, cv=2, n_jobs=1))
    )
    assert result.to_frame().loc["<b>", "accuracy"] == result["<b>"].accuracy
    assert result.predictions_frame().loc[35].tolist() == [paths[35], "upright", "upright"]
    assert "<b>" not in result._repr_html_()


def test_warnings_of_small_classes(striped):
    images, labels = striped
    for message, arguments, options in [
        ("1 class has fewer images than the 5 folds", (images[:26], labels[:26]), {}),
        (
            "lacks these test classes",
            (images[:20], labels[:20]),
            {"test": (images[20:], labels[20:])},
        ),
    ]:
        with pytest.warns(UserWarning, match=message):
            compare({"guess": DummyClassifier()}, *arguments, n_jobs=1, **options)
    with pytest.warns(UserWarning, match="folds"):
        assert (
            compare({"guess": DummyClassifier()}, images[::6], labels[::6], n_jobs=1).n_splits == 2
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["hog"]}, "no recipe 'hog'.*bovw"),
        ({"models": RidgeClassifier()}, "dict of names"),
        ({"models": {"a": RidgeClassifier}}, "must be an estimator"),
        ({"y": y * 0}, "two classes"),
        ({"cv": 1}, "cv"),
        ({"cv": []}, "cv must give"),
        ({"duplicates": True}, "duplicates must be"),
        ({"groups": np.where(y, y, np.nan)}, "is missing"),
        ({"groups": [1]}, "groups must"),
        ({"groups": y * 0}, "two groups"),
        ({"test": X}, "pair"),
        ({"test": (X, y + 7)}, "None of the test labels"),
        ({"train_sizes": [999]}, "from 3 to 192"),
        ({"param_grids": {"svm": {}}}, "names svm"),
        ({"param_grids": {"knn": {"depth": [1]}}}, "no parameter 'depth'"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"models": MODELS, "X": X, "y": y} | options)


RECIPES = [
    "pixels-softmax",
    "pixels-svm",
    "polar",
    "bovw",
    "vlad",
    "fisher",
    "patches",
    "mlp",
    "cnn",
    "cnn-features",
    "polar+bovw",
]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.slow
def test_every_recipe_learns_but_nothing_from_shuffled_labels(digits, shuffled):
    images, labels = (part[digits[1] < 4] for part in digits)
    labels = np.random.default_rng(0).permutation(labels) if shuffled else labels
    for name, result in compare(RECIPES, images, labels, cv=2, n_jobs=1).items():
        assert (0.12 < result.accuracy < 0.38) if shuffled else result.accuracy > 0.9, name


def test_recipes_are_flat_and_pretrained_joins_for_photos(photo):
    for name in RECIPES:
        assert list(make_recipe(name).named_steps) == ["features", "classifier"][name == "cnn" :]
    assert ["pretrained" in default_recipes([photo[:side]]) for side in (63, 64)] == [False, True]


def test_photos_get_fewer_recipes_than_digits(photo, digits, monkeypatch):
    plain = ["pixels-softmax", "bovw", "fisher", "cnn"]
    assert default_recipes([photo]) == [*plain, "pretrained", "dinov2", "dinov2-regions"]
    assert set(default_recipes(digits[0])) == {*plain, "pixels-svm", "polar", "mlp", "cnn-features"}
    monkeypatch.setitem(sys.modules, "safetensors", None)
    assert default_recipes([photo]) == plain


def test_all_is_every_recipe_but_auto():
    names = listed_recipes(["polar+bovw", " all", "cnn"])
    assert (names[0], names.count("cnn"), "auto" in names) == ("polar+bovw", 1, False)
    assert {*RECIPES, "dinov2-words", "fine-tuned"} <= set(names)


@pytest.mark.slow
def test_another_score_fits_nothing(tmp_path, monkeypatch):
    fit = LogisticRegression.fit  # a class of the user's would not be cached
    monkeypatch.setattr(LogisticRegression, "fit", lambda *it: FITS.append(1) or fit(*it))
    models = {"m": make_pipeline(StandardScaler(), LogisticRegression())}
    FITS.clear()
    compare(models, X, y, FOLDS, n_jobs=1, memory=tmp_path)
    assert FITS
    for scoring in "f1_macro", "roc_auc_ovr", "neg_log_loss":
        expected = cross_validate(models["m"], X, y, cv=FOLDS, scoring=scoring)["test_score"]
        FITS.clear()
        result = compare(models, X, y, FOLDS, scoring=scoring, n_jobs=1, memory=tmp_path)
        np.testing.assert_allclose(result["m"].fold_scores[scoring], expected)
        assert FITS == []


def test_a_curve_may_reach_the_size_of_even_folds_though_groups_make_them_uneven():
    groups = np.maximum(np.arange(240), 59)
    result = compare({"m": RidgeClassifier()}, X, y, 5, groups, train_sizes=[96, 192], n_jobs=1)
    assert min(result["m"].learning_curve[size] for size in (96, 192)) > 0.5


class WhereItRuns(DummyClassifier):
    def predict(self, X):
        return np.full(len(X), os.getpid())


@pytest.mark.parametrize("n_jobs", [2, -1])
def test_folds_of_a_large_set_do_not_run_side_by_side(n_jobs):
    labels = np.arange(5001) % 2
    result = compare({"m": WhereItRuns()}, labels[:, None], labels, cv=2, n_jobs=n_jobs)
    assert set(result["m"].predictions) == {os.getpid()}
