"""Calibration and recovery, from held-out predictions.

Series i was simulated at one of the runs' z. If the ratio is right, the chance that it was z_j is
w_ij = softmax_j log r(x_i, z_j), whatever distribution the runs were drawn from. So the truth's place in
that discrete posterior, with ties broken at random, is exactly uniform: no sampling and no new run is needed.

A sharp ratio puts all that chance on z_i, and passes whatever its width. It is judged instead along a line through z_i.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.special import softmax

from sre_core.arrays import Array
from sre_core.checks.panels import Panels, pseudo_panels
from sre_core.estimators.held_out import HeldOut, Lines
from sre_core.estimators.temperature import Temperature
from sre_core.priors.gaussian import Gaussian

LEVELS = np.linspace(0.05, 0.95, 19).round(2)
TESTED = (0.5, 0.8, 0.9, 0.95)
_DEFAULT = Temperature()


@dataclass(frozen=True)
class Calibration:
    credibility: Array
    """For each run, the mass of the smallest highest-density region that holds the truth."""
    ranks: Array
    """(runs, d): the posterior mass below the truth."""
    truth: Array
    estimate: Array
    """Posterior means in z, over the other runs' z."""
    panels: Panels | None = None

    def coverage(self, level: float) -> float:
        return float(np.mean(self.credibility < level))

    def band(self, levels: Array | float, confidence: float = 0.95) -> Array:
        """Where the coverage of an exact posterior falls, by chance, with this many runs."""
        return np.array(stats.binom.interval(confidence, len(self.credibility), levels)) / len(self.credibility)

    @property
    def verdict(self) -> str:
        """A gap counts if chance cannot explain it (0.5% a level) and it is large enough to matter."""
        found, (low, high) = np.array([self.coverage(level) for level in TESTED]), self.band(np.array(TESTED), 0.99)
        if (found < np.minimum(low, np.subtract(TESTED, 0.06))).any() or (self.panels and self.panels.too_narrow):
            return "too narrow"
        return "too wide" if (found > np.maximum(high, np.add(TESTED, 0.06))).any() else "calibrated"

    def explained(self) -> Array:
        """Per parameter, the share of the runs' variance in z that the estimates explain."""
        return 1 - ((self.estimate - self.truth) ** 2).mean(axis=0) / self.truth.var(axis=0)


def calibration(
    held_out: HeldOut, rng: np.random.Generator, series: int = 1, temperature: Temperature = _DEFAULT
) -> Calibration:
    """`series` is the size of the observed panel."""
    z, logits, lines = held_out.z, held_out.logits.astype(float), held_out.lines
    if lines:  # Each run gets the power that it would get as an observation, from the other runs.
        alike = temperature.nearness(held_out, logits) * (1 - np.eye(len(z))) + 1e-12
        power = temperature.powers(held_out, lines, alike)[:, None]
        logits, lines = power * logits, replace(lines, logits=power[:, :, None] * lines.logits)
    weights = softmax(logits, axis=1)

    def place(before: Array, tied: Array) -> Array:
        return (weights * (before & ~tied)).sum(axis=1) + rng.uniform(size=len(z)) * (weights * tied).sum(axis=1)

    # Any ordering gives a valid test. This one makes the regions those of highest density.
    density = logits + Gaussian.of(z).log_density(z)
    labels = np.unique(z, axis=0, return_inverse=True)[1]
    repeats = labels == labels[:, None]
    own = np.diagonal(density)[:, None]
    credibility = place(density > own, repeats | (density == own))
    if lines and np.median((weights * repeats).sum(axis=1)) > 0.5:
        credibility = _along_lines(lines, rng)
    ranks = np.column_stack([place(column < column[:, None], column == column[:, None]) for column in z.T])
    others = softmax(np.where(repeats, -np.inf, logits), axis=1)
    panels = pseudo_panels(held_out, lines, series, temperature) if lines and series > 1 else None
    return Calibration(credibility, ranks, z, others @ z, panels)


def _along_lines(lines: Lines, rng: np.random.Generator) -> Array:
    """The mass of the central interval that just holds the truth, on one line of each run."""
    (n, count, points), rows = lines.logits.shape, np.arange(len(lines.logits))
    masses = softmax((lines.logits + lines.base)[rows, rows % count], axis=1)
    return np.abs(2 * (masses[:, : points // 2].sum(axis=1) + rng.uniform(size=n) * masses[:, points // 2]) - 1)
