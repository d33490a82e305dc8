"""Model error under a declared noise that is the whole likelihood. The filter then gives it outright."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from sre_core.arrays import Array, finite
from sre_core.estimators.allowing.inference import (
    DRIFT_POWER,
    DRIFT_PRIOR,
    OUTLIER,
    Account,
    Inference,
    inference_of,
)
from sre_core.estimators.allowing.wide import Wide
from sre_core.estimators.integral import log_evidence
from sre_core.model_error.discrepancy import Discrepancy
from sre_core.model_error.filtering import Errors, log_likelihood
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.rounds.plan import prior_draws
from sre_core.sampling.posterior import Posterior, sample
from sre_core.sampling.target import Target
from sre_core.sampling.tempering import temper

_GLANCE = 512
"""Draws of one account, at which another is tried before it is sampled."""
UNLIKELY = 0.15
"""A drift that is less likely is left out. It would hardly move an interval, but its far tails would swell every sd."""
GLANCED = 0.08
"""One that is less likely at a glance is not even sampled."""
_NEGLIGIBLE = 0.002
"""The least Bayes factor, at a glance, of outliers alone over a drift."""
_DECLARED_SHARE = 0.2
"""Of a round, for the posterior as declared, however unlikely. It is given beside the other."""
_PARTICLES, _POINTS = 1000, 1024


@dataclass(frozen=True)
class Accounts:
    """Those of one observation. A point is z, followed by the error's own coordinates."""

    discrepancy: Discrepancy
    declared: Target
    frame: Gaussian
    """Of the runs, with the measurement's parameters as in the prior: allowing for error may move them far."""
    particles: int
    always: bool

    def infer(self, declared: Posterior, prior: Prior, rng: np.random.Generator) -> Inference:
        """Once some value looks like an outlier, "outliers alone" is an account too, and as likely as none."""
        plain = Account(1.0, declared, self.discrepancy.prior.none(len(declared.z)))
        logs, accounts = [self._log_plain(declared.z)], [plain]
        if (chance := self._glance(declared.z)) < GLANCED:
            return inference_of(declared, accounts, self.discrepancy, rng, chance, chance, logs[0] - np.log1p(-chance))

        def add(errors: Callable[[Array], Errors], prior_chance: float, power: float) -> Array:
            target, particles = self._target(errors, power), min(self.particles, max(_PARTICLES, 50 * len(prior)))
            drawn = sample(target, self._start, prior, rng, len(declared.z), particles)
            logs.append(_log_evidence(self._target(errors), drawn.z) + np.log(prior_chance))
            accounts.append(Account(1.0, replace(drawn, z=drawn.z[:, : len(prior)]), errors(drawn.z)))
            return drawn.z

        points = add(self._drifting, 1 if self.always else DRIFT_PRIOR, DRIFT_POWER)
        if not self.always and self._outliers_may_do(points[:_GLANCE], rng):
            add(self._outlying, 1 - DRIFT_PRIOR, 1)
        chances = softmax(logs)
        kept = chances * np.r_[1, chances[1] >= UNLIKELY, 1][: len(chances)]
        accounts = [one._replace(chance=chance) for one, chance in zip(accounts, kept / kept.sum(), strict=True)]
        return inference_of(declared, accounts, self.discrepancy, rng, 1 - chances[0], chances[1], logsumexp(logs))

    def wide_draws(self, wide: Target, plain: Wide, rng: np.random.Generator) -> Wide:
        """From those of the `wide` target as declared."""
        if self._glance(declared := plain.z) < UNLIKELY:
            return plain
        target = replace(self, declared=wide)._target(self._drifting, DRIFT_POWER)
        points = temper(target, self._start, rng, len(declared)).z
        odds = _log_evidence(self._target(self._drifting), points) + np.log(DRIFT_PRIOR) - self._log_plain(declared)
        count = int(min(expit(odds), 1 - _DECLARED_SHARE) * len(points))
        z = np.r_[rng.permutation(points)[:count, : declared.shape[1]], rng.permutation(declared)[count:]]
        return Wide(z, points, self._target(self._drifting, DRIFT_POWER)) if odds > 0 else plain._replace(z=z)

    def unsettled(self, z: Array, errors: Errors) -> float:
        """The sd, over draws, of what the emulator's doubt adds to the log likelihood. Zero if it is exact."""
        rows = np.arange(min(len(z), _GLANCE // 2))
        cells, curves, errors = self.discrepancy.cells, self.discrepancy.curves(z[rows]), errors.take(rows)
        doubting, sure = (log_likelihood(cells, one, errors) for one in (curves, curves._replace(own=0 * curves.own)))
        if not errors.share.any():
            doubting = self.declared.terms[0].log_likelihood(z[rows])
        return float(finite((doubting - sure).mean(axis=0)).std())

    @cached_property
    def _start(self) -> Gaussian:
        return self.frame.beside(len(self.discrepancy.prior))

    def _drifting(self, points: Array) -> Errors:
        return self.discrepancy.prior(points[:, len(self.frame.mean) :])

    def _outlying(self, points: Array) -> Errors:
        return self._drifting(points).steady()

    def _none(self, points: Array) -> Errors:
        return self.discrepancy.prior.none(len(points))

    def _target(self, errors: Callable[[Array], Errors], power: float = 1) -> Target:
        (first, *others), d = self.declared.terms, len(self.frame.mean)
        own = replace(
            first,
            sees=slice(None),
            power=power * first.power,
            log_likelihood=lambda points: self.discrepancy.log_likelihood(points[:, :d], errors(points)),
            supports=lambda points: first.supports(points[:, :d]),
        )
        return Target([own, *others])

    def _log_plain(self, z: Array) -> float:
        """The log of the evidence as declared, times its chance."""
        if self.always:
            return -np.inf
        return _log_evidence(self._kinder(z), z) + np.log1p(-DRIFT_PRIOR)

    def _kinder(self, z: Array) -> Target:
        """As declared, by the head or by the filter: neither one's approximations may count as model error."""
        return max(self.declared, self._target(self._none), key=lambda one: np.median(one(z[:: 1 + len(z) // 50])))

    def _glance(self, z: Array) -> float:
        """About the chance of a drift, from draws as declared."""
        if self.always:
            return 1.0
        rows = np.arange(_GLANCE)
        points = np.c_[z[rows * len(z) // _GLANCE], prior_draws(0, rows, len(self.discrepancy.prior))]
        return float(expit(_gain(points, self._target(self._drifting), self._kinder(z)) + logit(DRIFT_PRIOR)))

    def _outliers_may_do(self, points: Array, rng: np.random.Generator) -> bool:
        if _gain(points, self._target(self._outlying), self._target(self._drifting)) < np.log(_NEGLIGIBLE):
            return False
        few, d = points[: _GLANCE // 8], len(self.frame.mean)
        members = range(len(self.discrepancy.cells.low))
        found = (self.discrepancy.departures(member, few[:, :d], self._drifting(few), rng) for member in members)
        return any(one.outlying.mean(axis=0).max() > OUTLIER for one in found)


def _log_evidence(target: Target, z: Array) -> float:
    return log_evidence(target, z, _POINTS)[0]


def _gain(points: Array, new: Target, old: Target) -> float:
    """The log Bayes factor, from draws of the old account. It tends to be too low if the new one is much wider."""
    return float(logsumexp(new.log_likelihood(points) - old.log_likelihood(points)) - np.log(len(points)))
