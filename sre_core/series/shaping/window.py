"""Where a study cuts its data: `start`, `end` and `after`."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.settings import Moment
from sre_core.series.timing.dates import Clock


@dataclass(frozen=True)
class Window:
    """Each bound is a time as the file writes it. For a file with dates, a number is one on the simulator's clock."""

    source: str
    times: Array
    clock: Clock

    def before(self, key: str, bound: Moment | None) -> Array:
        return self.times < (-np.inf if bound is None else self._time(key, bound))

    def after(self, key: str, bound: Moment | None) -> Array:
        """A date without a time takes in its whole day."""
        if isinstance(bound, date) and not isinstance(bound, datetime):
            return ~self.before(key, min(bound, date.max - timedelta(1)) + timedelta(1))
        return self.times > (np.inf if bound is None else self._time(key, bound))

    def span(self) -> str:
        """In words."""
        origin, ends = self.clock.origin, (self.times.min(), self.times.max())
        if isinstance(origin, datetime):
            return " to ".join(str(self.clock.date(time)).removesuffix(" 00:00:00") for time in ends)
        return " to ".join(f"{time + (origin or 0):.10g}" for time in ends)

    def _time(self, key: str, bound: Moment) -> float:
        origin = self.clock.origin
        if not isinstance(bound, date):
            return bound if isinstance(origin, datetime) else bound - (origin or 0)
        if not isinstance(origin, datetime):
            raise InputError(f"{key} is a date, but {self.source} has none. Give a time, as a number.")
        moment = bound if isinstance(bound, datetime) else datetime(bound.year, bound.month, bound.day)
        return float(self.clock.read([moment])[0])
