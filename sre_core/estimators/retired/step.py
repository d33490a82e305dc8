"""A Student-t likelihood for each step, given what `history` recalls before it."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import CHUNK, Scores, Seen
from sre_core.estimators.retired import student
from sre_core.estimators.retired.history import History
from sre_core.estimators.retired.polynomial import Polynomial
from sre_core.files.codec import stored


@stored("steps")
@dataclass(frozen=True)
class Steps:
    """One channel's model."""

    history: History
    scored: Array
    """Which of the history's steps."""
    limits: Array
    """(2, features, 1): the range that was seen. Beyond it, products and hinges would run wild."""
    terms: tuple[Array, ...]
    weights: tuple[Array, ...]

    def prepare(self, series: Array) -> list[Array]:
        """The steps' values (g, steps), and then each output's terms (g, f, steps)."""
        features, y = self.history(series, self.scored)
        features = features.clip(*self.limits)
        return [y, *(_evaluate(terms, features) for terms in self.terms)]

    def log_likelihood(self, psi: Array, y: Array, *values: Array) -> Array:
        """(g, m), for ψ (m, K) and what `prepare` gave."""
        betas, total = [(psi @ w.T).astype(np.float32) for w in self.weights], np.empty((len(y), len(psi)))
        size = max(1, CHUNK // y.shape[1])
        group = max(1, size // len(psi))
        for i, j in product(range(0, len(y), group), range(0, len(psi), size)):
            rows, columns = slice(i, i + group), slice(j, j + size)
            outputs = [beta[columns] @ value[rows] for beta, value in zip(betas, values, strict=True)]
            total[rows, columns] = student.log_density(y[rows, None], outputs).sum(axis=2)
        return total


@stored("step head")
@dataclass(frozen=True)
class Stepwise:
    polynomial: Polynomial
    channels: tuple[Steps, ...]

    def bind(self, seen: Seen) -> Scores:
        prepared = [(channel, channel.prepare(seen.series)) for channel in self.channels]

        def score(z: Array, rows: slice = slice(None)) -> Array:
            psi = self.polynomial(z)
            return np.sum([[one.log_likelihood(psi, *(x[rows] for x in parts))] for one, parts in prepared], axis=0)

        return score

    def against(self, seen: Seen, draws: Array) -> Array:
        """The draw that suits the data best, so that the posterior's width is not held against them."""
        return self.surprises(seen, draws[[self.bind(seen)(draws)[0].sum(axis=0).argmax()]])

    def surprises(self, seen: Seen, z: Array) -> Array:
        found, psi = np.zeros(seen.series.shape), self.polynomial(z)
        for channel in self.channels:
            y, *values = channel.prepare(seen.series)
            outputs = [((psi @ w.T)[:, None] @ value)[:, 0] for w, value in zip(channel.weights, values, strict=True)]
            found[:, np.flatnonzero(channel.history.mask[:, 0])[channel.scored], channel.history.channels[0]] = (
                student.surprise(y, outputs)
            )
        return found


def _evaluate(terms: Array, features: Array) -> Array:
    """(runs, f, steps), from features (runs, features, steps)."""
    values = np.empty((len(features), len(terms), features.shape[2]), features.dtype)
    for f, (first, second) in enumerate(terms.tolist()):
        values[:, f] = _factor(features, *first)
        if second[0]:
            values[:, f] *= _factor(features, *second)
    return values


def _factor(features: Array, index: float, knot: float, width: float) -> Array:
    x = features[:, int(index)]
    if not width:
        return x
    beyond = x - knot if width > 0 else knot - x
    return (beyond + np.sqrt(beyond * beyond + width * width)) / 2
