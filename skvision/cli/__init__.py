"""The command line: arguments in, text out."""

import importlib
import io
import os
import sys
import time
import warnings
from collections.abc import Sequence

from skvision.cli._output import say
from skvision.cli._parser import make_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = make_parser().parse_args(arguments)
    options.started = time.time()  # a time limit includes the imports and the reading of DATA
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Commands are slow to import, and --help needs none.
        command = importlib.import_module(f"skvision.cli._{options.command}")
        with warnings.catch_warnings():
            said: set[str] = set()

            def show(message: object, *rest: object, **more: object) -> None:
                if str(message) not in said:
                    said.add(str(message))
                    say("warning", message)

            warnings.showwarning = show
            status: int = command.run(options)
            return status
    except KeyboardInterrupt:
        say("error", "interrupted")
        return 130
    except BrokenPipeError:  # as in `skvision predict ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        expected = isinstance(error, ValueError | OSError | ImportError | RuntimeError)
        say("error", error if expected else f"{type(error).__name__}: {error}")
        return 1
