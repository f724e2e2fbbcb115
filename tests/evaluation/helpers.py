import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import KFold

from skvision import Comparison
from skvision.evaluation import FoldResult, Layout, Scorers, rank_models, training_set


class Column(ClassifierMixin, BaseEstimator):
    """Its predictions stand in a column of X."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, self.column].astype(int)


def fold_results(right, n_folds=5):
    """A layout of two classes, and the folds of models that are right where `right` says so."""
    count = len(next(iter(right.values())))
    y = np.arange(count) % 2
    data, splits = training_set(np.zeros((count, 1)), y, None), list(KFold(n_folds).split(y))
    layout = Layout(data, data, splits, None, None, False, np.full(count, -1), [])
    folds = {}
    for name, hits in right.items():
        X = np.where(hits, y, 1 - y)[:, None]
        model = Column().fit(X, y)
        scored = [
            Scorers().of_fold(model, X[rows], y[rows], model.predict(X[rows]), False)
            for _, rows in splits
        ]
        folds[name] = [FoldResult(it, 1.0, 0.1, 2e3, 1, {}, None) for it in scored]
    return layout, folds


def hits(share, seed):
    return np.random.default_rng(seed).random(300) < share


def ranked(layout, folds):
    ranking = rank_models(layout, folds, {name: {} for name in folds}, Scorers(), 0)
    return Comparison(**vars(ranking))
