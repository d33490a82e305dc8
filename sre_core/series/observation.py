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
from sre_core.series.censoring import Censoring, censored, without_signs
from sre_core.series.dates import Clock, read_times
from sre_core.series.frames import frame_table
from sre_core.series.layout import Layout
from sre_core.series.numbers import MISSING, is_number, markers, numbers
from sre_core.series.settings import ObservedSection
from sre_core.series.table import Table, matching, plain, read_table, time_column

_COUNTERS = ("#", "no", "no.", "nr", "n", "id", "row", "index", "row_number", "row_no", "unnamed:_0")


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

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.times, np.isfinite(self.values[0]), self.censoring)

    @cached_property
    def digest(self) -> str:
        """Equal for files that say the same, however they were saved."""
        content = self.times.tolist(), sorted(zip(map(plain, self.channels), self.values.T.tolist(), strict=True))
        bounds = self.censoring.key() if self.censoring else ""
        return hashlib.sha256((repr(content) + bounds).encode()).hexdigest()[:16]

    def when(self, time: float) -> str:
        return f"{time:g}" if self.time_name else f"row {time + 1:g}"

    def axis(self) -> str:
        """What the times count."""
        origin = self.clock.origin
        if isinstance(origin, datetime):
            return f"{self.clock.unit}s since {str(origin).removesuffix(' 00:00:00')}"
        return self.time_name or "row"


def read_observation(data: Path | pd.DataFrame, section: ObservedSection) -> Observation:
    named = section.channels
    wanted = named if isinstance(named, dict) else {name: name for name in named or ()}
    keys = [name for name in (section.time, section.group) if name]
    if isinstance(data, pd.DataFrame):
        table = frame_table(data, section.time)
    else:
        table = read_table(data, section, [*keys, *wanted.values()], limits.OBSERVED_BYTES)
    group = table.find(section.group, "Correct `group`.") if section.group else None
    time = table.find(section.time, "Correct `time`, or set `delimiter` or `skip`.") if section.time else None
    columns = {name: table.find(column, "Correct `channels`.") for name, column in wanted.items()}
    if time is None and (usual := time_column(table.names)) not in (group, *columns.values()):
        time = usual
    columns = columns or _other_columns(table, {time, group})
    if not 1 <= len(columns) <= limits.CHANNELS:
        raise InputError(
            f"{table.source} has {len(columns)} columns of values, but needs 1 to {limits.CHANNELS}. Check `channels`."
        )

    labels = np.array([""] * len(table.lines) if group is None else table.columns[group])
    groups, members, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if sizes.max() > limits.TIME_POINTS or len(groups) > limits.GROUPS:
        raise InputError(
            f"{table.source} passes the limit of {limits.GROUPS:,} series of {limits.TIME_POINTS:,} time points. "
            "Aggregate it."
        )
    times, clock = _times(table, time, members, section)
    table, signs = without_signs(table, list(columns.values()), markers(section))
    cells = numbers(table, list(columns.values()), section)
    gaps = np.argwhere(np.isnan(cells))
    dropped = sum(table.columns[list(columns.values())[c]][row].casefold() not in MISSING for row, c in gaps)
    if np.isinf(cells).any():
        row, c = np.argwhere(np.isinf(cells))[0]
        raise InputError(
            f"{table.place(row, list(columns.values())[c])}: the value is infinite. Correct it, or leave it blank."
        )
    names = [str(label) for label in groups]
    grid, values = _gridded(table, times, members, cells, names)
    seen = np.isfinite(values[0])
    if not seen.any(axis=0).all():
        raise InputError(
            f"{table.source}: the channel {list(columns)[seen.any(axis=0).argmin()]!r} holds no value. "
            "Leave it out of `channels`."
        )
    if (rows := seen.any(axis=1)).sum() < 2:
        raise InputError(f"{table.source} holds values at only one time; a series needs at least two.")
    time_name = None if time is None else table.names[time]
    signs = _gridded(table, times, members, np.where(np.isnan(cells), np.nan, signs), names)[1]
    values, censoring = censored(values[:, rows], signs[:, rows], grid[rows], table.source)
    return Observation(
        table.source, grid[rows], tuple(columns), values, time_name, clock, tuple(names), censoring, dropped
    )


def _other_columns(table: Table, taken: set[int | None]) -> dict[str, int]:
    """Every column but the time, the group, row numbers and empty padding."""
    columns = {}
    for i, (name, cells) in enumerate(zip(table.names, table.columns, strict=True)):
        counts = all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)
        if i in taken or (counts and i == 0 and plain(name) in _COUNTERS) or (not name and (counts or not any(cells))):
            continue
        if not name or is_number(name) or len(matching(name, table.names)) > 1:
            raise InputError(
                f"{table.source}: column {i + 1} ({name!r}) needs a name of its own. Or list the `channels` to use."
            )
        columns[name] = i
    return columns


def _times(table: Table, column: int | None, members: Array, section: ObservedSection) -> tuple[Array, Clock]:
    clock = Clock.starting(section.origin, section.unit)
    if column is None:
        if section.origin is not None:
            raise InputError(f"{table.source}: `origin` needs a time column; name it with `time`.")
        order = np.argsort(members, kind="stable")
        times = np.empty(len(members))
        times[order] = np.arange(len(members)) - np.searchsorted(members[order], members[order])
        return times, clock
    times, clock = read_times(table, column, section, clock)
    first = table.columns[column][0]
    if isinstance(clock.origin, datetime) and is_number(first) and len(first) != 8 and not section.date_format:
        raise InputError(
            f"{table.place(0, column)}: {first!r} is a number, but `origin` is a date. "
            "Save the column as dates, set `date_format`, or make `origin` a number."
        )
    if plain(table.names[column]) == "date" and clock.origin is None and 10_000 < times.min() < 80_000:
        raise InputError(
            f"{table.place(0, column)}: {first!r} looks like a spreadsheet's number for a date. "
            "Format the column as dates and save it again, or set `origin` to the number that is time 0."
        )
    if not np.isfinite(times).all():
        raise InputError(f"{table.place(int(np.isfinite(times).argmin()), column)}: the time is not a finite number.")
    return (times - clock.origin if isinstance(clock.origin, int | float) else times), clock


def _gridded(table: Table, times: Array, members: Array, cells: Array, groups: list[str]) -> tuple[Array, Array]:
    """Sorted times, and values (series, time, channels)."""
    grid, steps = np.unique(times, return_inverse=True)
    if len(grid) > limits.TIME_POINTS:
        raise InputError(
            f"{table.source} has more than {limits.TIME_POINTS:,} distinct times; all groups must share their times."
        )
    values = np.full((len(groups), len(grid), cells.shape[1]), np.nan)
    lines: dict[tuple[int, int], int] = {}
    for line, member, step, row in zip(table.lines, members, steps, cells, strict=True):
        # Channels measured apart may stand in rows of their own, but no cell may be given twice.
        if (np.isfinite(values[member, step]) & np.isfinite(row)).any():
            raise InputError(
                f"{table.source}: lines {lines[member, step]} and {line} have the same time. "
                "Delete one, or name the column that tells the series apart as `group`."
            )
        lines[member, step] = line
        values[member, step] = np.fmax(values[member, step], row)
    if (differs := np.isfinite(values) != np.isfinite(values[0])).any():
        member, step, _ = np.argwhere(differs)[0]
        raise InputError(
            f"{table.source}: the groups {groups[0]!r} and {groups[member]!r} differ in what they hold at time "
            f"{grid[step]:g}. All groups must share their times and gaps: blank that time in all of them."
        )
    return grid, values + 0.0  # Turns −0 into 0.
