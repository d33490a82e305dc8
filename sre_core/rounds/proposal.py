"""The distribution that a later round draws its runs from."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.priors.prior import Prior
from sre_core.rounds.sobol import spread_over

_WIDE, _LEAD = 0.1, 0.25
"""The shares of a round that look for modes which the rounds before it have missed: anywhere, and where one may be."""
_SHELL, _PRESSING = 0.1, 0.25
"""Draws press against the edge if that share of them lie within this share of the way to it."""
_MODES = 4
_VALLEY = np.log(4)
"""Two components are separate modes if the density between them falls to a quarter of the lower one's."""


@dataclass(frozen=True)
class Proposal:
    """Where to simulate next, for one observation. Pass it to `fit` with the runs of all rounds."""

    prior: Prior
    mixture: Mixture
    observed: Array

    def sample(self, n: int, rng: np.random.Generator | int | None = None) -> Array:
        """n parameter vectors, as (n, d)."""
        return self.prior.from_normal(spread_over(self.mixture, n, np.random.default_rng(rng)))


def aimed_at(z: Array, lead: Gaussian | None = None) -> Mixture:
    """A round's proposal: the `cover` of these draws, and wide shares for the prior and for any `lead` elsewhere."""
    near, d = cover(z), z.shape[1]
    wide, shares = (Gaussian(np.zeros(d), np.eye(d)), *([lead] if lead else [])), [_WIDE, *([_LEAD] if lead else [])]
    return Mixture(np.r_[(1 - sum(shares)) * near.weights, shares], near.components + wide, wide=len(wide))


def beyond_edge(z: Array, runs: Gaussian, supports: Callable[[Array], Array], rng: np.random.Generator) -> Array:
    """If many draws lie at the edge of the runs, those are spread out from it, as far again as it is from the middle.

    Piled up there they are narrow, and a region that followed them would shrink to a spot of the edge, and stay.
    """
    outward = z - runs.mean
    if (pressing := ~supports(z + _SHELL * outward)).mean() < _PRESSING:
        return z
    moves = rng.uniform(-0.3, 1, (len(z), 1)) * outward + 0.3 * (runs.draw(len(z), rng) - runs.mean)
    return z + pressing[:, None] * moves


def cover(z: Array) -> Mixture:
    """A Gaussian for each mode of the points z, with weights evened out so that a small mode keeps its runs.

    A mixture chosen by BIC finds candidates. Those with no valley between them are merged, because several
    components on one skewed mode make a region that is too tight.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    n, d = z.shape
    white = Gaussian.of(z).whiten(z)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = [GaussianMixture(k, random_state=0, reg_covar=1e-4).fit(white) for k in range(1, _MODES + 1)]
    best = min(fits, key=lambda fit: fit.bic(white))
    joined = np.zeros((best.n_components,) * 2, dtype=bool)
    for a, b in combinations(range(best.n_components), 2):
        heights = best.score_samples(np.linspace(best.means_[a], best.means_[b], 25))
        joined[a, b] = heights.min() > min(heights[0], heights[-1]) - _VALLEY
    labels = connected_components(joined, directed=False)[1][best.predict(white)]
    modes = [z[labels == label] for label in np.unique(labels)]
    modes = [mode for mode in modes if len(np.unique(mode, axis=0)) > max(2 * d, 0.01 * n)] or [z]
    weights = np.array([len(mode) / n + 0.25 / len(modes) for mode in modes])
    return Mixture(weights / weights.sum(), tuple(Gaussian.of(mode) for mode in modes))
