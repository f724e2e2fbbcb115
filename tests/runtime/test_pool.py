"""The pool of threads."""

import threading

import pytest

from skvision._runtime.parallel.pool import ThreadPool


def test_a_thread_whose_start_was_interrupted_ends_with_the_others(monkeypatch):
    start, started = threading.Thread.start, []

    def interrupted(thread):
        start(thread)
        started.append(thread)
        if len(started) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    pool = ThreadPool(3)
    assert pool.submit(abs, -1).result() == 1
    with pytest.raises(KeyboardInterrupt):
        pool.submit(abs, -2)
    pool.shutdown(wait=False)
    for thread in started:
        thread.join(10)
    assert not any(thread.is_alive() for thread in started)
