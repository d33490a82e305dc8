"""Which runs the next round is aimed from, so that the rest can keep the workers busy meanwhile.

They are the first ones in the planned order, however long each takes. So no fit leans towards fast parameters, and
neither the number of workers nor their timing changes a result.
"""

import math
from collections.abc import Callable

from sre_core.rounds.schedule import smallest_round
from sre_core.run.experiment import Experiment
from sre_core.run.focus import valid_within


def lead(experiment: Experiment, wait: Callable[[float], None]) -> Experiment:
    """The experiment as far as the run by which the latest round's region is stocked well enough to be fitted on.

    A first round must give half as many valid runs as it has, and no fewer than the smallest default round. A later
    region must hold twice that, of any round's. So a round is waited for whole while regions still shrink fast, which
    is when each run tells most. `wait(index)` returns once the runs before that index are in.
    """
    study, plan = experiment.study, experiment.rounds[-1].plan
    # Runs that were aimed under other assumptions may crowd into a corner, so that their number says little.
    ordinary = plan.purpose == "fit" and plan.level is None and not experiment.is_lopsided
    if ordinary and plan.target in (None, study.target):
        wanted, count = max(smallest_round(len(study.simulated)), len(plan.indices) // 2), 0
        wanted *= 2 if plan.proposal else 1
        while count < len(plan.indices):
            wait(index := int(plan.indices[count]))
            known = experiment.before(index)
            if (lacking := wanted - (valid_within(known, known.runs(), plan.proposal) if known.finished() else 0)) <= 0:
                return known
            count += lacking
    wait(math.inf)
    return experiment
