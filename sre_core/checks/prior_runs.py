"""Do the data lie among the prior's runs? It takes no fit, so it can be asked after the first few."""

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.advice import SAID
from sre_core.checks.misspecification import misspecification
from sre_core.checks.warnings import stamp
from sre_core.series.observation import Observation
from sre_core.series.values.scaling import Scaling
from sre_core.store.summary import Caution

_TESTABLE = 20
"""With this many runs, a finished study's test of the observation can be used too."""
_REMEDY = "Check the data's units and dates, [measurement] and the prior, before spending the rest of the budget."


def outside_runs(series: Array, observation: Observation) -> list[Caution]:
    """From valid runs, measured (n, T, C). Fires if most of a channel's values lie beyond all of them."""
    layout, n = observation.layout, len(series)
    scaling = Scaling.of(filled := layout.fill(series))
    runs, data = scaling(filled), scaling(layout.fill(observation.values))
    # The fewer the runs, the further beyond their range a sound series may lie.
    margin = 3 * np.ptp(runs, axis=0) / max(n - 2, 0.1)
    above, below = data > runs.max(axis=0) + margin, data < runs.min(axis=0) - margin
    counts, totals = ((above | below) & layout.mask).sum(axis=(0, 1)), len(data) * layout.mask.sum(axis=0)
    c = int((counts / totals).argmax())
    if n > 1 and counts[c] > totals[c] / 2:
        side = "above" if above[:, :, c].sum() > below[:, :, c].sum() else "below"
        finding = f"{counts[c]} of the {totals[c]} values of {observation.channels[c]} lie beyond them, mostly {side}"
    elif n >= _TESTABLE and (odd := misspecification(series, observation.values, layout)).flagged:
        finding = f"{observation.channels[odd.channel]} {SAID[odd.fault]}, first at {stamp(observation, odd.times[0])}"
    else:
        return []
    return [Caution("outside_runs", f"The data lie outside the prior's {n} runs: {finding}. {_REMEDY}")]
