"""The groups' data and the runs, on one grid of all the cells that any group has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.space import smooth_inputs
from sre_core.priors.prior import Prior
from sre_core.series.layout import Layout
from sre_core.series.observation import Observation
from sre_core.series.values.censoring import Censoring
from sre_core.series.values.noise import Noise


@dataclass(frozen=True)
class Sheet:
    """One series, in the channels that it has. A time has a row for each of its measurements."""

    layout: Layout
    values: Array
    places: Array
    """(rows, channels): each cell's column in the grid, which may lie between two."""
    channels: Array
    """Their places among all the observed ones."""

    @classmethod
    def of(cls, observation: Observation, places: Array, channels: Array) -> "Sheet":
        every = observation.measurements
        rows, turns = np.nonzero(np.isfinite(every).any(axis=2).T)
        first = cls(observation.layout, observation.values[0], places, channels)
        return first.take(rows).holding(every[turns, rows])

    @property
    def cells(self) -> Array:
        """The places of those that hold a value, one channel after another."""
        return self.places.T[self.layout.mask.T]

    def take(self, rows: Array) -> "Sheet":
        layout, bounds = self.layout, self.layout.censoring
        bounds = bounds and Censoring(bounds.low[:, rows], bounds.high[:, rows], bounds.stand_in[:, rows])
        return Sheet(
            Layout(layout.times[rows], layout.mask[rows], bounds), self.values[rows], self.places[rows], self.channels
        )

    def holding(self, values: Array) -> "Sheet":
        return replace(self, layout=replace(self.layout, mask=np.isfinite(values)), values=values)

    def only(self, kept: Array) -> "Sheet | None":
        """With the cells (rows, channels) that are marked; None if there are none."""
        values, layout = np.where(kept, self.values, np.nan), self.layout
        if not (own := np.isfinite(values).any(axis=0)).any():
            return None
        bounds = layout.censoring and Censoring(*(x[:, :, own] for x in vars(layout.censoring).values()))
        layout = Layout(layout.times, np.isfinite(values[:, own]), bounds)
        return Sheet(layout, values[:, own], self.places[:, own], self.channels[own])

    @cached_property
    def first(self) -> "Sheet":
        """Without the repeats."""
        return self.take(np.flatnonzero(np.diff(self.layout.times, prepend=-np.inf) > 0))

    def like(self, row: Array) -> "Sheet":
        """A run's data on the grid, with this series' gaps and bounds."""
        first = self.first
        values = first.layout.blanked(row[first.places.round().astype(int)])
        return replace(first, values=first.layout.censoring(values) if first.layout.censoring else values)


@dataclass(frozen=True)
class Groups:
    prior: Prior
    """The member prior."""
    columns: Array
    """Where the simulator's parameters are in it."""
    noise: tuple[Noise, ...]
    """For each channel, if the measurement is declared."""
    times: Array
    channel: Array
    """Of each column of the grid."""
    names: Sequence[str]
    sheets: Sequence[Sheet]
    features: Array
    """(groups, ·): each one's inputs, as a few standardised numbers."""
    forcing: Array
    """(groups, distinct times, ·): the inputs that vary."""
    sizes: Array
    """(groups, ·): those that are one positive number, as they are."""
    differ: bool
    """Whether some parameter of the simulator has a value for each."""

    def __len__(self) -> int:
        return len(self.sheets)

    @property
    def is_declared(self) -> bool:
        return bool(self.noise) and all(one.family for one in self.noise)

    def points(self, z: Array) -> Array:
        """What a head takes for z (…, d): its smooth coordinates, and then each channel's scale and k.

        They are worked out for all groups at once, since each call of a distribution is slow.
        """
        flat = z.reshape(-1, z.shape[-1])
        values = self.prior.some(flat, {name for one in self.noise for name in (one.scale, one.setting)})
        settings = [np.broadcast_to(x, (len(flat), 1)) for one in self.noise for x in one.settings(values)]
        return np.hstack([smooth_inputs(flat, self.prior), *settings]).reshape(*z.shape[:-1], -1)

    def settings(self, points: Array, channels: Array) -> list[tuple[Array, Array]]:
        """As `Noise.settings` gives them."""
        return [(points[:, i : i + 1], points[:, i + 1 : i + 2]) for i in (len(self.prior) + 2 * channels).tolist()]


@dataclass(frozen=True)
class Examples:
    """Runs in random order, each with a draw of the measurement. Values (runs, grid) are NaN where it has none."""

    z: Array
    groups: Array
    """The one that each was made for, or is tried as."""
    features: Array
    near: Array
    """Which lie in the region."""
    valid: Array
    data: Array
    latent: Array | None
    is_deterministic: bool
    is_aimed: bool

    def take(self, rows: Array) -> "Examples":
        parts: dict[str, Any] = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **parts)
