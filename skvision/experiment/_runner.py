"""Running the tasks of a comparison, here or in workers, and keeping their outcomes."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from joblib.parallel import get_active_backend
from sklearn.pipeline import Pipeline

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.sharing import families
from skvision._runtime.clock import OutOfTime
from skvision._runtime.parallel.cluster import share
from skvision._runtime.parallel.threads import Team, configured_backend
from skvision._runtime.parallel.workers import results_of
from skvision._runtime.pipelines import estimators_in, is_estimator
from skvision._runtime.progress import log, progress
from skvision._runtime.text import duration
from skvision.evaluation import Pooled, Split, Tested, score_text
from skvision.experiment._folds import Finished, Job, Outcome, Task, Work, run_family, with_settings

_SMALL = 5000  # up to this many images, folds run side by side; more would multiply the memory


class Runner:
    """Runs some of the models at a time, and runs none twice on the same split."""

    def __init__(self, work: Work, n_jobs: int | None, verbose: int) -> None:
        self._work, self._n_jobs, self._verbose = work, n_jobs, verbose
        self._outcomes: dict[tuple[str, str], Outcome] = {}

    def outcomes(self, name: str, splits: list[Split]) -> list[Finished] | BaseException:
        """A model's folds; or its first error, which is `OutOfTime` if some are yet to run."""
        found = [self._outcomes.get((name, fingerprint(split))) for split in splits]
        finished = [outcome for outcome in found if isinstance(outcome, Finished)]
        errors = (outcome for outcome in found if isinstance(outcome, BaseException))
        return finished if len(finished) == len(splits) else next(errors, OutOfTime())

    def waiting(self, names: list[str], splits: list[Split]) -> list[str]:
        """Those that have neither finished nor failed."""
        return [name for name in names if isinstance(self.outcomes(name, splits), OutOfTime)]

    def score(self, name: str, splits: list[Split]) -> float:
        """A model's ranking score; NaN unless it has finished these splits."""
        work, folds = self._work, self.outcomes(name, splits)
        if isinstance(folds, BaseException):
            return math.nan
        tested = Tested.of(splits, work.data.y, work.test.y)
        pooled = Pooled([fold.result.scored for fold in folds], work.scorers, tested)
        return pooled.score(work.scorers.metric)

    def try_out(self, name: str, split: Split, real_size: int, end: float) -> Outcome:
        """Run a model on a small split, only to measure it."""
        task = Task([name], *split, trial_for=real_size)
        model = self._work.models[name]
        settings = model.get_params() if is_estimator(model) else {}
        # scikit-learn's own cache would keep a fit that the trial has cut short.
        keys = [f"{key}__memory" for key, it in settings.items() if isinstance(it, Pipeline)]
        keys += ["memory"] if isinstance(model, Pipeline) else []
        model = with_settings(model, dict.fromkeys(keys)) if keys else model
        work = replace(self._work, models={name: model}, end=end)
        return run_family(work, task, self._n_jobs)[name]

    def take_from_cache(self, names: list[str], job: Job) -> None:
        """With no time at all, only the folds that are cached can finish."""
        if self._work.cache.is_lasting:
            self.run(names, job, -math.inf, in_workers=False)

    def run(self, names: list[str], job: Job, end: float, in_workers: bool = True) -> None:
        """Run these models, until `end` at the latest. `in_workers` allows other processes."""
        tasks = list(self._tasks(names, job))
        if not tasks:
            return
        with progress("compare", len(tasks), self._verbose) as advance:
            for task, outcomes in self._execute(tasks, replace(self._work, end=end), in_workers):
                for name, outcome in outcomes.items():
                    if not isinstance(outcome, OutOfTime):
                        self._outcomes[name, fingerprint((task.train, task.test))] = outcome
                        if self._verbose and end > -math.inf:
                            advance(0, self._tell(name, job, task))
                advance()
        for name in names if self._verbose and end == -math.inf else ():
            if not self.waiting([name], job.splits) and any(name in it.names for it in tasks):
                log(f"compare: {name} is taken from the cache")

    def _tasks(self, names: list[str], job: Job) -> Iterator[Task]:
        work = self._work
        lacks_classes = Tested.of(job.splits, work.data.y, work.test.y).lacks_classes
        splits = {fingerprint(split): split for split in job.all_splits}
        for family in families({name: work.models[name] for name in names}):
            for number, (key, split) in enumerate(splits.items()):
                if missing := [name for name in family if (name, key) not in self._outcomes]:
                    yield Task(missing, *split, number, lacks_classes)

    def _execute(
        self, tasks: list[Task], work: Work, in_workers: bool
    ) -> Iterator[tuple[Task, dict[str, Outcome]]]:
        remote = configured_backend() and self._n_jobs != 1 and work.end > -math.inf
        cores, has_folds = Team(self._n_jobs).size, any(task.number for task in tasks)
        is_small = all(len(task.train) + len(task.test) <= _SMALL for task in tasks)
        if not remote and not (in_workers and has_folds and is_small and cores > 1):
            yield from ((task, run_family(work, task, self._n_jobs)) for task in tasks)
            return
        # Side by side, each fold would run a frozen network on every image. So its first fold runs
        # alone and fills the cache, but only after the quicker models have given their results.
        frozen = [task for task in tasks if any(_is_frozen(work.models[it]) for it in task.names)]
        first = {tuple(task.names): task for task in reversed(frozen)}.values()
        waves = [[task for task in tasks if not any(task is it for it in frozen)]]
        waves += [[task] for task in first]
        waves += [[task for task in frozen if not any(task is it for it in first)]]
        shared = share(work)
        for wave in filter(None, waves):
            workers = min(cores, len(wave))
            if any(wave[0] is task for task in first) or (workers == 1 and not remote):
                yield wave[0], run_family(work, wave[0], self._n_jobs)
                continue
            calls = ((shared, task, None if remote else cores // workers) for task in wave)
            workers = (self._n_jobs or get_active_backend()[1] or -1) if remote else workers
            with closing(results_of(run_family, calls, workers)) as results:
                yield from zip(wave, results, strict=True)

    def _tell(self, name: str, job: Job, task: Task) -> str:
        """Log a model's end. Before that, return a note on its progress."""
        count, folds = len(job.splits), self.outcomes(name, job.splits)
        if task.number >= count:
            return f"{name}, on {len(task.train):,} images for its learning curve"
        outcome = self._outcomes[name, fingerprint((task.train, task.test))]
        if isinstance(folds, OutOfTime) and isinstance(outcome, Finished):
            # Each fold is charged for a frozen network, which runs only once.
            once = sum(outcome.networks.values()) * (len(task.train) + len(task.test))
            each = max(outcome.result.fit_time + outcome.result.predict_time - once, 0)
            seconds = duration(once + count * each)
            return f"{name}, fold {task.number + 1} of {count}, estimated to take {seconds} in all"
        if outcome is folds:
            log(f"compare: {name} failed: {outcome}")
        elif isinstance(folds, list):
            score = score_text(self._work.scorers.metric, self.score(name, job.splits))
            log(f"compare: {name} done, with {score}")
        return ""


def _is_frozen(model: object) -> bool:
    return any(getattr(step, "_holds_frozen_network", False) for step in estimators_in(model))
