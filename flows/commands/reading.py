"""What `sre check` says of the observation, as it was read."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from sre_core.series.horizon import date_of
from sre_core.series.inputs import Inputs
from sre_core.series.observation import Observation
from sre_core.series.spacing import absent_times
from sre_core.series.tables.table import listed
from sre_flows.commands.display import line, table

_EACH_END = 3
_CHANNELS_SHOWN, _GROUPS_SHOWN = 6, 12


def show_observation(observation: Observation, is_grouped: bool = False) -> None:
    line(f"Observed: {observation.source}", "bold")
    first, last = (observation.when(time) for time in observation.times[[0, -1]])
    line(
        f"{len(observation.groups)} series at {len(observation.times)} times, "
        f"from {first} to {last} ({observation.axis()})"
    )
    line(_time_source(observation))
    if is_grouped:
        _show_groups(observation)
        observation = replace(next(iter(observation.members.values())), notes=observation.notes)
    elif len(observation.groups) > 1:
        line(f"The series are replicates that share one θ: {listed(observation.groups)}. The first is shown.")
    absent = absent_times(observation)
    _show_rows(observation)
    _show_channels(observation, absent)
    if absent:
        some = _counted(absent, "time is", "times are")
        line(f"{some} absent between the first and the last. An absent time is a gap, not a zero.")
    if observation.censoring:
        count = int(np.less(*observation.censoring.intervals(observation.values)).sum())
        some = _counted(count, "value is a bound", "values are bounds")
        line(f'{some}, such as "<5". Simulated values are censored in the same way.')
    if observation.dropped:
        line(
            f"{_counted(observation.dropped, 'value was', 'values were')} dropped, as `missing` asks. "
            'A bound such as "<5" is used if you leave it off that list.'
        )
    for note in observation.notes:
        line(note)


def _show_groups(observation: Observation) -> None:
    rows = [
        [name, int(np.isfinite(one.measurements).sum()), *map(one.when, one.times[[0, -1]]), ", ".join(one.channels)]
        for name, one in observation.members.items()
    ]
    table(["group", "values", "from", "to", "channels"], _ends(rows))
    if repeats := sum(int(np.isfinite(one.measurements[1:]).sum()) for one in observation.members.values()):
        line(f"{_counted(repeats, 'value repeats', 'values repeat')} a measurement at the same time.")
    line("The first group is shown.")


def show_inputs(inputs: Inputs, observation: Observation) -> None:
    def cell(value: Any) -> str:
        if np.ndim(value):
            return f"{len(value)} values" + (
                f", {value.min():.6g} to {value.max():.6g}" if value.dtype.kind != "U" else ""
            )
        return str(value)

    line(f"Inputs: {inputs.source}", "bold")
    names, given = inputs.names[:_CHANNELS_SHOWN], ((group, inputs.groups[group]) for group in observation.members)
    rows = [
        [
            group,
            *["{:g} to {:g}".format(*one.times[[0, -1]])] * bool(inputs.varying),
            *(cell(one.values[n]) for n in names),
        ]
        for group, one in given
    ]
    table(["group", *["times"] * bool(inputs.varying), *names], _ends(rows))


def _ends(rows: list[list[Any]]) -> list[list[Any]]:
    return rows if len(rows) <= _GROUPS_SHOWN else [*rows[: _GROUPS_SHOWN - _EACH_END], ["…"], *rows[-_EACH_END:]]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def _time_source(observation: Observation) -> str:
    if not observation.time_name:
        return "There is no time column, so the rows are matched with the simulator's, in order."
    weeks = f", as {observation.clock.weeks.upper()} weeks" if observation.clock.weeks else ""
    periods = " Each period is dated by its first day." * observation.periods
    return f"The times come from {observation.time_name}{weeks}.{periods}"


def _show_rows(observation: Observation) -> None:
    count, channels = len(observation.times), observation.channels[:_CHANNELS_SHOWN]
    dated = isinstance(observation.clock.origin, datetime)
    rows: list[list[str]] = []
    for step in sorted({*range(count)[:_EACH_END], *range(count)[-_EACH_END:]}):
        if step == count - _EACH_END and count > 2 * _EACH_END:
            rows.append(["…"])
        time = observation.times[step]
        date = [str(date_of(time, observation.clock))] if dated else []
        values = [_cell(observation, step, c, observation.values[0, step, c]) for c in range(len(channels))]
        rows.append([*date, observation.when(time), *values])
    table([*["date"] * dated, "time", *channels], rows)


def _show_channels(observation: Observation, absent: int) -> None:
    rows = []
    for c, name in enumerate(observation.channels):
        values = observation.values[:, :, c]
        steps, seen = np.isfinite(values).nonzero()[1], values[np.isfinite(values)]
        first, last, least, most = (
            _cell(observation, steps[i], c, seen[i]) for i in (0, -1, seen.argmin(), seen.argmax())
        )
        bounded = observation.censoring and (observation.censoring.stand_in[:, None, :, c] == values).any()
        gaps = values.size - len(seen) + absent * len(values)
        rows.append([name, len(seen), gaps, first, last, least, f"{'≈' if bounded else ''}{seen.mean():.8g}", most])
    table(["channel", "values", "gaps", "first", "last", "min", "mean", "max"], rows)


def _cell(observation: Observation, step: int, channel: int, value: float) -> str:
    bound = observation.censoring and observation.censoring.label(step, channel, value)
    return bound or ("" if np.isnan(value) else f"{value:.8g}")
