"""Rows and values that pass for one series, but are not: another place's, a dose's, or a code for a missing value."""

import re
from collections.abc import Collection
from itertools import groupby

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.shaping.columns import is_place, is_text
from sre_core.series.shaping.filters import distinct as labels_in
from sre_core.series.shaping.shapes import Arranged
from sre_core.series.tables.numbers import MISSING, floats_or_none
from sre_core.series.tables.spelling import is_dated, mentions_time, words
from sre_core.series.tables.table import Table, as_toml, listed, matching, plain
from sre_core.series.timing.parts import mostly, part_of
from sre_core.series.timing.zones import is_zone
from sre_core.series.values.absurd import is_code

_REMARKS = re.compile(
    "(season|phase|stage|wave|era|regime|holiday|weekday|flag|status|quality|qc|qa|qual|qualifier|cd|approval|"
    "provisional|note|comment|remark|source|method|version|lockdown|intervention|policy)s?"
)
"""Words in the names of columns that describe a stretch of one series."""
_TELLING = 4
"""So many exact sums are no chance, nor one of so many terms."""
_APART = 2
"""A code lies further from every other value than this many times their range."""


def refuse_other_rows(arranged: Arranged, times: Array, members: Array, held: Array, chosen: Collection[str]) -> None:
    """`held` (rows, channels) marks the values. A column that `where` has `chosen` from is as the user wants it."""
    table, taken = arranged.table, {*arranged.time, arranged.group, *arranged.channels.values()}
    order = np.lexsort((times, members))
    for column, name in enumerate(table.names):
        if column in taken or not name or any(matching(one, [name]) for one in chosen):
            continue
        cells, remark = table.columns[column], any(map(_REMARKS.fullmatch, words(name)))
        if plain(name) in ("mdv", "evid"):
            _refuse_events(table, column, held.sum(axis=1) > 0, chosen)
        elif is_place(name) or (is_text(table, column) and not (remark or is_zone(name))):
            for rows in (order[seen[order]] for seen in held.T):
                for own in np.split(rows, np.flatnonzero(np.diff(members[rows])) + 1):
                    _refuse_places(table, column, [cells[row] for row in own.tolist()])


def _refuse_events(table: Table, column: int, held: Array, chosen: Collection[str]) -> None:
    """NONMEM's tables flag the rows that are no observation, and give them a placeholder for a value."""
    flags = floats_or_none([cell if cell.casefold() not in MISSING else "0" for cell in table.columns[column]])
    if flags is not None and (rows := np.flatnonzero(held & (flags != 0))).size:
        column = next((i for i in matching("mdv", table.names) if not chosen), column)
        raise InputError(
            f"{table.place(rows[0], column)} marks the row as a dose or another event, so its value is only a "
            f"placeholder. Keep the observations with where = {{ {table.names[column]} = 0 }}."
        )


def _refuse_places(table: Table, column: int, labels: list[str]) -> None:
    """Given one series' labels, in order of time. Under an unknown name, each must have one stretch of the rows."""
    distinct = [label for label in labels_in(labels) if label.casefold() not in MISSING]
    if len(distinct) < 2 or part_of(table, column) or mostly(_names_a_time, distinct):
        return
    in_stretches = len(list(groupby(labels, plain))) == len(distinct) <= len(labels) / 2
    numeric = floats_or_none(distinct) is not None
    if in_stretches or (is_place(table.names[column]) and not numeric and len(distinct) < len(labels)):
        key, one, every = as_toml(table.names[column]), as_toml(distinct[0]), as_toml(distinct[:20])
        raise InputError(
            f"{table.subject(column)} divides the rows among {listed(distinct)}, which may be different places or "
            f"subjects. Fit them together with group = {key}; keep one with where = {{ {key} = {one} }}; "
            f"or, if they are one series, list them all, as in where = {{ {key} = {every} }}."
        )


def _names_a_time(label: str) -> bool:
    """A station's number may look like a year."""
    return is_dated(label) or (mentions_time(label) and not label.isdigit())


def refuse_codes(table: Table, columns: list[int], values: Array) -> None:
    """Such as −999, far from all else in its column of `values`."""
    for column, own in zip(columns, values.T, strict=True):
        distinct = np.unique(own[np.isfinite(own)])
        coded = np.array(list(map(is_code, distinct.tolist())), bool)
        if not len(others := distinct[~coded]):
            continue
        for code in distinct[coded].tolist():
            far = np.abs(others - code).min() > _APART * (np.abs(others).max() if code > 0 else np.ptp(others))
            if (far and (code != -9 or others.min() >= 0)) or (code <= -99 and others.min() >= 0):
                raise InputError(
                    f"{table.place(int((own == code).argmax()), column)}: {code:.12g} lies far from the other values, "
                    f"and looks like a code for a missing one. If it is, set missing = [{code:.12g}], or add it to "
                    "that list; if every value is real, set missing = []."
                )


def refuse_totals(arranged: Arranged, times: Array, members: Array, cells: Array) -> None:
    """A group that sums the others would count their data twice: at each of its times, or in one row below them all."""
    if arranged.group is None or members.max() < 2:
        return
    values, moments = np.nan_to_num(cells), np.unique(times, return_inverse=True)[1]
    sums, terms = (np.column_stack([np.bincount(moments, one) for one in x.T])[moments] for x in (values, values != 0))
    is_sum = np.isclose(2 * values, sums, rtol=1e-9, atol=0)
    wrong, telling = (np.bincount(members, x.sum(axis=1)) for x in (~is_sum & np.isfinite(cells), is_sum & (terms > 2)))
    totals = (wrong == 0) & (telling >= _TELLING)
    is_below = np.isclose(values[-1], values[:-1].sum(axis=0), rtol=1e-9, atol=0)
    is_below &= (values != 0).sum(axis=0) > _TELLING
    totals[members[-1]] |= is_below.all() and (members == members[-1]).sum() == 1
    if totals.any():
        table = arranged.table
        problem = "holds the sum of the other groups. Delete its rows, or name the others in `where`."
        raise table.fault([table.columns[arranged.group][totals[members].argmax()]], problem, [arranged.group])
