"""Delimited text as a table."""

import csv
import io
import re
from itertools import islice

import chardet
import clevercsv

from sre_core import limits
from sre_core.errors import InputError
from sre_core.series.settings import TextFormat
from sre_core.series.tables.header import TOP, Expected, table_of
from sre_core.series.tables.table import Row, Table

_COMMENT = re.compile(r"\s*\"?#(?![,;\t\"]|N/A|[A-Z/0]{3,7}[!?]|#*[,;\t])")
"""A spreadsheet's error, such as #REF! or ####, starts a row and no comment."""
_EUROSTAT = re.compile(r"[\w,]+\\time(_period)? *\t", re.IGNORECASE)
_FLAGS = re.compile(r" [a-z@A-Z]+$")
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
"""A table has too few letters to tell any more of them apart."""

Line = tuple[int, str]


def parse_text(data: bytes, source: str, style: TextFormat, expected: Expected) -> Table:
    lines = _lines(_decode(data, source, style.encoding), source, style.skip or 0, expected.max_bytes)
    body = [line for line in lines if not _COMMENT.match(line[1])]
    from_eurostat = bool(body) and _EUROSTAT.match(body[0][1])
    delimiter = "\t" if from_eurostat else style.delimiter or _sniff([line for _, line in body[-30:]])
    rows = _split(body, delimiter, source)
    # numpy writes its header as a comment, so comments are the last resort.
    comments = [(number, line.lstrip("# ")) for number, line in lines[:TOP] if _COMMENT.match(line)]
    spare = [row for line in comments for row in _split([line], delimiter, source)]
    return table_of(list(map(_eurostat, rows)) if from_eurostat else rows, source, delimiter, expected, spare)


def _decode(data: bytes, source: str, encoding: str | None) -> str:
    encoding = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if not encoding:
        raise InputError(f'{source} is not text in a usual encoding. Set `encoding`, such as "cp1250".')
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{source} cannot be read as {encoding} ({error}). Set the right `encoding`.") from None


def _lines(text: str, source: str, skip: int, max_bytes: int) -> list[Line]:
    """Those that are not blank. A spreadsheet may save a million rows of bare separators."""
    if max(text.count("\n"), text.count("\r")) > (most := limits.most_lines(max_bytes)):
        raise InputError(f"{source} has more than the limit of {most:,} lines. Keep only the rows in use.")
    lines = []
    for number, line in islice(enumerate(io.StringIO(text, newline=None), 1), min(skip, len(text)), None):
        if len(line) > limits.LINE_CHARACTERS:
            raise InputError(
                f"{source}, line {number}: longer than the limit of {limits.LINE_CHARACTERS:,} characters. "
                "A table has a line for each row."
            )
        if "\0" in line:
            raise InputError(
                f"{source}, line {number}: a NUL character, which text does not hold. Delete it, or set `encoding`."
            )
        if line.strip(" \t\n,;") and not line.isspace() and line[:4].lower() != "sep=":
            lines.append((number, line))
    return lines


def _sniff(lines: list[str]) -> str:
    """The delimiter; a space stands for any run of white space."""
    sample = "\n".join(line.strip("\n")[:2000] for line in lines)
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"]) if lines else None
    return dialect.delimiter if dialect and dialect.delimiter else " "


def _split(lines: list[Line], delimiter: str, source: str) -> list[Row]:
    """Rows of stripped cells, without blank rows."""
    texts = (line.replace("\t", " ").strip() if delimiter == " " else line for _, line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(lines[reader.line_num - 1][0], list(map(str.strip, cells))) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{source}, line {lines[reader.line_num - 1][0]}: {error}. Look for a stray quote.") from None
    return [row for row in rows if any(row[1]) or len(row[1]) == 1]


def _eurostat(row: Row) -> Row:
    """In Eurostat's TSV, the labels share the first cell, and a value may have flags after it."""
    number, (labels, *cells) = row
    return number, [*labels.partition("\\")[0].split(","), *(_FLAGS.sub("", cell) for cell in cells)]
