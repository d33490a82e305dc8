"""Dates as people write them, and their place on a simulator's clock."""

import calendar
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import pairwise
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.settings import Weeks
from sre_core.series.tables.cells import value_of
from sre_core.series.tables.spelling import COMPACT_DATE
from sre_core.series.tables.table import Table

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
_ISO = "ISO 8601"
# pandas does not guess formats with a two-digit year, most with a month's name and no day, or 12:00:00 AM.
_UNGUESSED = [
    *(f"{a}{s}{b}{s}%y" for a, b in [("%d", "%m"), ("%m", "%d"), ("%d", "%b")] for s in "/.- "),
    *(form for month in ("%b", "%B") for s in " -" for form in (f"{month}{s}%Y", f"%Y{s}{month}")),
    "%d%b%Y",
    *(f"{day}/%Y %I:%M:%S %p" for day in ("%m/%d", "%d/%m")),
]
_PACKED_TIMES = {10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_END_OF_DAY = re.compile(r"(?<=[ T])24(?=:00(:00(\.0+)?)?([Z+-]|$))|(?<=^\d{8})24(?=0*$)")
_FINER_THAN_WEEK = re.compile("%[aAcdHIjMSuwxX]")

Readings = dict[tuple[datetime, ...], str]
"""The ways to read a column: its dates, and the format that gives them."""


@dataclass(frozen=True)
class Clock:
    """time = (date − origin) / unit. Times that are numbers already are only moved, by an origin that is a number."""

    origin: datetime | float | None
    unit: str
    weeks: Weeks | None = None
    """How the observation's weeks are numbered, so that a simulator's are read alike."""
    local: bool | None = None
    """Whether times with a zone count on the local calendar, or else in UTC. The observation's dates settle it."""

    @classmethod
    def starting(cls, origin: date | float | None, unit: str) -> "Clock":
        return cls(origin if isinstance(origin, datetime) or not isinstance(origin, date) else naive(origin), unit)

    def started(self, dates: Sequence[datetime]) -> "Clock":
        """With the earliest of the dates as its origin, if it has none."""
        if self.local is not None:
            return self
        clock, origin = replace(self, local=_are_calendar_dates(dates)), self.origin
        if isinstance(origin, datetime) and origin.tzinfo:
            instant = naive(origin)
            nearest = min(dates, key=lambda moment: abs(naive(moment) - instant))
            origin = clock._without_zones([origin.astimezone(nearest.tzinfo or origin.tzinfo)])[0]
        return replace(clock, origin=min(clock._without_zones(dates)) if origin is None else origin)

    def key(self) -> str:
        """Equal for clocks that give dates the same times."""
        return f"{self.unit}s since {self.origin}"

    def _without_zones(self, dates: Sequence[datetime]) -> list[datetime]:
        """An hour that the local clock shows twice counts a second later the second time, and so stays apart."""
        if not self.local:
            return list(map(naive, dates))
        first: dict[datetime, datetime] = {}
        shown = ((moment.replace(tzinfo=None), moment) for moment in dates)
        return [wall + timedelta(seconds=first.setdefault(wall, moment) != moment) for wall, moment in shown]

    def read(self, dates: Sequence[datetime]) -> Array:
        origin, dates = self.origin, self._without_zones(dates)
        if not isinstance(origin, datetime):
            raise InputError("These times are dates, so `origin` under [observed] must be a date, such as 2024-01-31.")
        if self.unit in SECONDS:
            return np.array([(moment - origin).total_seconds() for moment in dates]) / SECONDS[self.unit]
        months = np.array(
            [12 * (moment.year - origin.year) + moment.month - origin.month for moment in dates], dtype=float
        )
        if not all(map(ends_month, [origin, *dates])):
            months += np.array([moment.day - origin.day for moment in dates]) / 31
        return months / (12 if self.unit == "year" else 1)

    def date(self, time: float) -> datetime:
        """The inverse of `read`, for a clock whose origin is a date."""
        origin = self.origin
        assert isinstance(origin, datetime)
        if self.unit in SECONDS:
            return origin + timedelta(seconds=round(float(time) * SECONDS[self.unit], 3))
        # `read` gives every month 31 days.
        months, day = divmod(round(31 * float(time) * (12 if self.unit == "year" else 1)) + origin.day - 1, 31)
        year, month = divmod(12 * origin.year + origin.month - 1 + months, 12)
        last = calendar.monthrange(year, month + 1)[1]
        keeps_end = ends_month(origin) and day + 1 == origin.day
        return origin.replace(year, month + 1, last if keeps_end else min(day + 1, last))


def _are_calendar_dates(dates: Sequence[datetime]) -> bool:
    """Whether they keep to one time of day. Where summer time starts at midnight, a few days cannot."""
    times = Counter(moment.time() for moment in set(dates))
    return len(times) == 1 or times[time()] > 0.8 * times.total()


def ends_month(moment: datetime) -> bool:
    return moment.day == calendar.monthrange(moment.year, moment.month)[1]


def naive(moment: date) -> datetime:
    """A date or date-time without a zone; one that has a zone is moved to UTC first."""
    if not isinstance(moment, datetime):
        return datetime(moment.year, moment.month, moment.day)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def starts_again(values: Sequence[float], last: int) -> bool:
    """Whether distinct numbers from 1 to `last` pass its end once, as weeks 50, 51, 2, 3 do, or the same backwards."""
    if len(values) < 2 or min(values) < 1 or max(values) > last:
        return False
    steps = np.diff(values)
    leap = steps[np.abs(steps).argmax()]
    once = abs(leap) == max(values) - min(values) and (np.sign(steps) == np.sign(leap)).sum() == 1
    # Two rows that rise are simply in order. Others are if the way round the end is a long one.
    return bool(once and (len(values) > 2 or leap < 0) and last - abs(leap) <= max(1, last / 4))


class Dates(NamedTuple):
    values: list[datetime]
    periods: bool
    """Whether their format names only a period, as "Jan 2020" does."""
    notes: tuple[str, ...] = ()
    weeks: bool = False


def is_iso(cell: str) -> bool:
    return bool(_leading(datetime.fromisoformat, [cell]))


def read_dates(table: Table, given: str | None) -> Dates:
    """The table's first column, in the format that is `given`, or else in the only one that fits all of it."""
    cells = table.columns[0]
    if not (distinct := list(dict.fromkeys(cell for cell in cells if _typed(cell) is None))):
        return Dates([_typed(cell) for cell in cells], isinstance(value_of(cells[0]), pd.Period))
    given = given or (_PACKED_TIMES.get(len(cells[0])) if COMPACT_DATE.fullmatch(cells[0]) else None)
    readings = {_ISO: _leading(datetime.fromisoformat, distinct)} if given is None else {}
    if given or len(readings[_ISO]) < len(distinct):
        for form in [given] if given else _guesses(distinct):
            readings[form] = _leading(partial(_parse, form=form), distinct)
    complete = {tuple(dates): form for form, dates in readings.items() if len(dates) == len(distinct)}
    if not complete:
        remedy = 'Correct it, delete the row, or set `date_format`, such as "%d/%m/%Y".'
        stuck = distinct[max(map(len, readings.values()))]
        raise table.fault([stuck], f"is not a number, or a date like those above it. {remedy}")
    complete |= _year_first(complete, distinct) if given is None else {}
    notes = []
    # Dates across the top are a daily record's layout. The 3rd of each month is no rival to that, but the 1st is.
    daily = [dates for dates in complete if table.headings and _are_daily(dates)]
    if len(complete) > len(daily) == 1 and all(dates in daily or dates[0].day != 1 for dates in complete):
        complete = {daily[0]: complete[daily[0]]}
        notes = [f'The dates make consecutive days with date_format = "{complete[daily[0]]}", and were read so.']
    if len(complete) > 1:
        choices = " or ".join(f'date_format = "{form}"' for form in complete.values())
        raise table.fault(cells, f"could have its day, month and year in several orders. Set {choices}.")
    ((dates, form),) = complete.items()
    _refuse_lost_years(table, list(map(naive, dates)), form)
    lookup, periods = dict(zip(distinct, dates, strict=True)), form != _ISO and not _FINER_THAN_WEEK.search(form)
    return Dates([_typed(cell) or lookup[cell] for cell in cells], periods, tuple(notes))


def _typed(cell: str) -> Any:
    """The date of a cell that holds one as such, or a period's first day."""
    value = value_of(cell)
    return (
        value.start_time.to_pydatetime() if isinstance(value, pd.Period) else value if isinstance(value, date) else None
    )


def _year_first(readings: Readings, cells: list[str]) -> Readings:
    """The year seldom comes first in 20-03-14, but it may if 20-03-15 follows, which would else be a year later."""
    for dates, form in readings.items():
        if form.endswith("%y") and not all(moment.day == 1 or ends_month(moment) for moment in dates):
            rival = form[2].join(["%y", "%m", "%d"])
            others = _leading(partial(_parse, form=rival), cells)
            if len(others) == len(cells) > 1 and _usual_days(others) <= 7 < _usual_days(dates):
                return {tuple(others): rival}
    return {}


def _usual_days(dates: Sequence[datetime]) -> int:
    return median_low(abs(later - earlier).days for earlier, later in pairwise(dates))


def _refuse_lost_years(table: Table, dates: Sequence[datetime], form: str) -> None:
    """strptime puts a date with no year in 1900, and takes 68 for 2068 but 69 for 1969."""
    start = f"{table.subject(0)} holds dates that"
    if "%y" in form and max(dates).year - min(dates).year > 80:
        raise InputError(f"{start} would run from {min(dates).year} to {max(dates).year}. Write the years in full.")
    days = list(dict.fromkeys(moment.timetuple().tm_yday for moment in dates if moment.year == dates[0].year))
    if form != _ISO and not re.search("%[cGxyY]", form) and starts_again(days, 365):
        raise InputError(f"{start} pass a new year, so the later ones would come first. Write the year in each.")


def _are_daily(dates: Sequence[datetime]) -> bool:
    return len(dates) > 2 and all(abs(later - earlier) == timedelta(1) for earlier, later in pairwise(dates))


def _parse(cell: str, form: str) -> datetime:
    # strptime ignores a week that comes with no weekday, and wants %G for the year of an ISO week.
    if re.search("%[UVW]", form) and not _FINER_THAN_WEEK.search(form):
        cell, form = f"{cell} {int('%U' not in form)}", f"{form} %w"
    return datetime.strptime(cell, form.replace("%Y", "%G") if "%V" in form else form)


def _guesses(cells: list[str]) -> list[str]:
    # The guess takes minutes on a long text.
    sample = [_END_OF_DAY.sub("00", cell) for cell in cells[:40] if len(cell) < 100]
    with warnings.catch_warnings(action="ignore"):
        guessed = {guess_datetime_format(cell, dayfirst=first) for cell in sample for first in (True, False)}
    # Nobody writes the day between the year and the month.
    return sorted(form for form in guessed if form and not re.match(r"%Y.?%d", form)) + _UNGUESSED


def _leading(parse: Callable[[str], datetime], cells: list[str]) -> list[datetime]:
    """The dates of the cells before the first that does not parse. 24:00 is the next day's midnight."""
    dates = []
    for cell in cells:
        try:
            text, late = _END_OF_DAY.subn("00", cell)
            dates.append(parse(text) + timedelta(late))
        except (ValueError, OverflowError, re.error):
            break
    return dates
