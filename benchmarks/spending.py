"""Stopping at a precision, and Sobol's indices: python benchmarks/spending.py --out DIR [--only precision sobol]

Each finished trial is appended to a file in DIR, so the command resumes.
"""

import argparse
import shutil
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from suite.ledger import resumed
from suite.models import MODELS, Model
from suite.scoring import exact_draws
from wide import study_of

from sre_core import Prior, Study, run_study
from sre_core.arrays import Array

TIMES = np.linspace(0, 1, 20)
DECLARED = {"x": {"noise": "normal", "sd": 0.5}}


def growth(rate: Any, top: Any) -> Array:
    return np.transpose(5 * top / (1 + 9 * np.exp(-5 * np.multiply.outer(TIMES, rate))))


def line(level: Any, slope: Any) -> Array:
    return np.transpose(level + np.multiply.outer(2 * TIMES - 1, slope))


def _in_noise(curve: Any, **prior: Any) -> Model:
    def likelihood(x: Array, *theta: Array) -> Array:
        return -2 * ((x - curve(*theta)) ** 2).sum(axis=1)

    return Model(Prior(prior), np.array([1.2, 0.8]), lambda rng, *theta: rng.normal(curve(*theta), 0.5), likelihood)


EASY = {
    "line": _in_noise(line, level=stats.norm(), slope=stats.norm()),
    "growth": _in_noise(growth, rate=stats.lognorm(0.5), top=stats.lognorm(0.5)),
    "chaos": MODELS["chaos"],
}


def stopping(out: Path, name: str, seed: int) -> dict[str, Any]:
    model, settings = EASY[name.removesuffix(", declared")], {"budget": 1000, "precision": 0.2, "seed": seed}
    panel = model.observe(seed)
    if name in EASY:
        study = Study.given(study_of(model, panel, seed, None), **settings)
    else:
        data = pd.DataFrame({"x": panel.ravel()})
        study = Study(lambda params, rng: growth(**params), model.prior, data, measurement=DECLARED, **settings)
    shutil.rmtree(folder := out / "runs" / f"{name}-{seed}", ignore_errors=True)
    result = run_study(study, folder, workers=1)
    actual = (result.draws.mean() - exact_draws(model, panel).mean(axis=0)).abs() / result.draws.std()
    return {"runs": len(result.runs), "stopped": result.summary["stopped"], "actual": actual.max()}


def ishigami(x: Array, rng: np.random.Generator) -> Array:
    y = np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2
    return np.c_[y, y]


def epidemic(x: Array, rng: np.random.Generator) -> Array:
    """The ill of a town of 1,000, day by day, from transmission, recovery and the share that is immune."""
    well, ill, days = np.round(995 * (1 - x[:, 2])).astype(int), np.full(len(x), 5), []
    for _ in range(80):
        cases = rng.binomial(well, -np.expm1(-x[:, 0] * ill / 1000))
        well, ill = well - cases, ill + cases - rng.binomial(ill, -np.expm1(-x[:, 1]))
        days.append(ill)
    return np.transpose(days)


SOBOL = {
    "ishigami": (ishigami, Prior(dict.fromkeys("abc", stats.uniform(-np.pi, 2 * np.pi)))),
    "epidemic": (
        epidemic,
        Prior({"a": stats.uniform(0.3, 0.5), "b": stats.uniform(0.1, 0.2), "c": stats.uniform(0, 0.4)}),
    ),
}


@cache
def exact_indices(name: str, count: int = 100_000) -> Array:
    """Of the peak, on the simulator itself. A total is what the other parameters leave, less the noise."""
    (run, prior), rng = SOBOL[name], np.random.default_rng(0)
    a, b = prior.sample(count, rng), prior.sample(count, rng)
    at_a, again, at_b, *mixed = (
        run(x, rng).max(axis=1) for x in (a, a, b, *(np.where(column, b, a) for column in np.eye(3, dtype=bool)))
    )
    first = [np.mean((at_b - at_b.mean()) * (one - at_a)) for one in mixed]
    total = [np.mean((one - at_a) ** 2 - (again - at_a) ** 2) / 2 for one in mixed]
    return np.transpose([first, total]) / at_a.var()


def indices(out: Path, name: str, rounds: int, seed: int) -> dict[str, Any]:
    run, prior = SOBOL[name]
    data = pd.DataFrame({"x": run(prior.from_normal(np.full((1, 3), 0.3)), np.random.default_rng(seed))[0]})

    def simulate(params: dict[str, float], rng: np.random.Generator) -> Array:
        return run(np.array([list(params.values())]), rng)[0]

    settings = {"budget": 200, "rounds": rounds, "seed": seed, "model_error": "none"}
    study = Study(simulate, prior, data, measurement=DECLARED if name == "ishigami" else None, **settings)
    shutil.rmtree(folder := out / "runs" / f"{name}-{rounds}-{seed}", ignore_errors=True)
    found = run_study(study, folder, workers=1).sensitivity().set_index(["quantity", "parameter"]).loc["peak x"][:3]
    return {
        "worst": np.abs(found[["first", "total"]].to_numpy() - exact_indices(name)).max(),
        "stated": found["error"].max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=["precision", "sobol"], choices=["precision", "sobol"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    given = parser.parse_args()
    trials = {
        "precision": (stopping, ["model"], [[*EASY, "growth, declared"]]),
        "sobol": (indices, ["model", "rounds"], [SOBOL, [1, 4]]),
    }
    for name in given.only:
        trial, keys, values = trials[name]
        wanted = product(*values, given.seeds)
        table = resumed(given.out / f"{name}.jsonl", [*keys, "seed"], wanted, partial(trial, given.out))
        print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
