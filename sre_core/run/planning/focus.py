"""Which of the stored runs to fit on, for the observation at hand."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sre_core import limits
from sre_core.errors import InputError
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fewest_valid
from sre_core.estimators.runs import Runs
from sre_core.priors.gaussian import Mixture, Region
from sre_core.priors.prior import log_normal
from sre_core.rounds.schedule import smallest_round
from sre_core.run.experiment import Experiment
from sre_core.run.planning.aiming import proposal_for

Fit: TypeAlias = Callable[[Runs, Region | None], Estimator]

_EMULATED = 12
"""Runs for each parameter, that an emulator should have around the posterior."""


def valid_within(experiment: Experiment, runs: Runs, region: Mixture | None = None) -> int:
    return int(experiment.problem.layout.valid(runs.within(experiment.problem.confining(region)).series).sum())


def broad_size(experiment: Experiment) -> int:
    """How many prior draws the search for a region starts from: a first round's worth."""
    study, rounds = experiment.study, experiment.rounds
    first = len(rounds[0].plan.indices) if rounds else 0
    fewest = limits.fewest_runs(len(study.simulated)) - (rounds[0].plan.cheap if rounds else 0)
    return max(fewest, min(first, study.inference.budget // study.rounds))


def focused_fit(experiment: Experiment, fit: Fit) -> Estimator:
    """The sharpest estimator that the stored runs allow.

    Runs aimed at this observation give their latest region. Regions aimed at another, or under another prior, say
    nothing about this posterior, so the search starts again from the whole prior, and narrows while enough remain.
    """
    study, runs, rounds = experiment.study, experiment.runs(), experiment.rounds
    d, aimed = len(study.simulated), sum(one.plan.target is not None for one in rounds)
    if (valid := valid_within(experiment, runs)) < fewest_valid(d) and (outside := experiment.outside()):
        raise InputError(
            f"Only {valid} valid runs lie in this prior; {outside} more are stored, but lie outside it. Raise the "
            f"budget to at least {experiment.folder.spent() + limits.fewest_runs(d)}: "
            "new runs go where they are missing."
        )
    if study.rounds == 1 or not aimed:
        return fit(runs, None)
    for one in reversed(rounds):
        if one.plan.level is not None:  # Earlier regions were found before these parts of the prior had any runs.
            break
        current = one.native and one.plan.target == experiment.target
        region = _widened(experiment, runs, one.plan.proposal) if current else None
        if current and _is_stocked(experiment, runs, region, fewest_valid(d)):
            return fit(runs, region)
    # Runs aimed under another prior or measurement may be most of what lies near this posterior.
    first = runs if experiment.is_lopsided else experiment.runs([one for one in rounds if one.plan.target is None])
    estimator = fit(first if valid_within(experiment, first) >= fewest_valid(d) else runs, None)
    for _ in range(min(aimed, study.rounds - 1)):
        region = _widened(experiment, runs, proposal_for(experiment, estimator))
        if not _is_stocked(experiment, runs, region, limits.fewest_runs(d)):
            break
        estimator = fit(runs, region)
    return estimator


def _widened(experiment: Experiment, runs: Runs, proposal: Mixture | None) -> Mixture | None:
    """The proposal's region. Under declared noise rounds are small, so it takes in the nearest earlier runs."""
    if proposal is None or not experiment.study.is_declared:
        return proposal and proposal.aimed
    z = runs.z[experiment.problem.layout.valid(runs.series)][:, experiment.problem.columns]
    return proposal.aimed.holding(z, _EMULATED * z.shape[1])


def _is_stocked(experiment: Experiment, runs: Runs, region: Mixture | None, least: int) -> bool:
    """Whether a region holds enough valid runs to be fitted on by itself.

    Those of another prior may crowd against its old edge, and those aimed under less noise into the middle, so a count
    says little. Nine tenths of the region must then hold runs as densely as a small round aimed at it would.
    """
    if valid_within(experiment, runs, region) < least:
        return False
    if region is None or not experiment.is_lopsided or experiment.is_emulated:
        return True
    z = region.draw(2000, np.random.default_rng(0))
    worth = experiment.intensity(z) * np.exp(log_normal(z) - region.log_density(z))
    usual = experiment.study.inference.budget // experiment.study.rounds
    return bool(np.quantile(worth, 0.1) >= min(smallest_round(z.shape[1]), 0.8 * usual))
