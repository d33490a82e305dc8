"""Gaussians and their mixtures, in z."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from scipy import linalg, special, stats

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
        return cls.with_covariance(z.mean(axis=0), np.atleast_2d(np.cov(z.T)))

    @classmethod
    def with_covariance(cls, mean: Array, covariance: Array) -> "Gaussian":
        return cls(mean, _root(covariance))

    def beside(self, count: int) -> "Gaussian":
        """With so many standard normal coordinates after its own."""
        return Gaussian(np.r_[self.mean, np.zeros(count)], linalg.block_diag(self.root, np.eye(count)))

    def only(self, columns: Array) -> "Gaussian":
        """The same in these coordinates, and standard normal in the others."""
        mean, covariance, block = np.zeros(len(self.mean)), np.eye(len(self.mean)), np.ix_(columns, columns)
        mean[columns], covariance[block] = self.mean[columns], (self.root @ self.root)[block]
        return Gaussian(mean, _root(covariance))

    def whiten(self, z: Array) -> Array:
        return (z - self.mean) @ np.linalg.inv(self.root)

    def radius(self, z: Array) -> Array:
        return np.linalg.norm(self.whiten(z), axis=1)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.mean + rng.standard_normal((n, len(self.mean))) @ self.root

    def log_density(self, z: Array) -> Array:
        return log_normal(self.whiten(z)) - np.linalg.slogdet(self.root)[1]


def _root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 1e-14))) @ vectors.T


@stored("mixture")
@dataclass(frozen=True)
class Mixture:
    weights: Array
    components: tuple[Gaussian, ...]
    mass: float = _REGION
    wide: int = 0
    """So many of the last components only look for what the others miss, and are no part of the region."""

    @property
    def aimed(self) -> "Mixture":
        """Without those."""
        weights = self.weights[: len(self.weights) - self.wide]
        return Mixture(weights / weights.sum(), self.components[: len(weights)], self.mass)

    def scaled(self, factor: float) -> "Mixture":
        return replace(self, components=tuple(Gaussian(one.mean, factor * one.root) for one in self.components))

    def holding(self, z: Array, count: int) -> "Mixture":
        """Widened, if need be, until its region holds so many of these points, or all."""
        reach = np.sort(self._reach(z))[:count].max(initial=0)
        return self if reach <= 1 else self.scaled(reach * (1 + 1e-9))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        picks = rng.choice(len(self.weights), size=n, p=self.weights)
        return np.stack([component.draw(n, rng) for component in self.components])[picks, np.arange(n)]

    def log_density(self, z: Array) -> Array:
        return special.logsumexp([c.log_density(z) for c in self.components], b=self.weights[:, None], axis=0)

    def contains(self, z: Array) -> Array:
        """Which z lie in the region: the union of the ellipsoids that hold `mass` of each component."""
        return self._reach(z) <= 1

    def _reach(self, z: Array) -> Array:
        radii = np.min([component.radius(z) for component in self.aimed.components], axis=0)
        return radii / np.sqrt(stats.chi2.ppf(self.mass, z.shape[1]))


@stored("cylinder")
@dataclass(frozen=True)
class Cylinder:
    """A region of some parameters, whatever the others are."""

    base: Mixture
    columns: Array

    def contains(self, z: Array) -> Array:
        return self.base.contains(z[:, self.columns])


Region: TypeAlias = Mixture | Cylinder
