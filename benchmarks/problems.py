"""Problems with published reference posteriors, as (prior, simulator that returns a bare array)."""

import numpy as np
from scipy import stats
from scipy.integrate import odeint

from sre_core import Prior
from sre_core.arrays import Array


def _sir(params: dict[str, float], rng: np.random.Generator) -> Array:
    def change(state: Array, time: float) -> tuple[float, float]:
        infections = params["beta"] * state[0] * state[1]
        return -infections, infections - params["gamma"] * state[1]

    infected = odeint(change, [1 - 1e-6, 1e-6], 17.0 * np.arange(10), atol=1e-12)[:, 1]
    return rng.binomial(1000, infected.clip(0, 1))


def _lotka_volterra(params: dict[str, float], rng: np.random.Generator) -> Array:
    def change(logs: Array, time: float) -> tuple[float, float]:
        prey, predator = np.exp(logs)
        return params["alpha"] - params["beta"] * predator, params["delta"] * prey - params["gamma"]

    logs = odeint(change, np.log([30, 1]), 2.1 * np.arange(10), mxstep=5000)
    return rng.lognormal(logs.clip(np.log(1e-10), np.log(1e4)), 0.1)


_fast, _slow = stats.lognorm(0.5, scale=np.exp(-0.125)), stats.lognorm(0.5, scale=np.exp(-3))

# Lueckmann et al., "Benchmarking Simulation-Based Inference", AISTATS 2021.
SBIBM = {
    "sir": (Prior({"beta": stats.lognorm(0.5, scale=0.4), "gamma": stats.lognorm(0.2, scale=0.125)}), _sir),
    "lotka_volterra": (Prior({"alpha": _fast, "beta": _slow, "gamma": _fast, "delta": _slow}), _lotka_volterra),
}
