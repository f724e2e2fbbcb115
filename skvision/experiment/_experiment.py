"""One comparison, from the first look at the images to the verdict."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.keys import UnknownCode, data_key, key_of
from skvision._runtime.cache.store import cache_for, not_cached
from skvision._runtime.clock import OutOfTime, deadline, stopwatch
from skvision._runtime.fitting import check_parameters
from skvision._runtime.messages import Message, send, warn
from skvision._runtime.parallel.threads import check_n_jobs, configured_backend
from skvision._runtime.pipelines import (
    contents,
    is_estimator,
    steps_of,
)
from skvision._runtime.progress import log
from skvision._runtime.text import duration, first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_integer, check_number
from skvision.evaluation import (
    BLOCKS,
    Comparison,
    Curve,
    Folds,
    Labelled,
    ModelResult,
    Positive,
    Scorers,
    Scoring,
    Split,
    Tested,
    given_splits,
    is_count,
    positive_classes,
    sample_rows,
    summarize,
)
from skvision.experiment import _survey
from skvision.experiment._budget import Budget
from skvision.experiment._costs import Costs
from skvision.experiment._design import Design, curve_sizes
from skvision.experiment._folds import Grid, Settings, Work, search, with_settings
from skvision.experiment._runner import Runner
from skvision.experiment._shrinking import note_shrinking, shrinkage
from skvision.images import as_images, content_hash
from skvision.inference import calibration_folds, check_aim, check_recall
from skvision.recipes import full_name

# The largest shares of a time limit that are reserved for the work after the folds.
_FOR_STATISTICS = 0.25
_FOR_THE_LAST_FIT = 0.4
_FOR_SURPRISES = 0.03

_PROBED = 200  # images, to learn how many of them the cache holds


class Experiment:
    """`add` models, `prepare` the splits, `run`, and take the `result`.

    Models may also be added after a run, and then run on the same splits. It works in the cache of
    the `caching` block around it.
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
        self.positive, self.recall, self.seed = positive, recall, seed
        self._data, self._test, self._trains_winner = data, test, trains_winner
        self._start, self._limit = start or time.time(), time_limit or math.inf
        self._n_jobs, self._verbose = n_jobs, verbose
        classes = np.unique(data.y)
        caught = None if positive is None else classes[positive_classes(positive, classes)]
        self._work = Work(data, test or data, Scorers(scoring, caught, recall), seed, cache_for())
        with stopwatch() as self._one_score:
            self._work.scorers.check(data.y, self._work.test.y)
        self._refused: dict[str, BaseException] = {}
        self._costs = Costs(self._share_to_compute)

    def add(self, name: str, model: BaseEstimator, grid: Grid | list[Grid] | None = None) -> None:
        """Enter a model, and a grid to search within each of its training sets."""
        work = self._work
        work.models[name] = model
        if grid is not None:
            work.grids[name] = [
                {full_name(model, key): values for key, values in part.items()}
                for part in ParameterGrid(grid).param_grid
            ]
        try:
            if not configured_backend():  # a cluster's workers may have a card that we lack
                for candidate in self._candidates(name):
                    check_parameters(candidate)
        except (ValueError, ImportError, RuntimeError) as error:
            self._refused[name] = error

    def _candidates(self, name: str) -> list[BaseEstimator]:
        model, grid = self._work.models[name], self._work.grids.get(name)
        return [with_settings(model, it) for it in ParameterGrid(grid)] if grid else [model]

    def _check_scores_of(self, name: str) -> None:
        """Calibrate a model that lacks the probabilities for a score, or else refuse it."""
        work = self._work
        for last in (steps_of(clone(it, safe=False))[-1] for it in self._candidates(name)):
            if not (scores := work.scorers.lacking(last, work.data.y)):
                continue
            if hasattr(last, "decision_function"):
                work.calibrated.add(name)
            elif any(map(is_estimator, contents(last))) or hasattr(last, "estimators"):
                continue  # a wrapper may gain its methods only when it is fitted
            elif Tested.of(self._whole.splits, work.data.y, work.test.y).lacks_classes:
                warn(f"{scores[0]} cannot be computed on these test images for {name}.")
            else:
                self._refused[name] = ValueError(
                    f"The score {scores[0]!r} needs class scores, but this model gives only labels."
                )

    def prepare(
        self,
        cv: "Folds | None",
        duplicates: _survey.Duplicates,
        limit: int | None,
        train_sizes: Sequence[float] | None = None,
        most: int | None = None,
        stops_early: bool = False,
    ) -> None:
        """Read the images, and split `most` of them at most. No `cv` means the test set.

        `stops_early` takes only as many folds as a calibration would, so that they share fits.
        """
        _survey.check_duplicates(duplicates, limit)
        if cv is not None and is_count(cv):
            check_integer("cv (unless a splitter)", cv, 2)
        self._raise_if_all_are_refused()
        data, test = self._data, self._test
        parts = [data] if test is None else [data, test]
        given = None if cv is None or is_count(cv) else given_splits(cv, *data)
        with deadline(self._start + self._limit):
            copies, refused = _survey.read_images(
                parts, self._work.models, duplicates, limit, given, self._verbose
            )
            self._refused = refused | self._refused
            self._raise_if_all_are_refused()
            if all(part.groups is None for part in parts):
                _survey.note_groups_in_paths(parts, given)
        self._design = design = Design(data, test, copies, duplicates == "group")
        self._work = replace(self._work, data=design.data)
        if self.recall is not None:
            if design.ignores_copies:
                raise ValueError(
                    "A recall cannot be promised while copies of an image count as independent. "
                    "Leave duplicates at 'group'."
                )
            folds = calibration_folds(design.data, self.seed)
            check_aim(design.data, self.positive, self.recall, folds)
        if cv is None:
            splits = design.test_set()
        elif given is not None:
            splits = design.given(given)
        else:
            splits = design.folds(int(str(cv)), self.seed, most, self._trains_winner, stops_early)
        _survey.note_telltale_sizes(data)
        self._work = replace(self._work, test=design.tested)
        self._sizes = curve_sizes(train_sizes, splits, len(set(data.y.tolist())))
        self._whole = self._work.job(splits, self._sizes)
        self._is_sample = len(data.y) > (most or math.inf)
        self._runner = Runner(self._work, self._n_jobs, self._verbose)
        end = self._start + (1 - _FOR_SURPRISES) * self._limit
        self._budget = Budget(
            self._work, self._runner, self._costs, self._whole, end, self._reserve, self._verbose
        )

    def _raise_if_all_are_refused(self) -> None:
        if self._refused and len(self._refused) == len(self._work.models):
            raise next(iter(self._refused.values()))

    def leaked(self) -> Array:
        """For each image of the test set, whether the training set holds a copy of it."""
        return self._design.leaked()

    def tune(self, name: str) -> list[tuple[Settings, float]]:
        """Score each point of a model's grid on all the training images, the best first."""
        return search(self._work, name, self._work.data)

    def fits(self, name: str, share: float = 1) -> bool:
        """Whether a model would finish within a share of the time that is left."""
        if self._limit == math.inf or name in self._refused:
            return True
        self._budget.try_out([name])
        return name in self._costs and self._budget.fits([name], share=share)

    def run(self) -> None:
        """Run the models that have not yet run, as far as the time limit allows."""
        for name in [name for name in self._work.models if name not in self._refused]:
            self._check_scores_of(name)
        self._raise_if_all_are_refused()
        names = [name for name in self._work.models if name not in self._refused]
        for name, error in self._refused.items():
            warn(f"{name} could not be tried. {type(error).__name__}: {error}")
        self._give_keys(names)
        self._runner.take_from_cache(names, self._budget.job)
        if self._limit == math.inf:
            self._runner.run(names, self._whole, math.inf)
        else:
            self._budget.spend(names)

    @cached_property
    def _data_key(self) -> str:
        data, test = self._work.data, self._work.test
        return fingerprint(data_key(data.X, None if test is self._data else test.X), data.y, test.y)

    def _give_keys(self, names: list[str]) -> None:
        """Name each model's folds in the cache. Only a search depends on the score or the seed."""
        work = self._work
        if not work.cache.is_lasting or work.scorers.direct:
            return
        ranking = work.scorers.metric, work.scorers.further.get(work.scorers.metric)
        for name in [name for name in names if name not in work.keys]:
            grid = work.grids.get(name)
            tuning = grid and (
                grid,
                ranking[1],
                fingerprint(ranking[0], work.data.groups, work.seed),
            )
            try:
                calibration = name in work.calibrated and fingerprint(work.data.groups, work.seed)
                model = clone(work.models[name])
                work.keys[name] = key_of(model, tuning, calibration, self._data_key)
            except UnknownCode as error:
                warn(not_cached(name, error))
            except (TypeError, RuntimeError):  # it cannot be cloned, as its folds will say
                continue

    @cached_property
    def _probes(self) -> list[str]:
        rows = np.random.default_rng(0).permutation(len(self._data.y))[:_PROBED]
        batch = _survey.unflattened(self._data.part(rows).X, self._work.models.values())
        with suppress(ValueError, TypeError, OSError):  # a pipeline makes its own images of these
            return list(map(content_hash, as_images(batch).items))
        return [""]

    def _share_to_compute(self, network: str) -> float:
        return 1 - float(np.mean([self._work.cache.has_pass(network, it) for it in self._probes]))

    def _reserve(self, names: list[str]) -> float:
        """The seconds that must remain after these models, for the statistics and the last fit."""
        work, last_fit = self._work, 0.0
        scores = len(work.models) * (1 + len(self._whole.curves))
        calls = BLOCKS * scores if work.scorers.metric in work.scorers.further else 0
        if self._trains_winner:
            rivals = [it for it in [*names, self.leader()] if it and it in self._costs]
            last_fit = max((self._costs.last_fit(it, len(work.data.y)) for it in rivals), default=0)
        statistics = min(calls * self._one_score.own, _FOR_STATISTICS * self._limit)
        return statistics + min(last_fit, _FOR_THE_LAST_FIT * self._limit)

    def leader(self, among: Sequence[str] | None = None) -> str | None:
        """The best of these models, or of all, that has finished."""
        names = self._work.models if among is None else among
        scores = {name: self._runner.score(name, self._budget.job.splits) for name in names}
        finished = [name for name, score in scores.items() if not math.isnan(score)]
        return max(finished, key=lambda name: round(scores[name], 12), default=None)

    def to_train_on(self, name: str) -> tuple[Labelled, Labelled]:
        """The images for a model's last fit, and all images. Their groups include the copies.

        The two differ only if the time limit forces a sample.
        """
        data = part = self._work.data
        size = compared = len(data.y)
        if name in self._costs:
            compared = sum(map(len, self._budget.job.splits[0]))
        left = self._start + self._limit - time.time()
        while size > compared and self._costs.last_fit(name, size) > left:
            size = max(round(size / 1.1), compared)
        if size <= 0.9 * len(data.y):  # the estimate is no finer than that
            rows = sample_rows(np.arange(len(data.y)), data.y, size, self.seed)
            part = data.part(rows)
            warn(
                f"The time limit lets {name} be fitted on only {len(rows):,} of the "
                f"{len(data.y):,} images. All would take about "
                f"{duration(self._costs.last_fit(name, len(data.y)))}."
            )
        if self._verbose:
            log(f"train: fitting {name} on {len(part.y):,} images")
        return part, data

    def note_overrun(self) -> None:
        """Say if the time limit has clearly been passed."""
        if (taken := time.time() - self._start) > max(1.1 * self._limit, self._limit + 1):
            warn(
                f"This took {duration(taken)}, though {duration(self._limit)} were allowed: a step "
                "that cannot be interrupted was slower than its estimate."
            )

    def result(self) -> Comparison:
        """Rank the models that have finished, and list the others with their reasons."""
        work, job = self._work, self._budget.job
        outcomes = {name: self._runner.outcomes(name, job.splits) for name in work.models}
        outcomes |= self._refused
        folds = {name: it for name, it in outcomes.items() if isinstance(it, list)}
        errors = {name: it for name, it in outcomes.items() if isinstance(it, BaseException)}
        if not folds:
            raise self._why_none_finished(errors)
        for name in folds:
            self._note_warnings_of(name)
        if job is not self._whole:
            self._note_sample(job.splits)
        results = {name: [fold.result for fold in found] for name, found in folds.items()}
        curves = {name: self._curve(name) for name in folds}
        # The statistics may take half of the overrun that `note_overrun` lets pass.
        with deadline(self._start + max(1.05 * self._limit, self._limit + 0.5)):
            layout = self._design.layout(job.splits)
            comparison = summarize(layout, results, curves, work.scorers, work.seed)
        shrunk = {name: shrinkage(model) for name, model in (comparison._fitted or {}).items()}
        note_shrinking(comparison, {name: it for name, it in shrunk.items() if it})
        comparison.sample = job.splits if self._is_sample or job is not self._whole else None
        for name, result in comparison.items():
            result.param_grid = [
                {key: list(values) for key, values in part.items()}
                for part in work.grids.get(name, [])
            ]
            if self._verbose:
                result.estimated_time = len(job.splits) * (result.fit_time + result.predict_time)
        for name, error in errors.items():
            comparison.results[name] = self._unfinished(name, error)
        for name in [name for name in comparison if name in self._costs]:
            comparison[name].estimated_time = self._costs.seconds([name], job.all_splits)
        if not self._trains_winner:
            self.note_overrun()
        return comparison

    def _note_warnings_of(self, name: str) -> None:
        notices = []
        for split in self._budget.job.all_splits:
            if isinstance(folds := self._runner.outcomes(name, [split]), list):
                notices += [Message(f"{name}: {text}", kind) for text, kind in folds[0].notices]
        for notice in {notice.cause: notice for notice in notices}.values():
            send(notice)

    def _note_sample(self, splits: list[Split]) -> None:
        whole, tested = self._whole.splits, sum(len(rows) for _, rows in splits)
        which = f"{len(splits)} of the {len(whole)} folds, with " if len(whole) > 1 else ""
        warn(
            f"The time limit allowed only a sample: {which}{len(splits[0][0]):,} of "
            f"{len(whole[0][0]):,} training images, and {tested:,} tested. With more images the "
            "scores will rise, and their order may change."
        )
        y = self._work.test.y
        seen, wanted = (
            set(y[np.concatenate([it for _, it in part])].tolist()) for part in (splits, whole)
        )
        if missing := sorted(wanted - seen):
            warn(f"The sample tests no image of these classes: {first_few(missing)}.")

    def _curve(self, name: str) -> Curve:
        """A model's folds at each size of its learning curve."""
        job, whole, curve = self._budget.job, self._whole, {}
        for size in self._sizes:
            is_own = job is whole or size == min(len(train) for train, _ in job.splits)
            splits = job.curves.get(
                size, job.splits if is_own else whole.curves.get(size, whole.splits)
            )
            if isinstance(found := self._runner.outcomes(name, splits), BaseException):
                why = "The time ran out." if isinstance(found, OutOfTime) else found
                warn(f"The learning curve of {name} has no point at {size:,} images. {why}")
            curve[size] = splits, [it.result for it in found] if isinstance(found, list) else None
        return curve

    def _needs(self, name: str) -> float:
        last_fit = self._costs.last_fit(name, len(self._data.y)) if self._trains_winner else 0
        return self._costs.seconds([name], self._budget.job.all_splits) + last_fit

    def _unfinished(self, name: str, error: BaseException) -> ModelResult:
        if not isinstance(error, OutOfTime):
            text = f"{type(error).__name__}: {error}"
            return ModelResult(name, error=text, verdict=f"{name} failed. {text}")
        text = "The time limit left no room for it, or even for an estimate."
        if name in self._costs:
            text = f"Estimated at {duration(self._needs(name))}, it did not fit the time limit."
        return ModelResult(name, error=text, verdict=f"{name} was left out. {text}", left_out=True)

    def _why_none_finished(self, errors: dict[str, BaseException]) -> BaseException:
        late = [name for name, error in errors.items() if isinstance(error, OutOfTime)]
        if not late:
            return next(iter(errors.values()))
        text = "No model finished within the time limit."
        if known := [name for name in late if name in self._costs]:
            quickest = min(known, key=self._needs)
            text += f" The quickest, {quickest}, needs about {duration(self._needs(quickest))}."
        return ValueError(f"{text} Allow more time, or use fewer images or folds.")
