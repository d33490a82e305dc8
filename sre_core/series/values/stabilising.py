"""The scale on which a channel's noise is most nearly Gaussian and of one size."""

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.series.values.scaling import Scaling

_QUANTILES = (0.01, 0.1, 0.3, 0.6, 0.9)
_CELLS = 20_000


def stabilising(series: Array, mask: Array, signed: bool = False) -> Scaling:
    """Per channel, the asinh knee, or none, under which each run's own small autoregression is likeliest.

    Channels that go below zero are bent only if `signed`: it would turn a change of scale into one of shape.
    """
    runs = series[: max(20, _CELLS // series.shape[1])].clip(-1e100, 1e100)
    centre, knee = np.array([_best(runs[:, seen, c], signed) for c, seen in enumerate(mask.T)]).T
    bent = Scaling(centre, knee, np.zeros_like(knee), np.ones_like(knee))(runs)
    # Typical of a run, since one run that explodes must not squash the others.
    mean = np.median(bent.mean(axis=1), axis=0)
    sd = np.sqrt(np.quantile(((bent - mean) ** 2).mean(axis=1), 0.75, axis=0))
    return Scaling(centre, knee, mean, np.where(sd > 1e-9 * np.abs(bent).max(axis=(0, 1)), sd, spread(bent, (0, 1))))


def knees(sizes: Array) -> Array:
    """Where a scale may turn from a logarithm to a power, for values of these sizes: below all, or among them."""
    # The floor stops a decay towards zero from filling the channel with meaningless decades.
    floor = max(1e-12 * np.quantile(sizes, 0.75), 1e-100)
    return np.maximum(np.r_[0.3 * sizes.min(), np.quantile(sizes, _QUANTILES)], floor)


def is_whole(series: Array) -> Array:
    """Which channels of (n, T, C) hold only whole numbers."""
    return (series == np.round(series)).all(axis=(0, 1))


def dequantised(series: Array, rng: np.random.Generator) -> Array:
    """Whole numbers moved by up to ±½, or a fitted density would collapse on to them."""
    return series + is_whole(series) * rng.uniform(-0.5, 0.5, series.shape)


def _best(x: Array, signed: bool) -> tuple[float, float]:
    # An ODE solver leaves rounding errors below zero in quantities that are really non-negative.
    positive = x.min() >= -1e-9 * np.quantile(x, 0.9)
    centre = 0.0 if positive else float(np.median(x))
    sizes = np.abs(x - centre)[x != centre]
    if not (positive or signed) or not len(sizes) or x.shape[1] < 2:
        return 0.0, 0.0
    options = knees(sizes)
    x = dequantised(x[:, :, None], np.random.default_rng(0))[:, :, 0] - centre
    fits = [log_likelihood(np.arcsinh(x / knee), -np.log(np.hypot(x, knee))) for knee in options]
    return (centre, float(options[np.argmax(fits)])) if max(fits) > log_likelihood(x, 0 * x) else (0.0, 0.0)


def log_likelihood(x: Array, log_slopes: Array) -> float:
    """Per point and up to a constant, with coefficients and a variance for each run; `log_slopes` are the Jacobian."""
    scale = spread(x, axis=1)
    x = (x - x.mean(axis=1, keepdims=True)) / scale[:, None]
    residuals = x[:, :, None]
    if count := min(6, x.shape[1] // 6):
        residuals, log_slopes, last, before = residuals[:, 2:], log_slopes[:, 2:], x[:, 1:-1], x[:, :-2]
        terms = [np.ones_like(last), last, before, last**2, np.abs(last), np.abs(last - 0.8), np.abs(last + 0.8)]
        past = np.stack(terms[: count + 1], axis=2)
        residuals = residuals - past @ np.linalg.solve(past.mT @ past + 1e-9 * np.eye(count + 1), past.mT @ residuals)
    return float(log_slopes.mean() - np.log(scale * np.sqrt((residuals**2).mean(axis=(1, 2)) + 1e-12)).mean())
