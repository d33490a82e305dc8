"""The law of an output's first values."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.emulator.identities import conserved
from sre_core.files.codec import stored
from sre_core.regression.coefficients import Coefficients, Dictionary, Local, fitted

_ROUNDS = 4


@stored("first values")
@dataclass(frozen=True)
class Opening:
    """A run's own, moved by as much as their mean differs between its z and the one at hand."""

    values: Array
    means: Array
    """Of the runs, each (n, channels). The means are up to a constant."""
    trend: Array
    """(functions, channels): weights on ψ."""

    @classmethod
    def of(cls, values: Array, dictionary: Dictionary) -> "Opening":
        trend = np.array([_trend(x, dictionary) for x in values.T]).T
        return cls(values, dictionary.psi @ trend, trend)

    def take(self, rows: Array) -> "Opening":
        return Opening(self.values[rows], self.means[rows], self.trend)

    def draw(self, psi: Array, particles: int, bounds: Array, rng: np.random.Generator) -> Array:
        """(channels, filters, particles), for each filter's ψ."""
        lenders = rng.integers(len(self.values), size=(len(psi), particles))
        x = self.values[lenders]
        if self.trend.any():
            x = (x + (psi @ self.trend)[:, None] - self.means[lenders]).clip(*bounds)
            x = np.where((self.values % 1).any(axis=0), x, x.round())
            x = conserved(x.reshape(-1, 1, x.shape[2]), self.values[:, None]).reshape(x.shape)
        return np.moveaxis(x, 2, 0).copy()


def _trend(x: Array, dictionary: Dictionary) -> Array:
    """A sparse fit, whose noise is what the last one left."""
    y, part = (x - x.mean()) / spread(x), Coefficients.none(dictionary).added(np.zeros(1), 3)
    for _ in range(_ROUNDS):
        left = y[:, None] - dictionary.psi @ part.weights.T
        variance = max(float(np.mean(left**2)), 1e-6)
        part = fitted(part, Local(left / variance, np.full((len(y), 1, 1), 1 / variance)))
    return np.r_[0, spread(x) * part.weights[0, 1:]]
