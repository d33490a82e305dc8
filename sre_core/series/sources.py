"""Opening a file of any kind that holds a table."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from sre_core import limits
from sre_core.errors import InputError
from sre_core.files import parquet
from sre_core.series.header import Expected
from sre_core.series.settings import TextFormat
from sre_core.series.table import Table, from_arrow
from sre_core.series.text import parse_text
from sre_core.series.workbook import read_workbook


def read_table(path: Path, style: TextFormat, wanted: Sequence[str], max_bytes: int, footnotes: bool = False) -> Table:
    """Read delimited text, a workbook or Parquet. `wanted` names columns, which tells the header from title lines."""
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
    expected = Expected(wanted, max_bytes, footnotes)
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        return read_workbook(data, str(path), style, expected)
    if data.startswith(b"PAR1"):
        return _parquet(data, str(path), max_bytes)
    return parse_text(data, str(path), style, expected)


def _parquet(data: bytes, source: str, max_bytes: int) -> Table:
    try:
        file = parquet.opened(data)
        if file.metadata.num_rows * file.metadata.num_columns > limits.most_cells(max_bytes):
            raise InputError(f"{source} holds more than the limit of {limits.most_cells(max_bytes):,} values.")
        return from_arrow(file.read(), source)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a readable Parquet table of plain columns: {error}") from None
