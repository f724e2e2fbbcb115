"""How often `compare` calls a gap real: python benchmarks/verdicts.py [TRIALS].

The models are simulated, so the truth is known. Each is right on each of 200 images by chance.
"""

import sys

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from skvision import compare


class Scripted(ClassifierMixin, BaseEstimator):
    """Reads its answers from a column of X."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, self.column]


def share_of_real_gaps(accuracies, on_folds, trials):
    rng, y = np.random.default_rng(0), np.arange(200)[:, None] % 2
    models = {str(column): Scripted(column) for column in range(len(accuracies))}
    real = 0
    for _ in range(trials):
        X = np.where(rng.random((200, len(models))) < accuracies, y, 1 - y)
        result = compare(models, X, y[:, 0], test=None if on_folds else (X, y[:, 0]), n_jobs=1)
        real += any(model.p_value < 0.05 for model in result.values())
    return real / trials


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    cases = {f"{count} equal models": [0.8] * count for count in (2, 3, 5, 10)}
    for title, accuracies in (cases | {"90% against 75%": [0.9, 0.75]}).items():
        test, folds = (share_of_real_gaps(accuracies, flag, trials) for flag in (False, True))
        print(f"{title}: {test:.1%} on a test set, {folds:.1%} on five folds", flush=True)
