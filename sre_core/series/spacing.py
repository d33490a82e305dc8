"""The steps of a regular series, and the times that it lacks."""

from collections.abc import Callable
from datetime import datetime

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.series.observation import Observation
from sre_core.series.timing.dates import Clock, ends_month

_ALIKE = 0.04
"""Steps within this share of each other are the same, as months of 30 and 31 days are, or times that were rounded."""


def month_steps(times: Array, clock: Clock) -> Array | None:
    """The months from each time to the next, if all dates fall on one day of the month, or all on its last.

    Months differ in length, so such a series is regular only on the calendar.
    """
    if not isinstance(clock.origin, datetime):
        return None
    dates = [clock.date(time) for time in times]
    steps = np.diff([12 * date.year + date.month for date in dates])
    return steps if steps.all() and (len({date.day for date in dates}) == 1 or all(map(ends_month, dates))) else None


def month_offset(times: Array, clock: Clock) -> Callable[[int], pd.DateOffset]:
    """What moves these times' dates by so many months. Dates that all end their months go on doing so."""
    if all(ends_month(clock.date(time)) for time in times):
        return pd.offsets.MonthEnd
    return lambda months: pd.DateOffset(months=months)


def regular_step(times: Array) -> float | None:
    """The step that the times keep to, apart from gaps; None if they are irregular samples.

    Either most steps are alike, or the times fill at least half of the multiples of the shortest.
    """
    if not len(steps := np.diff(times)) or not steps.min() > 0:
        return None
    counts = steps / steps.min()
    if np.abs(counts - counts.round()).max() < 5 * _ALIKE and counts.round().sum() <= 2 * len(steps):
        return float(np.median(steps / counts.round()))
    alike = steps[np.abs(steps / np.quantile(steps, 0.5, method="lower") - 1) < _ALIKE]
    return float(alike.mean()) if 2 * len(alike) > len(steps) else None


def absent_times(observation: Observation) -> int:
    """How many lie between the first and the last. None do in a series that keeps to no step."""
    months = month_steps(observation.times, observation.clock)
    times = observation.times if months is None else np.r_[0, months.cumsum()]
    return int((np.round(np.diff(times) / step) - 1).clip(0).sum()) if (step := regular_step(times)) else 0
