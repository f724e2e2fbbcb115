"""Running the folds of a comparison, here or in workers, and keeping their outcomes."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import cast

from joblib.parallel import effective_n_jobs, get_active_backend
from sklearn.base import clone

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.keys import Key, data_key, key_of
from skvision._runtime.cache.sharing import families
from skvision._runtime.cache.store import caching
from skvision._runtime.clock import OutOfTime, deadline, stopwatch
from skvision._runtime.messages import note
from skvision._runtime.parallel.cluster import share
from skvision._runtime.parallel.threads import Team, configured_backend
from skvision._runtime.parallel.workers import results_of
from skvision._runtime.progress import log, progress
from skvision._runtime.types import Rows
from skvision.evaluation import Split, Tested, ranking_score, score_text
from skvision.experiment._design import Design
from skvision.experiment._folds import Finished, FoldOutcome, FoldTask, Work, candidates, run_family
from skvision.features import run_extractors

_SMALL = 5000  # up to this many images, folds run side by side; more would multiply the memory


class Runner:
    """Runs some of the models at a time, and runs none twice on the same split.

    `batches` are all the images that the splits name.
    """

    def __init__(
        self, work: Work, design: Design, batches: list[Rows], n_jobs: int | None, verbose: int
    ) -> None:
        self._is_remote = configured_backend() and n_jobs != 1
        cache = replace(work.cache, carried={}) if self._is_remote else work.cache
        self.work = replace(work, data=design.data, test=design.tested, cache=cache)
        self._design, self._batches = design, batches
        self._n_jobs, self._verbose = n_jobs, verbose
        self._outcomes: dict[tuple[str, str], FoldOutcome] = {}
        self._keys: dict[str, Key | None] = {}
        self._network_rates: dict[str, float] = {}  # for each model, its networks' seconds an image
        self.network_seconds = 0.0  # what running them took here

    def outcomes(self, name: str, splits: list[Split]) -> list[Finished] | BaseException:
        """A model's folds; or its first error, which is `OutOfTime` if some are yet to run."""
        found = [self._outcomes.get((name, fingerprint(split))) for split in splits]
        finished = [outcome for outcome in found if isinstance(outcome, Finished)]
        errors = (outcome for outcome in found if isinstance(outcome, BaseException))
        return finished if len(finished) == len(splits) else next(errors, OutOfTime())

    def is_waiting(self, name: str, splits: list[Split]) -> bool:
        """Whether a model has neither finished these splits nor failed."""
        return isinstance(self.outcomes(name, splits), OutOfTime)

    def network_rate(self, name: str) -> float:
        """The seconds that a model's frozen networks take for one image."""
        return self._network_rates.get(name, 0)

    def score(self, name: str, splits: list[Split]) -> float:
        """A model's ranking score; NaN unless it has finished these splits."""
        if isinstance(folds := self.outcomes(name, splits), BaseException):
            return math.nan
        results = [fold.result for fold in folds]
        return ranking_score(self._design.layout(splits), results, self.work.scorers)

    def run(
        self,
        names: list[str],
        splits: list[Split],
        others: list[Split],
        end: float,
        first_only: bool,
    ) -> None:
        """Run these models on `splits`, and on the `others` of their learning curves.

        It stops at `end`, or with `first_only` after the first split.
        """
        self._take_from_cache(names, splits, others)
        tasks = [it for it in self._tasks(names, splits, others) if not (first_only and it.number)]
        with progress("compare", len(tasks), self._verbose * bool(tasks)) as advance:
            try:
                with deadline(end):
                    self._run_networks([*dict.fromkeys(it for task in tasks for it in task.names)])
            except OutOfTime:
                return
            for task, outcomes in self._execute(tasks, replace(self.work, end=end)):
                for name, outcome in outcomes.items():
                    if not isinstance(outcome, OutOfTime):
                        self._keep(name, task, outcome)
                        if self._verbose and task.number < len(splits):
                            advance(0, self._report(name, splits, task))
                advance()

    def _tasks(
        self, names: list[str], splits: list[Split], others: list[Split]
    ) -> Iterator[FoldTask]:
        work = self.work
        lacks_classes = Tested.of(splits, work.data.y, work.test.y).lacks_classes
        distinct = {fingerprint(split): split for split in [*splits, *others]}
        for family in families({name: work.models[name] for name in names}):
            for number, (key, split) in enumerate(distinct.items()):
                if missing := [name for name in family if (name, key) not in self._outcomes]:
                    yield FoldTask(missing, *split, number, lacks_classes)

    @cached_property
    def _data_key(self) -> Key:
        return key_of(data_key(*self._batches), self.work.data.y, self.work.test.y)

    def _model_key(self, name: str) -> Key | None:
        """Only a search or a calibration makes a fold depend on the groups and the seed."""
        work = self.work
        if not work.cache.is_lasting or work.scorers.direct:
            return None
        grid, metric = work.grids.get(name), work.scorers.metric
        inner_folds = fingerprint(work.data.groups, work.seed)
        tuning = grid and (grid, metric, work.scorers.further.get(metric), inner_folds)
        try:
            models = [clone(model) for model in candidates(work, name)]
        except (TypeError, RuntimeError):  # its folds will report that it cannot be cloned
            return None
        key = key_of(models, tuning, name in work.calibrated and inner_folds, self._data_key)
        if not key.is_lasting:
            note("Models with code that is neither skvision's nor scikit-learn's are not cached.")
        return key if key.is_lasting else None

    def _fold_key(self, name: str, task: FoldTask) -> Key | None:
        if name not in self._keys:
            self._keys[name] = self._model_key(name)
        key = self._keys[name]
        return key and key_of(key, task.train, task.test, task.number == 0)

    def _take_from_cache(self, names: list[str], splits: list[Split], others: list[Split]) -> None:
        waiting = [name for name in names if self.is_waiting(name, splits)]
        for task in list(self._tasks(names, splits, others)):
            for name in task.names:
                if (key := self._fold_key(name, task)) and (entry := self.work.cache.read(key)):
                    split = fingerprint((task.train, task.test))
                    self._outcomes[name, split] = cast(Finished, entry.value)
        for name in waiting:
            if self._verbose and not self.is_waiting(name, splits):
                log(f"compare: {name} is taken from the cache")

    def _keep(self, name: str, task: FoldTask, outcome: FoldOutcome) -> None:
        if isinstance(outcome, Finished):
            # A model is charged for its networks in every fold, as if it had run alone.
            result, rate = outcome.result, self.network_rate(name)
            fit_time = result.fit_time + rate * len(task.train)
            predict_time = result.predict_time + rate * len(task.test)
            result = replace(result, fit_time=fit_time, predict_time=predict_time)
            outcome = outcome._replace(result=result)
            if key := self._fold_key(name, task):
                self.work.cache.write(key, outcome, 0)
        self._outcomes[name, fingerprint((task.train, task.test))] = outcome

    def _run_networks(self, names: list[str]) -> None:
        """Run each frozen network once on all images, so that no fold has to."""
        names = [name for name in names if name not in self._network_rates]
        entries = [(name, model) for name in names for model in candidates(self.work, name)]
        later = [it for name in self.work.models for it in candidates(self.work, name)]
        rates: dict[int, float] = {}
        with caching(self.work.cache), stopwatch() as watch:
            for batch in self._batches if names else ():
                rates |= run_extractors([model for _, model in entries], batch, also_for=later)
        self.network_seconds += watch.seconds
        self._network_rates |= {name: rates.get(at, 0) for at, (name, _) in enumerate(entries)}

    def _execute(
        self, tasks: list[FoldTask], work: Work
    ) -> Iterator[tuple[FoldTask, dict[str, FoldOutcome]]]:
        cores = Team(self._n_jobs).size
        is_small = all(len(task.train) + len(task.test) <= _SMALL for task in tasks)
        has_folds = any(task.number for task in tasks)
        workers = min(cores, len(tasks)) if is_small and has_folds else 1
        if work.end < math.inf and len({name for name, _ in self._outcomes}) < 2:
            workers = 1  # processes take seconds to start, and a first result is wanted soon
        if self._is_remote and tasks:
            shared, workers = share(work), self._n_jobs or get_active_backend()[1] or -1
            if shared is not work and effective_n_jobs(workers) == 1:
                shared = work  # joblib runs the tasks of a one-thread cluster here, without futures
            results = results_of(run_family, ((shared, task, None) for task in tasks), workers)
        elif workers > 1:
            calls = ((work, task, cores // workers) for task in tasks)
            results = results_of(run_family, calls, workers)
        else:
            results = (run_family(work, task, self._n_jobs) for task in tasks)
        with closing(results):
            yield from zip(tasks, results, strict=True)

    def _report(self, name: str, splits: list[Split], task: FoldTask) -> str:
        """Log a model's end. Before that, return a line on its progress."""
        folds = self.outcomes(name, splits)
        if isinstance(folds, OutOfTime):
            return f"{name}, fold {task.number + 1} of {len(splits)}"
        if isinstance(folds, list):
            score = score_text(self.work.scorers.metric, self.score(name, splits))
            log(f"compare: {name} done, with {score}")
        elif folds is self._outcomes[name, fingerprint((task.train, task.test))]:
            log(f"compare: {name} failed: {folds}")
        return ""
