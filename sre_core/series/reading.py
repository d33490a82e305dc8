"""From a user's table to an observation."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.observation import Observation
from sre_core.series.settings import Moment, ObservedSection
from sre_core.series.shaping.gridding import Grid, require_labels, too_long
from sre_core.series.shaping.mixtures import refuse_codes, refuse_other_rows, refuse_totals
from sre_core.series.shaping.shapes import Arranged, arrange
from sre_core.series.shaping.window import Window
from sre_core.series.tables.header import Expected
from sre_core.series.tables.numbers import MISSING, markers, numbers
from sre_core.series.tables.sources import read_table
from sre_core.series.tables.table import Table, listed, matching, plain, quoted
from sre_core.series.timing.dates import Clock
from sre_core.series.timing.parts import JOINED
from sre_core.series.timing.times import Times, read_times
from sre_core.series.values.censoring import OtherBounds, censored, without_signs

_UNCUT = 20
"""With `start`, `end` or `group`, a file may hold so many times the limit of time points."""


def read_observation(
    data: Path | pd.DataFrame, section: ObservedSection, after: Moment | None = None, inputs: Collection[str] = ()
) -> Observation:
    """`inputs` are names that are no channels."""
    expected = Expected(header_names(section), limits.OBSERVED_BYTES, footnotes=True, time=section.time_names)
    table = read_table(data, section, expected)
    arranged, left_out = _without(inputs, table, section), table.notes
    if not arranged.time and section.time is None:  # One of them might have held the time.
        table.require_saved(range(len(table.names)))
    table, columns = arranged.table, list(arranged.channels.values())
    if not 1 <= len(columns) <= limits.CHANNELS:
        raise InputError(
            f"{table.source} has {len(columns)} columns of values, but needs 1 to {limits.CHANNELS}. Check `channels`."
        )
    labels = [""] * len(table.lines) if arranged.group is None else table.columns[arranged.group]
    groups, members = np.unique(np.array(list(map(str, labels)), dtype=object), return_inverse=True)
    # Groups may spell a time differently, hence the margin.
    most = limits.TIME_POINTS * (2 if (section.start, section.end, section.group) == (None,) * 3 else _UNCUT)
    times = times_in(arranged, members, section, Clock.starting(section.origin, section.unit), most)
    window = Window(table.source, times.values, times.clock)
    arranged = replace(arranged, notes=(*left_out, *arranged.notes))
    kept = ~(window.before("[observed] start", section.start) | window.after("[observed] end", section.end))
    held = kept & window.after("[validation] after", after)
    if kept.all() and after is None:
        return _observed(arranged, times, groups[members], section)

    def part(rows: Array, fitted: bool) -> Observation:
        own = replace(arranged, table=table.take(np.flatnonzero(rows).tolist()))
        return _observed(own, times._replace(values=times.values[rows]), groups[members[rows]], section, fitted)

    filled = np.any([[cell.casefold() not in MISSING for cell in table.columns[c]] for c in columns], axis=0)
    if len(set(times.values[kept & ~held & filled])) < 2:
        keys = {"`start`": section.start, "`end`": section.end, "[validation] after": after}
        named = " and ".join(key for key, bound in keys.items() if bound is not None)
        raise InputError(f"{table.source} runs from {window.span()}, so {named} would leave too few rows to fit.")
    if after is not None and not (held & filled).any():
        raise InputError(
            f"{table.source} runs from {window.span()}, and the study keeps no value later than [validation] after = "
            f"{after}. Make that earlier, or delete it."
        )
    found, later = part(kept & ~held, True), part(held, False) if held.any() else None
    if later and (unseen := [group for group in later.groups if group not in found.groups]):
        raise InputError(
            f"{table.source}: the group {quoted(unseen[0])} has no value up to [validation] after = {after}."
        )

    def cut(own: Observation, later: Observation | None, rows: Array) -> Observation:
        uncut, blank = tuple(np.unique(times.values[filled & rows]).tolist()), (later or own).blank_times
        return replace(own, later=later, uncut_times=uncut, blank_times=blank)

    if not (found.ragged or (later and (later.ragged or later.groups != found.groups))):
        return cut(found, later, filled)
    rest, places = later.members if later else {}, {group: i for i, group in enumerate(groups)}
    whole = Observation.of(
        [cut(one, rest.get(g), members == places[g]) for g, one in found.members.items()], found.channels
    )
    return cut(whole, later, filled)


def _without(inputs: Collection[str], table: Table, section: ObservedSection) -> Arranged:
    """Inputs may be columns, or in a long table rows."""
    needed = header_names(section)
    if both := [name for name in inputs if matching(name, list(section.channel_names.values()))]:
        raise InputError(f"{quoted(both[0])} is both one of the `channels` and an input. Leave it out of one.")
    gone = {i for name in inputs if not matching(name, needed) for i in matching(name, table.names)}
    arranged = arrange(table.select([i for i in range(len(table.names)) if i not in gone]), section)
    return replace(arranged, channels={n: i for n, i in arranged.channels.items() if not matching(n, list(inputs))})


def _observed(
    arranged: Arranged, times: Times, labels: Array, section: ObservedSection, fitted: bool = True
) -> Observation:
    """Rows that are only scored may be few, and lack a channel."""
    table, columns = arranged.table, list(arranged.channels.values())
    unsigned, signs = without_signs(table, columns, markers(section))
    cells = numbers(unsigned, columns, section, typed_by_hand=True)
    if np.isinf(cells).any():
        row, c = np.argwhere(np.isinf(cells))[0]
        raise InputError(f"{table.place(row, columns[c])}: the value is infinite. Correct it, or leave it blank.")
    if section.missing != []:
        refuse_codes(table, columns, np.where(signs == 0, cells, np.nan))
    groups, members = np.unique(labels, return_inverse=True)
    grid = Grid.of(arranged, times.values, members, cells, section.where or ())
    require_labels(arranged, times.values, labels, np.isfinite(cells).sum(axis=1) > 0)
    refuse_other_rows(arranged, times.values, members, np.isfinite(cells), section.where or ())
    refuse_totals(arranged, times.values, members, cells)
    if fitted and not (held := np.isfinite(cells).any(axis=0)).all():
        raise InputError(
            f"{table.source}: the channel {quoted(list(arranged.channels)[held.argmin()])} holds no "
            "value. Leave it out of `channels`."
        )
    if len(np.unique(times.values[np.isfinite(cells).any(axis=1)])) < 1 + fitted:
        raise InputError(f"{table.source} holds values at only one time; a series needs at least two.")
    gaps = (
        table.columns[column][row]
        for c, column in enumerate(columns)
        for row in np.flatnonzero(np.isnan(cells[:, c])).tolist()
    )
    about = Observation(
        table.source,
        times.values,
        tuple(arranged.channels),
        cells,
        JOINED.join(table.names[i] or "time" for i in arranged.time) or None,
        times.clock,
        tuple(groups),
        dropped=sum(cell.casefold() not in MISSING for cell in gaps if cell),
        periods=times.periods,
        notes=(*arranged.notes, *times.notes),
        converted=bool(times.labels),
    )
    if grid.is_panel:
        with suppress(OtherBounds):
            return _filled(about, *grid.laid_out(np.arange(len(cells)), members, cells, signs))
    return _ragged(about, grid, cells, signs)


def _filled(about: Observation, times: Array, values: Array, signs: Array) -> Observation:
    """From (series, times, channels), in which a row may be blank."""
    if len(times) > limits.TIME_POINTS:
        raise too_long(about.source)
    rows = np.isfinite(values[0]).any(axis=1)
    values, censoring = censored(values[:, rows], signs[:, rows], times[rows], about.source)
    blank = tuple(times[np.flatnonzero(rows)[-1] + 1 :].tolist()) if about.time_name else ()
    return replace(about, times=times[rows], values=values, censoring=censoring, blank_times=blank)


def _ragged(about: Observation, grid: Grid, cells: Array, signs: Array) -> Observation:
    """Each group has only the channels that it has values of."""
    found, empty = [], []
    for group, rows in zip(about.groups, grid.rows(), strict=True):
        if not (own := np.isfinite(cells[rows]).sum(axis=0) > 0).any():
            empty.append(group)
            continue
        times, values, marks = grid.laid_out(rows, None, cells, signs)
        one = replace(about, channels=tuple(compress(about.channels, own)), groups=(group,))
        one = _filled(one, times, values[:, :, own], marks[:, :, own])
        found.append(replace(one, values=one.values[:1], repeats=one.values[1:] if len(one.values) > 1 else None))
    whole = Observation.of(found, about.channels)
    return replace(
        whole, notes=(*whole.notes, *[f"Left out, since they hold no value: {listed(empty)}."] * bool(empty))
    )


def header_names(section: ObservedSection) -> list[str]:
    """The columns that the study names."""
    keys = [*(section.time_names or ()), section.group, section.variable, section.value, *(section.where or ())]
    channels = () if section.variable or section.value else section.channel_names.values()
    return [*filter(None, keys), *channels]


def times_in(arranged: Arranged, members: Array, section: ObservedSection, clock: Clock, most: int) -> Times:
    """Each row's. More than `most` distinct ones are refused before they are parsed, which is slow."""
    table = arranged.table
    if not arranged.time:
        if section.origin is not None:
            raise InputError(f"{table.source}: `origin` needs a time column; name it with `time`.")
        order = np.argsort(members, kind="stable")
        steps = np.empty(len(members))
        steps[order] = np.arange(len(members)) - np.searchsorted(members[order], members[order])
        return Times(steps, clock, False, False)
    if len(set(zip(*(table.columns[i] for i in arranged.time), strict=True))) > most:
        raise too_long(table.source)
    times = read_times(table, arranged.time, section, clock)
    if times.dated:
        return times
    (column,) = arranged.time
    if isinstance(clock.origin, datetime):
        remedy = "Save the column as dates, set `date_format`, or make `origin` a number."
        raise table.fault(table.columns[column], f"is no date, but `origin` is one. {remedy}", [column])
    if plain(table.names[column]) == "date" and clock.origin is None and 10_000 < times.values.min() < 80_000:
        remedy = "Format the column as dates and save it again, or set `origin` to the number that is time 0."
        raise table.fault(table.columns[column], f"looks like a spreadsheet's number for a date. {remedy}", [column])
    if not (finite := np.isfinite(times.values)).all():
        raise InputError(f"{table.place(int(finite.argmin()), column)}: the time is not a finite number.")
    return times._replace(values=times.values - (clock.origin or 0))
