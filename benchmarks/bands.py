"""The report's emulated bands against fresh runs at posterior draws: python benchmarks/bands.py --out DIR [--only …]

Each study makes 200 such runs, which the emulator does not see. DIR keeps the studies, so it resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from suite.models import MODELS

from sre_core import Posterior, Study, run_study
from sre_core.priors.gaussian import Gaussian
from sre_core.run.concluding.bands import predictive
from sre_core.run.experiment import Experiment
from sre_core.store.folder import RunFolder

FRESH = 200
EXAMPLES = ("boarding_school", "lynx_hare", "r_outbreak", "mesa_network")


def study_of(name: str) -> Study:
    if name in EXAMPLES:
        return Study.load(Path(__file__).parents[1] / "examples" / name / "study.toml", predictive=FRESH)
    model = MODELS[name]
    observed = pd.DataFrame(model.observe(0)[0]).add_prefix("x")
    return Study(model.simulate, model.prior, observed, budget=200, rounds=2, predictive=FRESH)


def score(name: str, folder: Path) -> str:
    study, rng = study_of(name), np.random.default_rng(0)
    if not (folder / "summary.json").exists():
        run_study(study, folder, workers=1)
    experiment, draws = Experiment(study, RunFolder(folder)), pd.read_csv(folder / "posterior.csv")
    posterior = Posterior(draws, study.prior.to_normal(draws.to_numpy(float), rng), len(draws), True)
    found, fresh = predictive(experiment, posterior, []), experiment.runs(experiment.predictive_rounds())
    if measuring := experiment.problem.measuring:
        fresh = measuring.again(fresh, rng, Gaussian.of(posterior.z))
    layout = study.observation.layout
    bands = [[np.interp(layout.times, band.times, row) for row in band.quantiles] for band in found.bands]
    q, data = np.moveaxis(bands, 0, 2)[:, layout.mask], fresh.series[layout.valid(fresh.series)][:, layout.mask]
    inner, outer = (((q[low] <= data) & (data <= q[high])).mean() for low, high in ((1, 3), (0, 4)))
    width = (q[4] - q[0]).sum() / np.ptp(np.quantile(data, [0.05, 0.95], axis=0), axis=0).sum()
    return f"| `{name}` | {found.basis} | {inner:.0%} | {outer:.0%} | {width:.2f} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[*EXAMPLES, "seir", "oscillator", "chaos", "arch", "months"])
    arguments = parser.parse_args()
    print("| Model | Basis | In the 50% band | In the 90% band | Width of that, over the fresh runs' |")
    for one in arguments.only:
        print(score(one, arguments.out / one), flush=True)
