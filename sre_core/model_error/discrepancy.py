"""An observation held against an emulator, in the terms that the filter needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sre_core.arrays import Array, finite
from sre_core.emulator.channels import Channels
from sre_core.emulator.link import Link
from sre_core.emulator.model import Emulator, Moments
from sre_core.model_error.densities import KINDS
from sre_core.model_error.filtering import Cells, Curves, Errors, log_likelihood
from sre_core.model_error.paths import Departures, departures
from sre_core.model_error.scales import ErrorPrior, Scale
from sre_core.series.layout import Layout
from sre_core.series.values.noise import FAMILIES, Noise

Settings: TypeAlias = Callable[[Array], list[tuple[Array, Array]]]
"""From z to each channel's scale and k, as `Noise.settings` gives them."""

_VALUES = 100_000
"""Of curves at a time, so that the work stays in the processor's cache."""
_MARGIN = 0.3
"""A mean stays so many of the emulator's sds inside its range, since it is not known to be any nearer the edge."""


@dataclass(frozen=True)
class Discrepancy:
    cells: Cells
    curves: Callable[[Array], Curves]
    """At z (m, d)."""
    prior: ErrorPrior
    values: Array
    """(g, values): the data, on the scale of the curves."""

    def log_likelihood(self, z: Array, errors: Errors) -> Array:
        """(g, m)."""
        found = [log_likelihood(self.cells, self.curves(z[rows]), errors.take(rows)) for rows in self._chunks(z)]
        return finite(np.hstack(found))

    def departures(self, member: int, z: Array, errors: Errors, rng: np.random.Generator) -> Departures:
        found = [departures(self.cells, member, self.curves(z[k]), errors.take(k), rng) for k in self._chunks(z)]
        return Departures(*map(np.concatenate, zip(*found, strict=True)))

    def _chunks(self, z: Array) -> list[Array]:
        return np.array_split(np.arange(len(z)), min(len(z), 1 + len(z) * len(self.cells.times) // _VALUES))


def in_order(series: Array, layout: Layout) -> Array:
    """The observed cells of (n, T, C), as (n, values)."""
    return series.mT[:, layout.mask.T]


def through_noise(
    panel: Array,
    layout: Layout,
    noise: Sequence[Noise],
    emulator: Emulator,
    inputs: Callable[[Array], Array],
    settings: Settings,
    typical: Array,
    factored: bool = False,
) -> Discrepancy:
    """For an emulator of the output before declared noise, which takes `inputs` of z. `typical` is one z.

    Unless `factored`, the emulator's errors count as independent: a drift covers what they share, at less cost.
    """
    families = [str(one.family) for one in noise]
    floored = [
        FAMILIES[name].counts or not isinstance(one.setting, str) for name, one in zip(families, noise, strict=True)
    ]
    channels, factors = Channels(layout.mask.sum(axis=0)), emulator.factors
    data = zip(families, channels.split(in_order(panel, layout)), settings(typical[None]), strict=True)
    scales, values = zip(*(_scaled(family, y, k) for family, y, (_, k) in data), strict=True)
    strengths = (factors**2).sum(axis=1)

    def curves(z: Array) -> Curves:
        (mean, size, shared), given = emulator(inputs(z)), settings(z)
        sds, x = np.sqrt(1 + shared * strengths), emulator.link.back(mean)
        steps = channels.split(emulator.link.back(mean + size * sds) - x)
        parts = zip(families, scales, given, channels.split(x), steps, strict=True)
        found = [_linearised(family, scale, by * m, by * step) for family, scale, (by, _), m, step in parts]
        centre, sd = map(np.hstack, zip(*found, strict=True))
        k = np.hstack([np.broadcast_to(k, (len(z), 1)) for _, k in given])
        own = zip(families, found, given, floored, strict=True)
        variance = np.hstack([_noise(family, eta, k) if floor else 0 * eta for family, (eta, _), (_, k), floor in own])
        sd, kept = (sd / sds, factors) if factored else (sd, factors[:, :0])
        return Curves(centre, np.ones_like(centre), sd, variance, shared[:, 0], kept, k)

    cells = _cells(*_bounds(panel, layout), layout, families, [scale.unit for scale in scales])
    return Discrepancy(cells, curves, ErrorPrior(scales, layout.times, any(floored)), np.hstack(values))


def _scaled(family: str, y: Array, k: Array) -> tuple[Scale, Array]:
    if family == "normal":
        return Scale.of("plain", y), y
    scale = Scale.of("logit" if family == "binomial" else "log", m := FAMILIES[family].value(y, k).clip(1e-300))
    return scale, scale.of_values(m)


def _linearised(family: str, scale: Scale, m: Array, step: Array) -> tuple[Array, Array]:
    """η and its sd, for a mean m with the sd `step`."""
    if scale.kind == "plain":
        return m, step
    highest = FAMILIES[family].highest
    margin = (_MARGIN * step).clip(1e-30, highest / 3)
    m = np.minimum(np.maximum(m, margin), highest - margin - 1e-12)
    return scale.of_values(m), np.log1p(step / (m * (1 - m / highest)))


def _noise(family: str, eta: Array, k: Array) -> Array:
    """Its variance on the scale of η."""
    if family == "binomial":
        return (2 + 2 * np.cosh(eta)) / k
    return np.exp(-eta) + k * (family != "poisson") if FAMILIES[family].counts else k**2 + 0 * eta


def scales_of_data(panel: Array, runs: Array, layout: Layout) -> tuple[Scale, ...]:
    """Where the noise is the simulator's own: a channel that is never negative drifts by a factor."""
    scales = []
    for c, seen in enumerate(layout.mask.T):
        y, x = panel[:, seen, c], runs[:, seen, c]
        whole = not (x % 1).any()
        if min(x.min(), y.min()) < 0 or not y.any():
            scales.append(Scale.of("plain", y, whole))
        else:
            scales.append(Scale.of("log", y.clip(y[y > 0].min() / 3), whole))
    return tuple(scales)


def data_cells(series: Array, layout: Layout, link: Link, scales: Sequence[Scale]) -> Cells:
    """On the emulator's scale, where a count stands for the half unit on either side of it."""
    channels = Channels(layout.mask.sum(axis=0))
    half, (low, high) = channels.each(np.array([scale.whole / 2 for scale in scales])), _bounds(series, layout)
    low, high = low - half, high + half
    at_zero = link.squared & (low <= 0)  # The link takes all that lies below to zero.
    units = [Scale.of("plain", u).unit for u in channels.split(link(in_order(series, layout)))]
    return _cells(np.where(at_zero, -np.inf, link(low)), link(high), layout, ["normal"] * len(scales), units)


def data_curves(moments: Moments, emulator: Emulator, layout: Layout, scales: Sequence[Scale]) -> Curves:
    """From an emulator of the data themselves, whose errors are the noise."""
    channels, (mean, size, shared) = Channels(layout.mask.sum(axis=0)), moments
    x, slope = emulator.link.inverse(np.where(emulator.link.squared, mean.clip(1e-9), mean))
    load = np.where(channels.each(np.array([scale.kind == "log" for scale in scales])), x, 1) / slope
    return Curves(mean, load, size, 0 * size, shared[:, 0], emulator.factors, np.zeros((len(mean), len(scales))))


def _cells(low: Array, high: Array, layout: Layout, families: Sequence[str], units: Sequence[float]) -> Cells:
    channel, rows = np.nonzero(layout.mask.T)
    return Cells(low, high, layout.times[rows], channel, np.array(list(map(KINDS.index, families))), np.array(units))


def _bounds(panel: Array, layout: Layout) -> tuple[Array, Array]:
    """The least and the most that each cell stands for, in order."""
    low, high = layout.censoring.intervals(panel) if layout.censoring else (panel, panel)
    return in_order(low, layout), in_order(high, layout)
