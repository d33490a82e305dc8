"""The times that a regular series would have had, and this one lacks."""

from datetime import datetime

import numpy as np

from sre_core.series.dates import ends_month
from sre_core.series.observation import Observation


def absent_times(observation: Observation) -> int:
    """How many lie between the first and the last. None do in a series that keeps to no step."""
    positions, clock = observation.times, observation.clock
    if isinstance(clock.origin, datetime):
        dates = [clock.date(time) for time in positions]
        months = [12 * date.year + date.month for date in dates]
        # Months differ in length, so a monthly series is regular only on the calendar.
        monthly = len(set(months)) == len(dates) and (
            len({date.day for date in dates}) == 1 or all(map(ends_month, dates))
        )
        positions = np.array(months if monthly else [(date - dates[0]).total_seconds() for date in dates])
    steps = np.diff(positions)
    if not steps.min():
        return 0
    counts = np.round(steps / steps.min())
    # The tolerance is for times such as 2001.083 and 2001.167, which were rounded.
    return int(counts.sum()) - len(steps) if np.allclose(steps / steps.min(), counts, rtol=0.02) else 0
