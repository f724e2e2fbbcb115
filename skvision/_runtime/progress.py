"""Progress on standard error: one bar in a terminal, and a line now and then elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from skvision._runtime.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_SECONDS_BETWEEN_LINES = 15


@dataclass
class Bar:
    """The progress of a job. The `total` of its steps is None if it is not known."""

    title: str
    total: float | None
    done: float = 0
    note: str = ""
    heading: str = ""  # lines that a terminal shows above the bar
    start: float = field(default_factory=time.monotonic)

    def status(self, inner: "Bar | None") -> tuple[float | None, str]:
        """The fraction that is done, and the text beside it. `inner` is a nested job."""
        return None if self.total is None else self.done / max(self.total, 1), ""


class _Display:
    """The outermost bar. The one within it appears as a few words beside it."""

    def __init__(self) -> None:
        from rich.console import Console

        self.console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        can_redraw = self.console.is_interactive or self.console.is_jupyter
        self.is_live = can_redraw and _is_main_thread()
        self.bars: list[Bar] = []
        self._last_line = time.monotonic()

    def print(self, text: str) -> None:
        self._last_line = time.monotonic()
        self.console.print(printable(text), soft_wrap=True)

    def _status(self) -> tuple[Bar, float | None, str]:
        bar, inner, *_ = *self.bars, None
        assert bar is not None
        share, remark = bar.status(inner)
        step = "" if inner is None else f"{inner.title} {_percent(inner.status(None)[0])}".strip()
        words = _percent(share), remark, ": ".join(filter(None, (bar.note, step)))
        return bar, share, printable(", ".join(filter(None, words)))

    def _render(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        bar, share, words = self._status()
        title, line = printable(bar.title), Table.grid(padding=(0, 1))
        for width in len(title), 16, max(1, min(len(words), self.console.width - len(title) - 18)):
            line.add_column(width=width, no_wrap=True)
        line.add_row(Text(title), ProgressBar(1, share or 0, pulse=share is None), Text(words))
        return Group(Text(f"{bar.heading}\n", no_wrap=True), line) if bar.heading else line

    def _print_until(self, ended: threading.Event) -> None:
        while not ended.wait(1):
            if time.monotonic() > self._last_line + _SECONDS_BETWEEN_LINES:
                bar, _, words = self._status()
                self.print(f"{bar.title}: {words}")

    @contextmanager
    def running(self) -> Iterator[None]:
        """A thread keeps the display up to date, since the main one may be waiting for workers."""
        from rich.live import Live

        with ExitStack() as stack:
            if self.is_live:
                live = Live(
                    console=self.console,
                    get_renderable=self._render,
                    transient=True,
                    redirect_stdout=False,
                    refresh_per_second=2,
                )
                stack.enter_context(live)
            else:
                ended = threading.Event()
                thread = threading.Thread(target=self._print_until, args=(ended,), daemon=True)
                thread.start()
                stack.callback(thread.join)
                stack.callback(ended.set)
            yield


# A terminal has room for one live display. The main thread owns it, and nested bars join it.
_displays: list[_Display] = []


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def log(text: str) -> None:
    """Print a permanent line, above any progress bar."""
    if sys.stderr is None:  # it is closed, and print would take standard output
        return
    if display := next(iter(_displays), None):
        display.print(text)
    else:
        print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def showing(bar: Bar) -> Iterator[bool]:
    """Show a bar during the calls inside. Yield whether it is drawn in a terminal."""
    with ExitStack() as stack:
        if _displays and _is_main_thread():
            display = _displays[0]
            display.bars.append(bar)
            stack.callback(display.bars.pop)
        else:
            display = _Display()
            display.bars.append(bar)
            stack.enter_context(display.running())
            if _is_main_thread():
                _displays.append(display)
                stack.callback(_displays.clear)
        yield display.is_live


@contextmanager
def progress(title: str, total: int | None, verbose: int) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps=1, note="")``.

    The progress shows when `verbose` is set or an outer bar shows. If standard error is not a
    terminal, `verbose` also prints each note on a line.
    """
    if not (verbose or (_displays and _is_main_thread())):
        yield lambda steps=1, note="": None
        return
    with showing(bar := Bar(title, total)) as is_live:

        def advance(steps: int = 1, note: str = "") -> None:
            bar.done, bar.note = bar.done + steps, note or bar.note
            if verbose and note and not is_live:
                log(f"{title}: {note}")

        yield advance
