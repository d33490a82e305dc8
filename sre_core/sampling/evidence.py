"""The integral of a target, by importance sampling around draws from it."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from sre_core.arrays import Array, effective_size, finite
from sre_core.priors.gaussian import Mixture

_DEFENCE = 0.3
"""The share of the points that are drawn twice as widely, so that no weight is huge."""


def log_evidence(target: Callable[[Array], Array], near: Mixture, points: int) -> tuple[float, float]:
    """log ∫ exp(target), and its variance."""
    wide = near.scaled(2)
    weights = np.r_[(1 - _DEFENCE) * near.weights, _DEFENCE * near.weights]
    mixture = Mixture(weights, near.components + wide.components)
    z = mixture.draw(points, np.random.default_rng(0))
    logs = finite(target(z) - mixture.log_density(z))
    return float(logsumexp(logs) - np.log(points)), float(1 / effective_size(softmax(logs)))
