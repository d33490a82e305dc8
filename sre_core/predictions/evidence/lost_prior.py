"""A stand-in for a prior that was code, which no folder stores."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats
from scipy.interpolate import RBFInterpolator
from scipy.special import ndtri

from sre_core.arrays import Array
from sre_core.priors.prior import Prior, Value
from sre_core.rounds.plan import Plan

_RUNS = 1000
"""The latest so many, which lie nearest the posterior. Interpolation costs the cube of their number."""


class LostPrior(Prior):
    """The prior of z itself, a standard normal. That serves, if every run was drawn under the prior that is lost.

    Only the posterior's draws are stored as θ alone. Their z is interpolated between the runs, which have both.
    """

    def __init__(self, quantiles: dict[str, list[float]], fixed: Mapping[str, Value], plans: Sequence[Plan]) -> None:
        super().__init__({name: stats.norm() for name in quantiles} | dict(fixed))
        self._quantiles = quantiles
        self._theta = np.concatenate([plan.theta for plan in plans])[-_RUNS:]
        self._z = np.concatenate([plan.z for plan in plans])[-_RUNS:]

    def quantiles(self) -> dict[str, list[float]]:
        """The lost prior's, by which an estimator knows it."""
        return self._quantiles

    def to_normal(self, theta: Array, rng: np.random.Generator) -> Array:
        # A little smoothing, since a discrete parameter has several z for one θ.
        return RBFInterpolator(self._scores(self._theta), self._z, smoothing=1e-3)(self._scores(theta))

    def _scores(self, theta: Array) -> Array:
        """Normal scores among the runs, on which no parameter is skewed."""
        columns = []
        for values, known in zip(theta.T, self._theta.T, strict=True):
            distinct, counts = np.unique(known, return_counts=True)
            columns.append(np.interp(values, distinct, ndtri((counts.cumsum() - counts / 2) / len(known))))
        return np.column_stack(columns)
