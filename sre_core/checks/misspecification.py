"""Is the observation unlike every simulation, and where?

Each channel of each series gets several scores, and a series' oddity is the largest of them, each measured
against its spread over the simulations. The observation's rank among the simulations' oddities is then a
p-value that needs no correction for the number of scores (a conformal test).

Four scores compare a series with all simulations. Three more hold it against the fitted model of its steps, at its
own θ: data can lie well among the simulations, and still do what the model does at no single θ.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.series.layout import Layout
from sre_core.series.scaling import Scaling
from sre_core.series.stabilising import is_whole

_LEVEL = 0.025
_BEYOND, _FAR_BEYOND = 1.2, 2.0
"""So many times the oddest simulation counts as evidence, however few there are: over all scores, or on any one."""
_FLOOR = 0.02
"""In standard deviations of the channel: the least that counts as a difference."""

KINDS = (
    "lies outside the simulated range",
    "jumps further than simulations do",
    "is noisier or smoother than simulations",
    "follows a course that no simulation does",
    "takes a step that the fitted model rules out",
    "is noisier or smoother than the fitted model",
    "drifts away from the fitted model",
)
FRACTIONAL = "holds fractions, where the simulator gives only whole numbers"


@dataclass(frozen=True)
class Misspecification:
    p_value: float
    flagged: bool
    channel: int
    kind: str
    times: Array
    """Where that channel is oddest."""


def misspecification(
    series: Array, observed: Array, layout: Layout, surprises: Array | None = None
) -> Misspecification:
    """Hold a panel (g, T, C) against valid simulations (n, T, C).

    `surprises` (n + g, T, C) are the fitted model's errors in sds, on the simulations and then on the panel.
    """
    n, both = len(series), layout.fill(np.concatenate([series, observed]))
    for c, seen in enumerate(layout.mask.T):
        values = observed[:, seen, c]
        fractions = values != np.round(values)
        # A few filled-in or averaged values do no harm. Many mean another unit.
        if is_whole(series[:, seen, c, None])[0] and fractions.sum() > np.count_nonzero(values) / 4:
            return Misspecification(1 / (n + 1), True, c, FRACTIONAL, layout.times[seen][fractions.any(axis=0)])
    both = Scaling.of(both[:n])(both)
    found = [_scores(np.clip(both[:, seen, c], -1e50, 1e50), n) for c, seen in enumerate(layout.mask.T)]
    if surprises is not None:
        found = [
            own + _step_scores(surprises[:, seen, c], n)
            for c, (own, seen) in enumerate(zip(found, layout.mask.T, strict=True))
        ]
    stacked = np.transpose([[score for score, _ in own] for own in found], (2, 0, 1))
    middle, top = np.quantile(stacked[:n], [0.5, 0.95], axis=0)
    odd = (stacked - middle) / (top - middle + 0.05)
    oddity = odd.max(axis=(1, 2))
    p_value = (1 + (oddity[:n] >= np.median(oddity[n:])).sum()) / (n + 1)
    # A panel is judged by its typical series, unless one is far beyond anything simulated.
    flagged = (
        p_value <= _LEVEL
        or np.median(oddity[n:]) > _BEYOND * max(oddity[:n].max(), 1)
        or oddity[n:].max() > _FAR_BEYOND * max(oddity[:n].max(), 1)
        or (np.median(odd[n:], axis=0) > _FAR_BEYOND * np.maximum(odd[:n].max(axis=0), 1.5)).any()
    )
    worst, channel, kind = np.unravel_index(odd[n:].argmax(), odd[n:].shape)
    trace = found[channel][kind][1][n + worst]
    times = layout.times[layout.mask[:, channel]][trace >= trace.max() / 2]
    return Misspecification(float(p_value), bool(flagged), int(channel), KINDS[kind], times)


def _step_scores(surprises: Array, n: int) -> list[tuple[Array, Array]]:
    sizes, everywhere = np.abs(surprises), np.ones_like(surprises)
    noise, drift = np.log(sizes.mean(axis=1) + 0.05), surprises.mean(axis=1) * np.sqrt(surprises.shape[1])
    return [
        (np.log1p(sizes.max(axis=1)), sizes),
        (np.abs(noise - np.median(noise[:n])), everywhere),
        (np.log(3 + np.abs(drift - np.median(drift[:n]))), everywhere),
    ]


def _scores(x: Array, n: int) -> list[tuple[Array, Array]]:
    """Each kind's score of one channel x (series, T), and its course over time. The first n rows are simulations."""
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
    return list(zip(scores, [outside, surprises, np.ones_like(x), apart], strict=True))


def _innovations(x: Array, n: int) -> Array:
    """What a linear prediction from the last three points misses, fitted on the simulations."""
    past = np.stack([x[:, np.maximum(np.arange(x.shape[1]) - lag, 0)] for lag in (1, 2, 3)], axis=2)
    return x - past @ np.linalg.lstsq(past[:n].reshape(-1, 3), x[:n].ravel())[0]
