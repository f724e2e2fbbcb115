"""Scores where folds lack classes or repeat images, and what the result says of each class."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)

from skvision import compare
from skvision.evaluation import Labelled
from tests.evaluation.helpers import Column

# Ten patients, two of them ill.
ILL, PATIENTS = np.repeat([0, 1], [160, 40]), np.arange(200) // 20
SIGNS = (np.random.default_rng(0).normal(size=200) + 1.3 * ILL)[:, None]
MODELS = {"guess": DummyClassifier(), "real": LogisticRegression(class_weight="balanced")}
X, y = make_classification(
    300,
    8,
    n_informative=6,
    n_classes=4,
    n_clusters_per_class=1,
    class_sep=3,
    flip_y=0,
    random_state=0,
)


def test_a_fold_that_lacks_a_class_changes_nothing():
    result = compare(MODELS, SIGNS, ILL, groups=PATIENTS, train_sizes=[0.5], n_jobs=1)
    assert (result.best, result["guess"].balanced_accuracy) == ("real", 0.5)
    assert list(result["guess"].learning_curve.values()) == [0.5]
    assert result["guess"].balanced_accuracy_std == 0
    expected = metrics.balanced_accuracy_score(ILL, result["real"].predictions)
    assert result["real"].balanced_accuracy == pytest.approx(expected)


def test_the_users_scores_are_pooled_too():
    scoring = ["roc_auc", "f1_macro", "neg_log_loss", lambda model, X, y: model.score(X, y)]
    with pytest.warns(UserWarning, match="computed on all folds together"):
        real = compare(MODELS, SIGNS, ILL, groups=PATIENTS, scoring=scoring, n_jobs=1)["real"]
    logits = real.class_scores[:, 1] - real.class_scores[:, 0]
    assert [real.scores[key] for key in (*scoring[:3], "score")] == pytest.approx(
        [
            metrics.roc_auc_score(ILL, logits),
            metrics.f1_score(ILL, real.predictions, average="macro"),
            -metrics.log_loss(ILL, 1 / (1 + np.exp(-logits))),
            real.accuracy,
        ]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scores_that_cannot_be_had_are_named():
    def mean_input(model, X, y):
        return X.mean()

    result = compare(MODELS, SIGNS, ILL, groups=PATIENTS, scoring=mean_input, n_jobs=1)
    assert "cannot be pooled" in result.warnings[0]
    assert result["real"].scores["score"] == pytest.approx(SIGNS.mean())
    for models, text in [
        ({"ridge": Column()}, "balanced accuracy ranks"),
        (MODELS | {"ridge": Column()}, "ridge has no neg_log_loss"),
    ]:
        result = compare(models, SIGNS, ILL, groups=PATIENTS, scoring="neg_log_loss", n_jobs=1)
        assert "cannot be computed on these test images for ridge" in result.warnings[0]
        assert text in str(result)


def test_a_search_pools_its_folds():
    grid = [{"class_weight": [{0: 1000, 1: 1}, "balanced"]}]

    def chosen(groups, scoring=None):
        options = {"param_grids": {"m": grid}, "scoring": scoring, "n_jobs": 1}
        result = compare(
            {"m": LogisticRegression()},
            SIGNS,
            ILL,
            test=(SIGNS, ILL, groups + 100),
            groups=groups,
            **options,
        )
        return result["m"].best_params

    for scoring in (None, "recall_macro"):
        assert chosen(PATIENTS, scoring) == [{"class_weight": "balanced"}]
    with pytest.raises(ValueError, match="within a single group"):
        chosen(ILL)


def test_each_image_counts_once_however_often_it_is_tested():
    labels = np.arange(8) % 2
    said = np.where(np.arange(8) == 0, 1, labels)[:, None]  # only image 0 is wrong
    folds = [([6, 7], [0, 1, 2, 3]), ([6, 7], [0, 1]), ([6, 7], [0, 4, 5])]
    result = compare({"m": Column()}, said, labels, cv=folds, n_jobs=1)
    assert (result["m"].accuracy, result["m"].balanced_accuracy) == pytest.approx((5 / 6, 5 / 6))
    assert result["m"].per_class[1] == pytest.approx({"recall": 1, "precision": 0.75, "count": 3})
    assert (result.chance["accuracy"], "of 6 images" in str(result)) == (pytest.approx(0.5), True)
    assert [suspect.index for suspect in result.suspects()] == [0]


@pytest.mark.parametrize("scoring", ["f1", "roc_auc"])
def test_a_score_that_cannot_fit_the_labels_is_refused_before_any_fit(scoring):
    unfittable = LogisticRegression(C=-1)
    with pytest.raises(ValueError, match=f"'{scoring}' cannot be computed on these labels"):
        compare({"m": unfittable}, X, y, scoring=scoring)


def test_per_class_figures_and_out_of_fold_scores_match_scikit_learn():
    labels, model = np.array(list("abcd"))[y], RidgeClassifier()
    result = compare({"m": model}, X[:, :4], labels, n_jobs=1)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(model, X[:, :4], labels, cv=folds, method="decision_function")
    np.testing.assert_allclose(result["m"].class_scores, scores)
    precision, recall, _, count = metrics.precision_recall_fscore_support(
        labels, result["m"].predictions
    )
    written = json.loads(result.to_json())
    assert written["classes"] == list("abcd")
    found = [list(figures.values()) for figures in written["models"]["m"]["per_class"].values()]
    np.testing.assert_allclose(found, np.column_stack([recall, precision, count]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("cv", [5, ShuffleSplit(30, test_size=0.5, random_state=0)])
def test_suspects_are_the_changed_labels(cv):
    changed, labels = [3, 50, 200], y.copy()
    labels[changed] = (y[changed] + 1) % 4
    labels[9] = 7  # nothing can be said of a class's only image
    result = compare(
        {"guess": DummyClassifier(), "ridge": RidgeClassifier()}, X, labels, cv=cv, n_jobs=1
    )
    found = sorted((it.index, it.label, it.suggested) for it in result.suspects(3))
    assert found == [(index, labels[index], y[index]) for index in changed]
    margins = [suspect.margin for suspect in result.suspects(1000)]
    assert (len(margins), margins) == (299, sorted(margins))
    assert json.loads(result.to_json())["suspects"][0]["index"] in changed


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.slow
def test_a_models_warnings_reach_every_rendering_from_the_cache_too(n_jobs, tmp_path):
    for _ in range(2):
        with pytest.warns(ConvergenceWarning, match="hasty: lbfgs"):
            result = compare(
                {"hasty": LogisticRegression(max_iter=1)},
                X,
                y,
                cv=2,
                n_jobs=n_jobs,
                memory=tmp_path,
            )
        assert len(result.warnings) == 1
        for rendering in (str(result), result._repr_html_(), result.to_json()):
            assert "hasty: lbfgs failed" in rendering


def test_the_result_holds_our_warnings_even_if_they_are_silenced():
    with warnings.catch_warnings(action="ignore"):
        result = compare(MODELS, SIGNS, ILL, groups=np.arange(200) % 3, n_jobs=1)
    assert result.warnings == ["3 independent groups are too few for any gap to be significant."]


def test_a_model_whose_scores_fail_is_ranked_by_its_labels():
    class Unfinished(Column):
        def predict_proba(self, X):
            raise NotImplementedError

    with pytest.warns(UserWarning, match="m: It gives no class scores"):
        result = compare({"m": Unfinished()}, y[:, None], y, n_jobs=1)["m"]
    assert (result.accuracy, result.class_scores) == (1, None)


def test_a_models_own_score_is_not_taken_for_accuracy():
    class ByF1(LogisticRegression):
        def score(self, X, y):
            return metrics.f1_score(y, self.predict(X))

    scorer, folds = metrics.check_scoring(ByF1()), StratifiedKFold(3)
    result = compare({"m": ByF1()}, SIGNS, ILL, cv=folds, scoring=scorer, n_jobs=1)
    expected = cross_val_score(ByF1(), SIGNS, ILL, cv=folds).mean()
    assert result["m"].scores["score"] == pytest.approx(expected)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.csr_array, pd.DataFrame])
def test_a_part_of_a_kernel_has_the_training_rows_as_columns(form):
    kernel = np.arange(16).reshape(4, 4)
    part = Labelled(form(kernel), np.arange(4), None).part(np.array([3]), np.array([0, 2]))
    assert sparse.csr_array(part.X).toarray().tolist() == [[12, 14]]
