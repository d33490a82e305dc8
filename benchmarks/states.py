"""The filter against an exact one: python benchmarks/states.py --out DIR [--only seir ricker] [--seeds 0 1 2]

One whole study for each model and seed gives the posterior, the hidden states, a forecast and a scenario. Each finished
one is appended to DIR/states.jsonl, so the command resumes.
"""

import argparse
import shutil
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from suite.hidden import HIDDEN, Hidden
from suite.ledger import resumed
from suite.scoring import scores

from sre_core import Study, run_study
from sre_core.arrays import Array
from sre_core.predictions.scoring import crps

_PARTICLES, _TRUTHS = {"seir": 100, "ricker": 600}, 400


def study_of(model: Hidden, seed: int) -> Study:
    return Study(
        model.simulate,
        model.priors | {"factor": 1.0},
        model.observe(seed),
        measurement={"y": model.measurement},
        states={"channels": list(model.states)},
        forecast={"until": model.end},
        scenarios={"changed": {"factor": model.factor}},
        budget=200,
        seed=seed,
    )


def reference(out: Path, name: str, seed: int) -> Any:
    """Exact draws of the parameters, and one path at each, (times, channels, draws)."""
    if not (path := out / "exact" / f"{name}-{seed}.npz").exists():
        model, rng = HIDDEN[name], np.random.default_rng(seed)
        theta = rng.permutation(model.posterior(y := model.observe(seed)["y"].to_numpy(float), _PARTICLES[name]))
        paths = [model.filter(y, part, 4 * _PARTICLES[name], rng, True)[1] for part in np.array_split(theta, 30)]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, theta=theta, paths=np.concatenate(paths, axis=2))
    return np.load(path)


def of_states(model: Hidden, frame: pd.DataFrame, paths: Array) -> dict[str, float]:
    """The medians' errors in exact sds, on average over time and today; and the ratio of the 90% intervals' widths."""
    errors, widths = [], []
    for name in model.states:
        table = frame[frame["channel"] == name].pivot(index="quantile", columns="time", values="value")
        ours, exact = table.loc[[0.05, 0.5, 0.95]].to_numpy()[:, 1:], paths[1:, model.channels.index(name)].T
        theirs = np.quantile(exact, [0.05, 0.5, 0.95], axis=0)
        errors.append(np.abs(ours[1] - theirs[1]) / exact.std(axis=0))
        widths.append(np.ptp(ours, axis=0) / np.ptp(theirs, axis=0))
    return {"median off": np.mean(errors), "today off": np.mean(errors, axis=0)[-1], "states' width": np.median(widths)}


def trial(out: Path, name: str, seed: int) -> dict[str, Any]:
    model, exact, rng, folder = (
        HIDDEN[name],
        reference(out, name, seed),
        np.random.default_rng(seed),
        out / f"{name}-{seed}",
    )
    shutil.rmtree(folder, ignore_errors=True)
    start = time.process_time()
    result = run_study(study_of(model, seed), folder, workers=1)
    found = {"seconds": time.process_time() - start, "filtered": result.summary["states"]["filtered"]}
    found |= scores(result.draws.to_numpy(), exact["theta"]) | of_states(model, result.states, exact["paths"])
    draws = pd.read_parquet(folder / "forecast_draws.parquet")
    for scenario, factor in (("baseline", 1), ("changed", model.factor)):
        ours = draws[draws["scenario"] == scenario].pivot(index="draw", columns="time", values="value").to_numpy()
        futures = model.futures(exact["paths"][-1], exact["theta"], factor, rng)
        truths, theirs = np.split(futures, [_TRUTHS])
        # Expected CRPS under the exact forecast, as a multiple of its own, on average over the times.
        found[scenario] = np.mean(np.divide(*(np.mean([crps(x, y) for y in truths], axis=0) for x in (ours, theirs))))
    return found | {"warnings": [warning["code"] for warning in result.warnings]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=list(HIDDEN), choices=list(HIDDEN))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    given = parser.parse_args()
    table = resumed(
        given.out / "states.jsonl", ["model", "seed"], product(given.only, given.seeds), partial(trial, given.out)
    )
    print(
        table.round(2).to_string(),
        table.drop(columns="seed").groupby("model").mean(numeric_only=True).round(2),
        sep="\n",
    )


if __name__ == "__main__":
    main()
