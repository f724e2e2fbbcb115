"""What a cell may say besides a name: yes or no, or that a value is missing."""

import re
from functools import lru_cache

_YES = re.compile(
    r"(?i)1([.,]0*)?(e\+?0+)?|true|wahr|vrai|yes|y|ja|oui|s[ií]|present|checked|[x✓✔√☑☒✅]\ufe0f?"
)
_NO = re.compile(
    r"(?i)0([.,]0*)?(e\+?0+)?|false|falsch|faux|no|n|nein|non|absent|unchecked|[☐✗✘❌]"
)
# What spreadsheets, pandas and databases write for no value; and what may also be a class.
# A spreadsheet's errors are in its user's language: #N/B, #¡REF!, #DEEL/0!, #YOK, Err:502.
_MISSING = re.compile(
    r"#[¡¿]?[^\W\d_][\w. ]*(/0)?[!?]|#[^\W\d_a-z]/[^\W\d_a-z]!?"
    r"|#(NV|NB|YOK|HIÁNYZIK|NEDOSTUPNÝ|NENÍ_K_DISPOZICI|GETTING_DATA)"
    r"|(Err|Error|Erro|Errore|Erreur|Fehler|Fout) ?: ?5\d\d|<NA>|NaN|NULL|\[\]|\\N"
)
_PERHAPS_MISSING = re.compile(r"NA|(?i:n/a|n\.a\.|nan|null|tbd)|\?+|[-\u2013\u2014]")


@lru_cache(maxsize=256)
def truth(cell: str) -> bool | None:
    """Whether a cell says yes or no, as 1 and 0 do; None if it says neither."""
    if _YES.fullmatch(cell):
        return True
    return False if _NO.fullmatch(cell) else None


def is_flag(cells: list[str]) -> bool:
    """Whether all of a column's cells say yes or no, or are blank."""
    return None not in map(truth, set(cells) - {""})


def is_one_hot(columns: list[list[str]]) -> bool:
    """Whether each row says yes in exactly one of the columns."""
    return all([*map(truth, row)].count(True) == 1 for row in zip(*columns, strict=True))


def without_missing(cells: list[str]) -> list[str]:
    """A column's labels or groups, with "" for each mark of a missing value."""
    distinct = set(cells) - {""}
    missing = {value for value in distinct if _MISSING.fullmatch(value)}
    marks = {value for value in distinct - missing if _PERHAPS_MISSING.fullmatch(value)}
    others = distinct - missing - marks
    # One name in capitals after a "#" is an error in a language that the pattern lacks.
    hashed = {value for value in others if value.startswith("#")}
    if len(hashed) == 1 and min(hashed).isupper():
        marks, others = marks | hashed, others - hashed
    if len(others) > 1:  # beside one other value, a mark is the second class
        missing |= marks
    if "+" in others:
        missing -= {"-"}
    if all(re.fullmatch("[A-Z]{2,3}", value) for value in others):  # codes, as of continents
        missing -= {"NA"}
    if all(re.fullmatch(r"[-+]?[\d.,]+", value) for value in others - {"None"}) and len(others) > 2:
        missing |= {"None"}  # among names it is a class, such as that of no defect
    return ["" if value in missing else value for value in cells]
