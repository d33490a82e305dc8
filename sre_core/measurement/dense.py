"""A measurement taken at every time that the simulator gives, and not only where there are data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.measurement.channels import Channel, PerChannel
from sre_core.measurement.function import Function
from sre_core.measurement.model import Measurement
from sre_core.measurement.periods import Periods
from sre_core.series.labelled import Misfit, Series
from sre_core.series.observation import Observation

_TIMES, _BETWEEN_EVENTS = 1000, 100
"""The most that are added to the observed times; and how many, if each run has times of its own."""
_WHOLE = 0.2
"""A gap is filled with periods if it is within this share of one period of holding a whole number of them."""


@dataclass(frozen=True)
class Dense:
    """The two halves of a `Measurement`, but data are (n, values): each channel's times, one channel after another."""

    times: list[Array]
    latent: Callable[[Series], Any]
    draw: Callable[[Array, Mapping[str, Any], np.random.Generator], Array]

    @classmethod
    def of(
        cls, measurement: Measurement, outputs: Sequence[Series], params: dict[str, Any], ended_early: str | None
    ) -> "Dense":
        """A few `outputs` show what the simulator's times are. A user's function is tried on them with `params`."""
        if isinstance(measurement, Function):
            return _of_function(measurement, outputs, params)
        assert isinstance(measurement, PerChannel)
        grid = _grid([output.times for output in outputs], measurement.observation)
        channels = [_without_gaps(channel, grid) for channel in measurement.channels]
        times = [channel.observed.times for channel in channels]

        def draw(latents: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
            parts = zip(measurement.noise, by_channel(latents, times), strict=True)
            return np.hstack([noise.draw(noise.within_range(x, values), values, rng) for noise, x in parts])

        return cls(times, partial(_read, channels, ended_early), draw)


def by_channel(values: Array, times: Sequence[Array]) -> list[Array]:
    return np.split(values, np.cumsum([len(own) for own in times])[:-1], axis=-1)


def _read(channels: Sequence[Channel], ended_early: str | None, series: Series) -> Array:
    try:
        return np.concatenate([channel.read(series, ended_early) for channel in channels])
    except Misfit:
        return np.full(sum(len(channel.seen) for channel in channels), np.nan)


def _of_function(function: Function, outputs: Sequence[Series], params: dict[str, Any]) -> Dense:
    observation, clocks = function.observation, []
    for output in outputs:
        try:
            table = function.measure(output.to_frame(), params, np.random.default_rng(0))
        except Misfit:
            continue
        clocks.append(np.sort(function.times_of(table, output)))
    grid = _grid(clocks or [observation.times], observation)
    dense = replace(function, observation=marking(observation, grid))

    def draw(latents: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
        return dense.draw(latents, values, rng).mT.reshape(len(latents), -1)

    return Dense([grid] * len(observation.channels), lambda series: series, draw)


def _grid(clocks: Sequence[Array], observation: Observation) -> Array:
    """The runs' times within the span of the data, with the observed ones."""
    observed, own = observation.times, max(clocks, key=len)
    if not observation.time_name:
        return np.arange(observed[0], observed[-1] + 1)
    if not all(np.array_equal(times, own[: len(times)]) for times in clocks):
        own = np.linspace(observed[0], observed[-1], _BETWEEN_EVENTS)
    slack = observation.slack
    # A file's rounding may have put an observed time a little beyond the simulator's last.
    nearest = own[np.searchsorted(own, observed - slack).clip(max=len(own) - 1)]
    observed = np.where(np.abs(nearest - observed) <= slack, nearest, observed)
    own = own[(own >= observed[0]) & (own <= observed[-1])]
    return np.union1d(own[:: 1 + len(own) // _TIMES], observed)


def _without_gaps(channel: Channel, grid: Array) -> Channel:
    if channel.periods is None:
        return replace(channel, observed=marking(channel.observed, grid))
    periods = _filled(channel.periods)
    times = periods.stop if periods.ends else periods.start
    return replace(channel, observed=marking(channel.observed, times), periods=periods)


def _filled(periods: Periods) -> Periods:
    """With periods of the usual length wherever whole ones are missing."""
    length, starts, stops = np.median(periods.stop - periods.start), [periods.start], [periods.stop]
    counts = (periods.start[1:] - periods.stop[:-1]) / length
    for i in np.flatnonzero((counts > 0.5) & (np.abs(counts - counts.round()) < _WHOLE) & (counts.sum() < _TIMES)):
        edges = np.linspace(periods.stop[i], periods.start[i + 1], round(counts[i]) + 1)
        starts.append(edges[:-1])
        stops.append(edges[1:])
    return replace(periods, start=np.sort(np.concatenate(starts)), stop=np.sort(np.concatenate(stops)))


def marking(observation: Observation, times: Array) -> Observation:
    """Its values only mark the cells."""
    return replace(
        observation,
        times=times,
        values=np.ones((1, len(times), len(observation.channels))),
        censoring=None,
        repeats=None,
        ragged=(),
    )
