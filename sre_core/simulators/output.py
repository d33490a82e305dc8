"""From what a simulator returned to a series."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.labelled import Misfit, Series
from sre_core.series.observation import Observation
from sre_core.series.settings import TextFormat, Unit
from sre_core.series.shaping.columns import COUNTERS
from sre_core.series.tables.cells import cells_of
from sre_core.series.tables.header import Expected
from sre_core.series.tables.numbers import MISSING, AmbiguousMark, decimal_mark, is_number, markers, numbers
from sre_core.series.tables.spelling import COMPACT_DATE, YEAR, is_time_name, part_named
from sre_core.series.tables.table import Table, listed, matching, plain, quoted, step_instead, time_column
from sre_core.series.tables.text import parse_text
from sre_core.series.timing.dates import Clock
from sre_core.series.timing.durations import are_durations
from sre_core.series.timing.time_columns import Search, are_dates
from sre_core.series.timing.times import read_times
from sre_core.series.timing.zones import is_zone
from sre_core.simulators.calling import BARE
from sre_core.simulators.settings import SimulatorSection

_NO_TIMES = np.empty(0)
_SOURCE = "its output"
_NO_VALUE = re.compile(r"\*{2,}|[-+]?(1\.#\w+|nan(\(\w+\))?)", re.IGNORECASE)
"""How Fortran and C print a number that does not fit its field, or is none."""


def as_series(
    output: dict[str, Array] | Array | bytes, observation: Observation | None, section: SimulatorSection | None = None
) -> Series:
    """The output with whatever labels it carries itself.

    A number that could be read in two ways is an `AmbiguousMark`: it is no failure of the model.
    """
    style = section or TextFormat()
    try:
        if isinstance(output, bytes):
            expected = Expected(observation.channels if observation else (), limits.OUTPUT_BYTES)
            table = parse_text(output, _SOURCE, style, expected)
            cells = {name: np.array(cells) for name, cells in zip(table.names, table.columns, strict=True) if name}
            columns = _Columns(cells, style, table.lines, table.delimiter)
            if table.names[0] == "column 1":
                return _from_array(np.column_stack([columns.required(name) for name in cells]))
            return _from_columns(columns, observation, section)
        if not isinstance(output, dict):
            return _from_array(output)
        if BARE in output:
            times, labels, _ = _times(_Columns({"time": output["time"]}, style), ["time"], observation, None)
            return replace(_from_array(output[BARE]), times=times, labels=labels)
        series = {name: column for name, column in output.items() if column.ndim}  # Single values are not series.
        return _from_columns(_Columns(series, style), observation, section)
    except AmbiguousMark as error:
        raise AmbiguousMark(f"{str(error).removesuffix('.')} under [simulator].") from None
    except (InputError, ValueError) as error:
        raise Misfit(f"gave no table of numbers: {error}") from None


@dataclass(frozen=True)
class _Columns:
    cells: dict[str, Array]
    style: TextFormat
    lines: Sequence[int] | None = None
    delimiter: str | None = None

    def table(self, names: Sequence[str]) -> Table:
        columns = [self.cells[name] for name in names]
        cells = [one.tolist() if one.dtype.kind == "U" else cells_of(pd.Series(one)) for one in columns]
        return Table(_SOURCE, list(names), cells, self.lines or range(1, len(cells[0]) + 1), self.delimiter)

    def floats(self, name: str) -> Array | None:
        """None for a column of words or dates."""
        if (column := self.cells[name]).dtype.kind != "U":
            return column.astype(float) if column.dtype.kind in "biuf" else None
        if not (self.style.decimal or self.style.missing):
            with suppress(ValueError):
                return column.astype(float)
        if self._stray(name) is not None:
            return None
        table = self.table([name])
        table = replace(table, columns=[["" if _NO_VALUE.fullmatch(cell) else cell for cell in table.columns[0]]])
        return numbers(table, [0], self.style.model_copy(update={"decimal": self._decimal}))[:, 0]

    def required(self, name: str) -> Array:
        if (values := self.floats(name)) is None:
            table, row = self.table([name]), self._stray(name) or 0
            place = table.place(row, 0).removeprefix(f"{_SOURCE}, ")
            raise Misfit(f"gave text where a number belongs: {place} holds {quoted(table.columns[0][row])}.")
        return values

    def _stray(self, name: str) -> int | None:
        """The first row that holds a word."""
        missing, cells = MISSING | set(markers(self.style)), self.table([name]).columns[0]
        fine = (is_number(cell) or cell.casefold() in missing or _NO_VALUE.fullmatch(cell) for cell in cells)
        return next((row for row, is_fine in enumerate(fine) if not is_fine), None)

    @cached_property
    def _decimal(self) -> str:
        """Any number in the output may prove it. A program writes 1.234 for what it is."""
        texts = [name for name, column in self.cells.items() if column.dtype.kind == "U"]
        return self.style.decimal or decimal_mark(self.table(texts))


def ends_early(series: Series | None, observation: Observation) -> bool:
    if series is None or not len(series.times):
        return False
    return bool((series.times.max() if observation.time_name else len(series.times) - 1) < observation.times[-1])


def _from_array(values: Array) -> Series:
    if values.ndim not in (1, 2) or not values.size:
        raise Misfit(f"returned the shape {values.shape}. Return (time,), (time, channels) or a table.")
    return Series(_NO_TIMES, (), values.reshape(len(values), -1))


def _from_columns(columns: _Columns, observation: Observation | None, section: SimulatorSection | None) -> Series:
    time, shapes = section.time if section else None, {name: column.shape for name, column in columns.cells.items()}
    if len(set(shapes.values())) != 1 or any(len(shape) > 1 or not shape[0] for shape in shapes.values()):
        raise Misfit(f"returned columns of the shapes {shapes}. Give every column one value per time.")
    if time and not matching(time, list(shapes)):
        raise Misfit(f"returned the columns {list(shapes)}, but not {time!r}. Correct `time` under [simulator].")
    others = [name for name in shapes if not (observation and matching(name, observation.channels))]
    times, labels, time_names = _times(columns, others, observation, time)
    found = {n: columns.floats(n) if n in others else columns.required(n) for n in shapes if n not in time_names}
    # A column of words, such as a scenario's name, is left out.
    if not (numeric := {name: values for name, values in found.items() if values is not None}):
        raise Misfit("returned no column of numbers besides the time.")
    series = Series(times, tuple(numeric), np.column_stack(list(numeric.values())), labels)
    if observation and time_names:
        _refuse_repeats(series)
    elif observation and observation.time_name and not (section and section.times):
        _refuse_relabelling(columns, others, observation)
    return series


def _times(
    columns: _Columns, names: list[str], observation: Observation | None, time: str | None
) -> tuple[Array, tuple[str, ...], list[str]]:
    """The times, their labels, and which of the named columns they come from."""
    found = time_column(names, time, "time", observation.time_name if observation else None)
    if (found := time_column(names, "index") if found is None else found) is None:
        return _NO_TIMES, (), []
    cells = columns.cells
    found = found if time else step_instead(names, found, bool((cells[names[found]] != cells[names[found]][0]).any()))
    clock, chosen = observation.clock if observation else Clock(None, "day"), [names[found]]
    parts = [name for name in names if part_named(name)]
    if observation and observation.time_name and not time and chosen[0] in parts and len(parts) > 1:
        table = columns.table(parts)
        if _holds_years(table):
            search = Search(table, range(len(parts)), [()] * len(table.lines), observation.in_parts)
            chosen = [parts[i] for i in search.completed(parts.index(chosen[0]))]
    # A number such as 202051 or 20210301 is a date only beside an observation of dates.
    first, dated = str(cells[chosen[0]][0]), isinstance(clock.origin, datetime)
    packed = (observation and observation.periods and first.isdigit()) or (dated and COMPACT_DATE.fullmatch(first))
    plain_numbers = len(chosen) == 1 and not packed and not columns.style.date_format
    if plain_numbers and (values := columns.floats(chosen[0])) is not None:
        return _in_unit(values, chosen[0], observation), (), chosen
    table = columns.table([*chosen, *(name for name in names if is_zone(name))])
    read = read_times(table, range(len(chosen)), columns.style, clock)
    return read.values if read.labels else _in_unit(read.values, chosen[0], observation), tuple(read.labels), chosen


def _holds_years(table: Table) -> bool:
    """Calendar years, as opposed to the model's own year 1 and year 2."""
    return any(
        part_named(name) == "year" and YEAR.match(cells[0])
        for name, cells in zip(table.names, table.columns, strict=True)
    )


def _in_unit(times: Array, name: str, observation: Observation | None) -> Array:
    """Weekly data are counted in days unless `unit` says otherwise, which a column named "week" would not be."""
    if observation and observation.periods and plain(name) in get_args(Unit) and plain(name) != observation.clock.unit:
        raise Misfit(
            f"counts its time in {plain(name)}s, but the observation is read in {observation.axis()}. "
            f'Set unit = "{plain(name)}" under [observed], or name the column "time".'
        )
    return times


def _refuse_repeats(series: Series) -> None:
    """A row that is simply there twice loses nothing."""
    order = np.argsort(series.times, kind="stable")
    times, values = series.times[order], series.values[order]
    differs = ~np.isclose(values[1:], values[:-1], rtol=0, atol=0, equal_nan=True).all(axis=1)
    if (twice := (times[1:] == times[:-1]) & differs).any():
        raise Misfit(
            f"returned the time {times[twice.argmax()]:g} twice. Return one row for each time: one repetition, "
            "with a column for each age group or other part, or with their sum."
        )


def _refuse_relabelling(columns: _Columns, names: list[str], observation: Observation) -> None:
    """Output with no time column gets the observation's times, which is wrong if it has others of its own."""
    for name in names:
        if (values := columns.floats(name)) is None:
            suspect = are_dates(cells := columns.table([name]).columns[0]) or are_durations(cells)
        else:
            steps = np.diff(values)
            even = len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0)
            row_numbers = even and steps[0] == 1 and values[0] in (0, 1) and plain(name) in COUNTERS
            same = values.shape == observation.times.shape and np.allclose(values, observation.times, rtol=1e-9)
            rising = (steps >= 0).all() and steps.any()
            suspect = bool(even or (is_time_name(name) and rising)) and not (same or row_numbers)
        if suspect:
            raise Misfit(
                f"returned no known time column, only {listed(names)}. If {quoted(name)} holds the time, name it "
                "as `time` under [simulator]; if not, give the rows' `times` there."
            )
