"""Tables and sentences as a LaTeX fragment, which needs no package."""

import re
import unicodedata
from collections.abc import Sequence

from skvision._runtime.messages import warn
from skvision._runtime.text import first_few, printable
from skvision.report._tables import CaptionedTable

_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "{}$&#_%"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r'\texttt{"}',
        "`": r"\textasciigrave{}",
        "[": "{[}",  # this and the next would be read as part of the line break before them
        "*": "{*}",
    }
)
# pdflatex knows Latin-1, most of Latin Extended-A and a few more. Some need the font encoding T1.
_BEYOND_PDFLATEX = re.compile(
    "[^ -\u017e\u0218-\u021b\u2013\u2014\u2018-\u201a\u201c-\u201e\u2026\u20ac]"
    "|[\u0126\u0127\u0138\u013f\u0140\u0149\u0166\u0167]"
)
_NEEDS_T1 = re.compile("[ĄąĘęĮįŲųÐðÞþĐđŊŋ«»\u201a\u201e]")
_USE_T1 = (
    r"% Some of these letters need the font encoding T1, except under XeLaTeX and LuaLaTeX.",
    r"\ifdefined\Umathchar\else\renewcommand{\encodingdefault}{T1}\normalfont\fi",
)
_FIT = (
    r"% A table that is wider than the text gets smaller type, or is scaled if graphicx is loaded.",
    r"\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.15}",
    r"\newcommand{\skvisionfit}[1]{\sbox0{\footnotesize#1}%",
    r"  \ifdim\wd0>\linewidth\sbox0{\scriptsize#1}\fi",
    r"  \ifdim\wd0>\linewidth\ifdefined\resizebox",
    r"    \sbox0{\resizebox{\linewidth}{!}{\footnotesize#1}}%",
    r"  \else\sbox0{\tiny#1}\fi\fi\makebox[\linewidth]{\usebox0}}",
)


def _text(value: str) -> str:
    composed = unicodedata.normalize("NFC", " ".join(value.split()))  # macOS splits accents off
    escaped = printable(composed).translate(_ESCAPES)
    return re.sub("-(?=-)", "-{}", escaped)  # two hyphens would become a dash


def _cell(value: str) -> str:
    return re.sub(r"(?:^|(?<= ))-(?=\d)", "$-$", _text(value))


def _table(table: CaptionedTable) -> list[str]:
    cells = [[_text(row[0]), *map(_cell, row[1:])] for row in table.rows]
    # A long heading, such as "balanced accuracy", takes two lines so that its column is narrow.
    stacked = r"\\shortstack[r]{\1\\\\\2}"
    cells[0][1:] = (re.sub("^([a-z]{7,}) ([a-z]+)$", stacked, cell) for cell in cells[0][1:])
    if table.has_winner:
        cells[1][:2] = (rf"\textbf{{{cell}}}" for cell in cells[1][:2])
    header, *body = (" & ".join(row) + r" \\" for row in cells)
    return [
        r"\begin{table}[htbp]",
        rf"\caption{{{_text(table.caption)}}}",
        rf"\label{{tab:skvision-{table.name.replace('_', '-')}}}",
        r"\medskip",
        rf"\skvisionfit{{\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}}",
        r"\end{table}",
        "",
    ]


def latex(answer: Sequence[str], tables: Sequence[CaptionedTable], remarks: Sequence[str]) -> str:
    """A fragment to include in a document. It warns about letters that pdflatex cannot typeset."""
    lines = [*map(_text, answer), "", *(line for table in tables for line in _table(table))]
    lines += [r"\begin{itemize}", *(rf"\item {_text(it)}" for it in remarks), r"\end{itemize}"]
    text = "".join(lines)
    if lacking := list(dict.fromkeys(_BEYOND_PDFLATEX.findall(text))):
        warn(
            f"results.tex holds letters that pdflatex cannot typeset: {first_few(lacking, 5)}. "
            "Compile it with XeLaTeX or LuaLaTeX, and a font that has them."
        )
    encoding = _USE_T1 if _NEEDS_T1.search(text) else ()
    return "\n".join([r"\begingroup", *encoding, *_FIT, "", *lines, r"\endgroup", ""])
