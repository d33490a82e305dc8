"""Simulators of groups that differ, with data whose true values are drawn from the prior."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from sre_core import Prior, Study
from sre_core.arrays import Array
from sre_core.priors.hierarchy import Hierarchy


@dataclass(frozen=True)
class Population:
    simulate: Callable[[dict[str, Any], np.random.Generator], dict[str, Array]]
    prior: dict[str, Any]
    inputs: Callable[[np.random.Generator], dict[str, Any]]
    """One group's."""
    seen: Callable[[pd.DataFrame, dict[str, Any], np.random.Generator], pd.DataFrame]
    """From its output to its data."""
    measurement: dict[str, Any] = field(default_factory=dict)

    def observe(self, count: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
        """The table of data and inputs; and the truth, under the names of the posterior's columns."""
        rng = np.random.default_rng([seed, count])
        hierarchy = Hierarchy.of(Prior(self.prior))
        names = range(1, count + 1)
        top = rng.standard_normal((1, len(hierarchy.top)))
        own = hierarchy.drawn(top, rng.standard_normal((1, count, len(hierarchy.own))), rng)
        tables = []
        for name, theta in zip(names, hierarchy.member.from_normal(hierarchy.members(top, own)[0]), strict=True):
            params = hierarchy.member.as_dict(theta) | (inputs := self.inputs(rng))
            tables.append(self.seen(pd.DataFrame(self.simulate(params, rng)), params, rng).assign(group=name, **inputs))
        return pd.concat(tables, ignore_index=True), hierarchy.frame(top, own, list(map(str, names))).iloc[0]

    def study(self, table: pd.DataFrame, **keys: Any) -> Study:
        observed, inputs = {"file": table, "group": "group"}, {"columns": list(self.inputs(np.random.default_rng(0)))}
        return Study(self.simulate, self.prior, observed, inputs=inputs, measurement=self.measurement or None, **keys)

    def alone(self, table: pd.DataFrame, **keys: Any) -> Study:
        """One group by itself, under the prior that it has among the others."""
        prior, inputs = Hierarchy.of(Prior(self.prior)).member, {"columns": list(self.inputs(np.random.default_rng(0)))}
        return Study(self.simulate, prior, table.drop(columns="group"), inputs=inputs, **keys)


def epidemic(params: dict[str, Any], rng: np.random.Generator) -> dict[str, Array]:
    """A chain-binomial SIR from ten cases, for as many days as its region has."""
    susceptible, infectious, cases = params["people"] - 10, 10, []
    for _ in range(params["days"]):
        new = rng.binomial(susceptible, -np.expm1(-params["r0"] * params["gamma"] * infectious / params["people"]))
        susceptible, infectious = susceptible - new, infectious + new - rng.binomial(infectious, params["gamma"])
        cases.append(new)
    return {"time": np.arange(params["days"]), "cases": np.array(cases)}


REGIONS = Population(
    epidemic,
    {
        "gamma": {"dist": "uniform", "low": 0.1, "high": 0.4},
        "log_r0": {"dist": "normal", "mean": 0.6, "sd": 0.25},
        "spread": {"dist": "uniform", "low": 0.05, "high": 0.3},
        "r0": {"dist": "lognormal", "mu": "log_r0", "sigma": "spread", "each": True},
    },
    lambda rng: {"people": int(10 ** rng.uniform(2.3, 5)), "days": int(rng.integers(25, 71))},
    lambda output, params, rng: output,
)

_HOURS = np.arange(481) / 20


def drug(params: dict[str, Any], rng: np.random.Generator) -> dict[str, Array]:
    """One compartment, after one dose by mouth."""
    ka, ke = params["ka"], params["cl"] / params["volume"]
    return {
        "time": _HOURS,
        "conc": params["dose"] * ka / (params["volume"] * (ka - ke)) * (np.exp(-ke * _HOURS) - np.exp(-ka * _HOURS)),
    }


def _sampled(output: pd.DataFrame, params: dict[str, Any], rng: np.random.Generator) -> pd.DataFrame:
    """At 4 to 12 times of its own."""
    rows = output.iloc[np.unique(np.exp(rng.uniform(np.log(5), np.log(480), rng.integers(4, 13))).astype(int))]
    return rows.assign(conc=rows["conc"] * rng.lognormal(0, params["noise"], len(rows)))


SUBJECTS = Population(
    drug,
    {
        **{
            f"log_{name}": {"dist": "normal", "mean": mean, "sd": 0.4}
            for name, mean in (("ka", 0.5), ("cl", -3), ("volume", -0.7))
        },
        **{f"spread_{name}": {"dist": "uniform", "low": 0.05, "high": 0.5} for name in ("ka", "cl", "volume")},
        "noise": {"dist": "uniform", "low": 0.05, "high": 0.3},
        **{
            n: {"dist": "lognormal", "mu": f"log_{n}", "sigma": f"spread_{n}", "each": True}
            for n in ("ka", "cl", "volume")
        },
    },
    lambda rng: {"dose": round(rng.uniform(2, 8), 2)},
    _sampled,
    {"conc": {"noise": "lognormal", "sd": "noise", "over": "point"}},
)
