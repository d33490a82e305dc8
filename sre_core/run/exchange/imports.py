"""Runs made elsewhere: the table that asks for them, and the one that brings them in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.prior import Prior, Value
from sre_core.rounds.plan import Plan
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
from sre_core.store.simulations import Record
from sre_core.study.study import Study

_INDEX_NAMES = ("index", "[run number]")
"""Ours, and BehaviorSpace's."""
ROUNDING = 1e-4
"""Parameters that another program printed with fewer digits are still the planned ones."""


def design_table(plan: Plan, prior: Prior) -> pd.DataFrame:
    parameters = pd.DataFrame([prior.as_dict(values) for values in plan.theta])
    return pd.concat([pd.DataFrame({"index": plan.indices, "seed": plan.seeds}), parameters], axis=1)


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
    for column in list(_fixed_columns(table, free, prior.fixed, style)):
        free[column] = ""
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
        _rows(order, ~same | ~np.diff(theta[order], axis=0).any(axis=1)),
        "this run's parameters change from row to row",
    )
    names = tuple(table.names[i] for i in channels)
    seeds, seconds = (np.nan_to_num(known[name]) for name in ("seed", "seconds"))

    def record(rows: Array) -> Record:
        i, series = (
            rows[0],
            Series(times[rows], names, values[rows, len(keys) :], shared(tuple(labels and (labels[i] for i in rows)))),
        )
        return Record(int(index[i]), 0, int(seeds[i]), "ok", "import", seconds[i], "", tuple(theta[i].tolist()), series)

    return [record(rows) for rows in np.split(order, np.flatnonzero(~same) + 1)]


def _style(table: Table, given: TextFormat, observed: TextFormat) -> TextFormat:
    """The observation's marks for decimals and gaps apply too."""
    decimal = given.decimal or (observed.decimal if table.delimiter not in (",", SHEET) else None)
    return given.model_copy(update={"decimal": decimal, "missing": [*markers(given), *markers(observed)]})


def _time_columns(search: Search, free: list[str], observation: Observation) -> list[int]:
    if (found := time_column(free, "time", observation.time_name)) is None:
        return search.found()
    return search.completed(step_instead(free, found, search.splits([], found)))


def _fixed_columns(table: Table, free: list[str], fixed: Mapping[str, Value], style: TextFormat) -> Iterator[int]:
    """Those that repeat a fixed value. With another value, the run is one of another simulator."""
    for name, value in fixed.items():
        for column in matching(name, free):
            if isinstance(value, bool | str):
                spellings = {plain(str(value)), *([str(int(value))] if isinstance(value, bool) else [])}
                # BehaviorSpace keeps the quotes around a string.
                same = np.array(
                    [plain(cell.strip('"')) in spellings or plain(cell) in spellings for cell in table.columns[column]]
                )
            else:
                same = np.isclose(numbers(table, [column], style)[:, 0], value, rtol=ROUNDING, atol=0)
            same |= np.isin(table.columns[column], ["", "NA"])  # Not every mark of a gap: "none" may be a value.
            _require(table, column, same, f"the study fixes {name} at {value!r}, so this run is not one of its runs")
            yield column


def _rows(order: Array, fine: Array) -> Array:
    """A verdict on each row after the first in sorted order, put back in the file's order."""
    return np.r_[True, fine][np.argsort(order)]


def _require(table: Table, column: int, fine: Array, problem: str) -> None:
    if not fine.all():
        raise InputError(f"{table.place(int(fine.argmin()), column)}: {problem}.")
