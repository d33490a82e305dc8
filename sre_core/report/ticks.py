"""An axis' labels: as many round values as fit side by side in a given room.

Matplotlib proposes the values. It is imported only where it is used, since most commands draw nothing.
"""

import logging
import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.report.charts import Axis

CHARACTER = 7.7
"""Pixels. The widest common font, DejaVu Sans, takes this for a digit of a label."""
_GAP, _LEAST_STEP, _ROW = 10, 40, 27
"""Pixels between labels side by side, between their centres, and between those above each other."""
NAMED_ROW = 15
_DAY = 86_400
_COUNTS = (30, 20, 14, 10, 7, 5, 4, 3, 2, 1)
"""Of steps along an axis. Neighbours differ by at most a factor of two, so that no round step is skipped."""
_FORMS = {60 / _DAY: ("%H:%M:%S", "%d %b %Y"), 1: ("%H:%M", "%d %b %Y"), 30: ("%d %b", "%Y"), 365: ("%b", "%Y")}
"""A date's two lines, for steps of less than so many days."""
_CALENDAR_ENDS = (-718_000, 2_930_000)
"""Days since 1970: a few years inside the dates that Python has."""


class Tick(NamedTuple):
    share: float
    label: str
    context: str = ""
    """A second line, such as the year, where that changes."""

    @property
    def width(self) -> float:
        return CHARACTER * max(len(line) + sum(map(line.count, "%−Mm")) / 2 for line in (self.label, self.context))


def across(axis: Axis, room: float, before: float, after: float) -> list[Tick]:
    """For an axis of `room` pixels, whose labels may reach so far beyond its ends."""

    def inside(tick: Tick) -> bool:
        return tick.width / 2 - before <= room * tick.share <= room + after - tick.width / 2

    def fits(ticks: list[Tick]) -> bool:
        needs = ((b.share - a.share, max(_LEAST_STEP, _GAP + (a.width + b.width) / 2)) for a, b in pairwise(ticks))
        return all(room * step >= need for step, need in needs)

    choices = [[tick for tick in ticks if inside(tick)] for ticks in _choices(axis)]
    return _with_context(_best(choices, lambda ticks: fits(_with_context(ticks))))


def upward(axis: Axis, room: float) -> list[Tick]:
    if axis.names:
        rows = list(enumerate(axis.names))[:: -math.ceil(NAMED_ROW * len(axis.names) / room)]
        return [Tick(float(axis.share(place)), name) for place, name in rows]
    return _best(_choices(axis), lambda ticks: all(room * (b.share - a.share) >= _ROW for a, b in pairwise(ticks)))


def _best(choices: list[list[Tick]], fits: Callable[[list[Tick]], bool]) -> list[Tick]:
    """The first that fits. One label gives no scale, so failing that, the roundest two that do."""
    ends = [[ticks[0], ticks[-1]] for ticks in reversed(choices) if len(ticks) > 1]
    single = next((ticks[:1] for ticks in reversed(choices) if ticks), [])
    return next((ticks for ticks in [*choices, *ends] if len(ticks) > 1 and fits(ticks)), single)


def _with_context(ticks: list[Tick]) -> list[Tick]:
    return ticks[:1] + [b._replace(context=b.context * (a.context != b.context)) for a, b in pairwise(ticks)]


@lru_cache
def _choices(axis: Axis) -> list[list[Tick]]:
    """The best first, which as a rule is the finest."""
    if axis.scale == "none":
        return []
    found = _dates(axis) if axis.scale == "date" else _decades(axis) if axis.scale == "log" else _numbers(axis)
    return [[tick for tick in ticks if -1e-9 <= tick.share <= 1 + 1e-9] for ticks in found]


@cache
def _locators() -> tuple[Any, Any]:
    """Matplotlib's `ticker` and `dates`. With no home it warns that it cannot keep a cache, which ticks do not need."""
    level = (logger := logging.getLogger("matplotlib")).level
    logger.setLevel(logging.ERROR)
    from matplotlib import dates, ticker

    logger.setLevel(level)
    return ticker, dates


def _round_values(axis: Axis, whole: bool) -> Iterator[Array]:
    ticker, _ = _locators()
    for count in _COUNTS:
        locator = ticker.MaxNLocator(count, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
        yield np.asarray(locator.tick_values(axis.low, axis.high))


def _numbers(axis: Axis) -> Iterator[list[Tick]]:
    for values in _round_values(axis, axis.scale == "whole"):
        power = math.floor(math.log10(values[1] - values[0]) + 0.1)
        yield [Tick(float(axis.share(value)), _written(round(value, -power), power, axis)) for value in values.tolist()]


def _written(value: float, power: int, axis: Axis) -> str:
    """A multiple of 10 to that power."""
    largest = max(abs(axis.low), abs(axis.high))
    if axis.scale == "percent":
        return f"{value:.0%}"
    if power >= 3 and 1e5 <= largest < 1e12:
        size, suffix = (1e9, "bn") if largest >= 1e9 else (1e6, "M") if largest >= 1e6 else (1e3, "k")
        return f"{value / size:.12g}{suffix}" if value else "0"
    if value and not 1e-4 <= largest < 1e12:
        return np.format_float_scientific(value, 11, trim="-", exp_digits=1).replace("+", "").replace("-", "−")
    return f"{value:.{max(0, -power)}f}".replace("-", "−") if value else "0"


def _decades(axis: Axis) -> Iterator[list[Tick]]:
    def tick(factor: int, power: int) -> Tick:
        value = factor * 10.0**power
        return Tick(float(axis.share(value)), f"{value:g}" if -4 < power < 5 else f"{factor}e{power}")

    yield [tick(factor, power) for power in range(math.floor(axis.low), math.ceil(axis.high)) for factor in (1, 3)]
    for powers in _round_values(axis, whole=True):
        yield [tick(1, round(power)) for power in powers]


def _dates(axis: Axis) -> Iterator[list[Tick]]:
    ticker, dates = _locators()
    epoch = dates.date2num(np.datetime64(0, "D"))
    ends = epoch + np.clip([axis.low, axis.high], *_CALENDAR_ENDS)
    steps: list[tuple[float, Any]] = [
        *((n / _DAY, dates.SecondLocator(range(0, 60, n), tz=UTC)) for n in (1, 5, 15, 30)),
        *((60 * n / _DAY, dates.MinuteLocator(range(0, 60, n), tz=UTC)) for n in (1, 2, 5, 15, 30)),
        *((n / 24, dates.HourLocator(range(0, 24, n), tz=UTC)) for n in (1, 3, 6, 12)),
        *((n, ticker.MultipleLocator(n, epoch + math.ceil(axis.first))) for n in (1, 2, 4, 7, 14)),
        *((30 * n, dates.MonthLocator(range(1, 13, n), tz=UTC)) for n in (1, 2, 3, 6)),
        *((365 * n, dates.YearLocator(n, tz=UTC)) for n in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)),
    ]
    finer = sum(days < 0.9 * axis.spacing for days, _ in steps)  # Than the data, and so a last resort.
    for days, locator in steps[finer:] + steps[:finer][::-1]:
        if 1.04 < (axis.high - axis.low) / days < _COUNTS[0]:  # A locator that finds nothing gives the axis' ends.
            values = locator.tick_values(
                *(dates.num2date(ends, UTC) if isinstance(locator, dates.DateLocator) else ends)
            )
            forms = next((forms for longest, forms in _FORMS.items() if days < longest), ("%Y", ""))
            yield [
                Tick(float(axis.share(value - epoch)), *(_spelt(dates.num2date(value, UTC), form) for form in forms))
                for value in values[(ends[0] <= values) & (values <= ends[1])]
            ]


def _spelt(moment: datetime, form: str) -> str:
    return moment.strftime(form).removeprefix("0" if form.startswith("%d") else "")


def days_of(moments: object) -> Array:
    """A date axis' unit."""
    return np.array(moments, dtype="datetime64[ms]").astype(float) / (1000 * _DAY)
