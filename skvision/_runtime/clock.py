"""Timing work, and stopping it at a deadline.

The loops in `parallel.threads` check the deadline, so all of our own long work can be stopped.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple


class OutOfTime(BaseException):
    """The deadline stopped the work. It is not an `Exception`, which a grid search would catch."""


@dataclass
class Stopwatch:
    """The seconds that some work would have taken with nothing in the cache."""

    seconds: float = 0.0
    reused: float = 0.0  # the part of them that the cache saved


class _Clock(NamedTuple):
    end: float = math.inf  # a `time.time`, so that other processes share it
    watch: Stopwatch | None = None


_clock = ContextVar("clock", default=_Clock())  # noqa: B039


@contextmanager
def _set(clock: _Clock) -> Iterator[None]:
    token = _clock.set(clock)
    try:
        yield
    finally:
        _clock.reset(token)


@contextmanager
def deadline(end: float) -> Iterator[None]:
    """Set the deadline of the calls inside to `end`, unless an outer deadline is earlier."""
    outer = _clock.get()
    with _set(outer._replace(end=min(end, outer.end))):
        yield


def seconds_left() -> float:
    """The time until the deadline, which is infinite if there is none."""
    return _clock.get().end - time.time()


def check_deadline(needed: float = 0) -> None:
    """Raise `OutOfTime` unless `needed` seconds are left."""
    if seconds_left() < needed:
        raise OutOfTime


def _add(seconds: float, reused: float) -> None:
    if (watch := _clock.get().watch) is not None:
        watch.seconds += seconds
        watch.reused += reused


def add_cached_time(seconds: float) -> None:
    """Add the time of reused work to the running `stopwatch`, if there is one."""
    _add(seconds, reused=seconds)


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """Measure the calls inside. Their cached time also counts on any outer stopwatch."""
    watch, start = Stopwatch(), time.perf_counter()
    try:
        with _set(_clock.get()._replace(watch=watch)):
            yield watch
    finally:
        _add(watch.seconds, watch.reused)
        watch.seconds += time.perf_counter() - start


@contextmanager
def untimed() -> Iterator[None]:
    """Exclude the calls inside from the timing, as for a download, which happens only once."""
    with stopwatch() as watch:
        yield
    _add(-watch.seconds, -watch.reused)
