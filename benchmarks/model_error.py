"""Intervals when the model is a little wrong: python benchmarks/model_error.py --out DIR [--own-noise]

Each finished trial is appended to DIR/model_error.jsonl, so the command resumes. Other seeds may run beside it.
"""

import argparse
import json
import logging
import shutil
import time
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from suite.wrong import FAULTS, WRONG

from sre_core import run_study

KEYS = ["own_noise", "model", "fault", "model_error", "seed"]
_SERIOUS = "Do not trust"


def trial(out: Path, own_noise: bool, name: str, fault: str, model_error: str, seed: int) -> dict[str, Any]:
    model, folder = WRONG[name], out / "runs" / f"{name}-{fault}-{model_error}-{seed}{'-own' * own_noise}"
    shutil.rmtree(folder, ignore_errors=True)
    start = time.process_time()
    result = run_study(model.study(fault, seed, own_noise, model_error=model_error), folder, workers=1)
    seconds, summary = time.process_time() - start, result.summary
    shutil.rmtree(folder)
    # A drift takes over some of the noise, so the noise's own setting has no true value.
    names = [key for key in model.truth if key != model.setting]
    error, figures = summary.get("model_error", {}), [summary["parameters"][key] for key in names]
    return {
        "held": np.mean(
            [one["q05"] <= model.truth[key] <= one["q95"] for key, one in zip(names, figures, strict=True)]
        ),
        "held_out": np.mean([one["coverage"] for one in summary["validation"].values()]),
        "probability": error.get("probability"),
        "named": any(one["time"] == model.odd_row(seed) for one in error.get("outliers", ())),
        "distrusted": result.verdict.startswith(_SERIOUS),
        "seconds": seconds,
        "means": [one["mean"] for one in figures],
        "sds": [one["sd"] for one in figures],
        "widths": [one["q95"] - one["q05"] for one in figures],
        "warnings": [warning["code"] for warning in result.warnings],
    }


def compared(table: pd.DataFrame) -> pd.DataFrame:
    """With the widths and the time over those of "none", and an outlier's shift of the means, in sds."""
    rows = {tuple(row[key] for key in KEYS): row for row in table.to_dict("records")}
    for (own, model, fault, model_error, seed), row in rows.items():
        if model_error == "auto" and (exact := rows.get((own, model, fault, "none", seed))):
            row["width"] = np.exp(np.log(np.divide(row["widths"], exact["widths"])).mean())
            row["time"] = row["seconds"] / exact["seconds"]
        if fault in ("backlog", "decimal") and (clean := rows.get((own, model, "right", model_error, seed))):
            row["shift"] = np.abs(np.subtract(row["means"], clean["means"]) / clean["sds"]).max()
    return pd.DataFrame(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--own-noise", action="store_true", help="put the noise inside the simulators")
    parser.add_argument("--models", nargs="+", default=list(WRONG))
    parser.add_argument("--faults", nargs="+", default=["right", *FAULTS])
    parser.add_argument("--model-error", nargs="+", default=["auto", "none"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    given.out.mkdir(parents=True, exist_ok=True)
    (path := given.out / "model_error.jsonl").touch()
    for seed, model, fault, model_error in product(given.seeds, given.models, given.faults, given.model_error):
        key = dict(zip(KEYS, (given.own_noise, model, fault, model_error, seed), strict=True))
        if not any(key.items() <= json.loads(line).items() for line in path.read_text().splitlines()):
            line = json.dumps(key | trial(given.out, *key.values()))
            with path.open("a") as file:
                print(line, file=file)
    table = compared(pd.read_json(path, lines=True)).drop(columns="seed")
    for keys in (KEYS[:-1], ["own_noise", "model_error", "fault"]):
        print(table.groupby(keys).mean(numeric_only=True).round(2).to_string())


if __name__ == "__main__":
    main()
