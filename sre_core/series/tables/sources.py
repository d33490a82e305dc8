"""Opening whatever holds a table: a file of any kind, or a DataFrame, which is then read by the same rules."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from sre_core.errors import InputError
from sre_core.files import parquet
from sre_core.series.settings import TextFormat
from sre_core.series.tables.cells import as_cell, cells_of
from sre_core.series.tables.header import Expected
from sre_core.series.tables.spelling import is_time_name, times_across
from sre_core.series.tables.table import Table, matching, time_column
from sre_core.series.tables.text import parse_text
from sre_core.series.tables.workbook import read_workbook

SOURCE = "the observed DataFrame"
_TIMES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta", "time")
"""As pandas infers them."""


def read_table(path: Path | pd.DataFrame, style: TextFormat, expected: Expected, name: str = SOURCE) -> Table:
    """Read delimited text, a workbook, Parquet or a DataFrame, which messages call by `name`."""
    if isinstance(path, pd.DataFrame):
        expected.require_room(path.size, name)
        return _frame_table(path, expected.time, name)
    max_bytes = expected.max_bytes
    try:
        with path.open("rb") as file:
            data = b"" if (large := path.stat().st_size > max_bytes) else file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if large or len(data) > max_bytes:  # A pipe has no size.
        raise InputError(
            f"{path} is larger than the limit of {max_bytes >> 20} MB. Keep only the columns and rows in use."
        )
    if data.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is an archive. Unpack it, and name the table inside.")
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return read_workbook(data, str(path), style, expected)
    if data.startswith(b"PAR1"):
        return _parquet(data, str(path), expected)
    return parse_text(data, str(path), style, expected)


def _parquet(data: bytes, source: str, expected: Expected) -> Table:
    """By way of pandas, which keeps an even index, and what its periods are, in notes of its own."""
    try:
        shape = parquet.opened(data).metadata
        expected.require_room(shape.num_rows * shape.num_columns, source)
        frame = parquet.read_frame(data)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a readable Parquet table of plain columns: {error}") from None
    return _frame_table(frame, expected.time, source)


def _frame_table(frame: pd.DataFrame, time: list[str] | None, source: str) -> Table:
    """`time` names the time columns, if the study does."""
    if frame.empty:
        raise InputError(f"{source} holds no rows of data.")
    columns = [(str(as_cell(name)), column) for name, column in frame.items()]
    columns = [*_index_columns(frame.index, columns, time, source), *columns]
    names, cells = [name for name, _ in columns], [cells_of(column) for _, column in columns]
    return Table(source, names, cells, range(1, len(frame) + 1), None)


def _index_columns(
    index: pd.Index, columns: list[tuple[str, pd.Series]], time: list[str] | None, source: str
) -> list[tuple[str, pd.Series]]:
    """An index with a name is a column, and one of dates is the time. Plain row numbers are neither."""
    names = [name for name, _ in columns]
    levels = [(name, pd.Series(index.get_level_values(i))) for i, name in enumerate(index.names)]
    named = [(str(name), level) for name, level in levels if name is not None and not matching(str(name), names)]
    known = [*names, *(name for name, _ in named)]
    has_time = time_column(known) is not None if time is None else all(matching(name, known) for name in time)
    holds_times = index.inferred_type in _TIMES
    row_numbers = index.name is None and index.equals(pd.RangeIndex(len(index)))
    if has_time and holds_times and index.name is None and time is None:
        return [("", levels[0][1])]  # In case that the column with a usual name is only a part of these dates.
    if has_time or row_numbers or index.nlevels > 1:
        return named
    if holds_times:
        return [(time[0] if time else "time" if "timedelta" in index.inferred_type else "date", levels[0][1])]
    if times_across(names):
        return named or [("name", levels[0][1])]
    if any(map(is_time_name, known)) or any(pd.api.types.infer_dtype(column) in _TIMES for _, column in columns):
        return named
    raise InputError(
        f"{source} has no time column, and its index ({index.name or 'unnamed'}) may or may not hold the times. "
        'If it does, use frame.rename_axis("time"); if the rows are consecutive steps, frame.reset_index(drop=True).'
    )
