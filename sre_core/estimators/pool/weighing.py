"""The pool's weights: those under which held-out series best pick out their own z.

Two contests are added up. In one, the rivals are the other runs' z. That finds false modes, and assumes nothing about
the design, but a sharp pool wins it at any temperature. In the other, the rivals lie on a line through the true z along
each axis, from very near to far. That is the density of one parameter given the rest, and it never saturates.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import minimize

from sre_core.arrays import Array
from sre_core.regression.guards import decay

MAX_WEIGHT = 2.0
"""A right likelihood has 1, and one that is too wide may need more. A head that needs over 2 is fitting noise."""
_MOST_RUNS, _FREAK = 0.98, 10
"""A freak is a miss so many times as large as any in that share of the runs."""


@dataclass(frozen=True)
class Contest:
    scores: Array
    """(scores, series, contests per series, rivals), relative to the true z, which is among the rivals."""
    base: Array
    """The log odds of each rival before the series is seen, likewise."""

    def without(self, rows: slice) -> "Contest":
        return Contest(np.delete(self.scores, rows, 1), np.delete(self.base, rows, 0))

    def loss(self, weights: Array) -> tuple[float, Array]:
        """The mean over series of Σ_contests log Σ_rivals exp(base + Σ_h w_h·score_h), and its gradient."""
        flat, n = self.scores.reshape(len(weights), -1), len(self.base)
        logits = (weights.astype(flat.dtype) @ flat).reshape(self.base.shape) + self.base
        top = logits.max(axis=2, keepdims=True)
        odds = decay(logits - top)
        totals = odds.sum(axis=2, keepdims=True)
        return float((np.log(totals) + top).sum(dtype=float)) / n, flat @ (odds / totals).ravel() / n


def without_freaks(contests: Sequence[Contest]) -> list[Contest]:
    """With each head's freak misses scaled down to its worst ordinary one.

    The loss is linear in a miss. So one degenerate run, such as a population of 10⁻⁴⁰, could take all weight from the
    best head, and make the pool look no better than chance.
    """
    misses = np.max([contest.scores.max(axis=(2, 3)) for contest in contests], axis=0)
    # A miss of 10 nats is never a freak.
    usual = np.quantile(misses, _MOST_RUNS, axis=1, method="lower", keepdims=True).clip(10)
    shrunk = np.divide(usual, misses, out=np.ones_like(misses), where=misses > _FREAK * usual)
    return [Contest(contest.scores * shrunk[:, :, None, None], contest.base) for contest in contests]


def pool_weights(contests: Sequence[Contest], start: Array | None = None, most: float = MAX_WEIGHT) -> Array:
    """argmin over 0 ≤ w ≤ `most` of the contests' losses + max(0.02, 2/n)·‖w‖²."""
    count, n = contests[0].scores.shape[:2]
    penalty = max(0.02, 2 / n)  # A normal prior with an sd of ½, and a floor for heads that are nearly alike.
    # Heads differ in scale by orders of magnitude.
    unit = np.median(np.abs(contests[0].scores.reshape(count, -1)[:, :: 1 + n * n // 5000]), axis=1).astype(float) + 1

    def objective(scaled: Array) -> tuple[float, Array]:
        weights = scaled / unit
        values, gradients = zip(*(contest.loss(weights) for contest in contests), strict=True)
        return sum(values) + penalty * weights @ weights, (sum(gradients) + 2 * penalty * weights) / unit

    # A weak start, where no contest is saturated.
    first, bounds = np.full(count, 0.1) if start is None else start * unit, [(0, most * u) for u in unit]
    found = minimize(
        objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 150, "ftol": 1e-7}
    )
    return found.x / unit


def cross_weighed(contests: Sequence[Contest], weights: Array, cuts: Array, most: float = MAX_WEIGHT) -> list[Array]:
    """Each contest's logits, pooled by weights chosen without each part, so that no check grades what was tuned."""
    parts = [slice(*cut) for cut in pairwise(cuts)]
    others = [pool_weights([contest.without(part) for contest in contests], weights, most) for part in parts]
    return [
        np.concatenate(
            [np.tensordot(w, contest.scores[:, part], 1) for w, part in zip(others, parts, strict=True)],
            dtype=np.float32,
        )
        for contest in contests
    ]


def gain(contests: Sequence[Contest], weights: Array, some: Array) -> float:
    """The nats by which the pool does worse without `some` of its scores, on average over the contests."""
    rest = [Contest(contest.scores[~some], contest.base) for contest in contests]
    others = pool_weights(rest)
    return float(np.mean([a.loss(others)[0] - b.loss(weights)[0] for a, b in zip(rest, contests, strict=True)]))
