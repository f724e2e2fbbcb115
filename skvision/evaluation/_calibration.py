"""Confidences that mean what they say."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.pipelines import steps_of
from skvision._runtime.types import Array, Rows, Seed
from skvision._runtime.validation import draw_seed
from skvision.classifiers import LinearClassifier, check_labels, fit_temperature
from skvision.evaluation._leaks import checked_groups
from skvision.evaluation._scoring import class_scores
from skvision.evaluation._splits import stratified

_ENOUGH = 1000  # held-out predictions for one number
_LARGE = 10_000  # from so many samples on, a tenth is not worth a second fit
_MOST_UNSEEN = 0.12  # but large groups can make a "tenth" much more than that


def _logits(model: BaseEstimator, X: Rows) -> Array:
    scores = class_scores(model, X)
    if scores is None:
        raise ValueError("estimator must have decision_function or predict_proba.")
    return scores if hasattr(model, "decision_function") else np.log(scores + 1e-12)


def _keep_alpha(model: BaseEstimator, fitted: BaseEstimator) -> None:
    """Give a model the alpha that its copy chose. The scale of the scores follows alpha."""
    last = steps_of(model)[-1]
    if isinstance(last, LinearClassifier) and last.alpha == "auto":
        last.set_params(alpha=steps_of(fitted)[-1].alpha_)


class CalibratedClassifier(MetaEstimatorMixin, ClassifierMixin, StoredEstimator):
    """Divide a classifier's scores by a temperature that is fitted on held-out samples.

    The predictions stay the same, and their probabilities come to match how often they are right
    (Guo and others, 2017). Fifths of the data are held out in turn until there are 1,000 held-out
    predictions, and then the classifier is fitted on all of it. From 10,000 samples on, one tenth
    is held out for good, unless large groups make that part larger.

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

    def fit(self, X: Rows, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit on samples and labels (n_samples,). `groups` are never split by a fold."""
        (X,) = indexable(X if hasattr(X, "__len__") else np.asarray(X))
        y = check_labels(y, X.shape[0] if hasattr(X, "shape") else len(X))
        model, fitted, unseen = clone(self.estimator), None, 1.0
        n_classes, large = len(np.unique(y)), len(y) >= _LARGE
        groups, seed = checked_groups(groups, y), draw_seed(self.random_state)
        splittable = 1 < n_classes < len(y)
        held_out, count = [], 0
        for train, test in stratified(y, groups, 10 if large else 5, seed) if splittable else []:
            known = test[np.isin(y[test], y[train])]
            if len(np.unique(y[train])) < 2 or not len(known):
                continue
            fitted = clone(model).fit(_safe_indexing(X, train), y[train])
            unseen = len(test) / len(y)
            _keep_alpha(model, fitted)
            scores = _logits(fitted, _safe_indexing(X, known))
            held_out.append((scores, np.searchsorted(fitted.classes_, y[known])))
            count += len(known)
            if count >= _ENOUGH:
                break
        if not held_out and n_classes > 1:
            warnings.warn(
                "The confidences are not calibrated: no class has samples in two different "
                "groups, to train on one and test on the other.",
                stacklevel=2,
            )
        saw_nearly_all = large and unseen <= _MOST_UNSEEN
        if fitted is None or not saw_nearly_all or len(fitted.classes_) < n_classes:
            fitted = model.fit(X, y)
        self.estimator_: BaseEstimator = fitted
        self.classes_, self.temperature_ = fitted.classes_, fit_temperature(held_out)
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
