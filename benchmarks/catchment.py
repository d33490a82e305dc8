"""The catchment example against MCMC on its simulator: python benchmarks/catchment.py --out DIR

Each finished trial is appended to DIR/catchment.jsonl, so the command resumes.
"""

import argparse
import json
import logging
import shutil
import time
from itertools import product
from pathlib import Path
from typing import Any

import emcee
import numba
import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution

from sre_core import Study, run_study
from sre_core.arrays import Array
from sre_core.estimators.allowing.inference import DRIFT_POWER
from sre_core.model_error.densities import KINDS
from sre_core.model_error.filtering import Cells, Curves, log_likelihood
from sre_core.model_error.scales import ErrorPrior, Scale

EXAMPLE = Path(__file__).parents[1] / "examples/catchment"
_WALKERS, _STEPS = 40, 4000


@numba.njit
def hymod(theta: Array, rain: Array, evaporation: Array) -> Array:
    """The example's model, compiled, for many parameters at once."""
    found = np.empty((len(theta), len(rain)))
    for n in range(len(theta)):
        cmax, power, alpha, ks, kq = theta[n, 0], theta[n, 1] + 1, theta[n, 2], theta[n, 3], theta[n, 4]
        full, soil, stores = cmax / power, 0.0, np.zeros(4)
        for t in range(len(rain)):
            wetter = full * (1 - max(max(1 - soil / full, 0) ** (1 / power) - rain[t] / cmax, 0) ** power)
            excess, soil = max(rain[t] - wetter + soil, 0), max(wetter * (1 - evaporation[t] / full), 0)
            flow = alpha * excess
            for i in range(3):
                flow, stores[i] = kq * (stores[i] + flow), (1 - kq) * (stores[i] + flow)
            slow = stores[3] + (1 - alpha) * excess
            found[n, t], stores[3] = 1.783e6 / 86_400 * (flow + ks * slow), (1 - ks) * slow
    return found


def reference(study: Study, erring: bool) -> Array:
    """Draws by emcee, from around the best point. The data leave no doubt of a drift."""
    weather, y, times = (
        pd.read_csv(EXAMPLE / "weather.csv", comment="#"),
        study.observation.values[:, :, 0],
        study.observation.times,
    )
    forcing, d = weather[["rain", "evaporation"]].to_numpy().T.copy(), len(study.prior)
    prior = ErrorPrior((scale := Scale.of("log", y),), times)
    cells = Cells(
        y, y, times, np.zeros(len(times), dtype=int), np.array([KINDS.index("lognormal")]), np.array([scale.unit])
    )

    def log_density(z: Array) -> Array:
        theta = study.prior.from_normal(z[:, :d])
        centre = np.log(hymod(theta, *forcing)[:, 366 : 366 + len(times)] + 1e-300)
        if erring:
            curves = Curves(
                centre, 1 + 0 * centre, 0 * centre, 0 * centre, np.ones(len(z)), np.empty((len(times), 0)), theta[:, 5:]
            )
            logs = DRIFT_POWER * log_likelihood(cells, curves, prior(z[:, d:]))[0]
        else:
            logs = -(((np.log(y) - centre) / theta[:, 5:]) ** 2).sum(axis=1) / 2 - len(times) * np.log(theta[:, 5])
        return logs - (z * z).sum(axis=1) / 2

    size, rng = d + erring * len(prior), np.random.default_rng(0)
    search = {"vectorized": True, "updating": "deferred", "polish": False, "maxiter": 150, "tol": 0, "rng": rng}
    best = differential_evolution(lambda z: -log_density(z.T), [(-4, 4)] * size, **search).x
    sampler = emcee.EnsembleSampler(_WALKERS, size, log_density, vectorize=True, moves=emcee.moves.DEMove())
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(best + rng.normal(0, 0.01, (_WALKERS, size)), _STEPS)
    print(
        "Independent draws:",
        round(_WALKERS * 0.75 * _STEPS / sampler.get_autocorr_time(discard=_STEPS // 4, tol=0).max()),
    )
    return study.prior.from_normal(sampler.get_chain(discard=_STEPS // 4, thin=20, flat=True)[:, :d])


def trial(out: Path, model_error: str, seed: int) -> dict[str, Any]:
    study, path = Study.load(EXAMPLE / "study.toml", model_error=model_error, seed=seed), out / f"{model_error}.npy"
    if not path.exists():
        np.save(path, reference(study, model_error != "none"))
    shutil.rmtree(folder := out / f"{model_error}-{seed}", ignore_errors=True)
    start, exact = time.process_time(), np.load(path)
    result = run_study(study, folder, workers=1)
    seconds, held = time.process_time() - start, result.validation
    assert held is not None
    months = dict(zip(held["time"], held["date"].str[:7], strict=True))
    draws = pd.read_parquet(folder / "forecast_draws.parquet")
    means = draws.groupby([draws["time"].map(months), "draw"])["value"].mean().unstack()
    observed = held.groupby(held["time"].map(months))["observed"].mean()
    return {
        "worst": np.abs((result.draws.mean() - exact.mean(axis=0)) / exact.std(axis=0)).max(),
        "width": np.exp(np.log(result.draws.std() / exact.std(axis=0)).mean()),
        **result.summary["validation"]["discharge"],
        "months": int(observed.between(means.quantile(0.05, axis=1), means.quantile(0.95, axis=1)).sum()),
        "seconds": seconds,
        "warnings": " ".join(warning["code"] for warning in result.warnings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    given.out.mkdir(parents=True, exist_ok=True)
    (path := given.out / "catchment.jsonl").touch()
    done = {(row["seed"], row["model_error"]) for row in map(json.loads, path.read_text().splitlines())}
    for seed, model_error in sorted(set(product(given.seeds, ["auto", "none"])) - done):
        line = json.dumps({"model_error": model_error, "seed": seed, **trial(given.out, model_error, seed)})
        with path.open("a") as file:
            print(line, file=file)
    print(pd.read_json(path, lines=True).sort_values("model_error").round(2).to_string(index=False))


if __name__ == "__main__":
    main()
