"""All the cells that any group has, and a run's values at those that it reaches."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.grouped.data import Groups, Sheet
from sre_core.measurement.channels import Channel, PerChannel
from sre_core.measurement.dense import marking
from sre_core.measurement.function import Function
from sre_core.run.grouped.features import features, forcing, sizes
from sre_core.series.labelled import Misfit, Series
from sre_core.store.simulations import Record
from sre_core.study.study import Study

_NODES = 400
"""If a channel is read at more times than this, and than its longest series has, it is emulated at so many."""


@dataclass(frozen=True)
class Grid:
    study: Study
    cells: Array
    """(columns, 4), sorted: the channel, the time, and the start and the end of the period, which a point has too."""

    @classmethod
    def of(cls, study: Study) -> "Grid":
        every, parts = [_cells(one) for one in study.members.values()], []
        for c in range(len(study.observation.channels)):
            own = [cells[cells[:, 0] == c] for cells in every]
            found, most = np.unique(np.concatenate(own), axis=0), max(_NODES, 3 * max(map(len, own)) // 2)
            if len(found) > most and (found[:, 2] == found[:, 3]).all():
                # Half of them where the data are, and half evenly, so that no stretch is long.
                even = np.searchsorted(found[:-1, 1], np.linspace(found[0, 1], found[-1, 1], most // 2))
                found = found[np.union1d(even, np.linspace(0, len(found) - 1, most // 2).astype(int))]
            parts.append(found)
        return cls(study, np.concatenate(parts))

    @cached_property
    def groups(self) -> Groups:
        study, times = self.study, np.unique(self.cells[:, 1])
        prior, count = study.hierarchy.member, len(study.members)
        given = [study.inputs.groups[name] for name in study.members] if study.inputs else None
        return Groups(
            prior,
            np.array([prior.names.index(name) for name in study.simulated.names]),
            study.measurement.noise,
            self.cells[:, 1],
            self.cells[:, 0].astype(int),
            list(study.members),
            [self._sheet(one) for one in study.members.values()],
            features(given) if given else np.empty((count, 0)),
            forcing(given, times) if given and study.inputs and study.inputs.varying else np.empty((count, 1, 0)),
            sizes(given) if given else np.empty((count, 0)),
            bool(set(study.prior.each) & set(study.simulated.names)),
        )

    def span(self, record: Record, ends: Mapping[str, float]) -> tuple[float, float]:
        """The times that a run speaks for: its own, and its group's. `ends` are those of each group's longest run.

        A run that stopped by itself is held only so far, since its group's simulator may never go further.
        """
        assert record.series
        own = self._spans[self.study.member(record.group)]
        is_held = self.study.inference.ended_early in ("hold", "zero")
        first, last = clock_of(record.series, self.study)[[0, -1]]
        return min(first, own[0]), max(ends[record.group] if is_held else last, own[1])

    def latent(self, series: Series, span: tuple[float, float]) -> Any:
        """As a `Measurement` has it, for the grid; NaN beyond the span."""
        if not isinstance(self.study.measurement, PerChannel):
            return _Spanned(series, span)
        found = np.full(len(self.cells), np.nan)
        policy = "zero" if self.study.inference.ended_early == "zero" else "hold"
        for columns, channel in self._channels(span, clock_of(series, self.study)[0]):
            with suppress(Misfit):
                found[columns] = channel.read(series, policy)
        return found

    def draw(self, latents: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
        """Data (runs, columns)."""
        found, measurement = np.full((len(latents), len(self.cells)), np.nan), self.study.measurement
        for c, noise in enumerate(measurement.noise):
            found[:, self.cells[:, 0] == c] = noise.draw(latents[:, self.cells[:, 0] == c], values, rng)
        for i, one in enumerate(latents) if isinstance(measurement, Function) else ():
            if one is not None:
                times, rows = np.unique(self.cells[(columns := self._within(one.span)), 1], return_inverse=True)
                own = {name: v[i : i + 1] if isinstance(v, np.ndarray) else v for name, v in values.items()}
                function = replace(measurement, observation=marking(self.study.observation, times), ended_early="hold")  # type: ignore[type-var]
                data = function.draw(np.array([one.series]), own, rng)[0]
                found[i, columns] = data[rows, self.cells[columns, 0].astype(int)]
        return found

    def _within(self, span: tuple[float, float]) -> Array:
        slack = 1e-9 * max(map(abs, span))
        return np.flatnonzero((self.cells[:, 2] >= span[0] - slack) & (self.cells[:, 3] <= span[1] + slack))

    def _channels(self, span: tuple[float, float], start: float) -> list[tuple[Array, Channel]]:
        """Each one's columns within the span, and itself at those, for output that begins at `start`."""
        assert isinstance(self.study.measurement, PerChannel)
        within, found = self._within(span), []
        for c, channel in enumerate(self.study.measurement.channels):
            if len(columns := within[self.cells[within, 0] == c]):
                _, times, starts, stops = self.cells[columns].T
                periods = channel.periods and replace(channel.periods, start=starts, stop=stops)
                observed = marking(channel.observed, times if periods else times.clip(start))
                found.append((columns, replace(channel, observed=observed, periods=periods)))
        return found

    @cached_property
    def _spans(self) -> dict[Study, tuple[float, float]]:
        """Of the columns that each member needs."""
        pairs = zip(self.study.members.values(), self.groups.sheets, strict=True)
        needed = ((one, self.cells[np.union1d(np.floor(s.cells), np.ceil(s.cells)).astype(int)]) for one, s in pairs)
        return {one: (cells[:, 2].min(), cells[:, 3].max()) for one, cells in needed}

    @cached_property
    def _places(self) -> dict[tuple[float, ...], int]:
        return {tuple(cell): i for i, cell in enumerate(self.cells.tolist())}

    def _sheet(self, member: Study) -> Sheet:
        observation, names = member.observation, self.study.observation.channels
        channels, cells = np.array([names.index(name) for name in observation.channels]), _cells(member)
        places = np.empty(observation.layout.mask.shape)
        for k, c in enumerate(channels):
            columns = np.flatnonzero(self.cells[:, 0] == c)
            places[:, k] = np.interp(observation.times, self.cells[columns, 1], columns)
            seen = observation.layout.mask[:, k]
            pairs = zip(cells[cells[:, 0] == c].tolist(), places[seen, k], strict=True)
            places[seen, k] = [self._places.get(tuple(cell), between) for cell, between in pairs]
        return Sheet.of(observation, places, channels)


@dataclass(frozen=True)
class _Spanned:
    series: Series
    span: tuple[float, float]


def clock_of(series: Series, study: Study) -> Array:
    """An observation without a time column is matched row by row."""
    return series.times if study.observation.time_name else np.arange(float(len(series.times)))


def ends_of(records: Sequence[Record], study: Study) -> dict[str, float]:
    """Of each group's longest run."""
    ends = sorted((clock_of(record.series, study)[-1], record.group) for record in records if record.series)
    return {group: float(end) for end, group in ends}


def _cells(member: Study) -> Array:
    assert member.whole
    observation, measurement, found = member.observation, member.measurement, []
    for k, name in enumerate(observation.channels):
        times = observation.times[observation.layout.mask[:, k]]
        periods = measurement.channels[k].periods if isinstance(measurement, PerChannel) else None
        ends = (periods.start, periods.stop) if periods else (times, times)
        found.append(
            np.column_stack([np.full(len(times), member.whole.observation.channels.index(name)), times, *ends])
        )
    return np.concatenate(found)
