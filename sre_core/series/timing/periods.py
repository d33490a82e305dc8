"""Labels of weeks, months, quarters and half-years, as the first day of each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from typing import get_args

import numpy as np
from epiweeks import Week

from sre_core.errors import InputError
from sre_core.series.settings import Weeks
from sre_core.series.tables.spelling import Period, part_named, period, words
from sre_core.series.tables.table import Table, quoted
from sre_core.series.timing.dates import Clock, Dates, naive
from sre_core.series.timing.parts import JOINED

_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6}


def read_periods(table: Table, clock: Clock, weeks: Weeks | None) -> tuple[Dates, Clock]:
    """Each row's first day, and the clock with the numbering of weeks that gave it. The first cell is a period."""
    cells = table.columns[0]
    labels = {cell: label for cell in dict.fromkeys(cells) if (label := period(cell))}
    marked, notes = labels[cells[0]].kind, []
    if strays := [cell for cell in set(cells) if cell not in labels or labels[cell].kind != marked]:
        remedy = "Correct it, or keep the rows of one kind with `where`."
        raise table.fault(strays, f"is not a period like {quoted(cells[0])} above it. {remedy}")
    if (kind := marked or _kind(table, list(labels.values()), clock.unit, weeks)) is None:
        kind, notes = "month", [f'{cells[0]!r} was read as a month. If it is a week, set weeks = "iso" or "mmwr".']
    if kind == "week":
        starts, clock = _weeks(table, labels, clock, weeks or clock.weeks)
    elif strays := [cell for cell, label in labels.items() if not 1 <= label.number <= 12 // _MONTHS_IN[kind]]:
        raise table.fault(strays, f"is no {kind} of a year. Correct it, or delete it.")
    else:
        starts = {cell: datetime(one.year, 1 + (one.number - 1) * _MONTHS_IN[kind], 1) for cell, one in labels.items()}
    return Dates([starts[cell] for cell in cells], True, tuple(notes), kind == "week"), clock


def are_seasons(labels: Sequence[Period]) -> bool:
    """Such as 2019-20 and 2020-21, which are not week 20 and week 21."""
    return all(label.kind is None and label.number == (label.year + 1) % 100 for label in labels)


def _kind(table: Table, labels: list[Period], unit: str, weeks: Weeks | None) -> str | None:
    """Whether 2021-03 is a week or a month; None if it is a month only by convention."""
    cell, name = table.columns[0][0], table.names[0]
    if len(labels) > 1 and are_seasons(labels):
        raise table.fault([cell], "looks like two years. Write the first of them alone.")
    named = {part_named(word.removeprefix("year")) for word in words(name)}
    if any(label.number > 12 for label in labels) or weeks or ("week" in named and "month" not in named):
        return "week"
    year_turns = any((a.number, b.number, b.year - a.year) == (12, 1, 1) for a, b in pairwise(sorted(labels)))
    if year_turns or "month" in named or unit in ("month", "year"):
        return "month"
    # In a column whose name and unit do not suggest weeks, 2021-03 is the month that ISO 8601 says it is.
    if unit != "week" and not (cell.isdigit() or table.headings or JOINED in name):
        return None
    form = "%Y %m" if JOINED in name else re.sub(r"\d+", "%m", re.sub(r"\d{4}", "%Y", cell, count=1))
    remedy = f'For weeks, set weeks = "iso" or "mmwr"; for months, date_format = "{form}".'
    raise table.fault([cell], f"could be a week or a month. {remedy}")


def _weeks(
    table: Table, labels: dict[str, Period], clock: Clock, given: Weeks | None
) -> tuple[dict[str, datetime], Clock]:
    """Under the numbering that is given, or else under any in which all the weeks exist, if those agree."""
    cells, name = table.columns[0], words(table.names[0])
    systems: Sequence[Weeks] = [given] if given else [one for one in get_args(Weeks) if one in name] or get_args(Weeks)
    readings = {system: {cell: _week_start(label, system) for cell, label in labels.items()} for system in systems}
    valid = {system: [day for day in days.values() if day] for system, days in readings.items() if all(days.values())}
    if not valid:
        absent = max((next(cell for cell in labels if not days[cell]) for days in readings.values()), key=cells.index)
        raise InputError(
            f"{table.place(cells.index(absent), 0)}: {labels[absent].year} has no week {labels[absent].number} "
            f"among the {' or '.join(map(str.upper, systems))} weeks. Correct it or `weeks`, or delete it."
        )
    times = [clock.started(days).read(days) for days in valid.values()]
    # 2020-W51 is how ISO 8601 writes its own weeks.
    if not np.array_equal(times[0], times[-1]) and "W" not in cells[0][4:6]:
        raise InputError(
            f"{table.place(0, 0)}: these weeks fall on other times as ISO weeks, which start on a Monday, than "
            'as the MMWR weeks of the US CDC, which start on a Sunday. Set weeks = "iso" or weeks = "mmwr".'
        )
    system, days = next(iter(valid.items()))
    return dict(zip(labels, days, strict=True)), replace(clock, weeks=system)


def _week_start(label: Period, system: Weeks) -> datetime | None:
    try:
        return naive(Week(label.year, label.number, "iso" if system == "iso" else "cdc").startdate())
    except ValueError:
        return None
