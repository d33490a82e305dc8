"""The functions ψ(z) among which a smooth coefficient picks its own."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.files.codec import stored

_TRIPLES, _PAIRS = 6, 12
"""Up to so many parameters, ψ has all their products of three, or of two."""
_KNOTS, _STEPS = (0.08, 0.25, 0.5, 0.75, 0.92), np.linspace(0.04, 0.96, 24)
"""Quantiles of the runs, for hinges and for steps."""
_SQUARE, _CUBE, _HINGE, _STEP = 0.5, 2.0, 2.0, 5.0
"""In nats, against being picked."""


class Curves(NamedTuple):
    """Other scales of the parameters, such as their own values or their logarithms, as tables."""

    owners: Array
    """Each one's parameter."""
    knots: Array
    values: Array
    """(curves, points): the parameter's coordinate, rising, and the other scale there."""

    def only(self, columns: Array) -> "Curves":
        """Of these parameters, numbered afresh."""
        rows, places = np.nonzero(self.owners[:, None] == columns)
        return Curves(places, self.knots[rows], self.values[rows])


@stored("functions")
@dataclass(frozen=True)
class Functions:
    """ψ = (1, x, `Curves`, products of x, and hinges and steps of each), for x = (c − centre) / sd.

    c are the pool's coordinates. They are the parameters' own, since most coefficients depend on few of them. The
    centre is that of the runs that matter most, where all but x are then small.
    """

    centre: Array
    sd: Array
    curves: tuple[Array, Array, Array]
    products: Array
    """Rows of three places in (x, 1)."""
    hinges: Array
    steps: Array
    """Knots, (count, d)."""

    @classmethod
    def of(cls, c: Array, near: Array, curves: Curves) -> "Functions":
        d = c.shape[1]
        products = [(i, i, d) for i in range(d)] + [(i, j, d) for i, j in combinations(range(d), 2) if d <= _PAIRS]
        products += combinations_with_replacement(range(d), 3) if d <= _TRIPLES else [(i, i, i) for i in range(d)]
        centre, sd = np.median(c[near], axis=0), spread(c)
        x, some = (c - centre) / sd, slice(None if d <= _PAIRS else 0)
        values = (curves.values - _along(curves, centre[None]).T) / spread(_along(curves, c))[:, None]
        knots = (np.quantile(x, levels, axis=0)[some] for levels in (_KNOTS, _STEPS))
        return cls(centre, sd, (curves.owners, curves.knots, values), np.array(products), *knots)

    def __call__(self, c: Array) -> Array:
        x, ones = (c - self.centre) / self.sd, np.ones((len(c), 1))
        beyond, across = (x[:, None] - self.hinges) * np.where(self.hinges < 0, -1, 1), 25 * (x[:, None] - self.steps)
        bends = (beyond + np.sqrt(beyond**2 + 0.1)) / 2, (np.tanh(across) + np.sign(self.steps)) / 2
        products = np.c_[x, ones][:, self.products].prod(axis=2) / 2
        return np.hstack(
            [ones, x, _along(Curves(*self.curves), c), products, *(one.reshape(len(c), -1) for one in bends)]
        )

    @property
    def owners(self) -> Array:
        """(functions, d): which parameters each depends on."""
        d = len(self.centre)
        single = np.eye(d + 1, d, dtype=bool)
        bends = np.tile(single[:d], (len(self.hinges) + len(self.steps), 1))
        return np.r_[single[[d]], single[:d], single[self.curves[0]], single[self.products].any(axis=1), bends]

    @property
    def costs(self) -> Array:
        d, bends = len(self.centre), np.repeat([_HINGE, _STEP], [self.hinges.size, self.steps.size])
        return np.r_[np.zeros(1 + d + len(self.curves[0])), np.where(self.products[:, 2] == d, _SQUARE, _CUBE), bends]


def _along(curves: Curves, c: Array) -> Array:
    """(m, curves)."""
    return np.reshape([np.interp(c[:, k], *table) for k, *table in zip(*curves, strict=True)], (-1, len(c))).T
