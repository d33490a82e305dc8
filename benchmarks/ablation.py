"""What each head adds: python benchmarks/ablation.py DIR, where `wide.py --out DIR` has run.

The last fit of each calibration is pooled again without one head, and so is a fit to 100 prior draws of each of the
paper's models. A cell is the nats lost on held-out runs, in telling a series' own parameters from the other runs'.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from suite.models import MODELS
from wide import study_of

from sre_core import Estimator, fit, models, simulate
from sre_core.estimators.fitting import fit_runs
from sre_core.estimators.held_out import HeldOut, information
from sre_core.estimators.methods import METHODS, Method
from sre_core.estimators.pool import pooling
from sre_core.estimators.pool.weighing import cross_weighed, pool_weights
from sre_core.estimators.training import Trained, Training
from sre_core.run.experiment import Experiment
from sre_core.store.folder import RunFolder

KERNEL = ("classifier", "features")
LOSSES: list[dict[str, float]] = []


def ablate(training: Training) -> Trained:
    field = pooling.compete(training)

    def score(*left_out: str) -> float:
        contests = [replace(one, scores=one.scores[~np.isin(field.names, left_out)]) for one in field.contests]
        logits = cross_weighed(contests, pool_weights(contests), field.parts)[0][:, 0]
        return float(np.maximum(information(logits), -5).mean())

    whole, n = score(), len(field.axes)
    LOSSES.append(
        {name: whole - score(name) for name in set(field.names)} | {"both on the kernel": whole - score(*KERNEL)}
    )
    return Trained(field.ratio, HeldOut(training.z[:n], np.zeros((n, n))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    METHODS["signature"], labels = Method(ablate, mcmc=False), []
    for path in sorted(parser.parse_args().folder.glob("runs/*-1-*")):
        name, _, seed = path.name.split("-")
        study = study_of(MODELS[name], MODELS[name].observe(int(seed)), int(seed))
        experiment = Experiment(study, RunFolder(path))
        fit_runs(experiment.problem, experiment.runs(), Estimator.load(path).region)
        labels.append(name)
    for name in models.NAMES:
        for number in range(3):
            model, rng = models.get(name), np.random.default_rng(number)
            theta = model.prior.sample(100, rng)
            fit(model.prior, theta, simulate(model.simulate, model.prior, theta, rng))
            labels.append(name)
    table = pd.DataFrame(LOSSES, labels).groupby(level=0).mean().sort_index(axis=1)
    print(pd.concat([table, table.agg(["mean", "max"])]).round(2).to_string())


if __name__ == "__main__":
    main()
