"""Accuracy on simulators of ten kinds: python benchmarks/wide.py --out DIR [--methods signature npe npe-rounds]

Each finished fit is appended to DIR/scores.jsonl, so the command resumes. NPE needs `pip install '.[benchmarks]'`.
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
from matplotlib.figure import Figure
from suite.ledger import resumed
from suite.models import MODELS, Model
from suite.scoring import exact_draws, scores

from sre_core import Estimator, Study, run_study
from sre_core.arrays import Array
from sre_core.priors.prior import log_normal
from sre_core.report.verdict import verdict
from sre_core.run.preflight.cost import fitting_seconds
from sre_core.store.results import require_summary

ROUNDS = 4
STYLES = {
    "signature": {"label": "signature", "marker": "o", "color": "#1f5fa8"},
    "npe": {"label": "NPE, 5× the runs", "marker": "s", "color": "#c26a00", "fillstyle": "none"},
    "npe-rounds": {"label": "NPE in rounds, 5× the runs", "marker": "^", "color": "#545b66", "fillstyle": "none"},
}
KEYS = ["method", "series", "model", "seed"]


def reference(out: Path, name: str, series: int, seed: int) -> Array:
    path = out / "exact" / f"{name}-{series}-{seed}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, exact_draws(MODELS[name], MODELS[name].observe(seed, series)))
    return np.load(path)


def coverage(estimator: Estimator, panel: Array, draws: Array, exact: Array) -> float:
    """The exact posterior's mass in our 90% highest-density region: the chance that this region holds the truth."""
    ours, theirs = (estimator.prior.to_normal(theta, np.random.default_rng(0)) for theta in (draws, exact))
    log_likelihood = estimator.bind(panel)
    level = np.quantile(log_normal(ours) + log_likelihood(ours), 0.1)
    return float(np.mean(estimator.supports(theirs) & (log_normal(theirs) + log_likelihood(theirs) >= level)))


def study_of(model: Model, panel: Array, seed: int, rounds: int = ROUNDS) -> Study:
    g, length, channels = panel.shape
    table = pd.DataFrame(panel.reshape(-1, channels)).add_prefix("x")
    table = table.assign(time=np.tile(np.arange(length), g), group=np.repeat(np.arange(g), length))
    observed = {"file": table, "time": "time", "group": "group"}
    simulator = {"python": model.simulate, "times": {"stop": length - 1}, "channels": list(table.columns[:channels])}
    return Study(simulator, model.prior, observed, budget=model.budget, rounds=rounds, seed=seed)


def calibrate(
    model: Model, panel: Array, seed: int, exact: Array, folder: Path, rounds: int = ROUNDS
) -> dict[str, Any]:
    """A whole calibration, checks and report included. The simulator runs in another process, and is not timed."""
    shutil.rmtree(folder, ignore_errors=True)  # Resumed, it would look cheaper than it is.
    start = time.process_time()
    result = run_study(study := study_of(model, panel, seed, rounds), folder, workers=1)
    seconds, draws = time.process_time() - start, result.draws.to_numpy()
    covered = coverage(Estimator.load(folder), study.observation.values, draws, exact)
    codes, grade = [warning["code"] for warning in result.warnings], verdict(require_summary(folder))[0]
    errors = {
        "stated": [one["error"] for one in result.summary["parameters"].values()],
        "actual": (np.abs(draws.mean(axis=0) - exact.mean(axis=0)) / draws.std(axis=0)).tolist(),
    }
    found = {"coverage": covered, "seconds": seconds, "foreseen": fitting_seconds(study, True), "grade": grade}
    return scores(draws, exact) | errors | found | {"warnings": codes}


def trial(out: Path, rounds: int, method: str, series: int, name: str, seed: int) -> dict[str, Any]:
    model, exact = MODELS[name], reference(out, name, series, seed)
    panel = model.observe(seed, series)
    if method == "signature":
        return calibrate(model, panel, seed, exact, out / "runs" / f"{name}-{series}-{seed}", rounds)
    from suite import npe

    return scores(npe.draws(name, model, panel, 5 * model.budget, 1 if method == "npe" else ROUNDS, seed), exact)


def draw(table: pd.DataFrame, path: Path) -> None:
    """Each method's mean loss on each model."""
    means = table.pivot_table(index="model", columns="method", values="nats", sort=False)
    axes = Figure(figsize=(7.5, 3.6), layout="constrained").subplots()
    for method, losses in means.items():
        axes.plot(losses, means.index, linestyle="none", **STYLES[method])
    axes.set(xscale="log", xlabel="nats lost against the exact posterior (lower is better)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(color="#e6e9ed")
    axes.figure.legend(loc="outside upper center", ncols=len(means.columns), frameon=False)
    axes.figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", default=["signature"], choices=list(STYLES))
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--series", nargs="+", type=int, default=[1], help="sizes of panel, for `signature` alone")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="of `signature`; give each number its own --out")
    arguments = parser.parse_args()
    wanted = product(arguments.methods, arguments.series, arguments.models, arguments.seeds)
    table = resumed(arguments.out / "scores.jsonl", KEYS, wanted, partial(trial, arguments.out, arguments.rounds)).drop(
        columns="seed"
    )
    for keys in (KEYS[:3], KEYS[:2]):
        print(table.groupby(keys, sort=False).mean(numeric_only=True).round(2).to_string())
    if arguments.series == [1]:
        draw(table, arguments.out / "nats.png")


if __name__ == "__main__":
    main()
