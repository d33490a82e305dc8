"""A likelihood for series that switch between two hidden states, such as calm and wild.

x[t, c] | state k ~ N(a_kc(z) + b_kc(z)·x[t−1, c], s_kc(z)²),    P(leave state k) = logistic(l_k(z))
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from sre_core.arrays import Array, log_student
from sre_core.estimators.heads.base import CHUNK, Scores, Seen
from sre_core.estimators.retired.polynomial import Polynomial
from sre_core.files.codec import stored
from sre_core.kernels.compiling import compiled
from sre_core.regression.guards import log_scale, tamed
from sre_core.series.values.scaling import Scaling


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
