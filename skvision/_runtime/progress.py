"""Progress bars on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from skvision._runtime.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 15

# A terminal has room for one live display. The main thread owns it, and nested bars join it.
_displays: list["Progress"] = []


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def log(text: str) -> None:
    """Print a line that stays, above any bars."""
    display = next(iter(_displays), None)
    if sys.stderr is None:  # it is closed, and print would take standard output
        return
    if display is None or display.disable:
        print(printable(text), file=sys.stderr, flush=True)
    else:
        display.console.print(printable(text), soft_wrap=True)


@contextmanager
def progress(title: str, total: int, verbose: int) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps=1, note="")``.

    A bar shows when `verbose` is set or an outer bar shows. Where standard error is no terminal,
    `verbose` prints each note on a line instead, and long work within it a line now and then.
    """
    display = next(iter(_displays), None) if _is_main_thread() else None
    if display is None and not verbose:
        yield lambda steps=1, note="": None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with ExitStack() as stack:
        if display is None:
            console = Console(stderr=True, markup=False, emoji=False, highlight=False)
            live = console.is_terminal or console.is_jupyter
            display = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TextColumn("{task.percentage:3.0f}%"),
                TimeElapsedColumn(),
                TextColumn("{task.fields[note]}", markup=False),
                console=console,
                transient=True,
                redirect_stdout=False,
                refresh_per_second=2,
                disable=not (live and _is_main_thread()),
            )
            if not display.disable:
                stack.enter_context(display)
            if _is_main_thread():
                _displays.append(display)
                stack.callback(_displays.clear)
        task = display.add_task(printable(title), total=total, note="")
        stack.callback(display.remove_task, task)

        done, last_line = 0, time.monotonic()

        def advance(steps: int = 1, note: str = "") -> None:
            nonlocal done, last_line
            done += steps
            display.advance(task, steps)
            if note:
                display.update(task, note=printable(note))
            is_overdue = time.monotonic() > last_line + _SECONDS_BETWEEN_LINES
            if display.disable and ((verbose and note) or is_overdue):
                last_line, text = time.monotonic(), note or f"{done / max(total, 1):.0%}"
                display.console.print(printable(f"{title}: {text}"), soft_wrap=True)

        yield advance
