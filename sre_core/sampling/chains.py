"""Markov chains for a `Hierarchy`. Given `top` the groups are independent, so all move at once, each by its term."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from sre_core.arrays import Array, finite, log_student, spread
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.hierarchy import Hierarchy
from sre_core.priors.prior import log_normal
from sre_core.sampling.moves import renewed
from sre_core.sampling.sites import Guess, Sites

GroupTerms: TypeAlias = Callable[[Array, Array], Array]
"""From z under the member prior (m, groups, d) and any further coordinates (m, ·), to log likelihoods (m, groups)."""
DEGREES = 8
"""Of the Student-t that proposes a group's ε: a guess may be too narrow."""
_RENEWALS = np.array([1.0, 0.6, 0.3, 0.1, 1.0])
"""The last stands for a walk."""
_WIDER, _WIDEST = 1.1, 5.0
"""Than the past of `top`: its renewals, and at most the scatter of a leap."""
_REACHES = (1.0, 0.3)
"""Of the differences that make the guesses, in sds."""
_GROUPS_A_MOVE, _MOVES = 20, 12
"""The population alone moves once a sweep for so many groups, whose terms cost more; and at most so many times."""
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


class _Trial(NamedTuple):
    top: Array
    own: Array
    logs: Array
    priors: Array
    gain: Array
    """In the log density, over the chains' present states."""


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
        self.sites, self._merits = Sites.flat(model.groups, normal.shape[2], top.shape[1]), np.full(len(_RENEWALS), 0.1)
        self.past = top.copy()
        """Values of `top`, whose shape its moves follow."""

    @property
    def totals(self) -> Array:
        return log_normal(self.top) + (self._priors + self.beta * self.logs).sum(axis=1)

    def refit(self) -> None:
        """New guesses are kept if they carry the groups better to other chains' values of `top`."""
        if not self.own.shape[2]:
            return
        rng, old, merits = self._rng, self.sites, []
        new = Sites.of(self.model.log_likelihoods, self.top, self.own, self.model.seen, rng.choice(_REACHES))
        for self.sites in (old, new):
            trial = self._tried(self.top[::-1], self.model.guess(self.sites, self.top, self.beta))
            merits.append(np.median(finite(trial.gain)))
        self.sites = old if merits[0] > merits[1] and len(self.model.seen) else new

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
            for _ in range(np.clip(self.model.groups // _GROUPS_A_MOVE, 1, _MOVES)):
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

    def leap(self) -> None:
        """Newton's step for `top`, and a fresh scatter around its end. That is no move of a Markov chain either.

        Many groups fix `top` so closely that its distance from the start is hundreds of steps. Each chain measures the
        slope and the bend of the density along a few directions of its own, and a quadratic is fitted to them all.
        """
        (n, d), rng, guess = self.top.shape, self._rng, self.model.guess(self.sites, self.top, self.beta)
        if not d:
            return
        frame, (rows, columns) = Gaussian.of(self.past), np.triu_indices(d)
        u = rng.standard_normal((-(-(3 * len(rows) // 2) // n), n, d)) / np.sqrt(d)
        up, down = (
            np.concatenate([self._tried(self.top + s * one @ frame.root, guess).gain for one in u]) for s in (1, -1)
        )
        known = np.abs(up + down) < 10 * np.median(np.abs(np.nan_to_num(up + down, nan=np.inf)))
        if known.sum() < len(rows):
            return
        u, bend = u.reshape(-1, d)[known], np.zeros((d, d))
        bend[rows, columns] = np.linalg.lstsq(u[:, rows] * u[:, columns], -(up + down)[known], 1e-3)[0]
        values, vectors = np.linalg.eigh((bend + bend.T) / 2)
        root = vectors / np.sqrt(np.abs(values).clip(_WIDEST**-2, _WIDEST**2)) @ vectors.T @ frame.root
        slope = np.linalg.lstsq(u @ frame.root, (up - down)[known] / 2)[0]
        centre = self.top.mean(axis=0) + rng.choice([0.1, 0.3, 0.6, 1, 1], (n, 1)) * (slope @ root.T @ root)
        self._adopt(trial := self._tried(centre + rng.standard_normal((n, d)) @ root, guess), trial.gain > -d / 2)
        self.past = self.top.copy()

    def _move_top(self, guess: Guess, adapting: bool) -> None:
        """By renewals in the shape of its past, a little widened; or by a difference of two past values."""
        rng, shares = self._rng, 0.05 + 0.75 * self._merits / self._merits.sum()
        kinds, middle = rng.choice(len(shares), len(self.top), p=shares / shares.sum()), self.past.mean(axis=0)
        top, correction = renewed(self.top, middle + _WIDER * (self.past - middle), _RENEWALS[kinds], rng)
        one, other = self.past[rng.integers(len(self.past), size=(2, len(top)))]
        walks = kinds == len(_RENEWALS) - 1
        top[walks], correction[walks] = (self.top + 1.5 / np.sqrt(top.shape[1]) * (one - other))[walks], 0
        before = self.top.copy()
        self._adopt(trial := self._tried(top, guess), self._is_taken(trial.gain + correction))
        if adapting:
            jumps = np.bincount(kinds, (((self.top - before) / spread(self.past)) ** 2).mean(axis=1), len(shares))
            self._merits = 0.7 * self._merits + 0.3 * (jumps + 1e-3) / np.bincount(kinds, minlength=len(shares)).clip(1)

    def _tried(self, top: Array, guess: Guess) -> "_Trial":
        """With every group's ε held."""
        own = (moved := self.model.guess(self.sites, top, self.beta)).own(guess.white(self.own))
        logs, priors = self.model.log_likelihoods(top, own), self.model.log_own(top, own)
        with np.errstate(invalid="ignore"):
            total = log_normal(top) + (priors + self.beta * logs + moved.log_volume - guess.log_volume).sum(axis=1)
            return _Trial(top, own, logs, priors, total - self.totals)

    def _adopt(self, trial: "_Trial", taken: Array) -> None:
        for ours, theirs in zip((self.top, self.own, self.logs, self._priors), trial, strict=False):
            ours[taken] = theirs[taken]

    def _move_population(self, columns: Array) -> None:
        """With every group's values held, which needs no likelihood. Moves of one column get across a thin past."""
        rng, top = self._rng, self.top.copy()
        one, other = self.past[rng.integers(len(self.past), size=(2, len(top)))][:, :, columns]
        picks = rng.integers(2 * len(columns), size=(len(top), 1))
        shares = np.where(picks < len(columns), picks == np.arange(len(columns)), len(columns) ** -0.5)
        top[:, columns] += 10 ** rng.uniform(-1, 0.3, (len(top), 1)) * shares * (one - other)
        priors = self.model.log_own(top, self.own)
        with np.errstate(invalid="ignore"):
            taken = self._is_taken(log_normal(top) - log_normal(self.top) + (priors - self._priors).sum(axis=1))
        self.top[taken], self._priors[taken] = top[taken], priors[taken]

    def _is_taken(self, odds: Array) -> Array:
        return -self._rng.exponential(size=odds.shape) < odds
