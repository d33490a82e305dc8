"""What is known just before each step of one channel. Fixed filters stand in for a recurrent network's state."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.steps.history import average
from sre_core.files.codec import stored
from sre_core.regression.guards import tamed
from sre_core.series.values.scaling import Scaling


@stored("memory")
@dataclass(frozen=True)
class History:
    """Its steps are the observed cells of `channels[0]`; the other channels help to predict them."""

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
            once = average(last, rate)
            parts += [once[:, steps] - before[:, :, 0], average(once, rate)[:, steps] - once[:, steps]]
        parts += [self.bent(average(past[:, :, 0], rate)[:, steps]) for rate in self.totals]
        squares = change**2, last**2
        logs = np.log(squares[1] + self.floor)
        for rate in self.sizes:
            parts += [np.log(average(square, rate)[:, steps] + self.floor) for square in squares]
            parts += [average(logs, rate)[:, steps]]
        for k in columns[1:]:
            apart = (earlier[:, :, k] - earlier[:, :, 0]).clip(-1e15, 1e15)  # Its square must fit single precision.
            parts += [before[:, :, k], changes[:, :, k], average(scaled[:, :, k], self.levels[0])[:, steps], apart]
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
