"""Posterior draws, with the evidence that the sampler worked."""

from dataclasses import dataclass, replace
from typing import Any

import emcee
import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.sampling.tempering import PARTICLES, LogDensity, temper

DRAWS = 4000
_WALKERS = 500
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

    def of(self, columns: Array) -> "Posterior":
        """Of some parameters alone."""
        return replace(self, draws=self.draws.iloc[:, columns], z=self.z[:, columns])

    def scattered(self, numbers: Array) -> Array:
        """z for these places in an order that suits any number of draws."""
        return self.z[numbers * _STRIDE % len(self.z)]

    def to_arviz(self) -> Any:
        """The draws as one ArviZ chain."""
        return as_arviz(self.draws)


def as_arviz(draws: pd.DataFrame) -> Any:
    """An `InferenceData` from ArviZ 0.x, or a `DataTree` from 1.x."""
    try:
        import arviz
    except ImportError:
        raise InputError("to_arviz() needs ArviZ: pip install arviz") from None
    groups: Any = {"posterior": {name: column.to_numpy()[None] for name, column in draws.items()}}
    return arviz.from_dict(**groups) if arviz.__version__.startswith("0.") else arviz.from_dict(groups)


def particles_for(series: int, parameters: int) -> int:
    """Fewer for a large panel, where each costs the most and the posterior is nearest to a Gaussian."""
    return min(PARTICLES, max(_WALKERS, 100 * parameters, 5 * PARTICLES // series))


def sample(
    target: LogDensity, start: Gaussian, prior: Prior, rng: np.random.Generator, draws: int = DRAWS, series: int = 1
) -> Posterior:
    """Temper a population to `target`, then let emcee's differential-evolution moves refresh it."""
    population, converged = temper(target, start, rng, particles_for(series, len(prior)))
    d = len(prior)
    # A step of the whole difference between two walkers is what carries one from mode to mode.
    moves = [(emcee.moves.DEMove(), 0.9), (emcee.moves.DEMove(gamma0=1.0), 0.1)]
    sampler = emcee.EnsembleSampler(_WALKERS, d, target, moves=moves, vectorize=True)
    state = emcee.State(population[:_WALKERS], random_state=np.random.RandomState(rng.integers(2**32)).get_state())
    sampler.run_mcmc(state, max(4, -(-draws // _WALKERS)), thin_by=2 + d, skip_initial_state_check=True)
    chain = sampler.get_chain()
    # The walkers' means scatter by sd / √(effective draws per walker).
    effective = _WALKERS * chain.var(axis=(0, 1)) / np.maximum(chain.mean(axis=0).var(axis=0), 1e-300)
    z = chain.reshape(-1, d)[-draws:]
    frame = pd.DataFrame(prior.from_normal(z), columns=list(prior.names))
    whole = {name: int for name, discrete in zip(prior.names, prior.discrete, strict=True) if discrete}
    return Posterior(frame.astype(whole), z, float(min(effective.min(), draws)), converged)
