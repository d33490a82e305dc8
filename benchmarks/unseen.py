"""Accuracy on the zoo's simulators: python benchmarks/unseen.py --out DIR [--seeds 100 200] [--methods signature npe]

Develop on seeds 0 to 99, and report on 100 to 199 without looking at any one of them. Each finished fit is appended to
DIR/zoo.jsonl, so the command resumes. NPE needs `pip install '.[benchmarks]'`.
"""

import argparse
import pickle
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from suite.ledger import resumed
from suite.scoring import scores
from wide import calibrate
from zoo.composing import Animal, animal


def kept(out: Path, seed: int) -> Animal:
    """The reference takes seconds, so it is worked out once."""
    if not (path := out / "animals" / f"{seed}.pkl").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(animal(seed)))
    return pickle.loads(path.read_bytes())


def trial(out: Path, method: str, seed: int) -> dict[str, Any]:
    one = kept(out, seed)
    if method == "signature":
        return calibrate(one.model, one.observed, seed, one.exact, out / "runs" / str(seed))
    from suite import npe

    return scores(npe.draws("", one.model, one.observed, 5 * one.model.budget, 1, seed), one.exact)


def figures(table: pd.DataFrame) -> pd.Series:
    nats = table["nats"]
    found = {"mean": nats.mean(), "median": nats.median(), "worst tenth": nats[nats >= nats.quantile(0.9)].mean()}
    if "grade" in table and table["grade"].notna().all():
        off = table["own"] > 1.5
        ratios = np.concatenate(table["actual"].tolist()) / np.concatenate(table["stated"].tolist())
        found |= {
            "error covered": (ratios < 2).mean(),
            "stated over actual": 1 / np.median(ratios),
            "time foreseen threefold": (np.abs(np.log(table["foreseen"] / table["seconds"])) < np.log(3)).mean(),
            "coverage": table["coverage"].mean(),
            "off": off.sum(),
            "off and clean": (off & (table["grade"] == "good")).sum(),
            "distrusted": (table["grade"] == "bad").sum(),
            "median seconds": table["seconds"].median(),
        }
    return pd.Series(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", default=["signature"], choices=["signature", "npe"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 200], help="as the arguments of `range`")
    given = parser.parse_args()
    wanted = product(given.methods, range(*given.seeds))
    table = resumed(given.out / "zoo.jsonl", ["method", "seed"], wanted, partial(trial, given.out))
    for method, rows in table.groupby("method"):
        print(method, figures(rows).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
