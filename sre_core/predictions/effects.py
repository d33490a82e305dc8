"""What a scenario changes: each quantity's difference from the baseline, between runs of one θ and seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.predictions.scoring import estimate_of
from sre_core.series.labelled import Series
from sre_core.store.summary import Effect


def effects(scenario: Mapping[str, Array], baseline: Mapping[str, Array]) -> dict[str, Effect]:
    """For each quantity with two pairs or more."""
    found = {}
    for name in (name for name in baseline if name in scenario):
        differences = scenario[name] - baseline[name]
        if (paired := np.isfinite(differences)).sum() > 1:
            differences = differences[paired]
            found[name] = Effect(
                pairs=len(differences),
                baseline=baseline[name][paired].mean(),
                scenario=scenario[name][paired].mean(),
                difference=estimate_of(differences),
                error=differences.std(ddof=1) / np.sqrt(len(differences)),
                lower=(differences < 0).mean(),
            )
    return found


def usual_quantities(series: Series, params: Mapping[str, Any]) -> dict[str, float]:
    """For a study that defines none."""
    ways = {"mean": series.values.mean(axis=0), "peak": series.values.max(axis=0), "last": series.values[-1]}
    return {f"{way} {name}": float(values[c]) for c, name in enumerate(series.channels) for way, values in ways.items()}
