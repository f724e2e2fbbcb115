"""Acting on the flags that several commands share."""

import time
from argparse import Namespace

from sklearn.base import BaseEstimator

from skvision._runtime.files import check_writable
from skvision._runtime.pipelines import estimators_in, inherits_parameter
from skvision._runtime.threads import check_n_jobs
from skvision.datasets import NEAR_SEARCH_LIMIT
from skvision.evaluation import Duplicates
from skvision.nn import backend_for
from skvision.persistence import load
from skvision.recipes import make_recipe, set_everywhere


def check_outputs(options: Namespace, *paths: str | None) -> None:
    """Fail now, not after the work."""
    check_n_jobs(options.jobs)
    for path in filter(None, paths):
        check_writable(path)


def duplicates_of(options: Namespace) -> tuple[Duplicates, int | None]:
    """What to do about copies, and the search's limit, which giving the flag lifts."""
    return (options.duplicates, None) if options.duplicates else ("group", NEAR_SEARCH_LIMIT)


def time_left(options: Namespace, limit: float) -> float:
    """What remains of a time limit, which began with the command."""
    return max(limit - (time.time() - options.started), 0.001)


def recipe_named(name: str, options: Namespace) -> BaseEstimator:
    """A recipe with the seed and the device of the flags."""
    if not getattr(options, "scheduler", None):  # on a cluster, the workers have the cards
        backend_for(options.device)
    return set_everywhere(make_recipe(name, random_state=options.seed), "device", options.device)


def load_model(options: Namespace) -> BaseEstimator:
    """The model in FILE, on the device of the flags."""
    backend_for(options.device)
    model = load(options.file)
    for estimator in estimators_in(model):
        if inherits_parameter(estimator, "device"):
            estimator.device = options.device
    return model
