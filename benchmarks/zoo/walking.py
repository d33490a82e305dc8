"""One walk through time serves as the simulator and as its likelihood.

    level[t] = constant + pull(Σ_j w_j·s[t − j]) + coupling·(another channel's s[t − 1]) + forcing[t]

s is the series itself, or with `smooth` the level, which is then a deterministic curve. A hidden layer and a shock are
added to the level, and the sum is turned into a value.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from sre_core.arrays import Array
from zoo import parts
from zoo.parts import LONGEST, Hidden, Size


class Design(NamedTuple):
    """Numbers stand for the choices in `parts`."""

    dynamics: int
    other: int
    """The dynamics where the constant `form` is above ½."""
    memory: int
    lags: Array
    smooth: bool
    forcing: int
    rough: Array
    """A known input, with one value for each time."""
    shocks: int
    size: int
    persistent: bool
    hidden: int
    states: int
    within: int
    """The dynamics of a hidden level."""
    values: int
    channels: int


@njit(cache=True, error_model="numpy")
def walk(design: Design, k: Any, x: Array, drawing: bool, rng: np.random.Generator) -> float:
    """The log likelihood of x (T, C), in which NaN is a gap; or if `drawing`, fill x."""
    d, channels, total = design, x.shape[1], 0.0
    w, dynamics = parts.weights(d.memory, d.lags, k), d.other if k.form > 0.5 else d.dynamics
    shifts, spreads, moves = parts.chain(d.hidden, d.states, d.within, k)
    factors, belief, state = np.exp(spreads), np.zeros(len(moves)), len(moves) // 2
    belief[state] = 1
    step = parts.linear(d.states, k)
    kick = k.wander * math.sqrt(1 - k.inertia**2)
    mean, covariance = np.zeros(d.states), np.zeros((d.states, d.states))
    s = np.full((channels, LONGEST + len(x)), k.start * d.smooth)
    missed, energy = np.zeros(channels), np.ones(channels)
    for t in range(len(x)):
        if d.hidden == Hidden.LINEAR:
            mean, covariance = step @ mean, step @ covariance @ step.T + kick**2 * np.eye(d.states)
            if drawing:
                mean += kick * rng.standard_normal(d.states)
        elif d.hidden != Hidden.NONE:
            if drawing:
                state = min(np.searchsorted(moves[state].cumsum(), rng.random()), len(moves) - 1)
            belief = belief @ moves
        for c in range(channels):
            now, v = LONGEST + t, 0.0
            for j in range(len(w)):
                v += w[j] * s[c, now - 1 - j]
            base = k.level + parts.pull(dynamics, v, k) + parts.force(d.forcing, t, d.rough, k) / (1 + c)
            base = min(max(base + (k.coupling * s[c - 1, now - 1] if channels > 1 else 0), -1e60), 1e60)
            level, noise = base + k.persistence * missed[c], k.noise * (1 + c / 3)
            if d.size != Size.FIXED:
                noise *= math.exp(k.response * min(max(base, -3), 3)) if d.size == Size.STATE else energy[c] ** 0.5
            seen = c % d.states
            if drawing:
                hidden = mean[seen] if d.hidden == Hidden.LINEAR else shifts[state]
                x[t, c] = parts.draw(d.values, d.shocks, level + hidden, noise * factors[state], k, rng)
            value = parts.felt(d.values, x[t, c])
            s[c, now] = base if d.smooth else 0 if np.isnan(value) else value
            missed[c] = value - base if d.persistent else 0
            surprise = min(((value - level) / k.noise) ** 2, 30)
            energy[c] = 0.2 + k.fading * energy[c] + (1 - k.fading) * (0.2 + k.response) * surprise
            if drawing or np.isnan(value):
                continue
            if d.hidden == Hidden.LINEAR:
                error, variance = value - level - mean[seen], covariance[seen, seen] + noise**2
                total -= (math.log(variance) + error**2 / variance) / 2
                gain = covariance[seen] / variance
                mean, covariance = mean + gain * error, covariance - np.outer(gain, gain) * variance
                continue
            for j in range(len(belief)):
                if belief[j] > 1e-14:
                    belief[j] *= parts.chance(d.values, d.shocks, x[t, c], level + shifts[j], noise * factors[j], k)
                else:
                    belief[j] = 0
            evidence = belief.sum()
            total += math.log(evidence)
            belief /= evidence
    return total
