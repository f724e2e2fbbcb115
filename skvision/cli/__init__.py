"""The command line: arguments in, text out."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from skvision._runtime.text import printable
from skvision.cli._parser import make_parser


def say(kind: str, message: object) -> None:
    """Print one line on standard error."""
    print(f"skvision: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = make_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from skvision.cli import _commands  # slow to import, and --help does not need it

        with warnings.catch_warnings():
            said: set[str] = set()

            def show(message: object, *rest: object, **more: object) -> None:
                if str(message) not in said:
                    said.add(str(message))
                    say("warning", message)

            warnings.showwarning = show
            status: int = getattr(_commands, options.command)(options)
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
