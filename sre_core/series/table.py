"""A user's file as named columns of text, with the line that each row came from."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import clevercsv
import pyarrow as pa
import pyarrow.parquet as pq

from sre_core.errors import InputError
from sre_core.series.settings import TextFormat

TIME_NAMES = ("time", "t", "date", "datetime", "timestamp", "day", "week", "month", "year", "step", "tick")
_COMMENT = re.compile(r"\s*\"?#(?![,;\t\"]|N/A)")
_VALUE = re.compile(r"[-+−]?[.,]?\d[\d\s.,'’/:+eETWZ−-]*")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]

Row = tuple[int, list[str]]


def plain(name: str) -> str:
    """A name without the differences that nobody means: letter case, spacing and a spreadsheet's apostrophe."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).casefold().strip().removeprefix("'"))


def matching(name: str, names: Sequence[str]) -> list[int]:
    """The positions of `name`: exact ones if there are any, else those equal in plain form."""
    return [i for i, n in enumerate(names) if n == name] or [i for i, n in enumerate(names) if plain(n) == plain(name)]


def time_column(names: Sequence[str], *preferred: str | None) -> int | None:
    """The first column with a preferred name, or else with a usual name for time."""
    return next((found[0] for name in (*preferred, *TIME_NAMES) if name and (found := matching(name, names))), None)


@dataclass(frozen=True)
class Table:
    source: str
    names: list[str]
    columns: list[Sequence[str]]
    lines: Sequence[int]
    delimiter: str | None
    """None for a Parquet file or a DataFrame, whose rows have numbers instead of lines."""

    def find(self, name: str, remedy: str) -> int:
        found = matching(name, self.names)
        if len(found) > 1:
            raise InputError(f"{self.source} has {len(found)} columns named {name!r}; rename all but one.")
        if not found:
            raise InputError(f"{self.source} has no column {name!r}; its columns are {self.names[:20]}. {remedy}")
        return found[0]

    def place(self, row: int, column: int) -> str:
        return f"{self.source}, {'line' if self.delimiter else 'row'} {self.lines[row]}, column {self.names[column]!r}"


def read_table(path: Path, style: TextFormat, wanted: Sequence[str], max_bytes: int) -> Table:
    """Read Parquet or delimited text. `wanted` names columns, which tells the header from title lines."""
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > max_bytes else file.read(max_bytes + 1)
        if max(path.stat().st_size, len(data)) > max_bytes:
            raise InputError(
                f"{path} is larger than the limit of {max_bytes >> 20} MB. Keep only the columns and rows in use."
            )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a spreadsheet or an archive. Save the table as CSV or Parquet.")
    return (
        _parquet(data, str(path), max_bytes) if data.startswith(b"PAR1") else parse_text(data, str(path), style, wanted)
    )


def _parquet(data: bytes, source: str, max_bytes: int) -> Table:
    try:
        file = pq.ParquetFile(io.BytesIO(data))
        if file.metadata.num_rows * file.metadata.num_columns > max_bytes // 2:
            raise InputError(f"{source} holds more than the limit of {max_bytes // 2:,} values.")
        return from_arrow(file.read(), source)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a readable Parquet table of plain columns: {error}") from None


def from_arrow(table: pa.Table, source: str) -> Table:
    columns = [column.cast(pa.string()).fill_null("").to_pylist() for column in table.columns]
    # pandas stores an unnamed index under this name.
    names = [
        ("date" if pa.types.is_temporal(f.type) else "") if f.name.startswith("__index_level_") else f.name
        for f in table.schema
    ]
    if not table.num_rows:
        raise InputError(f"{source} holds no rows of data.")
    return Table(source, names, columns, range(1, table.num_rows + 1), None)


def parse_text(data: bytes, source: str, style: TextFormat, wanted: Sequence[str]) -> Table:
    lines = list(enumerate(io.StringIO(_decode(data, source, style.encoding), newline=None), 1))[style.skip or 0 :]
    lines = [(number, line) for number, line in lines if line.strip() and not line.lower().startswith("sep=")]
    if broken := next((number for number, line in lines if "\0" in line), None):
        raise InputError(
            f"{source}, line {broken}: a NUL character, which text does not hold. Delete it, or set `encoding`."
        )
    body = [(number, line) for number, line in lines if not _COMMENT.match(line)]
    delimiter = style.delimiter or _sniff([line.strip("\n")[:2000] for _, line in body[-30:]])
    rows = _split(body, delimiter, source)
    start = next((i for i, (_, cells) in enumerate(rows) if _holds_values(cells)), None)
    if start is None:
        raise InputError(f"{source} holds no rows of numbers. If it does, set `delimiter` or `encoding`.")
    # numpy writes its header as a comment, so comments are the last resort.
    comments = [(number, line.lstrip("# ")) for number, line in lines[:100] if _COMMENT.match(line)]
    candidates = rows[:100] + [row for line in comments for row in _split([line], delimiter, source)]
    header = next((row for row in candidates if wanted and all(matching(name, row[1]) for name in wanted)), None)
    if header is None:
        header = rows[start - 1] if start else (0, [f"column {i + 1}" for i in range(len(rows[0][1]))])
    rows = [row for row in rows if row[0] > header[0]]
    if not rows:
        raise InputError(f"{source} holds no rows of data below its header.")
    names = _names(header, rows, delimiter, source)
    columns = [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(len(names))]
    return Table(source, names, list(columns), [number for number, _ in rows], delimiter)


def _decode(data: bytes, source: str, encoding: str | None) -> str:
    try:
        text = (
            data.decode(encoding)
            if encoding
            else charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
        )
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{source} cannot be read as {encoding} ({error}). Correct `encoding`.") from None
    if text is None:
        raise InputError(f'{source} is not text in a usual encoding. Set `encoding`, such as "cp1250".')
    return str(text).removeprefix("\ufeff")


def _sniff(lines: list[str]) -> str:
    """The delimiter; a space stands for any run of white space."""
    dialect = clevercsv.Sniffer().sniff("\n".join(lines), delimiters=[",", ";", "\t", "|"]) if lines else None
    return dialect.delimiter if dialect and dialect.delimiter else " "


def _split(lines: list[tuple[int, str]], delimiter: str, source: str) -> list[Row]:
    """Rows of stripped cells, without blank rows."""
    texts = (line.replace("\t", " ").strip() if delimiter == " " else line for _, line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(lines[reader.line_num - 1][0], [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {lines[reader.line_num - 1][0]}: {error}. Look for a stray quote.") from None
    return [(number, cells) for number, cells in rows if any(cells) or len(cells) == 1]


def _holds_values(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    values = sum(bool(_VALUE.fullmatch(cell)) for cell in filled)
    return values > 0 and (2 * values >= len(filled) or bool(_VALUE.fullmatch(filled[0])))


def _names(header: Row, rows: list[Row], delimiter: str, source: str) -> list[str]:
    names = header[1]
    if delimiter == " " and all(len(cells) == 1 for _, cells in rows):
        return [" ".join(names)]
    if all(len(cells) == len(names) + 1 and cells[0] == str(i) for i, (_, cells) in enumerate(rows, 1)):
        return ["", *names]  # R leaves the column of row numbers without a header.
    for number, cells in rows:
        # Where white space separates cells, a short row does not say which one is missing.
        if any(cells[len(names) :]) or (delimiter == " " and len(cells) != len(names)):
            raise InputError(
                f"{source}, line {number}: {len(cells)} cells, but the header ({delimiter.join(names)[:80]!r}) has "
                f"{len(names)}. Correct the line, or set `delimiter` (taken as {delimiter!r}) or `skip`."
            )
    return names
