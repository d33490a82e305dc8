"""SMC-ABC (Beaumont et al., 2009): the reference posterior where no exact one exists."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from sre_core.arrays import Array, squared_distances
from sre_core.errors import RunError
from sre_core.priors.prior import Prior, log_normal

PARTICLES = 1000
_SHRINK = 0.8
_LARGEST_WAVE = 100_000


@dataclass(frozen=True)
class Population:
    theta: Array
    weights: Array
    tolerance: float

    def draws(self, n: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.theta, size=n, p=self.weights)


def smc_abc(prior: Prior, distances: Callable[[Array, int], Array], runs: int, seed: int = 0) -> Population:
    """The last population that `runs` simulations complete.

    `distances(θ, seed)` simulates once for each row, however it likes to spread that work, and gives each
    series' distance from the observation (NaN for a failed run). Each generation shrinks the tolerance by
    0.8, moves particles by a Gaussian with twice their covariance, and weights them by

        w ∝ prior(z) / Σ_j w_j·N(z; z_j, 2Σ).
    """
    rng, size = np.random.default_rng(seed), min(PARTICLES, runs // 10)
    z = rng.standard_normal((2 * size, len(prior)))
    found = distances(prior.from_normal(z), int(rng.integers(2**31)))
    if np.isfinite(found).sum() < len(prior) + 2:
        raise RunError("SMC-ABC cannot start, because nearly all runs from the prior fail.")
    tolerance = float(np.median(found[np.isfinite(found)]))
    z = z[found <= tolerance]
    weights, left, rate = np.full(len(z), 1 / len(z)), runs - 2 * size, 0.5
    while tolerance > 0:
        root = np.linalg.cholesky(2 * np.atleast_2d(np.cov(z.T, aweights=weights, ddof=0)) + 1e-12 * np.eye(len(prior)))
        accepted, tried = z[:0], 0
        while len(accepted) < size and left:
            wave = min(left, _LARGEST_WAVE, int((size - len(accepted)) / rate) + 10)
            moved = rng.choice(z, size=wave, p=weights) + rng.standard_normal((wave, len(prior))) @ root.T
            near = distances(prior.from_normal(moved), int(rng.integers(2**31))) <= _SHRINK * tolerance
            accepted, tried, left = np.r_[accepted, moved[near]], tried + wave, left - wave
            rate = (len(accepted) + 1) / (tried + 1)
        if len(accepted) < size:
            break
        accepted, whiten = accepted[:size], np.linalg.inv(root).T
        mixture = logsumexp(-squared_distances(accepted @ whiten, z @ whiten) / 2, b=weights, axis=1)
        z, weights, tolerance = accepted, softmax(log_normal(accepted) - mixture), _SHRINK * tolerance
    return Population(prior.from_normal(z), weights, tolerance)
