"""The checks that hold an observation against a fit. `draws` are its posterior's, in z."""

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.misspecification import (
    Misspecification,
    either,
    misspecification,
    model_misfit,
)
from sre_core.checks.panels import Disagreement, disagreement
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.heads.base import Seen
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.pool.pooled import Pooled
from sre_core.estimators.runs import Runs
from sre_core.estimators.training import Scorer
from sre_core.regression.gaussian_process import MANY

_RUNS, _CELLS = 1000, 2_000_000
_DRAWS = 50


def against_runs(estimator: Estimator, runs: Runs, observed: Array, draws: Array) -> Misspecification:
    """Against the valid runs of the estimator's region, and against its model of their steps or noise."""
    layout, ratio = estimator.layout, estimator.ratio
    rows = np.flatnonzero(layout.valid(runs.series) & (estimator.region.contains(runs.z) if estimator.region else True))
    count = min(len(rows), _RUNS, max(100, _CELLS // layout.mask.size))
    runs = runs.take(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    d = len(estimator.prior)
    followed = min(d / layout.mask.sum(), 0.9) if estimator.region and d > MANY else 0
    found = misspecification(runs.series, observed, layout, followed)
    if not isinstance(ratio, Pooled) or (model := ratio.error_model) is None or ratio.usual is None:
        return found
    space = ratio.space(estimator.prior)
    surprises = model.against(Seen(layout.fill(observed), space), space.white(_few(draws)))
    return either(found, model_misfit(ratio.usual, surprises, layout))


def between_series(
    held_out: HeldOut, score: Scorer, rivals: Array, draws: Array, rng: np.random.Generator
) -> Disagreement:
    """`score` gives each series' log ratio, and `rivals` stand for the held-out runs' z."""
    at_draws = score(_few(draws))
    return disagreement(held_out, score(rivals), at_draws[:, at_draws.sum(axis=0).argmax()], rng)


def _few(draws: Array) -> Array:
    return draws[:: max(1, len(draws) // _DRAWS)]
