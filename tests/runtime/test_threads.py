import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

from skvision import RawPixels
from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.parallel import threads
from skvision._runtime.parallel.threads import Team


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(threads, "_machine_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def limits():
    return cv2.getNumThreads(), [
        info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"
    ]


def test_what_none_means(monkeypatch):
    assert [Team(n).size for n in (None, 3, -1, -2)] == [8, 3, 8, 7]
    with joblib.parallel_config(n_jobs=2):
        assert Team(None).size == 2
    with Team(3):
        assert Team(None).size == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert Team(None).size == 4


def test_a_worker_process_gets_its_allowance():
    sizes = joblib.Parallel(2)(joblib.delayed(lambda: Team(None).size)() for _ in range(2))
    assert sizes == [max(1, joblib.cpu_count() // 2)] * 2


def test_overlapping_calls_share_the_cores_and_restore_the_limits():
    before, both, first_left = limits(), threading.Barrier(2, timeout=30), threading.Event()

    def call(is_first):
        with Team(None) as team:
            both.wait()
            shared = team.size
            both.wait()
            is_first or first_left.wait(30)
            seen = shared, limits()
        first_left.set()
        return seen

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, [True, False])) == [(4, (1, [1] * len(before[1])))] * 2
    assert limits() == before


def test_an_error_on_any_thread_ends_the_map():
    before = limits()
    with pytest.raises(ZeroDivisionError), Team(3) as team:
        team.map(lambda n: 1 / n, range(-50, 50))
    assert limits() == before


@pytest.mark.slow
def test_transformers_follow_a_configured_backend(striped):
    with joblib.parallel_config(backend="loky", n_jobs=2):
        rows = RawPixels().fit_transform(striped[0])
    np.testing.assert_array_equal(rows, RawPixels(n_jobs=1).fit_transform(striped[0]))


def test_fingerprints_follow_values_and_code():
    def scaled(factor):
        return lambda x: x * factor

    values = [
        1,
        1.5,
        "1",
        True,
        None,
        [1],
        [[1]],
        {1: 1},
        {1},
        np.ones(1),
        np.ones((1, 1)),
        scaled(1),
        scaled(2),
        lambda x: x,
        RawPixels(),
        RawPixels(3),
    ]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint(RawPixels(n_jobs=4), np.eye(3).T) == fingerprint(RawPixels(), np.eye(3))
