"""A model whose likelihood is known, so that estimates can be held against the exact posterior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.prior import Prior, log_normal
from sre_core.simulators.calling import Simulator


@dataclass(frozen=True)
class Model:
    prior: Prior
    simulate: Simulator
    """(params, rng) → a bare array (time, channels)."""
    times: Array
    channels: tuple[str, ...]
    true_value: tuple[float, ...]
    """The parameters behind the paper's observation."""
    log_likelihood: Callable[[Array, Array], Array]
    """(series (time, channels), θ (m, d)) → (m,), up to a constant."""
    summary: Callable[[Array], Array]
    """The paper's hand-made summaries of one series."""

    def exact_posterior(self, observed: ArrayLike, draws: int = 4000, seed: int = 0) -> Array:
        """Draws (draws, d) by a grid in z, which closes in on where the mass lies."""
        series = np.asarray(observed, dtype=float).reshape(len(self.times), len(self.channels))
        rng = np.random.default_rng(seed)
        low, high = np.full(2, -6.0), np.full(2, 6.0)
        for cells in (60, 60, 150):
            width = (high - low) / cells
            z = low + width * (np.indices((cells, cells)).reshape(2, -1).T + 0.5)
            density = log_normal(z) + self.log_likelihood(series, self.prior.from_normal(z))
            if not np.isfinite(density.max()):
                raise InputError("This model cannot produce the observation, so it has no exact posterior.")
            likely = z[density > density.max() - 12]
            low, high = likely.min(axis=0) - 1.5 * width, likely.max(axis=0) + 1.5 * width
        picks = rng.choice(len(z), size=draws, p=softmax(density))
        return self.prior.from_normal(z[picks] + width * rng.uniform(-0.5, 0.5, (draws, 2)))


def correlation(a: Array, b: Array) -> float:
    """Pearson's correlation, or 0 if either is constant."""
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) > 0 and np.ptp(b) > 0 else 0.0
