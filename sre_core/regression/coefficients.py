"""Regression coefficients that are smooth functions of z: β_f(z) = Σ_k W[f, k]·ψ_k(z).

W[f, k] has a normal prior whose variance is a product over f and k, set by MacKay's (1992) updates. So the few terms
and parameters that matter are fitted freely, and the rest cost almost nothing. All of a run's steps share its ψ, so
they enter only through two sums: `moments` (runs, f, f) of the information, and `slopes` (runs, f) of the likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.special import ndtri

from sre_core.arrays import Array, spread
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.regression.gaussian_process import Basis
from sre_core.regression.ridge import Affine

_FUNCTIONS, _CENTRES = 26, 100
"""The most that ψ has, since a fit costs the cube of their number; and the runs that its wiggles are built on."""
_ALL_PAIRS, _SQUARES = 5, 12
"""Up to so many parameters, ψ has all their products, or their squares."""


@stored("polynomial")
@dataclass(frozen=True)
class Polynomial:
    """ψ = (1, c, z − c of bounded parameters, products of c), for the pool's coordinates c, standardised.

    The axes are the parameters' own, since most coefficients depend on few of them.
    """

    unwhiten: Affine
    bounded: Array
    mean: Array
    sd: Array
    pairs: Array
    wiggles: Basis | None

    @classmethod
    def of(cls, white: Array, frame: Gaussian, bounded: Array) -> "Polynomial":
        d = len(bounded)
        pairs = np.array(np.triu_indices(d) if d <= _ALL_PAIRS else [np.arange(d * (d <= _SQUARES))] * 2)
        unwhiten, bounded = Affine(frame.root, frame.mean), np.flatnonzero(bounded & (d <= _SQUARES))
        raw = cls(unwhiten, bounded, np.zeros(1), np.ones(1), pairs, None)
        plain = replace(raw, mean=raw._linear(np.zeros((1, d)))[0], sd=spread(raw._linear(white)))
        smooth = d + pairs.shape[1]
        if (count := min(_FUNCTIONS - smooth - len(bounded), 8 * d)) < d:  # Few parameters need few wiggles.
            return plain
        # The kernel's first components are those that the polynomial spans already.
        basis = Basis.of(c := plain._linear(white)[:_CENTRES, :d], smooth + count)
        scales = np.diag(0.2 / spread(basis(c)))[:, smooth:]  # Small, so that the prior favours the polynomial.
        return replace(plain, wiggles=replace(basis, components=basis.components.then(scales)))

    def _linear(self, white: Array) -> Array:
        c = self.unwhiten(white)
        # z within ±3.7, beyond which there are no runs.
        return (np.c_[c, ndtri(c[:, self.bounded].clip(1e-4, 1 - 1e-4))] - self.mean) / self.sd

    def __call__(self, white: Array) -> Array:
        x = self._linear(white)
        parts = [np.ones(len(x)), x, x[:, self.pairs[0]] * x[:, self.pairs[1]] / 2]
        return np.column_stack([*parts, self.wiggles(x[:, : white.shape[1]])] if self.wiggles else parts)


def crossed(moments: Array, left: Array, right: Array) -> Array:
    """Σ_runs moments[f, g]·left[k]·right[l], as (f, k, g, l)."""
    n, f, g = moments.shape
    pairs = (left[:, :, None] * right[:, None, :]).reshape(n, -1)
    return (moments.reshape(n, -1).T @ pairs).reshape(f, g, left.shape[1], -1).transpose(0, 2, 1, 3)


def tolerated(misfit: Array, near: Array) -> Array:
    """Each run's share in a fit: less than 1 as far as its misfit is well above what is typical of the `near` runs.

    Far runs teach the most about slopes, but only as long as a smooth function of z still fits them.
    """
    # Up to half again the typical misfit is chance.
    return np.minimum(1, 1.5 * (np.median(misfit[near]) + 1e-9) / (misfit + 1e-9))


class Coefficients:
    """W while it is being fitted. The first term is the constant."""

    def __init__(self, psi: Array, values: Array, start: float) -> None:
        """`values` are the terms at every step, (runs, f, steps)."""
        self.psi, self.values = psi, values.astype(float)
        self.weights, self.variances = np.zeros((2, values.shape[1], psi.shape[1]))
        self.weights[0, 0], self.variances[:] = start, 1

    def output(self, weights: Array | None = None) -> Array:
        """Σ_f β_f·term_f at every step."""
        beta = self.psi @ (self.weights if weights is None else weights).T
        return (beta[:, None] @ self.values)[:, 0].astype(np.float32)

    def penalty(self, weights: Array) -> float:
        return float((weights**2 / self.variances).sum() / 2)

    def linearise(self, slope: Array, information: Array) -> None:
        """From each step's ∂ log p / ∂ output, and the variance of that."""
        self.weighted = self.values * information[:, None]
        self.moments, self.slopes = self.weighted @ self.values.mT, (self.values @ slope[:, :, None])[:, :, 0]

    def gradient(self, shares: Array) -> Array:
        """Of the log posterior, in units of the prior's sds, with each run counted by its share."""
        plain = (self.slopes * shares[:, None]).T @ self.psi - self.weights / self.variances
        return (plain * np.sqrt(self.variances)).ravel()

    def covariance(self, shares: Array) -> Array:
        """W's posterior covariance, in the same units."""
        return self._inverse(crossed(self.moments, self.psi * shares[:, None], self.psi))

    def _inverse(self, information: Array) -> Array:
        sd = np.sqrt(self.variances).ravel()
        information = information.reshape(len(sd), -1)
        strength = np.diagonal(information) * sd * sd
        # Most weights are soon so tightly held at zero that they need not be solved for together.
        free, covariance = np.flatnonzero(strength > 1e-3), np.diag(1 / (1 + strength))
        if len(free):
            matrix = information[free][:, free] * sd[free] * sd[free, None]
            np.fill_diagonal(matrix, 1 + (1 + 1e-9) * strength[free])
            root = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
            covariance[np.ix_(free, free)] = root.T @ root
        return covariance

    def solve(self, shares: Array, tunings: int = 0) -> Array:
        """W after one step of Fisher scoring, having first updated the prior's variances so many times."""
        information = crossed(self.moments, self.psi * shares[:, None], self.psi).copy()
        for turn in range(tunings + 1):
            covariance, shape = self._inverse(information), self.weights.shape
            weights = self.weights + np.sqrt(self.variances) * (covariance @ self.gradient(shares)).reshape(shape)
            self._covariance = covariance
            if turn < tunings:
                self._tune(weights)
        return weights

    def _tune(self, weights: Array) -> None:
        """Scale each group's variance by its Σ w²/variance, over its number of well-determined weights."""
        sizes = weights**2 / self.variances + 1e-12
        counts = np.maximum(1 - np.diagonal(self._covariance).reshape(weights.shape), 0) + 1e-12
        by_term = sizes[:, 1:].sum(axis=1, keepdims=True) / counts[:, 1:].sum(axis=1, keepdims=True)
        # A third of a weight pulls each change towards none.
        by_basis = ((sizes[:, 1:] / by_term).sum(axis=0) + 0.3) / (counts[:, 1:].sum(axis=0) + 0.3)
        change = np.c_[sizes[:, 0] / counts[:, 0], by_term * by_basis]
        # No leap, since the groups are updated together.
        self.variances = (self.variances * change.clip(0.03, 30)).clip(1e-12, 1e3)
        self.variances[0, 0] = 10  # The constant is always free.

    def advance(self, best: Array, objective: Callable[[Array], float]) -> bool:
        """Move towards `best` as far as does not lower the objective. Gives whether any move was made."""
        least = objective(self.weights) - 0.1  # A tenth of a nat is rounding.
        for size in 0.4 ** np.arange(6):  # Down to a hundredth of the step.
            if objective(weights := self.weights + size * (best - self.weights)) > least:
                self.weights = weights
                return True
        return False

    def misfit(self) -> Array:
        """Per run, the χ² that it would gain from coefficients of its own."""
        ridge = (1e-6 * np.diagonal(self.moments, axis1=1, axis2=2) + 1e-12)[:, :, None] * np.eye(len(self.weights))
        return (self.slopes * np.linalg.solve(self.moments + ridge, self.slopes[:, :, None])[:, :, 0]).sum(axis=1)

    def add(self, values: Array, variances: Array) -> None:
        """New terms start by depending on what the others depend on."""
        shape = self.variances[:, 1:].mean(axis=0)
        shape = np.r_[1, np.sqrt(shape / shape.max()).clip(0.03)]  # Flattened, so that none is shut out.
        self.values = np.concatenate([self.values, values], axis=1)
        self.weights = np.r_[self.weights, np.zeros((len(variances), len(shape)))]
        self.variances = np.r_[self.variances, variances[:, None] * shape]

    def prune(self, best: Array, least: float) -> Array:
        """Drop terms, the weakest first, while one adds less than `least` nats of evidence. Gives those kept.

        `best` is what `solve` last gave. The others' weights are conditioned on the dropped ones being zero.
        """
        (count, size), sd = best.shape, np.sqrt(self.variances)
        mean, covariance, kept = best / sd, self._covariance.reshape(count, size, count, size), np.arange(count)
        while len(kept) > 1:
            blocks = covariance[kept[1:], :, kept[1:]] + 1e-12 * np.eye(size)
            solved = np.linalg.solve(blocks, mean[kept[1:], :, None])[:, :, 0]
            evidence = ((solved * mean[kept[1:]]).sum(axis=1) + np.linalg.slogdet(blocks)[1]) / 2
            if evidence[weakest := evidence.argmin()] >= least:
                break
            column = covariance[:, :, kept[1 + weakest]].reshape(-1, size)
            mean = mean - (column @ solved[weakest]).reshape(mean.shape)
            covariance = covariance - (column @ np.linalg.solve(blocks[weakest], column.T)).reshape(covariance.shape)
            kept = np.delete(kept, 1 + weakest)
        self.weights = (self.weights + mean * sd - best)[kept]
        self.values, self.variances = self.values[:, kept], self.variances[kept]
        return kept
