"""What cheap runs gain, and what useless ones cost: python benchmarks/cheap.py --out DIR

Each finished trial is appended to DIR/cheap.jsonl, so the command resumes.
"""

import argparse
import math
import shutil
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp
from suite.ledger import resumed
from suite.models import Model
from suite.scoring import exact_draws, scores

from sre_core import Prior, Study, run_study
from sre_core.arrays import Array

DAYS, CLOSING, REPORTED, DISPERSION = 60, 20, 0.5, 0.02
KINDS = {"city": (100_000, True), "town": (10_000, False)}
"""The agents, and whether the data are noisy reports of the cases, or else every case and recovery."""
PRIOR = {
    "transmission": stats.lognorm(0.4, scale=0.4),
    "recovery": stats.lognorm(0.4, scale=0.15),
    "distancing": stats.uniform(0, 0.7),
}
TRUTH = np.array([0.33, 0.17, 0.35])
NOISE = {"cases": {"noise": "negative-binomial", "scale": REPORTED, "dispersion": DISPERSION}}
ARMS = {"60": (60, None), "180": (180, None), "60 with cheap runs": (60, 0.05), "60 with noise": (60, 0)}
"""The budget, and the share of the agents that a cheap run has."""


def chance(day: int, share: Any, transmission: Any, distancing: Any) -> Array:
    return -np.expm1(-transmission * (1 - distancing * (day >= CLOSING)) * share)


def simulate(params: dict[str, Any], rng: np.random.Generator) -> dict[str, Array]:
    """Each agent is well, ill or recovered, and one in 200 starts ill. With no agents, it gives noise."""
    if not (count := params["agents"]):
        return {"time": np.arange(DAYS), "cases": rng.poisson(50, DAYS), "recoveries": rng.poisson(50, DAYS)}
    well, events = np.arange(count) >= count / 200, []
    ill = ~well
    for day in range(DAYS):
        luck = rng.random(count, dtype=np.float32)
        infection = chance(day, np.count_nonzero(ill) / count, params["transmission"], params["distancing"])
        cases, recoveries = well & (luck < float(infection)), ill & (luck < -math.expm1(-params["recovery"]))
        well, ill = well ^ cases, ill ^ cases ^ recoveries
        events.append([np.count_nonzero(cases), np.count_nonzero(recoveries)])
    return {"time": np.arange(DAYS), **dict(zip(("cases", "recoveries"), np.transpose(events), strict=True))}


def counted(agents: int, x: Array, transmission: Array, recovery: Array, distancing: Array) -> Array:
    """The log likelihood of every case and recovery."""
    well, ill, total = agents - agents // 200, agents // 200, np.zeros(len(recovery))
    for day, (cases, recoveries) in enumerate(x):
        total += stats.binom.logpmf(cases, well, chance(day, ill / agents, transmission, distancing))
        total += stats.binom.logpmf(recoveries, ill, -np.expm1(-recovery))
        well, ill = well - cases, ill + cases - recoveries
    return total


def reported(
    agents: int, y: Array, transmission: Array, recovery: Array, distancing: Array, particles: int = 40
) -> Array:
    """That of noisy reports of the cases, by a particle filter. Its estimate is unbiased, so the reference is exact."""
    rng, shape, total = np.random.default_rng(len(recovery)), (len(recovery), particles), np.zeros(len(recovery))
    well, ill = np.full(shape, agents - agents // 200), np.full(shape, agents // 200)
    for day, count in enumerate(y):
        cases = rng.binomial(well, chance(day, ill / agents, transmission[:, None], distancing[:, None]))
        well, ill = well - cases, ill + cases - rng.binomial(ill, -np.expm1(-recovery[:, None]))
        odds = DISPERSION * REPORTED * cases + 1e-12
        logs = count * np.log(odds) - (count + 1 / DISPERSION) * np.log1p(odds)
        total += (mass := logsumexp(logs, axis=1))
        ends = np.ceil(np.exp(logs - mass[:, None]).cumsum(axis=1) * particles - rng.random((shape[0], 1)))
        copies = np.diff(np.c_[ends[:, :-1].clip(0, particles), np.full(shape[0], particles)], prepend=0).astype(int)
        well, ill = (np.repeat(part, copies.ravel()).reshape(shape) for part in (well, ill))
    return total


def case(out: Path, kind: str, seed: int) -> tuple[pd.DataFrame, Array]:
    """The data, and their exact posterior."""
    rng, prior, (agents, is_noisy) = np.random.default_rng([seed, 12]), Prior(PRIOR), KINDS[kind]
    table = pd.DataFrame(simulate(prior.as_dict(TRUTH) | {"agents": agents}, rng))
    if is_noisy:
        cases = rng.negative_binomial(1 / DISPERSION, 1 / (1 + DISPERSION * REPORTED * table["cases"]))
        table = table[["time"]].assign(cases=cases)
    if not (path := out / f"exact-{kind}-{seed}.npy").exists():
        model = Model(prior, TRUTH, simulate, partial(reported if is_noisy else counted, agents))
        np.save(path, exact_draws(model, table.to_numpy()[None, :, 1:]))
    return table, np.load(path)


def trial(out: Path, seed: int, kind: str, arm: str) -> dict[str, Any]:
    (table, exact), (budget, share), (agents, is_noisy) = case(out, kind, seed), ARMS[arm], KINDS[kind]
    cheap = None if share is None else {"values": {"agents": round(share * agents)}, "cost": 0.05}
    simulator, measurement = {"python": simulate, "cheap": cheap}, NOISE if is_noisy else None
    study = Study(simulator, PRIOR | {"agents": agents}, table, measurement=measurement, budget=budget, seed=seed)
    shutil.rmtree(folder := out / "runs" / f"{kind}-{arm}-{seed}", ignore_errors=True)
    result = run_study(study, folder, workers=1)
    return {
        **scores(result.draws.to_numpy(), exact),
        "cheap runs": int((result.runs["purpose"] == "cheap").sum()),
        "warnings": [warning["code"] for warning in result.warnings],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=list(KINDS))
    parser.add_argument("--arms", nargs="+", default=list(ARMS), choices=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    given = parser.parse_args()
    wanted = product(given.seeds, given.kinds, given.arms)
    table = resumed(given.out / "cheap.jsonl", ["seed", "kind", "arm"], wanted, partial(trial, given.out))
    figures = table.groupby(["kind", "arm"], sort=False)[["nats", "own", "width", "cheap runs"]]
    print(figures.agg(["mean", "median"]).round(2).to_string())


if __name__ == "__main__":
    main()
