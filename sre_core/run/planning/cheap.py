"""How much of a round goes to cheap runs, and where they lie."""

import math
from dataclasses import replace

import numpy as np

from sre_core import limits
from sre_core.estimators.pool.pooled import Pooled
from sre_core.estimators.training import CHEAP_RUNS
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.rounds.plan import CHEAP, Plan, round_generator
from sre_core.rounds.sobol import spread_over
from sre_core.run.experiment import Experiment
from sre_core.run.planning.policy import Known, next_indices, plan_at
from sre_core.study.study import Study

_SHARE, _MOST, _TRIAL = 0.3, 0.1, 0.05
"""The most that they take of a round, and of the budget in one round; and what a trial takes, if that buys enough."""
_PAIRS = 8
_WIDER = 2.0
"""Cheap runs are noisier, and so must lie further apart to show a slope."""


def share(known: Known, size: int, is_last: bool) -> int:
    """Of a round's size. After a first trial it is none, unless held-out full runs show that they help.

    The last round has none, since most of their use is in aiming the next.
    """
    experiment = known.stages.experiment
    if not experiment.cheap_rounds:
        return trial(experiment.study, size)
    ratio = known.estimator.ratio if known.can_fit and not is_last else None
    return _most(experiment.study, size) if isinstance(ratio, Pooled) and ratio.is_helped else 0


def trial(study: Study, size: int) -> int:
    """None, if it would buy too few to learn from."""
    needed = math.ceil((limits.fewest_runs(len(study.prior)) + _PAIRS) * study.cheap.cost) if study.cheap else 0
    most = _most(study, size)
    return min(most, max(needed, int(_TRIAL * study.inference.budget))) if needed <= most else 0


def _most(study: Study, size: int) -> int:
    cost = study.cheap.cost if study.cheap else 0
    return int(min(_SHARE * size, _MOST * study.inference.budget, math.ceil(CHEAP_RUNS * cost)))


def owed(experiment: Experiment) -> Plan | None:
    """The cheap runs that the latest plan has left room for. The first few repeat its parameters and seeds."""
    cheap, last = experiment.study.cheap, experiment.folder.plans[-1:]
    if not (cheap and last and last[0].cheap):
        return None
    (full,), d = last, len(experiment.study.simulated)
    count, pairs = min(int(full.cheap / cheap.cost + 1e-9), CHEAP_RUNS), min(_PAIRS, len(full.z))
    region = _widened(full.proposal) if full.proposal else Mixture(np.ones(1), (Gaussian(np.zeros(d), np.eye(d)),))
    z = spread_over(region, count, round_generator(experiment.study.inference.seed, next_indices(experiment, count)))
    plan = plan_at(experiment, CHEAP, np.r_[full.z[:pairs], z][:count], changes=cheap.values)
    return replace(plan, seeds=np.r_[full.seeds[:pairs], plan.seeds[pairs:]][:count])


def _widened(proposal: Mixture) -> Mixture:
    """Each sd s becomes k·s / √(1 + (k² − 1)·s²), which leaves the prior's as it is."""

    def wider(one: Gaussian) -> Gaussian:
        sds, axes = np.linalg.eigh(one.root)
        return Gaussian(one.mean, (axes * (_WIDER * sds / np.sqrt(1 + (_WIDER**2 - 1) * sds**2))) @ axes.T)

    return replace(proposal.aimed, components=tuple(map(wider, proposal.aimed.components)))
