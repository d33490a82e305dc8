"""A likelihood for each step given the past, learnt from every step of every run.

    log p(x | z) = Σ_c Σ_t log t(x[t, c] | what `history` recalls before it, z)

200 runs of 100 points are 20,000 examples, so a flexible model is well fed where one of whole series starves. It sees
what kernel features blur: nonlinear dynamics, noise that changes over time, and every point of a long series.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import CHUNK, EveryRun, Fitted, Scores, Seen, fitted
from sre_core.estimators.heads.history import History, partners
from sre_core.files.codec import stored
from sre_core.regression import splines, student
from sre_core.regression.coefficients import Polynomial
from sre_core.regression.guards import tamed
from sre_core.series.values.stabilising import dequantised, stabilising

_EXAMPLES = 120_000
"""Steps to learn from, over all runs and channels."""
_SCORED = 3_000
"""Steps of a series to score, over all channels."""
_CELLS = 1_000_000
"""Values on which to choose each channel's partners."""
_FEWEST_RUNS, _FEWEST_STEPS = 20, 8
"""However long the series, scales are set on so many runs; and however many runs, each gives so many steps."""
_LINEAR = 8
"""A candidate term is tried with a coefficient that is linear in at most so many parameters. The cost is their cube."""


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
        return [y, *(splines.evaluate(terms, features) for terms in self.terms)]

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


def learn(runs: EveryRun) -> list[Fitted]:
    length, channels = runs.layout.mask.shape
    typical = runs.series[np.flatnonzero(runs.near)[: max(_FEWEST_RUNS, _EXAMPLES // length)]]
    bent, rng = stabilising(typical, runs.layout.mask, signed=True), np.random.default_rng(0)
    psi, groups, models = runs.polynomial(runs.z), partners(runs.scaling(typical[: 4 + _CELLS // typical[0].size])), []
    for channel, seen in enumerate(runs.layout.mask.T):
        # A step that is the same in every run, such as a fixed start, has no noise to fit, and says nothing.
        steps = np.flatnonzero(np.ptp(typical[:, seen, channel], axis=0) > 0)
        if not len(steps):
            continue
        history = History.of(typical, runs.layout, groups[channel], runs.scaling, bent)
        features, y = _examples(
            history, runs.series, steps, max(_FEWEST_STEPS, _EXAMPLES // (channels * len(psi))), rng
        )
        fit = splines.Fit(features, y, psi, 1 + min(runs.z.shape[1], _LINEAR), runs.near, history.usual())
        limits = np.array([features.min(axis=(0, 2)), features.max(axis=(0, 2))])[:, :, None]
        scored = steps[:: -(-int(runs.layout.mask.sum()) // _SCORED)]
        models.append(
            [Steps(history, scored, limits, tuple(fit.terms), tuple(fit.weights(used))) for used in runs.used]
        )
    return [fitted([Stepwise(runs.polynomial, one) for one in zip(*models, strict=True)])] if models else []


def _examples(
    history: History, series: Array, steps: Array, most: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Features and values of at most `most` of these steps, picked at random for each run."""
    features, values = [], []
    channel, scaling = history.channels[:1], history.scaling.take(np.array([0]))
    y = tamed(scaling(dequantised(series[:, :, channel][:, history.mask[:, 0]], rng))[:, :, 0])
    for rows in np.array_split(np.arange(len(series)), 1 + y.size // _EXAMPLES // 2):
        picks = steps[np.sort(rng.random((len(rows), len(steps))).argsort(axis=1)[:, :most], axis=1)]
        needed, places = np.unique(picks, return_inverse=True)
        features.append(np.take_along_axis(history(series[rows[0] : rows[-1] + 1], needed)[0], places[:, None], 2))
        values.append(np.take_along_axis(y[rows], picks, 1))
    return np.concatenate(features), np.concatenate(values, dtype=np.float32)
