"""The steps of a regular series, and the times that it lacks."""

from datetime import datetime

import numpy as np

from sre_core.arrays import Array
from sre_core.series.dates import Clock, ends_month
from sre_core.series.observation import Observation


def month_steps(times: Array, clock: Clock) -> Array | None:
    """The months from each time to the next, if all dates fall on one day of the month, or all on its last.

    Months differ in length, so such a series is regular only on the calendar.
    """
    if not isinstance(clock.origin, datetime):
        return None
    dates = [clock.date(time) for time in times]
    steps = np.diff([12 * date.year + date.month for date in dates])
    return steps if steps.all() and (len({date.day for date in dates}) == 1 or all(map(ends_month, dates))) else None


def absent_times(observation: Observation) -> int:
    """How many lie between the first and the last. None do in a series that keeps to no step."""
    times, clock = observation.times, observation.clock
    if (steps := month_steps(times, clock)) is None:
        dated = isinstance(clock.origin, datetime)
        steps = np.diff([(clock.date(time) - clock.date(0)).total_seconds() for time in times] if dated else times)
    if not steps.min():
        return 0
    counts = np.round(steps / steps.min())
    # The tolerance is for times such as 2001.083 and 2001.167, which were rounded.
    return int(counts.sum()) - len(steps) if np.allclose(steps / steps.min(), counts, rtol=0.02) else 0
