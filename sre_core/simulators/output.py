"""From what a simulator returned to a series."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.dates import Clock, read_times
from sre_core.series.labelled import Misfit, Series
from sre_core.series.numbers import MISSING
from sre_core.series.observation import Observation
from sre_core.series.settings import TextFormat
from sre_core.series.table import Table, matching, parse_text, time_column

_NO_TIMES = np.empty(0)


def as_series(output: dict[str, Array] | Array | bytes, observation: Observation | None, time: str | None) -> Series:
    """The output with whatever labels it carries itself. `time` names its time column, if the study does."""
    try:
        if isinstance(output, bytes):
            table = parse_text(output, "its output", TextFormat(), observation.channels if observation else ())
            output = {name: np.array(cells) for name, cells in zip(table.names, table.columns, strict=True) if name}
            if table.names[0] == "column 1":
                output = np.column_stack([_floats(column) for column in output.values()])
        return _from_columns(output, observation, time) if isinstance(output, dict) else _from_array(output)
    except (InputError, ValueError) as error:
        raise Misfit(f"gave no table of numbers: {error}") from None


def _from_array(values: Array) -> Series:
    if values.ndim not in (1, 2) or not values.size:
        raise Misfit(f"returned the shape {values.shape}. Return (time,), (time, channels) or a table.")
    return Series(_NO_TIMES, (), values.reshape(len(values), -1))


def _from_columns(columns: dict[str, Array], observation: Observation | None, time: str | None) -> Series:
    columns = {name: column for name, column in columns.items() if column.ndim}  # Single values are not series.
    shapes = {name: column.shape for name, column in columns.items()}
    if len(set(shapes.values())) != 1 or any(len(shape) > 1 or not shape[0] for shape in shapes.values()):
        raise Misfit(f"returned columns of the shapes {shapes}. Give every column one value per time.")
    if time and not matching(time, list(columns)):
        raise Misfit(f"returned the columns {list(columns)}, but not {time!r}. Correct `time` under [simulator].")
    others = [name for name in columns if not (observation and matching(name, observation.channels))]
    found = time_column(others, time, "time", observation.time_name if observation else None)
    clock = observation.clock if observation else Clock(None, "day")
    found = time_column(others, "index") if found is None else found
    times = _NO_TIMES if found is None else _times(columns.pop(others[found]), clock)
    numeric = {}
    for name, column in columns.items():
        with suppress(ValueError):  # A column of words, such as a scenario's name.
            numeric[name] = _floats(column)
    if not numeric:
        raise Misfit("returned no column of numbers besides the time.")
    return Series(times, tuple(numeric), np.column_stack(list(numeric.values())))


def _floats(column: Array | Sequence[str]) -> Array:
    """Programs write no marks for thousands, so a comma is a decimal mark."""
    if isinstance(column, np.ndarray) and column.dtype.kind != "U":
        return column.astype(float)
    return np.array([np.nan if cell.casefold() in MISSING else float(cell.replace(",", ".")) for cell in column])


def _times(column: Array, clock: Clock) -> Array:
    try:
        return _floats(column)
    except ValueError:
        table = Table("its output", ["time"], [column.tolist()], range(1, len(column) + 1), None)
        return read_times(table, 0, TextFormat(), clock)[0]
