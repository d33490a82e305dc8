"""Long and wide tables, and tables of many things, brought to one shape: a column for each channel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from sre_core import limits
from sre_core.errors import InputError
from sre_core.series.settings import ObservedSection
from sre_core.series.shaping import columns as kinds
from sre_core.series.shaping.filters import distinct, kept, rows_with
from sre_core.series.tables.numbers import is_number
from sre_core.series.tables.spelling import YEAR, is_dated, is_time_name, time_label, times_across
from sre_core.series.tables.table import Table, listed, matching, plain, quoted
from sre_core.series.timing.parts import mostly, part_of, parts_across
from sre_core.series.timing.time_columns import Search, are_dates

_QUANTITIES = ("indicator", "measure", "metric", "quantity")
_VARIABLES = ("variable", *_QUANTITIES, "indicator_name", "series_name", "name")
_VALUES = ("value", "obs_value", "metric_value")


@dataclass(frozen=True)
class Arranged:
    """A table and the roles of its columns. Rows may share a time, if they fill different channels."""

    table: Table
    time: list[int]
    group: int | None
    channels: dict[str, int]
    """By the simulator's names."""
    notes: tuple[str, ...] = ()
    """What was decided without a key that says so."""


def arrange(table: Table, section: ObservedSection) -> Arranged:
    table = kept(table, section.where or {})
    if by_year := _by_year(table, section):
        return by_year
    across = _across(table, section)
    return _wide(table, across, section) if across else _down(table, section)


def _by_year(table: Table, section: ObservedSection) -> Arranged | None:
    """A row for each year and a column for each month, quarter or week, unless the study gives them other roles."""
    found, wanted = parts_across(table.names), section.channel_names
    if not found or section.time is not None or any(matching(name, table.names) for name in wanted.values()):
        return None
    (part, across), value = found, section.value or "value"
    others = [i for i in range(len(table.names)) if i not in across]
    if not (years := [i for i in others if part_of(table, i) == "year"]):
        return None
    labels = [i for i in others if kinds.is_text(table, i) or matching(table.names[i], [section.group or ""])]
    table = _melted(table.select([years[0], *labels, *across]), 1 + len(labels), part, value)
    table = table.take([row for row, cell in enumerate(table.columns[-1]) if cell] or [0])  # Most years lack week 53.
    keys: dict[str, object] = {"time": [table.names[0], part], "value": value}
    if len(wanted) == 1 and not labels:  # With no label to pick rows by, the name is the simulator's.
        keys["channels"] = dict.fromkeys(wanted, value)
    return _down(table, section.model_copy(update=keys))


def _across(table: Table, section: ObservedSection) -> list[int]:
    """The columns that are times. A table with a time column has none: its 2019 and 2020 are channels."""
    across = times_across(table.names)
    headers = [table.names[i] for i in across]
    if not across or any(matching(name, headers) for name in section.channel_names.values()):
        return []
    named = [found[0] for name in section.time_names or () if (found := matching(name, table.names))]
    times = named or [i for i in range(across[0]) if is_time_name(table.names[i])]
    if are_dates(table.columns[0]) or any(mostly(_could_be_time, table.columns[i]) for i in times):
        return []
    for name in set(table.names[across[0] :]) - set(headers):
        if name[:1].isdigit() and not YEAR.fullmatch(name):
            raise InputError(f"{table.source}: the heading {quoted(name)} is no time like those beside it. Correct it.")
    return across


def _could_be_time(cell: str) -> bool:
    return is_number(cell) or is_dated(cell)


def _down(table: Table, section: ObservedSection) -> Arranged:
    """A table whose times run down it."""
    wanted, notes = section.channel_names, []
    group = table.find(section.group, "Correct `group`.") if section.group else None
    value = table.find(section.value, "Correct `value`.") if section.value else None
    variable = _variable(table, section, group)
    if variable is None and group is not None:
        _require_replicates(table, group, wanted)
    columns = {}
    if variable is not None:
        table, wanted = _rows_of(table, variable, wanted)
    elif wanted or value is None:
        columns = {name: table.find(column, "Correct `channels`.") for name, column in wanted.items()}
    else:
        columns = {table.names[value]: value}

    free = [i for i in range(len(table.names)) if i not in (group, variable, value, *columns.values())]
    keys = [table.columns[i] for i in (group, variable) if i is not None]
    search = Search(table, free, list(zip(*keys, strict=True)) or [()] * len(table.lines), section.wants_dates)
    time = search.found() if section.time_names is None else search.named(section.time_names)
    if variable is None and not columns:
        rest = [
            i for i in free if i not in time and not any(matching(n, [table.names[i]]) for n in section.where or ())
        ]
        columns = kinds.channels(table, rest, time)
        if unused := kinds.unused(table, [i for i in rest if i not in columns.values()]):
            notes.append(f"Not read as channels: {listed(unused)}.")
    if not time and section.time is None:
        kinds.refuse_passed_over(table, [i for i in free if i not in columns.values()])
    if variable is None:
        return Arranged(table, time, group, columns, tuple(notes))
    value = _value(table, [i for i in free if i not in time], time) if value is None else value
    table, columns = _spread(table, variable, value, wanted)
    if not time:
        raise InputError(f"{table.source} is a long table, which needs a time column. Name it as `time`.")
    return Arranged(table, time, group, columns, tuple(notes))


def _wide(table: Table, across: list[int], section: ObservedSection) -> Arranged:
    """A table with a row for each channel or series, and a column for each time."""
    value, wanted = section.value or "value", section.channel_names
    is_time = set(across)
    others = [i for i in range(len(table.names)) if i not in is_time]
    # With the labels first, a label's position is the same before and after the times are turned into rows.
    table, width = table.select([*others, *across]), len(others)
    labels = table.select(range(width))
    group = labels.find(section.group, "Correct `group`.") if section.group else None
    one_channel = bool(section.value) or [plain(name) for name in wanted.values()] == ["value"]
    variable = _variable(labels, section, group) if section.variable or (wanted and not one_channel) else None
    if variable is None and wanted and not one_channel:
        variable = _naming(labels, None, section) or 0  # So that the names that it lacks are refused.
    elif variable is None and not one_channel:
        variable = _naming(labels, group, section)
    if variable is not None and width:
        table, wanted = _rows_of(table, variable, wanted)
    elif len(table.lines) > (1 if group is None else limits.GROUPS):
        raise InputError(
            f"{table.source} has its times across, and {len(table.lines):,} rows. List the rows to use as "
            f"`channels`, or keep one with `where`, by the columns {listed(labels.names)}."
        )
    table = _melted(table, width, (section.time_names or ["time"])[0], value)
    if variable is None or not width:
        return Arranged(table, [width], group, dict.fromkeys(list(wanted)[:1] or [value], width + 1))
    table, columns = _spread(table, variable, width + 1, wanted)
    return Arranged(table, [width], group, columns)


def _variable(table: Table, section: ObservedSection, group: int | None) -> int | None:
    """The column that names the channels: the one given, or the one that holds those that are listed."""
    if section.variable:
        return table.find(section.variable, "Correct `variable`.")
    wanted = list(section.channel_names.values())
    if not wanted:
        found = [i for name in _VARIABLES for i in matching(name, table.names) if i != group]
        has_value = section.value or any(matching(name, table.names) for name in _VALUES)
        return next(
            (i for i in found if has_value and len(distinct(table.columns[i])) > 1 and kinds.is_text(table, i)), None
        )
    if any(matching(name, table.names) for name in wanted):
        return None
    texts = (i for i in range(len(table.names)) if i != group and kinds.is_text(table, i))
    holding = {i: tuple(rows) for i in texts if (rows := rows_with(table.columns[i], wanted))}
    if len(set(holding.values())) > 1:
        raise InputError(
            f"{table.source}: the `channels` are named in each of the columns "
            f"{listed(table.names[i] for i in holding)}. Say which is meant, as `variable`."
        )
    return next(iter(holding), None)


def _naming(labels: Table, group: int | None, section: ObservedSection) -> int | None:
    """The column that gives each row of a wide table a name of its own, within its group."""
    groups = [""] * len(labels.lines) if group is None else labels.columns[group]
    if group is not None and len(set(groups)) == len(groups):
        return None
    chosen = [i for name in reversed(section.where or {}) for i in matching(name, labels.names)]
    for i in (*chosen, *range(len(labels.names))):
        cells = labels.columns[i]
        if all(cells) and kinds.is_text(labels, i) and len(set(zip(groups, cells, strict=True))) == len(cells):
            return i
    return None


def _require_replicates(table: Table, group: int, wanted: Mapping[str, str]) -> None:
    """The column's name shows that it holds quantities, and so does the one channel's own name among others."""
    labels = sorted(set(table.columns[group]))
    holds_channel = len(wanted) == 1 and matching(next(iter(wanted)), labels)
    if len(labels) > 1 and (holds_channel or plain(table.names[group]) in _QUANTITIES):
        raise InputError(
            f"{table.source}: `group` is for replicates of the same quantities, but {quoted(table.names[group])} "
            f"holds {listed(labels)}. Name it as `variable`, and the column of numbers as `value`, so that each is a "
            "channel. `channels` then picks among them."
        )


def _rows_of(table: Table, variable: int, wanted: dict[str, str]) -> tuple[Table, dict[str, str]]:
    """The rows of the channels that are wanted, which by default are all."""
    labels = distinct(table.columns[variable])
    holds = f"{table.subject(variable)} holds {listed(labels)}"
    if absent := [label for label in wanted.values() if not rows_with(labels, [label])]:
        raise InputError(f"{holds}, but not {quoted(absent[0])}. Correct `channels`, or set `variable`.")
    if not wanted and "" in labels:
        raise InputError(f"{holds}, and a blank names no channel. List the `channels` to use.")
    if len(wanted or labels) > limits.CHANNELS:
        raise InputError(f"{holds}: more than the limit of {limits.CHANNELS} channels. List the `channels` to use.")
    if wanted:
        return table.take(rows_with(table.columns[variable], list(wanted.values()))), wanted
    return table, {label: label for label in labels}


def _value(table: Table, free: list[int], time: list[int]) -> int:
    named = [i for name in _VALUES for i in matching(name, table.names) if i in free]
    found = named[:1] or [i for i in free if kinds.holds_values(table, i, time)]
    if len(found) != 1:
        raise InputError(
            f"{table.source} is a long table. Say which of its columns holds the numbers, as `value`: "
            f"{listed(table.names[i] for i in found or free)}."
        )
    return found[0]


def _melted(table: Table, width: int, time: str, value: str) -> Table:
    """A row for each cell to the right of the first `width` columns."""
    headings, rows = table.names[width:], range(len(table.lines))
    long = table.select(range(width)).take([row for row in rows for _ in headings])
    long = long.plus(time, [time_label(name) for name in headings] * len(rows))
    long = long.plus(value, [cells[row] for row in rows for cells in table.columns[width:]])
    return replace(long, headings=headings * len(rows))


def _spread(table: Table, variable: int, value: int, wanted: Mapping[str, str]) -> tuple[Table, dict[str, int]]:
    """With one more column for each channel, which is blank in the rows of the others."""
    columns, values = {}, table.columns[value]
    for name, label in wanted.items():
        cells = [""] * len(values)
        for row in rows_with(table.columns[variable], [label]):
            cells[row] = values[row]
        table, columns[name] = table.plus(table.names[value], cells), len(table.names)
    return table, columns
