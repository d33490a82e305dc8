"""The checks that hold an observation against a fit. `draws` are its posterior's, in z."""

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.misspecification import (
    NOISE_KINDS,
    STEP_KINDS,
    Misspecification,
    either,
    misspecification,
    model_misfit,
)
from sre_core.checks.panels import Disagreement, disagreement
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.heads.noise import NoiseLikelihood
from sre_core.estimators.heads.step import Stepwise, misfits
from sre_core.estimators.pool.pooled import Pooled, coordinates
from sre_core.estimators.runs import Runs
from sre_core.priors.prior import Prior

_RUNS, _CELLS = 1000, 2_000_000
_DRAWS = 50


def against_runs(estimator: Estimator, runs: Runs, observed: Array, draws: Array) -> Misspecification:
    """Against the valid runs of the estimator's region, and against its model of their steps or noise."""
    layout, ratio = estimator.layout, estimator.ratio
    rows = np.flatnonzero(layout.valid(runs.series) & (estimator.region.contains(runs.z) if estimator.region else True))
    count = min(len(rows), _RUNS, max(100, _CELLS // layout.mask.size))
    runs = runs.take(rows[np.linspace(0, len(rows) - 1, count).astype(int)])
    found = misspecification(runs.series, observed, layout)
    if isinstance(ratio, NoiseLikelihood):
        return either(found, _against_noise(ratio, estimator.prior, runs, observed, draws))
    steps = next((head for head in getattr(ratio, "heads", ()) if isinstance(head, Stepwise)), None)
    if not isinstance(ratio, Pooled) or steps is None or steps.usual is None:
        return found
    filled, few = layout.fill(observed), ratio.frame.whiten(coordinates(_few(draws), estimator.prior))
    # The draw that suits the data best, so that the posterior's width is not held against them.
    best = few[steps.score(filled)(few)[0].sum(axis=0).argmax()]
    return either(found, model_misfit(steps.usual, steps.surprises(filled, best[None]), STEP_KINDS, layout))


def _against_noise(model: NoiseLikelihood, prior: Prior, runs: Runs, observed: Array, draws: Array) -> Misspecification:
    """At a posterior draw, sound data miss the curve just as a run's do at its own θ. So a typical draw is taken."""
    layout = model.layout
    usual = misfits(model.surprises(layout.fill(runs.series), prior, runs.z))
    found = sorted((model.surprises(layout.fill(observed), prior, z[None]) for z in _few(draws)), key=np.linalg.norm)
    return model_misfit(usual, found[len(found) // 2], NOISE_KINDS, layout)


def between_series(estimator: Estimator, observed: Array, draws: Array, rng: np.random.Generator) -> Disagreement:
    score = estimator.ratio.bind(estimator.layout.fill(observed), estimator.prior)
    at_draws = score(_few(draws))
    return disagreement(
        estimator.held_out, score(estimator.held_out.z), at_draws[:, at_draws.sum(axis=0).argmax()], rng
    )


def _few(draws: Array) -> Array:
    return draws[:: max(1, len(draws) // _DRAWS)]
