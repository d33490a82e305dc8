"""Models with declared noise, and data from something slightly else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, logit

from sre_core import Prior, Study
from sre_core.arrays import Array
from sre_core.series.values.noise import FAMILIES

FAULTS = ("persists", "reporting", "weekday", "rate", "richer", "backlog", "decimal")
_FITTED = 0.8


def uniform(low: float, high: float) -> dict[str, Any]:
    return {"dist": "uniform", "low": low, "high": high}


def wander(rng: np.random.Generator, count: int, kept: float) -> Array:
    """A stationary AR(1) with an sd of 1."""
    shocks = rng.standard_normal(count) * np.r_[1, np.full(count - 1, np.sqrt(1 - kept**2))]
    return lfilter([1], [1, -kept], shocks)


def epidemic(p: dict[str, float], rate: Array, richer: bool) -> Array:
    """Daily reported cases of an SIR model. The richer one has a latent period of six hours, on average."""
    s, exposed, i, cases = 1.0, 0.0, p["initial"] / 1e5, []
    for factor in rate:
        new = s * -np.expm1(-p["beta"] * factor * i)
        late = 0.25 * richer * new
        s, i, exposed = s - new, i * (1 - p["gamma"]) + new - late + exposed, late
        cases.append(2e4 * new)
    return np.array(cases)[:, None]


_RAIN = np.random.default_rng(5).exponential(6, 365) * (np.random.default_rng(6).uniform(size=365) < 0.35)


def river(p: dict[str, float], rate: Array, richer: bool) -> Array:
    """A quick and a slow reservoir. The richer one sends a tenth of the slow one's water through a third."""
    quick, slow, deep, flow = 1.0, 20.0, 2.0 * richer, []
    for rain, factor in zip(_RAIN, rate, strict=True):
        quick, slow = quick + p["share"] * rain, slow + (1 - p["share"]) * rain
        fast, seep = min(p["quick"] * factor, 1) * quick, p["slow"] * slow
        deep += 0.1 * richer * seep
        flow.append(fast + (1 - 0.1 * richer) * seep + 0.1 * deep)
        quick, slow, deep = quick - fast, slow - seep, 0.9 * deep
    return np.array(flow)[:, None]


def economy(p: dict[str, float], rate: Array, richer: bool) -> Array:
    """Output gap and inflation, in points, after a boom. The richer one's demand also follows the quarter before."""
    gap, before, inflation, path = 3.0, 3.0, 0.0, []
    for t, factor in enumerate(rate):
        demand = gap + 0.1 * richer * (before - gap)
        before, gap = gap, p["habit"] * demand - p["policy"] * inflation + 0.5 * np.sin(t / 5)
        inflation = 0.7 * inflation + p["phillips"] * factor * gap
        path.append((gap, inflation))
    return np.array(path)


def adoption(p: dict[str, float], rate: Array, richer: bool) -> Array:
    """The share of a survey who own a product, by Bass's model. In the richer one, owners start talking only slowly."""
    owners, talking, path = 0.0, 0.0, []
    for factor in rate:
        owners += (p["advertising"] + p["word_of_mouth"] * factor * talking / p["market"]) * (p["market"] - owners)
        talking += (0.8 if richer else 1) * (owners - talking)
        path.append(owners)
    return np.array(path)[:, None]


@dataclass(frozen=True)
class Wrong:
    curve: Callable[[dict[str, float], Array, bool], Array]
    """(parameters, a factor on one rate at each time, whether it is the richer model) → (times, channels)."""
    length: int
    prior: dict[str, Any]
    truth: dict[str, float]
    family: str
    setting: float | str
    """The noise's. A name is that of a parameter."""

    def simulate(self, params: dict[str, float], rng: np.random.Generator) -> dict[str, Array]:
        return _table(self.curve(params, np.ones(self.length), False))

    def noisily(self, params: dict[str, float], rng: np.random.Generator) -> dict[str, Array]:
        """The same model, with its noise inside it."""
        return _table(self._law(self.curve(params, np.ones(self.length), False), params).rvs(random_state=rng))

    def observe(self, fault: str, seed: int) -> pd.DataFrame:
        """Faults of one seed share their noise. Each fault's size is drawn from its range."""
        rng, n, steady = np.random.default_rng([seed, 26]), self.length, np.ones(self.length)
        shocks, size = rng.standard_normal((n, 2)), rng.uniform()
        slow = wander(rng, n, np.exp(-5 / n))
        rate = np.exp((0.05 + 0.05 * size) * slow) if fault == "rate" else steady
        m = self.curve(self.truth, rate, fault == "richer")
        week = np.array([1, 1, 0.5, 0.5, 0.5, -1.5, -2])[np.arange(n) % 7]
        shift = {"reporting": (0.1 + 0.2 * size) * slow, "weekday": (0.05 + 0.1 * size) * week}.get(fault, 0 * slow)
        m = expit(logit(m) + shift[:, None]) if self.family == "binomial" else m * np.exp(shift[:, None])
        if fault == "persists":
            shocks = np.transpose([wander(rng, n, 0.5 + 0.45 * size) for _ in range(2)])
        y = self._law(m, self.truth).ppf(FAMILIES["normal"].law(0 * m, 1 + 0 * m)[0].cdf(shocks[:, : m.shape[1]]))
        row = self.odd_row(seed)
        if fault == "backlog":
            y[row, 0] += np.abs(y[row - 4 : row, 0]).sum()
            y[row - 4 : row, 0] *= self.family != "negative-binomial"  # Cases that come late were missing before.
        if fault == "decimal":
            y[row, 0] = y[row, 0] * 10
        if self.family == "binomial":
            y = y.clip(max=float(self.setting))
        return pd.DataFrame(_table(y))

    def odd_row(self, seed: int) -> int:
        """One of those in the middle of the record at which the first channel is far from zero."""
        m = np.abs(self.curve(self.truth, np.ones(self.length), False)[:, 0])
        rows = np.arange(self.length // 5, int(0.6 * self.length))
        return int(np.random.default_rng(seed).choice(rows[m[rows] >= np.median(m[rows])]))

    def study(self, fault: str, seed: int, own_noise: bool, **inference: Any) -> Study:
        data, key = self.observe(fault, seed), FAMILIES[self.family].key
        declared = {"noise": self.family, **({key: self.setting} if key else {})}
        measurement = None if own_noise else dict.fromkeys(data.columns[1:], declared)
        simulator, after = self.noisily if own_noise else self.simulate, int(_FITTED * self.length) - 1
        settings = {"measurement": measurement, "validation": after, "budget": 200, "seed": seed, **inference}
        return Study(simulator, Prior(self.prior), data, **settings)

    def _law(self, m: Array, params: dict[str, float]) -> Any:
        k = params[self.setting] if isinstance(self.setting, str) else self.setting
        law, arguments = FAMILIES[self.family].law(m, np.full(m.shape, float(k)))
        return law(*arguments)


def _table(values: Array) -> dict[str, Array]:
    return {"time": np.arange(len(values)), **{f"y{c}": column for c, column in enumerate(values.T)}}


WRONG = {
    "epidemic": Wrong(
        epidemic,
        90,
        {"beta": uniform(0.2, 0.6), "gamma": uniform(0.1, 0.3), "initial": uniform(2, 50), "k": uniform(0.002, 0.1)},
        {"beta": 0.33, "gamma": 0.18, "initial": 20, "k": 0.01},
        "negative-binomial",
        "k",
    ),
    "river": Wrong(
        river,
        365,
        {"share": uniform(0.1, 0.9), "quick": uniform(0.2, 0.8), "slow": uniform(0.01, 0.1), "sd": uniform(0.02, 0.6)},
        {"share": 0.45, "quick": 0.45, "slow": 0.04, "sd": 0.15},
        "lognormal",
        "sd",
    ),
    "economy": Wrong(
        economy,
        80,
        {"habit": uniform(0.5, 0.95), "policy": uniform(0.05, 0.4), "phillips": uniform(0.05, 0.4)},
        {"habit": 0.8, "policy": 0.15, "phillips": 0.25},
        "normal",
        0.25,
    ),
    "adoption": Wrong(
        adoption,
        60,
        {"advertising": uniform(0.002, 0.03), "word_of_mouth": uniform(0.05, 0.4), "market": uniform(0.3, 0.9)},
        {"advertising": 0.01, "word_of_mouth": 0.16, "market": 0.6},
        "binomial",
        1000,
    ),
}
