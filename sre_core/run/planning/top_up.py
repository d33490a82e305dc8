"""The policy for an observation that has moved: one batch beyond the budget, if too few runs lie near it."""

from dataclasses import dataclass

from sre_core import limits
from sre_core.estimators.estimator import Estimator
from sre_core.rounds.plan import Plan
from sre_core.run.experiment import Experiment
from sre_core.run.planning.focus import valid_within
from sre_core.run.planning.policy import Known, aimed_plan

_WELL_STOCKED = 4
"""A region needs no top-up once it holds this many times the fewest runs that can be fitted on."""


@dataclass(frozen=True)
class TopUp:
    experiment: Experiment
    estimator: Estimator
    """Fitted on the stored runs."""
    most: int

    def next_batch(self, known: Known) -> Plan | None:
        experiment = self.experiment
        # A plan aimed at this observation means that it has had its runs, perhaps before an interruption.
        if not self.most or any(one.native and one.plan.target == experiment.target for one in experiment.rounds):
            return None
        aim = known.stages.propose(self.estimator, "top-up")
        wanted = _WELL_STOCKED * limits.fewest_runs(len(experiment.study.simulated))
        size = min(self.most, wanted - valid_within(experiment, experiment.runs(), aim.region))
        return aimed_plan(experiment, "top-up", size, aim) if size > 0 else None
