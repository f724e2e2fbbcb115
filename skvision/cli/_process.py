"""A command's standard streams and signals: whatever happens to them, no work is lost."""

import errno
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO, cast


class Forgiving:
    """A stream that remembers a failure to write, and does not raise it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    @contextmanager
    def _forgiven(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            # What is still buffered goes nowhere, or Python would complain of it on exit.
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        with self._forgiven():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiven():
            self._stream.flush()

    @property
    def reader_has_gone(self) -> bool:
        """As after ``skvision predict ... | head``. Windows calls it an invalid argument."""
        number = self.failure and self.failure.errno
        return isinstance(self.failure, BrokenPipeError) or number == errno.EINVAL


def _occupy_closed_descriptors() -> None:
    """Or the next file that is opened would become a standard stream, of the workers too."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)


@contextmanager
def forgiving_streams() -> Iterator[Forgiving]:
    """Let printing never fail, so that a command gets to write its files. Yield standard output."""
    _occupy_closed_descriptors()
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # it was closed; joblib needs one until Python exits
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    out, err = Forgiving(sys.stdout), Forgiving(sys.stderr)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
        try:
            yield out
        finally:
            out.flush()
            err.flush()


def output_is_lost() -> bool:
    """Whether nothing that is printed arrives any more."""
    return getattr(sys.stdout, "failure", None) is not None


class Terminated(KeyboardInterrupt):
    """Another process asked this one to end. Its argument is the signal's number."""


@contextmanager
def orderly_termination() -> Iterator[None]:
    """Let `kill` and a closed terminal act as Ctrl-C does: workers and temporary files go too."""

    def stop(number: int, frame: object) -> None:
        raise Terminated(number)

    with ExitStack() as stack:
        for name in "SIGTERM", "SIGHUP":
            number = getattr(signal, name, None)
            is_main = threading.current_thread() is threading.main_thread()
            if number and is_main and signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
