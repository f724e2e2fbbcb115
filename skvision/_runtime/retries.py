"""Trying again what may fail only for a moment."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

R = TypeVar("R")


def retried(
    call: Callable[[], R], errors: tuple[type[Exception], ...], pauses: Iterable[float]
) -> R:
    """Call once, and again after each pause (in seconds) for as long as one of `errors` comes."""
    for pause in pauses:
        with suppress(*errors):
            return call()
        time.sleep(pause)
    return call()
