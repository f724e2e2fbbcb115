"""Reading numbers as spreadsheets write them: with decimal commas, thousands separators and units.

The cells of a column are read together, because "1,5" in one row tells what "1,250" means.
"""

import math
import re
import unicodedata
from collections.abc import Iterable

# A hyphen after a letter, as in "age-25", is no minus sign. "<5" and "90+" are no numbers.
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<before>[^-+\d.,<>≤≥~(]*)(?P<late_sign>(?<!\w)[-+])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    r" ?(?P<after>(?:[^-+\d.,) ]\D*(?:(?<=m)[23])?)?)"
)
_GROUPED = r"[1-9]\d{0,2}(?:[%s' ]\d{2,3})*[%s' ]\d{3}"  # India groups by two digits
_CONVENTIONS = {
    decimal: re.compile(rf"(\d*|{_GROUPED % (thousands, thousands)})(?:[{decimal}](\d*))?")
    for decimal, thousands in (".,", ",.")
}
_MISSING_CODE = re.compile(r"(-1|-9|-?99+)([.,]0)?")
_PLAIN_SIGNS = str.maketrans("\u2212\u2010\u2012\u2013\u2014\u2019", "-----'")


def _quantity(cell: str) -> tuple[dict[str, float], str]:
    """A cell's value under each decimal separator that fits it, and its unit."""
    text = unicodedata.normalize("NFKC", cell).translate(_PLAIN_SIGNS)
    if not (parts := _QUANTITY.fullmatch(text.strip())):
        return {}, ""
    sign, exponent, values = parts["sign"] or parts["late_sign"] or "", parts["exponent"] or "", {}
    for decimal, pattern in _CONVENTIONS.items():
        if match := pattern.fullmatch(parts["digits"]):
            whole = re.sub(r"\D", "", match[1])
            if math.isfinite(value := float(f"{sign}{whole}.{match[2] or 0}{exponent}")):
                values[decimal] = value
    unit = f"{parts['before']} {parts['after']}".strip(" _")
    return values, re.sub(r"(?<=\w{3})s$", "", unit)


def are_quantities(cells: Iterable[str]) -> bool:
    """Whether all cells are numbers, perhaps with one unit. "01_cat" and "02_dog" are names."""
    units = {""}
    for cell in cells:
        values, unit = _quantity(cell)
        units.add(unit)
        if not values or len(units) > 2 or cell[0].isalpha():
            return False
    return True


def read_numbers(places: dict[str, str], decimal: str | None) -> tuple[dict[str, float], str]:
    """Each cell's number, and the unit that they share. `places` says where each cell stands.

    `decimal` is the separator to assume for "1.250", if no other cell decides.
    """
    read = {cell: _quantity(cell) for cell in places}
    units: dict[str, str] = {}
    for cell, (values, unit) in read.items():
        if not values:
            raise ValueError(f"{places[cell]}: {cell!r} is not a number. Correct or remove it.")
        if unit or any(values.values()):  # 0 needs no unit
            units.setdefault(unit, cell)
        if len(units) > 1:
            raise ValueError(
                f"{places[cell]}: {cell!r} has a different unit from {next(iter(units.values()))!r}"
                ". Write all numbers in one unit."
            )
    unit = next(iter(units), "")
    is_money = any(unicodedata.category(char) == "Sc" for char in unit)
    used = {mark for values, _ in read.values() if len(values) == 1 for mark in values}
    sizes = {cell: min(map(abs, values.values())) for cell, (values, _) in read.items()}
    largest = max(sizes, key=sizes.__getitem__)
    if "." not in largest and sizes[largest] >= 100:  # beside 844, "1.168" may well be 1168
        decimal = None
    numbers = {}
    for cell, (values, _) in read.items():
        if len(set(values.values())) == 1:
            numbers[cell] = max(values.values())
        elif len(used) == 1:
            numbers[cell] = values[min(used)]
        elif not used and is_money:  # prices do not have three decimals
            numbers[cell] = max(values.values(), key=abs)
        elif not used and decimal and decimal in cell:
            numbers[cell] = values[decimal]
        else:
            small, large = sorted(values.values(), key=abs)
            raise ValueError(
                f"{places[cell]}: {cell!r} may be {small:g} or {large:g}. Save the numbers without "
                "thousands separators, or with other than three decimals."
            )
    return numbers, unit


def missing_codes(numbers: dict[str, float]) -> list[str]:
    """The cells such as -1 or 999 that lie apart from the other numbers, as codes for "missing"."""
    codes = [cell for cell in numbers if _MISSING_CODE.fullmatch(cell)]
    others = {value for cell, value in numbers.items() if cell not in codes}
    if len(others) < 3:
        return []
    low, high = min(others), max(others)
    reach = (high - low) / 2
    lowest = 0 if low >= 0 and len(others) > 10 else min(low - reach, 0)  # a grade may be -1
    return [it for it in codes if not lowest <= numbers[it] <= max(high + reach, 0)]
