"""Which runs the next round is aimed from, so that the rest can keep the workers busy meanwhile.

They are the first ones in the planned order, however long each takes. So no fit leans towards fast parameters, and
neither the number of workers nor their timing changes a result.
"""

import math
from collections.abc import Callable

from sre_core.rounds.schedule import smallest_round
from sre_core.run.experiment import Experiment
from sre_core.run.planning.focus import valid_within

_PER_PARAMETER = 20
"""Runs in an aimed round's region. With half as many, the regions of six parameters stopped shrinking too soon."""


def lead(experiment: Experiment, wait: Callable[[float], None]) -> Experiment:
    """The experiment as far as the run by which the latest round's region is stocked well enough to be fitted on.

    That takes half as many valid runs as the round has, and no fewer than the smallest default round. Earlier rounds'
    runs count where they lie in the region. `wait(index)` returns once the runs before that index are in.
    """
    study, plan = experiment.study, experiment.rounds[-1].plan
    if study.is_grouped and len(plan.indices) >= 2 * smallest_round(len(study.simulated)):
        # Later than for one series, since each group needs its share.
        wait(index := int(plan.indices[3 * len(plan.indices) // 4]))
        return experiment.before(index)
    # Runs that were aimed under other assumptions may crowd into a corner, so that their number says little.
    ordinary = plan.purpose == "fit" and plan.level is None and not (study.is_grouped or experiment.is_lopsided)
    if ordinary and plan.target in (None, experiment.target):
        d, count = len(study.simulated), 0
        wanted = max(smallest_round(d), len(plan.indices) // 2, _PER_PARAMETER * d if plan.proposal else 0)
        while count < len(plan.indices):
            wait(index := int(plan.indices[count]))
            known = experiment.before(index)
            if (
                lacking := wanted - (valid_within(known, known.runs(), plan.proposal) if known.stored_runs() else 0)
            ) <= 0:
                return known
            count += lacking
    wait(math.inf)
    return experiment
