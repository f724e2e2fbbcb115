"""Handle closed standard streams and termination signals, so that a command loses no work."""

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


class TolerantStream:
    """A stream that records its first write error instead of raising it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

    @contextmanager
    def _recording_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error
            # Discard what is still buffered, or Python would report the error again on exit.
            with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        with self._recording_errors():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._recording_errors():
            self._stream.flush()

    @property
    def reader_has_gone(self) -> bool:
        """Whether a pipe was closed, as by ``| head``. Windows reports that as EINVAL."""
        number = self.failure and self.failure.errno
        return isinstance(self.failure, BrokenPipeError) or number == errno.EINVAL


def _occupy_closed_descriptors() -> None:
    """Open closed standard streams, or the next file to be opened would take their place."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)


@contextmanager
def tolerant_streams() -> Iterator[TolerantStream]:
    """Suppress printing errors, so that a command still writes its files. Yield standard output."""
    _occupy_closed_descriptors()
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # it was closed; joblib needs one until Python exits
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    out, err = TolerantStream(sys.stdout), TolerantStream(sys.stderr)
    with redirect_stdout(cast(TextIO, out)), redirect_stderr(cast(TextIO, err)):
        try:
            yield out
        finally:
            out.flush()
            err.flush()


def output_is_lost() -> bool:
    """Whether writing to standard output has failed."""
    return getattr(sys.stdout, "failure", None) is not None


class Terminated(KeyboardInterrupt):
    """Another process asked this one to end. Its argument is the signal's number."""


@contextmanager
def orderly_termination() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP like Ctrl-C, which cleans up workers and temporary files."""

    def stop(number: int, frame: object) -> None:
        raise Terminated(number)

    with ExitStack() as stack:
        for name in "SIGTERM", "SIGHUP":
            number = getattr(signal, name, None)
            is_main = threading.current_thread() is threading.main_thread()
            if number and is_main and signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield
