"""Noting which files the loaders find and read, so that a command does not overwrite one."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_noted: ContextVar[list[Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def noted_inputs() -> Iterator[list[Path]]:
    """Gather the files that are noted inside."""
    paths: list[Path] = []
    token = _noted.set(paths)
    try:
        yield paths
    finally:
        _noted.reset(token)


def note_input(path: Path) -> Path:
    """Say that this file is about to be read, and return it."""
    if (paths := _noted.get()) is not None:
        paths.append(path)
    return path
