"""An axis' labels: as many round values as fit side by side in a given room."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from sre_core.report.charts import Axis

CHARACTER = 7.7
"""Pixels. The widest common font, DejaVu Sans, takes this for a digit of a label."""
_GAP, _LEAST_STEP, _ROW = 10, 46, 27
"""Pixels between labels side by side, between their centres, and between those above each other."""
_DAY = 86_400
_CALENDAR = [
    *((f"{n}s", n / _DAY, "%H:%M:%S", "%d %b %Y") for n in (1, 5, 15, 30)),
    *((f"{n}min", 60 * n / _DAY, "%H:%M", "%d %b %Y") for n in (1, 2, 5, 15, 30, 60, 180, 360, 720)),
    *((f"{n}D", n, "%d %b", "%Y") for n in (1, 2, 4)),
    *((f"{n}W-MON", 7 * n, "%d %b", "%Y") for n in (1, 2)),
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
        return CHARACTER * max(len(self.label), len(self.context))


def across(axis: Axis, room: float, before: float, after: float) -> list[Tick]:
    """For an axis of `room` pixels, whose labels may reach so far beyond its ends."""

    def inside(tick: Tick) -> bool:
        return tick.width / 2 - before <= room * tick.share <= room + after - tick.width / 2

    def fit(ticks: list[Tick]) -> bool:
        needs = ((b.share - a.share, max(_LEAST_STEP, _GAP + (a.width + b.width) / 2)) for a, b in pairwise(ticks))
        return all(room * step >= need for step, need in needs)

    finer: list[Tick] = []
    for found in _choices(axis):
        first = next((i for i, tick in enumerate(found) if inside(tick)), len(found))
        ticks = [tick for tick in _with_context(found[first:]) if inside(tick)]
        if fit(ticks):
            # One label gives no scale, so the ends of the last choice are better if they fit.
            ends = _with_context([finer[0], finer[-1]]) if finer else []
            return ends if len(ticks) < 2 and ends and fit(ends) else ticks or finer[:1]
        finer = [tick for tick in found if inside(tick)]
    return finer[:1]


def upward(axis: Axis, room: float) -> list[Tick]:
    roomy = (ticks for ticks in _choices(axis) if all(room * (b.share - a.share) >= _ROW for a, b in pairwise(ticks)))
    return next(roomy, [])


def _with_context(ticks: list[Tick]) -> list[Tick]:
    return ticks[:1] + [b._replace(context=b.context * (a.context != b.context)) for a, b in pairwise(ticks)]


def _choices(axis: Axis) -> Iterable[list[Tick]]:
    """From the finest to the coarsest."""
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
        size, suffix = (1e9, "G") if largest >= 1e9 else (1e6, "M") if largest >= 1e6 else (1e3, "k")
        return f"{value / size:.12g}{suffix}" if value else "0"
    if value and not 1e-4 <= largest < 1e12:
        return np.format_float_scientific(value, 11, trim="-", exp_digits=1).replace("+", "").replace("-", "−")
    return f"{value:.{max(0, -power)}f}".replace("-", "−") if value else "0"


def _decades(axis: Axis) -> Iterator[list[Tick]]:
    for step in (1, 2, 3, 5, 10, 20, 50, 100):
        powers = range(step * math.ceil(axis.low / step), math.floor(axis.high) + 1, step)
        yield [Tick(float(axis.share(10.0**p)), f"{10.0**p:g}" if -4 < p < 5 else f"1e{p}") for p in powers]


def _dates(axis: Axis) -> Iterator[list[Tick]]:
    low, high = (pd.Timestamp(np.datetime64(round(end * _DAY), "s")) for end in (axis.low, axis.high))
    for frequency, days, label, context in _CALENDAR:
        if (axis.high - axis.low) / days < 40:
            if days < 28:
                start = low.ceil(frequency if days < 1 else "D")
            else:  # So that months and years are round ones.
                start = low.normalize().replace(max(1, low.year - low.year % max(1, int(days // 365))), 1, 1)
            yield [
                Tick(float(axis.share(days_of(one.asm8))), _spelt(one, label), _spelt(one, context))
                for one in pd.date_range(start, high, freq=frequency, unit="s")
                if one >= low
            ]


def _spelt(moment: pd.Timestamp, form: str) -> str:
    return moment.strftime(form).removeprefix("0" if form.startswith("%d") else "")


def days_of(moments: object) -> np.ndarray:
    """A date axis' unit."""
    return np.array(moments, dtype="datetime64[ms]").astype(float) / (1000 * _DAY)
