"""Smooth models with many parameters, beside an ensemble smoother: python benchmarks/many.py --out DIR

Each finished trial is appended to DIR/many.jsonl, so the command resumes.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import least_squares
from suite.ledger import resumed
from suite.scoring import scores

from sre_core import Study, run_study
from sre_core.arrays import Array


def epidemic(z: Array) -> Array:
    """Log new cases, twice a week, of an SIRS epidemic whose transmission has a value for each week."""
    s, i, cases = np.full(len(z), 0.75), np.full(len(z), 0.01), []
    for week in z.T:
        for _ in range(2):
            new = 0.0
            for _ in range(4):
                infected = 0.875 * 0.3 * np.exp(0.2 * week) * s * i + 1e-5
                s, i, new = s - infected + 0.015 * (1 - s - i), i + infected - 0.875 * 0.2 * i, new + infected
            cases.append(new)
    return np.log(1e5 * np.transpose(cases))


def aquifer(z: Array) -> Array:
    """Log heads at 20 wells in a strip that rain feeds and a river drains, with a conductivity for each cell.

    They fix only a few directions of the parameters, and those are curved.
    """
    flows = np.linspace(1, 0.2, z.shape[1])
    return np.log((flows * np.exp(-0.5 * z)).cumsum(axis=1)[:, np.linspace(2, z.shape[1] - 1, 20).astype(int)])


class Smooth(NamedTuple):
    logs: Callable[[Array], Array]
    """From standard normal parameters to the logs of the values."""
    sd: float

    def simulate(self, params: dict[str, float], rng: np.random.Generator) -> Array:
        return np.exp(self.logs(np.array([list(params.values())])))[0]

    def observe(self, d: int, seed: int) -> Array:
        rng = np.random.default_rng([seed, 12])
        return rng.normal(self.logs(rng.standard_normal((1, d)))[0], self.sd)


MODELS = {"epidemic": Smooth(epidemic, 0.1), "aquifer": Smooth(aquifer, 0.05)}


def exact_draws(model: Smooth, y: Array, d: int, chains: int = 1000, steps: int = 12_000) -> Array:
    """By Metropolis moves that keep Laplace's approximation (Cotter et al., 2013), on the simulator itself."""

    def residuals(z: Array) -> Array:
        return np.c_[(model.logs(z) - y) / model.sd, z]

    mode, rng = least_squares(lambda z: residuals(z[None])[0], np.zeros(d)), np.random.default_rng(0)
    root = np.linalg.cholesky(np.linalg.inv(mode.jac.T @ mode.jac)).T

    def gain(w: Array) -> Array:
        return ((w * w).sum(axis=1) - (residuals(mode.x + w @ root) ** 2).sum(axis=1)) / 2

    now, kept = gain(w := rng.standard_normal((chains, d))), []
    for step in range(steps):
        size = rng.choice([0.15, 0.3, 0.6, 1], (chains, 1))
        then = gain(moved := np.sqrt(1 - size**2) * w + size * rng.standard_normal(w.shape))
        accept = -rng.exponential(size=chains) < then - now
        w, now = np.where(accept[:, None], moved, w), np.where(accept, then, now)
        kept += [w] * (step > steps / 3 and step % 200 == 0)
    return mode.x + np.concatenate(kept) @ root


def smoother(model: Smooth, y: Array, d: int, runs: int, passes: int, rng: np.random.Generator) -> Array:
    """ES-MDA (Emerick and Reynolds, 2013), which is told the noise."""
    z = rng.standard_normal((runs // passes, d))
    for _ in range(passes):
        x, variance = model.logs(z), passes * model.sd**2
        joint = np.cov(np.c_[z, x].T)
        gain = np.linalg.solve(joint[d:, d:] + variance * np.eye(len(y)), joint[d:, :d])
        z = z + (rng.normal(y, np.sqrt(variance), x.shape) - x) @ gain
    return z


def trial(out: Path, name: str, d: int, runs: int, seed: int) -> dict[str, Any]:
    y, path = (model := MODELS[name]).observe(d, seed), out / f"exact-{name}-{d}-{seed}.npy"
    if not path.exists():
        np.save(path, exact_draws(model, y, d))
    exact, observed = np.load(path), pd.DataFrame({"x": np.exp(y)})
    noise = {"x": {"noise": "lognormal", "sd": model.sd}}
    prior = {f"p{i}": stats.norm() for i in range(d)}
    study = Study(model.simulate, prior, observed, measurement=noise, budget=runs, seed=seed)
    shutil.rmtree(folder := out / "runs" / f"{name}-{d}-{seed}", ignore_errors=True)
    start = time.process_time()
    result = run_study(study, folder, workers=1)
    seconds, rng = time.process_time() - start, np.random.default_rng(seed)
    peers = [scores(smoother(model, y, d, runs, passes, rng), exact) for passes in (1, 2, 4) if runs > passes * d * 2]
    peer = min(peers, key=lambda found: found["nats"])
    return {
        **scores(result.draws.to_numpy(), exact),
        "stated": max(one["error"] for one in result.summary["parameters"].values()),
        "seconds": seconds,
        "floor": scores(exact[rng.choice(len(exact), len(result.draws), replace=False)], exact)["nats"],
        "smoother": peer["nats"],
        "smoother's worst": peer["worst"],
        "warnings": [warning["code"] for warning in result.warnings],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--parameters", type=int, default=50)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    given = parser.parse_args()
    wanted = product(given.models, [given.parameters], [given.runs], given.seeds)
    table = resumed(given.out / "many.jsonl", ["model", "d", "runs", "seed"], wanted, partial(trial, given.out))
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
