"""What a scenario changes: each quantity's difference from the baseline, between runs of one θ and seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.predictions.scoring import figures
from sre_core.series.labelled import Series


def effects(scenario: Mapping[str, Array], baseline: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    """For each quantity with two pairs or more. `error` is that of the mean difference, from so few runs."""
    found = {}
    for name in (name for name in baseline if name in scenario):
        differences = scenario[name] - baseline[name]
        if (paired := np.isfinite(differences)).sum() > 1:
            differences = differences[paired]
            found[name] = {
                "pairs": len(differences),
                "baseline": float(baseline[name][paired].mean()),
                "scenario": float(scenario[name][paired].mean()),
                "difference": figures(differences),
                "error": float(differences.std(ddof=1) / np.sqrt(len(differences))),
                "lower": float((differences < 0).mean()),
            }
    return found


def usual_quantities(series: Series, params: Mapping[str, Any]) -> dict[str, float]:
    """For a study that defines none."""
    ways = {"mean": series.values.mean(axis=0), "peak": series.values.max(axis=0), "last": series.values[-1]}
    return {f"{way} {name}": float(values[c]) for c, name in enumerate(series.channels) for way, values in ways.items()}
