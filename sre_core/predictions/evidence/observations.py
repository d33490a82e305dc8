"""The observation that a comparison rests on: keeping it in a summary, and telling whether two are the same."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.series.horizon import date_of
from sre_core.series.layout import Layout
from sre_core.series.observation import Observation
from sre_core.series.tables.table import plain
from sre_core.series.timing.dates import Clock
from sre_core.store.summary import KeptValues


class Different(Exception):
    """Two observations are not the same data. The message says how, the first one's side first."""


def kept(observation: Observation) -> KeptValues | None:
    if len(observation.values) > 1:
        return None
    values, clock = observation.values[0], observation.clock
    return KeptValues(
        values=np.where(np.isnan(values), np.array(None), values).tolist(),
        time_name=observation.time_name,
        origin=clock.origin.isoformat() if isinstance(clock.origin, datetime) else clock.origin,
        unit=clock.unit,
        weeks=clock.weeks,
        local=clock.local,
        periods=observation.periods,
    )


def clock_of(stored: KeptValues) -> Clock:
    origin = datetime.fromisoformat(stored.origin) if isinstance(stored.origin, str) else stored.origin
    return Clock(origin, stored.unit, stored.weeks, stored.local)


def restored(stored: KeptValues, channels: Sequence[str], layout: Layout, source: str) -> Observation:
    """The inverse of `kept`."""
    values = np.array([stored.values], dtype=float)
    parts = layout.times, tuple(channels), values, stored.time_name, clock_of(stored), ("",), layout.censoring
    return Observation(source, *parts, periods=stored.periods)


def renamed(observation: Observation, channels: Sequence[str], layout: Layout) -> Observation:
    """As another study has it, whose channels differ only in their order and spelling."""
    order = [[plain(name) for name in observation.channels].index(plain(name)) for name in channels]
    values = observation.values[:, :, order]
    return replace(observation, channels=tuple(channels), values=values, censoring=layout.censoring)


def channel_order(first: Observation, other: Observation) -> list[int]:
    """Where each of the first one's channels is in the other, if the two are the same data.

    Two simulators may have their own names for a channel, and their own origin and unit of time.
    """
    if len(first.channels) != len(other.channels):
        raise Different(f"the channels are {list(first.channels)} against {list(other.channels)}")
    if len(first.times) != len(other.times):
        raise Different(f"there are {len(first.times)} times against {len(other.times)}")
    ours, theirs = _stamps(first), _stamps(other)
    if isinstance(ours[0], str) != isinstance(theirs[0], str):  # Only one has dates, so the clocks must agree.
        ours, theirs = _numbers(first.times), _numbers(other.times)
    if pairs := [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]:
        raise Different(f"the time {pairs[0][0]} stands against {pairs[0][1]}")
    order = _paired(first, other)
    a, b = first.values[0], other.values[0][:, order]
    if len(cells := np.argwhere(~np.isclose(a, b, rtol=1e-12, atol=0, equal_nan=True))):
        step, c = cells[0]
        x, y = ("blank" if np.isnan(value) else f"{value:.12g}" for value in (a[step, c], b[step, c]))
        more = f", and {len(cells) - 1} more values differ" * (len(cells) > 1)
        raise Different(f"at time {ours[step]}, {first.channels[c]} is {x} against {y}{more}")
    if (first.censoring and first.censoring.key()) != (other.censoring and other.censoring.key()):
        raise Different('the bounds, such as "<5", are not the same')
    return order


def _stamps(observation: Observation) -> list[Any]:
    """The times as the file had them."""
    clock = observation.clock
    if isinstance(clock.origin, datetime):
        return [date_of(time, clock) for time in observation.times]
    return _numbers(observation.times + (clock.origin or 0))


def _numbers(times: Array) -> list[float]:
    """Without the rounding that moving an origin leaves."""
    return [int(time) if time.is_integer() else time for time in np.round(times, 9).tolist()]


def _paired(first: Observation, other: Observation) -> list[int]:
    """By name, and the rest by their values, or else in order."""
    names, order = [plain(name) for name in other.channels], {}
    for c, name in enumerate(first.channels):
        if plain(name) in names:
            order[c] = names.index(plain(name))
    for c in range(len(names)):
        if c not in order:
            free = [k for k in range(len(names)) if k not in order.values()]
            same = (k for k in free if np.array_equal(first.values[..., c], other.values[..., k], equal_nan=True))
            order[c] = next(same, free[0])
    return [order[c] for c in range(len(names))]
