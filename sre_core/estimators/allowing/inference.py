"""A posterior, with what was allowed for in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.model_error.discrepancy import Discrepancy
from sre_core.model_error.filtering import Errors
from sre_core.model_error.paths import Departures
from sre_core.sampling.posterior import Posterior, mixed

if TYPE_CHECKING:
    from sre_core.estimators.estimator import Estimator

DRIFT_PRIOR = 0.2
"""The chance of a drift before the data are seen. Always allowing for one would double a right model's intervals."""
DRIFT_POWER = 0.5
"""The power of the likelihood with a drift. Real error is seldom just such a drift: more of it looks like a change of
the parameters, and at full power the intervals are too narrow by about the root of this."""
OUTLIER = 0.5
"""A value is named as an outlier if it is so likely to be one."""
_TRACED, _TRACED_VALUES, _FEWEST_TRACED = 400, 2_000_000, 10
"""Draws for which the drift is traced through each series: so many, or fewer so as to keep to so many values."""


class Account(NamedTuple):
    """One way of explaining the data: as declared, with outliers, or with a drift as well."""

    chance: float
    posterior: Posterior
    errors: Errors
    """For each draw."""


@dataclass(frozen=True)
class Allowance:
    discrepancy: Discrepancy
    probability: float
    """That the data hold a drift or an outlier."""
    drifting: float
    """That they hold a drift."""
    z: Array
    errors: Errors
    """For each of the posterior's draws. Those as declared have zeros."""
    log_evidence: float | None = None
    """If the likelihood is known with its constant."""
    linearised: Discrepancy | None = None
    """To show the error by, if the draws did not come from the filter, and so may fit the data worse than it could."""

    @property
    def shown(self) -> Discrepancy:
        return self.linearised or self.discrepancy

    @cached_property
    def lasting(self) -> Errors:
        """For drawing the drift where there are no data. Outliers are not drawn, since they have no mean.

        Each one cuts the drift short. But real ones come in clusters, and after many it goes on where it was. So the
        memory is the traced drift's own, within what it would be with those cuts and without.
        """
        cut, cells = self.discrepancy.prior.without_outliers(self.errors), self.discrepancy.cells
        if not (drifts := self.errors.size.any(axis=1)).any():
            return cut
        lag = np.median(cut.memory[drifts])
        pairs = np.zeros(2)
        for c, scale in enumerate(self.discrepancy.prior.scales):
            times, paths = (
                cells.times[cells.channel == c],
                np.vstack([one.drift[:, cells.channel == c] for one in self.traced]),
            )
            later = np.searchsorted(times, times[times + lag <= times[-1]] + lag)
            first, second = paths[:, : len(later)] / scale.unit, paths[:, later] / scale.unit
            pairs += (first * second).sum(), (first**2 + second**2).sum() / 2
        correlation = np.clip(pairs[0] / (pairs[1] + 1e-300), 1e-9, 1 - 1e-9)
        return cut._replace(memory=np.clip(-lag / np.log(correlation), cut.memory, self.errors.memory))

    def departures(self, member: int, rows: Array, rng: np.random.Generator) -> Departures:
        """Of one series, at these draws."""
        return self.discrepancy.departures(member, self.z[rows], self.errors.take(rows), rng)

    def typical_log_likelihood(self, z: Array) -> Array:
        """(g, m), with the error's settings at their medians."""
        typical = Errors(*(np.median(part, axis=0, keepdims=True) for part in self.errors))
        power = DRIFT_POWER if typical.size.any() else 1
        return power * self.discrepancy.log_likelihood(z, typical.take(np.zeros(len(z), dtype=int)))

    @cached_property
    def traced(self) -> list[Departures]:
        """Of each series, at the first draws."""
        cells, rng = self.discrepancy.cells, np.random.default_rng(0)
        rows = np.arange(min(len(self.z), np.clip(_TRACED_VALUES // cells.low.size, _FEWEST_TRACED, _TRACED)))
        return [
            self.shown.departures(member, self.z[rows], self.errors.take(rows), rng) for member in range(len(cells.low))
        ]

    @cached_property
    def outlying(self) -> Array:
        """(series, values): each one's chance of being an outlier."""
        return np.array([one.outlying.mean(axis=0) for one in self.traced])


@dataclass(frozen=True)
class Inference:
    posterior: Posterior
    declared: Posterior
    """With the model taken as exact."""
    allowance: Allowance | None = None
    refit: "Estimator | None" = None
    """If the likeliest account took a fit of its own, on runs with a drift or with gaps for the outliers."""
    unsettled: float = 0.0
    """How much of a declared likelihood's shape is the emulator's doubt, in nats."""

    def first(self, count: int) -> "Inference":
        """With only so many draws. What was allowed for still has them all."""
        return replace(self, posterior=self.posterior.first(count), declared=self.declared.first(count))

    @property
    def error(self) -> Allowance | None:
        """The allowance, if any draw makes use of it."""
        found = self.allowance
        return found if found and (found.errors.size.any() or found.errors.share.any()) else None


def inference_of(
    declared: Posterior,
    accounts: Sequence[Account],
    discrepancy: Discrepancy,
    rng: np.random.Generator,
    probability: float,
    drifting: float,
    log_evidence: float | None = None,
    linearised: Discrepancy | None = None,
) -> Inference:
    """The accounts' chances add up to 1. The other figures are an `Allowance`'s, and count accounts left out too."""
    posterior, picks = mixed([one.posterior for one in accounts], np.array([one.chance for one in accounts]), rng)
    errors = Errors(*map(np.concatenate, zip(*(one.errors for one in accounts), strict=True))).take(picks)
    allowance = Allowance(discrepancy, probability, drifting, posterior.z, errors, log_evidence, linearised)
    return Inference(posterior, declared, allowance)
