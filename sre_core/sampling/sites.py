"""Gaussian guesses at each group's own parameters given the rest, which let all groups follow a move of the rest.

With a quadratic for the group's log likelihood, and a normal of mean m and sd s for its prior,

    own = mean(top) + P(top)^−½ · ε,    P = β·H + diag(1 / s²).

A move of `top` at fixed ε is centred where the data are strong, and non-centred where they are weak (Papaspiliopoulos,
Roberts and Sköld, 2007). A poor guess costs only efficiency.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array


class Guess(NamedTuple):
    """For each point and group."""

    mean: Array
    root: Array
    """P = root·rootᵀ, lower triangular."""

    def white(self, own: Array) -> Array:
        return ((own - self.mean)[..., None, :] @ self.root)[..., 0, :]

    def own(self, white: Array) -> Array:
        return self.mean + np.linalg.solve(self.root.mT, white[..., None])[..., 0]

    @property
    def log_volume(self) -> Array:
        """log |d own / dε|."""
        return -np.log(np.diagonal(self.root, axis1=-2, axis2=-1)).sum(axis=-1)


@dataclass(frozen=True)
class Sites:
    """∂ log L / ∂ own ≈ pull − H·own − K·top, for each group."""

    pull: Array
    bend: Array
    """H, (groups, k, k)."""
    coupling: Array
    """K, (groups, k, len(top))."""

    @classmethod
    def flat(cls, groups: int, k: int, tops: int) -> "Sites":
        return cls(np.zeros((groups, k)), np.zeros((groups, k, k)), np.zeros((groups, k, tops)))

    @classmethod
    def of(
        cls, likelihood: Callable[[Array, Array], Array], top: Array, own: Array, seen: Array, reach: float
    ) -> "Sites":
        """By differences of about `reach` sds, around these points' middle. Only the `seen` columns of `top` count."""
        (groups, k), middle, centre = own.shape[1:], np.median(top, axis=0), np.median(own, axis=0)
        steps, strides = reach * own.std(axis=0).clip(1e-6, 1) / 2, reach * top.std(axis=0)[seen].clip(1e-6, 1)
        axes, signs = np.eye(k + len(seen)), np.array([1, -1])
        # (side of the slope, side of its change, axis of the change, axis of the slope, ·)
        moves = signs.reshape(2, 1, 1, 1, 1) * axes[:k] + signs.reshape(2, 1, 1, 1) * axes[:, None]
        flat, tops = moves.reshape(-1, len(axes)), np.tile(middle, (moves.size // len(axes), 1))
        tops[:, seen] += flat[:, k:] * strides
        logs = likelihood(tops, centre + flat[:, None, :k] * steps).clip(-1e12).T.reshape(groups, *moves.shape[:-1])
        slopes = (logs[:, 0] - logs[:, 1]) / (2 * steps[:, None, None])
        changes = ((slopes[:, 1] - slopes[:, 0]) / (2 * np.c_[steps, np.tile(strides, (groups, 1))][:, :, None])).mT
        values, vectors = np.linalg.eigh((changes[:, :, :k] + changes[:, :, :k].mT) / 2)
        bend, coupling = vectors * values.clip(0, 1e12)[:, None] @ vectors.mT, np.zeros((groups, k, len(middle)))
        coupling[:, :, seen] = changes[:, :, k:]
        return cls(slopes.mean(axis=(1, 2)) + (bend @ centre[..., None])[..., 0] + coupling @ middle, bend, coupling)

    def guess(self, top: Array, mean: Array, sd: Array, beta: float) -> Guess:
        """At the points `top`, where the prior of `own` has these means and sds (points, k)."""
        precision = beta * self.bend + (np.eye(mean.shape[1]) / sd[:, None] ** 2)[:, None]
        precision *= 1 + 1e-9 * np.eye(mean.shape[1])
        pull = beta * (self.pull - np.moveaxis(self.coupling @ top.T, 2, 0)) + (mean / sd**2)[:, None]
        return Guess(np.linalg.solve(precision, pull[..., None])[..., 0], np.linalg.cholesky(precision))
