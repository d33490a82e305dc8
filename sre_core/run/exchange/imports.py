"""Runs made elsewhere: the table that asks for them, and the one that brings them in."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.prior import Value
from sre_core.rounds.plan import Plan
from sre_core.series.inputs import label_among
from sre_core.series.labelled import Series, shared
from sre_core.series.observation import Observation
from sre_core.series.settings import TextFormat
from sre_core.series.shaping.columns import is_text
from sre_core.series.tables.header import Expected
from sre_core.series.tables.numbers import markers, numbers
from sre_core.series.tables.sources import read_table
from sre_core.series.tables.table import SHEET, Table, matching, plain, step_instead, time_column
from sre_core.series.timing.time_columns import Search
from sre_core.series.timing.times import read_times
from sre_core.simulators.placeholders import as_text
from sre_core.store.simulations import Record
from sre_core.study.study import Study

_INDEX_NAMES = ("index", "[run number]")
"""Ours, and BehaviorSpace's."""
ROUNDING = 1e-4
"""Parameters that another program printed with fewer digits are still the planned ones."""


def design_table(plan: Plan, study: Study) -> pd.DataFrame:
    """With each run's inputs, but for those that vary over time."""
    given = (study.params(theta, plan.group(row)) for row, theta in enumerate(plan.theta))
    rows = [
        {k: as_text(v) if isinstance(v, list) else v for k, v in one.items() if not isinstance(v, pd.Series)}
        for one in given
    ]
    return pd.concat([pd.DataFrame({"index": plan.indices, "seed": plan.seeds}), pd.DataFrame(rows)], axis=1)


def inputs_table(study: Study) -> pd.DataFrame | None:
    """Those that vary, on the simulator's clock."""
    if not (study.inputs and study.inputs.varying):
        return None
    parts = {
        group: pd.DataFrame(one.params())[list(study.inputs.varying)] for group, one in study.inputs.groups.items()
    }
    table = pd.concat(parts, names=["group"]).reset_index()
    return table if study.names_groups else table.drop(columns="group")


def read_runs(
    path: Path,
    study: Study,
    planned: Collection[int] = (),
    given: TextFormat | None = None,
    index_name: str | None = None,
    time_names: Sequence[str] = (),
) -> list[Record]:
    """A long table (index, time, parameters, channels) as one record per index.

    A run may lie outside the prior only if its index was `planned`, as under an earlier prior.
    """
    prior, observation = study.simulated, study.wanted
    given = given or TextFormat()
    table = read_table(path, given, Expected([*prior.names, *observation.channels], limits.IMPORT_BYTES))
    style = _style(table, given, study.spec.observed)
    remedy = "It needs a column for the run's `index`, the `time`, every parameter and every observed channel."
    index_name = index_name or next((name for name in _INDEX_NAMES if matching(name, table.names)), "index")
    keys = [table.find(name, remedy) for name in (index_name, *prior.names)]
    needed = [table.find(name, remedy) for name in observation.channels]
    free = ["" if i in (*keys, *needed) else name for i, name in enumerate(table.names)]
    groups = np.full(len(table.lines), "", dtype=object)
    if study.names_groups:
        own = str(study.spec.observed.group)
        column = table.find(own if matching(own, table.names) else "group", "It must say which group each run is for.")
        groups, free[column] = _groups(table, column, list(study.members)), ""
    for column in list(_fixed_columns(table, free, study, groups, style)):
        free[column] = ""
    for name, column in zip(prior.names, keys[1:], strict=True):
        table = _coded(table, column, prior.choices[name]) if name in prior.choices else table
    search = Search(table, [i for i, name in enumerate(free) if name], table.columns[keys[0]], observation.in_parts)
    if not (time := search.named(time_names) if time_names else _time_columns(search, free, observation)):
        raise InputError(f"{path} has no time column. {remedy}")
    extras = {name: matching(name, free)[:1] for name in ("seed", "seconds")}
    channels = needed + [
        i
        for i, name in enumerate(free)
        if name and i not in time and [i] not in extras.values() and not is_text(table, i)
    ]
    values = numbers(table, [*keys, *channels], style)
    known = {
        name: numbers(table, column, style)[:, 0] if column else np.zeros(len(values))
        for name, column in extras.items()
    }
    index, theta = values[:, 0], values[:, 1 : len(keys)]
    _require(
        table,
        keys[0],
        (index >= 0) & (index % 1 == 0) & (index < 2**53),
        "a run's index must be a whole number from 0 up",
    )
    for column, cells in zip(keys[1:], theta.T, strict=True):
        _require(table, column, np.isfinite(cells), "the parameter's value is missing or infinite")
    if not (inside := prior.contains(theta) | np.isin(index, list(planned))).all():
        row = int(inside.argmin())
        raise InputError(
            f"{path}, line {table.lines[row]}: {dict(zip(prior.names, theta[row].tolist(), strict=True))} "
            "lies outside the prior. Widen the prior, or delete that run."
        )
    times, labels = (read := read_times(table, time, style, observation.clock)).values, read.labels
    order = np.lexsort((times, index))
    same = np.diff(index[order]) == 0
    _require(table, time[-1], _rows(order, ~same | (np.diff(times[order]) > 0)), "this run has that time twice")
    _require(
        table,
        keys[0],
        _rows(order, ~same | ~(np.diff(theta[order], axis=0).any(axis=1) | (groups[order][1:] != groups[order][:-1]))),
        "this run's parameters or group change from row to row",
    )
    names = tuple(table.names[i] for i in channels)
    seeds, seconds = (np.nan_to_num(known[name]) for name in ("seed", "seconds"))

    def record(rows: Array) -> Record:
        i, series = (
            rows[0],
            Series(times[rows], names, values[rows, len(keys) :], shared(tuple(labels and (labels[i] for i in rows)))),
        )
        about = int(index[i]), 0, int(seeds[i]), "ok", "import", seconds[i], ""
        return Record(*about, tuple(theta[i].tolist()), series, groups[i])

    return [record(rows) for rows in np.split(order, np.flatnonzero(~same) + 1)]


def _style(table: Table, given: TextFormat, observed: TextFormat) -> TextFormat:
    """The observation's marks for decimals and gaps apply too."""
    decimal = given.decimal or (observed.decimal if table.delimiter not in (",", SHEET) else None)
    return given.model_copy(update={"decimal": decimal, "missing": [*markers(given), *markers(observed)]})


def _time_columns(search: Search, free: list[str], observation: Observation) -> list[int]:
    if (found := time_column(free, "time", observation.time_name)) is None:
        return search.found()
    return search.completed(step_instead(free, found, search.splits([], found)))


def _groups(table: Table, column: int, known: list[str]) -> Array:
    cells, find = table.columns[column], label_among(known)
    found = np.array([find(cell) or "" for cell in cells], dtype=object)
    _require(table, column, found != "", "the study has no such group, and so not its inputs")
    return found


def _fixed_columns(table: Table, free: list[str], study: Study, groups: Array, style: TextFormat) -> Iterator[int]:
    """Those that repeat a fixed value or an input. With another value, the run is one of another simulator."""
    given = {group: study.simulated.fixed | study.given_to(group) for group in set(groups)}
    for name, example in given[groups[0]].items():
        for column in () if isinstance(example, pd.Series) else matching(name, free):
            values, cells = [given[group][name] for group in groups], table.columns[column]
            if isinstance(example, bool | str | list):
                pairs = {pair: _is_spelt(*pair) for pair in set(zip(cells, map(as_text, values), strict=True))}
                same = np.array([pairs[cell, as_text(value)] for cell, value in zip(cells, values, strict=True)])
            else:
                same = np.isclose(numbers(table, [column], style)[:, 0], values, rtol=ROUNDING, atol=0)
            same |= np.isin(cells, ["", "NA"])  # Not every mark of a gap: "none" may be a value.
            problem = f"the study fixes {name} at {values[same.argmin()]!r}, so this run is not one of its runs"
            _require(table, column, same, problem)
            yield column


def _is_spelt(cell: str, text: str) -> bool:
    """BehaviorSpace keeps the quotes around a string, and others write true as 1, or a list in brackets."""
    spellings = {plain(text), {"true": "1", "false": "0"}.get(text)}
    return bool({plain(cell), plain(cell.strip('"')), plain(re.sub(r"[][ ]", "", cell))} & spellings)


def _coded(table: Table, column: int, values: list[Value]) -> Table:
    """With each cell of a choice as its place among the values."""
    texts, cells = list(map(as_text, values)), table.columns[column]
    find = label_among(texts)
    found = {cell: find(cell) or next((text for text in texts if _is_spelt(cell, text)), None) for cell in set(cells)}
    _require(table, column, np.array([found[cell] is not None for cell in cells]), f"it is none of {values}")
    columns = list(table.columns)
    columns[column] = [str(texts.index(str(found[cell]))) for cell in cells]
    return replace(table, columns=columns)


def _rows(order: Array, fine: Array) -> Array:
    """A verdict on each row after the first in sorted order, put back in the file's order."""
    return np.r_[True, fine][np.argsort(order)]


def _require(table: Table, column: int, fine: Array, problem: str) -> None:
    if not fine.all():
        raise InputError(f"{table.place(int(fine.argmin()), column)}: {problem}.")
