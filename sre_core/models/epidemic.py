"""A stochastic SIR epidemic among 100 people, with rates βSI and γI, from one infected person."""

from itertools import pairwise

import numpy as np
from scipy import stats

from sre_core.arrays import Array
from sre_core.kernels.compiling import compiled
from sre_core.models.model import Model, correlation
from sre_core.priors.prior import Prior

_PEOPLE, _STEP, _POINTS = 100, 0.5, 101


def simulate(params: dict[str, float], rng: np.random.Generator) -> Array:
    """Infected and recovered counts, by Gillespie's algorithm."""
    return _gillespie(float(params["beta"]), float(params["gamma"]), rng.random((2 * _PEOPLE, 2)))


@compiled()
def _gillespie(beta: float, gamma: float, uniforms: Array) -> Array:
    counts = np.empty((_POINTS, 2))
    infected, recovered, time, row = 1, 0, 0.0, 0
    for wait, choice in uniforms:  # Each person is infected once and recovers once, so these suffice.
        infection = beta * (_PEOPLE - infected - recovered) * infected
        rate = infection + gamma * infected
        time += -np.log1p(-wait) / rate if rate > 0 else np.inf
        while row < _POINTS and row * _STEP <= time:
            counts[row, 0], counts[row, 1] = infected, recovered
            row += 1
        if row == _POINTS:
            break
        if choice * rate < infection:
            infected += 1
        else:
            infected, recovered = infected - 1, recovered + 1
    return counts


def log_likelihood(series: Array, theta: Array) -> Array:
    """A product over intervals of the chance of exactly the observed infections and removals."""
    total = np.zeros(len(theta))
    for (infected, recovered), (next_infected, next_recovered) in pairwise(series.astype(int)):
        removals = next_recovered - recovered
        infections = next_infected - infected + removals
        if min(removals, infections) < 0 or next_infected + next_recovered > _PEOPLE:
            return np.full(len(theta), -np.inf)
        if infected or infections or removals:
            total += _log_transition(_PEOPLE - infected - recovered, infected, infections, removals, theta)
    return total


@compiled()
def _log_transition(susceptible: int, infected: int, infections: int, removals: int, theta: Array) -> Array:
    """By uniformisation of the pure-birth chain on (infections, removals): P = Σ_k Poisson(k; Λt)·(I + Q/Λ)^k."""
    result = np.empty(len(theta))
    i = np.maximum(infected + np.arange(infections + 1.0).reshape(-1, 1) - np.arange(removals + 1.0), 0)
    contacts = (susceptible - np.arange(infections + 1.0).reshape(-1, 1)) * i
    for m in range(len(theta)):
        up, out = _STEP * theta[m, 0] * contacts, _STEP * theta[m, 1] * i
        top = (up + out).max() + 1e-300
        up, out = up / top, out / top
        state = np.zeros_like(i)
        state[0, 0] = 1
        chance, log_weight = 0.0, -top
        for k in range(int(top + 6 * np.sqrt(top)) + infections + removals + 10):
            chance += np.exp(log_weight) * state[-1, -1]
            log_weight += np.log(top / (k + 1))
            moving = 0.0
            for a in range(infections, -1, -1):
                for b in range(removals, -1, -1):
                    value = state[a, b] * (1 - up[a, b] - out[a, b])
                    value += state[a - 1, b] * up[a - 1, b] if a else 0.0
                    value += state[a, b - 1] * out[a, b - 1] if b else 0.0
                    state[a, b] = value if value > 1e-250 else 0.0
                    moving += value
            if moving < 1e-200:
                break
        result[m] = np.log(chance) if chance > 0 else -np.inf
    return result


def summary(series: Array) -> Array:
    """On fractions of the population: means, log(1 + variance), autocorrelations and the cross-correlation."""
    fractions = series / _PEOPLE
    lagged = [correlation(x[lag:], x[:-lag]) for x in fractions.T for lag in (1, 2)]
    return np.r_[fractions.mean(axis=0), np.log1p(fractions.var(axis=0)), lagged, correlation(*fractions.T)]


prior = Prior({"beta": stats.gamma(0.1, scale=1 / 2), "gamma": stats.gamma(0.2, scale=1 / 0.5)})
MODEL = Model(
    prior, simulate, _STEP * np.arange(_POINTS), ("infected", "recovered"), (0.01, 0.1), log_likelihood, summary
)
