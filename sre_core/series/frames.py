"""A DataFrame as a table, so that it is read by the same rules as a file."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from sre_core import limits
from sre_core.errors import InputError
from sre_core.series.spelling import times_across
from sre_core.series.table import Table, from_arrow, matching, time_column

SOURCE = "the observed DataFrame"


def frame_table(frame: pd.DataFrame, time: list[str] | None) -> Table:
    """`time` names the time columns, if the study does."""
    if frame.size > limits.most_cells(limits.OBSERVED_BYTES):
        raise InputError(f"{SOURCE} holds more than the limit of {limits.most_cells(limits.OBSERVED_BYTES):,} values.")
    if frame.empty:
        raise InputError(f"{SOURCE} holds no rows of data.")
    columns = [(str(name).strip(), column) for name, column in frame.items()]
    columns = [*_index_columns(frame.index, [name for name, _ in columns], time), *columns]
    table = pa.table({str(i): _arrow(column) for i, (_, column) in enumerate(columns)})
    periods = tuple(name for name, column in columns if _holds_periods(column))
    return replace(from_arrow(table, SOURCE), names=[name for name, _ in columns], period_names=periods)


def _holds_periods(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.PeriodDtype) and column.dt.freq.rule_code[0] in "WMQY"


def _index_columns(index: pd.Index, names: list[str], time: list[str] | None) -> list[tuple[str, pd.Series]]:
    """An index with a name is a column, and one of dates is the time. Plain row numbers are neither."""
    levels = [(name, pd.Series(index.get_level_values(i))) for i, name in enumerate(index.names)]
    named = [(str(name), level) for name, level in levels if name is not None and not matching(str(name), names)]
    known = [*names, *(name for name, _ in named)]
    has_time = time_column(known) is not None if time is None else all(matching(name, known) for name in time)
    holds_dates = index.inferred_type in ("datetime64", "datetime", "date", "period")
    row_numbers = index.name is None and index.equals(pd.RangeIndex(len(index)))
    if has_time and holds_dates and index.name is None and time is None:
        return [("", levels[0][1])]  # In case that the column with a usual name is only a part of these dates.
    if has_time or row_numbers or index.nlevels > 1:
        return named
    if holds_dates:
        return [(time[0] if time else "date", levels[0][1])]
    if times_across(names):
        return named or [("name", levels[0][1])]
    raise InputError(
        f"{SOURCE} has no time column, and its index ({index.name or 'unnamed'}) may or may not hold the times. "
        'If it does, pass frame.rename_axis("time"); if the rows are consecutive steps, frame.reset_index(drop=True).'
    )


def _arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "m":
        raise InputError(f"{SOURCE}: {column.name!r} holds durations. Divide it by a unit, such as pd.Timedelta('1D').")
    if column.dtype.kind == "b":
        column = column.astype("Int64")
    # As text, since a column of objects may mix numbers with words.
    return pa.array(column.astype("string") if column.dtype.kind == "O" else column, from_pandas=True)
