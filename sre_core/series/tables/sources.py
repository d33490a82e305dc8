"""Opening a file of any kind that holds a table."""

from pathlib import Path

import pyarrow as pa

from sre_core import limits
from sre_core.errors import InputError
from sre_core.files import parquet
from sre_core.series.settings import TextFormat
from sre_core.series.tables.frames import frame_table
from sre_core.series.tables.header import Expected
from sre_core.series.tables.table import Table
from sre_core.series.tables.text import parse_text
from sre_core.series.tables.workbook import read_workbook


def read_table(path: Path, style: TextFormat, expected: Expected) -> Table:
    """Read delimited text, a workbook or Parquet."""
    max_bytes = expected.max_bytes
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > max_bytes else file.read(max_bytes + 1)
        if max(path.stat().st_size, len(data)) > max_bytes:
            raise InputError(
                f"{path} is larger than the limit of {max_bytes >> 20} MB. Keep only the columns and rows in use."
            )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if data.startswith(b"\x1f\x8b"):
        raise InputError(f"{path} is an archive. Unpack it, and name the table inside.")
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return read_workbook(data, str(path), style, expected)
    if data.startswith(b"PAR1"):
        return _parquet(data, str(path), expected)
    return parse_text(data, str(path), style, expected)


def _parquet(data: bytes, source: str, expected: Expected) -> Table:
    """By way of pandas, which keeps an even index, and what its periods are, in notes of its own."""
    most = limits.most_cells(expected.max_bytes)
    try:
        file = parquet.opened(data)
        if file.metadata.num_rows * file.metadata.num_columns > most:
            raise InputError(f"{source} holds more than the limit of {most:,} values.")
        frame = parquet.read_frame(data)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a readable Parquet table of plain columns: {error}") from None
    return frame_table(frame, expected.time, source)
