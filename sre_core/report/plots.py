"""The report's figures, each as a PNG data URI."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import ndimage, stats

from sre_core.arrays import Array
from sre_core.checks.calibration import LEVELS, Calibration
from sre_core.checks.learning import LearningCurve
from sre_core.checks.misspecification import Misspecification
from sre_core.checks.predictive import Predictive
from sre_core.series.observation import Observation

BLUE, GREY, RED = "#1f5fa8", "#c9ced6", "#b3261e"
STYLE: Any = {
    "text.parse_math": False,  # Names are the user's, and may hold dollar signs.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_CORNER, _DRAWN = 8, 200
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
def corner(names: Sequence[str], draws: Array, prior: Array, discrete: Sequence[bool]) -> Figure:
    """Marginals over the prior in grey, and pairs as 50% and 90% regions. Past eight parameters, marginals only."""
    d = len(names)
    low, high = np.quantile(draws, [0.02, 0.98], axis=0)
    logged = (draws.min(axis=0) > 0) & (high > 300 * low) & ~np.array(discrete)
    draws, prior = (np.where(logged, np.log10(np.maximum(values, 1e-300)), values) for values in (draws, prior))
    labels = [f"log₁₀ {name}" if log else name for name, log in zip(names, logged, strict=True)]
    edges = [_edges(draws[:, i], prior[:, i], discrete[i]) for i in range(d)]
    if 2 <= d <= _CORNER:
        figure = Figure((7.5, min(7.5, 2.1 * d + 0.6)))
        grid = figure.add_gridspec(d, d, left=0.1, right=0.98, bottom=0.11, top=0.98, wspace=0.1, hspace=0.1)
        cells = {(i, j): figure.add_subplot(grid[i, j]) for i in range(d) for j in range(i + 1)}
    else:
        figure, found = panels(d, min(d, 4), 1.7)
        cells = {(i, i): axes for i, axes in enumerate(found)}
    for (i, j), axes in cells.items():
        if i == j:
            for values, colour, alpha, label in ((prior, GREY, 1, "prior"), (draws, BLUE, 0.65, "posterior")):
                axes.stairs(
                    np.histogram(values[:, i], edges[i])[0] / len(values),
                    edges[i],
                    fill=True,
                    color=colour,
                    alpha=alpha,
                    label=label,
                )
            axes.set_yticks([])
            axes.spines["left"].set_visible(False)
        else:
            _regions(axes, draws[:, [j, i]], edges[j], edges[i])
            axes.yaxis.set_major_locator(MaxNLocator(3, prune="both", integer=discrete[i]))
            axes.tick_params(labelleft=j == 0)
            axes.set_ylabel(labels[i] if j == 0 else "")
        bottom = i == d - 1 or d > _CORNER
        axes.set(xlim=edges[j][[0, -1]], xlabel=labels[j] if bottom else "")
        axes.xaxis.set_major_locator(MaxNLocator(3 if d > 4 else 5, prune="both", integer=discrete[j]))
        axes.tick_params(labelbottom=bottom, labelsize=7 if d > 4 else 9)
    figure.legend(*cells[0, 0].get_legend_handles_labels(), loc="upper right")
    return figure


def _edges(draws: Array, prior: Array, discrete: bool) -> Array:
    """Bins over the posterior and a margin, within the prior's range."""
    low, high = np.quantile(draws, [0.002, 0.998])
    margin = 0.4 * (high - low) or abs(low) * 1e-3 or 1.0
    low, high = max(low - margin, min(prior.min(), low)), min(high + margin, max(prior.max(), high))
    if discrete:
        step = 1 + (high - low) // 40
        return np.arange(np.floor(low) - 0.5, high + step + 0.5, step)
    return np.linspace(low, high, 41)


def _regions(axes: Axes, points: Array, across: Array, up: Array) -> None:
    density = ndimage.gaussian_filter(np.histogram2d(points[:, 0], points[:, 1], [across, up])[0], 1.0).T
    ordered = np.sort(density, axis=None)
    levels = ordered[np.searchsorted(ordered.cumsum() / ordered.sum(), [0.1, 0.5])]
    centres = ((edges[1:] + edges[:-1]) / 2 for edges in (across, up))
    axes.contourf(*centres, density, [levels[0], levels[1] + 1e-9, ordered[-1] + 1], colors=["#b9d0ea", BLUE])


@png
def fit_to_data(observation: Observation, predictive: Predictive, odd: Misspecification) -> Figure:
    figure, found = _by_channel(observation)
    for c, axes in enumerate(found):
        seen = observation.layout.mask[:, c]
        times = observation.times[seen]
        if predictive.bands is not None:
            bands = predictive.bands[:, seen, c]
            if len(times) == 1:  # A band over one time has no width.
                axes.vlines(times, bands[0], bands[4], color=BLUE, alpha=0.3, linewidth=8)
            axes.fill_between(times, bands[0], bands[4], color=BLUE, alpha=0.18, linewidth=0, label="90%")
            axes.fill_between(times, bands[1], bands[3], color=BLUE, alpha=0.3, linewidth=0, label="50%")
            axes.plot(times, bands[2], color=BLUE, linewidth=1, label="median")
        values = observation.values[:, seen, c]
        _observed(axes, observation, c)
        if odd.flagged and c == odd.channel and len(odd.times) < len(times):
            marked = np.isin(times, odd.times)
            axes.plot(
                np.tile(times[marked], len(values)),
                values[:, marked].ravel(),
                "o",
                color=RED,
                fillstyle="none",
                label="unlike simulations",
            )
    found[odd.channel if odd.flagged else 0].legend(fontsize=8)
    return figure


@png
def prior_runs(observation: Observation, series: Array) -> Figure:
    """Measured runs (n, T, C) behind the data. Runs from a prior span decades, so the scale may be logarithmic."""
    figure, found = _by_channel(observation)
    for c, axes in enumerate(found):
        seen = observation.layout.mask[:, c]
        times, runs, values = observation.times[seen], series[:_DRAWN, seen, c], observation.values[:, seen, c]
        lines = axes.plot(times, runs.T, "-" if len(times) > 1 else "_", color=BLUE, alpha=0.3, linewidth=0.8)
        lines[0].set_label(f"{len(runs)} runs from the prior")
        _observed(axes, observation, c)
        sizes = np.abs(values[values != 0])
        if len(sizes) and not 0.1 < np.abs(runs).max() / sizes.max() < 10:
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(min(sizes.min(), np.abs(runs).max() or 1))))
            axes.yaxis.set_major_formatter("{x:g}")  # The default is mathematical text, which is switched off.
            axes.set_ylim(bottom=0 if min(runs.min(), values.min()) >= 0 else None)
    found[0].legend(fontsize=8)
    return figure


def _observed(axes: Axes, observation: Observation, c: int) -> None:
    """A censored value is a triangle at its bound, which points to where the value lies."""
    values, censoring = observation.values, observation.censoring
    low, high = (ends[:, :, c] for ends in (censoring.intervals(values) if censoring else (values, values)))
    times, above = np.broadcast_to(observation.times, low.shape), np.isinf(high)
    kinds = (
        (low == high, low, ".", "observed"),
        ((low < high) & ~above, high, "v", "less than"),
        (above, low, "^", "more than"),
    )
    for cells, heights, marker, label in kinds:
        if cells.any():
            axes.plot(times[cells], heights[cells], f"k{marker}", markersize=5, label=label)


def _by_channel(observation: Observation) -> tuple[Figure, list[Axes]]:
    count = len(observation.channels)
    figure, found = panels(count, 1 if count == 1 else 2 if count <= 6 else 3, 2.8 if count <= 2 else 1.9)
    for axes, name in zip(found, observation.channels, strict=True):
        axes.set(title=name, xlabel=observation.axis())
    return figure, found


@png
def coverage_and_learning(calibration: Calibration, learning: LearningCurve) -> Figure:
    figure, (left, right) = panels(2, 2, 2.9)
    left.fill_between(LEVELS, *calibration.band(LEVELS), color=GREY, linewidth=0, label="exact posterior (95% band)")
    left.plot(LEVELS, [calibration.coverage(level) for level in LEVELS], ".-", color=BLUE, label="this estimator")
    left.set(title="Coverage", xlabel="credible level", ylabel="share that holds the truth", xlim=(0, 1), ylim=(0, 1))
    left.legend(fontsize=8, loc="upper left")
    right.errorbar(learning.runs, learning.scores, learning.errors, fmt="o-", color=BLUE, capsize=3)
    right.set(
        title="Held-out score against budget", xlabel="runs", ylabel="nats (higher is better)", xticks=learning.runs
    )
    return figure


@png
def recovery(names: Sequence[str], calibration: Calibration, truth: Array, estimate: Array) -> Figure:
    """For each parameter, true against estimated values, and the histogram of ranks."""
    d, n = len(names), len(truth)
    figure, found = panels(2 * d, 2 if d == 1 else 4, 1.9)
    bins = int(np.clip(n // 15, 4, 12))
    for i, name in enumerate(names):
        left, right = found[2 * i : 2 * i + 2]
        left.plot(truth[:, i], estimate[:, i], ".", color=BLUE, markersize=3, alpha=0.5)
        left.plot(*[[truth[:, i].min(), truth[:, i].max()]] * 2, color="black", linewidth=0.6)
        left.set(title=name, xlabel="true", ylabel="estimated")
        right.axhspan(*stats.binom.interval(0.99, n, 1 / bins), color=GREY, linewidth=0)
        right.stairs(*np.histogram(calibration.ranks[:, i], bins, (0, 1)), color=BLUE, linewidth=1.5)
        right.set(title=name, xlabel="rank of the truth", yticks=[])
        for axes in (left, right):
            axes.locator_params(nbins=3)
    return figure
