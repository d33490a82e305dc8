"""Bayes factors between models, from their stored runs.

    log p(y | A) / p(y | B) = log Λ_A(y) / Λ_B(y) − log E_A[C_A | y] + log E_B[C_B | y]

The first term is the log odds that a run with the series y is one of A's, and a classifier gives it. The others undo
the aiming of the runs; for runs from the prior they are the logs of their numbers. See `candidate`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import log_expit, logsumexp, ndtri

from sre_core.arrays import Array
from sre_core.estimators.integral import log_evidence
from sre_core.predictions.evidence.candidate import Candidate
from sre_core.predictions.evidence.odds import log_odds
from sre_core.predictions.evidence.scores import contest
from sre_core.series.layout import Layout
from sre_core.series.values.stabilising import is_whole

STRONG = float(np.log(20))
"""Odds of 20 to 1. A bound below them would decide nothing, so the estimate and its error are given instead."""
_BOUND_ERROR = 1.0
"""A bound rests on having seen no run of one model, and a count of about one is uncertain by about a nat."""
_POINTS = 4096
_STORED_ERROR = 0.15
"""Of a log evidence that allows for model error, and so rests on fewer points in more dimensions."""
_EXACT_SCALE_ERROR = 0.1
"""Of an exact likelihood's log factor. The worse a curve misses the data, the more its emulator's error matters."""


@dataclass(frozen=True)
class Factor:
    """A log Bayes factor."""

    value: float = 0.0
    error: float = 0.0
    bound: bool = False
    """Whether the true one is at least this far from zero, and may be much further."""

    def __neg__(self) -> "Factor":
        return replace(self, value=0.0 - self.value)


@dataclass(frozen=True)
class Ranking:
    against_best: list[Factor]
    against_first: list[Factor]
    method: str


def rank(candidates: Sequence[Candidate], observed: Array, layout: Layout) -> Ranking:
    """For one filled observation (1, T, C). Each model is held against the best, which its runs are most like."""

    @cache
    def between(i: int, j: int) -> Factor:
        if i <= j:
            return Factor() if i == j else -between(j, i)
        return log_bayes_factors(candidates[i], candidates[j], observed, layout)[0]

    models, best = range(len(candidates)), 0
    for i in models:
        best = i if between(i, best).value > 0 else best

    def against_first(i: int) -> Factor:
        own, first = between(i, best), between(0, best)
        if i == 0 or best in (0, i) or (own.bound and first.bound):  # Two bounds say nothing of their difference.
            return between(i, 0)
        value = own.value - first.value
        if (own.bound and value * own.value <= 0) or (first.bound and value * first.value >= 0):
            return between(i, 0)  # Nor does one, if the other model lies beyond it.
        return Factor(value, float(np.hypot(own.error, first.error)), own.bound or first.bound)

    method = "exact likelihood" if all(one.exact for one in candidates) else "classifier"
    return Ranking([between(i, best) for i in models], [against_first(i) for i in models], method)


def log_bayes_factors(a: Candidate, b: Candidate, observed: Array, layout: Layout) -> list[Factor]:
    """For a over b, at each of (k, T, C). Only runs that were drawn from the prior serve more than one."""
    if a.exact and b.exact and len(observed) == 1:
        (first, error), (second, other) = map(_log_evidence, (a, b))
        errors = error, other, a.design_error, b.design_error, _EXACT_SCALE_ERROR * (first - second)
        return [Factor(first - second, float(np.linalg.norm(errors)))]
    if _key(a) > _key(b):  # So that the order of the folders changes nothing but the sign.
        return [-factor for factor in log_bayes_factors(b, a, observed, layout)]
    found = contest(*_alike((a, b), observed, layout), layout)
    draws, most = log_odds(found, (a.misfit, b.misfit)), np.log(min(found.is_first.sum(), (~found.is_first).sum()))
    (first, error), (second, other) = a.density, b.density
    noise = ndtri((np.random.default_rng(0).permutation(draws.shape[1]) + 0.5) / draws.shape[1])
    return [_factor(odds, second - first + np.hypot(error, other) * noise, most) for odds in draws]


def _key(model: Candidate) -> bytes:
    return hashlib.sha256(model.series.tobytes() + model.z.tobytes()).digest()


def _alike(pair: Sequence[Candidate], observed: Array, layout: Layout) -> tuple[list[Candidate], Array]:
    """Where the data and one model are counts, the other's values are rounded: a mass and a density have no ratio."""

    def whole(series: Array) -> Array:
        return is_whole(np.where(layout.mask, series, 0))

    rounded = whole(observed) & (whole(pair[0].series) != whole(pair[1].series))
    models = [replace(one, series=np.where(rounded, one.series.round(), one.series)) for one in pair]
    return models, np.where(rounded, observed.round(), observed)


def _factor(odds: Array, aiming: Array, most: float) -> Factor:
    """From draws of the two parts. n runs cannot show odds beyond about n, and `most` is its log."""
    draws = odds + aiming
    sign = np.sign(np.median(draws))
    least = np.quantile(sign * draws, 0.025)
    if sign * np.median(odds) > most and least > STRONG:
        return Factor(float(sign * min(least, max(most, STRONG))), _BOUND_ERROR, bound=True)
    # The log odds of the mean probability, which are nearer zero than the mean as far as the draws are spread.
    value = float(logsumexp(log_expit(draws)) - logsumexp(log_expit(-draws)))
    return Factor(value, float(np.sqrt(np.mean((draws - value) ** 2))))


def _log_evidence(model: Candidate) -> tuple[float, float]:
    """log ∫ p(y | z)·p(z) dz and its error."""
    assert model.exact
    estimator, observed = model.exact
    value, variance = model.log_evidence, _STORED_ERROR**2
    if value is None:
        value, variance = log_evidence(estimator.target(observed), model.posterior, _POINTS)
    # Squared errors that sum to e, in units of the noise's variance, give a log likelihood the variance e.
    return value, float(np.sqrt(variance + (estimator.temperature.known or 0) * len(model.prior)))
