"""skvision within a program that has its own ideas of parallel work."""

import os
import subprocess
import sys

import joblib
import numpy as np
import pytest

import skvision as sv
from skvision._runtime.parallel import threads
from skvision._runtime.parallel.pool import ThreadPool

LATE = """
import threading, numpy as np, skvision as sv
X, y = np.random.default_rng(0).integers(256, size=(24, 12, 12), dtype="uint8"), [0, 1] * 12
cnn, warp = sv.CNNClassifier([], 8, max_iter=1, n_jobs=2), sv.PolarWarp(n_jobs=2)
compare = sv.compare
def serve():
    threading.main_thread().join()
    print(len(cnn.fit(X, y).predict(X)), len(warp.fit_transform(X)))
    print(compare(["polar"], X, y, cv=2, n_jobs=2, duplicates="ignore").best)
threading.Thread(target=serve).start()
"""


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_any_joblib_backend_gives_the_same(backend, striped):
    def work():
        result = sv.compare(["polar"], *striped, cv=2, duplicates="ignore", random_state=0)
        return sv.PolarWarp().fit_transform(striped[0]), result["polar"].predictions

    with joblib.parallel_config(n_jobs=1):
        expected = work()
    with joblib.parallel_config(backend=backend, n_jobs=2):
        np.testing.assert_equal(work(), expected)


@pytest.mark.slow
def test_a_thread_may_outlive_the_main_one():
    done = subprocess.run([sys.executable, "-c", LATE], capture_output=True, text=True, timeout=200)
    assert done.stdout.split() == ["24", "24", "polar"], done.stderr


@pytest.mark.slow
def test_all_cores_are_used_again_after_a_local_cluster(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(threads, "_machine_cores", lambda: 8)
    monkeypatch.setattr(threads, "_LIMIT_AT_IMPORT", "")
    before = dict(os.environ)
    try:
        with distributed.LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None):
            pass
        assert threads.Team(None).size == 8
        os.environ["OMP_NUM_THREADS"] = "3"
        assert threads.Team(None).size == 3
    finally:
        os.environ.clear()
        os.environ.update(before)


def test_the_pool_hands_on_results_and_errors():
    with ThreadPool(2) as pool:
        assert list(pool.map(abs, range(-9, 0))) == list(range(9, 0, -1))
        assert isinstance(pool.submit(divmod, 1, 0).exception(), ZeroDivisionError)
