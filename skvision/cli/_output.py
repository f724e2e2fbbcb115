"""Printing messages and writing tables."""

import math
import sys
from collections.abc import Iterable

from skvision._runtime.text import csv_text, printable


def say(kind: str, message: object) -> None:
    """Print one line on standard error."""
    sys.stdout.flush()  # keeps lines whole if both streams go to one file
    print(f"skvision: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)


def number(value: float) -> str:
    """Format a confidence or a familiarity. NaN becomes empty text."""
    return "" if math.isnan(value) else f"{value:.3f}"


def write_csv(path: str, rows: Iterable[Iterable[object]]) -> None:
    """Write a table."""
    from skvision._runtime.files import write_text  # it imports NumPy, which --help does not need

    write_text(path, csv_text(rows))
