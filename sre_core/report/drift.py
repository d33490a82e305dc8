"""The figure of the model's error over time."""

import numpy as np

from sre_core.checks.predictive import Band
from sre_core.estimators.allowing.inference import OUTLIER, Allowance
from sre_core.report.charts import Axis, Chart, Figure, Key, used
from sre_core.report.series import CHARTS, band_keys, fan, places, time_axis
from sre_core.series.observation import Observation

_WORTH_DRAWING = 0.25
"""The least chance of a drift."""
_TITLES = {"plain": "data minus model", "log": "data over model", "logit": "data's odds over the model's"}


def figure(observation: Observation, allowance: Allowance) -> list[Figure]:
    """One, or none."""
    cells, traced, charts = allowance.discrepancy.cells, allowance.traced, list[Chart]()
    rows = allowance.errors.size[: len(traced[0].drift)].any(axis=1)
    if allowance.drifting < _WORTH_DRAWING or not rows.any():
        return []
    scales = allowance.discrepancy.prior.scales
    for member, c in list(np.ndindex(len(traced), len(scales)))[:CHARTS]:
        own, plain = cells.channel == c, scales[c].kind == "plain"
        drift, times, none = traced[member].apart[rows][:, own], cells.times[own], float(not plain)
        band = Band.of(times, drift if plain else np.exp(drift))
        height = Axis.around([band.quantiles, none], "number" if plain or np.ptp(drift) < 3 else "log")
        title = f"{observation.groups[member]} {observation.channels[c]}: {_TITLES[scales[c].kind]}".strip()
        charts.append(chart := Chart(title, time_axis(observation, observation.times), height, []))
        chart.add("dashes", "faint", (places(observation, times[[0, -1]]), [none, none]))
        fan(chart, observation, band, "other")
        odd = times[allowance.outlying[member, own] > OUTLIER]
        chart.add("rings", "odd", (places(observation, odd), np.interp(odd, band.times, band.quantiles[2])))
    legend = [
        *band_keys("other", "drift"),
        Key("dashes", "faint", "no drift"),
        Key("rings", "odd", "an outlier's time"),
    ]
    caption = (
        "How far the data lie from the model at each time, apart from noise that does not last. A trend, a season "
        "or a step in it is something that the model lacks."
    )
    return [Figure("drift", "Where the model is wrong", caption, "wide", used(legend, charts), charts)]
