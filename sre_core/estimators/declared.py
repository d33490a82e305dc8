"""The likelihood that declared noise gives: the emulated output, seen through the noise's own density.

    p(y | θ, φ) = ∫ Π_t p(y_t | x_t, φ) · p(x | θ) dx

p(x | θ) is `Latent`, with heavy tails. The integral is taken by Laplace's method, at the mode that Fisher scoring
finds. As the emulator's error vanishes, it becomes the exact likelihood.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.latent import Latent, emulate, recipe
from sre_core.estimators.pooled import coordinates
from sre_core.estimators.training import Scorer, Training
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.series.layout import Layout
from sre_core.series.noise import FAMILIES, Family, Noise, log_chance

_VALUES = 2000
"""With more noisy values than this in a series, the other heads are left to it: the cost grows with their number."""
_RUNS = 1000
_DEGREES, _WIDEST, _STEPS = 6.0, 100.0, 4
_EXACT = 1.0
_CHUNK = 40_000
"""Values scored at a time, so that the work stays in the processor's cache."""


@dataclass(frozen=True)
class Part:
    """One channel's data, or bounds on them, (rows, values); and its settings, (rows, 1)."""

    family: Family
    y: Array
    low: Array
    high: Array
    scale: Array
    k: Array

    def means(self, x: Array) -> Array:
        return (self.scale * x).clip(self.family.lowest + 1e-30, self.family.highest - 1e-12)

    def log_density(self, x: Array) -> Array:
        m, found = self.means(x), self.family.log_density(self.y, self.means(x), self.k)
        if (bounded := self.low < self.high).any():
            found[bounded] = self._log_chance(m[bounded], bounded)
        return found.sum(axis=1)

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        """∂ log p / ∂x, and Fisher's information."""
        m = self.means(x)
        information = 1 / self.family.variance(m, self.k)
        slope = self.family.residual(self.y, m, self.k) * information
        if (bounded := self.low < self.high).any():
            m = m[bounded]
            step = 0.01 * np.minimum(
                information[bounded] ** -0.5, np.minimum(m - self.family.lowest, self.family.highest - m)
            )
            below, at, above = (self._log_chance(m + sign * step, bounded) for sign in (-1, 0, 1))
            slope[bounded] = (above - below) / (2 * step)
            information[bounded] = ((2 * at - below - above) / step**2).clip(0, information[bounded])
        return slope * self.scale, information * self.scale**2

    def _log_chance(self, m: Array, cells: Array) -> Array:
        return log_chance(
            self.family, self.low[cells], self.high[cells], m, np.broadcast_to(self.k, cells.shape)[cells]
        )


@stored("declared head")
@dataclass(frozen=True)
class Declared:
    """A ratio by itself, and one of the pool's."""

    layout: Layout
    noise: tuple[Noise, ...]
    columns: Array
    """Where the simulator's parameters are in z."""
    frame: Gaussian
    latent: Latent
    degrees: float
    widest: float
    """The most that the heavy tails may multiply the variance by."""
    steps: int
    error: float
    """The emulator's squared error on a typical run, summed over the series, in units of the noise's variance."""

    @property
    def is_exact(self) -> bool:
        """Whether the noise hides the emulator's errors in every channel, so that no other head has anything to add."""
        return self.error < _EXACT and all(noise.family for noise in self.noise)

    def bind(self, series: Array, prior: Prior) -> Scorer:
        def score(z: Array) -> Array:
            members, points = np.divmod(np.arange(len(series) * len(z)), len(z))
            return self.pairs(series, prior, z, members, points).reshape(len(series), len(z))

        return score

    def pairs(self, series: Array, prior: Prior, z: Array, members: Array, points: Array) -> Array:
        """log p(series[members] | z[points]), pair by pair."""
        values, (mean, size) = (
            prior.named(prior.from_normal(z)),
            self.latent(_white(z, prior, self.columns, self.frame)),
        )
        whole, found = _parts(self.layout, self.noise, series, values, len(z)), np.empty(len(members))
        for rows in np.array_split(np.arange(len(members)), 1 + len(members) * mean.shape[1] // _CHUNK):
            i, j = members[rows], points[rows]
            parts = [Part(p.family, p.y[i], p.low[i], p.high[i], p.scale[j], p.k[j]) for p in whole]
            with np.errstate(all="ignore"):
                found[rows] = self._integral(parts, mean[j], size[j])
        return np.nan_to_num(found, nan=-1e12).clip(-1e12, 1e12)

    def _integral(self, parts: list[Part], mean: Array, size: Array) -> Array:
        """Over v = (g(x) − μ) / S ~ N(0, τ·(LLᵀ + I)). τ, the scale of a Student-t, is fitted with v.

        With slopes b and information W at v, the next v is Σα for α = (I + WΣ)⁻¹(b + Wv), by Woodbury's identity.
        """
        link, factors, edges = self.latent.link, self.latent.factors, np.cumsum([p.y.shape[1] for p in parts])[:-1]
        rank = factors.shape[1]
        products = (factors[:, :, None] * factors[:, None]).reshape(len(factors), rank * rank)
        # From the data, as a generalised linear model starts: that is right if the emulator is vague, and if it is
        # sharp, the first step ends at μ wherever it began.
        u, tau = link(np.hstack([p.family.value(p.y, p.k) / p.scale for p in parts])), np.ones((len(mean), 1))
        v, (x, dx) = (u - mean) / size, link.inverse(u)
        for step in range(self.steps):
            derivatives = (p.derivatives(own) for p, own in zip(parts, np.split(x, edges, axis=1), strict=True))
            slope, information = (np.hstack(one) for one in zip(*derivatives, strict=True))
            information *= (dx * size) ** 2
            kept = 1 / (1 + tau * information)
            pull, information = kept * (slope * dx * size + information * v), kept * information
            inner = (tau * information @ products).reshape(len(v), rank, rank) + (1 + 1e-9) * np.eye(rank)
            shared = np.linalg.solve(inner, (tau * pull @ factors)[:, :, None])[:, :, 0] @ factors.T
            alpha = pull - information * shared
            v = shared + tau * alpha
            (x, dx), distance = link.inverse(mean + size * v), (alpha * v).sum(axis=1, keepdims=True)
            if step < self.steps - 1:
                used = (1 - kept).sum(axis=1) + (1 - 1 / np.diagonal(inner, axis1=1, axis2=2)).sum(axis=1)
                tau = np.nan_to_num((self.degrees + tau * distance) / (self.degrees + used[:, None]), nan=1).clip(
                    1 / self.widest, self.widest
                )
        fit = sum(p.log_density(own) for p, own in zip(parts, np.split(x, edges, axis=1), strict=True))
        volume = np.linalg.slogdet(inner)[1] - np.log(kept).sum(axis=1)
        return fit - (volume + (distance + self.degrees * (np.log(tau) + 1 / tau - 1))[:, 0]) / 2


def learn(training: Training) -> list[Declared]:
    """From all the runs, and then without each fold; or none, if no noise is declared."""
    if not (hidden := training.hidden) or not any(noise.family for noise in hidden.noise):
        return []
    prior, layout, noise, rows = training.prior, training.layout, hidden.noise, np.flatnonzero(hidden.first)[-_RUNS:]
    parts = _parts(layout, noise, hidden.latent[rows], prior.named(training.theta[rows]), len(rows))
    x, sizes = np.hstack([part.y for part in parts]), [part.y.shape[1] for part in parts]
    if x.shape[1] > _VALUES:
        return []

    def misses(predicted: Array) -> Array:
        found = []
        for part, other in zip(parts, np.split(predicted, np.cumsum(sizes)[:-1], axis=1), strict=True):
            a, b = part.means(part.y), part.means(other)
            found.append(2 * (a - b) ** 2 / (part.family.variance(a, part.k) + part.family.variance(b, part.k)))
        return np.hstack(found)

    frame = Gaussian.of(coordinates(training.z[rows], prior)[:, hidden.columns])
    z, members = (
        _white(training.z[rows], prior, hidden.columns, frame),
        np.repeat(np.eye(len(parts), dtype=bool), sizes, 1),
    )
    how = recipe(z, x, members, np.repeat([part.family.lowest == 0 for part in parts], sizes), misses)
    latent = emulate(z, x, how, np.arange(len(rows)))
    head = Declared(
        layout, noise, hidden.columns, frame, latent, _DEGREES, _WIDEST, _STEPS, float(np.median(how.misses))
    )
    return [head, *(replace(head, latent=emulate(z, x, how, ~np.isin(rows, held))) for _, held in training.folds())]


def _white(z: Array, prior: Prior, columns: Array, frame: Gaussian) -> Array:
    return frame.whiten(coordinates(z, prior)[:, columns])


def _parts(
    layout: Layout, noise: tuple[Noise, ...], series: Array, values: Mapping[str, Any], count: int
) -> list[Part]:
    """For each channel with noise: the observed cells of these series, and the settings for `count` rows of values."""
    cells = (series, *(layout.censoring.intervals(series) if layout.censoring else (series, series)))
    return [
        Part(
            FAMILIES[one.family],
            *(part[:, seen, c] for part in cells),
            *(np.broadcast_to(setting, (count, 1)) for setting in one.settings(values)),
        )
        for c, (one, seen) in enumerate(zip(noise, layout.mask.T, strict=True))
        if one.family
    ]
