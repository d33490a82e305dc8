"""Models with hidden channels and a declared measurement, and exact filters for them.

Each steps a state (channels, …) for arrays of parameters, so one function is the simulator and the filter's proposal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import gammaln, softmax, xlogy

from sre_core import Prior
from sre_core.arrays import Array
from suite.models import TOWN, Model
from suite.scoring import exact_draws

Generator = np.random.Generator
Params = dict[str, Any]


@dataclass(frozen=True)
class Hidden:
    """The data are of the first channel, summed over each `period` steps."""

    priors: dict[str, Any]
    truth: Params
    channels: tuple[str, ...]
    start: Callable[[Params], list[Any]]
    step: Callable[[Array, Params, Any, Generator], list[Any]]
    """(state, parameters, factor, rng). A scenario's factor applies after today."""
    log_density: Callable[[float, Array, Params], Array]
    noisy: Callable[[Array, Params, Generator], Array]
    measurement: dict[str, Any]
    period: int
    today: int
    end: int
    factor: float
    states: tuple[str, ...]

    @property
    def prior(self) -> Prior:
        return Prior(self.priors)

    def simulate(self, params: Params, rng: Generator) -> pd.DataFrame:
        steps = [np.array(self.start(params), dtype=float)]
        for t in range(1, self.end + 1):
            steps.append(np.array(self.step(steps[-1], params, params["factor"] if t > self.today else 1, rng), float))
        return pd.DataFrame(steps, columns=self.channels).rename_axis("time").reset_index()

    def totals(self, path: Array) -> Array:
        """Of each period, from the first channel's steps (…, times), of which the first is the start."""
        return path[..., 1:].reshape(*path.shape[:-1], -1, self.period).sum(axis=-1)

    def observe(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng([seed, 27])
        path = self.simulate(self.truth | {"factor": 1}, rng)[self.channels[0]].to_numpy()[: self.today + 1]
        y = self.noisy(self.totals(path), self.truth, rng)
        return pd.DataFrame({"time": self.period * np.arange(1, len(y) + 1), "y": y})

    def _named(self, theta: Array) -> Params:
        return dict(zip(self.priors, theta.T[:, :, None], strict=True))

    def filter(self, y: Array, theta: Array, particles: int, rng: Generator, keep: bool) -> tuple[Array, Array]:
        """For each θ, the log likelihood; and if asked to `keep` it, one path given the data, (times, channels, θ)."""
        params, rows = self._named(theta), np.arange(len(theta))[:, None]
        x = np.array([np.broadcast_to(one, (len(theta), particles)) for one in self.start(params)], dtype=float)
        total, history = np.zeros(len(theta)), [([x], None)]
        for value in y:
            steps = [x := np.array(self.step(x, params, 1, rng), dtype=float) for _ in range(self.period)]
            logs = self.log_density(value, np.sum([one[0] for one in steps], axis=0), params)
            total += logs.max(axis=1) + np.log(np.exp(logs - logs.max(axis=1, keepdims=True)).mean(axis=1))
            ends, wanted = (
                softmax(logs, axis=1).cumsum(axis=1),
                (np.arange(particles) + rng.random(rows.shape)) / particles,
            )
            parents = (np.searchsorted((rows + ends).ravel(), rows + wanted) - rows * particles).clip(0, particles - 1)
            x = x[:, rows, parents]
            history += [(steps, parents)] * keep
        path, pick = [], rng.integers(particles, size=len(theta))
        for steps, parents in reversed(history):
            pick = pick if parents is None else parents[rows[:, 0], pick]
            path += [one[:, rows[:, 0], pick] for one in reversed(steps)]
        return total, np.array(path[::-1])

    def posterior(self, y: Array, particles: int) -> Array:
        """The filter's estimate is unbiased, so importance sampling with it is exact."""
        rng = np.random.default_rng(0)

        def likelihood(data: Array, *columns: Array) -> Array:
            parts = np.array_split(np.transpose(columns), 1 + len(columns[0]) * particles // 40_000)
            return np.concatenate([self.filter(data, part, particles, rng, False)[0] for part in parts])

        truth = np.array([self.truth[name] for name in self.prior.names])
        return exact_draws(Model(self.prior, truth, np.empty, likelihood), y[None], draws=1200)

    def futures(self, state: Array, theta: Array, factor: float, rng: Generator) -> Array:
        """The data to come, (θ, periods), from today's state (channels, θ)."""
        params, steps = self._named(theta), [state[:, :, None]]
        for _ in range(self.end - self.today):
            steps.append(np.array(self.step(steps[-1], params, factor, rng), dtype=float))
        return self.noisy(self.totals(np.hstack([one[0] for one in steps])), params, rng)


def _seir_step(x: Array, p: Params, factor: Any, rng: Generator) -> list[Any]:
    _, s, e, i, r, _ = x.astype(int)
    exposed = rng.binomial(s, -np.expm1(-factor * p["infection"] * i / TOWN))
    onsets, recovered = rng.binomial(e, 0.25), rng.binomial(i, -np.expm1(-p["recovery"]))
    rt = factor * p["infection"] / p["recovery"] * (s - exposed) / TOWN
    return [onsets, s - exposed, e + exposed - onsets, i + onsets - recovered, r + recovered, rt]


def _reports(count: float, x: Array, p: Params) -> Array:
    odds, size = p["dispersion"] * p["reporting"] * x + 1e-30, 1 / p["dispersion"]
    return gammaln(count + size) - gammaln(size) + count * np.log(odds) - (count + size) * np.log1p(odds)


def _ricker_step(x: Array, p: Params, factor: Any, rng: Generator) -> list[Any]:
    return [factor * x[0] * np.exp(p["growth"] - x[0] + p["noise"] * rng.standard_normal(np.shape(x[0])))]


HIDDEN = {
    "seir": Hidden(
        {
            "infection": stats.lognorm(0.4, scale=0.45),
            "recovery": stats.lognorm(0.4, scale=0.2),
            "reporting": stats.uniform(0.05, 0.85),
            "dispersion": stats.lognorm(0.9, scale=0.08),
        },
        {"infection": 0.5, "recovery": 0.25, "reporting": 0.4, "dispersion": 0.05},
        ("cases", "susceptible", "exposed", "infectious", "recovered", "rt"),
        lambda p: [0, TOWN - 20, 10, 10, 0, p["infection"] / p["recovery"] * (1 - 20 / TOWN)],
        _seir_step,
        _reports,
        lambda x, p, rng: rng.negative_binomial(1 / p["dispersion"], 1 / (1 + p["dispersion"] * p["reporting"] * x)),
        {
            "from": "cases",
            "over": "sum",
            "scale": "reporting",
            "noise": "negative-binomial",
            "dispersion": "dispersion",
        },
        period=7,
        today=56,
        end=84,
        factor=0.6,
        states=("infectious", "rt"),
    ),
    "ricker": Hidden(
        {"growth": stats.uniform(3, 2), "noise": stats.uniform(0.05, 0.55), "effort": stats.uniform(5, 10)},
        {"growth": 3.8, "noise": 0.3, "effort": 10.0},
        ("population",),
        lambda p: [1.0],
        _ricker_step,
        lambda count, x, p: xlogy(count, p["effort"] * x + 1e-300) - p["effort"] * x,
        lambda x, p, rng: rng.poisson(p["effort"] * x),
        {"from": "population", "scale": "effort", "noise": "poisson"},
        period=1,
        today=50,
        end=55,
        factor=0.5,
        states=("population",),
    ),
}
