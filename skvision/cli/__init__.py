"""The command line: arguments in, text out."""

import importlib
import logging
import time
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from skvision._runtime.messages import collected_messages, logger
from skvision.cli._output import say
from skvision.cli._parser import make_parser
from skvision.cli._process import Terminated, orderly_termination, tolerant_streams


class _NotePrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("note", record.getMessage())


def _run(options: Namespace) -> int:
    # Commands are slow to import, and --help needs none.
    command = importlib.import_module(f"skvision.cli._{options.command}")
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.showwarning = lambda message, *rest, **more: say("warning", message)
        logger.addHandler(printer := _NotePrinter())
        stack.callback(logger.removeHandler, printer)
        options.messages = stack.enter_context(collected_messages())  # for pages and results
        status: int = command.run(options)
        return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    with tolerant_streams() as out:
        options = make_parser().parse_args(arguments)
        options.started = time.time()  # a time limit includes the imports and the reading of DATA
        try:
            with orderly_termination():
                status = _run(options)
        except KeyboardInterrupt as interruption:
            for text in getattr(interruption, "__notes__", ()):  # such as the scores so far
                print(text)
            is_signal = isinstance(interruption, Terminated)
            say("error", "terminated" if is_signal else "interrupted")
            return 128 + int(interruption.args[0]) if is_signal else 130
        except BrokenPipeError:  # an output file, such as /dev/stdout, was a closed pipe
            return 141
        except Exception as error:
            expected = isinstance(error, ValueError | OSError | ImportError | RuntimeError)
            say("error", error if expected else f"{type(error).__name__}: {error}")
            return 1
        out.flush()
        if out.reader_has_gone:
            return status or 141
        if out.failure:
            say("error", f"Cannot write to standard output: {out.failure.strerror}.")
            return 1
        return status
