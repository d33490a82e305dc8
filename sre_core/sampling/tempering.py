"""Carrying a population from a Gaussian to a target density (sequential Monte Carlo)."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from sre_core.arrays import Array, effective_size, spread
from sre_core.errors import RunError
from sre_core.priors.gaussian import Gaussian
from sre_core.sampling.moves import Moves
from sre_core.sampling.newton import around_mode

LogDensity: TypeAlias = Callable[[Array], Array]

Sampler: TypeAlias = Literal["own", "emcee", "emcee on a ridge"]
"""Who moves the particles. Our own moves are the quickest where the posterior is about Gaussian."""

PARTICLES = 2000
_STAGES = 40
"""At most so many, times √d: that is how their number grows for posteriors that are equally sharp."""
_FROM_AFAR = 64
"""With more coordinates it starts around one mode. Runs could not show that there are others."""
_MEMORY = 0.5
"""How much of its place a particle may keep from one stage to the next, as a correlation."""


_PATIENCE = {"own": 1, "emcee": 5, "emcee on a ridge": 5}
"""emcee's steps are shorter, or more often refused, so it may take so many times as many."""


class Population:
    """Equally weighted particles z from start^(1−β)·target^β. A family's have not parted since they were one."""

    def __init__(
        self, target: LogDensity, start: Gaussian, rng: np.random.Generator, size: int, sampler: Sampler
    ) -> None:
        self._sampler = sampler
        self._target, self._start, self._rng, self._size, self._moves = target, start, rng, size, Moves()
        z = start.draw(size, rng)
        gain = target(z) - start.log_density(z)
        if np.isfinite(gain).sum() < 10:
            raise RunError("The posterior has no mass where the runs lie. Check the observation with `sre check`.")
        self.families = np.flatnonzero(np.isfinite(gain))
        self.z, self._gain, self.beta = z[self.families], gain[self.families], 0.0
        self.bottleneck = float(len(self.z))
        """The least effective number of families that there has been."""

    @property
    def arrived(self) -> bool:
        return self.beta > 1 - 1e-12

    def advance(self) -> None:
        """Raise β until the weights' effective size halves, and resample."""
        step = _next_step(self._gain, 1 - self.beta)
        points = (np.arange(self._size) + self._rng.uniform()) / self._size
        picks = np.searchsorted(softmax(step * self._gain).cumsum()[:-1], points)
        self.z, self._gain, self.families = self.z[picks], self._gain[picks], self.families[picks]
        self.beta = min(self.beta + step, 1.0)
        self.bottleneck = min(self.bottleneck, effective_size(np.bincount(self.families)))

    def mix(self, memory: float, most: int) -> bool:
        """Move until neither an axis nor the density is correlated above `memory` with where it began, or so often."""
        frame = Gaussian.of(self.z)
        before = self._standard(frame)
        for _ in range(most * _PATIENCE[self._sampler]):
            self._move(frame) if self._sampler == "own" else self._move_by_emcee()
            if (np.mean(before * self._standard(frame), axis=0) <= memory).all():
                return True
        return False

    def part(self) -> None:
        """Having mixed, each particle founds a family of its own."""
        self.families = np.arange(len(self.z))

    def _standard(self, frame: Gaussian) -> Array:
        values = np.c_[frame.whiten(self.z), self._gain]
        return (values - values.mean(axis=0)) / spread(values)

    def _move(self, frame: Gaussian) -> None:
        moved, correction, kinds = self._moves.propose(self.z, self._rng)
        base = self._start.log_density(moved)
        gain = self._target(moved) - base
        odds = self.beta * (gain - self._gain) + base - self._start.log_density(self.z) + correction
        accept = -self._rng.exponential(size=len(moved)) < odds
        self._moves.learn(kinds, accept * frame.radius(frame.mean + moved - self.z))
        self.z, self._gain = np.where(accept[:, None], moved, self.z), np.where(accept, gain, self._gain)

    def _move_by_emcee(self) -> None:
        from sre_core.sampling.ensemble import step  # Only here, since few studies need it.

        def density(z: Array) -> Array:
            gain = self._target(z) - (base := self._start.log_density(z))
            return np.c_[base + self.beta * gain, gain]

        scores = np.c_[self._start.log_density(self.z) + self.beta * self._gain, self._gain]
        self.z, scores = step(density, self.z, scores, self._rng, self._sampler == "emcee on a ridge")
        self._gain = scores[:, 1]


def temper(
    target: LogDensity, start: Gaussian, rng: np.random.Generator, particles: int = PARTICLES, sampler: Sampler = "own"
) -> Population:
    """Draws from `target`, if they have `arrived`. Unlike a single chain, this gives separate modes their weights."""
    d = len(start.mean)
    population = Population(target, around_mode(target, start) if d > _FROM_AFAR else start, rng, particles, sampler)
    for _ in range(round(_STAGES * np.sqrt(max(d, 2)))):
        population.advance()
        if population.mix(_MEMORY, 3 + d // 2) and not population.arrived:
            population.part()
        if population.arrived:
            break
    return population


def _next_step(gain: Array, remaining: float) -> float:
    def surplus(log_step: float) -> float:
        return effective_size(softmax(np.exp(log_step) * gain)) - len(gain) / 2

    return remaining if surplus(np.log(remaining)) >= 0 else float(np.exp(brentq(surplus, -80, np.log(remaining))))
