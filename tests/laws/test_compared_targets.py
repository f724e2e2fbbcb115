"""The first, third and fourth law, for comparisons on several labels or on a number."""

import tempfile

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

import skvision as sv
from skvision._runtime.groups import groups_argument
from tests.laws.options import pick, seeds, some_surroundings
from tests.laws.test_laws import Counted, state_of_the_process

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KINDS = pytest.mark.parametrize("kind", ["labels", "number"])


def some_problem(rng, kind):
    """Images whose bright columns tell their labels, one of which may be rare."""
    labels = (rng.random((48, 3)) < [0.5, 0.4, pick(rng, 0.3, 0.08)]).astype(int)
    X = (rng.integers(180, size=(48, 9, 9)) + 60 * labels.repeat(3, axis=1)[:, None]).astype("u1")
    y = labels if kind == "labels" else labels @ [1, 2, 4] + rng.normal(size=48)
    names = ["pixels-softmax", "polar", *["pixels-svm", "mlp"] * (kind == "labels")]
    return X, y, pick(rng, None, np.arange(48) // 2), sv.make_recipe(pick(rng, *names), target=kind)


@KINDS
@seeds(1, 3)
def test_data_model_and_seed_alone_decide_a_score(kind, seed, tmp_path, monkeypatch):
    rng = np.random.default_rng([8, seed])
    X, y, groups, model = some_problem(rng, kind)
    plain = sv.compare({"m": model}, X, y, 3, groups, n_jobs=1)
    further = {"labels": ("f1_samples", "roc_auc"), "number": ("r2", "neg_max_error")}[kind]
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with some_surroundings(rng, tmp_path):
        before = state_of_the_process(scratch)
        varied = sv.compare(
            {"other": clone(model).set_params(features__size=4), "m": model},
            X,
            y,
            3,
            groups,
            n_jobs=1,
            scoring=pick(rng, None, *further),
            train_sizes=pick(rng, None, [0.5]),
            time_limit=pick(rng, None, 1e5),
            memory=pick(rng, None, tmp_path / "cache"),
        )
        assert state_of_the_process(scratch) == before
    folds = [(np.flatnonzero(plain.folds != k), np.flatnonzero(plain.folds == k)) for k in range(3)]
    argument = groups is not None and groups_argument(model)
    expected = cross_val_predict(
        model, X, y, cv=folds, params={argument: groups} if argument else {}
    )
    np.testing.assert_allclose(plain["m"].predictions, expected, atol=1e-5)
    np.testing.assert_array_equal(varied["m"].predictions, plain["m"].predictions)
    assert varied["m"].scores[plain.metric] == plain["m"].scores[plain.metric]


FAULTS = {
    "a missing value": lambda X, y: {"y": np.where(y == y.max(), np.nan, y)},
    "a score of classes": lambda X, y: {"scoring": "balanced_accuracy"},
    "a positive class": lambda X, y: {"positive": 1},
    "a test set of the other kind": lambda X, y: {"test": (X, y[:, 0] if y.ndim > 1 else X[:, 0])},
    "nothing to learn": lambda X, y: {"y": 0 * y},
}


@KINDS
@pytest.mark.parametrize("fault", FAULTS)
def test_what_can_be_refused_is_refused_before_the_first_fit(kind, fault):
    X, y, groups, model = some_problem(np.random.default_rng(len(fault)), kind)
    given = {"X": X, "y": y, "groups": groups, "target": kind} | FAULTS[fault](X, y)
    Counted.fits = 0
    with pytest.raises(ValueError, match="missing|score|positive|test labels|two classes"):
        sv.compare({"m": model.set_params(features=Counted(4))}, n_jobs=1, **given)
    assert Counted.fits == 0
