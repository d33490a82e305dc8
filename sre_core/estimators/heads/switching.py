"""A likelihood for series that switch between two hidden states, such as calm and wild.

    x[t, c] | state k ~ N(a_kc(z) + b_kc(z)·x[t−1, c], s_kc(z)²),    P(leave state k) = logistic(l_k(z))

Moving averages of the past cannot stand in for such a state: they forget at one rate, whatever they see.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from sre_core.arrays import Array, log_student
from sre_core.estimators.heads.base import CHUNK, HIDDEN_STATE_CHANNELS, EveryRun, Fitted, Scores, Seen, fitted
from sre_core.files.codec import stored
from sre_core.kernels.compiling import compiled
from sre_core.regression.coefficients import Coefficients, Polynomial
from sre_core.regression.guards import log_scale, tamed
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import dequantised

_FEWEST_STEPS, _MOST_STEPS = 40, 1000
"""A shorter series hardly switches. Of a longer one only the start is read, to save time."""
_ROUNDS, _ALIKE = 24, 4
"""Of expectation-maximisation; and those in which the states are still alike, and learn what differs between runs."""
_LEAVING = -2.5
"""The logit that each state starts with: a stay of a dozen steps."""


@stored("switching head")
@dataclass(frozen=True)
class Switching:
    polynomial: Polynomial
    scaling: Scaling
    rows: Array
    """The times at which every channel is observed."""
    means: Array
    """W of (a, b), as (channels, 2 states, 2, K)."""
    log_sds: Array
    """(channels, 2 states, K)."""
    leaving: Array
    """(2 states, K)."""

    def bind(self, seen: Seen) -> Scores:
        steps, size = _steps(self.scaling(seen.series[:, self.rows])), CHUNK // len(self.rows)

        def score(z: Array, rows: slice = slice(None)) -> Array:
            terms, y = (part[rows] for part in steps)
            psi, total = self.polynomial(z).T, np.empty((len(y), len(z)))
            means, log_sds = ((w @ psi).astype(np.float32) for w in (self.means, self.log_sds))
            leaving = _chances(self.leaving @ psi)
            for i, j in np.ndindex(len(y), -(-len(z) // size)):
                part = slice(j * size, (j + 1) * size)
                errors = y[i, :, None, None] - means[..., part].mT @ terms[i, :, None]
                total[i, part] = _filter(_log_densities(errors, log_sds[:, :, part, None]), leaving[:, part])[0]
            return total[None]

        return score


def _chances(logits: Array) -> Array:
    """Never so near 0 or 1 that a state cannot be left, or kept."""
    return expit(logits.clip(-12, 12))


def _steps(scaled: Array) -> tuple[Array, Array]:
    """The terms (1, x[t−1]) as (n, C, 2, steps), and x[t] as (n, C, steps)."""
    x = np.ascontiguousarray(tamed(scaled).mT, np.float32)
    return np.stack([np.ones_like(x[:, :, 1:]), x[:, :, :-1]], axis=2), x[:, :, 1:]


def _log_densities(errors: Array, log_sds: Array) -> Array:
    """(2, n, steps) from errors (C, 2, n, steps). The tails are those of t with 30 degrees, so no outlier rules."""
    log_sds = log_scale(log_sds)
    return (log_student((errors * np.exp(-log_sds)) ** 2, 30.0) - log_sds).sum(axis=0)


def _filter(logs: Array, leaving: Array) -> tuple[Array, Array]:
    """The log likelihood of each of n series, and P(state 1 | steps so far) as (n, steps)."""
    # Past 25 nats a state is certain, and 1 − share must not round to 0.
    share = 1 / (1 + np.exp((logs[0] - logs[1]).clip(-25, 25).astype(float)))
    evidence, filtered = _forward(share, *np.ascontiguousarray(leaving))
    either = np.maximum(*logs) + np.log1p(np.exp(-np.abs(logs[0] - logs[1]).clip(0, 25)))
    return evidence + either.sum(axis=1), filtered


@compiled(nogil=True)
def _forward(share: Array, enter: Array, leave: Array) -> tuple[Array, Array]:
    """`share` is state 1's part of the two densities' sum."""
    evidence, filtered = np.zeros(len(share)), np.empty_like(share)
    for i in range(len(share)):
        chance, product = enter[i] / (enter[i] + leave[i]), 1.0
        for t in range(share.shape[1]):
            both = chance * share[i, t] + (1 - chance) * (1 - share[i, t])
            filtered[i, t] = chance * share[i, t] / both
            chance, product = enter[i] + filtered[i, t] * (1 - leave[i] - enter[i]), product * both
            if product < 1e-200:  # Before it underflows.
                evidence[i], product = evidence[i] + np.log(product), 1.0
        evidence[i] += np.log(product)
    return evidence, filtered


def smooth(filtered: Array, enter: Array, leave: Array) -> tuple[Array, Array]:
    """Given all steps: P(state) as (2, n, steps), and the expected number of times that each is left, (2, n)."""
    ahead = enter[:, None] + filtered * (1 - leave - enter)[:, None]
    # The chance of having been in state 1, given the next state.
    after_0, after_1 = filtered * leave[:, None] / (1 - ahead), filtered * (1 - leave[:, None]) / ahead
    chance = filtered.copy()
    for t in reversed(range(filtered.shape[1] - 1)):
        chance[:, t] = after_0[:, t] + (after_1[:, t] - after_0[:, t]) * chance[:, t + 1]
    left = np.array([chance[:, 1:] * (1 - after_1[:, :-1]), (1 - chance[:, 1:]) * after_0[:, :-1]]).sum(axis=2)
    return np.array([1 - chance, chance]), left


def learn(runs: EveryRun) -> list[Fitted]:
    """By expectation-maximisation, from two states that differ in level and spread."""
    rows = np.flatnonzero(runs.layout.mask.all(axis=1))[:_MOST_STEPS]
    channels = runs.layout.mask.shape[1]
    if len(rows) < _FEWEST_STEPS or channels > HIDDEN_STATE_CHANNELS:
        return []
    n = runs.enough(channels * len(rows))
    terms, y = _steps(runs.scaling(dequantised(runs.series[:n, rows], np.random.default_rng(0))))
    psi, shares, cells = runs.polynomial(runs.z[:n]), np.ones(n), list(np.ndindex(channels, 2))
    means = [Coefficients(psi, terms[:, c], 0) for c, _ in cells]
    log_sds = [Coefficients(psi, np.ones((n, 1, 1)), 0) for _ in cells]
    leaving = [Coefficients(psi, np.ones((n, 1, 1)), _LEAVING) for _ in range(2)]

    def outputs(parts: list[Coefficients]) -> Array:
        return np.reshape([part.output() for part in parts], (channels, 2, n, -1))

    def update(part: Coefficients, slope: Array, information: Array, most: float = np.inf) -> None:
        part.linearise(slope, information)
        step = part.solve(shares, tunings=1) - part.weights
        # A run far from the fit must not throw an exponential's argument far past its best value.
        step *= min(1, most / (np.abs(psi @ step[0]).max() + 1e-12))
        part.slopes -= (part.moments @ (psi @ step.T)[:, :, None])[:, :, 0]
        part.weights += step

    states, errors = np.full((2, *y[:, 0].shape), 0.5), np.repeat(y.transpose(1, 0, 2)[:, None], 2, axis=1)
    for turn in range(_ROUNDS):
        if turn == _ALIKE:  # Part them by half an sd in level, and a factor of about two in spread.
            for (_, k), mean, log_sd in zip(cells, means, log_sds, strict=True):
                mean.weights[0, 0] += (k - 0.5) * 0.5 * np.exp(log_sd.weights[0, 0])
                log_sd.weights[0, 0] += (k - 0.5) * 0.8
        errors, scales = y.transpose(1, 0, 2)[:, None] - outputs(means), log_scale(outputs(log_sds))
        if turn >= _ALIKE:
            chances = _chances(np.array([part.output()[:, 0] for part in leaving], dtype=float))
            states, left = smooth(_filter(_log_densities(errors, scales), chances)[1], *chances)
            for part, chance, count, time in zip(leaving, chances, left, states[:, :, :-1].sum(axis=2), strict=True):
                update(part, (count - chance * time)[:, None], (time * chance * (1 - chance))[:, None], 2)
        for (c, k), mean, log_sd in zip(cells, means, log_sds, strict=True):
            precision = np.exp(-2 * scales[c, k])
            weights = states[k] * precision * 31 / (30 + precision * errors[c, k] ** 2)  # The weights of that t.
            update(mean, weights * errors[c, k], weights)
            time, squares = (part.sum(axis=1, keepdims=True) for part in (states[k], weights * errors[c, k] ** 2))
            update(log_sd, squares - time, 2 * time, 2)

    def head(used: Array) -> Switching:
        a, s, chance = (np.array([part.solve(used[:n]) for part in parts]) for parts in (means, log_sds, leaving))
        shape = (channels, 2, -1, psi.shape[1])
        return Switching(runs.polynomial, runs.scaling, rows, a.reshape(shape), s.reshape(shape)[:, :, 0], chance[:, 0])

    return [fitted([head(used) for used in runs.used])]
