"""The observed series."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.layout import Layout
from sre_core.series.settings import ObservedSection
from sre_core.series.shaping.gridding import Grid, too_long
from sre_core.series.shaping.mixtures import refuse_codes, refuse_other_rows
from sre_core.series.shaping.shapes import Arranged, arrange
from sre_core.series.tables.header import Expected
from sre_core.series.tables.numbers import MISSING, markers, numbers
from sre_core.series.tables.sources import read_table
from sre_core.series.tables.table import plain, quoted
from sre_core.series.timing.dates import Clock
from sre_core.series.timing.parts import JOINED
from sre_core.series.timing.times import Times, read_times
from sre_core.series.values.censoring import Censoring, censored, without_signs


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

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.times, np.isfinite(self.values[0]), self.censoring)

    @cached_property
    def digest(self) -> str:
        """Equal for files that say the same, however they were saved."""
        content = self.times.tolist(), sorted(zip(map(plain, self.channels), self.values.T.tolist(), strict=True))
        bounds = self.censoring.key() if self.censoring else ""
        return hashlib.sha256((repr(content) + bounds).encode()).hexdigest()[:16]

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


def read_observation(data: Path | pd.DataFrame, section: ObservedSection) -> Observation:
    expected = Expected(_header_names(section), limits.OBSERVED_BYTES, footnotes=True, time=section.time_names)
    table = read_table(data, section, expected)
    arranged, left_out = arrange(table, section), table.notes
    if not arranged.time and section.time is None:  # One of them might have held the time.
        table.require_saved(range(len(table.names)))
    table, columns = arranged.table, list(arranged.channels.values())
    if not 1 <= len(columns) <= limits.CHANNELS:
        raise InputError(
            f"{table.source} has {len(columns)} columns of values, but needs 1 to {limits.CHANNELS}. Check `channels`."
        )
    labels = [""] * len(table.lines) if arranged.group is None else table.columns[arranged.group]
    groups = {name: i for i, name in enumerate(sorted(set(labels)))}
    members = np.array([groups[label] for label in labels])
    times = _times(arranged, members, section)
    grid = Grid.of(arranged, times.values, members, list(groups))

    unsigned, signs = without_signs(table, columns, markers(section))
    cells = numbers(unsigned, columns, section, typed_by_hand=True)
    if np.isinf(cells).any():
        row, c = np.argwhere(np.isinf(cells))[0]
        raise InputError(f"{table.place(row, columns[c])}: the value is infinite. Correct it, or leave it blank.")
    if section.missing != []:
        refuse_codes(table, columns, np.where(signs == 0, cells, np.nan))
    values = grid.values(cells)
    refuse_other_rows(arranged, times.values, members, np.isfinite(cells), section.where or ())
    seen = np.isfinite(values[0])
    if not seen.any(axis=0).all():
        raise InputError(
            f"{table.source}: the channel {quoted(list(arranged.channels)[seen.any(axis=0).argmin()])} holds no "
            "value. Leave it out of `channels`."
        )
    if (rows := seen.any(axis=1)).sum() < 2:
        raise InputError(f"{table.source} holds values at only one time; a series needs at least two.")
    signs = grid.values(np.where(np.isnan(cells), np.nan, signs))
    values, censoring = censored(values[:, rows], signs[:, rows], grid.times[rows], table.source)
    gaps = (
        table.columns[column][row]
        for c, column in enumerate(columns)
        for row in np.flatnonzero(np.isnan(cells[:, c])).tolist()
    )
    return Observation(
        table.source,
        grid.times[rows],
        tuple(arranged.channels),
        values,
        JOINED.join(table.names[i] or "time" for i in arranged.time) or None,
        times.clock,
        tuple(groups),
        censoring,
        dropped=sum(cell.casefold() not in MISSING for cell in gaps if cell),
        periods=times.periods,
        notes=(*left_out, *arranged.notes, *times.notes),
        blank_times=tuple(grid.times[np.flatnonzero(rows)[-1] + 1 :].tolist()) if arranged.time else (),
        converted=bool(times.labels),
    )


def _header_names(section: ObservedSection) -> list[str]:
    """The columns that the study names."""
    keys = [*(section.time_names or ()), section.group, section.variable, section.value, *(section.where or ())]
    channels = () if section.variable or section.value else section.channel_names.values()
    return [*filter(None, keys), *channels]


def _times(arranged: Arranged, members: Array, section: ObservedSection) -> Times:
    table, clock = arranged.table, Clock.starting(section.origin, section.unit)
    if not arranged.time:
        if section.origin is not None:
            raise InputError(f"{table.source}: `origin` needs a time column; name it with `time`.")
        order = np.argsort(members, kind="stable")
        steps = np.empty(len(members))
        steps[order] = np.arange(len(members)) - np.searchsorted(members[order], members[order])
        return Times(steps, clock, False, False)
    # Before the dates are parsed, which is slow. Groups may spell a time differently, hence the margin.
    if len(set(zip(*(table.columns[i] for i in arranged.time), strict=True))) > 2 * limits.TIME_POINTS:
        raise too_long(table.source)
    times = read_times(table, arranged.time, section, clock)
    if times.dated:
        return times
    (column,) = arranged.time
    if isinstance(clock.origin, datetime):
        remedy = "Save the column as dates, set `date_format`, or make `origin` a number."
        raise table.fault(table.columns[column], f"is no date, but `origin` is one. {remedy}", [column])
    if plain(table.names[column]) == "date" and clock.origin is None and 10_000 < times.values.min() < 80_000:
        remedy = "Format the column as dates and save it again, or set `origin` to the number that is time 0."
        raise table.fault(table.columns[column], f"looks like a spreadsheet's number for a date. {remedy}", [column])
    if not (finite := np.isfinite(times.values)).all():
        raise InputError(f"{table.place(int(finite.argmin()), column)}: the time is not a finite number.")
    return times._replace(values=times.values - (clock.origin or 0))
