"""The checks that hold an observation against a fit."""

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.misspecification import Misspecification, misspecification
from sre_core.checks.panels import Disagreement, disagreement
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import Runs
from sre_core.estimators.heads.step import Stepwise
from sre_core.estimators.pooled import Pooled, coordinates
from sre_core.sampling.posterior import Posterior

_RUNS, _CELLS = 1000, 2_000_000
_DRAWS = 50


def against_runs(estimator: Estimator, runs: Runs, observed: Array, posterior: Posterior) -> Misspecification:
    """Against the valid runs of the estimator's region, and against its model of their steps if it has one."""
    layout, ratio = estimator.layout, estimator.ratio
    runs = runs.take(layout.valid(runs.series)).within(estimator.region)
    count = min(len(runs), _RUNS, max(100, _CELLS // layout.mask.size))
    runs, surprises = runs.take(np.linspace(0, len(runs) - 1, count).astype(int)), None
    if isinstance(ratio, Pooled) and (steps := [head for head in ratio.heads if isinstance(head, Stepwise)]):
        white, draws = (ratio.frame.whiten(coordinates(z, estimator.prior)) for z in (runs.z, _few(posterior)))
        # The draw that suits the data best, so that the posterior's width is not held against them.
        best = draws[steps[0].score(layout.fill(observed))(draws)[0].sum(axis=0).argmax()]
        both = layout.fill(np.concatenate([runs.series, observed]))
        surprises = steps[0].surprises(both, np.r_[white, np.tile(best, (len(observed), 1))])
    return misspecification(runs.series, observed, layout, surprises)


def between_series(
    estimator: Estimator, observed: Array, posterior: Posterior, rng: np.random.Generator
) -> Disagreement:
    score = estimator.ratio.bind(estimator.layout.fill(observed), estimator.prior)
    at_draws = score(_few(posterior))
    return disagreement(
        estimator.held_out, score(estimator.held_out.z), at_draws[:, at_draws.sum(axis=0).argmax()], rng
    )


def _few(posterior: Posterior) -> Array:
    return posterior.z[:: max(1, len(posterior.z) // _DRAWS)]
