"""Studies with groups: python benchmarks/groups.py DATA --out DIR [--only theophylline regions many]

DATA holds posteriors/theophylline.csv. Each finished fit is appended to a file in DIR, so the command resumes.
"""

import argparse
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from suite.ledger import resumed
from suite.populations import REGIONS, SUBJECTS

from sre_core import Result, Study, run_study

EXAMPLE = Path(__file__).parents[1] / "examples" / "theophylline" / "study.toml"
_SMALL, _ALONE = 5, 30
"""The smallest regions are also fitted by themselves, with so many runs each."""


def calibrate(study: Study, folder: Path) -> tuple[Result, dict[str, Any]]:
    """The simulator runs in another process, and is not timed."""
    shutil.rmtree(folder, ignore_errors=True)
    start = time.process_time()
    result = run_study(study, folder, workers=1)
    return result, {"seconds": time.process_time() - start, "warnings": [one["code"] for one in result.warnings]}


def theophylline(data: Path, out: Path, seed: int) -> dict[str, Any]:
    exact = pd.read_csv(data / "posteriors" / "theophylline.csv")
    result, about = calibrate(Study.load(EXAMPLE, seed=seed, model_error="none"), out / "runs" / f"theophylline-{seed}")
    draws = result.draws[exact.columns]
    shifts, widths = (draws.mean() - exact.mean()) / exact.std(), draws.std() / exact.std()
    return {"worst": shifts.abs().max(), "narrowest": widths.min(), "widest": widths.max(), **about}


def held(draws: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    """The shares of the true values in their 90% intervals, and the root mean square of their errors in sds."""
    inside, is_own = truth.between(*draws[truth.index].quantile([0.05, 0.95]).to_numpy()), truth.index.str.contains("]")
    errors = ((draws.mean() - truth) / draws.std())[truth.index] ** 2
    found = {"population": inside[~is_own].mean(), "own": inside[is_own].mean()}
    return found | {"population z": errors[~is_own].mean() ** 0.5, "own z": errors[is_own].mean() ** 0.5}


def regions(out: Path, seed: int) -> dict[str, Any]:
    table, truth = REGIONS.observe(20, seed)
    result, about = calibrate(REGIONS.study(table, budget=600, seed=seed), out / "runs" / f"regions-{seed}")
    together, alone = [], []
    for name in table.groupby("group")["people"].first().nsmallest(_SMALL).index:
        own = calibrate(REGIONS.alone(table[table["group"] == name], budget=_ALONE, seed=seed), out / "runs" / "alone")[
            0
        ]
        together.append(np.log(result.draws[f"r0[{name}]"]).mean() - np.log(truth[f"r0[{name}]"]))
        alone.append(np.log(own.draws["r0"]).mean() - np.log(truth[f"r0[{name}]"]))
    errors = {
        "small, together": np.sqrt(np.mean(np.square(together))),
        "small, alone": np.sqrt(np.mean(np.square(alone))),
    }
    return held(result.draws, truth) | errors | about


def _many(out: Path, groups: int, seed: int) -> dict[str, Any]:
    table, truth = SUBJECTS.observe(groups, seed)
    result, about = calibrate(SUBJECTS.study(table, budget=600, seed=seed), out / "runs" / f"many-{groups}-{seed}")
    return held(result.draws, truth) | about | {"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


def many(out: Path, groups: int, seed: int) -> dict[str, Any]:
    """In a fresh process, whose peak memory is then the fit's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_many, out, groups, seed).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=["theophylline", "regions", "many"])
    parser.add_argument("--seeds", nargs="+", type=int, help="by default 5, 10 and 1 of them")
    parser.add_argument("--groups", nargs="+", type=int, default=[100, 1000], help="for `many`")
    given = parser.parse_args()
    trials = {
        "theophylline": (["seed"], product(given.seeds or range(5)), partial(theophylline, given.data, given.out)),
        "regions": (["seed"], product(given.seeds or range(10)), partial(regions, given.out)),
        "many": (["groups", "seed"], product(given.groups, given.seeds or [0]), partial(many, given.out)),
    }
    for name in given.only:
        table = resumed(given.out / f"{name}.jsonl", *trials[name])
        print(name, table.round(3).to_string(index=False), table.mean(numeric_only=True).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
