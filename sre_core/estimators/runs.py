"""Runs to fit on, and fresh data from the same runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian, Region
from sre_core.priors.prior import Prior, log_normal
from sre_core.series.values.noise import Noise

_FARTHEST = 3.0
"""In sds. The trend of φ with θ is not followed beyond it, where it would leave the prior."""


@stored("fitted runs")
@dataclass(frozen=True)
class Runs:
    """Finished runs at the observation's times. A run whose model failed is a series of NaN."""

    theta: Array
    z: Array
    series: Array
    latent: Array | None = None
    """With a measurement: what it made each series from."""

    def __len__(self) -> int:
        return len(self.z)

    def take(self, rows: Array) -> "Runs":
        """Taking all in order copies nothing."""
        if np.array_equal(np.arange(len(self))[rows], np.arange(len(self))):
            return self
        return Runs(
            self.theta[rows], self.z[rows], self.series[rows], None if self.latent is None else self.latent[rows]
        )

    def first(self, count: int) -> "Runs":
        return self.take(np.arange(min(count, len(self))))

    def within(self, region: Region | None) -> "Runs":
        return self.take(region.contains(self.z)) if region else self


@dataclass(frozen=True)
class Measuring:
    """A measurement, as a fit uses it. Its parameters φ cost no run, so each run can be given any."""

    prior: Prior
    columns: Array
    """Where the simulator's parameters θ are in the prior."""
    draw: Callable[[Array, Mapping[str, Any], np.random.Generator], Array]
    noise: tuple[Noise, ...]

    @property
    def own(self) -> Array:
        """Where φ is."""
        return np.setdiff1d(np.arange(len(self.prior)), self.columns)

    def runs(
        self, theta: Array, z: Array, latent: Array, rng: np.random.Generator, near: Gaussian | None = None
    ) -> Runs:
        """From the simulator's θ and z: each run with a draw of φ, from the prior or `near` given θ, and of data."""
        values, full = self.completed(theta, z, rng, near)
        return Runs(values, full, self.draw(latent, self.prior.named(values), rng), latent)

    def completed(self, theta: Array, z: Array, rng: np.random.Generator, near: Gaussian | None) -> tuple[Array, Array]:
        """The same two, with φ."""
        mean, spread = self._given(z, near)
        full = np.empty((len(z), len(self.prior)))
        full[:, self.columns], full[:, self.own] = z, mean + rng.standard_normal(mean.shape) @ spread.T
        values = self.prior.from_normal(full)
        values[:, self.columns] = theta
        return values, full

    def again(self, runs: Runs, rng: np.random.Generator, near: Gaussian | None) -> Runs:
        assert runs.latent is not None
        return self.runs(runs.theta[:, self.columns], runs.z[:, self.columns], runs.latent, rng, near)

    def log_density(self, z: Array, near: Gaussian | None) -> Array:
        """That of φ given θ, as `runs` draws it, up to a constant."""
        mean, spread = self._given(z[:, self.columns], near)
        return log_normal(np.linalg.solve(spread, (z[:, self.own] - mean).T).T)

    def _given(self, z: Array, near: Gaussian | None) -> tuple[Array, Array]:
        """φ's mean for each θ, and a square root of its covariance."""
        own, d = self.own, len(self.columns)
        if near is None:
            return np.zeros((len(z), len(own))), np.eye(len(own))
        # The triangular factor of the covariance, with θ first.
        factor = np.linalg.qr(near.root[:, np.r_[self.columns, own]]).R.T
        white = np.linalg.solve(factor[:d, :d], (z - near.mean[self.columns]).T).T
        return near.mean[own] + white.clip(-_FARTHEST, _FARTHEST) @ factor[d:, :d].T, factor[d:, d:]
