"""Running the folds of a comparison, here or in workers, and keeping their outcomes."""

import math
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import cast

from sklearn.base import BaseEstimator, clone

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.keys import Key, data_key, key_of
from skvision._runtime.cache.sharing import families
from skvision._runtime.cache.store import Cache, caching, holds_frozen_network
from skvision._runtime.clock import OutOfTime, deadline, stopwatch
from skvision._runtime.groups import groups_argument
from skvision._runtime.messages import note
from skvision._runtime.parallel.cluster import remote_jobs, share
from skvision._runtime.parallel.threads import Team, configured_backend
from skvision._runtime.parallel.workers import results_of
from skvision._runtime.types import Rows
from skvision.evaluation import Split, Tested
from skvision.experiment._design import Design
from skvision.experiment._folds import Finished, FoldOutcome, FoldTask, Work, candidates, run_family
from skvision.features import run_extractors

_SMALL = 5000  # up to this many images, folds run side by side; more would multiply the memory


def _threads_for(n_tasks: int, workers: int, cores: int) -> list[int]:
    """Each task's threads. A last round of too few tasks also gets the idle workers' cores."""
    last = n_tasks % workers
    return [cores // workers] * (n_tasks - last) + [(cores + it) // last for it in range(last)]


class Runner:
    """Runs some of the models at a time, and runs none twice on the same split.

    `batches` are all the images that the splits name.
    """

    def __init__(self, work: Work, design: Design, batches: list[Rows], n_jobs: int | None) -> None:
        self._is_remote = configured_backend() and n_jobs != 1
        cache = replace(work.cache, carried={}) if self._is_remote else work.cache
        self.work = replace(work, data=design.data, test=design.tested, cache=cache)
        self._batches, self._n_jobs = batches, n_jobs
        self._outcomes: dict[tuple[str, str], FoldOutcome] = {}
        self._looked_up: set[Key] = set()
        self._keys: dict[str, Key | None] = {}
        self._grid_points: dict[str, list[BaseEstimator]] = {}
        self._network_rates: dict[str, float] = {}  # for each model, its networks' seconds an image
        self.network_seconds = 0.0  # what running them took here
        self.computed: set[str] = set()  # the models with a fold that was not in the cache
        self.has_kept_all = True  # whether a later call will find all of these folds there

    def folds(self, name: str, splits: list[Split]) -> list[Finished]:
        """Those of a model's folds that have finished."""
        found = (self._outcomes.get((name, fingerprint(split))) for split in splits)
        return [outcome for outcome in found if isinstance(outcome, Finished)]

    def outcomes(self, name: str, splits: list[Split]) -> list[Finished] | BaseException:
        """A model's folds; or its first error, which is `OutOfTime` if some are yet to run."""
        found = [self._outcomes.get((name, fingerprint(split))) for split in splits]
        finished = [outcome for outcome in found if isinstance(outcome, Finished)]
        errors = (outcome for outcome in found if isinstance(outcome, BaseException))
        return finished if len(finished) == len(splits) else next(errors, OutOfTime())

    def _candidates(self, name: str) -> list[BaseEstimator]:
        if name not in self._grid_points:
            self._grid_points[name] = candidates(self.work, name)
        return self._grid_points[name]

    def has_network(self, name: str) -> bool:
        """Whether a model holds a frozen network, which runs ahead of its folds."""
        return any(map(holds_frozen_network, self._candidates(name)))

    def is_prepared(self, name: str) -> bool:
        """Whether all that comes ahead of a model's folds has run."""
        return name in self._network_rates

    def network_rate(self, name: str) -> float:
        """The seconds that a model's frozen networks take for one image."""
        return self._network_rates.get(name, 0)

    def run(
        self,
        names: list[str],
        splits: list[Split],
        others: list[Split],
        end: float,
        report: Callable[[str], None],
        n_first: float = math.inf,
    ) -> None:
        """Run these models on `splits`, and on the `others` of their learning curves.

        It stops at `end`, or after the `n_first` splits. At each step, `report` gets the name of
        the model that is running.
        """
        self._take_from_cache(self._tasks(names, splits, others))
        tasks = [it for it in self._tasks(names, splits, others) if it.number < n_first]
        stages = self._stages(tasks)
        workers = self._workers(stages, end)
        for stage in stages:
            report(stage[0].names[0])
            try:
                with deadline(end):
                    self._run_networks([*dict.fromkeys(it for task in stage for it in task.names)])
            except OutOfTime:
                break
            with closing(self._execute(stage, replace(self.work, end=end), workers)) as results:
                for task in stage:
                    report(task.names[0])
                    for name, outcome in next(results).items():
                        if not isinstance(outcome, OutOfTime):
                            self._keep(name, task, outcome)
                next(results, None)  # joblib ends its workers unless it is run to the end
        report("")

    def _tasks(self, names: list[str], splits: list[Split], others: list[Split]) -> list[FoldTask]:
        work, tasks = self.work, []
        lacks_classes = Tested.of(splits, work.data.y, work.test.y, work.data.target).lacks_classes
        distinct = {fingerprint(split): split for split in [*splits, *others]}
        related = families({name: work.models[name] for name in names})
        for family in sorted(related, key=lambda family: min(map(names.index, family))):
            for number, (key, split) in enumerate(distinct.items()):
                if missing := [name for name in family if (name, key) not in self._outcomes]:
                    tasks.append(FoldTask(missing, *split, number, lacks_classes))
        return tasks

    def _stages(self, tasks: list[FoldTask]) -> list[list[FoldTask]]:
        """Cut the tasks before each model with a frozen network, which runs here on all cores.

        Within a stage the workers never wait for each other. A cluster gets all tasks at once.
        """
        stages: list[list[FoldTask]] = []
        seen: set[str] = set()
        for task in tasks:
            is_new = seen.isdisjoint(task.names) and not self._is_remote
            if not stages or (is_new and any(map(self.has_network, task.names))):
                stages.append([])
            stages[-1].append(task)
            seen.update(task.names)
        return stages

    @cached_property
    def _data_key(self) -> Key:
        data, test = self.work.data, self.work.test
        target = data.target.kind, data.target.classes(data.y)
        return key_of(data_key(*self._batches), data.y, test.y, *target)

    def _model_key(self, name: str) -> Key | None:
        """Only an inner validation makes a fold depend on the groups and the seed."""
        work = self.work
        if not work.cache.is_lasting or work.scorers.direct:
            return None
        grid, metric = work.grids.get(name), work.scorers.metric
        inner_folds = fingerprint(work.data.groups, work.seed)
        tuning = grid and (grid, metric, work.scorers.further.get(metric), inner_folds)
        try:
            models = [clone(model) for model in self._candidates(name)]
        except (TypeError, RuntimeError):  # its folds will report that it cannot be cloned
            return None
        validates = name in work.calibrated or any(map(groups_argument, models))
        key = key_of(models, tuning, validates and inner_folds, self._data_key)
        if not key.is_lasting:
            note("Models with code that is neither skvision's nor scikit-learn's are not cached.")
        return key if key.is_lasting else None

    def _fold_key(self, name: str, task: FoldTask) -> Key | None:
        if name not in self._keys:
            self._keys[name] = self._model_key(name)
        key = self._keys[name]
        return key and key_of(key, task.train, task.test, task.number == 0)

    def _take_from_cache(self, tasks: list[FoldTask]) -> None:
        for task, name in [(it, name) for it in tasks for name in it.names]:
            if (key := self._fold_key(name, task)) and key not in self._looked_up:
                self._looked_up.add(key)
                if entry := self.work.cache.read(key):
                    split = fingerprint((task.train, task.test))
                    self._outcomes[name, split] = cast(Finished, entry.value)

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
            lasting = Cache(tuple(it for it in self.work.cache.folders if it.is_lasting))
            self.has_kept_all &= key is not None and lasting.has(key)
            self.computed.add(name)
        self._outcomes[name, fingerprint((task.train, task.test))] = outcome

    def _run_networks(self, names: list[str]) -> None:
        """Run each frozen network once on all images, so that no fold has to."""
        if not (names := [name for name in names if not self.is_prepared(name)]):
            return
        entries = [(name, model) for name in names for model in self._candidates(name)]
        later = [it for name in self.work.models for it in self._candidates(name)]
        rates: dict[int, float] = {}
        with caching(self.work.cache), stopwatch() as watch:
            for batch in self._batches:
                rates |= run_extractors([model for _, model in entries], batch, also_for=later)
        self.network_seconds += watch.seconds
        self._network_rates |= {name: rates.get(at, 0) for at, (name, _) in enumerate(entries)}

    def _workers(self, stages: list[list[FoldTask]], end: float) -> int:
        """The processes for these stages. joblib would start new ones if their number changed."""
        tasks = [task for stage in stages for task in stage]
        is_small = all(len(task.train) + len(task.test) <= _SMALL for task in tasks)
        # Processes take seconds to start, and under a time limit a first result is wanted soon.
        is_urgent = end < math.inf and len({name for name, _ in self._outcomes}) < 2
        if is_urgent or not is_small or not any(task.number for task in tasks):
            return 1
        return min(Team(self._n_jobs).size, max(map(len, stages)))

    def _execute(
        self, tasks: list[FoldTask], work: Work, workers: int
    ) -> Generator[dict[str, FoldOutcome], None, None]:
        if self._is_remote:
            workers = remote_jobs(self._n_jobs)
            shared = share(work, workers)
            return results_of(run_family, ((shared, task, None) for task in tasks), workers)
        if min(workers, len(tasks)) == 1:
            return (run_family(work, task, self._n_jobs) for task in tasks)
        threads = _threads_for(len(tasks), workers, Team(self._n_jobs).size)
        return results_of(run_family, zip(repeat(work), tasks, threads), workers)
