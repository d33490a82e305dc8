"""What the data so far say about a run's state, as a few numbers for each channel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import stabilising

_LAGS, _SHAPES = 6, 3
_RATES = (0.5, 0.25, 0.1)


class Known(NamedTuple):
    """What a prediction may use, with a row for each run or posterior draw."""

    main: Array
    """Features that a smooth function may combine."""
    extra: Array
    """Features that enter linearly, if they earn it."""
    anchors: Array
    """Values in the prediction's own unit, from which it may be easier to predict the difference."""

    @property
    def features(self) -> Array:
        return np.c_[self.main, self.extra]

    def take(self, rows: Array) -> "Known":
        return Known(*(part[rows] for part in self))


@dataclass(frozen=True)
class Past:
    layout: Layout
    scaling: Scaling
    totals: Scaling
    shapes: tuple[Array, ...]
    """Each channel's principal axes."""

    @classmethod
    def of(cls, series: Array, layout: Layout) -> "Past":
        """From the runs' data (n, T, C)."""
        filled = layout.fill(series)
        scaling = stabilising(filled, layout.mask, signed=True)
        paths = [x[:, seen] for x, seen in zip(np.moveaxis(scaling(filled), 2, 0), layout.mask.T, strict=True)]
        shapes = tuple(np.linalg.svd(x - x.mean(axis=0), full_matrices=False)[2][:_SHAPES] for x in paths)
        return cls(layout, scaling, Scaling.of((filled * layout.mask).sum(axis=1, keepdims=True)), shapes)

    def known(self, series: Array, channel: int | None) -> Known:
        """For predicting one channel, or with None, something that may depend on all alike."""
        filled, main, extra, anchors = self.layout.fill(series), [], [], [np.zeros(len(series))]
        scaled, totals = self.scaling(filled), self.totals((filled * self.layout.mask).sum(axis=1, keepdims=True))
        for c, seen in enumerate(self.layout.mask.T):
            x, raw = scaled[:, seen, c], filled[:, seen, c]
            lags = [x[:, max(-1 - lag, -x.shape[1])] for lag in range(_LAGS)]
            levels = [_recent(x, rate) for rate in _RATES]
            state = [lags[0], levels[0], levels[0] - levels[1], totals[:, 0, c]]
            sizes = [np.log(_recent(np.diff(x, prepend=x[:, :1]) ** 2, rate) + 1e-4) for rate in _RATES[1:]]
            rest = [*np.diff(lags, axis=0), *levels[1:], x.mean(axis=1), x.max(axis=1), *sizes, *self.shapes[c] @ x.T]
            # A smooth function of every channel's state would have too many inputs for a few hundred runs.
            share = len(state) if c == channel or len(self.shapes) == 1 else int(len(self.shapes) <= 5)
            main += state[:share]
            extra += state[share:] + rest
            if channel in (c, None):
                anchors += [raw[:, -1]] if c == channel else [raw[:, -1], raw.sum(axis=1), raw.max(axis=1)]
        return Known(*(np.reshape(part, (-1, len(series))).T for part in (main, extra, anchors)))


def _recent(x: Array, rate: float) -> Array:
    """An exponentially weighted mean of each row, as at its end."""
    return np.average(x, axis=1, weights=(1 - rate) ** np.arange(x.shape[1])[::-1] + 1e-300)
