"""A table's rows, put in their places among the series and the times."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.shaping.columns import is_counter, is_text
from sre_core.series.shaping.shapes import Arranged
from sre_core.series.tables.table import as_toml, matching, plain, quoted

_REPEAT = re.compile(r"(?i)^(rep|repeat|replicate|replication|duplicate|sample|aliquot|assay|well|reading)s?(?![a-z])")
"""In the names of columns that number a time's measurements."""


@dataclass(frozen=True)
class Grid:
    arranged: Arranged
    times: Array
    members: Array
    """Each row's time and series."""
    turns: Array
    """(rows, channels): how many values its series has had at that time before; −1 for a gap."""

    @classmethod
    def of(cls, arranged: Arranged, times: Array, members: Array, cells: Array, chosen: Collection[str]) -> "Grid":
        """Channels measured apart may stand in rows of their own. Only a group may have a cell twice."""
        if members.max() >= limits.GROUPS:
            raise too_long(arranged.table.source)
        grid, places = cls(arranged, times, members, np.full(cells.shape, -1)), _places(times, members)
        for c, column in enumerate(cells.T):
            rows = np.flatnonzero(np.isfinite(column))
            grid.turns[rows, c] = pd.Series(rows).groupby(places[rows]).cumcount()
            _, first, which = np.unique(places[rows], return_index=True, return_inverse=True)
            if (again := grid.turns[rows, c] > 0).any():
                grid._require_repeats(rows[first[which]][again], rows[again], column, chosen)
        return grid

    @property
    def is_panel(self) -> bool:
        """Whether all series have the same cells, once each."""
        counts = (np.unique(self.times[seen], return_counts=True)[1] for seen in (self.turns == 0).T)
        return self.turns.max() == 0 and all((own == self.members.max() + 1).all() for own in counts)

    def rows(self) -> list[Array]:
        """Of each series."""
        return np.split(np.argsort(self.members, kind="stable"), np.bincount(self.members).cumsum()[:-1])

    def laid_out(self, rows: Array, members: Array | None, *parts: Array) -> list[Array]:
        """These rows' times, and each part (all rows, channels) as (series, time, channels).

        With no `members` they are one series' rows, and its repeats take the series' place.
        """
        (times, steps) = np.unique(self.times[rows], return_inverse=True)
        (held, channels) = np.nonzero(self.turns[rows] >= 0)
        layers = self.turns[rows][held, channels] if members is None else members[held]
        found = np.full((len(parts), layers.max() + 1, len(times), self.turns.shape[1]), np.nan)
        found[:, layers, steps[held], channels] = [part[rows][held, channels] for part in parts]
        return [times, *found + 0.0]  # Turns −0 into 0.

    def _require_repeats(self, firsts: Array, others: Array, values: Array, chosen: Collection[str]) -> None:
        """Rows that are all copies are no measurements, and those that a label tells apart may be of other things."""
        table, arranged = self.arranged.table, self.arranged
        if arranged.group is None or (values[firsts] == values[others]).all() or table.headings:
            raise self._twice(firsts[0], others[0])
        if self.turns.max() >= limits.REPEATS:
            raise InputError(
                f"{table.source} passes the limit of {limits.REPEATS} measurements of a group at one time."
            )
        used = {table.names[i] for i in (*arranged.time, *arranged.channels.values())}
        for i, name in enumerate(table.names):
            if name in used or _REPEAT.search(name) or any(matching(one, [name]) for one in chosen):
                continue
            cells = np.array(table.columns[i], dtype=object)
            if (differs := cells[firsts] != cells[others]).any() and not is_counter(table, i):
                raise self._twice(firsts[differs][0], others[differs][0])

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
            "for places, subjects or replicates. If a column is a part of the time, list it under `time`."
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
        f"{source} passes the limit of {limits.GROUPS:,} series of {limits.TIME_POINTS:,} time points. "
        "Aggregate it, or keep fewer rows with `where`, `start` or `end`."
    )


def require_labels(arranged: Arranged, times: Array, labels: Array, held: Array) -> None:
    """Each value needs its group. Labels that are spelt alike, and share no time, are one group typed in two ways."""
    if arranged.group is None:
        return
    table, spellings, distinct = arranged.table, dict[str, str](), sorted(set(labels[held]))
    if "" in distinct:
        row = int(((labels == "") & held).argmax())
        raise InputError(f"{table.place(row, arranged.group)}: the group is missing. Fill it in, in every row.")
    for label in distinct:
        other = spellings.setdefault(plain(label).removesuffix("."), label)
        if other != label and not np.isin(times[labels == label], times[labels == other]).any():
            problem = f"may be the group {quoted(other)}. Spell them alike, or make them differ by more."
            raise table.fault([label], problem, [arranged.group])


def _places(times: Array, members: Array) -> Array:
    return members * len(times) + np.unique(times, return_inverse=True)[1]
