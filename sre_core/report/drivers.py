"""Figures of what drives each quantity, and each channel over time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.report.charts import Axis, Chart, Figure, Key
from sre_core.report.series import CHARTS, places, shown_first, time_axis
from sre_core.series.observation import Observation

RANDOMNESS = "(randomness)"
"""The simulator's own, in a table's column of parameters."""
_BARS = 8
_STYLES = tuple((shape, tone) for shape in ("line", "dashes") for tone in ("model", "other", "third"))
_SHARE = Axis(0, 1, "percent")


class Course(NamedTuple):
    channel: str
    times: Array
    first: Mapping[str, Array]
    """Each parameter's first-order index at those times."""


def of_quantities(frame: pd.DataFrame) -> Figure:
    """From the content of `drivers.csv`."""
    cells, charts = list(frame[frame["over"] == "prior"].groupby("quantity", sort=False)), []
    for name, own in cells[:CHARTS]:
        shown, note = own.nlargest(_BARS, "total")[::-1], f"to about ± {max(own['error'].max(), 0.01):.0%}"
        charts.append(chart := Chart(str(name), _SHARE, Axis.naming(shown["parameter"]), [], note))
        for column, tone, half in (("total", "model", 0.38), ("first", "model inner", 0.24)):
            bars = enumerate(shown[column])
            chart.add("area", tone, *(([0, p, p, 0], place + half * np.array([-1, -1, 1, 1])) for place, p in bars))
    caption = "The share of each quantity's variance over the prior that a parameter accounts for (Sobol's indices)."
    caption += f" Only the {_BARS} largest are shown." * any(len(own) > _BARS for _, own in cells)
    caption += shown_first(len(cells), "drivers.csv")
    legend = [Key("area", "model inner", "by itself"), Key("area", "model", "with its interactions")]
    return Figure("drivers", "What drives each quantity", caption, "half", legend, charts)


def of_channels(observation: Observation, courses: Sequence[Course], group: str = "") -> Figure:
    names, charts = list(courses[0].first) if courses else [], []
    shown = sorted(names, key=lambda name: -max(one.first[name].max() for one in courses))[: len(_STYLES)]
    keys = [Key(shape, tone, name) for (shape, tone), name in zip(_STYLES, shown, strict=False)]  # type: ignore[arg-type]
    for one in courses:
        charts.append(chart := Chart(one.channel, time_axis(observation, one.times), _SHARE, []))
        for key in keys:
            chart.add(key.shape, key.tone, (places(observation, one.times), one.first[key.label]))
    caption = (
        "The share of the variance over the prior that each parameter accounts for by itself. The rest comes from "
        "interactions and the simulator's randomness. Data teach most about a parameter where its share is high."
    )
    caption += f" These are the {len(shown)} largest of {len(names)}." * (len(names) > len(shown))
    caption += f" Both this and any quantities' shares are those of the group {group!r}." * bool(group)
    return Figure("courses", "What drives each channel", caption, "wide", keys, charts)
