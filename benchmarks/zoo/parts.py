"""What the zoo's simulators are made of. Each part takes a record `k` of the constants in `RANGES`."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numba import njit

from sre_core.arrays import Array

Dynamics = IntEnum("Dynamics", "NONE LINEAR SATURATING HUMPED THRESHOLD")
Memory = IntEnum("Memory", "LAGS ROTATING STORES TOTAL FRACTIONAL")
Forcing = IntEnum("Forcing", "NONE TREND SEASONS BREAK ROUGH")
Shocks = IntEnum("Shocks", "NORMAL HEAVY SKEWED JUMPS")
Size = IntEnum("Size", "FIXED STATE PAST")
Hidden = IntEnum("Hidden", "NONE REGIMES LEVEL VOLATILITY LINEAR")
Values = IntEnum("Values", "REAL POSITIVE SHARES FEW MANY ZEROS ROUNDED CAPPED")

RANGES = {
    "level": (-0.4, 0.4),
    "start": (-2.0, 2.0),
    "gain": (0.1, 0.95),
    "second": (-0.5, 0.3),
    "third": (-0.3, 0.3),
    "bend": (0.3, 1.5),
    "form": (0.0, 1.0),
    "period": (5.0, 25.0),
    "release": (0.15, 0.8),
    "tail": (0.1, 1.0),
    "coupling": (-0.4, 0.4),
    "push": (0.1, 1.2),
    "phase": (0.0, 2.5),
    "when": (0.15, 0.85),
    "noise": (0.15, 0.8),
    "degrees": (2.5, 10.0),
    "skew": (0.0, 1.0),
    "jumps": (0.02, 0.25),
    "leap": (1.5, 6.0),
    "response": (0.0, 0.6),
    "fading": (0.3, 0.85),
    "persistence": (0.2, 0.95),
    "leaving": (0.02, 0.25),
    "gap": (0.3, 1.5),
    "contrast": (0.1, 0.9),
    "inertia": (0.6, 0.97),
    "wander": (0.3, 1.2),
    "cycle": (6.0, 30.0),
}
CONSTANTS = np.dtype([(name, float) for name in RANGES])
LONGEST = 60
GRID = np.linspace(-4, 4, 33)
_BIN, _CAP = 0.5, 0.8


@njit(cache=True)
def weights(memory: int, lags: Array, k: Any) -> Array:
    """Of the values 1, 2, … steps back."""
    back = np.arange(1.0, LONGEST + 1)
    if memory == Memory.ROTATING:
        damping = math.sqrt(abs(k.gain))
        return np.array([2 * damping * math.cos(2 * math.pi / k.period), -(damping**2)])
    if memory == Memory.LAGS:
        found = np.zeros(lags.max())
        found[lags - 1] = np.array([k.gain, k.second, k.third])[: len(lags)]
        return found
    if memory == Memory.STORES:  # The time that it takes to pass through three.
        found = back * (back + 1) * (1 - k.release) ** back
    else:
        found = np.ones(lags.max() + 2) if memory == Memory.TOTAL else back ** (-1 - k.tail)
    return k.gain * found / found.sum()


@njit(cache=True)
def pull(dynamics: int, v: float, k: Any) -> float:
    if dynamics == Dynamics.SATURATING:
        return 1.5 * math.tanh(k.bend * v) / k.bend
    if dynamics == Dynamics.HUMPED:
        return 3 * v * math.exp(-k.bend * v * v)
    if dynamics == Dynamics.THRESHOLD:
        return v if v < k.bend - 0.6 else -0.5 * v
    return v if dynamics == Dynamics.LINEAR else 0.0


@njit(cache=True)
def force(forcing: int, t: int, rough: Array, k: Any) -> float:
    if forcing == Forcing.TREND:
        return k.push * (2 * t / len(rough) - 1)
    if forcing == Forcing.SEASONS:
        return k.push * math.sin(2 * math.pi * t / (7 + len(rough) % 45) + k.phase)
    if forcing == Forcing.BREAK:
        return k.push * ((t > k.when * len(rough)) - 0.5)
    return k.push * rough[t] if forcing == Forcing.ROUGH else 0.0


@njit(cache=True)
def chain(hidden: int, count: int, dynamics: int, k: Any) -> tuple[Array, Array, Array]:
    """A hidden chain: what each state adds to the level and to the noise's logarithm, and its transitions."""
    if hidden == Hidden.REGIMES:
        places = np.arange(count) - (count - 1) / 2
        moves = np.full((count, count), k.leaving / (count - 1))
        np.fill_diagonal(moves, 1 - k.leaving)
        return k.gap * places, k.contrast * places, moves
    if hidden == Hidden.LEVEL or hidden == Hidden.VOLATILITY:
        moves = np.empty((len(GRID), len(GRID)))
        for i, now in enumerate(GRID):
            ahead = k.inertia * (now if dynamics == Dynamics.NONE else pull(dynamics, now, k))
            moves[i] = np.exp(-((GRID - ahead) ** 2) / (2 * (1 - k.inertia**2))) + 1e-30
            moves[i] /= moves[i].sum()
        return k.wander * GRID * (hidden == Hidden.LEVEL), 0.6 * k.wander * GRID * (hidden != Hidden.LEVEL), moves
    return np.zeros(1), np.zeros(1), np.ones((1, 1))


@njit(cache=True)
def linear(count: int, k: Any) -> Array:
    """A linear state's step. Two dimensions rotate; one, three or four are a chain of stores."""
    if count == 2:
        cos, sin = math.cos(2 * math.pi / k.cycle), math.sin(2 * math.pi / k.cycle)
        return k.inertia * np.array([[cos, -sin], [sin, cos]])
    return k.inertia * np.eye(count) + (1 - k.inertia) * np.eye(count, k=1)


@njit(cache=True)
def _normal(e: float) -> float:
    return math.exp(-e * e / 2) / math.sqrt(2 * math.pi)


@njit(cache=True)
def _density(shocks: int, e: float, k: Any) -> float:
    if shocks == Shocks.HEAVY:
        size = math.lgamma((k.degrees + 1) / 2) - math.lgamma(k.degrees / 2) - math.log(k.degrees * math.pi) / 2
        return math.exp(size - (k.degrees + 1) / 2 * math.log1p(e * e / k.degrees))
    if shocks == Shocks.SKEWED:
        n = math.sinh(math.asinh(e) - k.skew)
        return _normal(n) * math.sqrt((1 + n * n) / (1 + e * e))
    if shocks == Shocks.JUMPS:
        return (1 - k.jumps) * _normal(e) + k.jumps * _normal((e - k.leap) / 2) / 2
    return _normal(e)


@njit(cache=True)
def _below(shocks: int, e: float, k: Any) -> float:
    n = math.sinh(math.asinh(e) - k.skew) if shocks == Shocks.SKEWED else e
    chance = math.erfc(-n / math.sqrt(2)) / 2
    if shocks == Shocks.JUMPS:
        return (1 - k.jumps) * chance + k.jumps * math.erfc((k.leap - e) / math.sqrt(8)) / 2
    return chance


@njit(cache=True)
def _counts(values: int, level: float, noise: float) -> tuple[float, float]:
    """A negative binomial's mean and size."""
    return (3 if values == Values.FEW else 300) * math.exp(min(max(level, -12), 12)), 1 / noise**2 + 0.2


@njit(cache=True)
def draw(values: int, shocks: int, level: float, noise: float, k: Any, rng: np.random.Generator) -> float:
    if values == Values.FEW or values == Values.MANY:
        mean, size = _counts(values, level, noise)
        return float(rng.poisson(rng.gamma(size, mean / size)))
    e = rng.standard_t(k.degrees) if shocks == Shocks.HEAVY else rng.standard_normal()
    if shocks == Shocks.SKEWED:
        e = math.sinh(math.asinh(e) + k.skew)
    if shocks == Shocks.JUMPS and rng.random() < k.jumps:
        e = k.leap + 2 * e
    u = level + noise * e
    if values == Values.POSITIVE or values == Values.SHARES:
        odds = math.exp(min(max(u, -30), 30))
        return 10 * odds if values == Values.POSITIVE else odds / (1 + odds)
    if values == Values.ROUNDED:
        return _BIN * np.rint(u / _BIN)
    return max(u, 0) if values == Values.ZEROS else min(u, _CAP) if values == Values.CAPPED else u


@njit(cache=True)
def felt(values: int, x: float) -> float:
    """A value, on the scale of the dynamics."""
    if values == Values.FEW or values == Values.MANY:
        return math.log((x + 0.5) / (3 if values == Values.FEW else 300))
    return math.log(x / 10) if values == Values.POSITIVE else math.log(x / (1 - x)) if values == Values.SHARES else x


@njit(cache=True)
def chance(values: int, shocks: int, x: float, level: float, noise: float, k: Any) -> float:
    """The density or mass of `draw` at x, up to a factor that depends on x alone."""
    if values == Values.FEW or values == Values.MANY:
        mean, size = _counts(values, level, noise)
        ways = math.lgamma(x + size) - math.lgamma(size) - math.lgamma(x + 1)
        return math.exp(ways - x * math.log1p(size / mean) - size * math.log1p(mean / size))
    e = (felt(values, x) - level) / noise
    if values == Values.ROUNDED:
        return _below(shocks, e + _BIN / 2 / noise, k) - _below(shocks, e - _BIN / 2 / noise, k)
    if values == Values.ZEROS and x <= 0:
        return _below(shocks, e, k)
    return 1 - _below(shocks, e, k) if values == Values.CAPPED and x >= _CAP else _density(shocks, e, k) / noise
