import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_digits, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skvision import CalibratedClassifier, LinearClassifier
from skvision.evaluation import Labelled
from skvision.inference import calibration_folds
from skvision.selection import fit_for_use


@pytest.mark.parametrize(
    "inner", [LinearClassifier("squared_hinge", "auto"), LinearClassifier(alpha=5.0)], ids=str
)
def test_calibrated_confidence_matches_accuracy(inner):
    features, labels = make_classification(
        6000, n_informative=6, n_classes=4, n_clusters_per_class=1, random_state=0
    )
    model = CalibratedClassifier(inner, random_state=0).fit(features[:3000], labels[:3000])
    confidence = model.predict_proba(features[3000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(features[3000:], labels[3000:]), abs=0.05)
    np.testing.assert_array_equal(model.predict(features), model.estimator_.predict(features))


@pytest.mark.parametrize("loss", ["log_loss", "squared_hinge"])
@pytest.mark.parametrize("trouble", ["a large column", "a class of one", "two groups"])
def test_confidence_holds_up_on_awkward_data(trouble, loss):
    X, y = make_classification(
        2400, 10, n_informative=5, n_classes=3, n_clusters_per_class=1, random_state=0
    )
    groups = np.arange(400) // 200 if trouble == "two groups" else None
    if trouble == "a large column":
        X[:, 0] = np.random.default_rng(0).normal(size=2400) * 1e4
    if trouble == "a class of one":
        y[0] = 3
    inner = LinearClassifier(loss, "auto", remove_prior=True, random_state=0)
    model = CalibratedClassifier(inner, random_state=0).fit(X[:400], y[:400], groups)
    accuracy = model.score(X[400:], y[400:])
    assert accuracy > 0.7
    assert model.predict_proba(X[400:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.08)


@pytest.mark.parametrize(
    ("count", "rare", "n_groups", "folds"),
    [(500, 250, 500, 5), (3000, 1500, 3000, 2), (6000, 150, 6000, 4), (6000, 3000, 30, 4)],
)
def test_folds_are_held_out_until_each_class_and_enough_groups_are(count, rare, n_groups, folds):
    rows = np.arange(count)
    data = Labelled(rows, rows % (count // rare) == 0, rows * n_groups // count)
    assert len(calibration_folds(data, seed=0)) == folds


def test_groups_that_are_the_classes_leave_it_uncalibrated():
    y = np.arange(20) % 2
    with pytest.warns(UserWarning, match="not calibrated"):
        assert CalibratedClassifier(LogisticRegression()).fit(y[:, None], y, y).temperature_ == 1


@pytest.mark.parametrize("wrong", ["fisher", LogisticRegression, None])
def test_what_is_no_estimator_is_refused_by_name(wrong):
    with pytest.raises(ValueError, match="estimator must be"):
        CalibratedClassifier(wrong).fit(np.eye(4), [0, 1, 0, 1])


def test_a_frozen_model_is_calibrated_and_not_changed():
    X, y = load_digits(n_class=3, return_X_y=True)
    for fitted in LinearClassifier(), make_pipeline(StandardScaler(), LinearClassifier()):
        fitted.fit(X[:100], y[:100])
        before = repr(fitted)
        model = CalibratedClassifier(FrozenEstimator(fitted)).fit(X[100:200], y[100:200])
        assert repr(fitted) == before
        assert np.array_equal(model.predict(X), fitted.predict(X))
        assert np.mean(model.predict_proba(X).argmax(axis=1) == y) > 0.9


@pytest.mark.parametrize(
    "classifier",
    [SVC(kernel="precomputed"), OutputCodeClassifier(SVC(), code_size=4, random_state=0)],
)
def test_kernels_and_classifiers_without_scores_are_calibrated(classifier):
    X, y = load_digits(n_class=3, return_X_y=True)
    kernel = X[:160] @ X[:90].T
    model = CalibratedClassifier(classifier, random_state=0).fit(kernel[:90], y[:90])
    assert model.predict_proba(kernel[90:])[np.arange(70), y[90:160]].mean() > 0.7


class Memorising(TransformerMixin, BaseEstimator):
    """Like a codebook, it encodes the samples that it was fitted on unlike new ones."""

    def fit(self, X, y):
        self.labels_ = {row.tobytes(): 2 * label - 1 for row, label in zip(X, y, strict=True)}
        return self

    def transform(self, X):
        return np.array([[self.labels_.get(row.tobytes(), row[0])] for row in X], float)


def test_the_folds_of_a_shipped_model_fit_their_own_features():
    X, y = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) % 2
    recipe = make_pipeline(Memorising(), LogisticRegression())
    model = fit_for_use(recipe, Labelled(X[:100], y[:100], None), seed=0)
    assert model.predict_proba(X[100:]).max(axis=1).mean() < 0.62  # the labels mean nothing
    assert isinstance(model[0], Memorising)
