"""The integral of a posterior's density, by importance sampling around its draws."""

import numpy as np
from scipy.special import logsumexp, softmax

from sre_core.arrays import Array, effective_size, finite
from sre_core.priors.gaussian import Mixture
from sre_core.rounds.proposal import cover
from sre_core.rounds.sobol import spread_over
from sre_core.sampling.target import Target

_DEFENCE = 0.3
"""The share of the points that are drawn twice as widely, so that no weight is huge."""
_DRAWS = 1000


def log_evidence(target: Target, draws: Array, points: int) -> tuple[float, float]:
    """log ∫ p(y | z)·p(z) dz, and its variance."""
    near = cover(draws[:: -(-len(draws) // _DRAWS)])
    weights = np.r_[(1 - _DEFENCE) * near.weights, _DEFENCE * near.weights]
    mixture = Mixture(weights, near.components + near.scaled(2).components)
    z = spread_over(mixture, points, np.random.default_rng(0))
    logs = finite(target(z) - mixture.log_density(z))
    return float(logsumexp(logs) - np.log(points)), float(1 / effective_size(softmax(logs)))
