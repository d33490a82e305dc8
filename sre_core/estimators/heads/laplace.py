"""Integrating the simulator's output out of the declared noise's density, by Laplace's method."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.link import Link
from sre_core.emulator.model import Moments
from sre_core.files.codec import stored
from sre_core.series.values.noise import Family, log_chance


@dataclass(frozen=True)
class Part:
    """One channel's data and the bounds on them, each (rows, values); and its settings, each (rows, 1)."""

    family: Family
    y: Array
    low: Array
    high: Array
    scale: Array
    k: Array

    def paired(self, series: Array, settings: Array) -> "Part":
        return Part(
            self.family, self.y[series], self.low[series], self.high[series], self.scale[settings], self.k[settings]
        )

    def means(self, x: Array) -> Array:
        return (self.scale * x).clip(self.family.lowest + 1e-30, self.family.highest - 1e-12)

    def variance(self, x: Array) -> Array:
        """Of the noise around x, in the unit of x."""
        return self.family.variance(self.means(x), self.k) / self.scale**2

    def log_density(self, x: Array) -> Array:
        found = self.family.log_density(self.y, m := self.means(x), self.k)
        if (bounded := self.low < self.high).any():
            found[bounded] = self._log_chance(m[bounded], bounded)
        return found.sum(axis=1)

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        """∂ log p / ∂x, and Fisher's information; for a bound, by differences."""
        family, m = self.family, self.means(x)
        information = 1 / family.variance(m, self.k)
        slope = family.residual(self.y, m, self.k) * information
        if (bounded := self.low < self.high).any():
            m, most = m[bounded], information[bounded]
            # Small beside the noise, and inside the range.
            step = 0.01 * np.min([most**-0.5, m - family.lowest, family.highest - m], axis=0)
            below, at, above = (self._log_chance(m + sign * step, bounded) for sign in (-1, 0, 1))
            slope[bounded] = (above - below) / (2 * step)
            information[bounded] = ((2 * at - below - above) / step**2).clip(0, most)
        return slope * self.scale, information * self.scale**2

    def _log_chance(self, m: Array, cells: Array) -> Array:
        return log_chance(
            self.family, self.low[cells], self.high[cells], m, np.broadcast_to(self.k, cells.shape)[cells]
        )


def by_part(values: Array, parts: list[Part]) -> list[tuple[Part, Array]]:
    """Each channel with its own columns of `values`."""
    return list(zip(parts, np.split(values, np.cumsum([part.y.shape[1] for part in parts])[:-1], axis=1), strict=True))


@stored("laplace")
@dataclass(frozen=True)
class Laplace:
    """The emulator's error v = (g(x) − μ) / S is N(0, τ·(h·LLᵀ + I)), where τ gives it a Student-t's tails."""

    degrees: float = 6.0
    """Heavy, since an emulator is far worse in a few places than in most."""
    widest: float = 100.0
    """The most that τ may be. Without a limit, any misfit could be put down to the emulator."""
    steps: int = 4
    """Of Fisher scoring. The first lands near the mode, and the others settle τ."""

    def __call__(self, parts: list[Part], link: Link, factors: Array, moments: Moments) -> Array:
        """log ∫ p(y | x) p(v) dv for each row, given its `moments`, at the mode that Fisher scoring finds for v and τ.

        With slopes b and information W at v, the next v is Σα for α = (I + WΣ)⁻¹(b + Wv), by Woodbury's identity.
        """
        (mean, size, h), rank = moments, factors.shape[1]
        products = (factors[:, :, None] * factors[:, None]).reshape(len(factors), rank * rank)
        # From the data, as a generalised linear model starts: that is right if the emulator is vague, and if it is
        # sharp, the first step ends at μ wherever it began.
        u, tau = link(np.hstack([p.family.value(p.y, p.k) / p.scale for p in parts])), np.ones((len(mean), 1))
        v, (x, dx) = (u - mean) / size, link.inverse(u)
        for step in range(self.steps):
            slope, information = map(np.hstack, zip(*(p.derivatives(own) for p, own in by_part(x, parts)), strict=True))
            information *= (dx * size) ** 2
            kept = 1 / (1 + tau * information)
            pull, information = kept * (slope * dx * size + information * v), kept * information
            inner = (tau * h * information @ products).reshape(len(v), rank, rank) + np.eye(rank)
            inner *= 1 + 1e-10 * np.eye(rank)  # Never singular, however large it is.
            shared = np.linalg.solve(inner, (tau * h * pull @ factors)[:, :, None])[:, :, 0] @ factors.T
            alpha = pull - information * shared
            v = shared + tau * alpha
            (x, dx), distance = link.inverse(mean + size * v), (alpha * v).sum(axis=1, keepdims=True)
            if step < self.steps - 1:
                # About how many of v's directions the data determine.
                used = (1 - kept).sum(axis=1) + (1 - 1 / np.diagonal(inner, axis1=1, axis2=2)).sum(axis=1)
                tau = (self.degrees + tau * distance) / (self.degrees + used[:, None])
                tau = tau.clip(1 / self.widest, self.widest)
        fit = sum(part.log_density(own) for part, own in by_part(x, parts))
        volume = np.linalg.slogdet(inner)[1] - np.log(kept).sum(axis=1)
        return fit - (volume + (distance + self.degrees * (np.log(tau) + 1 / tau - 1))[:, 0]) / 2
