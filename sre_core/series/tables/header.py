"""Finding the table among a file's rows: below its titles, and above its footnotes."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from statistics import median_low
from typing import NamedTuple

from sre_core import limits
from sre_core.errors import InputError
from sre_core.series.tables.numbers import MISSING, as_bound, is_number
from sre_core.series.tables.spelling import YEAR, is_dated, times_across
from sre_core.series.tables.table import TIME_NAMES, Row, Table, matching, plain, quoted

TOP = 100
"""The header is among this many rows."""

_NUMERIC = re.compile(r"[-+−]?[.,]?\d[\d\s.,'’/:+eETWZ−-]*([dD][-+]\d+)?")
_AGE_BAND = re.compile(r"\d{1,3} ?(- ?\d{1,3}|\+)")
_FIELD_FORMAT = re.compile(r"\d{1,3}[sdn]")
"""A width and a type, of which the US Geological Survey's tables have a row below their header."""


class Expected(NamedTuple):
    """What the caller knows of a table before it is read."""

    names: Sequence[str]
    """Those that the header should hold, which tells it from title lines."""
    max_bytes: int
    footnotes: bool = False
    """Whether words below the header or the table are notes. In a program's output, they are more likely an error."""
    time: list[str] | None = None
    """The time columns, if the study names them."""

    def require_room(self, cells: int, source: str) -> None:
        if cells > (most := limits.most_cells(self.max_bytes)):
            raise InputError(f"{source} passes the limit of {most:,} cells. Keep only the columns and rows in use.")


def table_of(rows: list[Row], source: str, delimiter: str, expected: Expected, spare: Sequence[Row] = ()) -> Table:
    """`spare` rows, such as comments, serve as the header only if they alone hold the expected names."""
    if not rows and not spare:
        raise InputError(f"{source} is empty.")
    if (width := max((len(cells) for _, cells in rows), default=0)) > limits.COLUMNS:
        raise InputError(f"{source} has {width:,} columns, which passes the limit of {limits.COLUMNS:,}.")
    if not any(_holds_data(cells) for _, cells in rows):
        raise InputError(f"{source} holds no rows of numbers. If it does, set `delimiter` or `encoding`.")
    rows = [row for i, row in enumerate(rows) if i >= TOP or not all(map(_FIELD_FORMAT.fullmatch, row[1]))]
    header, notes = _header(rows, expected.names, spare), tuple[str, ...]()
    rows = [row for row in rows if row[0] > header[0]]
    if not rows:
        raise InputError(f"{source} holds no rows of data below its header.")
    if expected.footnotes:
        rows, notes = _first_table(rows[_subheadings(rows, header[1]) :], header[1])
        rows = rows[: len(rows) - _footnotes(rows, header[1])]
    names = _names(header, rows, delimiter, source)
    expected.require_room(len(names) * len(rows), source)
    columns = [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(len(names))]
    return Table(source, names, list(columns), [number for number, _ in rows], delimiter, notes=notes)


def holds_table(rows: list[Row]) -> bool:
    """As opposed to notes, which may well have a number or a date or two."""
    numeric = sum(any(map(_is_value, cells)) for _, cells in rows[:TOP])
    top = _heading(rows)
    return numeric >= 5 or (top is not None and (_names_times(rows[top][1]) or numeric == len(rows) - top - 1 >= 2))


def named_row(rows: Sequence[Row], wanted: Sequence[str]) -> int | None:
    found = (i for i, (_, cells) in enumerate(rows[:TOP]) if wanted and all(matching(name, cells) for name in wanted))
    return next(found, None)


def _header(rows: list[Row], wanted: Sequence[str], spare: Sequence[Row]) -> Row:
    top, named = _heading(rows), named_row(rows, wanted)
    # In a long or wide table, a channel's name stands in a row of data.
    if named is not None and (top is None or named <= top or not _is_labelled_row(rows, top, named)):
        return rows[named]
    if named is None and (comment := named_row(spare, wanted)) is not None:
        return spare[comment]
    if top is not None:
        return rows[_above_subheadings(rows, top)]
    start = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells)), 1)
    return rows[start - 1] if start else (0, [f"column {i + 1}" for i in range(len(rows[0][1]))])


def _above_subheadings(rows: list[Row], top: int) -> int:
    """The header that the row `top` belongs to, if it is only one of units, or of details such as the ONS gives."""
    names = rows[top][1]
    if _names_times(names) or len(names) < 2:
        return top
    block = list(takewhile(lambda i: len(rows[i][1]) == len(names) and _is_wordy(rows[i][1]), range(top - 1, -1, -1)))
    full = [i for i in block if _extent(rows[i][1]) >= _extent(names)]
    if top - 1 in full and plain(rows[top - 1][1][0]) in TIME_NAMES and not _holds_data(rows[top - 1][1]):
        return top - 1
    return full[-1] if full and _subheadings(rows[top + 1 :], names) else top


def _subheadings(rows: list[Row], names: list[str]) -> int:
    """How many of the first rows hold only words, in a table whose first column is the time."""
    count = sum(1 for _ in takewhile(lambda row: _is_wordy(row[1]), rows[:TOP]))
    if len(names) < 2 or count == len(rows):
        return 0
    first = rows[count][1][0]
    is_time = is_dated(first) or YEAR.fullmatch(first) or (_is_value(first) and plain(names[0]) in TIME_NAMES)
    return count if is_time else 0


def _is_wordy(cells: list[str]) -> bool:
    """Whether the row has neither a time in front nor a number anywhere. A date of release may stand in it."""
    return not _is_value(cells[0]) and not any(is_number(cell) or as_bound(cell) for cell in cells)


def _is_labelled_row(rows: list[Row], top: int, row: int) -> bool:
    """Whether a row belongs under the heading `top`, rather than being a header itself."""
    cells = rows[row][1]
    return _extent(cells) <= len(rows[top][1]) and (_holds_data(cells) or _extent(cells) < _extent(rows[top][1]))


def _heading(rows: list[Row]) -> int | None:
    """The first row that reads as a header, is as wide as the table and has data below it."""
    head = [cells for _, cells in rows[: 2 * TOP]]
    data = [_holds_data(cells) for cells in head]
    if not any(data):
        return None
    extents = [_extent(cells) for cells, holds in zip(head, data, strict=True) if holds]
    width = median_low(extents[len(extents) // 2 :])  # The lower half, which is past any block of settings.
    full = [i for i, cells in enumerate(head) if 2 * _extent(cells) > width]
    above_data = [i for i, below in pairwise(full) if i < TOP and data[below]]
    # Words alone, with a name for time among them, outrank any block of settings above, such as BehaviorSpace's.
    for i in above_data:
        if _names_times(head[i]) and not any(map(_is_value, head[i])):
            return i
    for i in above_data:
        cells = head[i]
        if _names_times(cells) or (_extent(cells) >= width and not _is_data(cells)):
            return i
        if _extent(cells) >= width:
            break
    return None


def _names_times(cells: list[str]) -> bool:
    return bool(times_across(cells)) or (
        any(plain(cell) in TIME_NAMES for cell in cells) and not any(map(is_dated, cells))
    )


def _extent(cells: list[str]) -> int:
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def _is_value(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell) and not _AGE_BAND.fullmatch(cell)) or is_dated(cell)


def _holds_data(cells: list[str]) -> bool:
    """Whether the row could be one of data."""
    return any(_is_value(cell) or as_bound(cell) or (cell and cell.casefold() in MISSING) for cell in cells)


def _is_data(cells: list[str]) -> bool:
    """Whether the row is likelier data than a header. "<5" beside a word is an age band; alone, it is a count."""
    filled = [cell for cell in cells if cell]
    values = sum(map(_is_value, filled))
    if values:
        return 2 * values >= len(filled) or _is_value(filled[0])
    return bool(filled) and all(map(as_bound, filled))


def _first_table(rows: list[Row], names: list[str]) -> tuple[list[Row], tuple[str, ...]]:
    """Up to a blank line with a title and another header below it. A header that merely comes again is dropped."""
    for i, ((above, _), (number, cells)) in enumerate(pairwise(rows), 1):
        if number == above + 1 or _holds_data(cells):
            continue
        words = [cells for _, cells in takewhile(lambda row: not _holds_data(row[1]), rows[i : i + TOP])]
        is_header = sum(map(bool, words[-1])) > 1 or (len(names) == 1 and len(words) > 1)
        if is_header and i + len(words) < len(rows) and words != [names]:
            return rows[:i], (f"A second table, from line {number} on, was left out.",)
    return [row for row in rows if row[1] != names] or rows, ()


def _footnotes(rows: list[Row], names: list[str]) -> int:
    """How many of the last rows are notes: they hold no number, and do not have the table's shape."""
    count, width = 0, _extent(names)
    for _, cells in reversed(rows[1:]):
        shaped = _extent(cells) in (0, width) and not cells[0].endswith(":")
        if width < 2 or shaped or any(_is_value(cell) or as_bound(cell) for cell in cells):
            break
        count += 1
    return count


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
                f"{source}, line {number}: {len(cells)} cells, but the header ({quoted(delimiter.join(names))}) has "
                f"{len(names)}. Correct the line, or set `delimiter` (taken as {delimiter!r}) or `skip`."
            )
    return names
