"""What is known, and differs between groups or over time: [inputs]."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.series.horizon import spoken
from sre_core.series.observation import Observation
from sre_core.series.reading import header_names, times_in
from sre_core.series.settings import InputsSection, ObservedSection
from sre_core.series.shaping.columns import is_counter
from sre_core.series.shaping.filters import kept
from sre_core.series.shaping.mixtures import refuse_codes
from sre_core.series.shaping.shapes import Arranged, arrange
from sre_core.series.shaping.window import Window
from sre_core.series.spacing import month_steps, regular_step
from sre_core.series.tables.header import Expected
from sre_core.series.tables.numbers import MISSING, floats_or_none, is_number, markers, numbers
from sre_core.series.tables.sources import SOURCE, read_table
from sre_core.series.tables.table import Table, listed, matching, plain, quoted, time_column
from sre_core.series.timing.dates import Clock

_CODE = re.compile(r"0\d+")
"""Such as a county's, 01001, which is a name."""
_STEP = 1.5
"""So many steps apart, two rows have a gap between them."""


class Given(NamedTuple):
    """One group's inputs. Each is a number, a string or a boolean; or if it varies, an array at `times`."""

    times: Array
    values: Mapping[str, Any]

    def params(self) -> dict[str, Any]:
        """As the simulator gets them."""
        index = pd.Index(self.times if (self.times % 1).any() else self.times.astype(int), name="time")
        return {
            name: pd.Series(value, index, name=name, copy=True) if np.ndim(value) else value
            for name, value in self.values.items()
        }

    def digests(self) -> dict[str, str]:
        """Equal for files that say the same, however they were saved."""

        def content(value: Any) -> Any:
            values = np.asarray(value)
            own = values.astype(float) + 0.0 if values.dtype.kind in "iuf" else values
            return own.tolist(), values.ndim and self.times.round(9).tolist()

        return {name: hashlib.sha256(repr(content(v)).encode()).hexdigest()[:16] for name, v in self.values.items()}

    def changed(self, changes: Mapping[str, Any]) -> "Given":
        """With these values in place of some inputs. One that varied stays a series."""
        same = {name: value for name, value in changes.items() if name in self.values}
        same |= {
            name: np.full(len(self.times), v) for name, v in same.items() if np.ndim(self.values[name]) > np.ndim(v)
        }
        return self._replace(values={**self.values, **same})


@dataclass(frozen=True)
class Inputs:
    source: str
    names: tuple[str, ...]
    varying: tuple[str, ...]
    """Those that vary within some group, and so reach the simulator as a series in every one."""
    groups: Mapping[str, Given]
    """By the observation's labels."""

    def require_span(self, group: str, start: float, end: float, need: str, clock: Clock) -> None:
        """A row stands for the step that it starts."""
        if not self.varying:
            return
        times, whose = self.groups[group].times, f" of {quoted(group)}" * bool(group)
        step = regular_step(times) or 0
        slack = 1e-3 * (step or np.ptp(times))
        if start < times[0] - slack or end > times[-1] + max(step - 2 * slack, 0) + slack:
            span, wanted = (" to ".join(spoken(t, clock) for t in ends) for ends in (times[[0, -1]], (start, end)))
            raise InputError(
                f"{self.source}: the inputs{whose} run from {span}, but {need} from {wanted}. Add rows to them, "
                "with the values that you expect where none are known."
            )

    def replaced(self, other: "Inputs") -> "Inputs":
        """With a scenario's in place of some, at its times."""
        left, groups = [name for name in self.varying if name not in other.names], {}
        for group, old in self.groups.items():
            new = other.groups[group]
            if left and other.varying and not np.array_equal(old.times, new.times):
                raise InputError(f"{other.source} has other times than {self.source}, so it needs {listed(left)} too.")
            groups[group] = old._replace(times=new.times if other.varying else old.times).changed(new.values)
        varying = tuple(name for name in self.names if name in (*self.varying, *other.varying))
        return Inputs(other.source, self.names, varying, groups)


def read_inputs(
    data: Path | pd.DataFrame, section: InputsSection, observation: Observation, some: bool = False
) -> Inputs:
    """The section has its `columns`, or else all are inputs. A scenario's file needs only `some` of them."""
    style = ObservedSection(file="", **section.model_dump(exclude={"file", "columns"}, exclude_unset=True))
    names = [*header_names(style), *(section.columns or ())]
    expected = Expected(names, limits.OBSERVED_BYTES, footnotes=True, time=style.time_names)
    table = read_table(data, style, expected, section.file or SOURCE)
    try:
        arranged = _arranged(kept(table, style.where or {}), style, section.columns, some)
        return _inputs(arranged, style, observation)
    except InputError as error:
        raise InputError(f"[inputs] {str(error).replace('`channels`', '`columns`')}") from None


def _arranged(table: Table, style: ObservedSection, names: Sequence[str] | None, some: bool) -> Arranged:
    """A table with one row for each group has no times, whatever its other columns look like."""
    # Inputs without the observation's `group` are every group's.
    group = next(iter(matching(style.group, table.names)), None) if style.group else None
    present = [name for name in names or () if matching(name, table.names)]
    names = present if some and present else names
    keys: dict[str, Any] = {"group": None if group is None else style.group, "where": None}
    keys |= {"variable": None, "value": None} if present else {}
    if len(table.lines) > (1 if group is None else len(set(table.columns[group]))) or (names and not present):
        found = arrange(table, style.model_copy(update=keys | {"channels": names}))
        return found if names or found.table.names != table.names else _with_the_rest(found)
    unused = group, time_column(table.names, *(style.time_names or ()))
    names = names or [name for i, name in enumerate(table.names) if name and i not in unused]
    return Arranged(table, [], group, {name: table.find(name, "Correct `columns`.") for name in names})


def _with_the_rest(arranged: Arranged) -> Arranged:
    """Whole columns that would be no channels, such as words, are inputs all the same."""
    table, taken = arranged.table, (*arranged.time, arranged.group)
    rest = (i for i, name in enumerate(table.names) if name and all(table.columns[i]) and not is_counter(table, i))
    return replace(arranged, channels={table.names[i]: i for i in rest if i not in taken} | arranged.channels)


def _inputs(arranged: Arranged, style: ObservedSection, observation: Observation) -> Inputs:
    table, names = arranged.table, tuple(arranged.channels)
    if not 1 <= len(names) <= limits.CHANNELS:
        raise InputError(f"{table.source} has {len(names)} columns of inputs, but needs 1 to {limits.CHANNELS}.")
    rows = _rows_of_groups(arranged, observation.groups)
    used = np.unique(np.concatenate(list(rows.values())))
    table, rows = table.take(used.tolist()), {group: np.searchsorted(used, own) for group, own in rows.items()}
    columns = {name: _column(table, i, style) for name, i in arranged.channels.items()}
    varying = tuple(n for n, (x, known) in columns.items() if any(len(set(x[r][known[r]])) > 1 for r in rows.values()))
    times = np.zeros(len(used))
    if varying:
        members = np.unique([table.columns[arranged.group]] if arranged.group is not None else times, False, True)[1]
        clock = observation.clock if style.origin is None else Clock.starting(style.origin, observation.clock.unit)
        read = times_in(
            Arranged(table, arranged.time, arranged.group, {}), members.ravel(), style, clock, limits.OUTPUT_VALUES
        )
        if read.clock.origin != clock.origin:
            raise InputError(f"{table.source} has dates, but the data have none. Set `origin` here, to time 0's date.")
        times, window = read.values, Window(table.source, read.values, read.clock)
        inside = ~(window.before("start", style.start) | window.after("end", style.end))
        rows = {group: own[inside[own]] if inside[own].any() else own for group, own in rows.items()}
    is_long = len(set(map(table.names.__getitem__, arranged.channels.values()))) < len(names) or bool(table.headings)
    groups = {}
    for group, own in rows.items():
        distinct, places = np.unique(times[own], return_inverse=True)
        values = {}
        for name, i in arranged.channels.items():
            found = _at_times(table, i, name, *columns[name], own, places, is_long)
            values[name] = found if name in varying else found[:1].tolist()[0]
        _require_whole(table.source, group, distinct, observation.clock)
        groups[group] = Given(distinct, values)
    return Inputs(table.source, names, varying, groups)


def _rows_of_groups(arranged: Arranged, groups: Sequence[str]) -> dict[str, Array]:
    table = arranged.table
    if arranged.group is None:
        return dict.fromkeys(groups, np.arange(len(table.lines)))
    cells, find = table.columns[arranged.group], label_among(groups)
    found = pd.Series(range(len(cells))).groupby([find(cell) or "\n" for cell in cells]).indices
    if lacking := [group for group in groups if group not in found]:
        raise InputError(
            f"{table.source} has no inputs for the group {quoted(lacking[0])}, only for {listed(sorted({*cells}))}. "
            "Add them, or leave that group out with `where` under [observed]."
        )
    return {group: np.asarray(found[group]) for group in groups}


def label_among(labels: Sequence[str]) -> Callable[[str], str | None]:
    """A label is found as it is written; or else in another case, or as another spelling of its number."""
    exact, loose = set(labels), {_loose(label): label for label in labels}
    return cache(lambda cell: str(cell) if cell in exact else loose.get(_loose(cell)))


def _loose(label: str) -> str:
    return plain(label).removesuffix(".") if (number := floats_or_none([label])) is None else repr(number[0])


def _column(table: Table, column: int, style: ObservedSection) -> tuple[Array, Array]:
    """Its values, and which are there. If most are numbers, a word among them is a mistake."""
    table.require_saved([column])
    cells, gaps = table.columns[column], MISSING | set(markers(style))
    given = {cell for cell in set(cells) if cell.casefold() not in gaps}
    if 2 * sum(map(is_number, given)) >= len(given) > 0 and not any(map(_CODE.fullmatch, given)):
        values = numbers(table, [column], style, typed_by_hand=True)[:, 0]
        if np.isinf(values).any():
            raise InputError(f"{table.place(int(np.isinf(values).argmax()), column)}: the value is infinite.")
        if style.missing != []:
            refuse_codes(table, [column], np.where(values < 999, values, np.nan)[:, None])  # A size may be 999.
        known, values = np.isfinite(values), np.nan_to_num(values)
        return values if (values % 1).any() or np.abs(values).max() > 2**53 else values.astype(int), known
    known = np.array([cell in given or cell.casefold() == "none" for cell in cells])  # Among words, it is one too.
    if given and {cell.casefold() for cell in given} <= {"true", "false"}:
        return np.array([cell.casefold() == "true" for cell in cells]), known
    return np.array([str(cell) for cell in cells]), known


def _at_times(
    table: Table, column: int, name: str, values: Array, known: Array, rows: Array, places: Array, is_long: bool
) -> Array:
    """One value for each distinct time of these rows. In a long table, the other inputs' rows are blank."""
    found, held = np.zeros(places.max() + 1, values.dtype), known[rows]
    found[places[held]] = values[rows[held]]
    if (lacking := ~np.isin(places, places[held]) if is_long else ~held).any():
        raise InputError(
            f"{table.place(rows[lacking.argmax()], column)}: {name} is missing. An input can have no gap: fill it in, "
            "in every row."
        )
    if (clash := held & (found[places] != values[rows])).any():
        raise InputError(
            f"{table.place(rows[clash.argmax()], column)}: another row gives {name} another value at the same time. "
            "If the rows are different groups', name their column as `group`; or keep some with `where`."
        )
    return found


def _require_whole(source: str, group: str, times: Array, clock: Clock) -> None:
    months = month_steps(times, clock) if len(times) > 1 else None
    steps = times if months is None else np.r_[0, months.cumsum()]
    if (step := regular_step(steps)) and (gaps := np.diff(steps) > _STEP * step).any():
        before, after = (spoken(time, clock) for time in times[gaps.argmax() :][:2])
        raise InputError(
            f"{source} has no row{f' for {quoted(group)}' * bool(group)} between {before} and {after}. "
            "An input can have no gap: add the rows."
        )
