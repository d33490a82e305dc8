"""The cells of a typed table: a DataFrame, a Parquet file or a workbook. Their values are never parsed from text."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

UNSAVED = object()
"""The value of a workbook's formula that has never been worked out."""


class Cell(str):
    """A value. As text, it shows what kind of column it stands in, and is quoted in messages."""

    __slots__ = ("value",)
    value: Any

    def __new__(cls, text: str, value: object = None) -> "Cell":
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


def value_of(cell: str) -> Any:
    """A float, a datetime, a timedelta or a period; None for text."""
    return cell.value if isinstance(cell, Cell) else None


def as_cell(value: Any) -> str:
    """A time of day is the time since midnight."""
    if isinstance(value, str):
        return value.strip()
    if value is None or value is pd.NaT or value is pd.NA:
        return ""
    if isinstance(value, int | np.integer | np.bool_):
        return Cell(str(int(value)), float(value))
    if isinstance(value, float | np.floating | Decimal):
        # A float32 stands for the decimal that it was made from, and not for its own further digits.
        number = float(str(value)) if isinstance(value, np.float32) else float(value)
        return "" if math.isnan(number) else Cell(repr(number).removesuffix(".0"), number)
    if isinstance(value, pd.Period):
        start = as_cell(value.start_time)
        return Cell(start, value) if value.freq.rule_code[0] in "WMQY" else start
    if isinstance(value, date):
        moment = _plain_datetime(value)
        return Cell(moment.isoformat().removesuffix("T00:00:00"), moment)
    if isinstance(value, time):
        value = datetime.combine(date.min, value, None) - datetime.min
    if isinstance(value, timedelta):
        return Cell(_as_clock(value), timedelta(seconds=value.total_seconds()))
    return str(value)


def cells_of(column: pd.Series) -> Sequence[str]:
    """Equal values share a cell, which a long table's memory depends on."""
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
        return [as_cell(value) for value in column.array]
    codes, values = column.factorize()
    cells = [*map(as_cell, values.array), ""]
    return [cells[code] for code in codes.tolist()]


def _plain_datetime(value: date) -> datetime:
    """A zone becomes its offset, since two times in one zone would compare by the clock on the wall."""
    if not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    offset = value.utcoffset()
    return datetime.combine(value.date(), value.time(), None if offset is None else timezone(offset))


def _as_clock(span: timedelta) -> str:
    minutes, seconds = divmod(round(abs(span.total_seconds()), 6), 60)
    text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "-" * (span < timedelta()) + text.removesuffix(".000000")
