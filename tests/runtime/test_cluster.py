"""Real scheduler and worker processes, on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

from skvision import BagOfVisualWords, DenseSIFT, compare, make_recipe
from skvision._runtime.parallel.threads import Team
from skvision.cli import main
from skvision.datasets import load_image_folder

distributed = pytest.importorskip("distributed")


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def cluster(tmp_path):
    """A client, and the processes of its two workers."""
    contact = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(*arguments):
            common = [
                "--host",
                "127.0.0.1",
                "--scheduler-file",
                contact,
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *common],
                cwd=tmp_path,
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "2", "--no-nanny") for _ in range(2)]
        client = stack.enter_context(distributed.Client(scheduler_file=str(contact), timeout=60))
        client.wait_for_workers(2, 60)
        yield client, workers


@pytest.mark.slow
def test_work_spreads_and_results_equal_a_local_run(cluster, folder, tmp_path, monkeypatch):
    client, workers = cluster
    X, y = load_image_folder(folder, return_X_y=True)

    # Dask may rightly keep quick tasks on one worker, so each task waits for a second worker. This
    # function is local because the workers cannot import the tests.
    def meet(place):
        place.mkdir(exist_ok=True)
        (place / str(os.getpid())).touch()
        deadline = time.monotonic() + 90
        while len(list(place.iterdir())) < 2:
            assert time.monotonic() < deadline, "No task has reached the other worker."
            time.sleep(0.01)

    class Meeting(DenseSIFT):
        place = None

        def _describe(self, *measured):
            if self.place:
                meet(self.place)
            return super()._describe(*measured)

    def score(model, X, y):
        meet(tmp_path / "search")
        return -log_loss(y, model.predict_proba(X))

    words = BagOfVisualWords(Meeting(), n_words=5, random_state=0).fit(X)
    words.descriptor_.place = tmp_path / "words"
    cnn = make_recipe("cnn").set_params(classifier__max_iter=2, classifier__width=4)
    grid = {"classifier__alpha": [0, 1e-3, 1]}
    search = GridSearchCV(cnn, grid, scoring=score, cv=3, n_jobs=-1, refit=False)
    for name, job in (
        ("words", lambda: words.transform(X)),
        ("search", lambda: search.fit(X, y).cv_results_["mean_test_score"]),
    ):
        with parallel_config(backend="dask"):
            remote = job()
        assert {int(it.name) for it in (tmp_path / name).iterdir()} == {it.pid for it in workers}
        np.testing.assert_array_equal(remote, job())

    def inside():
        with parallel_config(backend="dask"), Team(None) as team:
            time.sleep(0.5)
            return team.size

    pinned = next(iter(client.nthreads()))
    assert min(
        client.gather([client.submit(inside, pure=False, workers=pinned) for _ in range(2)])
    ) <= max(1, os.cpu_count() // 2)

    monkeypatch.chdir(folder)  # the workers run elsewhere, so they cannot see this path
    with parallel_config(backend="dask"), pytest.raises(FileNotFoundError, match="flat/00.png"):
        words.transform([*X, "flat/00.png"])

    outputs = [tmp_path / "remote.json", tmp_path / "local.json"]
    for output, where in zip(
        outputs, (["--scheduler", client.scheduler.address], ["--jobs", "1"]), strict=True
    ):
        assert (
            main(["compare", str(folder), "--models", "polar", "--json", str(output), *where]) == 0
        )
    remote, local = (
        json.loads(output.read_text())["models"]["polar"]["predictions"] for output in outputs
    )
    assert remote == local


@pytest.mark.slow
def test_a_comparison_outlives_a_worker_and_sends_its_array_once(cluster, digits, tmp_path):
    client, workers = cluster
    X, y = np.kron(digits[0], np.ones((1, 16, 16), np.uint8)), digits[1]
    models = {
        f"alpha {a}": make_recipe("polar").set_params(features__n_radii=n, classifier__alpha=a)
        for n, a in enumerate([1e-3, 1e-2, 0.1, 1], 3)
    }
    gate = tmp_path / "open"

    def pause(features):
        (tmp_path / f"{os.getpid()}.waiting").touch()
        while not gate.exists():
            time.sleep(0.01)
        return features

    for model in list(models.values())[1:]:  # one model runs freely; the rest wait for the kill
        model.steps.insert(1, ("pause", FunctionTransformer(pause)))

    def remote():
        with parallel_config(backend="dask", client=client):
            return compare(models, X, y)

    def holders(dask_scheduler):
        """For each time that the data was sent, the workers that have it."""
        sent = (task for task in dask_scheduler.tasks.values() if task.prefix.name == "unwrapped")
        return [[worker.address for worker in task.who_has or ()] for task in sent]

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(remote)
        try:
            wait_until(lambda: all((tmp_path / f"{w.pid}.waiting").exists() for w in workers))
            (addresses,) = client.run_on_scheduler(holders)
            victim = client.run(os.getpid)[addresses[0]]
            next(worker for worker in workers if worker.pid == victim).kill()
            assert not running.done()
        finally:
            gate.touch()
        result = running.result(120)
    for name, local in compare(models, X, y, n_jobs=1).items():
        np.testing.assert_array_equal(result[name].predictions, local.predictions)
