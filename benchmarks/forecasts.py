"""Forecasts against exact ones: python benchmarks/forecasts.py --out DIR [--only NAME ...] [--rounds 4 --series 20]

Each fresh series has parameters of its own, from the prior. With one round, five studies of 200 runs share the series
between them; with more, each series has a study. Finished series are appended to DIR/forecasts.jsonl, so it resumes.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from suite.futures import FUTURES, Future

from sre_core import Estimator, Study, run_study
from sre_core.arrays import Array
from sre_core.predictions.scoring import crps, quantiles
from sre_core.run.concluding.predicting import Questions
from sre_core.run.experiment import Experiment
from sre_core.store.folder import RunFolder

STUDIES = 5


def forecast(model: Future, past: Array, folder: Path, rounds: int, seed: int) -> tuple[Array, Array, bool]:
    """Draws of the future, posterior draws, and whether the forecast came with a warning."""
    parts = {"simulator": model.simulate, "prior": model.prior, "observed": pd.DataFrame({"x": past}), **model.declared}
    study = Study(**parts, forecast={"steps": model.horizons[1]}, budget=200, rounds=rounds, seed=seed)
    if rounds > 1 or not (folder / "summary.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        run_study(study, folder, workers=1)
    assert study.horizon
    inference, experiment = Estimator.load(folder).infer(past), Experiment(study, RunFolder(folder))
    found = Questions(experiment, inference).forecast(study.horizon)[0]
    assert found
    warned = found.beyond or any(record.too_narrow for record in found.records.values())
    return found.paths[0, :, len(past) :, 0], inference.posterior.draws.to_numpy(), warned


def trial(name: str, number: int, out: Path, rounds: int) -> list[dict[str, Any]]:
    """Scores against the series' own future, and their expectations under the exact forecast, which are less noisy."""
    model, rng = FUTURES[name], np.random.default_rng([number, 14])
    series = model.simulate(model.prior.as_dict(model.prior.sample(1, rng)[0]), rng).astype(float)
    past, future, seed = series[: model.past], series[model.past :], number if rounds > 1 else number % STUDIES
    ours, posterior, warned = forecast(model, past, out / "runs" / f"{name}-{rounds}-{seed}", rounds, seed)
    exact, truths = np.split(model.exact(past, rng), [1500])
    plain = np.array([model.simulate(model.prior.as_dict(theta), rng)[model.past :] for theta in posterior[::20]])
    rows = []
    for method, draws in {"exact": exact, "ours": ours, "unconditioned": plain}.items():
        for horizon in model.horizons:
            own, values = draws[:, horizon - 1], np.r_[future[horizon - 1], truths[:, horizon - 1]]
            scores, (low, high) = crps(own[:, None], values), quantiles(own, [0.05, 0.95])
            inside = (low <= values) & (values <= high)
            found = {"crps": scores[0], "covered": float(inside[0]), "expected_crps": scores[1:].mean()}
            found |= {"expected_covered": inside[1:].mean(), "warned": float(warned and method == "ours")}
            rows.append(
                {"model": name, "rounds": rounds, "series": number, "horizon": horizon, "method": method, **found}
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=list(FUTURES), choices=list(FUTURES))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--series", type=int, default=100)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    (path := arguments.out / "forecasts.jsonl").touch()
    stored = map(json.loads, path.read_text().splitlines())
    done = {(rows[0]["model"], rows[0]["rounds"], rows[0]["series"]): rows for rows in stored}
    wanted = [(name, arguments.rounds, number) for number in range(arguments.series) for name in arguments.only]
    for name, rounds, number in (key for key in wanted if key not in done):
        done[name, rounds, number] = trial(name, number, arguments.out, rounds)
        with path.open("a") as file:
            print(json.dumps(done[name, rounds, number]), file=file)
    table = pd.DataFrame([row for key in wanted for row in done[key]]).drop(columns=["rounds", "series"])
    means, scores = table.groupby(["model", "horizon", "method"]).mean(), ["crps", "expected_crps"]
    means[scores] /= means[scores].xs("exact", level="method")
    print("CRPS as a multiple of the exact forecast's", means.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
