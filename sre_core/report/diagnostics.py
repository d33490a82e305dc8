"""Figures of the checks on held-out runs."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from sre_core.arrays import Array
from sre_core.checks.calibration import LEVELS, Calibration
from sre_core.report.charts import Axis, Chart, Figure, Key, scale_for, size_for

_SHOWN = 200
"""Runs, in each parameter's scatter."""
_CHANCE = Key("area", "prior", "what chance allows")


def coverage(calibration: Calibration) -> Figure:
    whole = Axis(0, 1, "percent")
    chart = Chart("Share that held the truth", whole._replace(label="credible level"), whole, [])
    levels = np.r_[0, LEVELS, 1]
    low, high = (np.r_[0, ends, 1] for ends in calibration.band(LEVELS))
    chart.add("area", "prior", (np.r_[levels, levels[::-1]], np.r_[low, high[::-1]]))
    chart.add("line", "model", (levels, [0, *map(calibration.coverage, LEVELS), 1]))
    caption = "A curve below the grey band means regions that are too narrow; one above it, too wide."
    return Figure("coverage", "Coverage", caption, "half", [Key("line", "model", "this fit"), _CHANCE], [chart])


def learning(runs: Array, scores: Array, errors: Array | float) -> Figure:
    low, high = scores - errors, scores + errors
    chart = Chart("Held-out score, in nats", Axis.around([runs, 0], "whole", "runs"), Axis.around([low, high, 0]), [])
    chart.add("bar", "model", *((size, ends) for size, *ends in zip(runs, low, high, strict=True)))
    for shape in ("line", "dots"):
        chart.add(shape, "model", (runs, scores))
    legend = [Key("line", "model", "score"), *[Key("area", "model", "standard error")] * bool(np.any(errors))]
    caption = (
        "The same fit on fewer runs. Higher is better, and a curve that still rises means that more runs will help."
    )
    return Figure("learning", "Would more runs help?", caption, "half", legend, [chart] * (len(runs) > 1))


def recovery(names: Sequence[str], truth: Array, estimate: Array) -> Figure:
    charts = []
    for name, x, y in zip(names, truth[:_SHOWN].T, estimate[:_SHOWN].T, strict=True):
        axis = Axis.around([x, y], scale_for(np.r_[x, y]))
        charts.append(chart := Chart(name, axis._replace(label="true value"), axis, []))
        ends = [np.r_[x, y].min(), np.r_[x, y].max()]
        chart.add("dashes", "faint", (ends, ends))
        chart.add("specks", "model", (x, y))
    legend = [Key("specks", "model", "a held-out run's estimate"), Key("dashes", "faint", "the truth")]
    caption = "Points near the diagonal mean that data like these can pin the parameter down."
    return Figure("recovery", "Recovery", caption, size_for(charts), legend, charts)


def ranks(names: Sequence[str], calibration: Calibration) -> Figure:
    n, charts = len(calibration.ranks), []
    bins = int(np.clip(n // 15, 4, 12))
    low, high = stats.binom.interval(0.99, n, 1 / bins)
    for name, column in zip(names, calibration.ranks.T, strict=True):
        counts, edges = np.histogram(column, bins, (0, 1))
        x, y = Axis(0, 1, "percent", "rank of the truth"), Axis(0, 1.15 * max(high, counts.max()), "none")
        charts.append(chart := Chart(name, x, y, []))
        chart.add("area", "prior", ([0, 1, 1, 0], [low, low, high, high]))
        chart.add("line", "model", (np.repeat(edges, 2)[1:-1], np.repeat(counts, 2)))
    caption = "Ranks should stay within the grey band. A U shape means too narrow, a hump too wide, and a slope bias."
    return Figure("ranks", "Ranks", caption, size_for(charts), [Key("line", "model", "held-out runs"), _CHANCE], charts)
