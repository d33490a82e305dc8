"""Carrying a population from a Gaussian to a target density (sequential Monte Carlo)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from sre_core.arrays import Array, effective_size
from sre_core.errors import RunError
from sre_core.priors.gaussian import Gaussian

LogDensity: TypeAlias = Callable[[Array], Array]

PARTICLES = 2000
_STAGES = 60


def temper(
    target: LogDensity, start: Gaussian, rng: np.random.Generator, particles: int = PARTICLES
) -> tuple[Array, bool]:
    """Draws from `target` by way of start^(1−β)·target^β, and whether β reached 1.

    Each stage raises β until the weights' effective size halves, resamples, and moves the particles.
    Unlike a single chain, this gives separate modes their right weights.
    """
    z = start.draw(particles, rng)
    gain = target(z) - start.log_density(z)
    if np.isfinite(gain).sum() < 10:
        raise RunError("The posterior has no mass where the runs lie. Check the observation with `sre check`.")
    z, gain, beta = z[np.isfinite(gain)], gain[np.isfinite(gain)], 0.0
    for _ in range(_STAGES):
        step = _next_step(gain, 1 - beta)
        beta = min(beta + step, 1.0)
        points = (np.arange(particles) + rng.uniform()) / particles
        picks = rng.permutation(np.searchsorted(softmax(step * gain).cumsum()[:-1], points))
        z, gain = z[picks], gain[picks]
        for move in range(2 + z.shape[1] // 2):
            moved, correction = (_jump if move % 2 else _redraw)(z, rng)
            base = start.log_density(moved)
            new_gain = target(moved) - base
            accept = -rng.exponential(size=len(z)) < beta * (new_gain - gain) + base - start.log_density(z) + correction
            z[accept], gain[accept] = moved[accept], new_gain[accept]
        if beta > 1 - 1e-12:
            return z, True
    return z, False


def _next_step(gain: Array, remaining: float) -> float:
    def surplus(log_step: float) -> float:
        return effective_size(softmax(np.exp(log_step) * gain)) - len(gain) / 2

    return remaining if surplus(np.log(remaining)) >= 0 else float(np.exp(brentq(surplus, -80, np.log(remaining))))


def _redraw(z: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Independent proposals from the population's Gaussian, which mix at once where it fits."""
    gaussian = Gaussian.of(z)
    moved = gaussian.draw(len(z), rng)
    return moved, gaussian.log_density(z) - gaussian.log_density(moved)


def _jump(z: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Differential-evolution proposals at mixed scales, for modes and ridges that no Gaussian fits."""
    n, d = z.shape
    scale = 2.38 / np.sqrt(2 * d) * rng.choice([0.1, 0.4, 1.0], size=(n, 1), p=[0.2, 0.3, 0.5])
    return z + scale * (z[rng.permutation(n)] - z[rng.permutation(n)]), np.zeros(n)
