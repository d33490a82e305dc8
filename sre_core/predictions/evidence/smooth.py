"""A likelihood for a curve that is smooth in both z and time, seen through independent noise.

    x[t, c] | z ~ μ_c(z, t) + s_c(z)·e,    μ_c ~ GP(0, k(z, z′)·k_c(t, t′))

Two such models may differ by a slight bend, which says little about z. The curve head drops it, or blurs it with the
noise of a mean fitted time by time. Here neighbouring times share their runs.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, squared_distances
from sre_core.estimators.heads.base import CrossValidation, Fitted, Scores, Seen, fitted
from sre_core.regression.gaussian_process import Regression, length_scales, regress
from sre_core.series.values.scaling import Scaling, coarsen

_POINTS, _RUNS = 64, 400
"""At most so many, since the cost is the cube of each."""
_SPANS = (0.03, 0.06, 0.12, 0.25, 0.5, 1.0)
"""Length scales in time, as shares of the series."""
_SIGNALS = np.logspace(-2, 8, 21)
"""μ's variance over the noise's."""
_DEGREES = 30.0
"""Of a Student-t over each channel, so that a series with more noise than s allows is not ruled out."""


@dataclass(frozen=True)
class Channel:
    centre: float
    weights: Array
    """From k(z, runs) to μ."""
    log_variance: Regression


@dataclass(frozen=True)
class Smooth:
    scaling: Scaling
    mask: Array
    z: Array
    lengths: Array
    channels: tuple[Channel, ...]

    def bind(self, seen: Seen) -> Scores:
        values = _values(self.scaling(seen.series), self.mask)

        def score(z: Array, rows: slice = slice(None)) -> Array:
            kernel, total = _kernel(z / self.lengths, self.z / self.lengths) + 1, 0.0
            for x, one in zip(values, self.channels, strict=True):
                squares, size = squared_distances(x[rows] - one.centre, kernel @ one.weights), x.shape[1]
                logs = one.log_variance(z)[:, 0]
                total -= (size * logs + (_DEGREES + size) * np.log1p(squares * np.exp(-logs) / _DEGREES)) / 2
            return np.array([total])

        return score


def learn(cv: CrossValidation) -> list[Fitted]:
    runs, mask = cv.every, cv.layout.mask
    rows = np.flatnonzero(runs.near)[:_RUNS]
    z, values = runs.z[rows], _values(runs.scaling(runs.series[rows]), mask)
    times = [t[0, :, None] for t in _values(np.tile(cv.layout.progress()[:, None], (1, 1, mask.shape[1])), mask)]
    centred = np.hstack([x - x.mean(axis=0) for x in values])
    leading = np.linalg.svd(centred, full_matrices=False)[2][: z.shape[1] + 2]
    found = length_scales(z, centred @ leading.T)
    # Those suit Matérn's kernel, and this smoother one may want others.
    options = [(scale * found, _choose(z / (scale * found), times, values)) for scale in (0.25, 0.5, 1.0, 2.0)]
    lengths, (_, settings) = min(options, key=lambda option: option[1][0])

    def head(used: Array) -> Smooth:
        over_z = _spectrum(z[used] / lengths, 1)
        parts = zip(values, times, settings, strict=True)
        channels = (_channel(z[used], x[used], over_z, _spectrum(t / span), signal) for x, t, (span, signal) in parts)
        return Smooth(runs.scaling, mask, z[used], lengths, tuple(channels))

    return [fitted([head(used[rows]) for used in runs.used])]


def _values(scaled: Array, mask: Array) -> list[Array]:
    return [coarsen(scaled[:, seen, c, None].clip(-1e6, 1e6), _POINTS)[:, :, 0] for c, seen in enumerate(mask.T)]


def _kernel(a: Array, b: Array) -> Array:
    return np.exp(-squared_distances(a, b))


def _spectrum(points: Array, constant: float = 0) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(_kernel(points, points) + constant)
    return values.clip(0), vectors


def _choose(z: Array, times: list[Array], values: list[Array]) -> tuple[float, list[tuple[float, float]]]:
    """The least deviance of all channels, and each one's span and signal. The noise's variance is profiled out."""
    (a, left), total, settings = _spectrum(z, 1), 0.0, []
    for t, x in zip(times, values, strict=True):
        deviances = {}
        for span in _SPANS:
            b, right = _spectrum(t / span)
            squares, shares = (left.T @ (x - x.mean()) @ right) ** 2, np.outer(a, b)
            for signal in _SIGNALS.tolist():
                variances = 1 + signal * shares
                deviances[span, signal] = (
                    x.size * np.log((squares / variances).mean() + 1e-12) + np.log(variances).sum()
                )
        settings.append(min(deviances, key=deviances.__getitem__))
        total += deviances[settings[-1]]
    return total, settings


def _channel(z: Array, x: Array, over_z: tuple[Array, Array], over_time: tuple[Array, Array], signal: float) -> Channel:
    (a, left), (b, right), centre = over_z, over_time, float(x.mean())
    kept = 1 / (1 + signal * np.outer(a, b))
    rotated = (left.T @ (x - centre) @ right) * kept
    # Each run's errors as if it had been left out, so that s holds μ's own error too.
    squares = ((left @ rotated / (left**2 @ kept)) ** 2).mean(axis=1, keepdims=True) + 1e-12
    logs, lengths = np.log(squares), np.full(z.shape[1], 2 * np.sqrt(z.shape[1]))
    excess = np.log(np.exp(regress(z, logs, lengths)[1]).clip(0, 10).mean())  # The mean of a log is too low.
    return Channel(centre, left @ (signal * rotated * b) @ right.T, regress(z, logs + excess, lengths)[0])
