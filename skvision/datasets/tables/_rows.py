"""From a table's bytes to its rows of cells."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from skvision.datasets._listing import option
from skvision.datasets._walk import ENDINGS, is_image_name, normal, other_entries
from skvision.datasets._words import plain_split

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".jsonl", ".lst")
_MOST_BYTES = 2**30
_PATH_FIRST = re.compile(rf"([^\"]*?(?:{'|'.join(map(re.escape, ENDINGS))}))(?:\s+|$)(.*)", re.I)
_ALL_QUOTED = re.compile(r'"[^"\n]*"([,;\t ]"[^"\n]*")+\n')
_PREDICTED = re.compile(r"\bpath\W+label\W+confidence\b")
_PREDICTED_OTHERWISE = re.compile(r"\b(confidence_.*\bconfidence_|interval_low\W+interval_high\b)")


class Row(NamedTuple):
    """A row that is not blank, and the number of its line."""

    line: int
    cells: list[str]


def tables_in(folder: Path) -> list[Path]:
    """The files in a folder that may be label tables."""
    named = (path for path in other_entries(folder) if path.suffix.lower() in TABLE_ENDINGS)
    return [path for path in named if path.is_file() and not path.name.startswith("~$")]


def read_text(path: Path, encoding: str | None) -> tuple[str, bool]:
    """Return a file's text, and whether Windows-1252 had to be assumed."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is larger than 1 GiB, the limit for a label table.")
    from bs4 import UnicodeDammit  # slow to import, and few commands need it

    content = path.read_bytes()
    if encoding is not None:
        try:
            return content.decode(encoding).lstrip("\ufeff"), False
        except (UnicodeError, LookupError) as error:
            raise ValueError(f"{path} is not text in {encoding}: {error}.") from None
    found = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    text, used = found.unicode_markup or "", found.original_encoding or ""
    expected = used in ("utf-8", "utf-16le", "utf-16be", "windows-1252")
    if not expected or found.contains_replacement_characters or "\0" in text:
        raise ValueError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8', or name "
            f"its encoding with {option('encoding')}."
        )
    return text, used == "windows-1252"


def _separated(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [normal(cell.strip()) for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}. Is a quote left open?") from None


def _spaced(text: str) -> list[Row]:
    """Lines of ``path label``. The path may hold spaces, and so may the label."""
    rows, after_path = [], {}
    for number, line in enumerate(map(str.strip, normal(text).split("\n")), 1):
        if match := _PATH_FIRST.fullmatch(line):
            rows.append(Row(number, [match[1]]))
            after_path[number] = match[2]
        elif line and not re.match(r"#(?!\d)", line):  # "#12" is a name, not a comment
            rows += [Row(number, row.cells) for row in _separated(line, " ")]
    # What follows the path is several columns only if every line has as many words.
    are_columns = len({len(rest.split()) for rest in after_path.values() if rest}) == 1
    lasts = {rest.split()[-1] for rest in after_path.values() if rest}
    ends_in_split = len(lasts) > 1 and all(map(plain_split, lasts))
    for number, cells in rows:
        rest = after_path.get(number, "")
        if are_columns:
            cells += [cell for row in _separated(rest, " ") for cell in row.cells]
        else:
            cells += rest.rsplit(None, 1) if ends_in_split else [rest]
    return rows


def _json_cell(value: object) -> str:
    if isinstance(value, list) and len(value) <= 1:
        return _json_cell(value[0]) if value else "[]"
    if value is None or isinstance(value, str):
        return normal((value or "").strip())
    return json.dumps(value, ensure_ascii=False)


def _json_lines(text: str) -> list[Row]:
    """One object a line. Their keys make the header."""
    records = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            records[number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"line {number}: this is not JSON: {error}.") from None
        if not isinstance(records[number], dict):
            raise ValueError(f'line {number}: expected an object, as {{"file_name": ...}}.')
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    if len(names) > 1000:
        raise ValueError("with more than 1,000 different keys, is over the limit for a table.")
    rows = [Row(n, [_json_cell(r.get(name)) for name in names]) for n, r in records.items()]
    return [Row(0, names), *rows] if names else []


def _is_whole_name(cell: str) -> bool:
    return is_image_name(cell) and ";" not in cell and "\t" not in cell


def _delimited(text: str) -> list[Row]:
    """Split at the separator that isolates most file names, or else divides most rows."""
    if _ALL_QUOTED.match(text) and '"' in text.partition("\n")[2]:
        # R quotes all text, so a bare NA is its missing value, and "NA" a name.
        text = re.sub(r'("[^"]*")|(?<=[,;\t ])NA(?=[,;\t \n]|$)', lambda m: m[1] or '""', text)
    start = text[:100_000]  # shorter than the longest cell that `csv` takes

    def score(separator: str) -> tuple[int, int]:
        wide = [cells for _, cells in islice(_separated(start, separator), 500) if len(cells) > 1]
        return sum(any(map(_is_whole_name, cells)) for cells in wide), len(wide)

    # A comma may be part of every name; a tab or a semicolon rarely is, so they win a tie.
    separator = max("\t;,|", key=score)
    naming, wide = score(separator)
    lines = sum(1 for _ in islice(_separated(start, separator), 500))
    listed = sum(bool(_PATH_FIRST.fullmatch(line)) for line in start.split("\n")[:500])
    is_separated = naming or (2 * wide >= lines and 2 * listed <= lines)
    return list(_separated(text, separator)) if is_separated else _spaced(text)


def split_rows(text: str, path: Path) -> list[Row]:
    """Return the rows of a CSV file, of a list of ``path label``, or of JSON lines."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return _json_lines(text) if path.suffix.lower() == ".jsonl" else _delimited(text)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None


def holds_predictions(path: Path) -> bool:
    """Whether a table is a sample submission, or from `skvision predict`, even if saved again."""
    if "submission" in path.stem.lower():
        return True
    with path.open("rb") as file:
        start = file.read(20_000).replace(b"\0", b"").decode("ascii", "ignore").splitlines()[:50]
    if start and _PREDICTED_OTHERWISE.search(start[0]):  # several labels, or a number
        return True
    if not start or not _PREDICTED.search(start[0]):
        return False
    header, *rows = (cells for _, cells in split_rows("\n".join(start), path))
    if "confidence" not in header:
        return False
    # Our confidences are fractions. A person would write "high", or 4 out of 5.
    cells = [cell for row in rows for cell in row[header.index("confidence") :][:1]]
    return all(re.fullmatch(r"(0([.,]\d+)?|1([.,]0+)?)?", cell) for cell in cells)
