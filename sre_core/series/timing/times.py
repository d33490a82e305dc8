"""A table's times on the simulator's clock, however they are written."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from epiweeks import Week

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.settings import TextFormat
from sre_core.series.tables.cells import value_of
from sre_core.series.tables.numbers import MISSING, is_number, numbers
from sre_core.series.tables.spelling import COMPACT_DATE, LAST, period, words
from sre_core.series.tables.table import Table, plain, quoted
from sre_core.series.timing.dates import Clock, is_iso, read_dates
from sre_core.series.timing.durations import are_durations, read_durations
from sre_core.series.timing.parts import joined
from sre_core.series.timing.periods import read_periods
from sre_core.series.timing.zones import in_zones, is_zone

_PACKED = re.compile(r"((?:19|20)\d\d\.?|\d\d(?=\d\d$))(\d\d?)")
"""A year with a week, month or quarter after it, as in 2020.51, 20203 and 2051."""


class Times(NamedTuple):
    values: Array
    clock: Clock
    """Dates start a clock that has no origin at the earliest of them."""
    dated: bool
    """False for plain numbers and durations, which the clock has not moved."""
    periods: bool
    notes: tuple[str, ...] = ()
    labels: Sequence[str] = ()
    """Each date or duration in a form that `times_of` can put on any clock. Plain numbers have none."""


def read_times(table: Table, columns: Sequence[int], style: TextFormat, clock: Clock) -> Times:
    zone = next((i for i, name in enumerate(table.names) if is_zone(name)), None)
    whole, columns = table, [i for i in columns if i != zone] or columns
    table.require_saved(columns)
    for column in columns:
        if blank := {cell for cell in set(table.columns[column]) if cell.casefold() in MISSING}:
            row = min(map(table.columns[column].index, blank))
            raise InputError(f"{table.place(row, column)}: the time is missing. Fill it in, or delete the row.")
    table = table.select(columns) if len(columns) == 1 else joined(table, columns, bool(style.date_format))
    cells, lent = table.columns[0], False
    # Several columns come out as ISO 8601, whatever other files look like.
    form = None if len(columns) > 1 and is_iso(cells[0]) and "-" in cells[0] else style.date_format
    if are_durations(cells) and not (form and value_of(cells[0]) is None):
        return Times(read_durations(table, clock.unit), clock, False, False, (), list(map(str, cells)))
    if _are_periods(table, form, clock):
        borrows = bool(clock.weeks) and not style.weeks
        dates, clock = read_periods(table, clock, style.weeks)
        lent = borrows and dates.weeks
    elif _are_numbers(table, form):
        _refuse_false_numbers(table)
        return Times(numbers(table, [0], style)[:, 0], clock, False, False)
    else:
        dates = read_dates(table, form)
    moments = dates.values if zone is None else in_zones(dates.values, whole, zone)
    clock, labels = clock.started(moments), {moment: _label(moment, clock, lent) for moment in set(moments)}
    return Times(clock.read(moments), clock, True, dates.periods, dates.notes, [labels[moment] for moment in moments])


@lru_cache(64)
def times_of(labels: tuple[str, ...], clock: Clock) -> Array:
    """A stored run's times, on today's clock."""
    table = Table("A stored run", ["date"], [labels], range(1, len(labels) + 1), None)
    return read_times(table, [0], TextFormat(), clock).values


def _label(moment: datetime, clock: Clock, lent: bool) -> str:
    """Weeks that were numbered as the observation's stay weeks, and so follow a change of that numbering."""
    week = Week.fromdate(moment.date(), "iso" if clock.weeks == "iso" else "cdc") if lent else None
    return f"{week.year}-W{week.week:02}" if week else moment.isoformat().removesuffix("T00:00:00")


def _are_periods(table: Table, form: str | None, clock: Clock) -> bool:
    cells = table.columns[0]
    if (first := period(cells[0])) is None:
        return False
    if first.kind:  # No format reads a quarter. One with a week's code says how the weeks are numbered.
        return not (form and first.kind == "week" and ("%W" in form or "%U" in form))
    if form or not cells[0].isdigit():
        return not form
    # 202051 may be only a number. Within one year, subtracting an origin such as 202001 gives the right times too.
    moved = not isinstance(clock.origin, datetime | None) and len({cell[:4] for cell in cells}) == 1
    counts_steps = plain(table.names[0]).strip("[]") in ("step", "tick")
    numeric = [cell for cell in set(cells) if is_number(cell)]
    # 202099 is a statistics office's "week unknown", to be named as the stray that it is.
    return not (moved or counts_steps) and all(period(cell) or cell[4:] == "99" for cell in numeric)


def _are_numbers(table: Table, form: str | None) -> bool:
    cells = table.columns[0]
    compact = all(COMPACT_DATE.fullmatch(cell) for cell in cells)
    formatted = form and (table.delimiter is not None or period(cells[0]))
    return is_number(cells[0]) and not compact and not formatted


def _refuse_false_numbers(table: Table) -> None:
    """2020.51 may be a week, and statistics offices put years, quarters, months and totals in one column."""
    cells, name = table.columns[0], "".join(words(table.names[0]))
    for part, example in (("week", "2020-W03"), ("month", "2020-03"), ("quarter", "2020-Q3")):
        if part in name and _are_packed(set(cells), LAST[part]):
            remedy = f'Write it like {example}, or set `date_format`; if it is a number, name the column "time".'
            raise table.fault(cells, f"could be a year and a {part}, or a number. {remedy}")
    if strays := [cell for cell in set(cells) if not is_number(cell)]:
        remedy = "Correct it, or keep the rows of one kind: delete the others, or use `where`."
        raise table.fault(strays, f"is not a number like {quoted(cells[0])} above it. {remedy}")


def _are_packed(cells: set[str], last: int) -> bool:
    """Within one year, and with no point, such numbers are as far apart as the periods are."""
    found = [match for cell in cells if (match := _PACKED.fullmatch(cell)) and 1 <= int(match[2]) <= last]
    years = {match[1] for match in found}
    return len(found) == len(cells) and (len(years) > 1 or "." in min(years) or len(set(map(len, cells))) > 1)
