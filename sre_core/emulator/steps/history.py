"""What is known just before each step of one channel, as features that do not depend on the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.emulator.steps.scale import Scale
from sre_core.emulator.steps.taps import choose_taps, tapped
from sre_core.files.codec import stored
from sre_core.series.layout import Layout

_RATES = (0.5, 0.25, 0.1, 0.03)
"""Of moving averages: memories of about 2, 4, 10 and 30 steps."""
_TOTALS = (1.0, 0.1, 0.0)
"""The same for values in their own unit, from the last alone to all so far: what builds up, as immunity does."""
_SHORT = 2
"""The clock marks the steps that such a lag does not reach."""
_PARTNERS = 3
"""Other channels that help to predict one."""


class Usual(NamedTuple):
    """The features that a channel's mean may start with."""

    lags: Array
    """The taps, and the shares of the long ones that lie before the start."""
    beside: Array
    """The channels that come earlier in the same step."""
    totals: Array


@stored("step history")
@dataclass(frozen=True)
class History:
    """Its steps are the observed cells of `channels[0]`; the other channels help to predict them.

    Stored estimators refer to features by position, so a new one goes last.
    """

    channels: Array
    mask: Array
    scales: tuple[Scale, ...]
    start: Array
    """What stands for each channel's values before its first."""
    taps: Array
    """Rows of (channel, nearest lag, furthest lag), each for the mean between them."""
    clock: Array
    """(steps, features): what depends on the time alone. The first is the time itself."""
    unit: float
    """A typical value's size."""
    floor: float
    """A square too small to matter."""
    rates: tuple[float, ...] = _RATES
    totals: tuple[float, ...] = _TOTALS
    short: int = _SHORT
    mean: Array | float = 0.0
    sd: Array | float = 1.0

    @classmethod
    def of(cls, series: Array, layout: Layout, channels: Array, scales: Sequence[Scale]) -> "History":
        """`channels` is a row of `partners`."""
        mask, scales = layout.mask[:, channels], tuple(scales[c] for c in channels)
        x, start = series[:, mask[:, 0], channels[0]], np.median(series[:, mask.argmax(axis=0), channels], axis=0)
        own, unit = scales[0](x), float(np.median(np.abs(x[x != 0]))) if x.any() else 1.0
        floor = 0.03 * float(np.median(np.diff(own, prepend=0) ** 2)) + 1e-6  # A change a sixth of the usual one.
        blank = cls(channels, mask, scales, start, np.empty(0), _clock(layout.progress()[mask[:, 0]]), unit, floor)
        plain = replace(blank, taps=choose_taps(own, blank._scaled(blank._known(series)[0])))
        features = plain(
            series[np.argsort(np.abs(own).max(axis=1) >= scales[0].farthest, kind="stable")[: len(x) // 2 + 10]]
        )
        features = features.astype(float)
        return replace(plain, mean=np.r_[0, features.mean(axis=(0, 1))[1:]], sd=spread(features, (0, 1)))

    @property
    def usual(self) -> Usual:
        counts = len(self.taps) + (self.taps[:, 2] > self.short).sum(), (self.channels < self.channels[0]).sum()
        ends = 1 + self.clock.shape[1] + np.cumsum([0, *counts, 2 * len(self.rates), 2 * len(self.totals)])
        lags, beside, _, totals = (np.arange(*pair) for pair in pairwise(ends))
        return Usual(lags, beside, totals if self.scales[0].knee else totals[1:3])

    def __call__(self, series: Array) -> Array:
        """Standardised features (n, steps, features), of which the first is 1, and the next the clock.

        A step's features depend only on observed cells before it, and on earlier channels at the same time.
        """
        past, now = self._known(series)
        scaled, earlier = self._scaled(past), np.flatnonzero(self.channels < self.channels[0])
        last, squares = scaled[:, :, 0], np.diff(scaled, axis=1, prepend=scaled[:, :1]) ** 2
        parts = [
            np.ones(1),
            *self.clock.T,
            *tapped(scaled, self.taps),
            *self._unknown(),
            *(self.scales[k](now[:, :, k]) for k in earlier),
        ]
        for rate in self.rates:
            once = average(last, rate)
            parts += [once, average(once, rate)]
        for rate in self.totals:
            total = average(past[:, :, 0], rate) / self.unit
            parts += [np.arcsinh(total), np.arcsinh(total / 10)][: 1 + bool(self.scales[0].knee)]
        for rate in self.rates[1:3]:
            parts += [np.log(average(square, rate) + self.floor) for square in (squares[:, :, 0], last**2)]
            parts += [average(np.log(squares[:, :, 0] + self.floor), rate)]
        for k in range(1, len(self.channels)):
            parts += [scaled[:, :, k] - np.c_[scaled[:, :1, k], scaled[:, :-1, k]]]
            parts += [average(scaled[:, :, k], rate) for rate in self.rates[:3]]
            parts += [np.log(average(squares[:, :, k], self.rates[1]) + self.floor)]
            parts += [np.arcsinh((past[:, :, k] - past[:, :, 0]) / self.unit)]
        # In case they are angles, which a few hinges cannot follow round many turns.
        angles = np.moveaxis(past - past[:, :, :1] * (np.arange(len(self.channels)) > 0), 2, 0).clip(-1e4, 1e4)
        parts += [*np.sin(angles.astype(np.float32)), *np.cos(angles.astype(np.float32))]
        features = np.empty((len(parts), *last.shape), np.float32)
        for row, part, mean, sd in zip(
            features, parts, *np.broadcast_arrays(self.mean, self.sd, len(parts) * [0])[:2], strict=True
        ):
            row[:] = (part - mean) / sd
        return np.ascontiguousarray(np.moveaxis(features, 0, 2))

    def _unknown(self) -> list[Array]:
        steps = np.arange(len(self.clock))
        return [
            ((far - steps) / (far + 1 - near)).clip(0, 1) for _, near, far in self.taps.tolist() if far > self.short
        ]

    def _known(self, series: Array) -> tuple[Array, Array]:
        """Each channel's latest value before each step, and at it."""
        rows, columns = np.flatnonzero(self.mask[:, 0]), np.arange(len(self.channels))
        latest = np.maximum.accumulate(np.where(self.mask, np.arange(1, len(self.mask) + 1)[:, None], 0), axis=0)
        latest = np.r_[np.zeros((1, len(columns)), int), latest]
        padded = np.concatenate([np.tile(self.start, (len(series), 1, 1)), series[:, :, self.channels]], axis=1)
        return padded[:, latest[rows], columns].clip(-1e100, 1e100), padded[:, latest[rows + 1], columns]

    def _scaled(self, past: Array) -> Array:
        return np.stack([scale(past[:, :, k]) for k, scale in enumerate(self.scales)], axis=2)


def average(values: Array, rate: float) -> Array:
    """Exponentially weighted means along (n, steps). A rate of 0 gives the plain mean so far."""
    from scipy.signal import lfilter

    return lfilter([1.0], [1.0, rate - 1], values) / np.cumsum((1.0 - rate) ** np.arange(values.shape[1]))


def partners(scaled: Array) -> list[Array]:
    """Each channel, followed by the others whose level or change correlates most with its change."""
    levels, changes = (part.reshape(-1, scaled.shape[2]) for part in (scaled[:, :-1], np.diff(scaled, axis=1)))
    strengths = np.sum([np.abs(changes.T @ ((x - x.mean(axis=0)) / spread(x))) for x in (levels, changes)], axis=0)
    orders = enumerate(np.argsort(-strengths, axis=1))
    return [np.r_[channel, order[order != channel][:_PARTNERS]] for channel, order in orders]


def _clock(progress: Array) -> Array:
    """Time, each step's length, the first step alone, and the first few."""
    gaps = np.diff(progress)
    stretch = np.log(np.r_[1, gaps / gaps.mean()]).round(6) if len(gaps) else np.zeros(1)
    return np.column_stack([progress, stretch, *np.exp(-np.arange(len(progress)) / [[0.3], [3]])])
