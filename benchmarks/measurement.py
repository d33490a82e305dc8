"""What declaring a measurement gains: python benchmarks/measurement.py DATA --out DIR [--only NAME ...]

DATA is as for accuracy.py. Each finished trial is appended to DIR/measured.jsonl, so the command resumes.
"""

import argparse
import json
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from suite.models import MODELS, prevalence, seir_cases, van_der_pol
from suite.scoring import scores
from wide import ROUNDS, coverage, reference, study_of

from sre_core import Estimator, Study, run_study
from sre_core.arrays import Array

EXAMPLES = Path(__file__).parents[1] / "examples"

Trial = Callable[[int], tuple[Study, Array]]
"""From a seed to a study and its exact posterior's draws."""


def example(data: Path, name: str, budget: int | None, seed: int) -> tuple[Study, Array]:
    study = Study.load(EXAMPLES / name / "study.toml", seed=seed, budget=budget)
    return study, pd.read_csv(data / "posteriors" / f"{name}.csv", comment="#").to_numpy()


def daily(params: dict[str, float], rng: np.random.Generator) -> dict[str, Array]:
    # The suite adds 0.1 to each week's mean report. At the true reporting rate, that is a quarter of a case.
    cases = seir_cases(rng, params["infection"], params["recovery"]).ravel() + 0.25 / 7
    return {"time": np.arange(1, 141), "cases": cases}


def reported(series: pd.DataFrame, params: dict[str, float], rng: np.random.Generator) -> Array:
    means, dispersion = (
        params["reporting"] * series["cases"].to_numpy().reshape(-1, 7).sum(axis=1),
        params["dispersion"],
    )
    return rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * means))


MEASUREMENTS = {
    "declared": {
        "cases": {"over": "sum", "scale": "reporting", "noise": "negative-binomial", "dispersion": "dispersion"}
    },
    "function": {"python": reported, "parameters": ["reporting", "dispersion"]},
}


def epidemic(out: Path, kind: str, seed: int) -> tuple[Study, Array]:
    """The wide suite's `seir`, with its reporting buried in the simulator, declared, or written as a function."""
    model, exact = MODELS["seir"], reference(out, "seir", 1, seed)
    if kind == "buried":
        return study_of(model, model.observe(seed), seed), exact
    observed = pd.DataFrame({"time": 7 * np.arange(1, 21), "cases": model.observe(seed).ravel()})
    settings = {"budget": model.budget, "rounds": ROUNDS, "seed": seed}
    return Study(daily, model.prior, observed, measurement=MEASUREMENTS[kind], **settings), exact


CURVES: dict[str, tuple[Callable[..., Array], dict[str, Any]]] = {
    "oscillator": (lambda params, rng: van_der_pol(*params.values()), {"noise": "normal", "sd": "noise"}),
    "months": (lambda params, rng: prevalence(tuple(params.values())), {"noise": "lognormal", "sd": 0.25}),
}


def curve(out: Path, name: str, seed: int) -> tuple[Study, Array]:
    """One of the wide suite's differential equations, with its noise declared."""
    model, (simulator, noise) = MODELS[name], CURVES[name]
    observed = pd.DataFrame({"x": model.observe(seed).ravel()})
    settings = {"budget": model.budget, "rounds": ROUNDS, "seed": seed}
    return Study(simulator, model.prior, observed, measurement={"x": noise}, **settings), reference(out, name, 1, seed)


def measure(study: Study, exact: Array, folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    start = time.process_time()
    result = run_study(Study.given(study, model_error="none"), folder, workers=1)
    seconds, draws = time.process_time() - start, result.draws.to_numpy()
    widths = draws.std(axis=0) / exact.std(axis=0)
    return {
        **scores(draws, exact),
        "narrowest": widths.min(),
        "widest": widths.max(),
        "coverage": coverage(Estimator.load(folder), study.observation.values, draws, exact),
        "seconds": seconds,
        "warnings": [warning["code"] for warning in result.warnings],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[""], help="trials whose names start like this")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    arguments = parser.parse_args()
    trials: dict[str, Trial] = {
        name: partial(example, arguments.data, name, None) for name in ("boarding_school", "lynx_hare")
    }
    trials |= {f"lynx_hare-{runs}": partial(example, arguments.data, "lynx_hare", runs) for runs in (200, 100)}
    trials |= {f"seir-{kind}": partial(epidemic, arguments.out, kind) for kind in ("buried", *MEASUREMENTS)}
    trials |= {name: partial(curve, arguments.out, name) for name in CURVES}
    path = arguments.out / "measured.jsonl"
    arguments.out.mkdir(parents=True, exist_ok=True)
    path.touch()
    done = {(row["trial"], row["seed"]): row for row in map(json.loads, path.read_text().splitlines())}
    wanted = [(name, seed) for name in trials if name.startswith(tuple(arguments.only)) for seed in arguments.seeds]
    for name, seed in wanted:
        if (name, seed) not in done:
            found = measure(*trials[name](seed), arguments.out / "runs" / f"{name}-{seed}")
            done[name, seed] = {"trial": name, "seed": seed, **found}
            with path.open("a") as file:
                print(json.dumps(done[name, seed]), file=file)
    table = pd.DataFrame([done[key] for key in wanted])
    print(table.round(2).to_string(index=False))
    print(table.drop(columns="seed").groupby("trial", sort=False).mean(numeric_only=True).round(2).to_string())


if __name__ == "__main__":
    main()
