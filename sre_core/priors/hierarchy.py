"""A prior with a value of some parameters for each group:

    p(ψ, θ, η₁ … η_G) = p(ψ, θ) · Π p(η_g | ψ, θ)

The population's parameters ψ only say how the η vary, so no run and no likelihood sees them. Those have the `member`
prior, of (θ, η) for one group. It gives each η coordinates of its own, which do not move with ψ.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from sre_core.arrays import Array
from sre_core.priors.columns import column_of
from sre_core.priors.prior import Prior, log_normal

_PROBES, _BULK = 4096, 0.05
_WITNESSES = 64


@dataclass(frozen=True)
class Hierarchy:
    """A point is `top`, the z of the parameters without `each`; and `own`, each group's z under the member prior."""

    prior: Prior
    population: tuple[str, ...]
    member: Prior

    @classmethod
    def of(cls, prior: Prior, measured: Collection[str] = ()) -> "Hierarchy":
        """`measured` are the entries that the measurement names."""
        if not prior.each:
            return cls(prior, (), prior)
        population, entries = _population(prior, measured), dict(prior.entries)
        z = np.random.default_rng(0).standard_normal((_PROBES, len(prior)))
        for name in prior.each:
            if prior.parents[name]:
                entries[name] = _stand_in(prior, prior.names.index(name), z)
            else:
                entries[name] = {key: value for key, value in entries[name].items() if key != "each"}
        return cls(prior, population, Prior({name: one for name, one in entries.items() if name not in population}))

    @cached_property
    def top(self) -> Array:
        """Where the parameters without `each` are in the prior."""
        return np.flatnonzero([name not in self.prior.each for name in self.prior.names])

    @cached_property
    def own(self) -> Array:
        """Where the others are in the member prior."""
        return np.flatnonzero([name in self.prior.each for name in self.member.names])

    @cached_property
    def shared(self) -> tuple[Array, Array]:
        """Where θ is: in the member prior, and in `top`."""
        names, columns = [self.prior.names[i] for i in self.top], np.setdiff1d(np.arange(len(self.member)), self.own)
        return columns, np.array([names.index(self.member.names[i]) for i in columns], dtype=int)

    def members(self, top: Array, own: Array) -> Array:
        """z under the member prior (m, groups, d), from `top` (m, ·) and `own` (m, groups, ·)."""
        z = np.empty((*own.shape[:2], len(self.member)))
        z[:, :, self.own], z[:, :, self.shared[0]] = own, top[:, None, self.shared[1]]
        return z

    def log_own(self, top: Array, own: Array) -> Array:
        """log p(own | top) for each point and group."""
        found = log_normal(own)
        if linked := [k for k, i in enumerate(self._each) if self.prior.parents[self.prior.names[i]]]:
            theta, values = self._theta(top, own)
            for k in linked:
                ratio = self.prior.log_given(self._each[k], theta) - self.member.log_given(self.own[k], values)
                found += np.nan_to_num(ratio, nan=-np.inf, posinf=-np.inf, neginf=-np.inf).reshape(found.shape)
        return found

    def drawn(self, top: Array, normal: Array, rng: np.random.Generator | None) -> Array:
        """`own` (m, groups, ·) as the prior has it given `top`, from standard normals of that shape."""
        z = np.zeros((*normal.shape[:2], len(self.prior)))
        z[:, :, self.top], z[:, :, self._each] = top[:, None], normal
        return self.as_member(z.reshape(-1, len(self.prior)), rng)[:, self.own].reshape(normal.shape)

    def as_member(self, z: Array, rng: np.random.Generator | None) -> Array:
        """From z under the prior to z under the member prior. A discrete value gets a point of its cell."""
        columns = [self.prior.names.index(name) for name in self.member.names]
        found, theta = z[:, columns], self.prior.from_normal(z)[:, columns]
        for i in self.own:
            if self.prior.parents[self.member.names[i]]:
                found[:, i] = self.member.normal_given(i, theta, rng)
        return found

    def is_possible(self, z: Array) -> Array:
        """Which z under the member prior some population could give. It keeps no order between parameters itself."""
        top = np.random.default_rng(0).normal(0, 1.5, (_WITNESSES, len(z), len(self.top)))
        top[:, :, self.shared[1]], own = z[:, self.shared[0]], np.tile(z[:, None, self.own], (_WITNESSES, 1, 1))
        return self.log_own(top.reshape(len(own), -1), own).reshape(_WITNESSES, -1).max(axis=0) > -np.inf

    def frame(self, top: Array, own: Array, groups: Sequence[str]) -> pd.DataFrame:
        """A column for each parameter in the prior's order, and for one with `each` a column per group."""
        theta, columns = self._theta(top, own)[0].reshape(len(top), len(groups), -1), dict[str, Any]()
        for i, name in enumerate(self.prior.names):
            labels = [column_of(name, group) for group in groups] if name in self.prior.each else [name]
            columns |= {label: self.prior.column(i, theta[:, g, i]) for g, label in enumerate(labels)}
        return pd.DataFrame(columns)

    @cached_property
    def _each(self) -> Array:
        return np.setdiff1d(np.arange(len(self.prior)), self.top)

    def _theta(self, top: Array, own: Array) -> tuple[Array, Array]:
        """A row for each point and group: all the prior's parameters, and the member prior's with `each`."""
        z, member = np.zeros((len(top), len(self.prior))), np.zeros((own.shape[0] * own.shape[1], len(self.member)))
        z[:, self.top], member[:, self.own] = top, own.reshape(len(member), len(self.own))
        theta = np.repeat(self.prior.from_normal(z, self.top), own.shape[1], axis=0)
        theta[:, self._each] = (values := self.member.from_normal(member, self.own))[:, self.own]
        return theta, values


def _population(prior: Prior, measured: Collection[str]) -> tuple[str, ...]:
    """The entries that only parameters with `each` name, directly or through others such."""
    found, users = set[str](), {name: {n for n in prior.names if name in prior.parents[n]} for name in prior.entries}
    free = [name for name in prior.entries if users[name] and name not in (*prior.each, *measured)]
    for _ in free:
        found |= {name for name in free if users[name] <= {*prior.each, *found}}
    return tuple(name for name in prior.entries if name in found)


def _stand_in(prior: Prior, i: int, z: Array) -> Any:
    """About the parameter's law over all populations: a normal, of its logarithm or its logit where it has bounds.

    The true mixture has no smooth quantiles in closed form, and an emulator needs smooth coordinates.
    """
    values, far = prior.from_normal(z)[:, i], prior.from_normal(np.r_[z, 2 * z])
    lows, highs = (np.atleast_1d(ends).astype(float) for ends in prior.given(i, far).support())
    if prior.discrete[i]:
        return stats.randint(max(lows.min(), far[:, i].min()), min(highs.max(), far[:, i].max()) + 1)
    low = lows[0] if (lows == lows[0]).all() else 0 if lows.min() >= 0 else -np.inf
    high, ends = highs[0] if (highs == highs[0]).all() else np.inf, np.quantile(values, [_BULK, 1 - _BULK])
    if np.isfinite(low):
        ends = (ends - low) / (1 if np.isinf(high) else high - low)
        ends = np.log(ends.clip(1e-300)) if np.isinf(high) else special.logit(ends.clip(1e-300, 1 - 1e-15))
    mean, sd = ends.mean(), np.ptp(ends) / (2 * special.ndtri(1 - _BULK))
    if np.isinf(low):
        return stats.norm(mean, sd)
    if np.isinf(high):
        return stats.lognorm(sd, low, np.exp(mean))
    return stats.johnsonsb(-mean / sd, 1 / sd, low, high - low)
