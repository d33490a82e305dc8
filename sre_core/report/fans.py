"""Fan charts of the forecast, and of the scenarios' runs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from sre_core.arrays import Array
from sre_core.predictions.answers import Answers
from sre_core.predictions.scoring import quantiles
from sre_core.report.plots import BLUE, RED, panels, png
from sre_core.series.horizon import date_of
from sre_core.series.observation import Observation

_PANELS = 12
_COLOURS = ("#545b66", RED, "#1e7b46", "#a86a00", "#7b3fa0", "#0f8b8d")


@png
def forecast(answers: Answers) -> Figure:
    """The data's last stretch, and the future as 50% and 90% bands with a few whole paths."""
    assert answers.forecast and answers.horizon
    observation, horizon = answers.observation, answers.horizon
    channels = np.flatnonzero(horizon.future.any(axis=0))
    cells = [(member, c) for member in range(len(observation.groups)) for c in channels][:_PANELS]
    figure, found = panels(len(cells), min(len(cells), 2), 3 if len(cells) <= 2 else 2)
    for axes, (member, c) in zip(found, cells, strict=True):
        rows = np.flatnonzero(observation.layout.mask[:, c])[-max(60, 4 * horizon.steps) :]
        axes.plot(
            _axis(axes, observation.times[rows], observation),
            observation.values[member, rows, c],
            "k.",
            label="observed",
        )
        times, paths = _axis(axes, horizon.times[horizon.future[:, c]], observation), answers.forecast.paths[member]
        paths = paths[:, horizon.future[:, c], c]
        _band(axes, times, paths, 0.05, BLUE, 0.18, "90%")
        _band(axes, times, paths, 0.25, BLUE, 0.3, "50%")
        axes.plot(times, paths[:4].T, color=BLUE, linewidth=0.5, alpha=0.5)
        axes.plot(times, quantiles(paths, 0.5), "_" if len(times) == 1 else "-", color=BLUE, label="median")
        axes.set_title(f"{observation.groups[member]} {observation.channels[c]}".strip())
    found[0].legend(fontsize=8)
    return figure


@png
def scenarios(answers: Answers) -> Figure:
    """Against the baseline's own runs, since the forecast is conditioned on a path that none of these runs share."""
    assert answers.horizon
    observation, horizon = answers.observation, answers.horizon
    channels = np.flatnonzero(horizon.future.any(axis=0))[:_PANELS]
    figure, found = panels(len(channels), min(len(channels), 2), 3 if len(channels) <= 2 else 2)
    for axes, c in zip(found, channels, strict=True):
        times, lines = _axis(axes, horizon.times[horizon.future[:, c]], observation), {}
        for (name, one), colour in zip(answers.scenarios.items(), _COLOURS, strict=False):
            assert one.paths is not None
            if np.isfinite(paths := one.paths[:, horizon.future[:, c], c]).any(axis=0).all():
                _band(axes, times, paths, 0.05, colour, 0.13)
                (lines[name],) = axes.plot(times, quantiles(paths, 0.5), "_" if len(times) == 1 else "-", color=colour)
        axes.set_title(f"{observation.channels[c]}: medians and 90% bands of the runs")
        axes.legend(lines.values(), lines, fontsize=8)
    return figure


def _band(axes: Axes, times: Array, paths: Array, tail: float, colour: str, alpha: float, label: str = "") -> None:
    low, high = quantiles(paths, [tail, 1 - tail])
    if len(times) == 1:  # A band over one time has no width.
        axes.vlines(times, low, high, color=colour, alpha=alpha, linewidth=8, label=label)
    else:
        axes.fill_between(times, low, high, color=colour, alpha=alpha, linewidth=0, label=label)


def _axis(axes: Axes, times: Array, observation: Observation) -> Array:
    """Dates, if the data have them."""
    if not date_of(times[0], observation.clock):
        axes.set_xlabel(observation.axis())
        return times
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    return np.array([observation.clock.date(time) for time in times])
