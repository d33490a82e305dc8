"""The likelihood that declared noise gives: the emulated output, seen through the noise's own density.

    p(y | θ, φ) = ∫ Π_t p(y_t | x_t, φ) · p(x | θ) dx

p(x | θ) is `Latent`. As its error vanishes, this becomes the exact likelihood. φ is never emulated at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.laplace import Laplace, Part, by_part
from sre_core.estimators.latent import Latent, emulate, recipe
from sre_core.estimators.pool.pooled import coordinates
from sre_core.estimators.training import Scorer, Training
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.series.layout import Layout
from sre_core.series.values.noise import FAMILIES, Noise, normal_score

_VALUES = 2000
"""With more noisy values than this in a series, the other heads are left to it: the cost grows with their number."""
_RUNS = 1000
_MOST_RUNS, _NEGLIGIBLE = 0.85, 0.1
"""It is exact if, in this share of the runs, its squared error is below that share of the noise's variance."""
_CHUNK = 40_000
"""Values scored at a time, so that the work stays in the processor's cache."""


@stored("declared head")
@dataclass(frozen=True)
class NoiseLikelihood:
    """A ratio by itself, and one of the pool's."""

    layout: Layout
    noise: tuple[Noise, ...]
    columns: Array
    """Where the simulator's parameters are in z."""
    frame: Gaussian
    latent: Latent
    integral: Laplace
    error: float
    """What most runs' squared errors, summed over the series in units of the noise's variance, stay below."""

    @property
    def is_exact(self) -> bool:
        """Whether the noise hides the emulator's errors in every channel, so that no other head has anything to add."""
        # In a long series small errors add up, so together they must not exceed one value's noise per parameter.
        allowed = np.clip(_NEGLIGIBLE * self.layout.mask.sum(), 1, len(self.columns))
        return bool(self.error < allowed) and all(noise.family for noise in self.noise)

    def bind(self, series: Array, prior: Prior) -> Scorer:
        def score(z: Array) -> Array:
            members, points = np.divmod(np.arange(len(series) * len(z)), len(z))
            return self.pairs(series, prior, z, members, points).reshape(len(series), len(z))

        return score

    def pairs(self, series: Array, prior: Prior, z: Array, members: Array, points: Array) -> Array:
        """log p(series[members] | z[points]), pair by pair."""
        theta, found = prior.from_normal(z), np.empty(len(members))
        mean, size = self._emulated(z, theta, prior)
        parts = _parts(self.layout, self.noise, series, prior.named(theta), len(z))
        for rows in np.array_split(np.arange(len(members)), 1 + len(members) * mean.shape[1] // _CHUNK):
            i, j = members[rows], points[rows]
            with np.errstate(all="ignore"):
                found[rows] = self.integral([part.paired(i, j) for part in parts], self.latent, mean[j], size[j])
        return np.nan_to_num(found, nan=-1e12).clip(-1e12, 1e12)

    def surprises(self, series: Array, prior: Prior, z: Array) -> Array:
        """(n, T, C): each datum's place in its noise around μ, in sds of a Gaussian; for one z, or one each."""
        theta, found = prior.from_normal(z), np.zeros(series.shape)
        x = self.latent.link.inverse(self._emulated(z, theta, prior)[0])[0]
        parts = _parts(self.layout, self.noise, series, prior.named(theta), len(z))
        for c, (part, own) in zip(
            np.flatnonzero([bool(one.family) for one in self.noise]), by_part(x, parts), strict=True
        ):
            found[:, self.layout.mask[:, c], c] = normal_score(
                part.family, part.low, part.high, part.means(own), part.k
            )
        return found

    def _emulated(self, z: Array, theta: Array, prior: Prior) -> tuple[Array, Array]:
        return self.latent(self.frame.whiten(smooth_inputs(z, theta, prior)[:, self.columns]))


def learn(training: Training) -> list[NoiseLikelihood]:
    """From all the runs, and then without each fold; or none, if no noise is declared."""
    if not (hidden := training.hidden) or not any(noise.family for noise in hidden.noise):
        return []
    prior, rows = training.prior, np.flatnonzero(hidden.first)[-_RUNS:]
    parts = _parts(training.layout, hidden.noise, hidden.latent[rows], prior.named(training.theta[rows]), len(rows))
    x, sizes = np.hstack([part.y for part in parts]), [part.y.shape[1] for part in parts]
    if x.shape[1] > _VALUES:
        return []

    def misses(predicted: Array) -> Array:
        means = [(part, part.means(part.y), part.means(other)) for part, other in by_part(predicted, parts)]
        return np.hstack(
            [2 * (a - b) ** 2 / (p.family.variance(a, p.k) + p.family.variance(b, p.k)) for p, a, b in means]
        )

    frame = Gaussian.of(inputs := smooth_inputs(training.z[rows], training.theta[rows], prior)[:, hidden.columns])
    z, members = frame.whiten(inputs), np.repeat(np.eye(len(parts), dtype=bool), sizes, 1)
    how = recipe(z, x, members, np.repeat([part.family.lowest == 0 for part in parts], sizes), misses)
    latent, error = emulate(z, x, how, np.arange(len(rows))), float(np.quantile(how.misses, _MOST_RUNS))
    head = NoiseLikelihood(training.layout, hidden.noise, hidden.columns, frame, latent, Laplace(), error)
    return [head, *(replace(head, latent=emulate(z, x, how, ~np.isin(rows, held))) for _, held in training.folds())]


def smooth_inputs(z: Array, theta: Array, prior: Prior) -> Array:
    """The pool's coordinates, but a discrete parameter's own value: in z, the output would be a staircase."""
    return np.where(prior.discrete, theta, coordinates(z, prior))


def _parts(
    layout: Layout, noise: tuple[Noise, ...], series: Array, values: Mapping[str, Any], count: int
) -> list[Part]:
    """For each channel with noise: the observed cells of these series, and the settings for `count` rows of values."""
    y, (low, high) = series, layout.censoring.intervals(series) if layout.censoring else (series, series)
    parts = []
    for c, (one, seen) in enumerate(zip(noise, layout.mask.T, strict=True)):
        if one.family:
            scale, k = (np.broadcast_to(setting, (count, 1)) for setting in one.settings(values))
            parts.append(Part(FAMILIES[one.family], y[:, seen, c], low[:, seen, c], high[:, seen, c], scale, k))
    return parts
