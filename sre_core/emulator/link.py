"""The scale on which a channel is emulated, and the choice of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import regressor
from sre_core.regression.sparse import linear
from sre_core.series.values.stabilising import knees

Variance: TypeAlias = Callable[[Array], Array]
"""From values x (runs, times) to the variance of the noise that they are seen through, in the unit of x."""

_RUNS, _RUNS_EACH, _TIMES = 200, 5, 30
"""Enough to choose among a few links, each of which costs a regression: runs in all, or for each input; and times."""
_STRAIGHT = 1e3
"""A knee so many times the values is never reached."""


@stored("link")
@dataclass(frozen=True)
class Link:
    """x = knee·sinh(u), or knee·sinh²(u) where x must not be negative; for all values, or an entry for each.

    Far above the knee u is a logarithm. Below it, u is x itself or its root, which suits counts and holds their zeros.
    """

    knee: Array
    squared: Array

    def __call__(self, x: Array) -> Array:
        x = x / self.knee
        return np.arcsinh(np.where(self.squared, np.sqrt(np.maximum(x, 0)), x))

    def inverse(self, u: Array) -> tuple[Array, Array]:
        """x, and dx/du. Squared, it is even in u, and so smooth at zero."""
        s = np.sinh(u.clip(-100, 100))
        factor = self.knee * np.where(self.squared, s, 1)
        return factor * s, factor * (1 + self.squared) * np.sqrt(1 + s * s)

    def back(self, u: Array) -> Array:
        """x, as a rising function of u."""
        return self.inverse(np.where(self.squared, u.clip(0), u))[0]


def straight(size: float = 1.0) -> Link:
    """As good as no link, for values of about this size."""
    return Link(np.array(_STRAIGHT * size), np.array(False))


def links(x: Array, squared: Iterable[bool] | None = None) -> list[Link]:
    """From about a logarithm to a root or to none. By default, `squared` ones only if no value is negative."""
    sizes = np.abs(x[x != 0]) if x.any() else np.ones(1)
    options = np.unique(np.r_[knees(sizes), straight(sizes.max()).knee])
    kinds = sorted({False, bool(x.min() >= 0)}) if squared is None else squared
    return [Link(np.array(knee), np.array(kind)) for kind in kinds for knee in options]


def misses(x: Array, predicted: Array, variance: Variance) -> Array:
    """Squared errors in units of the noise. The variance is taken at both ends, since at one it may be zero."""
    return 2 * (x - predicted) ** 2 / (variance(x) + variance(predicted))


class Chooser:
    """Judges links by the errors of a quick fit: linear in a few of the inputs, and smooth in the first `smooth`."""

    def __init__(self, inputs: Array, smooth: int | None = None) -> None:
        self._inputs = inputs[: max(_RUNS, _RUNS_EACH * inputs[:, :smooth].shape[1])]
        self._regress = regressor(self._inputs[:, :smooth])

    def best(self, x: Array, options: Iterable[Link], variance: Variance | None = None) -> tuple[float, Link]:
        """The link with the least loss for values (runs, times), and that loss."""
        some = x[:, :: -(-x.shape[1] // _TIMES)]
        return min(((self._loss(some, link, variance), link) for link in options), key=lambda pair: pair[0])

    def _loss(self, x: Array, link: Link, variance: Variance | None) -> float:
        """The mean log of the errors in x that the link implies: minus a log likelihood, with its Jacobian."""
        u = link(x[: len(self._inputs)])
        errors = self._regress(u - linear(self._inputs, u, np.ones(len(u)))(self._inputs))[1]
        if variance:  # What the noise hides costs nothing.
            predicted = np.r_[link.back(u - errors), x[len(u) :]]
            return float(np.log1p(misses(x, predicted, variance))[: len(u)].mean())
        half = np.abs(errors).mean(axis=0) / 2
        # A zero counts as no sharper than a small value, or a logarithm would win by the zeros alone.
        floor = (u == 0) * np.quantile(np.abs(x[x != 0]), 0.1) if x.any() else 0
        return float(np.log(link.back(u + half) - link.back(u - half) + floor + 1e-100).mean())
