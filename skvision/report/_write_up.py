"""A comparison as files for a paper: Markdown, LaTeX, CSV and figures."""

import hashlib
import math
import re
from pathlib import Path

import numpy as np

from skvision._runtime.files import atomic_write, write_text
from skvision._runtime.messages import note
from skvision._runtime.text import csv_text, printable
from skvision.evaluation import Ranking, findings
from skvision.report import _tables
from skvision.report._figures import FIGURES, figures_of
from skvision.report._latex import latex

WRITE_UP_FILES = (
    *(f"results.{kind}" for kind in ("md", "tex", "csv")),
    *(f"{name}.{kind}" for name in FIGURES for kind in ("pdf", "svg")),
)

_RECORD = ".skvision-write-up"  # the SHA-256 of each file that skvision wrote in the folder
# This matches markup, characters that would turn an address into a link, and list markers.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#@^{}]|:(?=\S)|(?<=www)\.|^[-+]|(?<=\d)[.)](?= )")


def _markdown(answer: list[str], tables: list[_tables.CaptionedTable], remarks: list[str]) -> str:
    def text(value: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(" ".join(value.split())))

    parts = [text(" ".join(answer))]
    for table in tables:
        header, *body = ([text(cell) for cell in row] for row in table.rows)
        if table.has_winner:
            body[0][:2] = (f"**{cell}**" for cell in body[0][:2])
        rule = [":--", *["--:"] * (len(header) - 1)]
        lines = (f"| {' | '.join(row)} |" for row in (header, rule, *body))
        parts += [text(table.caption), "\n".join(lines)]
    return "\n\n".join([*parts, "\n".join(f"- {text(it)}" for it in remarks)]) + "\n"


def _plain(number: float) -> str:
    """Ten significant digits without an exponent, so that small errors are not rounded to 0."""
    text = np.format_float_positional(number, 10, fractional=False, trim="-")
    return "" if math.isnan(number) else text


def _csv(comparison: Ranking) -> str:
    """A row for each model, with plain numbers."""
    keys = list(dict.fromkeys([comparison.metric, *comparison[comparison.best].scores]))
    intervals = ["score", "gap", "accuracy"] if "accuracy" in keys else ["score", "gap"]
    bounds = [f"{of}_{end}" for of in intervals for end in ("low", "high")]
    others = ["p_value", "fit_time", "predict_time", "model_size", "n_features"]
    rows = [["model", *keys, *bounds, *others, "best_params", "verdict", "kind", "settings"]]
    for name, result in comparison.items():
        numbers = [result.scores.get(key, math.nan) for key in keys]
        numbers += [end for of in intervals for end in getattr(result, f"{of}_interval")]
        numbers += [getattr(result, key) for key in others]
        tuned = str(result.best_params) if any(result.best_params) else ""
        texts = [tuned, result.verdict, result.kind, str(result.settings or "")]
        rows.append([name, *map(_plain, numbers), *texts])
    return csv_text(rows)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def earlier_write_up(folder: Path) -> dict[str, str]:
    """The digests of the files that a write-up would replace. Raise unless skvision wrote them."""
    record = folder / _RECORD
    known = record.read_text("ascii", "replace").split() if record.is_file() else []
    found = {
        name: _digest(path.read_bytes()) if path.is_file() else ""
        for name in WRITE_UP_FILES
        if (path := folder / name).exists()
    }
    if foreign := [name for name, digest in found.items() if digest not in known]:
        raise FileExistsError(
            f"A write-up in {folder} would replace files that skvision did not write, or that were "
            f"edited since: {', '.join(foreign)}. Give --write-up another folder, or move them."
        )
    return found


def write_up(comparison: Ranking, folder: Path) -> list[Path]:
    """Write some of `WRITE_UP_FILES`, and return their paths."""
    earlier = earlier_write_up(folder)
    # With width=0 the further scores get their own table, so that both fit on a printed page.
    content = findings(comparison), _tables.tables(comparison, width=0), _tables.remarks(comparison)
    texts = {
        "results.md": _markdown(*content),
        "results.tex": latex(*content),
        "results.csv": _csv(comparison),
    }
    files = {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
    for name, figure in figures_of(comparison).items():
        files |= {f"{name}.{kind}": figure.saved(kind).getvalue() for kind in ("pdf", "svg")}
    # The record comes first and covers both write-ups, so an interrupted one can be run again.
    write_text(folder / _RECORD, "\n".join([*earlier.values(), *map(_digest, files.values()), ""]))
    for name, data in files.items():
        with atomic_write(folder / name) as file:
            file.write(data)
    if stale := [name for name in earlier if name not in files]:
        for name in stale:
            (folder / name).unlink()
        note(f"Removed the figures of an earlier comparison from {folder}: {', '.join(stale)}.")
    return [folder / name for name in files]
