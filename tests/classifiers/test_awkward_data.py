"""The linear classifier's automatic choices, on data that once misled them."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score

from skvision import LinearClassifier

X, y = load_digits(return_X_y=True)
X = X / 16


@pytest.mark.parametrize(
    ("loss", "scale", "form", "count"),
    [
        ("log_loss", 1e5, np.float32, 150),
        ("log_loss", 1e4, np.float32, 50),  # fewer samples than features
        ("log_loss", 1e2, sparse.csr_array, 150),
        ("squared_hinge", 1e4, np.float32, 150),
        ("squared_hinge", 30, np.float32, 50),
        ("hinge", 1e4, np.float64, 100),
    ],
)
def test_huge_columns_of_noise_cost_little(loss, scale, form, count):
    noise = np.random.default_rng(0).normal(size=(len(X), 2)) * [scale, scale / 7]
    model, scores = LinearClassifier(loss, "auto", random_state=0), []
    for data in np.c_[X, noise / scale / 4], np.c_[X, noise]:
        data = form(data)
        scores.append(model.fit(data[:count], y[:count]).score(data[1000:], y[1000:]))
    assert scores[1] > scores[0] - 0.2 * (count < 100) - 0.06


def test_one_small_column_among_huge_ones_is_found():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(400, 4)) * [1e-2, 1e3, 1e3, 1e2]
    model = LinearClassifier(alpha="auto", random_state=0).fit(data[:200], data[:200, 0] > 0)
    assert model.score(data[200:], data[200:, 0] > 0) > 0.9


def test_a_column_past_all_precision_is_named():
    with pytest.warns(UserWarning, match="Column 64 .* StandardScaler"):
        LinearClassifier(tol=0.1).fit(np.c_[X[:100], np.arange(100) * 1e9], y[:100])


@pytest.mark.parametrize(
    ("loss", "counts"),
    [
        ("log_loss", (100, 1)),
        ("log_loss", (80, 30, 1)),
        ("hinge", (100, 2)),
        ("squared_hinge", (100, 1)),
    ],
)
def test_removing_the_prior_of_a_tiny_class_does_no_harm(loss, counts):
    rows = [np.flatnonzero(y == digit) for digit in range(len(counts))]
    train = np.concatenate([found[:count] for found, count in zip(rows, counts, strict=True)])
    test = np.concatenate([found[-60:] for found in rows])
    kept, removed = (
        LinearClassifier(loss, "auto", remove_prior=remove, random_state=0)
        .fit(X[train], y[train])
        .predict(X[test])
        for remove in (False, True)
    )
    assert (
        balanced_accuracy_score(y[test], removed) >= balanced_accuracy_score(y[test], kept) - 0.02
    )
    assert (removed[:60] == 0).mean() > 0.9
