"""What is known just before each step of one channel. Fixed filters stand in for a recurrent network's state."""

from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.files.codec import stored
from sre_core.regression.guards import tamed
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling

_LAGS = 6
"""The last value, and five changes. What lies further back enters through the moving averages."""
_LEVELS = (0.3, 0.1)
"""Memories of about 3 and 10 steps."""
_TOTALS = (1.0, 0.4, 0.1, 0.0)
"""From the last value alone to the mean of all so far, for what builds up, as immunity does."""
_SIZES = (0.6, 0.25, 0.07)
"""Memories of about 2, 4 and 14 steps, for noise whose size persists."""
_PARTNERS = 3
"""Other channels that help to predict one. Each adds seven features to search."""


@stored("memory")
@dataclass(frozen=True)
class History:
    """Its steps are the observed cells of `channels[0]`; the other channels help to predict them.

    Stored estimators refer to features by position, so a new one goes last.
    """

    channels: Array
    mask: Array
    start: Array
    """What stands for each channel's values before its first."""
    scaling: Scaling
    bent: Scaling
    """A scale that tames heavy tails on both sides, which `scaling` leaves to the noise's distribution."""
    floor: float
    """A square too small to matter."""
    clock: Array
    """(features, steps): what depends on the time alone."""
    lags: int
    levels: tuple[float, ...]
    totals: tuple[float, ...]
    sizes: tuple[float, ...]
    """Rates of moving averages: of scaled values, of values in their own unit, and of squares."""
    mean: Array
    sd: Array

    @classmethod
    def of(cls, series: Array, layout: Layout, channels: Array, scaling: Scaling, bent: Scaling) -> "History":
        """`channels` is a row of `partners`."""
        seen, mask = layout.mask[:, channels[0]], layout.mask[:, channels]
        own = scaling.take(channels[:1])(series[:, seen, channels[0]])
        start = np.median(series[:, mask.argmax(axis=0), channels], axis=0)
        floor = 0.03 * float(np.median(np.diff(own, prepend=0) ** 2)) + 1e-6  # A change a sixth of the usual one.
        scales = scaling.take(channels), bent.take(channels[:1])
        clock, as_is = _clock(own, layout.progress()[seen]), (np.zeros(1), np.ones(1))
        plain = cls(channels, mask, start, *scales, floor, clock, _LAGS, _LEVELS, _TOTALS, _SIZES, *as_is)
        features = plain(series)[0].astype(float)
        return replace(plain, mean=np.r_[0, features.mean(axis=(0, 2))[1:]], sd=spread(features, (0, 2)))

    def usual(self) -> Array:
        """The features that most steps depend on: each channel's last value and change, and the shared course."""
        # Counted as `__call__` lists them.
        first = 1 + self.lags + 2 * len(self.levels) + len(self.totals) + 3 * len(self.sizes)
        others = first + 4 * np.arange(len(self.channels) - 1)
        return np.r_[1, 2, others, others + 1, len(self.mean) - np.arange(1, 4)]

    def __call__(self, series: Array, steps: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Standardised features (n, features, steps), of which the first is 1; and the scaled steps (n, steps).

        A step's features depend only on observed cells before it, and on earlier channels at the same time.
        """
        n, length, _ = series.shape
        rows, columns = np.flatnonzero(self.mask[:, 0]), np.arange(len(self.channels))
        steps = np.arange(len(rows))[steps]
        latest = np.maximum.accumulate(np.where(self.mask, np.arange(1, length + 1)[:, None], 0), axis=0)
        latest = np.r_[np.zeros((1, len(columns)), int), latest]
        padded = np.concatenate([np.tile(self.start, (n, 1, 1)), series[:, :, self.channels].clip(-1e100, 1e100)], 1)
        # Moving averages need the whole past, and the rest only these steps.
        past = padded[:, latest[rows], columns]
        scaled, now = (tamed(self.scaling(x)) for x in (past, padded[:, latest[rows[steps] + 1], columns]))
        earlier, before, last = past[:, steps], scaled[:, steps], scaled[:, :, 0]
        change, changes = np.diff(last, axis=1, prepend=last[:, :1]), before - scaled[:, np.maximum(steps - 1, 0)]
        parts = [np.ones(1), before[:, :, 0]]
        parts += [change[:, np.maximum(steps - lag, 0)] for lag in range(self.lags - 1)]
        for rate in self.levels:
            once = _average(last, rate)
            parts += [once[:, steps] - before[:, :, 0], _average(once, rate, steps) - once[:, steps]]
        parts += [self.bent(_average(past[:, :, 0], rate, steps)) for rate in self.totals]
        squares = change**2, last**2
        logs = np.log(squares[1] + self.floor)
        for rate in self.sizes:
            parts += [np.log(_average(square, rate, steps) + self.floor) for square in squares]
            parts += [_average(logs, rate, steps)]
        for k in columns[1:]:
            apart = (earlier[:, :, k] - earlier[:, :, 0]).clip(-1e15, 1e15)  # Its square must fit single precision.
            parts += [before[:, :, k], changes[:, :, k], _average(scaled[:, :, k], self.levels[0], steps), apart]
        # In case they are angles, which a few hinges cannot follow round many turns.
        angles = tamed(np.moveaxis(earlier - earlier[:, :, :1] * (columns > 0), 2, 0)).astype(np.float32)
        parts += [*np.sin(angles), *np.cos(angles)]
        parts += [(now - before)[:, :, k] for k in columns[1:] if self.channels[k] < self.channels[0]]
        features = np.empty((n, len(parts) + len(self.clock), len(steps)), np.float32)
        for k, part in enumerate([*parts, *self.clock[:, steps]]):
            features[:, k] = part
        features -= self.mean[:, None].astype(np.float32)
        features /= self.sd[:, None].astype(np.float32)
        return features, now[:, :, 0].astype(np.float32)


def _average(values: Array, rate: float, steps: Array | slice = slice(None)) -> Array:
    """Exponentially weighted means along (n, steps). A rate of 0 gives the plain mean so far."""
    from scipy.signal import lfilter

    sums, weights = (lfilter([1.0], [1.0, rate - 1], x)[:, steps] for x in (values, np.ones((1, values.shape[1]))))
    return sums / weights


def partners(scaled: Array) -> list[Array]:
    """Each channel, followed by the others whose level or change correlates most with its change."""
    levels, changes = (part.reshape(-1, scaled.shape[2]) for part in (scaled[:, :-1], np.diff(scaled, axis=1)))
    strengths = np.sum([np.abs(changes.T @ ((x - x.mean(axis=0)) / spread(x))) for x in (levels, changes)], axis=0)
    orders = enumerate(np.argsort(-strengths, axis=1))
    return [np.r_[channel, order[order != channel][:_PARTNERS]] for channel, order in orders]


def _clock(scaled: Array, progress: Array) -> Array:
    """Time, its first steps, each step's length, and the course that runs share, such as a season or a forcing."""
    (n, length), gaps = scaled.shape, np.diff(progress)
    stretch = np.log(np.r_[1, gaps / gaps.mean()]).round(6) if length > 1 else np.zeros(1)
    course = scaled.mean(axis=0) - scaled.mean()
    # Where it is only noise, it would do no more than tell the times apart.
    course *= course.var() > 2 * scaled.var(axis=0).mean() / n
    turns = [np.diff(course, order, prepend=[course[0]] * order) for order in (1, 2)]
    # The first step alone, and the first few.
    return np.array([progress, stretch, *np.exp(-np.arange(length) / [[0.3], [3]]), course, *turns])
