"""Which runs the next round is aimed from, so that the rest can keep the workers busy meanwhile.

They are the first ones in the planned order, however long each takes. So no fit leans towards fast parameters, and
neither the number of workers nor their timing changes a result.
"""

import math
from collections.abc import Callable

import numpy as np

from sre_core.rounds.schedule import smallest_round
from sre_core.run.experiment import Experiment
from sre_core.run.planning.focus import valid_within

_PER_PARAMETER = 20
"""Runs in an aimed round's region. With half as many, the regions of six parameters stopped shrinking too soon."""
_AMPLE = 100
"""More runs than this hardly move a region of a few parameters."""


def lead(experiment: Experiment, wait: Callable[[float], None]) -> Experiment:
    """The experiment as far as the run by which the latest round's region is stocked well enough to be fitted on.

    That takes half as many valid runs as the round has, within limits. Earlier rounds' runs count where they lie in the
    region. If twice as many as are ample do, it has stopped shrinking, and waiting would teach little: then the fit may
    lag by up to half of all the runs, so that even a very slow one is in by then.

    `wait(index)` returns once the runs before that index are in.
    """
    study, plan = experiment.study, experiment.rounds[-1].plan
    if study.is_grouped and len(plan.indices) >= 2 * smallest_round(len(study.simulated)):
        # Later than for one series, since each group needs its share.
        wait(index := int(plan.indices[3 * len(plan.indices) // 4]))
        return experiment.before(index)
    # Runs that were aimed under other assumptions may crowd into a corner, so that their number says little.
    ordinary = (
        plan.purpose == "fit" and plan.level is None and not (plan.cheap or study.is_grouped or experiment.is_lopsided)
    )
    if ordinary and plan.target in (None, experiment.target):
        d, indices = len(study.simulated), np.concatenate([one.plan.indices for one in experiment.rounds])
        wanted = max(smallest_round(d), min(len(plan.indices) // 2, _AMPLE), _PER_PARAMETER * d * bool(plan.proposal))
        latest = len(indices) - len(plan.indices)
        count = min(latest, len(indices) // 2) if len(plan.indices) >= _AMPLE and plan.proposal else latest
        while count < len(indices):
            wait(index := int(indices[count]))
            known = experiment.before(index)
            held = valid_within(known, known.runs(), plan.proposal) if known.stored_runs() else 0
            if (lacking := (max(wanted, 2 * _AMPLE) if count < latest else wanted) - held) <= 0:
                return known
            count = min(count + lacking, latest) if count < latest else count + lacking
    wait(math.inf)
    return experiment
