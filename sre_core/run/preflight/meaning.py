"""Data and output whose times could be matched in more than one way. A guess would be a confident wrong answer."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from sre_core.errors import InputError
from sre_core.measurement.channels import Channel, PerChannel
from sre_core.series.labelled import Series
from sre_core.series.spacing import regular_step
from sre_core.series.timing.dates import Clock
from sre_core.store.simulations import Record
from sre_core.store.summary import Summary
from sre_core.study.study import Study

_FINER = 1.5
"""One series is finer than another if so many of its steps fit into one of the other's."""


def require_of_runs(study: Study, records: Sequence[Record]) -> None:
    """Given runs that succeeded. The longest shows most."""
    for one, outputs in outputs_by_member(study, records):
        require_clear(one, max(outputs, key=lambda series: len(series.times)))


def outputs_by_member(study: Study, records: Sequence[Record]) -> list[tuple[Study, list[Series]]]:
    """Each series that has runs, with their output."""
    found = defaultdict[str, list[Series]](list)
    for record in records:
        if record.series and study.knows(record.group):
            found[record.group].append(record.series)
    return [(study.member(group), outputs) for group, outputs in found.items()]


def require_same_start(study: Study, previous: Summary | None) -> None:
    """For a simulator that counts its own time, from the data's first date. `previous` is the last result's summary.

    If rows have come or gone in front, every date would move against the runs. Another year's data are no such case.
    """
    clock, times = study.observation.clock, study.observation.times
    before = previous and (previous.observation.kept or previous.observation).origin
    if not (previous and isinstance(before, str) and isinstance(clock.origin, datetime)) or study.spec.observed.origin:
        return
    if "origin" in (section := previous.study.settings["observed"]):  # Deleting the key says what is meant.
        return
    old = Clock(start := datetime.fromisoformat(before), section["unit"])
    if (
        start != clock.origin
        and start <= clock.date(times[-1])
        and clock.origin <= old.date(previous.observation.last_time)
    ):
        was, now = (moment.isoformat().removesuffix("T00:00:00") for moment in (start, clock.origin))
        raise InputError(
            f"{study.source}: the data began on {was}, which was the simulator's time 0, and now begin on {now}. Under "
            f"[observed], set origin = {was} to keep that; or origin = {now} to start it with the data."
        )


def require_clear(study: Study, series: Series) -> None:
    if not isinstance(measurement := study.measurement, PerChannel):  # A function forms the data itself.
        return
    if not study.observation.time_name:
        doubts = [_about_rows(study, series)]
    elif step := regular_step(series.times):
        doubts = [
            _about_unit(study, series, step),
            *(_about_totals(study, series, c, step) for c in measurement.channels),
        ]
    else:
        doubts = []
    if doubt := next(filter(None, doubts), None):
        raise InputError(f"{study.source}: {doubt} Any runs so far are kept.")


def _about_rows(study: Study, series: Series) -> str:
    """In doubt if the output is long enough for the data to be every second step of it, or rarer."""
    rows, steps = len(study.observation.times), len(series.times)
    if study.spec.observed.time is not None or steps < 2 * rows - 1:
        return ""
    if study.horizon and steps == len(study.horizon.times):
        return ""
    return (
        f"{study.observation.source} has {rows} rows and no time column, but the simulator gives {steps} steps. If the "
        f"rows are its first {rows}, set time = [] under [observed]. If they lie further apart, as weeks do among "
        "days, add a time column."
    )


def _about_unit(study: Study, series: Series, step: float) -> str:
    """In doubt if the output has a step for each datum, but by default only its first few would be used."""
    observation, own = study.observation, regular_step(study.observation.times)
    if series.labels or not observation.converted or "unit" in study.spec.observed.model_fields_set or not own:
        return ""
    if step < _FINER * own or len(series.times) < np.ptp(observation.times) / own:
        return ""
    return (
        f"the data lie {own:.3g} days apart, and the simulator's times {step:g} apart, in a unit that it does not "
        'name. Give that under [observed], such as unit = "hour", or unit = "day".'
    )


def _about_totals(study: Study, series: Series, channel: Channel, step: float) -> str:
    """In doubt if the data keep to a longer step than the output. Irregular samples can only be readings."""
    own = regular_step(channel.observed.times[channel.seen])
    if channel.section.over or not own or own < _FINER * step:
        return ""
    counts_days = study.observation.converted and not series.labels and study.spec.observed.unit == "day"
    return (
        f"{channel.name} has one value for every {own / step:.3g} of the simulator's steps, so each may be a total or "
        f'a reading. Under {channel.place}, set over = "sum" for totals (or "mean", or "change" if the simulator keeps '
        'a running total), or over = "point" for readings at those times.'
        + ' If a step is not a day, set `unit` under [observed] instead, such as "week".'
        * counts_days
    )
