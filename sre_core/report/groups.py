"""Figures of groups: each one's parameters, and each one's fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sre_core.arrays import Array
from sre_core.checks.predictive import Band
from sre_core.estimators.allowing.inference import OUTLIER
from sre_core.estimators.grouped.data import Sheet
from sre_core.priors.prior import Prior
from sre_core.report import series
from sre_core.report.charts import Axis, Chart, Figure, Key, scale_for, used
from sre_core.series.observation import Observation

_ROWS, _CHARTS = 100, 120
_VALUES, _TIMES = 12_000, 80
"""The most data that the fits show together; and the most times in a small chart's band."""
_NEW = "a new group"


def forest(prior: Prior, columns: Array, own: Array, names: Sequence[str]) -> Figure:
    """From z (draws, a new group and then each group, parameters), which are these columns of the member prior."""
    z, charts = np.zeros((own.shape[0] * own.shape[1], len(prior))), []
    z[:, columns] = own.reshape(len(z), -1)
    theta = prior.from_normal(z, columns)
    for i in columns:
        values = theta[:, i].reshape(own.shape[:2])
        if listed := prior.choices.get(prior.names[i]):
            charts += [
                _chances(f"{prior.names[i]} = {v}", (values == k).mean(axis=0), names) for k, v in enumerate(listed)
            ]
        else:
            charts.append(_intervals(prior.names[i], np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0), names))
    legend = [
        Key("dots", "data", "median"),
        Key("line", "model", "90% interval"),
        Key("area", "other", f"{_NEW}: 90% interval"),
    ]
    caption = "Each group's own values, in order of size, against the population that they come from."
    caption += f" These are {_ROWS} of {len(names)}, evenly by rank; posterior.csv has them all." * (len(names) > _ROWS)
    return Figure("groups", "Each group's parameters", caption, "half", used(legend, charts), charts)


def _rows(values: Array, names: Sequence[str]) -> tuple[Array, Axis]:
    """Which to show from the bottom up, the new group last; and their axis."""
    order = np.argsort(values[1:], kind="stable")[
        np.linspace(0, len(names) - 1, min(len(names), _ROWS)).round().astype(int)
    ]
    return np.r_[order + 1, 0], Axis.naming([*(names[g] for g in order), _NEW])


def _intervals(title: str, quantiles: Array, names: Sequence[str]) -> Chart:
    rows, y = _rows(quantiles[2], names)
    (low, _, middle, _, high), places = quantiles[:, rows], np.arange(len(rows))
    is_wide = low.min() > 0 and high.max() > 10 * low.min()
    chart = Chart(title, Axis.around([low, high], "log" if is_wide else scale_for(np.r_[low, high])), y, [])
    chart.add("area", "other", ([low[-1], high[-1], high[-1], low[-1]], [y.low, y.low, y.high, y.high]))
    chart.add("line", "model", *(([a, b], place) for a, b, place in zip(low, high, places, strict=True)))
    chart.add("dots", "data", (middle, places))
    return chart


def _chances(title: str, chances: Array, names: Sequence[str]) -> Chart:
    rows, y = _rows(chances, names)
    chart = Chart(title, Axis(-0.04, 1.04, "percent", "probability"), y, [])
    chart.add("bar", "model", *(([0, chance], place) for place, chance in enumerate(chances[rows])))
    return chart


def fit(
    observation: Observation,
    sheets: Sequence[Sheet],
    bands: Sequence[Sequence[Band]],
    misfits: Sequence[float],
    outlying: Sequence[Array],
) -> Figure:
    """The worst first."""
    members, charts = list(observation.members.values()), list[Chart]()
    cells = [(g, k) for g in np.argsort(misfits, kind="stable")[::-1].tolist() for k in range(len(bands[g]))]
    for g, k in cells[:_CHARTS]:
        sheet, band, name = sheets[g], bands[g][k], observation.channels[sheets[g].channels[k]]
        own = replace(members[g], times=sheet.layout.times, values=sheet.values[None], censoring=sheet.layout.censoring)
        seen = sheet.layout.mask[:, k]
        rows = np.linspace(0, len(band.times) - 1, min(len(band.times), _TIMES)).astype(int)
        band, times, values = Band(band.times[rows], band.quantiles[:, rows]), own.times[seen], sheet.values[seen, k]
        title = f"{own.groups[0]} {name}" if len(observation.channels) > 1 else own.groups[0]
        note = f"misfit {misfits[g]:.1f}" + ", the worst" * (g == cells[0][0])
        charts.append(
            chart := Chart(title, series.time_axis(observation, times), series.height(values, [band]), [], note)
        )
        series.fan(chart, observation, band, "model", is_whole=True)
        series.observed(chart, own, k, seen, _VALUES // min(len(cells), _CHARTS))
        odd = outlying[g][np.nonzero(sheet.layout.mask.T)[0] == k] > OUTLIER
        chart.add("rings", "other", (series.places(observation, times[odd]), values[odd]))
    caption = (
        "What the fitted model gives for each group, by an emulator of the stored runs; the worst fit comes first. "
        "Misfit is how far the data lie from the middle of the band, in its own sds: about 1 or less is sound."
    )
    caption += f" These are the worst {_CHARTS} of {len(cells)}." * (len(cells) > _CHARTS)
    legend = used([*series.DATA, *series.band_keys("model", "model")], charts)
    return Figure("fit", "The model against each group's data", caption, "small", legend, charts)
