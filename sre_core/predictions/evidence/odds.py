"""Weighing the estimates of the log odds by how well they tell held-out runs of the two models apart.

    P(x is a run of A) = logistic(log(n_A / n_B) + b + Σ_h w_h·f_h(x)),    w ≥ 0

The weights' posterior is sampled, since it is far from Gaussian where the models separate.
"""

import numpy as np

from sre_core.arrays import Array
from sre_core.predictions.evidence.scores import Contest
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import log_normal
from sre_core.sampling.tempering import temper

_WEIGHT, _WEIGHT_SPREAD = 0.12, 1.3
"""A weight's prior is log-normal: most estimates are worth little, and a right one is worth 1."""
_KNEE = 8.0
"""In nats. Beyond it an estimate is compressed, so that one wild value rules neither the fit nor the answer."""
_CERTAIN = 20.0
"""In nats. Folds that all lie beyond it agree, however far apart, or models that separate would seem in doubt."""
_PARTICLES = 600
_UNSEEN = 0.2
"""In nats: what every estimate may miss alike, and no held-out run can show."""
_SCALE_ERROR, _EXTRAPOLATED = 0.15, 0.7
"""The same as a share of the log odds; and that share for data that are unlike the favoured model's runs."""


def log_odds(contest: Contest, misfits: tuple[bool, bool]) -> Array:
    """Draws (observations, draws) of log Λ_A / Λ_B, whose spread is its error.

    To that of the weights it adds the fits' own, by the jackknife over folds, and the estimates' disagreement.
    """
    base, rng = np.log(contest.is_first.sum() / (~contest.is_first).sum()), np.random.default_rng(0)
    weights, terms = _weights(_terms(contest.held_out), contest.is_first, base), _terms(contest.observed)
    typical, draws = weights.mean(axis=0), terms.mean(axis=1) @ weights.T
    jackknife = (terms.shape[1] - 1) * (terms @ typical).clip(-_CERTAIN, _CERTAIN).var(axis=1)
    # Beyond the odds that the runs can show, estimates agree in all that matters.
    most, shares = np.log(len(contest.is_first) / 2), typical[1:] ** 2 / (typical[1:] ** 2).sum()
    estimates = contest.observed.mean(axis=1).clip(-most, most)
    disagreement = (estimates - (estimates @ shares)[:, None]) ** 2 @ shares
    relative = np.where(np.where(draws.mean(axis=1) > 0, *misfits), _EXTRAPOLATED, _SCALE_ERROR)[:, None]
    # In pairs of opposite sign, so that they add spread and no shift.
    scale, shift = (np.r_[half, -half] for half in rng.standard_normal((2, len(weights))))
    spread = np.sqrt(jackknife + disagreement + _UNSEEN**2)[:, None]
    return base + np.tile(draws, 2) * (1 + relative * scale) + spread * shift


def _terms(estimates: Array) -> Array:
    return np.concatenate([np.ones((*estimates.shape[:-1], 1)), _KNEE * np.arcsinh(estimates / _KNEE)], axis=-1)


def _weights(terms: Array, is_first: Array, base: float) -> Array:
    """Draws of (b, w)."""
    signs, count = np.where(is_first, 1.0, -1.0), terms.shape[1]

    def weights(u: Array) -> Array:
        return np.c_[u[:, 0], _WEIGHT * np.exp(_WEIGHT_SPREAD * u[:, 1:].clip(-9, 9))]

    def target(u: Array) -> Array:
        margins = signs * (base + weights(u) @ terms.T)
        return log_normal(u) - np.logaddexp(0, -margins).sum(axis=1)

    return weights(temper(target, Gaussian(np.zeros(count), np.eye(count)), np.random.default_rng(0), _PARTICLES).z)
