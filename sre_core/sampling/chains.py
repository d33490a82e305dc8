"""Markov chains for a `Hierarchy`. Given `top` the groups are independent, so all move at once, each by its term."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sre_core.arrays import Array, log_student
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.hierarchy import Hierarchy
from sre_core.priors.prior import log_normal
from sre_core.sampling.moves import renewed
from sre_core.sampling.sites import Guess, Sites

GroupTerms: TypeAlias = Callable[[Array, Array], Array]
"""From z under the member prior (m, groups, d) and any further coordinates (m, ·), to log likelihoods (m, groups)."""
DEGREES = 8
"""Of the Student-t that proposes a group's ε: a guess may be too narrow."""
_RENEWALS = np.array([1.0, 0.6, 0.25, 0.08])
_NARROWEST = 0.3
"""The least sd that a guess gives a discrete parameter's prior."""


@dataclass(frozen=True)
class Model:
    """`top` goes on with `extra` standard normal coordinates, which only the terms see."""

    hierarchy: Hierarchy
    terms: GroupTerms
    groups: int
    extra: int = 0

    @property
    def size(self) -> int:
        """Of `top` without those."""
        return len(self.hierarchy.top)

    @property
    def seen(self) -> Array:
        return np.r_[self.hierarchy.shared[1], self.size + np.arange(self.extra)]

    def log_likelihoods(self, top: Array, own: Array) -> Array:
        return self.terms(self.hierarchy.members(top, own), top[:, self.size :])

    def log_own(self, top: Array, own: Array) -> Array:
        return self.hierarchy.log_own(top[:, : self.size], own)

    def guess(self, sites: Sites, top: Array, beta: float = 1.0) -> Guess:
        hierarchy, k = self.hierarchy, len(self.hierarchy.own)
        ends = np.broadcast_to(np.array([[-1.0], [1.0]]), (len(top), 2, k))
        low, high = hierarchy.drawn(top[:, : self.size], ends, None).swapaxes(0, 1)
        least = np.where(np.array(hierarchy.member.discrete, dtype=bool)[hierarchy.own], _NARROWEST, 1e-6)
        return sites.guess(top, (low + high) / 2, np.maximum(np.abs(high - low) / 2, least), beta)


class Chains:
    """States from prior × likelihood^β."""

    def __init__(self, model: Model, start: Gaussian, count: int, rng: np.random.Generator) -> None:
        """`start` is where the member prior's z is likely to be."""
        self.model, self._rng, self.beta = model, rng, 0.0
        hierarchy, top = model.hierarchy, rng.standard_normal((count, model.size + model.extra))
        top[:, hierarchy.shared[1]] = start.draw(count, rng)[:, hierarchy.shared[0]]
        normal = rng.standard_normal((count, model.groups, len(hierarchy.own)))
        self.top, self.own = top, hierarchy.drawn(top[:, : model.size], normal, rng)
        self.logs, self._priors = model.log_likelihoods(top, self.own), model.log_own(top, self.own)
        self.sites, self._merits = Sites.flat(*normal.shape[1:], top.shape[1]), np.ones(len(_RENEWALS))
        self.past = top
        """Values of `top`, whose shape its moves follow."""

    @property
    def totals(self) -> Array:
        return log_normal(self.top) + (self._priors + self.beta * self.logs).sum(axis=1)

    def refit(self, points: int) -> None:
        if self.own.shape[2]:
            order = np.argsort(-self.totals)
            self.sites = Sites.of(self.model.log_likelihoods, self.top[order], self.own[order], self.model.seen, points)

    def take(self, rows: Array) -> None:
        self.top, self.own, self.logs, self._priors = (x[rows] for x in (self.top, self.own, self.logs, self._priors))

    def share(self, donors: Array) -> None:
        """Give each chain, for each group, the ε of another (chains, groups). That is no move of a Markov chain."""
        guess = self.model.guess(self.sites, self.top, self.beta)
        self._accept(guess.own(guess.white(self.own)[donors, np.arange(self.model.groups)]), np.inf)

    def sweep(self, adapting: bool) -> None:
        guess = self.model.guess(self.sites, self.top, self.beta)
        if self.own.shape[2]:
            self._move_own(guess)
        if self.top.shape[1]:
            self._move_top(guess, adapting)
        if len(free := np.setdiff1d(np.arange(self.top.shape[1]), self.model.seen)):
            self._move_population(free)

    def _move_own(self, guess: Guess) -> None:
        """By renewals of ε under a Student-t, or by the difference of two other chains, which finds their modes too."""
        rng, old, (n, groups, k) = self._rng, guess.white(self.own), self.own.shape
        kinds, squares = rng.choice(5, (n, groups), p=[0.45, 0.2, 0.2, 0.1, 0.05]), (old**2).sum(axis=2)
        s, given = np.where(kinds == 0, 1, 0.5)[..., None], kinds != 0
        precision = rng.gamma((DEGREES + given * k) / 2, 2 / (DEGREES + given * squares))[..., None]
        new = np.sqrt(1 - s * s) * old + s / np.sqrt(precision) * rng.standard_normal(old.shape)
        correction = log_student(squares, DEGREES, k) - log_student((new**2).sum(axis=2), DEGREES, k)
        sizes = np.array([0, 0, 1.7 / np.sqrt(k), 0.4 / np.sqrt(k), 1])[kinds, None]
        new = np.where(sizes > 0, old + sizes * (old[rng.permutation(n)] - old[rng.permutation(n)]), new)
        self._accept(guess.own(new), np.where(kinds < 2, correction, 0))

    def _accept(self, own: Array, correction: Array | float) -> None:
        logs, priors = self.model.log_likelihoods(self.top, own), self.model.log_own(self.top, own)
        with np.errstate(invalid="ignore"):
            taken = self._is_taken(self.beta * (logs - self.logs) + priors - self._priors + correction)
        self.own = np.where(taken[..., None], own, self.own)
        self.logs, self._priors = np.where(taken, logs, self.logs), np.where(taken, priors, self._priors)

    def _move_top(self, guess: Guess, adapting: bool) -> None:
        shares = 0.05 + 0.8 * self._merits / self._merits.sum()
        kinds = self._rng.choice(len(shares), len(self.top), p=shares / shares.sum())
        top, correction = renewed(self.top, self.past, _RENEWALS[kinds], self._rng)
        own = (moved := self.model.guess(self.sites, top, self.beta)).own(guess.white(self.own))
        logs, priors = self.model.log_likelihoods(top, own), self.model.log_own(top, own)
        with np.errstate(invalid="ignore"):
            gain = (priors + self.beta * logs + moved.log_volume - guess.log_volume).sum(axis=1)
            taken = self._is_taken(log_normal(top) + gain - self.totals + correction)
        if adapting:
            rates = (np.bincount(kinds, taken, len(shares)) + 0.01) / np.bincount(kinds, minlength=len(shares)).clip(1)
            self._merits = (
                0.7 * self._merits / self._merits.sum() + 0.3 * (own_merits := rates * _RENEWALS**2) / own_merits.sum()
            )
        self.top[taken], self.own[taken] = top[taken], own[taken]
        self.logs[taken], self._priors[taken] = logs[taken], priors[taken]

    def _move_population(self, columns: Array) -> None:
        """With every group's values held, which needs no likelihood."""
        rng, top = self._rng, self.top.copy()
        one, other = self.past[rng.integers(len(self.past), size=(2, len(top)))][:, :, columns]
        top[:, columns] += 10 ** rng.uniform(-1, 0.3, (len(top), 1)) / np.sqrt(len(columns)) * (one - other)
        priors = self.model.log_own(top, self.own)
        with np.errstate(invalid="ignore"):
            taken = self._is_taken(log_normal(top) - log_normal(self.top) + (priors - self._priors).sum(axis=1))
        self.top[taken], self._priors[taken] = top[taken], priors[taken]

    def _is_taken(self, odds: Array) -> Array:
        return -self._rng.exponential(size=odds.shape) < odds
