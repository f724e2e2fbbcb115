"""How long models will take: guessed from the table of recipes, and corrected as folds finish."""

import math
from contextlib import suppress

from sklearn.base import BaseEstimator

from skvision._runtime.messages import collected_messages
from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import package_of, steps_of
from skvision._runtime.types import Rows
from skvision.classifiers import samples_seen
from skvision.experiment._rung import FOLDS_BEFORE_STOPPING, Rung
from skvision.images import READ_ERRORS, as_images, typical_size
from skvision.recipes import HAND_MADE, TRAINED_HERE, cost_of, kind_of

# The costs in the table of recipes are for five folds that train on 240 photos each.
_FOLDS, _TRAINED_ON = 5, 240
# The area to which these kinds of recipe shrink a photo. Smaller images take less time.
_MOST_PIXELS = {HAND_MADE: 90_000, TRAINED_HERE: 64 * 64}
_LEAST_SHARE = 0.06  # of a photo's time, however small the image
_IN_THE_NETWORK = 0.8  # the share of a recipe's time that its frozen network takes
_TRUST = 30  # the table counts as much as so many seconds of measurements


def growth(model: BaseEstimator, before: int, after: int) -> float:
    """How many times longer a fit takes on `after` images than on `before`."""
    steps = steps_of(model)
    if any(package_of(type(step)) != "skvision" for step in steps):
        return (after / before) ** 2  # as a kernel machine's does, which cannot be interrupted
    # A network makes fewer passes over more images, so its time grows much more slowly.
    return samples_seen(steps, after) / samples_seen(steps, before)


def _typical_area(X: Rows) -> float:
    with collected_messages(hold=True), suppress(TypeError, *READ_ERRORS):
        return math.prod(typical_size(as_images(X).survey()))
    return math.inf  # only the user's own model can read them


class Forecast:
    """The time that the models still need on one rung."""

    def __init__(self, rung: Rung) -> None:
        self._rung = rung
        self._area = _typical_area(rung.design.data.X)

    def _guess(self, name: str, recipe: str) -> tuple[float, float]:
        """The seconds of one core for a model's frozen network, and for each of its folds."""
        rung = self._rung
        model, n_train = rung.runner.work.models[name], len(rung.splits[0][0])
        kind, seconds = kind_of(model), cost_of(recipe)
        if kind in _MOST_PIXELS:
            seconds *= min(max(self._area / _MOST_PIXELS[kind], _LEAST_SHARE), 1)
        steps = steps_of(model)
        seconds *= samples_seen(steps, n_train) / samples_seen(steps, _TRAINED_ON)
        once = _IN_THE_NETWORK * seconds if rung.runner.has_network(name) else 0
        return once, (seconds - once) / _FOLDS

    def seconds(self, recipes: dict[str, str]) -> dict[str, tuple[float, float]]:
        """The least and the most seconds left for each waiting model among `recipes`."""
        rung, runner, cores = self._rung, self._rung.runner, Team(None).size
        names = list(recipes)
        guesses = {name: self._guess(name, recipes[name]) for name in names}
        taken = {it: [fold.core_seconds for fold in runner.folds(it, rung.splits)] for it in names}
        networks = sum(guesses[name][0] for name in names if runner.is_prepared(name))
        guessed = networks + sum(guesses[name][1] * len(taken[name]) for name in names)
        # A network whose outputs were in the cache says nothing about this machine.
        measured = max(networks, cores * runner.network_seconds) + sum(map(sum, taken.values()))
        pace = (measured + _TRUST) / (guessed + _TRUST)
        curves = 1 + sum(rung.curve_sizes) / len(rung.splits[0][0])
        left = {}
        for name in rung.waiting(names):
            (once, each), done = guesses[name], len(taken[name])
            once = 0 if done or runner.is_prepared(name) else pace * once
            each = sum(taken[name]) / done if done else pace * each
            most = rung.n_splits * curves - done
            may_stop = rung.may_stop(name) and done < FOLDS_BEFORE_STOPPING
            least = FOLDS_BEFORE_STOPPING - done if may_stop else most
            left[name] = (once + least * each) / cores, (once + most * each) / cores
        return left
