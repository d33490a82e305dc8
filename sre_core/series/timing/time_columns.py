"""Which columns hold the time. None that is part of it is left out, and none that looks like it is passed over."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.tables.numbers import floats_or_none
from sre_core.series.tables.spelling import LAST, PARTS, YEAR, is_compact, is_dated, is_time_name, part_named, period
from sre_core.series.tables.table import Table, as_toml, listed, time_column
from sre_core.series.timing.dates import starts_again
from sre_core.series.timing.durations import are_durations
from sre_core.series.timing.parts import mostly, number, part_of
from sre_core.series.timing.periods import are_seasons

_WITHIN = {
    "quarter": ("year",),
    "month": ("year",),
    "week": ("year",),
    "day": ("year", "month"),
    "hour": ("year", "month", "day"),
    "minute": ("year", "month", "day", "hour"),
}
"""The parts without which each one says nothing."""


@dataclass(frozen=True)
class Search:
    table: Table
    free: Collection[int]
    """The columns that have no other role."""
    series: Sequence[Hashable]
    """The series that each row belongs to."""
    wants_dates: bool = False
    """Whether the study's keys make sense only if the times are dates."""

    def named(self, names: Sequence[str]) -> list[int]:
        columns = [self.table.find(name, "Correct `time`, or set `delimiter` or `skip`.") for name in names]
        if len(columns) == 1 and len(whole := self.completed(columns[0])) > 1:
            subject = self.table.subject(columns[0])
            raise InputError(f"{subject} is only a part of the time. Set time = {self._as_key(whole)}.")
        return self._checked(columns) if columns else []

    def found(self) -> list[int]:
        """Empty if the rows are simply steps."""
        if (anchor := self._anchor()) is None:
            return self._checked(self._unfamiliar())
        columns = self.completed(anchor)
        is_part = self.parts.get(anchor) in PARTS
        if is_part and (self._wraps(columns) or any(self.splits(columns, i) for i in self.dated)) and self.dated:
            return self.completed(self._one(self.dated))
        return self._checked(columns)

    @cached_property
    def parts(self) -> dict[int, str]:
        return {i: part for i in self.free if (part := part_of(self.table, i))}

    @cached_property
    def dated(self) -> list[int]:
        """Columns of dates or periods, but not those that hold one, such as the day of the export."""
        return [i for i in self.free if are_dates(self.table.columns[i]) and self._varies(i)]

    def completed(self, column: int) -> list[int]:
        """The column, with those of its neighbours that it needs, from coarse to fine."""
        part = part_of(self.table, column)
        if part == "clock":
            return [self._one(self.dated), column] if self.dated else [column]
        if part is None:
            finer = self._having("clock") or self._having("hour", "minute")
            is_date = are_dates(self.table.columns[column])
            return [column, *finer] if is_date and any(self.splits([column], i) for i in finer) else [column]
        for finer_part in PARTS[: PARTS.index(part) : -1]:
            # A day within a week is no calendar of ours, so a week is not completed by it.
            if part in _WITHIN[finer_part] and any(self.splits([column], i) for i in self._having(finer_part)):
                return self._with_coarser(self._one(self._having(finer_part)), finer_part)
        return self._with_coarser(column, part)

    def splits(self, columns: Sequence[int], other: int) -> bool:
        """Whether `other` tells apart rows that the columns do not."""
        keys = list(zip(self.series, *(self.table.columns[i] for i in columns), strict=True))
        return len(set(zip(keys, self.table.columns[other], strict=True))) > len(set(keys))

    def _checked(self, columns: list[int]) -> list[int]:
        if self._wraps(columns):
            raise InputError(
                f"{self.table.subject(columns[-1])} starts again from 1, and no "
                "year changes with it, so its later rows would come first. List the calendar year too, as in "
                'time = ["year", "week"]; or, if the rows are only out of order, sort them.'
            )
        if len(columns) < 2 and (year := self._ignored_year(columns)) is not None:
            raise InputError(
                f"{self.table.subject(year)} looks like the year of the time. "
                f"List it under `time` with its week or month, as in time = {self._as_key([year, *columns])[:-1]}"
                + ("]." if columns else ', "week"]; or, if the rows are consecutive steps, set time = [].')
            )
        return columns

    def _ignored_year(self, time: list[int]) -> int | None:
        """A column of years under any name, several rows to each, unless the time does without it."""
        cells = self.table.columns
        if time and not all(1 <= (number(cell, "week") or 0) <= LAST["week"] for cell in set(cells[time[0]])):
            return None
        for i in (i for i in self.free if i not in time and all(map(YEAR.fullmatch, set(cells[i])))):
            years = [int(year) for year, _ in groupby(cells[i])]
            in_blocks = 1 < len(years) < len(cells[i]) and set(np.diff(years)) in ({1}, {-1})
            if in_blocks and not (time and self._runs_on(time[0], "week", [i])):
                return i
        return None

    def _anchor(self) -> int | None:
        """The column with a usual name for time, or else the finest part of a date."""
        names = [name if i in self.free else "" for i, name in enumerate(self.table.names)]
        usual = time_column(names)
        if usual is not None and usual not in self.parts and not self._varies(usual) and self.dated:
            return None
        if usual is not None and part_named(names[usual]) != "year" and (usual in self.parts or self._is_time(usual)):
            return usual
        for part in ("day", "week", "month", "quarter") if self._having("year") else ():
            if found := [i for i in self._having(part) if self._varies(i)]:
                return self._one(found)
        if usual is not None and (self._is_time(usual) or not self.dated):
            return usual
        return None

    def _is_time(self, column: int) -> bool:
        """As opposed to a column named "day" that holds Monday and Tuesday."""
        return mostly(lambda cell: any(map(str.isdigit, cell)), self.table.columns[column])

    def _unfamiliar(self) -> list[int]:
        """A time column under a name that is not a usual one."""
        columns, names = self.table.columns, self.table.names
        numeric = {i: floats_or_none(columns[i]) for i in self.free if len(names) > 1 and self._varies(i)}
        values = {i: found for i, found in numeric.items() if found is not None}
        found = [i for i in values if is_time_name(names[i]) and self._is_axis(i, values[i])]
        found = found or [i for i in values if _are_calendar_numbers(columns[i]) and self._is_ordered(values[i])]
        if self.dated and not any(self.splits(self.dated, i) for i in found):
            found = self.dated
        found = found or [i for i in self.free if len(names) > 1 and are_durations(columns[i]) and self._varies(i)]
        return self.completed(self._one(found)) if found else []

    def _is_axis(self, column: int, values: Array) -> bool:
        """As opposed to a measured duration, such as "days", which is neither in order nor regular."""
        once = len(set(zip(self.series, values.tolist(), strict=True))) == len(values)
        calendar = all(YEAR.fullmatch(cell) or is_compact(cell) for cell in set(self.table.columns[column]))
        calendar = calendar and self.parts.get(column, "year") == "year"
        return calendar or self._is_ordered(values) or (once and is_regular(values)) or self._wraps([column])

    def _is_ordered(self, values: Array) -> bool:
        """Whether each new value of the first series rises, or each falls."""
        return len(set(np.sign(np.diff(self._in_file_order(values.tolist())[0])))) == 1

    def _with_coarser(self, column: int, part: str) -> list[int]:
        coarser = [self._one(found) for one in _WITHIN.get(part, ()) if (found := self._having(one))]
        if not coarser:
            return [column]
        has_year = self.parts[coarser[0]] == "year"
        if not (self.wants_dates and has_year) and self._runs_on(column, part, coarser):
            return [column]
        return [*coarser, column]

    def _runs_on(self, column: int, part: str, coarser: list[int]) -> bool:
        """Whether the column is a count that says all by itself, as weeks 1 to 104 are, or those of one year."""
        cells = self.table.columns
        if not mostly(lambda cell: cell[:1].isdigit(), cells[column]):
            return False
        rows: dict[Hashable, set[tuple[int, ...]]] = {}
        for series, *row in set(zip(self.series, *(cells[i] for i in (*coarser, column)), strict=True)):
            parts = [*(self.parts.get(i, "year") for i in coarser), part]
            rows.setdefault(series, set()).add(tuple(number(*pair) or 0 for pair in zip(row, parts, strict=True)))
        for found in rows.values():
            ordered = np.array(sorted(found))
            steps, turns = np.diff(ordered[:, -1]), np.diff(ordered[:, :-1], axis=0).any(axis=1)
            # Week 10 of one year and week 20 of the next rise too, but by a leap.
            steady = ordered[:, -1].max() > LAST[part] or steps[turns].max(initial=0) <= steps[~turns].max(initial=0)
            if not ((steps > 0).all() and steady):
                return False
        return True

    def _wraps(self, columns: list[int]) -> bool:
        """Whether the finest part goes 51, 52, 1, 2 down the file while the others stay as they are."""
        part = (columns and part_of(self.table, columns[-1])) or ""
        if part not in (("week", "month") if len(columns) > 1 else ("week", "month", "quarter", "day")):
            return False
        values = [number(cell, part) or 0 for cell in self.table.columns[columns[-1]]]
        series = self._in_file_order(values, columns[:-1])
        if part == "day":  # Days 1 to 30, with none left out, are seldom those of a month.
            series = [one for one in series if max(one) - min(one) >= len(one)]
        return any(starts_again(one, LAST[part]) for one in series)

    def _in_file_order(self, values: Sequence[float], within: Sequence[int] = ()) -> list[list[float]]:
        """The distinct values of each series."""
        found: dict[Hashable, dict[float, None]] = {}
        for value, *key in zip(values, self.series, *(self.table.columns[i] for i in within), strict=True):
            found.setdefault(tuple(key), {})[value] = None
        return [list(one) for one in found.values()]

    def _having(self, *parts: str) -> list[int]:
        return [i for part in parts for i in self.parts if self.parts[i] == part]

    def _varies(self, column: int) -> bool:
        return len(set(self.table.columns[column])) > 1

    def _one(self, columns: list[int]) -> int:
        if any(self.table.columns[i] != self.table.columns[columns[0]] for i in columns):
            raise InputError(
                f"{self.table.source}: any of the columns {listed(self.table.names[i] for i in columns)} could hold "
                "the time, or a part of it. Name the one to use as `time`, or all the parts as a list."
            )
        return columns[0]

    def _as_key(self, columns: list[int]) -> str:
        return as_toml([self.table.names[i] for i in columns])


def are_dates(cells: Sequence[str]) -> bool:
    labels = [period(cell) for cell in set(cells[:200])]
    # A statistics office may list its years first, and their quarters below.
    dated = mostly(is_dated, cells) or (bool(YEAR.fullmatch(cells[0])) and is_dated(cells[-1]))
    return dated and not (all(labels) and are_seasons([label for label in labels if label]))


def is_regular(values: Array) -> bool:
    """Whether at least three distinct values lie mostly one step apart."""
    steps = np.diff(np.unique(values))
    return len(steps) >= 2 and 2 * np.isclose(steps, steps.min(), rtol=1e-3, atol=0).sum() > len(steps)


def _are_calendar_numbers(cells: Sequence[str]) -> bool:
    """Such as 2019, 2020, 2021 or 202051, 202052, 202053."""
    distinct = set(cells)
    if len(distinct) < 3 or not (all(map(YEAR.fullmatch, distinct)) or all(map(is_compact, distinct))):
        return False
    steps = np.diff(sorted(map(int, distinct)))
    return len(cells[0]) >= 8 or 2 * (steps == 1).sum() >= len(steps)
