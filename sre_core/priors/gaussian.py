"""Gaussians and their mixtures, in z."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special, stats

from sre_core.arrays import Array
from sre_core.files.codec import stored
from sre_core.priors.prior import log_normal

_REGION = 0.999
"""So much of a proposal counts as its region that hardly a run drawn from it is left out of the fit."""


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian:
    """N(mean, root²). The root is symmetric, so each whitened axis stays close to its own parameter."""

    mean: Array
    root: Array

    @classmethod
    def of(cls, z: Array) -> "Gaussian":
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(z.T)))
        return cls(z.mean(axis=0), (vectors * np.sqrt(np.maximum(values, 1e-14))) @ vectors.T)

    def whiten(self, z: Array) -> Array:
        return (z - self.mean) @ np.linalg.inv(self.root)

    def radius(self, z: Array) -> Array:
        return np.linalg.norm(self.whiten(z), axis=1)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.mean + rng.standard_normal((n, len(self.mean))) @ self.root

    def log_density(self, z: Array) -> Array:
        return log_normal(self.whiten(z)) - np.linalg.slogdet(self.root)[1]


@stored("mixture")
@dataclass(frozen=True)
class Mixture:
    weights: Array
    components: tuple[Gaussian, ...]
    mass: float = _REGION

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        picks = rng.choice(len(self.weights), size=n, p=self.weights)
        return np.stack([component.draw(n, rng) for component in self.components])[picks, np.arange(n)]

    def log_density(self, z: Array) -> Array:
        return special.logsumexp([c.log_density(z) for c in self.components], b=self.weights[:, None], axis=0)

    def contains(self, z: Array) -> Array:
        """Which z lie in the region: the union of the ellipsoids that hold `mass` of each component."""
        limit = np.sqrt(stats.chi2.ppf(self.mass, z.shape[1]))
        return np.any([component.radius(z) <= limit for component in self.components], axis=0)


@stored("cylinder")
@dataclass(frozen=True)
class Cylinder:
    """A region of some parameters, whatever the others are."""

    base: Mixture
    columns: Array

    def contains(self, z: Array) -> Array:
        return self.base.contains(z[:, self.columns])


Region: TypeAlias = Mixture | Cylinder
