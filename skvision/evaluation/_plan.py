"""The tasks of a comparison, and running them."""

from collections.abc import Iterator

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from skvision._runtime.cluster import share
from skvision._runtime.progress import progress
from skvision._runtime.threads import Team, configured_backend
from skvision.evaluation._folds import Experiment, Outcome, Task, run_family
from skvision.evaluation._sharing import families
from skvision.evaluation._splits import Split, subsample
from skvision.evaluation._summary import Outcomes

_SMALL = 5000  # up to so many images, folds run side by side; more would multiply the memory


def plan(experiment: Experiment, splits: list[Split], sizes: list[int]) -> list[Task]:
    """Each family of models on each split: first on all training images, then on fewer."""
    y, available = experiment.data.y, min(len(train) for train, _ in splits)
    related = families(experiment.models)
    return [
        Task(
            names, size, number, subsample(train, y, size, experiment.seed) if size else train, test
        )
        for size in (None, *(size for size in sizes if size < available))
        for names in related
        for number, (train, test) in enumerate(splits)
    ]


def _run(
    experiment: Experiment, tasks: list[Task], side_by_side: bool, n_jobs: int | None
) -> Iterator[dict[str, Outcome]]:
    """Yield each task's outcomes. Alone, a task gets all the cores; beside others, its share."""
    remote = configured_backend() and n_jobs != 1
    cores = Team(n_jobs).size
    workers = min(cores, len(tasks))
    if not remote and (workers == 1 or not side_by_side):
        return (run_family(experiment, task, n_jobs) for task in tasks)
    shared, threads = share(experiment), None if remote else cores // workers
    n_workers = (n_jobs or get_active_backend()[1] or -1) if remote else workers
    calls = (delayed(run_family)(shared, task, threads) for task in tasks)
    return iter(Parallel(n_workers, return_as="generator", batch_size=1)(calls))


def carry_out(
    experiment: Experiment, tasks: list[Task], n_jobs: int | None, verbose: int
) -> Outcomes:
    """Run the tasks, and sort their outcomes by model and training size."""
    last_split = max(task.split for task in tasks)
    side_by_side = last_split > 0 and (n_jobs is not None or len(experiment.data.y) <= _SMALL)
    outcomes: Outcomes = {}
    with progress("compare", len(tasks), verbose) as advance:
        for task, found in zip(tasks, _run(experiment, tasks, side_by_side, n_jobs), strict=True):
            for name, outcome in found.items():
                outcomes.setdefault((name, task.size), []).append(outcome)
            part = "" if task.size is None else f" on {task.size} images"
            is_last = task.split == last_split
            advance(1, f"{', '.join(task.names)}{part} done" if is_last else "")
    return outcomes
