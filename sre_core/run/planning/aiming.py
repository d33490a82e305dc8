"""Where the next round goes: to the posterior, and to any other place where runs come close to the data."""

import numpy as np
from scipy import stats

from sre_core.arrays import Array, squared_distances
from sre_core.estimators.estimator import Estimator
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.rounds.proposal import aimed_at
from sre_core.run.experiment import Experiment
from sre_core.series.values.scaling import Scaling

_RUNS, _VALUES = 1000, 5_000_000
"""The most runs to look through, and values in them."""
_TELLING = 0.5
"""Distance from the data guides the search only if it has this rank correlation with distance from the posterior."""
_RIVAL = 0.25
"""Of the draws, for a place whose best run comes as close to the data as the better ones in the region do."""


def proposal_for(experiment: Experiment, estimator: Estimator) -> Mixture:
    """The wide share follows the best lead outside the region. One that fits as well as the region joins it."""
    study, rng = experiment.study, np.random.default_rng(experiment.study.inference.seed)
    draws = estimator.wide_draws(study.observation.values, study.inference.seed)[:, experiment.problem.columns]
    proposal, (z, distances) = aimed_at(draws), _distances(experiment)
    inside, closeness = proposal.contains(z), proposal.aimed.log_density(z)
    if not np.ptp(distances) or stats.spearmanr(distances, -closeness).statistic < _TELLING:
        return proposal
    if (found := _lead(z, distances, inside)) is None:
        return proposal
    lead, distance = found
    # While the region's own runs are still getting closer, many places are as good, and only a better one counts.
    nearest = distances[np.argsort(-closeness)[: max(inside.sum(), 4 * z.shape[1])]]
    if distance <= np.quantile(nearest, 0 if (estimator.temperature.known or 0) > 1 else 0.25):
        return aimed_at(np.r_[draws, lead.draw(int(_RIVAL * len(draws)), rng)])
    return aimed_at(draws, [lead])


def _distances(experiment: Experiment) -> tuple[Array, Array]:
    """The valid runs' z, and how far each one's data lie from the observation, on average."""
    runs, observation = experiment.runs(), experiment.study.observation
    rows, layout = np.flatnonzero(observation.layout.valid(runs.series)), observation.layout
    runs = runs.take(rows[:: 1 + max(len(rows) // _RUNS, len(rows) * layout.mask.size // _VALUES)])
    series, data = layout.fill(runs.series), layout.fill(observation.values)
    scaling = Scaling.of(series)
    apart = np.abs(scaling(series) - np.median(scaling(data), axis=0)).mean(axis=(1, 2))
    return runs.z[:, experiment.problem.columns], apart


def _lead(z: Array, distances: Array, inside: Array) -> tuple[Gaussian, float] | None:
    """Around the closest run outside the region that is closer than all its neighbours; and its distance.

    Runs on the slopes of a known mode have a closer neighbour, so this one lies in another basin.
    """
    d, apart = z.shape[1], squared_distances(z, z)
    neighbours = np.argsort(apart, axis=1)[:, 1 : 3 + 2 * d]
    lowest = np.flatnonzero(~inside & ~inside[neighbours].any(axis=1) & (distances < distances[neighbours].min(axis=1)))
    if not len(lowest):
        return None
    best = lowest[distances[lowest].argmin()]
    reach = np.sqrt(np.median(apart[best, neighbours[best]]) / d) / 2
    return Gaussian(z[best], max(reach, 1e-6) * np.eye(d)), float(distances[best])
