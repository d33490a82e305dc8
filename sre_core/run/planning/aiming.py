"""Where the next round goes: to the posterior, and to any other place where runs come close to the data."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array, squared_distances
from sre_core.errors import RunError
from sre_core.estimators.estimator import Estimator
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.rounds.proposal import aimed_at
from sre_core.run.experiment import Experiment
from sre_core.series.values.scaling import Scaling
from sre_core.store.results import parameter_summary
from sre_core.store.summary import Stage

_RUNS, _VALUES = 1000, 5_000_000
"""The most runs to look through, and values in them."""
_TELLING = 0.5
"""Distance from the data guides the search only if it has this rank correlation with distance from the posterior."""
_RIVAL = 0.25
"""Of the draws, for a place whose best run comes as close to the data as the better ones in the region do."""


class Lead(NamedTuple):
    """A run outside the region that is closer to the data than all its neighbours, and so lies in another basin."""

    around: Gaussian
    distance: float
    hope: float
    """The distance that runs around it may reach: as far below its own as its neighbours' are above."""


class Aim(NamedTuple):
    region: Mixture
    before: dict[str, Any] | None
    """As a `Plan` has it."""


def aim(experiment: Experiment, estimator: Estimator) -> Aim:
    study, before = experiment.study, None
    wide = estimator.wide_draws(study.observation.values, study.inference.seed)
    with suppress(RunError), threadpool_limits(1):  # Far-apart modes may leave a glimpse nowhere to start.
        z = wide.glimpse(np.random.default_rng(study.inference.seed))
        before = stage_of(experiment, study.prior.frame(study.prior.from_normal(z)))
    return Aim(proposal_for(experiment, estimator, wide.z), before)


def stage_of(experiment: Experiment, draws: pd.DataFrame) -> dict[str, Any]:
    return Stage(runs=len(experiment.stored_runs()), parameters=parameter_summary(draws)).to_json()


def proposal_for(experiment: Experiment, estimator: Estimator, wide: Array | None = None) -> Mixture:
    """A lead gets runs for as long as it may come to fit as well as the region does, and joins it once it has."""
    study, rng = experiment.study, np.random.default_rng(experiment.study.inference.seed)
    wide = estimator.wide_draws(study.observation.values, study.inference.seed).z if wide is None else wide
    draws = wide[:, experiment.problem.columns]
    proposal, (z, distances) = aimed_at(draws), _distances(experiment)
    inside, closeness = proposal.contains(z), proposal.aimed.log_density(z)
    if not np.ptp(distances) or stats.spearmanr(distances, -closeness).statistic < _TELLING:
        return proposal
    if (lead := _lead(z, distances, inside)) is None:
        return proposal
    # While the region's own runs are still getting closer, many places are as good, and only a better one counts.
    is_rough = (estimator.temperature.known or 0) > 1
    nearest = distances[np.argsort(-closeness)[: max(inside.sum(), 4 * z.shape[1])]]
    if lead.distance <= (good := np.quantile(nearest, 0 if is_rough else 0.25)):
        return aimed_at(np.r_[draws, lead.around.draw(int(_RIVAL * len(draws)), rng)])
    return aimed_at(draws, lead.around) if lead.hope < good and not is_rough else proposal


def _distances(experiment: Experiment) -> tuple[Array, Array]:
    """The valid runs' z, and how far each one's data lie from the observation, on average."""
    runs, observation = experiment.runs(), experiment.study.observation
    rows, layout = np.flatnonzero(observation.layout.valid(runs.series)), observation.layout
    runs = runs.take(rows[:: 1 + max(len(rows) // _RUNS, len(rows) * layout.mask.size // _VALUES)])
    series, data = layout.fill(runs.series), layout.fill(observation.values)
    scaling = Scaling.of(series)
    apart = np.abs(scaling(series) - np.median(scaling(data), axis=0)).mean(axis=(1, 2))
    return runs.z[:, experiment.problem.columns], apart


def _lead(z: Array, distances: Array, inside: Array) -> Lead | None:
    """The closest to the data."""
    d, apart = z.shape[1], squared_distances(z, z)
    neighbours = np.argsort(apart, axis=1)[:, 1 : 3 + 2 * d]
    lowest = np.flatnonzero(~inside & ~inside[neighbours].any(axis=1) & (distances < distances[neighbours].min(axis=1)))
    if not len(lowest):
        return None
    best = lowest[distances[lowest].argmin()]
    reach = np.sqrt(np.median(apart[best, neighbours[best]]) / d) / 2
    hope = 2 * distances[best] - np.median(distances[neighbours[best]])
    return Lead(Gaussian(z[best], max(reach, 1e-6) * np.eye(d)), float(distances[best]), float(hope))
