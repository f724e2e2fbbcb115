"""Users' text, made safe to show."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

# Controls, lone surrogates, and the separators of lines and of paragraphs.
_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
# These reverse the text after them. Joiners, which Persian and emoji need, are not among them.
_DIRECTIONS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def _is_control(char: str) -> bool:
    return (
        unicodedata.category(char) in _CATEGORIES or unicodedata.bidirectional(char) in _DIRECTIONS
    )


def printable(value: object) -> str:
    """Spell out control characters, which could move a cursor, break a line or reverse it."""
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in str(value))


def first_few(names: Sequence[object], most: int = 3) -> str:
    """List the first few names."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(printable(name) for name in names[:most]) + rest


def table(rows: Iterable[Sequence[object]]) -> str:
    """Lay out rows as plain text, the first column flush left and the others flush right."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *others]).rstrip())
    return "\n".join(lines)


def _cell(value: object) -> str:
    """Escape text that a spreadsheet would run as a formula."""
    text = printable(value)
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number else text


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV. All cells are quoted, so that a semicolon in a name starts no new one."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def duration(seconds: float) -> str:
    """Format an estimated time, rounded coarsely."""
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
