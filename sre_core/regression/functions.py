"""The functions ψ(z) among which a smooth coefficient picks its own."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy.special import ndtri

from sre_core.arrays import Array, spread
from sre_core.files.codec import stored

_TRIPLES, _PAIRS = 6, 12
"""Up to so many parameters, ψ has all their products of three, or of two."""
_KNOTS, _STEPS = (0.08, 0.25, 0.5, 0.75, 0.92), np.linspace(0.04, 0.96, 24)
"""Quantiles of the runs, for hinges and for steps."""
_COSTS = {"straight": 0.0, "square": 0.5, "cube": 2.0, "hinge": 2.0, "step": 5.0}
"""In nats, against being picked."""


@stored("functions")
@dataclass(frozen=True)
class Functions:
    """ψ = (1, x, products of x, and hinges and steps of each), for x = (c − centre) / sd.

    c are the pool's coordinates. They are the parameters' own, since most coefficients depend on few of them. A bounded
    one has its z too. The centre is that of the runs that matter most, where all but x are then small.
    """

    bounded: Array
    centre: Array
    sd: Array
    products: Array
    """Rows of three places in (x, 1)."""
    hinges: Array
    steps: Array
    """Knots, (count, d)."""

    @classmethod
    def of(cls, c: Array, near: Array, bounded: Array) -> "Functions":
        d = c.shape[1]
        products = [(i, i, d) for i in range(d)] + [(i, j, d) for i, j in combinations(range(d), 2) if d <= _PAIRS]
        products += combinations_with_replacement(range(d), 3) if d <= _TRIPLES else [(i, i, i) for i in range(d)]
        centre, sd = np.median(c[near], axis=0), spread(c)
        x, some = (c - centre) / sd, slice(None if d <= _PAIRS else 0)
        knots = (np.quantile(x, levels, axis=0)[some] for levels in (_KNOTS, _STEPS))
        return cls(np.flatnonzero(bounded), centre, sd, np.array(products), *knots)

    def __call__(self, c: Array) -> Array:
        x, ones = (c - self.centre) / self.sd, np.ones((len(c), 1))
        # z within ±3.7, beyond which there are no runs.
        z = [ndtri(one[..., self.bounded].clip(1e-4, 1 - 1e-4)) for one in (c, self.centre)]
        beyond, across = (x[:, None] - self.hinges) * np.where(self.hinges < 0, -1, 1), 25 * (x[:, None] - self.steps)
        bends = (beyond + np.sqrt(beyond**2 + 0.1)) / 2, (np.tanh(across) + np.sign(self.steps)) / 2
        products = np.c_[x, ones][:, self.products].prod(axis=2) / 2
        return np.hstack([ones, x, z[0] - z[1], products, *(one.reshape(len(c), -1) for one in bends)])

    @property
    def owners(self) -> Array:
        """(functions, d): which parameters each depends on."""
        d = len(self.centre)
        single = np.eye(d + 1, d, dtype=bool)
        bends = np.tile(single[:d], (len(self.hinges) + len(self.steps), 1))
        return np.r_[single[[d]], single[:d], single[self.bounded], single[self.products].any(axis=1), bends]

    @property
    def costs(self) -> Array:
        d, costs = len(self.centre), _COSTS
        products = np.where(self.products[:, 2] == d, costs["square"], costs["cube"])
        bends = np.repeat([costs["hinge"], costs["step"]], [self.hinges.size, self.steps.size])
        return np.r_[np.full(1 + d, costs["straight"]), np.full(len(self.bounded), costs["square"]), products, bends]
