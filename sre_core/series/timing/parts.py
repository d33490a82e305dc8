"""A time that is spread over several columns, put together as one label."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

from sre_core.errors import InputError
from sre_core.series.tables.numbers import MISSING, floats_or_none
from sre_core.series.tables.spelling import LAST, MONTH_NAME, MONTHS, YEAR, is_dated, part_named
from sre_core.series.tables.table import Table, listed

JOINED = " + "
"""Between the names of the columns that make up a time."""

_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_MARKED = {
    "week": re.compile(r"(?:w|wk|week|kw)[ .]?(\d\d?)", re.IGNORECASE),
    "quarter": re.compile(r"(?:q|qtr|quarter)[ .]?(\d)", re.IGNORECASE),
    "month": re.compile(rf"m(\d\d?)|{MONTH_NAME}", re.IGNORECASE),
}
_LABELS = {
    frozenset({"year", "week"}): "{year} week {week}",  # Not 2020-W51, which would say that the weeks are ISO's.
    frozenset({"year", "month"}): "{year}M{month:02}",
    frozenset({"year", "quarter"}): "{year}Q{quarter}",
    frozenset({"year", "month", "day"}): "{year}-{month:02}-{day:02}",
    frozenset({"year", "day"}): "{day_of_year}",
    frozenset({"year", "other"}): "{year}-{other:02}",  # A week or a month, told apart as in one column.
    frozenset({"date"}): "{date}",
}
_IN_ORDER = ("year", "month", "day", "hour", "minute")
"""What columns with no names are, after a year. Nobody writes the day between the year and the month."""
_TIME_OF_DAY = {"hour", "minute", "clock"}


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """A stray cell does not change what a column is; it is named when the column is read."""
    distinct = [cell for cell in list(dict.fromkeys(cells))[:50] if cell.casefold() not in MISSING]
    return 2 * sum(bool(test(cell)) for cell in distinct) > len(distinct)


@lru_cache(4096)
def number(cell: str, part: str) -> int | None:
    """That of a year, a month and so on, whether it is written 3, 03, M03 or March."""
    if match := part in _MARKED and _MARKED[part].fullmatch(cell):
        return int(match[1]) if match[1] else MONTHS.index(cell[:3].lower()) + 1
    values = floats_or_none([cell])
    return int(values[0]) if values is not None and values[0].is_integer() and 0 <= values[0] < 10_000 else None


def parts_across(names: Sequence[str]) -> tuple[str, list[int]] | None:
    """The part of a year that headings such as Jan, Feb or Q1, Q2 name, and their columns."""
    found = ((part, [i for i, name in enumerate(names) if form.fullmatch(name)]) for part, form in _MARKED.items())
    # M1 and M2 are kinds of money, and Q1 and Q2 may be questions: a year has more of them.
    return next(((part, columns) for part, columns in found if len(columns) >= min(LAST[part], 12)), None)


def part_of(table: Table, column: int) -> str | None:
    """One of `PARTS`, if the column's name or its marks say so; or "clock", for a time of day."""
    cells, named = table.columns[column], part_named(table.names[column])
    if named and mostly(lambda cell: number(cell, named) is not None, cells):
        return named
    if cells[0][:1].isdigit():
        return "clock" if _CLOCK.fullmatch(cells[0]) else None
    return next(
        (part for part, form in _MARKED.items() if named in (None, part) and mostly(form.fullmatch, cells)), None
    )


def joined(table: Table, columns: Sequence[int], has_format: bool) -> Table:
    """A table of one column. With a `date_format`, the cells are simply put in a row, with spaces between them."""
    name = JOINED.join(table.names[i] for i in columns)
    rows = list(zip(*(table.columns[i] for i in columns), strict=True))
    parts = [part_of(table, i) or _unnamed_part(table.columns[i]) for i in columns]
    if not has_format and parts[0] == "year" and 3 <= len(parts) <= len(_IN_ORDER) and set(parts[1:]) == {"other"}:
        parts = list(_IN_ORDER[: len(parts)])
    form = _LABELS.get(frozenset(parts) - _TIME_OF_DAY) if len(set(parts)) == len(parts) else None
    if has_format and (form is None or "other" in parts):
        return table.select([]).plus(name, [" ".join(row) for row in rows])
    if form is None:
        raise InputError(
            f"{table.source}: the columns {listed(table.names[i] for i in columns)} do not make a date. As `time`, "
            "list a year with its week, month or quarter; a year, month and day; or a date and a time of day. "
            'For any others, set `date_format`, such as "%d %m %y" for three columns.'
        )
    for column, part in zip(columns, parts, strict=True):
        if strays := [cell for cell in set(table.columns[column]) if _field(cell, part) is None]:
            part = {"other": "week or month", "year": "year of four digits"}.get(part, part)
            raise table.fault(strays, f"is no {part}. Correct it, or delete the row.", [column])
    labels = {row: _label(form, dict(zip(parts, map(_field, row, parts), strict=True))) for row in set(rows)}
    return table.select([]).plus(name, [labels[row] for row in rows])


def _unnamed_part(cells: Sequence[str]) -> str:
    return "year" if mostly(YEAR.fullmatch, cells) else "date" if mostly(is_dated, cells) else "other"


def _field(cell: str, part: str) -> str | int | None:
    if part in ("date", "clock"):
        return cell.zfill(5) if part == "clock" and cell else cell or None
    found = number(cell, part)
    return None if found is None or (part == "year" and found < 1000) or (part == "day" and found > 366) else found


def _label(form: str, fields: Mapping[str, Any]) -> str:
    if form == "{day_of_year}":
        label = str(date(fields["year"], 1, 1) + timedelta(fields["day"] - 1))
    else:
        label = form.format(**fields)
    if "hour" in fields:
        return f"{label} {fields['hour']:02}:{fields.get('minute', 0):02}"
    return f"{label} {fields['clock']}" if "clock" in fields else label
