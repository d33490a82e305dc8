"""Figures that are PNG files: the prior's runs, and what the benchmarks' charts are made with."""

import base64
import io
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from rich.cells import cell_len

from sre_core.arrays import Array
from sre_core.report import ticks
from sre_core.report.series import bounds, pieces, places, time_axis
from sre_core.series.observation import Observation

STYLE: Any = {
    "text.parse_math": False,  # Names are the user's, and may hold dollar signs.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_RUN: Any = {"color": "#1f66b8", "alpha": 0.3, "linewidth": 0.8}
_DRAWN = 200
_ROOM, _LETTERS = 700, 76
"""A figure's width, in a page's pixels and in the letters of a title."""
_P = ParamSpec("_P")


def png(draw: Callable[_P, Figure]) -> Callable[_P, bytes]:
    @wraps(draw)
    def render(*args: _P.args, **kwargs: _P.kwargs) -> bytes:
        buffer = io.BytesIO()
        with mpl.rc_context(STYLE):
            draw(*args, **kwargs).savefig(buffer, format="png", dpi=130, metadata={"Software": None})
        return buffer.getvalue()

    return render


def data_uri(image: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(image).decode()


def panels(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    rows = -(-count // columns)
    figure = Figure((7.5, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


@png
def prior_runs(observation: Observation, series: Array) -> Figure:
    """Measured runs (n, T, C) behind the data. Runs from a prior span decades, so the scale may be logarithmic."""
    count, x, axis = (
        len(observation.channels),
        places(observation, observation.times),
        time_axis(observation, observation.times),
    )
    columns = 1 if count == 1 else 2 if count <= 6 else 3
    figure, found = panels(count, columns, 3 if count <= 2 else 2.1)
    for c, axes in enumerate(found):
        seen = observation.layout.mask[:, c]
        runs, values = series[:_DRAWN, seen, c], observation.values[:, seen, c]
        for rows in pieces(observation.times[seen]):
            lines = axes.plot(x[seen][rows], runs[:, rows].T, "-" if len(rows) > 1 else "_", **_RUN)
            lines[0].set_label(f"{len(runs)} runs from the prior")
        _observed(axes, x, observation, c)
        sizes = np.abs(values[values != 0])
        if len(sizes) and not 0.1 < np.abs(runs).max() / sizes.max() < 10:
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(min(sizes.min(), np.abs(runs).max() or 1))))
            axes.yaxis.set_major_formatter("{x:g}")  # The default is mathematical text, which is switched off.
            axes.set_ylim(bottom=0 if min(runs.min(), values.min()) >= 0 else None)
        labels = ticks.across(axis, _ROOM / columns - 70, 40, 16)
        at = [axis.low + tick.share * (axis.high - axis.low) for tick in labels]
        axes.set_xticks(at, [f"{tick.label}\n{tick.context}".strip() for tick in labels])
        axes.set_xlim(axis.low, axis.high)
        title, family = _writable(observation.channels[c], f"channel {c + 1}", _LETTERS // columns)
        axes.set_title(title, family=family)
        label, family = _writable(axis.label, "time", _LETTERS // columns)
        axes.set_xlabel(label, family=family)
    keys = {label: line for axes in found for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=4)
    return figure


def _writable(text: str, stand_in: str, letters: int) -> tuple[str, list[str]]:
    """Lines of the text, and the fonts that have its letters. If none here has them, they would be drawn as boxes."""
    missing, families = set(map(ord, text := " ".join(text.split()))), []
    for path in [findfont("DejaVu Sans"), *sorted(font.fname for font in fontManager.ttflist)]:
        if missing and (font := get_font(path)).scalable and "Last Resort" not in font.family_name:
            families += [font.family_name] * bool(missing & font.get_charmap().keys())
            missing -= font.get_charmap().keys()
    if missing or not text:
        return stand_in * bool(text), ["DejaVu Sans"]
    return "\n".join(textwrap.wrap(text, letters * len(text) // max(cell_len(text), 1), max_lines=3)), families


def _observed(axes: Axes, x: Array, observation: Observation, c: int) -> None:
    """A censored value is a triangle at its bound, which points to where the value lies."""
    low, high = bounds(observation, c)
    x, above = np.broadcast_to(x, low.shape), np.isinf(high)
    kinds = (
        (low == high, low, ".", "observed"),
        ((low < high) & ~above, high, "v", "less than"),
        (above, low, "^", "more than"),
    )
    for cells, heights, marker, label in kinds:
        if cells.any():
            axes.plot(x[cells], heights[cells], f"k{marker}", markersize=5, label=label)
