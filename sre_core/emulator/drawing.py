"""Drawing outputs from an emulator.

A draw's e is not modelled. It is the whole residual path of a run like it, from a fit that had not seen that run, so it
carries the dependence over time, the skew and the tails that the density leaves out.
"""

from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.emulator.fitting import Fit

LENDERS = 80
"""So many of the nearest runs may lend a residual: enough for the ends of a 90% interval."""
_JITTER = 0.3
"""So much of a second residual is added to each, so that tails reach beyond the few runs that lend them."""


class Loan(NamedTuple):
    """For each draw, the two runs that lend their residuals, and the second one's weight."""

    first: Array
    second: Array
    jitter: Array

    @classmethod
    def of(cls, lenders: Array, chances: Array, rng: np.random.Generator) -> "Loan":
        """From a row of runs for each draw. Uniform `chances` pick the first of the two."""
        rows, count = np.arange(len(lenders)), lenders.shape[1]
        picks = (chances * count).astype(int), rng.integers(count, size=len(rows))
        return cls(lenders[rows, picks[0]], lenders[rows, picks[1]], rng.normal(0, _JITTER, (len(rows), 1)))


def nearest(places: Array, runs: Array, count: int, own: Array | None = None) -> Array:
    """For each place, the rows of so many runs, leaving out its `own`."""
    distances = squared_distances(places, runs)
    if own is not None:
        distances[np.arange(len(own)), own] = np.inf
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def draw(fit: Fit, z: Array, loan: Loan, centres: Array | None = None) -> Array:
    """Outputs (m, values) at z. For a trial on the runs themselves, give their left-out `centres`."""
    emulator, (mean, size, shared) = fit.emulator, fit.emulator(z)
    strengths = (emulator.factors**2).sum(axis=0)
    basis = emulator.factors / np.sqrt(strengths)

    def lent(rows: Array) -> Array:
        """With the part along the factors scaled from the lender's h to the draw's."""
        e, gain = fit.residuals[rows], np.sqrt((1 + shared * strengths) / (1 + fit.shared[rows] * strengths))
        return e + (e @ basis * (gain - 1)) @ basis.T

    u = (mean if centres is None else centres) + size * (lent(loan.first) + loan.jitter * lent(loan.second))
    # The link's inverse is exponential, so u may pass the runs' range by that range at most.
    low, high = fit.span
    return emulator.link.back(u.clip(2 * low - high, 2 * high - low))
