"""A likelihood for the whole series: x = μ(z) + correlated noise, whose size in each channel depends on z."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.estimators.heads.base import Seen
from sre_core.estimators.retired.noise import Noise
from sre_core.estimators.training import Scorer
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Basis, Regression
from sre_core.series.values.scaling import Scaling, coarsen


@stored("trajectory head")
@dataclass(frozen=True)
class Trajectory:
    mask: Array
    mean: Regression
    """From z to the whitened series."""
    whitening: Array
    channels: Array
    """The channel of each whitened value; −1 for those that never vary."""
    basis: Basis
    noise: Noise
    points: int
    values: int
    """A series is averaged down to at most `points` per channel, and `values` in all."""
    scaling: Scaling

    def bind(self, seen: Seen) -> Scorer:
        series = self.scaling(seen.series)
        white = _values(series, self.mask, self.points, self.values)[0] @ self.whitening

        def score(z: Array) -> Array:
            mean, psi = self.mean(z), self.basis(z)
            total = np.zeros((len(series), len(z)))
            for c in np.unique(self.channels[self.channels >= 0]):
                own = self.channels == c
                total += self.noise.log_likelihood(c, squared_distances(white[:, own], mean[:, own]) / own.sum(), psi)
            return total[None]

        return score


def _values(series: Array, mask: Array, points: int, values: int) -> tuple[Array, Array]:
    """The observed cells as one vector per series, averaged down if there are many, and each one's channel."""
    points = min(points, values // mask.shape[1])
    parts = [coarsen(series[:, seen, c, None], points)[:, :, 0] for c, seen in enumerate(mask.T)]
    return np.concatenate(parts, axis=1), np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
