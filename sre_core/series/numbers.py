"""Columns of text as numbers, whichever way they mark decimals and thousands."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.settings import TextFormat
from sre_core.series.table import Table, quoted

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "–", "—", ".", "..", ":"})


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’\xa0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_bound(cell: str) -> bool:
    """Such as "<5"."""
    return cell.startswith(("<", ">", "≤", "≥")) and is_number(cell[1:].removeprefix("=").lstrip())


def floats_or_none(cells: Sequence[str]) -> Array | None:
    """For telling what a column is: its numbers if all are finite, with any comma taken as a decimal mark."""
    try:
        values = np.array([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def unambiguous(value: float, decimal: str) -> str:
    """As text that `numbers` reads back as it was, with no doubt about its mark."""
    text = repr(value).removesuffix(".0")
    return (text + "0" * ("." in text and bool(_PATTERNS[","].fullmatch(text)))).replace(".", decimal)


def markers(style: TextFormat) -> list[str]:
    """The user's own marks of a missing value."""
    return [str(mark).casefold() for mark in (style.missing if isinstance(style.missing, list) else [style.missing])]


def numbers(table: Table, columns: Sequence[int], style: TextFormat, typed_by_hand: bool = False) -> Array:
    """The columns as (rows, columns), with NaN where a value is missing. Programs write no marks for thousands."""
    declared = markers(style)
    missing = MISSING | set(declared)
    present = {c: {cell for cell in set(table.columns[c]) if cell.casefold() not in missing} for c in columns}
    cells = set().union(*present.values())
    decimal = "." if table.delimiter is None else style.decimal or _decimal(table, present, cells, typed_by_hand)
    if bad := {cell for cell in cells if not _PATTERNS[decimal].fullmatch(cell)}:
        place, cell = _first(table, columns, bad)
        raise InputError(
            f"{place}: {quoted(cell)} is not a number with the decimal mark {decimal!r}. "
            "Correct it, list it under `missing`, or leave the column out of `channels`."
        )
    drop = str.maketrans({"−": "-", **dict.fromkeys(".,' ’\xa0\u202f"), decimal: "."})
    values = {cell: float(cell.translate(drop)) for cell in cells}
    result = np.array([[values.get(cell, np.nan) for cell in table.columns[c]] for c in columns]).T
    result[np.isin(result, [float(m) for m in declared if re.fullmatch(r"-?\d+\.?\d*", m)])] = np.nan
    return result


def _decimal(table: Table, present: Mapping[int, set[str]], cells: set[str], typed_by_hand: bool) -> str:
    """The mark that the cells prove. 1,234 proves nothing; nor does 1.234 among counts, or beside semicolons."""
    point, comma = ({cell for cell in cells if pattern.fullmatch(cell)} for pattern in _PATTERNS.values())
    if point != comma:
        return "." if len(point) >= len(comma) else ","
    doubtful = {cell for cell in point if "," in cell or ("." in cell and table.delimiter == ";")}
    for column in present.values() if typed_by_hand else ():
        if _are_counts(column & point):
            doubtful |= {cell for cell in column & point if "." in cell}
    if doubtful:
        place, cell = _first(table, present, doubtful)
        raise InputError(
            f"{place}: the mark in {quoted(cell)} could stand for decimals or for thousands. "
            'Set decimal = "." or decimal = ",".'
        )
    return "."


def _are_counts(cells: set[str]) -> bool:
    """Whether whole numbers stand beside those like 1.203, other than as a curve's start at 0 or 1.

    One of four digits shows that thousands go unmarked. A program that wrote 1.450 would write 5 as 5.000.
    """
    whole = [len(cell) for cell in cells if cell.isdigit()]
    padded = any("." in cell and cell.endswith("0") for cell in cells) and not cells & {"0", "1"}
    return bool(whole) and max(whole) <= 3 and (max(whole) > 1 or 2 * len(whole) >= len(cells) or padded)


def _first(table: Table, columns: Collection[int], cells: set[str]) -> tuple[str, str]:
    """The first place where one of the cells stands, and that cell."""
    rows = range(len(table.lines))
    row, column = next((row, c) for row in rows for c in sorted(columns) if table.columns[c][row] in cells)
    return table.place(row, column), table.columns[column][row]
