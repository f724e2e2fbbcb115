"""All of `train`: choosing a recipe or its settings, and fitting and calibrating it."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skvision._runtime.cache.store import caching
from skvision._runtime.messages import warn
from skvision._runtime.types import Array
from skvision.checking import NEAR_SEARCH_LIMIT
from skvision.evaluation import Labelled, NoFolds, Positive
from skvision.experiment import Duplicates, Experiment, Grid, with_settings
from skvision.report import Comparison
from skvision.selection._auto_model import AutoModel
from skvision.selection._search import fit_winner


def _expected(comparison: Comparison, data: Labelled) -> dict[str, float]:
    """The best model's scores on new images from the same source, without any threshold."""
    best = comparison[comparison.best]
    if data.target.kind != "class":
        return best.scores
    # A sample favours the rare classes, so the recalls are weighted by the true shares.
    labels, counts = np.unique(data.y, return_counts=True)
    recalls = np.array([best.per_class[label].recall for label in labels.tolist()])
    known = ~np.isnan(recalls)
    accuracy = float(np.average(recalls[known], weights=counts[known]))
    return {"accuracy": accuracy, "balanced_accuracy": best.balanced_accuracy}


class Trained(NamedTuple):
    """A model that is ready to be saved, and how it came about."""

    model: BaseEstimator
    name: str
    n_images: int  # the number of images that it was fitted on
    comparison: Comparison | None  # in which it ranks first
    expected: dict[str, float]  # empty without a comparison
    search: list[tuple[dict[str, object], float]]  # the points of a grid, the best first
    leaked: Array | None  # for each test image, whether the training set holds a duplicate


def check_training(recipe: Pipeline, name: str, grid: Grid, time_limit: float | None) -> None:
    """Raise for options that do not go together, before any image is read."""
    is_auto = isinstance(recipe[-1], AutoModel)
    if is_auto and grid:
        raise ValueError("--grid searches one recipe's parameters. Name the recipe with --model.")
    if time_limit and not is_auto:
        raise ValueError(f"--time-limit is for the choice among recipes, but --model is {name}.")


@caching()
def train(
    recipe: Pipeline,
    name: str,
    data: Labelled,
    test: Labelled | None = None,
    *,
    grid: Grid | None = None,
    positive: Positive = None,
    recall: float | None = None,
    duplicates: tuple[Duplicates, int | None] | None = None,
    seed: int = 0,
    start: float | None = None,
    time_limit: float | None = None,
    verbose: int = 0,
) -> Trained:
    """Fit a recipe for use. `test` is only searched for leaks, in the same pass as `data`.

    `duplicates` is what to do about duplicate images, and the limit of the search for them.
    `start` is when the time limit began.
    """
    comparison: Comparison | None
    if isinstance(auto := recipe[-1], AutoModel):
        auto.set_params(time_limit=time_limit or auto.time_limit)
        if duplicates:
            auto.set_params(duplicates=duplicates[0], duplicates_limit=duplicates[1])
        if positive is not None or recall is not None:
            auto.set_params(positive=positive, recall=recall)
        experiment, search = auto._fit(data, test, start, verbose), []
        model, name, count, comparison = auto, auto.recipe_, auto.n_samples_fit_, auto.comparison_
    else:
        experiment = Experiment(
            data,
            test,
            seed=seed,
            positive=positive,
            recall=recall,
            trains_winner=True,
            verbose=verbose,
        )
        experiment.add(name, recipe, grid or None)
        with experiment.monitored():
            try:
                experiment.prepare(
                    5, *(duplicates or ("group", NEAR_SEARCH_LIMIT)), stops_early=True
                )
                experiment.run()
                comparison = experiment.result().anonymized()
            except NoFolds as error:
                warn(f"{name} is trained, but gets no score. {error}")
                comparison = None
            search = experiment.tune(name) if grid else []
            chosen = with_settings(recipe, search[0][0]) if grid else recipe
            model, count = fit_winner(experiment, name, chosen)
    leaked = experiment.leaked() if test else None
    expected = {} if comparison is None else _expected(comparison, data)
    return Trained(model, name, count, comparison, expected, search, leaked)
