"""Models whose exact forecast is known. Each gives whole runs, and draws of the future given the past."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln, softmax

from sre_core import Prior
from sre_core.arrays import Array
from suite.models import MODELS, TOWN, seir_week

Generator = np.random.Generator
DRAWS = 2000


@dataclass(frozen=True)
class Future:
    prior: Prior
    simulate: Callable[[dict[str, float], Generator], Array]
    """The data, past and future."""
    past: int
    exact: Callable[[Array, Generator], Array]
    """From the past to draws (DRAWS, horizon)."""
    horizons: tuple[int, int]
    declared: dict[str, Any] = field(default_factory=dict)
    """Another simulator, and the measurement under which it gives the same data."""


def _resample(log_weights: Array, rng: Generator) -> Array:
    return rng.choice(len(log_weights), DRAWS, p=softmax(log_weights))


WALK = Prior({"drift": stats.norm(0, 0.5), "sd": stats.loguniform(0.5, 2)})


def walk(params: dict[str, float], rng: Generator) -> Array:
    return rng.normal(params["drift"], params["sd"], 70).cumsum()


def walk_forecast(past: Array, rng: Generator) -> Array:
    drift, sd = WALK.sample(50_000, rng).T[:, :, None]
    kept = _resample(stats.norm.logpdf(np.diff(past, prepend=0), drift, sd).sum(axis=1), rng)
    return past[-1] + rng.normal(drift[kept], sd[kept], (DRAWS, 20)).cumsum(axis=1)


HIDDEN = Prior(
    {"memory": stats.uniform(0.6, 0.39), "shock": stats.loguniform(0.5, 2), "noise": stats.loguniform(0.3, 2)}
)


def hidden(params: dict[str, float], rng: Generator) -> Array:
    """An AR(1) state, seen through noise."""
    state = [0.0]
    for shock in rng.normal(0, params["shock"], 80):
        state.append(params["memory"] * state[-1] + shock)
    return rng.normal(state[1:], params["noise"])


def hidden_forecast(past: Array, rng: Generator) -> Array:
    """By the Kalman filter, for each of many parameters."""
    memory, shock, noise = HIDDEN.sample(50_000, rng).T
    mean = variance = total = np.zeros_like(memory)
    for value in past:
        mean, variance = memory * mean, memory**2 * variance + shock**2
        error, spread = value - mean, variance + noise**2
        total = total - (np.log(spread) + error**2 / spread) / 2
        mean, variance = mean + variance / spread * error, variance - variance**2 / spread
    kept = _resample(total, rng)
    state = [rng.normal(mean[kept], np.sqrt(variance[kept]))]
    for _ in range(20):
        state.append(rng.normal(memory[kept] * state[-1], shock[kept]))
    return rng.normal(state[1:], noise[kept]).T


def _weekly_cases(infection: Array, recovery: Array, rng: Generator) -> Array:
    """(runs, 14), with the quarter of a case that keeps every mean above zero."""
    state, weeks = np.repeat([[TOWN - 20], [10], [10]], len(infection), axis=1), []
    for _ in range(14):
        state, cases = seir_week(rng, state, infection, recovery)
        weeks.append(cases.sum(axis=0) + 0.25)
    return np.transpose(weeks)


def _reports(means: Array, dispersion: Any, rng: Generator) -> Array:
    return rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * means))


def cases(params: dict[str, float], rng: Generator) -> Array:
    return _weekly_cases(np.array([params["infection"]]), np.array([params["recovery"]]), rng)[0]


def epidemic(params: dict[str, float], rng: Generator) -> Array:
    return _reports(params["reporting"] * cases(params, rng), params["dispersion"], rng)


@cache
def _particles() -> tuple[Array, Array]:
    infection, recovery, reporting, dispersion = (
        MODELS["seir"].prior.sample(1_000_000, rng := np.random.default_rng(0)).T
    )
    return reporting[:, None] * _weekly_cases(infection, recovery, rng), dispersion[:, None]


def epidemic_forecast(past: Array, rng: Generator) -> Array:
    """By a particle filter over the state and the parameters. With a million particles it needs no resampling."""
    means, dispersion = _particles()
    odds, size = dispersion * means[:, : len(past)], 1 / dispersion
    logs = gammaln(past + size) - gammaln(size) + past * np.log(odds) - (past + size) * np.log1p(odds)
    kept = _resample(logs.sum(axis=1), rng)
    return _reports(means[kept, len(past) :], dispersion[kept], rng)


_REPORTED = {"x": {"scale": "reporting", "noise": "negative-binomial", "dispersion": "dispersion"}}

FUTURES = {
    "walk": Future(WALK, walk, 50, walk_forecast, (1, 20)),
    "hidden": Future(HIDDEN, hidden, 60, hidden_forecast, (1, 20)),
    "epidemic": Future(MODELS["seir"].prior, epidemic, 8, epidemic_forecast, (1, 6)),
    "epidemic-declared": Future(
        MODELS["seir"].prior, epidemic, 8, epidemic_forecast, (1, 6), {"simulator": cases, "measurement": _REPORTED}
    ),
}
