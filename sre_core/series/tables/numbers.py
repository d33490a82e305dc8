"""Columns of text as numbers, whichever way they mark decimals and thousands."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.settings import TextFormat
from sre_core.series.tables.cells import Cell
from sre_core.series.tables.table import Table

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-", "–", "—", ".", "..", ":"})


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’\xa0\u202f]\d{{3}})+)"
    # Fortran writes D for a double's exponent, and has no room for any letter beside one of three digits.
    fortran = rf"\d?[{decimal}]\d+([dD][-+]?\d+|[-+]\d{{3}})"
    usual = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    return re.compile(rf"[-+−]?({usual}|{fortran}|(?i:inf|infinity))")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_BOUND = re.compile(r"(<=|>=|[<>≤≥])\s*(.+)")
_PLAIN = r"-?\d+\.?\d*(e[-+]?\d+)?"


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def as_bound(cell: str) -> tuple[str, str] | None:
    """The sign and the number of a cell such as "<5"."""
    return (found[1], found[2]) if (found := _BOUND.fullmatch(cell)) and is_number(found[2]) else None


def floats_or_none(cells: Sequence[str]) -> Array | None:
    """For telling what a column is: its numbers if all are finite, with any comma taken as a decimal mark."""
    try:
        values = np.array([float(cell.replace(",", ".")) for cell in cells])
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def markers(style: TextFormat) -> list[str]:
    """The user's own marks of a missing value."""
    given = style.missing if isinstance(style.missing, list) else [style.missing]
    return [str(mark).casefold() for mark in given if mark is not None]


class AmbiguousMark(InputError):
    """A number such as 1,234, which only `decimal` can settle."""


def numbers(table: Table, columns: Sequence[int], style: TextFormat, typed_by_hand: bool = False) -> Array:
    """The columns as (rows, columns), with NaN where a value is missing."""
    table.require_saved(columns)
    declared = markers(style)
    missing = MISSING | set(declared)
    texts = {c: _texts(table, c) for c in columns}
    present = {c: {cell for cell in texts[c] if cell.casefold() not in missing} for c in columns}
    cells = set().union(*present.values())
    decimal = style.decimal or _decimal(table, present, cells, typed_by_hand)
    if bad := {cell for cell in cells if not _PATTERNS[decimal].fullmatch(cell)}:
        remedy = "Correct it, list it under `missing`, or leave the column out of `channels`."
        raise table.fault(bad, f"is not a number with the decimal mark {decimal!r}. {remedy}", columns)
    drop = str.maketrans({"−": "-", **dict.fromkeys(".,' ’\xa0\u202f"), decimal: "."})
    values = {cell: _float(cell.translate(drop)) for cell in cells}
    result = np.array(
        [[c.value if _is_typed(c) else values.get(c, np.nan) for c in table.columns[i]] for i in columns], dtype=float
    ).T
    result[np.isin(result, [_float(mark) for mark in declared if re.fullmatch(_PLAIN, mark)])] = np.nan
    return result


def _is_typed(cell: str) -> TypeGuard[Cell]:
    return isinstance(cell, Cell) and isinstance(cell.value, float)


def _texts(table: Table, column: int) -> set[str]:
    """The cells that must be parsed."""
    cells = table.columns[column]
    return set(cells) if table.delimiter else {cell for cell in cells if not _is_typed(cell)}


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float(re.sub(r"[dD]|(?<=[\d.])(?=[-+])", "e", text))


def decimal_mark(table: Table) -> str:
    """That of a table that a program wrote, whose 1.234 is what it seems."""
    present = {i: set(filter(is_number, set(cells))) for i, cells in enumerate(table.columns)}
    cells = set().union(*present.values())
    return _decimal(table, present, cells, False) if any("," in cell for cell in cells) else "."


def _decimal(table: Table, present: Mapping[int, set[str]], cells: set[str], typed_by_hand: bool) -> str:
    """The mark that the cells prove. 1,234 proves nothing; nor does 1.234 among counts, or beside semicolons."""
    point, comma = ({cell for cell in cells if pattern.fullmatch(cell)} for pattern in _PATTERNS.values())
    if point != comma:
        return "." if len(point) >= len(comma) else ","
    doubtful = {cell for cell in point if "," in cell or ("." in cell and table.delimiter == ";")}
    for i, column in present.items() if typed_by_hand else ():
        if column and _are_counts(column & point | set(filter(str.isdigit, table.columns[i]))):
            doubtful |= {cell for cell in column & point if "." in cell}
    if doubtful:
        problem = 'could stand for a number with decimals, or one in thousands. Set decimal = "." or decimal = ",".'
        raise AmbiguousMark(table.fault(doubtful, problem, present))
    return "."


def _are_counts(cells: set[str]) -> bool:
    """Whether whole numbers stand beside those like 1.203, other than as a curve's start at 0 or 1.

    One of four digits shows that thousands go unmarked. A program that wrote 1.450 would write 5 as 5.000.
    """
    whole = [len(cell) for cell in cells if cell.isdigit()]
    padded = any("." in cell and cell.endswith("0") for cell in cells) and not cells & {"0", "1"}
    return bool(whole) and max(whole) <= 3 and (max(whole) > 1 or 2 * len(whole) >= len(cells) or padded)
