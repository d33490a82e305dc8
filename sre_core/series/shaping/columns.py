"""Which columns are channels, where the study does not list them."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sre_core.errors import InputError
from sre_core.series.tables.numbers import MISSING, floats_or_none, is_number
from sre_core.series.tables.spelling import YEAR, is_dated, is_time_name, mentions_time, words
from sre_core.series.tables.table import Table, matching, plain, quoted
from sre_core.series.timing.parts import mostly, part_of
from sre_core.series.timing.time_columns import is_regular

COUNTERS = {
    *("#", "no", "no.", "nr", "n", "id", "_id", "index", "idx", "unnamed:_0", "...1"),
    *("row", "row_number", "row_no", "rownum", "rowid", "row_id", "rowname", "rownames", "row.names", "row_names"),
}
_MAYBE_COUNTERS = {"x", "v1", "obs", "record", "objectid", "serial", "s/n", "sno", "s.no"}
"""R's names for its own row numbers, and others that are a channel's if the column does anything but count."""
_PLACES = re.compile(
    "id|(place|site|station|gauge|location|loc|country|region|province|county|district|city|town|geo|area|fips|river|"
    "well|hospital|ward|school|farm|plot|subject|patient|animal)( (id|no|nr|code|name|number))?"
)
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")


def channels(table: Table, free: Sequence[int], time: Sequence[int]) -> dict[str, int]:
    """Every column but labels, dates, row numbers and empty padding. SDMX has its values in OBS_VALUE alone."""
    if table.names[0] == "column 1":  # With no header, nothing says that a column of words is only a label.
        return {table.names[i]: i for i in free}
    found = [i for i in matching("obs_value", table.names) if i in free]
    # If none holds numbers, the words are what is wrong, and reading them names the first.
    found = found or [i for i in free if holds_values(table, i, time)] or [i for i in free if is_text(table, i)][-1:]
    if len(found) > 1 and time and _is_row_count(table, found[0]):
        found = found[1:]
    counts = Counter(table.names)
    for i in found:
        if not (name := table.names[i]) or is_number(name) or counts[name] > 1:
            raise InputError(
                f"{table.source}: column {i + 1} ({quoted(name)}) needs a name of its own. "
                "Or list the `channels` to use."
            )
    return {table.names[i]: i for i in found}


def holds_values(table: Table, column: int, time: Sequence[int]) -> bool:
    """A column with any cell like "12" or "12%" does, so that what is wrong with it gets named."""
    cells = table.columns[column]
    if not any(map(_STARTS_AS_NUMBER.match, set(cells))) or is_counter(table, column) or mostly(is_dated, cells):
        return False
    if is_place(table.names[column]) and len(set(cells)) == 1:  # Its number.
        return False
    # The year is left over when the weeks of one year are the time, and the month when the days of one month are.
    part = part_of(table, column)
    left_over = part == "year" or (part == "month" and len(set(cells)) == 1)
    return not (left_over and any(part_of(table, i) for i in time))


def unused(table: Table, columns: Sequence[int]) -> list[str]:
    return [table.names[i] for i in columns if table.names[i] and not is_counter(table, i)]


def is_text(table: Table, column: int) -> bool:
    return not all(is_number(cell) or cell.casefold() in MISSING for cell in set(table.columns[column]))


def is_place(name: str) -> bool:
    """Whether a column's name says that it holds places or subjects."""
    return bool(_PLACES.fullmatch(" ".join(words(name))))


def is_counter(table: Table, column: int) -> bool:
    name, cells = table.names[column], table.columns[column]
    named = not name or (column == 0 and plain(name) in COUNTERS)
    return named and all(cell.isdigit() for cell in cells) and len(set(cells)) == len(cells)


def refuse_passed_over(table: Table, left_out: Sequence[int]) -> None:
    """In a table with no time column, one that counts down or skips steps says that the rows are not plain steps."""
    for i in left_out:
        if _looks_like_time(table, i):
            raise InputError(
                f"{table.source} has no column with a usual name for time, but {quoted(table.names[i])} looks like "
                "one. Name it as `time`; or, if the rows are consecutive steps, set time = []."
            )


def _looks_like_time(table: Table, column: int) -> bool:
    cells = table.columns[column]
    if len(set(cells)) < 2 or is_counter(table, column):
        return False
    if is_time_name(table.names[column]) and mostly(_STARTS_AS_NUMBER.match, cells):
        return True
    if (values := floats_or_none(cells)) is None:
        return _are_time_labels(cells)
    if not (is_regular(values) or all(map(YEAR.fullmatch, cells))):
        return False
    steps = np.diff(values)
    return bool((steps < 0).all() or ((steps > 0).all() and not np.allclose(steps, steps[0], rtol=0.05)))


def _are_time_labels(cells: Sequence[str]) -> bool:
    """Such as "2021/22" or "März 2020". "Day 1", "Day 2" and so on are plain steps, and lose nothing as rows."""
    if len(set(cells)) < len(cells) or not all(map(mentions_time, cells)):
        return False
    counts = [int(found[0]) for cell in cells if (found := re.search(r"\d{1,9}", cell))]
    steps = set(np.diff(counts).tolist())
    return len(counts) == len(cells) and (len(steps) > 1 or min(steps) <= 0)


def _is_row_count(table: Table, column: int) -> bool:
    cells = table.columns[column]
    named = column == 0 and plain(table.names[0]) in _MAYBE_COUNTERS
    return named and all(cell == str(i) for i, cell in enumerate(cells, 1))
