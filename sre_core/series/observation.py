"""The observed series."""

import hashlib
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.layout import Layout
from sre_core.series.settings import Moment, ObservedSection
from sre_core.series.shaping.gridding import Grid, too_long
from sre_core.series.shaping.mixtures import refuse_codes, refuse_other_rows
from sre_core.series.shaping.shapes import Arranged, arrange
from sre_core.series.shaping.window import Window
from sre_core.series.tables.header import Expected
from sre_core.series.tables.numbers import MISSING, markers, numbers
from sre_core.series.tables.sources import read_table
from sre_core.series.tables.table import plain, quoted
from sre_core.series.timing.dates import Clock
from sre_core.series.timing.parts import JOINED
from sre_core.series.timing.times import Times, read_times
from sre_core.series.values.censoring import Censoring, censored, without_signs

_UNCUT = 20
"""With `start` or `end`, a file may hold so many times the limit of time points."""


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


def read_observation(data: Path | pd.DataFrame, section: ObservedSection, after: Moment | None = None) -> Observation:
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
    groups, members = np.unique(np.array(labels, dtype=object), return_inverse=True)
    times = _times(arranged, members, section)
    window = Window(table.source, times.values, times.clock)
    arranged = replace(arranged, notes=(*left_out, *arranged.notes))
    kept = ~(window.before("[observed] start", section.start) | window.after("[observed] end", section.end))
    held = kept & window.after("[validation] after", after)
    if kept.all() and after is None:
        return _observed(arranged, times, groups[members], section)

    def part(rows: Array, fitted: bool) -> Observation:
        own = replace(arranged, table=table.take(np.flatnonzero(rows).tolist()))
        return _observed(own, times._replace(values=times.values[rows]), groups[members[rows]], section, fitted)

    filled = np.any([[cell.casefold() not in MISSING for cell in table.columns[c]] for c in columns], axis=0)
    if len(set(times.values[kept & ~held & filled])) < 2:
        keys = {"`start`": section.start, "`end`": section.end, "[validation] after": after}
        named = " and ".join(key for key, bound in keys.items() if bound is not None)
        raise InputError(f"{table.source} runs from {window.span()}, so {named} would leave too few rows to fit.")
    if after is not None and not (held & filled).any():
        raise InputError(
            f"{table.source} runs from {window.span()}, and the study keeps no value later than [validation] after = "
            f"{after}. Make that earlier, or delete it."
        )
    found, later = part(kept & ~held, True), part(held, False) if held.any() else None
    if later and later.groups != found.groups:
        raise InputError(f"{table.source}: every group needs rows on both sides of [validation] after = {after}.")
    uncut, blank = tuple(np.unique(times.values[filled]).tolist()), (later or found).blank_times
    return replace(found, later=later, uncut_times=uncut, blank_times=blank)


def _observed(
    arranged: Arranged, times: Times, labels: Array, section: ObservedSection, fitted: bool = True
) -> Observation:
    """Rows that are only scored may be few, and lack a channel."""
    table, columns = arranged.table, list(arranged.channels.values())
    groups, members = np.unique(labels, return_inverse=True)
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
    if fitted and not seen.any(axis=0).all():
        raise InputError(
            f"{table.source}: the channel {quoted(list(arranged.channels)[seen.any(axis=0).argmin()])} holds no "
            "value. Leave it out of `channels`."
        )
    if (rows := seen.any(axis=1)).sum() < 1 + fitted:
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
        notes=(*arranged.notes, *times.notes),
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
    most = limits.TIME_POINTS * (2 if section.start is None and section.end is None else _UNCUT)
    if len(set(zip(*(table.columns[i] for i in arranged.time), strict=True))) > most:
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
