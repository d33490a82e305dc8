"""Is the observation unlike every simulation, and where?

Each channel of each series gets four scores, and a series' oddity is the largest of them, each measured
against its spread over the simulations. The observation's rank among the simulations' oddities is then a
p-value that needs no correction for the number of scores (a conformal test).
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.series.layout import Layout
from sre_core.series.scaling import Scaling

_LEVEL = 0.03
_RUNS = 1000
_FLOOR = 0.02
"""In standard deviations of the channel: the least that counts as a difference."""

KINDS = (
    "lies outside the simulated range",
    "jumps further than simulations do",
    "is noisier or smoother than simulations",
    "follows a course that no simulation does",
)


@dataclass(frozen=True)
class Misspecification:
    p_value: float
    flagged: bool
    channel: int
    kind: str
    times: Array
    """Where that channel is oddest."""


def misspecification(series: Array, observed: Array, layout: Layout) -> Misspecification:
    """Hold a panel (g, T, C) against valid simulations (n, T, C)."""
    series = layout.fill(series[np.linspace(0, len(series) - 1, min(len(series), _RUNS)).astype(int)])
    n, both = len(series), Scaling.of(series)(np.concatenate([series, layout.fill(observed)]))
    scores, traces = zip(
        *(_scores(np.clip(both[:, seen, c], -1e50, 1e50), n) for c, seen in enumerate(layout.mask.T)), strict=True
    )
    stacked = np.stack(scores, axis=1)
    middle, top = np.quantile(stacked[:n], [0.5, 0.95], axis=0)
    odd = (stacked - middle) / (top - middle + 0.05)
    oddity = odd.max(axis=(1, 2))
    p_value = (1 + (oddity[:n] >= np.median(oddity[n:])).sum()) / (n + 1)
    # A panel is judged by its typical series, unless one is far beyond anything simulated.
    flagged = p_value <= max(_LEVEL, 1 / (n + 1)) or oddity[n:].max() > 2 * max(oddity[:n].max(), 1)
    worst, channel, kind = np.unravel_index(odd[n:].argmax(), odd[n:].shape)
    trace = traces[channel][kind][n + worst]
    times = layout.times[layout.mask[:, channel]][trace >= trace.max() / 2]
    return Misspecification(float(p_value), bool(flagged), int(channel), KINDS[kind], times)


def _scores(x: Array, n: int) -> tuple[Array, list[Array]]:
    """Scores (series, kinds) of one channel x (series, T), and each over time. The first n rows are simulations."""
    low, middle, high = np.quantile(x[:n], [0.02, 0.5, 0.98], axis=0)
    outside = np.maximum((x - middle) / (high - middle + _FLOOR), (middle - x) / (middle - low + _FLOOR))
    surprises = np.abs(_innovations(x - middle, n))
    surprises /= np.quantile(surprises[:n], 0.9, axis=0) + _FLOOR / 4
    distances = squared_distances(x, x[:n])
    distances[np.arange(n), np.arange(n)] = np.inf
    apart = np.abs(x - x[distances.argmin(axis=1)])
    noise = np.log(surprises.mean(axis=1) + 0.05)
    scores = [
        np.log1p(outside.max(axis=1)),
        np.log1p(surprises.max(axis=1)),
        np.abs(noise - np.median(noise[:n])),
        np.log(np.sqrt((apart**2).mean(axis=1)) + _FLOOR),
    ]
    return np.column_stack(scores), [outside, surprises, np.ones_like(x), apart]


def _innovations(x: Array, n: int) -> Array:
    """What a linear prediction from the last three points misses, fitted on the simulations."""
    past = np.stack([x[:, np.maximum(np.arange(x.shape[1]) - lag, 0)] for lag in (1, 2, 3)], axis=2)
    return x - past @ np.linalg.lstsq(past[:n].reshape(-1, 3), x[:n].ravel())[0]
