"""Moving a population with emcee (Foreman-Mackey et al., 2013), each half by proposals made from the other."""

from collections.abc import Callable
from typing import Any

import emcee
import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.priors.gaussian import Gaussian

_CENTRES = 500
"""Of the local Gaussians. Each costs a density at every walker."""
_NEIGHBOURS = (3, 8)
"""Per parameter, for the shape of one: few hug a thin ridge, and more bridge the gaps between walkers."""


class _Local(emcee.moves.RedBlueMove):
    """Independent proposals from a mixture of Gaussians, each with the shape of a walker's nearest neighbours.

    Along a thin curved ridge, a straight step must be tiny to stay on it. These land on it anywhere.
    """

    def __init__(self, neighbours: int) -> None:
        super().__init__(randomize_split=False)
        self.neighbours = neighbours

    def get_proposal(self, walkers: Array, rest: list[Array], random: Any) -> tuple[Array, Array]:
        frame = Gaussian.of(others := np.unique(np.concatenate(rest), axis=0))
        white, (n, d) = frame.whiten(others), walkers.shape
        centres = white[random.permutation(len(white))[:_CENTRES]]
        count = min(self.neighbours * d, len(white))
        near = white[np.argpartition(squared_distances(centres, white), count - 1, axis=1)[:, :count]]
        means = near.mean(axis=1)
        apart = near - means[:, None]
        roots = np.linalg.cholesky(apart.mT @ apart / count + 1e-12 * np.eye(d))
        picks = random.randint(len(roots), size=n)
        moved = means[picks] + (roots[picks] @ random.standard_normal((n, d, 1)))[:, :, 0]
        before, after = np.split(_log_mixture(np.r_[frame.whiten(walkers), moved], means, roots), 2)
        return frame.mean + moved @ frame.root, before - after


def _log_mixture(x: Array, means: Array, roots: Array) -> Array:
    """log Σ_k N(x; mean_k, root_k·root_kᵀ) up to a constant. The squares are forms in (x, 1): one product."""
    inverses, x = np.linalg.inv(roots), np.c_[x, np.ones(len(x))]
    whitening = np.concatenate([inverses, -inverses @ means[:, :, None]], axis=2)
    squares = (x[:, :, None] * x[:, None]).reshape(len(x), -1) @ (whitening.mT @ whitening).reshape(len(means), -1).T
    logs = np.linalg.slogdet(inverses)[1] - squares / 2
    top = logs.max(axis=1)
    return top + np.log(np.exp((logs - top[:, None]).clip(-30).astype(np.float32)).sum(axis=1))


def step(density: Callable[[Array], Array], z: Array, scores: Array, rng: np.random.Generator, ridge: bool) -> Any:
    """One move of each walker, as (z, scores). `density` gives a row of scores for each z: its log, and one more.

    Relatives must be next to each other in z. They are kept in one half, so that none proposes for its own twin.
    """
    moves = [emcee.moves.StretchMove(randomize_split=False), emcee.moves.DEMove(randomize_split=False)]
    moves += [_Local(count) for count in _NEIGHBOURS for _ in range(3 * ridge)]
    order = np.argsort(np.arange(len(z)) % -(-len(z) // 2), kind="stable")  # emcee's halves are the odd and the even.
    sampler = emcee.EnsembleSampler(len(z), z.shape[1], density, moves=moves, vectorize=True)
    seeded = np.random.RandomState(rng.integers(2**32)).get_state()
    start = emcee.State(z[order], scores[order, 0], scores[order, 1], seeded)
    end, back = sampler.run_mcmc(start, 1, skip_initial_state_check=True, store=False), np.argsort(order)
    return end.coords[back], np.c_[end.log_prob, end.blobs][back]
