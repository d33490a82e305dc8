"""The observed series."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.series.layout import Layout
from sre_core.series.tables.table import plain
from sre_core.series.timing.dates import Clock
from sre_core.series.timing.parts import JOINED
from sre_core.series.values.censoring import Censoring


@dataclass(frozen=True)
class Observation:
    source: str
    times: Array
    """On the simulator's clock; row numbers if there is no time column."""
    channels: tuple[str, ...]
    """Under the simulator's names."""
    values: Array
    """(series, time, channels), with NaN for gaps."""
    time_name: str | None
    clock: Clock
    groups: tuple[str, ...]
    """Each series' name in the `group` column."""
    censoring: Censoring | None = None
    dropped: int = 0
    """How many cells were left out because the study lists them under `missing`."""
    periods: bool = False
    """Whether the times were written as whole weeks, months or quarters, and so stand for their first days."""
    notes: tuple[str, ...] = ()
    """What the reader decided without a key that says so."""
    blank_times: tuple[float, ...] = ()
    """Those of the rows without a value at the end, which ask for a forecast."""
    converted: bool = False
    """Whether the times were dates or durations, and so depend on `unit`."""
    later: "Observation | None" = None
    """The rows that [validation] keeps out of the fit."""
    uncut_times: tuple[float, ...] = ()
    """If the study cuts the data: the `times` that they would otherwise have."""
    repeats: Array | None = None
    """(repeats, time, channels): one series' further measurements at the same times."""
    ragged: tuple["Observation", ...] = ()
    """The series, if they differ in their cells. `values` then has only the least and the most of each cell."""

    @classmethod
    def of(cls, members: Sequence["Observation"], channels: Sequence[str]) -> "Observation":
        """Series with cells of their own."""
        times = np.unique(np.concatenate([one.times for one in members]))
        ends = np.full((2, len(times), len(channels)), np.nan)
        for one in members:
            cells = np.ix_(np.searchsorted(times, one.times), np.array([*map(channels.index, one.channels)]))
            ends[0][cells], ends[1][cells] = (
                np.fmin(ends[0][cells], one.values[0]),
                np.fmax(ends[1][cells], one.values[0]),
            )
        groups, about = tuple(one.groups[0] for one in members), members[0]
        parts = about.source, times, tuple(channels), ends, about.time_name, about.clock, groups
        kept = {key: getattr(about, key) for key in ("dropped", "periods", "notes", "converted")}
        return cls(*parts, **kept, ragged=tuple(members))

    @cached_property
    def members(self) -> dict[str, "Observation"]:
        """Each series by itself, in the order in which people count: 2 before 10."""
        later, rows = self.later.members if self.later else {}, enumerate(self.groups)
        found = self.ragged or [
            replace(self, values=self.values[[i]], groups=(g,), later=later.get(g)) for i, g in rows
        ]
        return {one.groups[0]: one for one in sorted(found, key=lambda one: _counting(one.groups[0]))}

    @property
    def slack(self) -> float:
        """How far apart two times may be and still be the same, as after rounding in a file."""
        return 1e-3 * float(np.diff(self.times).min() if len(self.times) > 1 else 1e-3 * abs(self.times[0]))

    @property
    def measurements(self) -> Array:
        """`values`, and then any `repeats`."""
        return self.values if self.repeats is None else np.r_[self.values, self.repeats]

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.times, np.isfinite(self.values[0]), self.censoring)

    @cached_property
    def digest(self) -> str:
        """Equal for files that say the same, however they were saved."""
        if self.ragged:
            return self.labelled_digest
        values = self.values if self.repeats is None else np.sort(self.measurements, axis=0)
        content = self.times.tolist(), sorted(zip(map(plain, self.channels), values.T.tolist(), strict=True))
        bounds = self.censoring.key() if self.censoring else ""
        return hashlib.sha256((repr(content) + bounds).encode()).hexdigest()[:16]

    @cached_property
    def labelled_digest(self) -> str:
        """It also says which group has which values."""
        return hashlib.sha256(repr([(g, one.digest) for g, one in self.members.items()]).encode()).hexdigest()[:16]

    @property
    def in_parts(self) -> bool:
        """Whether its dates were periods, or spread over columns. Runs with a year and a week then mean dates too."""
        return self.periods or JOINED in (self.time_name or "")

    def when(self, time: float) -> str:
        return f"{time:g}" if self.time_name else f"row {time + 1:g}"

    def axis(self) -> str:
        """What the times count."""
        origin = self.clock.origin
        if isinstance(origin, datetime):
            return f"{self.clock.unit}s since {str(origin).removesuffix(' 00:00:00')}"
        return self.time_name or "row"


def _counting(label: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,18})", label))]
