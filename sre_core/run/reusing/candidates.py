"""A stored result, as a model to compare."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.model_error import LIKELY
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.training import FOLDS, HELD_OUT
from sre_core.model_error.filtering import Errors
from sre_core.model_error.paths import laid_over
from sre_core.model_error.scales import ErrorPrior, Scale
from sre_core.predictions.evidence.candidate import Candidate, recounted
from sre_core.predictions.evidence.lost_prior import LostPrior
from sre_core.priors.prior import as_numbers, log_normal
from sre_core.run.concluding.oddity import as_fitted
from sre_core.run.experiment import Experiment
from sre_core.run.reusing.stored_result import StoredResult
from sre_core.series.layout import Layout
from sre_core.series.values.stabilising import is_whole
from sre_core.store.results import read_draws
from sre_core.store.simulations import MISSING
from sre_core.store.summary import Drift

_DRAWS = 1000
"""Of each posterior. They serve one mean of a smooth function."""
_CUT_OFF = 1.0
"""Nats of doubt about the evidence of a posterior that runs into a part of the prior with no runs."""
_DRIFT_COST = 3.0
"""Nats that a model's evidence pays for a drift that was fitted to the data: its prior odds, and about as much again
for its size and memory."""


def candidate_of(stored: StoredResult, order: Sequence[int], layout: Layout | None = None) -> Candidate:
    """With its channels in the given order, which is that of any `layout`. Its runs get any drift that it needs."""
    experiment, estimator = Experiment(stored.study, stored.folder), stored.estimator
    error, region, rng = stored.summary.model_error, estimator.region, np.random.default_rng(0)
    runs, finished = as_fitted(experiment, estimator), experiment.stored_runs()
    indices = np.array([record.index for record, _ in finished if record.status not in MISSING])
    near = region.contains(runs.z) if region else np.ones(len(runs), dtype=bool)
    rows = rng.permutation(np.flatnonzero(estimator.layout.valid(runs.series)))
    judged = near[rows] & (near[rows].cumsum() <= HELD_OUT)
    log_share = np.log(judged.sum() / near[rows].sum())
    draws = as_numbers(read_draws(stored.folder.path, stored.summary.parameters))
    series, cost = runs.series[rows], 0.0
    if error and error.drift and error.drift_probability > LIKELY:
        series, cost = _drifted(series, error.drift.values(), estimator.layout.times, rng), _DRIFT_COST
    candidate = Candidate(
        estimator.prior,
        runs.z[rows],
        layout.fill(series[:, :, order]) if layout else estimator.layout.fill(series)[:, :, order],
        near[rows],
        # By index, since two studies with one seed make twins of their runs, and a twin must not be learnt from.
        np.where(judged, indices[rows] % FOLDS, -1),
        _log_design(experiment, estimator, log_share + cost),
        estimator.prior.to_normal(draws[:: max(1, len(draws) // _DRAWS)], rng),
        misfit="misspecified" in stored.doubts,
        design_error=np.hypot(_CUT_OFF * ("truncated" in stored.doubts), cost / 3),
        doubted=bool(stored.doubts) or estimator.method != "signature",
        exact=(estimator, stored.study.observation.values) if _is_exact(estimator) else None,
        log_evidence=error.log_evidence if error else None,
    )
    if len(runs) < len(finished) or any(one.origin is None for one in experiment.rounds):
        return recounted(candidate, runs.z[near], log_share + cost)
    return candidate


def _drifted(series: Array, drifts: Collection[Drift], times: Array, rng: np.random.Generator) -> Array:
    """A share's logit would need its size, so it drifts by a factor."""
    whole, n = is_whole(np.nan_to_num(series)), len(series)
    scales = [
        Scale("plain" if one.scale == "plain" else "log", 0, 0, 0, own) for one, own in zip(drifts, whole, strict=True)
    ]
    sizes, memories = zip(*((one.size, one.memory) for one in drifts), strict=True)
    errors = Errors(np.tile(sizes, (n, 1)), np.full(n, memories[0]), np.zeros(n), np.zeros(n))
    return laid_over(series, ErrorPrior(tuple(scales), times), errors, rng)


def _is_exact(estimator: Estimator) -> bool:
    return estimator.is_exact and not isinstance(estimator.prior, LostPrior)


def _log_design(experiment: Experiment, estimator: Estimator, log_share: float) -> Callable[[Array], Array]:
    """log C of the runs in the estimator's region, with a measurement's parameters drawn as they were for it."""
    design, columns = experiment.design, experiment.problem.columns
    measuring, region, near = experiment.problem.measuring, estimator.region, estimator.near
    shares = [len(experiment.stored_runs([one])) / max(len(one.z), 1) for one in experiment.rounds]
    if measuring and near:
        # The constant that `log_density` leaves out: the volume of φ given θ.
        log_share -= (
            np.linalg.slogdet(near.root)[1] - np.linalg.slogdet((near.root @ near.root)[columns][:, columns])[1] / 2
        )

    def log_design(z: Array) -> Array:
        with np.errstate(divide="ignore"):
            found = np.log(design.intensity(z[:, columns], shares)) + log_share
        if measuring and near and len(measuring.own):
            found += measuring.log_density(z, near) - log_normal(z[:, measuring.own])
        return np.where(region.contains(z), found, -np.inf) if region else found

    return log_design
