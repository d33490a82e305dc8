"""Posterior draws, with the evidence that the sampler worked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.sampling.export import as_arviz
from sre_core.sampling.tempering import PARTICLES, LogDensity, Population, temper

DRAWS = 4000
FEWEST_EFFECTIVE = 400
"""Independent draws that put a mean within a twentieth of an sd."""
_RIDGE_PARAMETERS = 8
"""In more dimensions a particle has no near neighbours to show it the shape of a ridge."""
_FEWEST_PARTICLES = 500
_MEMORY = 0.25
"""The correlation of one copy of the population with the next."""
_ENOUGH, _EXTRA_MOVES = 1000, 120
"""Until the draws are worth so many independent ones, further copies replace the oldest, for about so many moves."""
_STRIDE = 997  # Prime, so that a few draws come from all over the chains.


@dataclass(frozen=True)
class Posterior:
    draws: pd.DataFrame
    """Equally weighted draws, a column per parameter."""
    z: Array
    """The same draws where the prior is standard normal."""
    effective_size: float
    """How many independent draws they are worth, for the worst parameter."""
    converged: bool
    """Whether tempering reached the posterior within its limit of stages."""
    lineage: Array | None = None
    """The rows in an order that keeps those of one particle together, and the particles of one family."""

    def of(self, columns: Array) -> "Posterior":
        """Of some parameters alone."""
        return replace(self, draws=self.draws.iloc[:, columns], z=self.z[:, columns])

    def first(self, count: int) -> "Posterior":
        lineage = None if self.lineage is None else self.lineage[self.lineage < count]
        worth = min(self.effective_size, count)
        return Posterior(self.draws.iloc[:count], self.z[:count], worth, self.converged, lineage)

    def rows(self, numbers: Array) -> Array:
        return scattered_rows(numbers, len(self.z))

    def scattered(self, numbers: Array) -> Array:
        return self.z[self.rows(numbers)]

    def to_arviz(self) -> Any:
        """The draws as ArviZ's chains."""
        return as_arviz(self.draws, self.lineage)


def scattered_rows(numbers: Array, count: int) -> Array:
    """These places among so many draws, in an order that suits any number of them."""
    return numbers * _STRIDE % count


def particles_for(series: int, parameters: int) -> int:
    """Fewer for a large panel, where each costs the most and the posterior is nearest to a Gaussian."""
    return min(PARTICLES, max(_FEWEST_PARTICLES, 100 * parameters, 5 * PARTICLES // series))


def sample(
    target: LogDensity,
    start: Gaussian,
    prior: Prior,
    rng: np.random.Generator,
    draws: int = DRAWS,
    particles: int = PARTICLES,
    mcmc: bool = False,
) -> Posterior:
    """With emcee's moves if `mcmc`. A population that does not mix is started afresh, with moves that follow ridges.

    The target may have more coordinates than the prior. They follow its own in `Posterior.z`.
    """
    found = _drawn(temper(target, start, rng, particles, "emcee" if mcmc else "own"), prior, rng, draws)
    enough = found.converged and found.effective_size >= min(FEWEST_EFFECTIVE, draws)
    if enough or len(prior) > _RIDGE_PARAMETERS:
        return found
    again = _drawn(temper(target, start, rng, particles, "emcee on a ridge"), prior, rng, draws)
    return max(found, again, key=lambda one: (one.converged, one.effective_size))


def mixed(parts: Sequence[Posterior], chances: Array, rng: np.random.Generator) -> tuple[Posterior, Array]:
    """As many draws as each part has, shared out by these chances; and their rows among all the parts' draws."""
    count = len(parts[0].z)
    sizes = np.diff(np.round(chances.cumsum() * count), prepend=0).astype(int)
    picks = np.concatenate([i * count + np.arange(size) for i, size in enumerate(sizes)])
    if sizes.max() == count:
        return parts[sizes.argmax()], picks
    picks = rng.permutation(picks)
    # Each part's order is stretched over the whole, so that every chain gets its share of each.
    places = np.concatenate([np.argsort(np.arange(count) if one.lineage is None else one.lineage) for one in parts])
    worth = 1 / sum(chance**2 / one.effective_size for chance, one in zip(chances, parts, strict=True))
    posterior = Posterior(
        pd.concat([one.draws for one in parts]).iloc[picks].reset_index(drop=True),
        np.concatenate([one.z for one in parts])[picks],
        min(float(worth), count),
        all(one.converged for one, size in zip(parts, sizes, strict=True) if size),
        np.argsort(places[picks], kind="stable"),
    )
    return posterior, picks


def _drawn(population: Population, prior: Prior, rng: np.random.Generator, draws: int) -> Posterior:
    """Keep it moving, with a copy taken each time that it has mixed."""
    copies = list[Array]()
    needed, moves = -(-max(draws, DRAWS) // len(population.z)), 4 + population.z.shape[1]
    for _ in range(needed + _EXTRA_MOVES // moves):
        population.mix(_MEMORY, moves)
        copies = [*copies, population.z][-needed:]
        if len(copies) == needed and (effective := _worth(np.array(copies)[:, :, : len(prior)], population)) >= _ENOUGH:
            break
    picks = rng.permutation(len(copies) * len(population.z))[:draws]
    z, (copy, particle) = np.concatenate(copies)[picks], np.divmod(picks, len(population.z))
    lineage = np.lexsort((copy, particle, population.families[particle]))
    frame = prior.frame(prior.from_normal(z[:, : len(prior)]))
    return Posterior(frame, z, min(effective, draws), population.arrived, lineage)


def _worth(copies: Array, population: Population) -> float:
    """Var z / Var z̄ of the worst parameter, with each family's deviations summed as one (Chan and Lai, 2013).

    That makes particles that have not moved apart count once. A variance from m families has m − 1 degrees of
    freedom, so this takes its 99% upper bound: a population that was once a few families cannot vouch for itself.
    """
    deviations = (copies - copies.mean(axis=(0, 1))).mean(axis=0) / copies.shape[1]
    variances = np.array([(np.bincount(population.families, column) ** 2).sum() for column in deviations.T])
    count = population.bottleneck
    trust = stats.chi2.ppf(0.01, max(count - 1, 0.01)) / count
    return float(max(1, trust * (copies.var(axis=(0, 1)) / np.maximum(variances, 1e-300)).min()))
