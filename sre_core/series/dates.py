"""Dates as people write them, and their place on a simulator's clock."""

import calendar
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np
from pandas.tseries.api import guess_datetime_format

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.numbers import MISSING, is_number, numbers
from sre_core.series.settings import TextFormat
from sre_core.series.table import Table

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
# pandas does not guess formats with a two-digit year.
_SHORT_YEARS = [f"{a}{s}{b}{s}%y" for a, b in [("%d", "%m"), ("%m", "%d"), ("%d", "%b")] for s in "/.- "]


@dataclass(frozen=True)
class Clock:
    """time = (date − origin) / unit. Times that are numbers already are only moved, by an origin that is a number."""

    origin: datetime | float | None
    unit: str

    @classmethod
    def starting(cls, origin: date | float | None, unit: str) -> "Clock":
        return cls(naive(origin) if isinstance(origin, date) else origin, unit)

    def read(self, dates: Sequence[datetime]) -> Array:
        origin = self.origin
        if not isinstance(origin, datetime):
            raise InputError("These times are dates, so `origin` under [observed] must be a date, such as 2024-01-31.")
        if self.unit in _SECONDS:
            return np.array([(moment - origin).total_seconds() for moment in dates]) / _SECONDS[self.unit]
        months = np.array(
            [12 * (moment.year - origin.year) + moment.month - origin.month for moment in dates], dtype=float
        )
        if not all(moment.day == calendar.monthrange(moment.year, moment.month)[1] for moment in [origin, *dates]):
            months += np.array([moment.day - origin.day for moment in dates]) / 31
        return months / (12 if self.unit == "year" else 1)


def naive(moment: date) -> datetime:
    """A date or date-time without a zone; one that has a zone is moved to UTC first."""
    if not isinstance(moment, datetime):
        return datetime(moment.year, moment.month, moment.day)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def read_times(table: Table, column: int, style: TextFormat, clock: Clock) -> tuple[Array, Clock]:
    """A time column on the clock. Dates start a clock that has no origin at the earliest of them."""
    cells = table.columns[column]
    if blank := [row for row, cell in enumerate(cells) if cell.casefold() in MISSING]:
        raise InputError(f"{table.place(blank[0], column)}: the time is missing. Fill it in, or delete the row.")
    compact = all(re.fullmatch(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])[0-3]\d", cell) for cell in cells)
    # A typed table's dates come out as ISO 8601, whatever the study's other files look like.
    form = style.date_format if table.delimiter or not _is_iso(cells[0]) else None
    if is_number(cells[0]) and not compact and not (form and table.delimiter):
        return numbers(table, [column], style)[:, 0], clock
    dates = _dates(table, column, form)
    clock = Clock(min(dates), clock.unit) if clock.origin is None else clock
    return clock.read(dates), clock


def _is_iso(cell: str) -> bool:
    return bool(_leading(datetime.fromisoformat, [cell]))


def _dates(table: Table, column: int, given: str | None) -> list[datetime]:
    cells = table.columns[column]
    distinct = list(dict.fromkeys(cells))
    readings = {"ISO 8601": _leading(datetime.fromisoformat, distinct)} if given is None else {}
    if given or len(readings["ISO 8601"]) < len(distinct):
        for form in [given] if given else _guesses(distinct):
            readings[form] = _leading(lambda cell, form=form: datetime.strptime(cell, form), distinct)  # type: ignore[misc]
    complete = {tuple(dates): form for form, dates in readings.items() if len(dates) == len(distinct)}
    if not complete:
        stuck = distinct[max(map(len, readings.values()))]
        raise InputError(
            f"{table.place(cells.index(stuck), column)}: {stuck[:60]!r} is not a number, "
            "or a date like those above it. "
            'Correct it, or set `date_format`, such as "%d/%m/%Y".'
        )
    if len(complete) > 1:
        choices = " or ".join(f'date_format = "{form}"' for form in complete.values())
        raise InputError(
            f"{table.place(0, column)}: {cells[0]!r} could have the day or the month first. Set {choices}."
        )
    lookup = dict(zip(distinct, next(iter(complete)), strict=True))
    return [lookup[cell] for cell in cells]


def _guesses(cells: list[str]) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        guessed = {guess_datetime_format(cell, dayfirst=first) for cell in cells[:40] for first in (True, False)}
    # Nobody writes the day between the year and the month.
    return sorted(form for form in guessed if form and not re.match(r"%Y.?%d", form)) + _SHORT_YEARS


def _leading(parse: Callable[[str], datetime], cells: list[str]) -> list[datetime]:
    """The dates of the cells before the first that does not parse."""
    dates = []
    for cell in cells:
        try:
            dates.append(naive(parse(cell)))
        except (ValueError, re.error):
            break
    return dates
