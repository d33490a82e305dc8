"""A stored result, as a model to compare."""

from collections.abc import Callable, Sequence

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.training import FOLDS, HELD_OUT
from sre_core.predictions.evidence.candidate import Candidate, recounted
from sre_core.predictions.evidence.lost_prior import LostPrior
from sre_core.priors.prior import log_normal
from sre_core.run.concluding.assessing import as_fitted
from sre_core.run.experiment import Experiment
from sre_core.run.reusing.stored_result import StoredResult
from sre_core.store.results import read_draws
from sre_core.store.simulations import MISSING

_DRAWS = 1000
"""Of each posterior. They serve one mean of a smooth function."""
_CUT_OFF = 1.0
"""Nats of doubt about the evidence of a posterior that runs into a part of the prior with no runs."""


def candidate_of(stored: StoredResult, order: Sequence[int]) -> Candidate:
    """With its channels in the given order."""
    experiment, estimator = Experiment(stored.study, stored.folder), stored.estimator
    layout, region, rng = estimator.layout, estimator.region, np.random.default_rng(0)
    runs, finished = as_fitted(experiment, estimator), experiment.stored_runs()
    indices = np.array([record.index for record, _ in finished if record.status not in MISSING])
    near = region.contains(runs.z) if region else np.ones(len(runs), dtype=bool)
    rows = rng.permutation(np.flatnonzero(layout.valid(runs.series)))
    judged = near[rows] & (near[rows].cumsum() <= HELD_OUT)
    log_share = np.log(judged.sum() / near[rows].sum())
    draws = read_draws(stored.folder.path, estimator.prior.names).to_numpy()
    candidate = Candidate(
        estimator.prior,
        runs.z[rows],
        layout.fill(runs.series[rows])[:, :, order],
        near[rows],
        # By index, since two studies with one seed make twins of their runs, and a twin must not be learnt from.
        np.where(judged, indices[rows] % FOLDS, -1),
        _log_design(experiment, estimator, log_share),
        estimator.prior.to_normal(draws[:: max(1, len(draws) // _DRAWS)], rng),
        misfit="misspecified" in stored.doubts,
        design_error=_CUT_OFF * ("truncated" in stored.doubts),
        doubted=bool(stored.doubts) or estimator.method != "signature",
        exact=(estimator, stored.study.observation.values) if _is_exact(estimator) else None,
    )
    if len(runs) < len(finished) or any(one.origin is None for one in experiment.rounds):
        return recounted(candidate, runs.z[near], log_share)
    return candidate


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
