"""Which of the stored runs to fit on, for the observation at hand."""

from collections.abc import Callable
from typing import TypeAlias

from sre_core import limits
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import Runs, fewest_valid
from sre_core.rounds.gaussian import Mixture
from sre_core.study.session import Session

Fit: TypeAlias = Callable[[Runs, Mixture | None], Estimator]


def valid_within(session: Session, runs: Runs, region: Mixture | None) -> int:
    return int(session.problem.layout.valid(runs.within(region).series).sum())


def focused_fit(session: Session, fit: Fit) -> Estimator:
    """The sharpest estimator that the stored runs allow.

    Runs aimed at this observation give their latest region. Regions aimed at another say nothing about
    this one, so the search starts again from the runs that were not aimed, and narrows while enough remain.
    """
    study, runs, plans = session.study, session.runs(), session.training_plans()
    aimed = [plan for plan in plans if plan.target]
    if study.rounds == 1 or not aimed:
        return fit(runs, None)
    d = len(study.prior)
    for plan in reversed(aimed):
        if plan.target == study.observation.digest and valid_within(session, runs, plan.proposal) >= fewest_valid(d):
            return fit(runs, plan.proposal)
    first = session.runs([plan for plan in plans if not plan.target])
    estimator = fit(first if valid_within(session, first, None) >= fewest_valid(d) else runs, None)
    for _ in range(min(len(aimed), study.rounds - 1)):
        region = estimator.propose(study.observation.values, study.inference.seed).mixture
        if valid_within(session, runs, region) < limits.fewest_runs(d):
            break
        estimator = fit(runs, region)
    return estimator


def can_aim(session: Session) -> bool:
    """Whether the next round should follow a fit. If too many runs have failed for one, it uses the prior again."""
    return session.study.rounds > 1 and valid_within(session, session.runs(), None) >= fewest_valid(
        len(session.study.prior)
    )


def shortfall(session: Session, region: Mixture) -> int:
    """How many more runs a region needs for a good fit."""
    return max(0, 4 * limits.fewest_runs(len(session.study.prior)) - valid_within(session, session.runs(), region))
