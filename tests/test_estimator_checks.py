"""scikit-learn's contract, in full, for every estimator."""

from contextlib import suppress
from unittest import SkipTest

import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import skvision as sv
from skvision.classifiers import ScaledRidgeCV
from skvision.inference import CalibratedModel, CalibratedRegressor
from skvision.selection import AutoModel

pytestmark = pytest.mark.filterwarnings("ignore")

ONE = {"n_jobs": 1}
ESTIMATORS = [
    sv.RawPixels(**ONE),
    sv.PolarCoordinates(),
    sv.PolarWarp(**ONE),
    sv.PolarWarp(invariant=True, **ONE),
    sv.BagOfVisualWords(n_words=5, **ONE),
    sv.BagOfVisualWords(sv.Patches(), 5, assignment="triangle", **ONE),
    sv.VLAD(n_words=3, **ONE),
    sv.FisherVector(n_words=3, **ONE),
    sv.RegionClassifier(alpha=0.01, max_iter=5, statistics=True, **ONE),
    sv.LinearClassifier(**ONE),
    sv.LinearClassifier("squared_hinge", alpha=0.1, **ONE),
    sv.LinearClassifier("hinge", alpha=0.1, **ONE),
    # Some checks ask for 1,000 epochs, so each is a single step.
    sv.LinearClassifier(solver="sgd", max_iter=10, batch_size=None, **ONE),
    sv.MLPClassifier(
        16, max_iter=10, learning_rate=0.05, batch_size=None, micro_batch_size=None, **ONE
    ),
    sv.CNNClassifier(width=4, max_iter=8, micro_batch_size=None, **ONE),
    sv.CalibratedClassifier(sv.LinearClassifier(alpha=0.1, **ONE), max_folds=2),
    sv.AutoClassifier(**ONE),
    CalibratedRegressor(Ridge(), max_folds=2),
    sv.AutoRegressor(**ONE),
    ScaledRidgeCV(),
]


def excused(estimator):
    """What scikit-learn excuses for its own stochastic solvers."""
    stochastic = isinstance(estimator, sv.MLPClassifier | sv.CNNClassifier | sv.FineTunedClassifier)
    if not stochastic and getattr(estimator, "solver", None) != "sgd":
        return {}
    reason = "repeating a sample changes the mini-batches"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


SLOW_KINDS = sv.CNNClassifier, AutoModel, sv.RegionClassifier, CalibratedModel
SLOW = [it for it in ESTIMATORS if isinstance(it, SLOW_KINDS) or "hinge" in getattr(it, "loss", "")]
QUICK = [it for it in ESTIMATORS if it not in SLOW]


@parametrize_with_checks(QUICK, expected_failed_checks=excused)
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(SLOW, expected_failed_checks=excused)
def test_contract_of_those_that_fit_slowly(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_contract_of_pretrained_features(resnet_folder, short_resnet):
    model = sv.PretrainedFeatures(weights=resnet_folder, **ONE)
    for estimator, check in estimator_checks_generator(model):
        check(estimator)


@pytest.mark.slow
def test_contract_of_the_fine_tuned_network(resnet_folder, short_resnet):
    model = sv.FineTunedClassifier(
        size=8, weights=resnet_folder, max_iter=3, batch_size=64, micro_batch_size=None, **ONE
    )
    checks = list(
        estimator_checks_generator(model, expected_failed_checks=excused(model), mark="skip")
    )
    assert len(checks) >= 45
    for estimator, check in checks:
        with suppress(SkipTest):
            check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)
def test_the_full_set_of_checks_is_generated(estimator):
    assert len(list(estimator_checks_generator(estimator))) >= 45
