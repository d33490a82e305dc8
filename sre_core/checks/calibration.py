"""Calibration and recovery, from held-out predictions.

Series i was simulated at one of the runs' z. If the ratio is right, the chance that it was z_j is
w_ij = softmax_j log r(x_i, z_j), whatever distribution the runs were drawn from. So the truth's place in
that discrete posterior, with ties broken at random, is exactly uniform: no sampling and no new run is needed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import softmax

from sre_core.arrays import Array
from sre_core.estimators.training import HeldOut
from sre_core.priors.gaussian import Gaussian

LEVELS = np.linspace(0.05, 0.95, 19).round(2)
TESTED = (0.5, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Calibration:
    credibility: Array
    """For each run, the mass of the smallest highest-density region that holds the truth."""
    ranks: Array
    """(runs, d): the posterior mass below the truth."""
    truth: Array
    estimate: Array
    """Posterior means in z, over the other runs' z."""

    def coverage(self, level: float) -> float:
        return float(np.mean(self.credibility < level))

    def band(self, levels: Array | float, confidence: float = 0.95) -> Array:
        """Where the coverage of an exact posterior falls, by chance, with this many runs."""
        return np.array(stats.binom.interval(confidence, len(self.credibility), levels)) / len(self.credibility)

    @property
    def verdict(self) -> str:
        """A gap counts if chance cannot explain it (0.5% a level) and it is large enough to matter."""
        found, (low, high) = np.array([self.coverage(level) for level in TESTED]), self.band(np.array(TESTED), 0.99)
        if (found < np.minimum(low, np.subtract(TESTED, 0.06))).any():
            return "too narrow"
        return "too wide" if (found > np.maximum(high, np.add(TESTED, 0.06))).any() else "calibrated"

    def explained(self) -> Array:
        """Per parameter, the share of the runs' variance in z that the estimates explain."""
        return 1 - ((self.estimate - self.truth) ** 2).mean(axis=0) / self.truth.var(axis=0)


def calibration(held_out: HeldOut, rng: np.random.Generator) -> Calibration:
    z, logits = held_out.z, held_out.logits.astype(float)
    weights = softmax(logits, axis=1)

    def place(before: Array) -> Array:
        return (weights * before).sum(axis=1) + rng.uniform(size=len(z)) * np.diagonal(weights)

    # Any ordering gives a valid test. This one makes the regions those of highest density.
    density = logits + Gaussian.of(z).log_density(z)
    ranks = np.column_stack([place(column < column[:, None]) for column in z.T])
    others = softmax(np.where(np.eye(len(z), dtype=bool), -np.inf, logits), axis=1)
    return Calibration(place(density > np.diagonal(density)[:, None]), ranks, z, others @ z)
