"""An axis' labels: as many round values as fit side by side in a given room."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.report.charts import Axis

CHARACTER = 7.7
"""Pixels. The widest common font, DejaVu Sans, takes this for a digit of a label."""
_GAP, _LEAST_STEP, _ROW = 10, 40, 27
"""Pixels between labels side by side, between their centres, and between those above each other."""
_DAY = 86_400
_CALENDAR = [
    *((f"{n}s", n / _DAY, "%H:%M:%S", "%d %b %Y") for n in (1, 5, 15, 30)),
    *((f"{n}min", 60 * n / _DAY, "%H:%M", "%d %b %Y") for n in (1, 2, 5, 15, 30, 60, 180, 360, 720)),
    *((f"{n}D", n, "%d %b", "%Y") for n in (1, 2, 4, 7, 14)),
    *((f"{n}MS", 30 * n, "%b", "%Y") for n in (1, 2, 3, 6)),
    *((f"{n}YS", 365 * n, "%Y", "") for n in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)),
]
"""A frequency, its length in days, and the forms of a label's two lines."""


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
    return _best(
        list(_choices(axis)), lambda ticks: all(room * (b.share - a.share) >= _ROW for a, b in pairwise(ticks))
    )


def _best(choices: list[list[Tick]], fits: Callable[[list[Tick]], bool]) -> list[Tick]:
    """The first that fits. One label gives no scale, so failing that, the roundest two that do."""
    ends = [[ticks[0], ticks[-1]] for ticks in reversed(choices) if len(ticks) > 1]
    single = next((ticks[:1] for ticks in reversed(choices) if ticks), [])
    return next((ticks for ticks in [*choices, *ends] if len(ticks) > 1 and fits(ticks)), single)


def _with_context(ticks: list[Tick]) -> list[Tick]:
    return ticks[:1] + [b._replace(context=b.context * (a.context != b.context)) for a, b in pairwise(ticks)]


def _choices(axis: Axis) -> Iterable[list[Tick]]:
    """The best first, which as a rule is the finest."""
    if axis.scale == "none":
        return ()
    return _dates(axis) if axis.scale == "date" else _decades(axis) if axis.scale == "log" else _numbers(axis)


def _numbers(axis: Axis) -> Iterator[list[Tick]]:
    start = math.floor(math.log10(axis.high - axis.low)) - 1
    for power in range(max(start, 0) if axis.scale == "whole" else start, max(start, 0) + 3):
        for step in (factor * 10.0**power for factor in (1, 2, 5)):
            values = step * np.arange(math.ceil(axis.low / step), math.floor(axis.high / step) + 1)
            yield [Tick(float(axis.share(value)), _written(value + 0.0, power, axis)) for value in values.tolist()]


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
    for step, factors in [(1, [1, 3]), *((step, [1]) for step in (1, 2, 3, 5, 10, 20, 50, 100))]:
        powers = range(step * math.floor(axis.low / step), math.floor(axis.high) + 1, step)
        found = (
            Tick(float(axis.share(f * 10.0**p)), f"{f * 10.0**p:g}" if -4 < p < 5 else f"{f}e{p}")
            for p in powers
            for f in factors
        )
        yield [tick for tick in found if 0 <= tick.share <= 1]


def _dates(axis: Axis) -> Iterator[list[Tick]]:
    low, high, first = (
        pd.Timestamp(np.datetime64(round(end * _DAY), "s")) for end in (axis.low, axis.high, axis.first)
    )
    finer = sum(days < 0.9 * axis.spacing for _, days, _, _ in _CALENDAR)  # Than the data, and so a last resort.
    for frequency, days, label, context in _CALENDAR[finer:] + _CALENDAR[:finer][::-1]:
        if (axis.high - axis.low) / days < 40:
            if days < 28:
                start = low.ceil(frequency) if days < 1 else (first if axis.spacing else low).ceil("D")
            else:  # So that months and years are round ones.
                start = low.normalize().replace(max(1, low.year - low.year % max(1, int(days // 365))), 1, 1)
            yield [
                Tick(float(axis.share(days_of(one.asm8))), _spelt(one, label), _spelt(one, context))
                for one in pd.date_range(start, high, freq=frequency, unit="s")
                if one >= low
            ]


def _spelt(moment: pd.Timestamp, form: str) -> str:
    return moment.strftime(form).removeprefix("0" if form.startswith("%d") else "")


def days_of(moments: object) -> Array:
    """A date axis' unit."""
    return np.array(moments, dtype="datetime64[ms]").astype(float) / (1000 * _DAY)
