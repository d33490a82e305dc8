"""A posterior's density: the prior times some terms. Samplers see nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.priors.prior import log_normal


def _everywhere(z: Array) -> Array:
    return np.ones(len(z), dtype=bool)


@dataclass(frozen=True)
class Term:
    """A log likelihood, as a function of the parameters that it sees."""

    sees: Array | slice
    """Their columns in z."""
    log_likelihood: Callable[[Array], Array]
    """From those (m, k) to (series, m). Series that see the same parameters share a term, and so their work."""
    power: float = 1.0
    supports: Callable[[Array], Array] = _everywhere
    """Where it has runs to go by. Elsewhere the posterior is zero."""


@dataclass(frozen=True)
class Target:
    """In z, where the prior and any hierarchy in it are a standard normal."""

    terms: Sequence[Term]

    def supports(self, z: Array) -> Array:
        return np.all([term.supports(z[:, term.sees]) for term in self.terms], axis=0)

    def log_likelihood(self, z: Array) -> Array:
        return np.sum([term.power * term.log_likelihood(z[:, term.sees]).sum(axis=0) for term in self.terms], axis=0)

    def __call__(self, z: Array) -> Array:
        density, inside = np.full(len(z), -np.inf), self.supports(z)
        if inside.any():
            density[inside] = log_normal(z[inside]) + self.log_likelihood(z[inside])
        return density
