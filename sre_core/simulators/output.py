"""From what a simulator returned to a series."""

from collections.abc import Sequence
from contextlib import suppress
from typing import get_args

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.columns import COUNTERS
from sre_core.series.dates import Clock
from sre_core.series.header import Expected
from sre_core.series.labelled import Misfit, Series
from sre_core.series.numbers import MISSING
from sre_core.series.observation import Observation
from sre_core.series.settings import TextFormat, Unit
from sre_core.series.spelling import YEAR, is_time_name, part_named
from sre_core.series.table import Table, listed, matching, plain, quoted, step_instead, time_column
from sre_core.series.text import parse_text
from sre_core.series.time_columns import Search, are_dates
from sre_core.series.times import read_times

_NO_TIMES = np.empty(0)
_SOURCE = "its output"


def as_series(
    output: dict[str, Array] | Array | bytes, observation: Observation | None, time: str | None, has_times: bool = False
) -> Series:
    """The output with whatever labels it carries itself.

    `time` names its time column, if the study does. `has_times` says that the study gives the times instead.
    """
    try:
        lines = None
        if isinstance(output, bytes):
            wanted = observation.channels if observation else ()
            table = parse_text(output, _SOURCE, TextFormat(), Expected(wanted, limits.OUTPUT_BYTES))
            output = {name: np.array(cells) for name, cells in zip(table.names, table.columns, strict=True) if name}
            lines = table.lines
            if table.names[0] == "column 1":
                output = np.column_stack([_numbers(name, column, lines) for name, column in output.items()])
        if isinstance(output, dict):
            return _from_columns(output, lines, observation, time, has_times)
        return _from_array(output)
    except (InputError, ValueError) as error:
        raise Misfit(f"gave no table of numbers: {error}") from None


def ends_early(series: Series | None, observation: Observation) -> bool:
    if series is None or not len(series.times):
        return False
    return bool((series.times.max() if observation.time_name else len(series.times) - 1) < observation.times[-1])


def _from_array(values: Array) -> Series:
    if values.ndim not in (1, 2) or not values.size:
        raise Misfit(f"returned the shape {values.shape}. Return (time,), (time, channels) or a table.")
    return Series(_NO_TIMES, (), values.reshape(len(values), -1))


def _from_columns(
    columns: dict[str, Array],
    lines: Sequence[int] | None,
    observation: Observation | None,
    time: str | None,
    has_times: bool,
) -> Series:
    columns = {name: column for name, column in columns.items() if column.ndim}  # Single values are not series.
    shapes = {name: column.shape for name, column in columns.items()}
    if len(set(shapes.values())) != 1 or any(len(shape) > 1 or not shape[0] for shape in shapes.values()):
        raise Misfit(f"returned columns of the shapes {shapes}. Give every column one value per time.")
    if time and not matching(time, list(columns)):
        raise Misfit(f"returned the columns {list(columns)}, but not {time!r}. Correct `time` under [simulator].")
    others = {
        name: cells for name, cells in columns.items() if not (observation and matching(name, observation.channels))
    }
    times, time_names = _times(others, lines, observation, time)
    numeric = {}
    for name, column in columns.items():
        if name not in others:
            numeric[name] = _numbers(name, column, lines)
        elif name not in time_names:
            with suppress(ValueError):  # A column of words, such as a scenario's name.
                numeric[name] = _floats(column)
    if not numeric:
        raise Misfit("returned no column of numbers besides the time.")
    series = Series(times, tuple(numeric), np.column_stack(list(numeric.values())))
    if observation and time_names:
        _refuse_repeats(series)
    elif observation and observation.time_name and not has_times:
        _refuse_relabelling(others, observation)
    return series


def _times(
    columns: dict[str, Array], lines: Sequence[int] | None, observation: Observation | None, time: str | None
) -> tuple[Array, list[str]]:
    """The times, and the columns that they come from."""
    names = list(columns)
    found = time_column(names, time, "time", observation.time_name if observation else None)
    if (found := time_column(names, "index") if found is None else found) is None:
        return _NO_TIMES, []
    found = found if time else step_instead(names, found, len(np.unique(columns[names[found]])) > 1)
    clock, chosen = observation.clock if observation else Clock(None, "day"), [names[found]]
    parts = [name for name in names if part_named(name)]
    if observation and observation.time_name and not time and chosen[0] in parts and len(parts) > 1:
        table = _as_table(columns, parts, lines)
        if _holds_years(table):
            search = Search(table, range(len(parts)), [()] * len(table.lines), observation.in_parts)
            chosen = [parts[i] for i in search.completed(parts.index(chosen[0]))]
    # A number such as 202051 is a period only beside an observation of periods.
    if len(chosen) == 1 and not (observation and observation.periods and str(columns[chosen[0]][0]).isdigit()):
        with suppress(ValueError):
            return _in_unit(_floats(columns[chosen[0]]), chosen[0], observation), chosen
    read = read_times(_as_table(columns, chosen, lines), range(len(chosen)), TextFormat(), clock)
    return read.values if read.dated else _in_unit(read.values, chosen[0], observation), chosen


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


def _refuse_relabelling(columns: dict[str, Array], observation: Observation) -> None:
    """Output with no time column gets the observation's times, which is wrong if it has others of its own."""
    for name, column in columns.items():
        try:
            values = _floats(column)
        except ValueError:
            suspect = are_dates(column.tolist())
        else:
            steps = np.diff(values)
            even = len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], atol=0)
            row_numbers = even and steps[0] == 1 and values[0] in (0, 1) and plain(name) in COUNTERS
            same = values.shape == observation.times.shape and np.allclose(values, observation.times, rtol=1e-9)
            rising = (steps >= 0).all() and steps.any()
            suspect = bool(even or (is_time_name(name) and rising)) and not (same or row_numbers)
        if suspect:
            raise Misfit(
                f"returned no known time column, only {listed(columns)}. If {quoted(name)} holds the time, name it "
                "as `time` under [simulator]; if not, give the rows' `times` there."
            )


def _as_table(columns: dict[str, Array], names: list[str], lines: Sequence[int] | None) -> Table:
    cells: list[Sequence[str]] = [columns[name].astype(str).tolist() for name in names]
    return Table(_SOURCE, names, cells, lines or range(1, len(cells[0]) + 1), "," if lines else None)


def _numbers(name: str, column: Array, lines: Sequence[int] | None) -> Array:
    """A column that must hold numbers."""
    try:
        return _floats(column)
    except ValueError:
        row = next(i for i in range(len(column)) if not _is_float(column[i : i + 1]))
        place = _as_table({name: column}, [name], lines).place(row, 0).removeprefix(f"{_SOURCE}, ")
        raise Misfit(f"gave text where a number belongs: {place} holds {quoted(str(column[row]))}.") from None


def _is_float(cell: Array) -> bool:
    with suppress(ValueError):
        return bool(len(_floats(cell)))
    return False


def _floats(column: Array) -> Array:
    """Programs write no marks for thousands, so a comma is a decimal mark."""
    if column.dtype.kind != "U":
        return column.astype(float)
    return np.array([np.nan if cell.casefold() in MISSING else float(cell.replace(",", ".")) for cell in column])
