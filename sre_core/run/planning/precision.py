"""The policy for `precision`: stop as soon as our own error is small enough. The budget is then only a cap."""

from collections.abc import Callable
from dataclasses import dataclass

from sre_core.checks.assessment import Assessment
from sre_core.rounds.plan import Plan
from sre_core.run.concluding.summary import is_precise
from sre_core.run.planning import cheap
from sre_core.run.planning.in_rounds import InRounds
from sre_core.run.planning.policy import Known
from sre_core.run.stages import Stages


@dataclass(frozen=True)
class UntilPrecise:
    """It waits for each round to end, since runs that were started meanwhile might prove to be needless."""

    rounds: InRounds
    judge: Callable[[Stages], Assessment]
    """The checks of the result that the runs so far would give."""

    def next_batch(self, known: Known) -> Plan | None:
        experiment = self.rounds.experiment
        if not (experiment.rounds and self.rounds.left) or cheap.owed(experiment):
            return self.rounds.next_batch(known)
        known.stages.wait_for_all()
        _ = known.runs  # Refuses runs that cannot answer the study.
        known = Known(known.stages)
        if self.rounds.can_judge(known) and is_precise(experiment, self.judge(known.stages)):
            return None
        return self.rounds.next_batch(known)
