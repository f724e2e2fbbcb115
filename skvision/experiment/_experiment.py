"""One comparison, from scanning the images to ranking the models."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.model_selection import ParameterGrid

from skvision._runtime.cache.store import cache_for, is_fitted_once
from skvision._runtime.clock import OutOfTime, deadline
from skvision._runtime.fitting import check_parameters
from skvision._runtime.messages import Message, collected_messages, send, warn
from skvision._runtime.parallel.threads import check_n_jobs, configured_backend
from skvision._runtime.pipelines import contents, is_estimator, steps_of
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_integer, check_number
from skvision.evaluation import (
    Curve,
    Folds,
    Labelled,
    ModelResult,
    Positive,
    Scorers,
    Scoring,
    Tested,
    given_splits,
    is_count,
    positive_classes,
    rank_key,
)
from skvision.experiment import _scan
from skvision.experiment._design import Design
from skvision.experiment._folds import Finished, Grid, Settings, Work, candidates, search
from skvision.experiment._ladder import SAFETY, Ladder, fit_on_largest_sample, last_fit_seconds
from skvision.experiment._monitor import Monitor, table_so_far
from skvision.experiment._patients import with_patient_groups
from skvision.experiment._rung import Rung, RungBuilder, SplitOptions
from skvision.experiment._shrinking import warn_of_shrinking
from skvision.inference import calibration_folds, check_positives, check_recall
from skvision.recipes import HAND_MADE, PRETRAINED, full_name, kind_of, priority_of, recipe_of
from skvision.report import Comparison

T = TypeVar("T")

# Shares of a time limit.
_FOR_STATISTICS = 0.03
_FOR_THE_LAST_FIT = 0.1, 0.4  # at least and at most


class Experiment:
    """`add` models, `prepare` the splits, `run`, and take the `result`.

    Models may also be added after a run, and then run on the same splits. It works in the cache of
    the `caching` block around it, and shows its progress within a `monitored` block.
    """

    def __init__(
        self,
        data: Labelled,
        test: Labelled | None = None,
        *,
        scoring: Scoring = None,
        positive: Positive = None,
        recall: float | None = None,
        seed: int = 0,
        start: float | None = None,
        time_limit: float | None = None,
        trains_winner: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        """With `trains_winner`, the limit must also leave time to fit a model on all of `data`."""
        check_number("time_limit", time_limit, "(0, inf]", also=(None,))
        check_n_jobs(n_jobs)
        check_recall(recall, positive)
        data, test = with_patient_groups(data, test)
        self.positive, self.recall, self.seed = positive, recall, seed
        self._test, self._trains_winner = test, trains_winner
        self._start, self._limit = start or time.time(), time_limit or math.inf
        self._n_jobs, self._verbose = n_jobs, verbose
        target, self._positives = data.target, list[Array]()
        caught = None
        if positive is not None:
            if target.kind == "number" or (target.kind == "labels" and not trains_winner):
                raise ValueError(
                    f"positive (--positive) has no meaning for this comparison: its target is "
                    f"{target.kind!r}, and not 'class'. Leave it out."
                )
            classes = target.classes(data.y)
            labels = classes[positive_classes(positive, classes, target.kind == "labels")]
            self._positives = target.positives(data.y, labels) if recall else []
            # Several labels are always scored one by one.
            caught = labels if target.kind == "class" else None
        scorers = Scorers(scoring, caught, None if caught is None else recall, target)
        self._work = Work(data, test or data, scorers, seed, cache_for())
        scorers.adapt(data.y, self._work.test.y)
        self._refused: dict[str, BaseException] = {}
        self._recipes: dict[str, str] = {}
        self._substitutes: dict[str, str] = {}
        self._design: Design | None = None  # of all images, once they have been read
        self._is_prepared = False
        self._monitor = Monitor(
            "train" if trains_winner else "compare",
            verbose,
            self._start + self._limit,
            self._planned,
            self._seconds_after,
        )

    @contextmanager
    def monitored(self) -> Iterator[None]:
        """Show the progress of the calls inside. Ctrl-C gets the table so far as a note."""
        try:
            with self._monitor.shown():
                yield
        except KeyboardInterrupt as interruption:
            rung = self._rung if self._is_prepared else None
            if rung and (table := table_so_far(rung)):
                sample = "" if rung.is_whole else f", on a sample of about {rung.size:,} images"
                interruption.add_note(f"The scores so far{sample}:\n{table}")
                if waiting := rung.waiting(self._planned()):
                    interruption.add_note(f"Not finished: {first_few(waiting, len(waiting))}.")
            roots = [folder.root for folder in self._work.cache.folders if folder.is_lasting]
            if roots and os.access(roots[0], os.W_OK) and (not rung or rung.runner.has_kept_all):
                interruption.add_note("Finished work is cached, so the same command resumes.")
            raise

    def add(
        self,
        name: str,
        model: BaseEstimator,
        grid: Grid | list[Grid] | None = None,
        *,
        recipe: str = "",
        instead_of: str | None = None,
        is_default: bool = False,
    ) -> None:
        """Enter a model, and a grid to search within each of its training sets.

        It has the priority of its `recipe`, or of the recipe of its name. With `instead_of`, it
        runs only if that model lacks time. A slow recipe that `is_default`, as the user named no
        models, is stopped early if it is clearly behind.
        """
        work = self._work
        work.models[name], self._recipes[name] = model, recipe or name
        if is_default and recipe_of(recipe or name).may_stop:
            work.stoppable.add(name)
        if instead_of is not None:
            self._substitutes[name] = instead_of
        if grid is not None:
            work.grids[name] = [
                {full_name(model, key): values for key, values in part.items()}
                for part in ParameterGrid(grid).param_grid
            ]
        try:
            _check_kind(model, work.data.target.kind)
            if not configured_backend():  # a cluster may have a GPU that this process lacks
                for candidate in candidates(work, name):
                    check_parameters(candidate)
        except (ValueError, ImportError, RuntimeError) as error:
            self._refused[name] = error

    def _check_scores_of(self, name: str) -> None:
        """Calibrate a model that lacks the probabilities for a score, or else refuse it."""
        work, splits, y_test = self._work, self._rung.splits, self._rung.design.tested.y
        for last in (steps_of(clone(it, safe=False))[-1] for it in candidates(work, name)):
            if not (scores := work.scorers.lacking(last, work.data.y)):
                continue
            if hasattr(last, "decision_function"):
                work.calibrated.add(name)
            elif any(map(is_estimator, contents(last))) or hasattr(last, "estimators"):
                continue  # a wrapper may gain its methods only when it is fitted
            elif Tested.of(splits, work.data.y, y_test, work.data.target).lacks_classes:
                warn(f"{scores[0]} cannot be computed on these test images for {name}.")
            else:
                self._refused[name] = ValueError(
                    f"The score {scores[0]!r} needs class scores, but this model gives only labels."
                )

    def prepare(
        self,
        cv: "Folds | None",
        duplicates: _scan.Duplicates,
        limit: int | None,
        train_sizes: Sequence[float] | None = None,
        most: int | None = None,
        stops_early: bool = False,
    ) -> None:
        """Scan the images, and split at most `most` of them. Without `cv`, the test set is scored.

        `stops_early` takes only as many folds as a calibration would, so that they share fits.
        """
        _scan.check_duplicates(duplicates, limit)
        n_folds = None
        if cv is not None and is_count(cv):
            check_integer("cv (unless a splitter)", cv, 2)
            n_folds = cast(int, cv)
        self._raise_if_all_are_refused()
        data, test = self._work.data, self._test
        given = None if cv is None or n_folds else given_splits(cv, *data[:3])
        parts = [data] if test is None else [data, test]
        _scan.refuse_hidden_groups(parts, given)
        if duplicates != "ignore":
            _scan.refuse_long_search(parts, self._work.models.values(), limit)
        options = SplitOptions(
            test,
            n_folds,
            given,
            duplicates,
            self.recall,
            self._positives,
            self._trains_winner,
            stops_early,
            train_sizes,
        )
        self._builder = RungBuilder(
            self._work, options, self._n_jobs, self._verbose, self._monitor.update
        )
        may_stop = cv is not None and n_folds != 2 and train_sizes is None
        self._monitor.say(self._plan(may_stop))
        top = min(len(data.y), most or len(data.y))
        self._ladder = Ladder(
            self._builder, top, self._limit, self._end_of_comparison, self._substitutes
        )
        rung, self._is_prepared = self._rung, True
        self._refused = rung.refused | self._refused
        self._raise_if_all_are_refused()
        for message in rung.messages if rung.is_whole else ():
            send(message)
        if self.recall is not None:
            folds = calibration_folds(rung.design.data, self.seed)
            check_positives(rung.design.data, self.positive, self.recall, folds)
        _scan.warn_of_size_leak(data)

    def _in_order(self) -> list[str]:
        """The models that were not refused, in the order in which they run."""
        models = self._work.models
        names = [name for name in models if name not in self._refused]
        names.sort(key=lambda name: priority_of(self._recipes[name]))
        if self._limit < math.inf:
            return names
        # One model of each of these kinds gives an early answer to which features suit the images.
        kinds = {name: kind_of(models[name]) for name in names if name not in self._work.stoppable}
        firsts = [[it for it in kinds if kinds[it] == kind][:1] for kind in (PRETRAINED, HAND_MADE)]
        return list(dict.fromkeys([*firsts[0], *firsts[1], *names]))

    def _planned(self) -> dict[str, str]:
        """The recipe of each model that is to run. A substitute counts once it has a score."""
        spare = set(self._substitutes)
        spare -= set(self._rung.finished(spare) if self._is_prepared else ())
        return {name: self._recipes[name] for name in self._in_order() if name not in spare}

    def _plan(self, may_stop: bool) -> str:
        names = list(self._planned())
        within = ", as far as the time limit allows" * (self._limit < math.inf)
        text = f"{len(self._work.data.y):,} images. Plan: {', '.join(names)}{within}."
        if may_stop and (slow := [name for name in names if name in self._work.stoppable]):
            text += f" If clearly behind after two folds, {' and '.join(slow)} will be stopped."
        return text

    def _seconds_after(self, rung: Rung) -> float:
        """The time that follows the comparison on a rung; infinite if a larger one may follow."""
        if not self._ladder.is_last(rung):
            return math.inf
        if not self._trains_winner:
            return 0
        if leader := self.leader(rung=rung):
            return last_fit_seconds(rung, leader, len(self._work.data.y))
        return time.time() - self._start  # no model has finished, so this is a guess

    @property
    def _rung(self) -> Rung:
        return self._ladder.rung

    def _raise_if_all_are_refused(self) -> None:
        if self._refused and len(self._refused) == len(self._work.models):
            raise next(iter(self._refused.values()))

    def _end_of_comparison(self, rung: Rung | None) -> float:
        """Time must remain for the statistics, and for the last fit of the model that leads."""
        if self._limit == math.inf:
            return math.inf
        reserve = _FOR_STATISTICS * self._limit
        if self._trains_winner:
            least, most = (share * self._limit for share in _FOR_THE_LAST_FIT)
            leader = rung and self.leader(rung=rung)
            needed = rung and leader and last_fit_seconds(rung, leader, len(self._work.data.y))
            reserve += min(max((needed or 0) / SAFETY, least), most)
        return self._start + self._limit - reserve

    def run(self, later: Collection[str] = ()) -> None:
        """Run the waiting models, but for the `later` ones, as far as the time limit allows."""
        for name in [name for name in self._work.models if name not in self._refused]:
            self._check_scores_of(name)
        self._raise_if_all_are_refused()
        for name, error in self._refused.items():
            warn(f"{name} could not be tried. {type(error).__name__}: {error}")
        names = [name for name in self._in_order() if name not in later]
        self._ladder.run(names)
        if self._trains_winner and not self._rung.finished(names):
            self._rung.run(self._rung.waiting(names)[:1])  # a late model is better than none
        self._design = self._rung.design if self._rung.is_whole else None

    def leader(self, among: Sequence[str] | None = None, rung: Rung | None = None) -> str | None:
        """The best of these models, or of all, that has finished."""
        rung = rung or self._rung
        names = self._work.models if among is None else among
        scores = {name: rung.score(name) for name in names}
        finished = [name for name, score in scores.items() if not math.isnan(score)]
        metric = self._work.scorers.metric
        return min(finished, key=lambda name: rank_key(metric, scores[name]), default=None)

    def _whole_design(self, with_test: bool) -> Design:
        """The design of all images. Only if they were not all compared are they read for it."""
        if self._design is not None:
            return self._design
        test_rows = np.arange(len(self._test.y)) if with_test and self._test else None
        with collected_messages(hold=True):
            return self._builder.design(np.arange(len(self._work.data.y)), test_rows)[0]

    @property
    def group_names(self) -> Array | None:
        """The groups as the user gave them, before any were joined by copies."""
        return self._work.data.groups

    def leaked(self) -> Array:
        """For each image of the test set, whether a copy or its group is among the training set."""
        return self._whole_design(with_test=True).leaked()

    def tune(self, name: str) -> list[tuple[Settings, float]]:
        """Score each point of a model's grid on all the training images, the best first."""
        return search(self._work, name, self._whole_design(with_test=False).data)

    def fit_winner(self, name: str, fit: Callable[[Labelled, Array], T]) -> tuple[T, int]:
        """Return ``fit(data, all_labels)`` on as many images as time allows, and their number.

        The groups of `data` include the copies.
        """
        y, end = self._work.data.y, self._start + self._limit

        def announced_fit(data: Labelled) -> T:
            seconds = (
                last_fit_seconds(self._rung, name, len(data.y)) if self._is_prepared else math.inf
            )
            self._monitor.begin(f"fitting {name} on {len(data.y):,} images", seconds)
            return fit(data, y)

        if self._limit == math.inf or self._has_time_for_all(name):
            model, count = announced_fit(self._whole_design(with_test=False).data), len(y)
        else:
            model, count = fit_on_largest_sample(
                name, announced_fit, self._builder, self._rung, end
            )
        self._warn_of_overrun()
        return model, count

    def _has_time_for_all(self, name: str) -> bool:
        """Whether all images were compared, and can be fitted nearly within the time limit."""
        steps, rung = steps_of(self._work.models[name]), self._rung
        # A calibration takes over the comparison's fits of such a model, so it has little to do.
        is_fitted = len(steps) == 1 and is_fitted_once(steps[0])
        end = time.time() + last_fit_seconds(rung, name, rung.size)
        return rung.is_whole and (is_fitted or end < self._start + 1.05 * self._limit)

    def _warn_of_overrun(self) -> None:
        if (taken := time.time() - self._start) > max(1.1 * self._limit, self._limit + 1):
            warn(
                f"This took {taken:,.0f} s, although {max(self._limit, 1):,.0f} s were allowed, "
                "because a step could not be interrupted."
            )

    def result(self) -> Comparison:
        """Rank the models that have finished, and list the others with their reasons."""
        work, rung = self._work, self._rung
        names = filter(self._ladder.is_needed, work.models)
        outcomes = {name: self._refused.get(name) or rung.outcomes(name) for name in names}
        folds = {name: it for name, it in outcomes.items() if isinstance(it, list)}
        errors = {name: it for name, it in outcomes.items() if isinstance(it, BaseException)}
        if not folds and any(isinstance(error, OutOfTime) for error in errors.values()):
            raise ValueError(
                f"No model finished within the time limit, even on {rung.size:,} images. Allow "
                "more time, or name a quicker model."
            )
        if not folds:
            raise next(iter(errors.values()))
        for message in rung.messages:
            send(message)
        _send_once_for_each_cause(folds)
        if self._ladder.is_cut_short:
            _warn_of_sample(rung)
        curves = {name: self._curve(name) for name in folds}
        # The statistics may take half of the overrun that passes without a warning.
        with deadline(self._start + max(1.05 * self._limit, self._limit + 0.5)):
            comparison = rung.comparison(folds, curves)
        shrunk = {name: it for name, found in folds.items() if (it := found[0].shrinkage)}
        warn_of_shrinking(comparison, shrunk)
        if self._ladder.is_cut_short or not rung.is_whole:
            comparison.sample = rung.splits
        for name, result in comparison.items():
            result.param_grid = [
                {key: list(values) for key, values in part.items()}
                for part in work.grids.get(name, [])
            ]
        for name, error in errors.items():
            comparison.results[name] = _unfinished(name, error)
            comparison[name].kind = kind_of(work.models[name])
        if not self._trains_winner:
            self._warn_of_overrun()
        return comparison

    def _curve(self, name: str) -> Curve:
        """A model's folds at each size of its learning curve."""
        rung, curve = self._rung, {}
        splits_of = rung.curves()
        for size in rung.curve_sizes:
            splits = splits_of.get(size, rung.splits)
            found = rung.runner.outcomes(name, splits) if size in splits_of else OutOfTime()
            if isinstance(found, BaseException):
                why = "The time ran out." if isinstance(found, OutOfTime) else found
                warn(f"The learning curve of {name} has no point at {size:,} images. {why}")
            curve[size] = splits, [it.result for it in found] if isinstance(found, list) else None
        return curve


def _check_kind(model: BaseEstimator, kind: TargetKind) -> None:
    """Raise if a model cannot predict this kind of target."""
    if not isinstance(model, BaseEstimator):
        return
    if kind == "number" and is_classifier(model):
        raise ValueError("It is a classifier, but the target is a number. Give a regressor.")
    if kind != "number" and is_regressor(model):
        raise ValueError("It is a regressor, so it needs a numeric y and target='number'.")


def _send_once_for_each_cause(folds: dict[str, list[Finished]]) -> None:
    """Pass on the folds' messages, each once, with the names of the models that gave it."""
    causes: dict[str, tuple[Message, dict[str, None]]] = {}
    for name, found in folds.items():
        for message in (message for fold in found for message in fold.messages):
            causes.setdefault(message.cause, (message, {}))[1][name] = None
    for message, names in causes.values():
        send(message._replace(text=f"{', '.join(names)}: {message.text}"))


def _warn_of_sample(rung: Rung) -> None:
    splits, y = rung.splits, rung.design.tested.y
    tested = np.concatenate([rows for _, rows in splits])
    count = len(rung.all_splits)
    folds = f"{len(splits)} of the {count} folds, with " * (len(splits) < count)
    text = (
        f"The time limit allowed only a sample: {folds}{len(splits[0][0]):,} of the "
        f"{len(rung.design.data.y):,} images to train on, and {len(tested):,} tested. With more "
        "images the scores will rise, and their order may change."
    )
    counts = rung.design.data.target.counts
    if missing := sorted(counts(y).keys() - counts(y[tested]).keys(), key=str):
        text += f" The test sample has no image of these classes: {first_few(missing)}."
    warn(text)


def _unfinished(name: str, error: BaseException) -> ModelResult:
    if isinstance(error, OutOfTime):
        text = "It did not fit the time limit."
        return ModelResult(name, error=text, verdict=f"{name} was left out. {text}", left_out=True)
    text = f"{type(error).__name__}: {error}"
    return ModelResult(name, error=text, verdict=f"{name} failed. {text}")
