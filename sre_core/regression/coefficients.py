"""Coefficients that are smooth functions of z: β_f(z) = base_f + Σ_k W[f, k]·ψ_k(z), with a sparse W.

Most coefficients depend on one parameter or on none, and each weight that is fitted adds its noise to the posterior.
So a weight is 0 until it gains more nats than it costs. All of a run's steps share its ψ, so they enter only through
two sums: `moments` (runs, f, f) of the information, and `slopes` (runs, f) of the log likelihood.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from sre_core.arrays import Array

WEIGHT, PARAMETER = 1.75, 1.75
"""The nats that each weight costs, and each parameter that a coefficient comes to depend on."""
_ADDED, _MOST = 25, 250
"""Weights in one step, and in all."""
_ECHO = 0.02
"""A weight that gains less than this share of the best one may only echo the curvature that a step leaves out."""
_MISFITS, _LEVERAGE, _FAR = (1.8, 4.0), 3.0, 0.6
"""So many times the typical misfit is chance, for a far run and for a near one; so many times the typical information
is the most that a run counts for; and a far run's share."""


class Local(NamedTuple):
    """The runs' log likelihood around the present coefficients."""

    slopes: Array
    moments: Array

    def misfit(self, steps: Array) -> Array:
        """Per run, the χ² that it would gain from coefficients of its own."""
        own = np.diagonal(self.moments, axis1=1, axis2=2)
        ridge = (0.03 * own + 1e-9)[:, :, None] * np.eye(own.shape[1])
        found = (self.slopes * np.linalg.solve(self.moments + ridge, self.slopes[:, :, None])[:, :, 0]).sum(axis=1)
        # Where the moments are the scores' own squares, the misfit is part of them.
        return found / (1 - found / (steps + own.shape[1])).clip(0.02)


def tolerated(local: Local, steps: Array, near: Array) -> Array:
    """Each run's share in a fit: less than 1 as far as it is unlike the `near` runs, in misfit or in information.

    Far runs teach the most about slopes, but only as long as a smooth function of z still fits them.
    """
    misfit, own = local.misfit(steps), np.diagonal(local.moments, axis1=1, axis2=2)
    misfit = misfit / (np.median(misfit[near]) + 1e-9)
    sizes = (own / (np.median(own[near], axis=0) + 1e-9)).mean(axis=1)
    calm = near & (sizes <= np.quantile(sizes[near], 0.75))
    usual = local.moments[calm].mean(axis=0)
    leverage = np.tensordot(local.moments, np.linalg.inv(usual + np.diag(1e-3 * np.diagonal(usual) + 1e-9)), 2)
    leverage /= np.median(leverage[near]) + 1e-9
    fits = np.minimum(1, np.take(_MISFITS, near.astype(int)) / (misfit + 1e-9)) ** 2
    return fits * np.minimum(1, _LEVERAGE / (leverage + 1e-9)) * np.where(near, 1, _FAR)


class Dictionary(NamedTuple):
    """ψ of the runs; and for each function, its parameters and what else it costs."""

    psi: Array
    owners: Array
    costs: Array

    @property
    def linear(self) -> Array:
        """ψ's constant and straight lines."""
        return self.psi[:, : 1 + self.owners.shape[1]]


@dataclass(frozen=True)
class Coefficients:
    """W while it is being fitted. Each coefficient's first weight is always there."""

    dictionary: Dictionary
    base: Array
    sd: Array
    """Of each coefficient's weights, in their normal prior."""
    weights: Array

    @classmethod
    def none(cls, dictionary: Dictionary) -> "Coefficients":
        return cls(dictionary, np.empty(0), np.empty(0), np.empty((0, len(dictionary.costs))))

    def added(self, base: Array, sd: float, weights: Array | None = None) -> "Coefficients":
        weights = np.zeros((len(base), self.weights.shape[1])) if weights is None else weights
        sds = np.r_[self.sd, np.full(len(base), sd)]
        return Coefficients(self.dictionary, np.r_[self.base, base], sds, np.r_[self.weights, weights])

    def take(self, rows: Array) -> "Coefficients":
        return Coefficients(self.dictionary, self.base[rows], self.sd[rows], self.weights[rows])

    def whole(self, weights: Array | None = None) -> Array:
        """W with the base added, so that β = Wψ."""
        return (self.weights if weights is None else weights) + np.outer(self.base, np.eye(1, self.weights.shape[1]))

    def costs(self, weights: Array) -> Array:
        """Of each coefficient's weights but the first, in nats."""
        used, (_, owners, costs) = weights[:, 1:] != 0, self.dictionary
        return used @ (WEIGHT + costs[1:]) + PARAMETER * (used @ owners[1:]).sum(axis=1)

    def penalty(self, weights: Array) -> float:
        return float(((weights / self.sd[:, None]) ** 2).sum() / 2 + self.costs(weights).sum())


class Quadratic:
    """The log posterior of W, to second order, while weights are picked and dropped. Each run counts by its share.

    `damping` is the share of each weight's information that is added to it, to shorten the step (Marquardt, 1963).
    """

    def __init__(self, coefficients: Coefficients, local: Local, shares: Array, damping: Array | float = 0.0) -> None:
        self.coefficients, self.local, self.damping = (
            coefficients,
            local,
            np.reshape(damping, (-1, 1)) + 1e-5,
        )  # Moments are rounded.
        self.psi, self.shares = coefficients.dictionary.psi, shares
        self.gradient = (local.slopes.T * shares) @ self.psi - coefficients.weights / coefficients.sd[:, None] ** 2
        self.own = (np.diagonal(local.moments, axis1=1, axis2=2).T * shares) @ self.psi**2
        used = coefficients.weights != 0
        used[:, 0] = True
        self.rows, self.columns = np.nonzero(used)
        self._factorise()

    def _factorise(self) -> None:
        f, k = self.rows, self.columns
        matrix = np.empty((len(f), len(f)))
        weighted = self.psi[:, k] * self.shares[:, None]
        for row in np.unique(f):
            matrix[f == row] = self.psi[:, k[f == row]].T @ (self.local.moments[:, row].take(f, axis=1) * weighted)
        matrix[np.diag_indices(len(f))] = self._diagonal()[f, k]
        self.root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
        self.covariance = self.root.T @ self.root
        self.present = self.coefficients.weights[f, k]
        self.mode = self.present + self.covariance @ self.gradient[f, k]

    def _diagonal(self) -> Array:
        return self.own * (1 + self.damping) + 1 / self.coefficients.sd[:, None] ** 2

    def _against(self, f: Array, k: Array) -> Array:
        """The information between these weights and all, (len(f), coefficients·functions)."""
        moments, psi = self._single
        left = moments[f] * (self.psi[:, k].T * self.shares).astype(np.float32)[:, None]
        return (left.reshape(-1, len(psi)) @ psi).reshape(len(f), -1)

    @cached_property
    def _single(self) -> tuple[Array, Array]:
        return np.ascontiguousarray(np.moveaxis(self.local.moments, 0, 2), np.float32), self.psi.astype(np.float32)

    def best(self) -> Array:
        return self._spread(self.mode)

    def start(self) -> Array:
        """The present W, moved only as far as dropping weights asks."""
        return self._spread(self.present)

    def _spread(self, values: Array) -> Array:
        weights = np.zeros_like(self.coefficients.weights)
        weights[self.rows, self.columns] = values
        return weights

    def pick(self, least: float = 0.0) -> None:
        """Add the weights that gain more than they cost, the best first."""
        (_, owners, costs), shape = self.coefficients.dictionary, self.gradient.shape
        explained = np.empty((len(self.rows) + _ADDED, self.gradient.size))
        explained[: (count := len(self.rows))] = self.root @ self._against(self.rows, self.columns)
        pull = self.gradient.ravel() - self.root @ self.gradient[self.rows, self.columns] @ explained[:count]
        left = (diagonal := self._diagonal().ravel()) - np.einsum("ij,ij->j", explained[:count], explained[:count])
        used = np.zeros(shape, dtype=bool)
        used[self.rows, self.columns] = True
        while count < min(len(explained), _MOST):
            prices = WEIGHT + costs + PARAMETER * (~(used @ owners) @ owners.T.astype(float))
            gains = (pull**2 / (2 * np.maximum(left, 1e-4 * diagonal))).reshape(shape) - prices
            gains[used] = 0
            f, k = np.unravel_index(best := gains.argmax(), shape)
            if gains[f, k] <= (least := max(least, _ECHO * gains[f, k])):
                break
            root = np.sqrt(max(left[best], 1e-4 * diagonal[best]))
            column = (
                self._against(np.array([f]), np.array([k]))[0] - explained[:count, best] @ explained[:count]
            ) / root
            pull, left = pull - column * pull[best] / root, left - column**2
            explained[count], used[f, k], count = column, True, count + 1
        if count > len(self.rows):
            self.rows, self.columns = np.nonzero(used)
            self._factorise()

    def drop(self, optional: Array | None = None, price: Array | None = None) -> Array:
        """Set to 0 the weights that no longer pay, and the `optional` coefficients that gain less than their `price`.

        The others move to make up for them. Gives which coefficients are kept.
        """
        (_, owners, costs), kept = self.coefficients.dictionary, np.ones(len(self.gradient), dtype=bool)
        alive, own = np.ones(len(self.rows), dtype=bool), owners[self.columns].astype(int)
        own_price = 0 if price is None else price[self.rows]
        while True:
            counts = np.zeros((len(kept), own.shape[1]), int)
            np.add.at(counts, self.rows[alive], own[alive])
            prices = WEIGHT + costs[self.columns] + PARAMETER * (own * (counts[self.rows] == 1)).sum(axis=1)
            # A little below what a new one must gain, so that a weight does not come and go.
            gains = self.mode**2 / (2 * np.diagonal(self.covariance).clip(1e-300)) - 0.85 * prices
            alone = np.bincount(self.rows[alive], minlength=len(kept))[self.rows] == 1
            may = self.columns > 0 if optional is None else (self.columns > 0) | (alone & optional[self.rows])
            gains = np.where(alive & may, np.where(self.columns > 0, gains, gains + 0.85 * prices - own_price), np.inf)
            if gains[worst := gains.argmin()] >= 0:
                return kept
            along = self.covariance[worst] / self.covariance[worst, worst]
            self.covariance = self.covariance - np.outer(along, self.covariance[worst])
            alive[worst], kept[self.rows[worst]] = False, self.columns[worst] > 0
            self.mode, self.present = ((x - along * x[worst]) * alive for x in (self.mode, self.present))


def fitted(coefficients: Coefficients, local: Local, least: float = 0.0) -> Coefficients:
    """For a log likelihood that is quadratic."""
    (quadratic := Quadratic(coefficients, local, np.ones(len(local.slopes)))).pick(least)
    quadratic.drop()
    return replace(coefficients, weights=quadratic.best())
