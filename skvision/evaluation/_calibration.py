"""Confidences that mean what they say."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.types import Array, Rows, Seed
from skvision._runtime.validation import draw_seed
from skvision.classifiers import check_labels, fit_temperature
from skvision.evaluation._scoring import class_scores
from skvision.evaluation._splits import stratified

_ENOUGH = 1000  # held-out predictions for one number
_LARGE = 10_000  # from so many samples on, a tenth is not worth a second fit


def _logits(model: BaseEstimator, X: Rows) -> Array:
    scores = class_scores(model, X)
    if scores is None:
        raise ValueError("estimator must have decision_function or predict_proba.")
    return scores if hasattr(model, "decision_function") else np.log(scores + 1e-12)


class CalibratedClassifier(MetaEstimatorMixin, ClassifierMixin, StoredEstimator):
    """Divide a classifier's scores by a temperature that is fitted on held-out samples.

    The predictions stay the same, and their probabilities come to match how often they are right
    (Guo and others, 2017). Fifths of the data are held out in turn until there are 1,000 held-out
    predictions, and then the classifier is fitted on all of it. From 10,000 samples on, one tenth
    is held out for good.

    Parameters
    ----------
    estimator : classifier
        With ``decision_function`` or ``predict_proba``; a pipeline too.
    random_state : int or RandomState, optional
        Fixes the folds.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    temperature_ : float
        What its scores are divided by.
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import CalibratedClassifier, LinearClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> svm = CalibratedClassifier(LinearClassifier("hinge", alpha=1.0)).fit(X, y)
    >>> svm.predict_proba(X[:2]).shape
    (2, 10)
    """

    def __init__(self, estimator: BaseEstimator, *, random_state: Seed = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Rows, y: ArrayLike, groups: Array | None = None) -> Self:
        """Fit on samples and labels (n_samples,). `groups` are never split by a fold."""
        (X,) = indexable(X if hasattr(X, "__len__") else np.asarray(X))
        y = check_labels(y, X.shape[0] if hasattr(X, "shape") else len(X))
        model, held_out, large = clone(self.estimator), [], len(y) >= _LARGE
        n_classes, fitted = len(np.unique(y)), model
        splittable = 1 < n_classes < len(y)
        seed = draw_seed(self.random_state)
        for train, test in stratified(y, groups, 10 if large else 5, seed) if splittable else []:
            if len(np.unique(y[train])) < 2:
                continue
            fitted = clone(model).fit(_safe_indexing(X, train), y[train])
            # The scale of the scores follows alpha, so all fits must have the same.
            ours, theirs = (m[-1] if isinstance(m, Pipeline) else m for m in (model, fitted))
            if getattr(ours, "alpha", None) == "auto":
                ours.set_params(alpha=theirs.alpha_)
            known = np.isin(y[test], fitted.classes_)
            scores = _logits(fitted, _safe_indexing(X, test))[known]
            held_out.append((scores, np.searchsorted(fitted.classes_, y[test][known])))
            if sum(len(labels) for _, labels in held_out) >= _ENOUGH:
                break
        complete = large and fitted is not model and len(fitted.classes_) == n_classes
        self.estimator_: BaseEstimator = fitted if complete else model.fit(X, y)
        self.classes_, self.temperature_ = self.estimator_.classes_, fit_temperature(held_out)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def predict_proba(self, X: Rows) -> Array:
        """Return calibrated probabilities of shape (n_samples, n_classes)."""
        check_is_fitted(self)
        return softmax(_logits(self.estimator_, X) / self.temperature_, axis=1)

    def predict(self, X: Rows) -> Array:
        """Return the likeliest label, of shape (n_samples,)."""
        check_is_fitted(self)
        return self.classes_[_logits(self.estimator_, X).argmax(axis=1)]
