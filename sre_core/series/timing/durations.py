"""Times that are spans, such as 1:30:00, or times of day with no date."""

import re
from collections.abc import Sequence
from datetime import timedelta

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.tables.cells import value_of
from sre_core.series.tables.table import Table, quoted
from sre_core.series.timing.dates import SECONDS, starts_again

_SPAN = re.compile(r"(-)?(?:(\d{1,6}) days?,? ?)?(?:(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?)?", re.I)


def duration(cell: str) -> timedelta | None:
    """Text is read as hours, minutes and seconds, after any days, as pandas writes them."""
    if isinstance(value := value_of(cell), timedelta):
        return value
    if not (found := _SPAN.fullmatch(cell)) or not (found[2] or found[3]) or (found[1] and found[2]):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:5])
    hours = hours % 12 + 12 * (found[6].lower() == "p") if found[6] else hours
    return (-1 if found[1] else 1) * timedelta(days, seconds, minutes=minutes, hours=hours)


def are_durations(cells: Sequence[str]) -> bool:
    return duration(cells[0]) is not None


def read_durations(table: Table, unit: str) -> Array:
    """The table's first column, in that unit."""
    cells, start = table.columns[0], f"{table.subject(0)} holds"
    seconds = {cell: span.total_seconds() for cell in dict.fromkeys(cells) if (span := duration(cell)) is not None}
    if strays := set(cells) - seconds.keys():
        raise table.fault(strays, f"is not a time like {quoted(cells[0])} above it. Correct it, or delete the row.")
    if unit not in SECONDS:
        raise InputError(f"{start} durations, and a {unit} has no fixed length. Set another `unit` under [observed].")
    if starts_again([1 + value / 3600 for value in seconds.values()], 25):
        raise InputError(
            f"{start} times that pass midnight, so the later ones would come first. Add a column with the date, or "
            "count the hours on, as in 25:00; or, if the rows are only out of order, sort them."
        )
    return np.array([seconds[cell] for cell in cells]) / SECONDS[unit]
