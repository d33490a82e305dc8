"""Particle filters for `Dynamics` seen through a declared measurement, many side by side: one for each θ and series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sre_core.arrays import Array, effective_size, finite
from sre_core.emulator.dynamics import state
from sre_core.emulator.dynamics.law import Next
from sre_core.emulator.dynamics.model import Dynamics
from sre_core.series.layout import Layout
from sre_core.series.values.noise import FAMILIES, Family, Noise, log_chance

_TOGETHER = 12_000
"""Particles at a time, over all filters, so that the work stays in the processor's cache."""


class Reading(NamedTuple):
    """One observed channel: its cells are `weights` (cells, steps) times a channel of the output, and then noise.

    With no family, each cell is one step's very value.
    """

    source: int
    weights: Array
    family: Family | None
    y: Array
    low: Array
    high: Array
    """The data and the bounds on them, each (filters, cells)."""
    scale: Array
    k: Array
    """The noise's settings, each (filters, 1)."""

    @classmethod
    def of(
        cls,
        source: int,
        weights: Array,
        noise: Noise,
        values: Mapping[str, Any],
        series: Array,
        layout: Layout,
        channel: int,
    ) -> "Reading":
        """Of one channel of the series (filters, T, C), given a column or a fixed value for each parameter."""
        ends = layout.censoring.intervals(series) if layout.censoring else (series, series)
        y, low, high = (part[:, layout.mask[:, channel], channel] for part in (series, *ends))
        scale, k = (np.broadcast_to(setting, (len(y), 1)) for setting in noise.settings(values))
        return cls(source, weights, FAMILIES[noise.family] if noise.family else None, y, low, high, scale, k)

    def take(self, rows: slice) -> "Reading":
        return Reading(self.source, self.weights, self.family, *(part[rows] for part in self[3:]))

    def log_density(self, cell: int, x: Array) -> Array:
        assert self.family
        y, low, high = (part[:, [cell]] for part in (self.y, self.low, self.high))
        m = (self.scale * x).clip(self.family.lowest + 1e-30, self.family.highest - 1e-12)
        found = self.family.log_density(y, m, self.k)
        return (
            np.where(low < high, log_chance(self.family, low, high, m, self.k), found) if (low < high).any() else found
        )

    def near(self, cell: int) -> tuple[Array, Array]:
        """Where a datum puts x, and how surely. A count of 0 and a bound put it nowhere."""
        assert self.family
        y = self.y[:, [cell]]
        m, is_vague = self.family.value(y, self.k), (self.low < self.high)[:, [cell]] | (self.family.counts & (y < 2))
        return m / self.scale, np.where(is_vague, 1e100, np.sqrt(self.family.variance(m, self.k)) / np.abs(self.scale))


class Filtered(NamedTuple):
    log_likelihood: Array
    """(filters,). Its exponential is unbiased."""
    paths: Array
    """(filters, paths, steps, channels): draws given all the data, which go on to the dynamics' end."""


def filtered(
    dynamics: Dynamics, c: Array, readings: Sequence[Reading], particles: int, paths: int, rng: np.random.Generator
) -> Filtered:
    """A filter for each row of the pool's coordinates c."""
    size, psi = max(1, _TOGETHER // particles), dynamics.functions(c)
    chunks = (slice(start, start + size) for start in range(0, len(c), size))
    with np.errstate(all="ignore"):
        found = [
            _Swarm(dynamics, psi[rows], [one.take(rows) for one in readings], rng).run(particles, paths)
            for rows in chunks
        ]
    return Filtered(*map(np.concatenate, zip(*found, strict=True)))


@dataclass
class _Swarm:
    dynamics: Dynamics
    psi: Array
    readings: list[Reading]
    rng: np.random.Generator
    sums: dict[tuple[int, int], Array] = field(default_factory=dict)
    """Of each cell that is not due yet, by reading and cell."""

    def run(self, particles: int, paths: int) -> tuple[Array, Array]:
        dues = [one.weights.shape[1] - 1 - (one.weights[:, ::-1] != 0).argmax(axis=1) for one in self.readings]
        end, total, history = max(int(due.max()) for due in dues), np.zeros(len(self.psi)), []
        x = self.dynamics.opening.draw(self.psi, particles, self.dynamics.bounds, self.rng)
        carried, logs = state.first(x), np.zeros(x.shape[1:])
        for t in range(end + 1):
            points = {one.source: (one, cell) for one, cell in self._points(t, dues)}
            if t:
                x, more = self.dynamics.step(carried, t, self.psi, partial(self._drawn, points))
                logs = logs + more
            for one, cell in points.values():
                x[one.source] = x[one.source] if one.family else one.y[:, [cell]] / one.scale
            carried = state.after(carried, x) if t else state.first(x)
            logs, parents = finite(logs + self._weighed(t, x, dues)), None
            weights = np.exp(logs - (top := logs.max(axis=1, keepdims=True)))
            if t == end or np.median(effective_size(weights)) < 0.7 * particles:
                total += top[:, 0] + np.log(weights.mean(axis=1))
                parents, logs = _resampled(weights, max(paths, 1) if t == end else particles, self.rng), 0 * logs
                carried, self.sums = _of(carried, parents), {key: _of(own, parents) for key, own in self.sums.items()}
            history += [(x, parents)] * bool(paths)
        return total, self._whole(history, carried) if paths else np.empty((len(total), 0))

    def _points(self, t: int, dues: list[Array]) -> list[tuple[Reading, int]]:
        """The cells that are this step's value alone."""
        found = (
            (one, cell)
            for one, due in zip(self.readings, dues, strict=True)
            for cell in np.flatnonzero(due == t).tolist()
        )
        return [(one, cell) for one, cell in found if one.weights[cell, t] == 1 == np.abs(one.weights[cell]).sum()]

    def _drawn(self, points: dict[int, tuple[Reading, int]], k: int, law: Next) -> tuple[Array, Array | float]:
        if k not in points:
            return law.draw(self.rng)
        reading, cell = points[k]
        if reading.family:
            return law.draw(self.rng, reading.near(cell))
        return (x := reading.y[:, [cell]] / reading.scale + 0 * law.mean), law.log_density(x)

    def _weighed(self, t: int, x: Array, dues: list[Array]) -> Array | float:
        """The log density of the noisy cells that this step completes."""
        logs: Array | float = 0.0
        for i, (one, due) in enumerate(zip(self.readings, dues, strict=True)):
            for cell in np.flatnonzero(one.weights[:, t]).tolist() if one.family else ():
                self.sums[i, cell] = self.sums.get((i, cell), 0) + one.weights[cell, t] * x[one.source]
                logs = logs + one.log_density(cell, self.sums.pop((i, cell))) if due[cell] == t else logs
        return logs

    def _whole(self, history: list[tuple[Array, Array | None]], carried: Array) -> Array:
        """The last particles' ancestors, and then their futures."""
        steps, picks = [], None
        for x, parents in reversed(history):
            picks = parents if picks is None else picks if parents is None else parents.ravel()[picks]
            steps.append(_of(x, picks))  # type: ignore[arg-type]
        steps.reverse()
        for t in range(len(steps), self.dynamics.steps):
            steps.append(x := self.dynamics.step(carried, t, self.psi, lambda _, law: law.draw(self.rng))[0])
            carried = state.after(carried, x)
        return np.array(steps).transpose(2, 3, 0, 1)


def _resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """So many for each filter, systematically, as places among all the filters' particles."""
    rows, ends = np.arange(len(weights))[:, None], weights.cumsum(axis=1)
    wanted = rows + (np.arange(count) + rng.uniform(1e-9, 1 - 1e-9, rows.shape)) / count
    return np.searchsorted((rows + ends / ends[:, -1:]).ravel(), wanted)


def _of(values: Array, places: Array) -> Array:
    """From (…, filters, particles)."""
    return values.reshape(*values.shape[:-2], -1).take(places, axis=-1)
