"""Columns of text as numbers, whichever way they mark decimals and thousands."""

import re
from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.settings import TextFormat
from sre_core.series.table import Table

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "–", "—", "."})


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’\xa0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def markers(style: TextFormat) -> list[str]:
    """The user's own marks of a missing value."""
    return [str(mark).casefold() for mark in (style.missing if isinstance(style.missing, list) else [style.missing])]


def numbers(table: Table, columns: Sequence[int], style: TextFormat) -> Array:
    """The columns as (rows, columns), with NaN where a value is missing."""
    declared = markers(style)
    missing = MISSING | set(declared)
    # Distinct cells, each with the first place where it stands.
    cells = {cell: (row, c) for c in columns[::-1] for row, cell in reversed(list(enumerate(table.columns[c])))}
    present = {cell: place for cell, place in cells.items() if cell.casefold() not in missing}
    decimal = "." if table.delimiter is None else style.decimal or _decimal(table, present)
    if bad := [place for cell, place in present.items() if not _PATTERNS[decimal].fullmatch(cell)]:
        row, column = min(bad)
        raise InputError(
            f"{table.place(row, column)}: {table.columns[column][row][:60]!r} is not a number with the decimal mark "
            f"{decimal!r}. Correct it, list it under `missing`, or leave the column out of `channels`."
        )
    drop = str.maketrans({"−": "-", **dict.fromkeys(".,' ’\xa0\u202f"), decimal: "."})
    values = {cell: float(cell.translate(drop)) for cell in present}
    result = np.array([[values.get(cell, np.nan) for cell in table.columns[c]] for c in columns]).T
    result[np.isin(result, [float(m) for m in declared if re.fullmatch(r"-?\d+\.?\d*", m)])] = np.nan
    return result


def _decimal(table: Table, cells: dict[str, tuple[int, int]]) -> str:
    """The mark that the cells prove. 1,234 proves nothing; nor does 1.234 in a file with semicolons."""
    point, comma = ({cell for cell in cells if pattern.fullmatch(cell)} for pattern in _PATTERNS.values())
    if point != comma:
        return "." if len(point) >= len(comma) else ","
    if doubtful := [cells[cell] for cell in point if "," in cell or ("." in cell and table.delimiter == ";")]:
        row, column = min(doubtful)
        raise InputError(
            f"{table.place(row, column)}: the mark in {table.columns[column][row]!r} could stand for decimals or for "
            'thousands. Set decimal = "." or decimal = "," under [observed].'
        )
    return "."
