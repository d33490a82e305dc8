"""A table's rows, put in their places among the series and the times."""

from dataclasses import dataclass

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.shaping.columns import is_counter, is_text
from sre_core.series.shaping.shapes import Arranged
from sre_core.series.tables.table import as_toml, quoted


@dataclass(frozen=True)
class Grid:
    arranged: Arranged
    groups: list[str]
    times: Array
    """Sorted."""
    places: Array
    """Each row's position in the flattened (series, time)."""

    @classmethod
    def of(cls, arranged: Arranged, times: Array, members: Array, groups: list[str]) -> "Grid":
        distinct, steps = np.unique(times, return_inverse=True)
        if len(distinct) > limits.TIME_POINTS or len(groups) > limits.GROUPS:
            raise too_long(arranged.table.source)
        return cls(arranged, groups, distinct, members * len(distinct) + steps)

    def values(self, cells: Array) -> Array:
        """Cells (rows, channels) as (series, time, channels)."""
        values: Array = np.full((len(self.groups) * len(self.times), cells.shape[1]), np.nan)
        for c, column in enumerate(cells.T):
            # Channels measured apart may stand in rows of their own, but no cell may be given twice.
            rows = np.flatnonzero(np.isfinite(column))
            _, first, which = np.unique(self.places[rows], return_index=True, return_inverse=True)
            if len(again := np.flatnonzero(first[which] != np.arange(len(rows)))):
                raise self._twice(rows[first[which[again[0]]]], rows[again[0]])
            values[self.places[rows], c] = column[rows]
        values = values.reshape(len(self.groups), len(self.times), -1)
        if (differs := np.isfinite(values) != np.isfinite(values[0])).any():
            member, step, _ = np.argwhere(differs)[0]
            raise InputError(
                f"{self.arranged.table.source}: the groups {quoted(self.groups[0])} and {quoted(self.groups[member])} "
                f"differ in what they hold at time {self.times[step]:g}. All groups must share their times and gaps: "
                "blank that time in all of them."
            )
        return values + 0.0  # Turns −0 into 0.

    def _twice(self, one: int, other: int) -> InputError:
        table = self.arranged.table
        # By name, since each channel of a long table is a copy of its column of values.
        used = {table.names[i] for i in (*self.arranged.time, *self.arranged.channels.values())}
        if table.lines[one] == table.lines[other]:
            return InputError(f"{table.place(other, 0)}: an earlier column has the same time. Delete one of them.")
        differing = [
            i
            for i, cells in enumerate(table.columns)
            if table.names[i] not in used and cells[one] != cells[other] and not is_counter(table, i)
        ]
        start = f"{table.source}: lines {table.lines[one]} and {table.lines[other]} have the same time"
        choices = (
            "Different quantities need a column each: if a column names them, set `variable` and `value`. `group` is "
            "only for replicates of the same quantities. If a column is a part of the time, list it under `time`."
        )
        if not differing:
            return InputError(
                f"{start}. If one is a copy or out of date, delete it. If they are repeated measurements, replace them "
                "by their mean; or make each repeat a channel of its own, and give it the simulated one as `from` "
                f"under [measurement]. {choices}"
            )
        column = min(differing, key=lambda i: not is_text(table, i))
        name, label = as_toml(table.names[column]), as_toml(table.columns[column][one])
        return InputError(
            f"{start}, and differ in {name} ({label} and {quoted(table.columns[column][other])}). "
            f"To keep one kind of row, add {name} = {label} to `where`. {choices}"
        )


def too_long(source: str) -> InputError:
    return InputError(
        f"{source} passes the limit of {limits.GROUPS:,} series of {limits.TIME_POINTS:,} time points, which all "
        "series share. Aggregate it, or keep fewer rows with `where`, `start` or `end`."
    )
