"""Draws of the drift: given the data, and where there are none."""

from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.model_error.filtering import Cells, Curves, Errors, Trace, trace
from sre_core.model_error.scales import ErrorPrior


class Departures(NamedTuple):
    """How one series departs from the model, for each of m draws."""

    drift: Array
    apart: Array
    outlying: Array
    """(m, values): a draw of d, without the noise that lasts and with it; and the chance of an outlier."""


def departures(cells: Cells, member: int, curves: Curves, errors: Errors, rng: np.random.Generator) -> Departures:
    """The emulator's shared error is drawn first. Given that, each channel's drift is a chain of single numbers."""
    whole = trace(cells, member, curves, errors)
    values, vectors = np.linalg.eigh(whole.covariance)
    shared = (
        whole.factors + (vectors @ (np.sqrt(values.clip(0)) * rng.standard_normal(values.shape))[..., None])[..., 0]
    )
    curves = curves._replace(
        centre=curves.centre + curves.own * (shared @ curves.factors.T), factors=curves.factors[:, :0]
    )
    forward = trace(cells, member, curves, errors)
    drift, more = _backwards(cells, forward, errors, rng), np.where(curves.noise > 0, forward.load, 1)
    return Departures(drift, more * drift, _outlying(cells, member, curves, errors, forward))


def _backwards(cells: Cells, forward: Trace, errors: Errors, rng: np.random.Generator) -> Array:
    """Each value given the filter's belief and the next one (Carter and Kohn, 1994)."""
    (expected, doubt), (mean, variance) = forward.before, forward.after
    kept = np.exp(-np.abs(np.diff(cells.times)) / errors.memory[:, None]) * (np.diff(cells.channel) == 0)
    kept *= rng.uniform(size=kept.shape) >= forward.outlying[:, 1:]
    gain = np.c_[kept * variance[:, :-1] / doubt[:, 1:].clip(1e-300), np.zeros(len(mean))]
    left = variance - gain**2 * np.roll(doubt, -1, axis=1)
    found = mean + np.sqrt(left.clip(0)) * rng.standard_normal(mean.shape)
    for t in range(found.shape[1] - 2, -1, -1):
        found[:, t] += gain[:, t] * (found[:, t + 1] - expected[:, t + 1])
    return found


def _outlying(cells: Cells, member: int, curves: Curves, errors: Errors, forward: Trace) -> Array:
    """A filter run backwards gives what the later values say of each, and the two beliefs multiply."""
    flipped = Cells(cells.low[:, ::-1], cells.high[:, ::-1], -cells.times[::-1], cells.channel[::-1], *cells[4:])
    turned = Curves._make([*(part[:, ::-1] for part in curves[:4]), *curves[4:]])
    (first, one), (second, other) = forward.before, trace(flipped, member, turned, errors).before[:, :, ::-1]
    one, other, prior = (part.clip(1e-100) for part in (one, other, errors.size[:, cells.channel] ** 2))
    variance = 1 / np.maximum(1 / one + 1 / other - 1 / prior, 1 / prior)
    around = curves._replace(
        centre=curves.centre + forward.load * variance * (first / one + second / other),
        own=np.sqrt(curves.own**2 + forward.load**2 * variance),
    )
    return trace(cells, member, around, errors._replace(size=0 * errors.size)).outlying


def onward(
    errors: Errors, channel: int, times: Array, rng: np.random.Generator, start: tuple[float, Array] | None = None
) -> Array:
    """(m, times): one channel's drift, afresh or from its values at an earlier time."""
    time, last = start or (-np.inf, np.zeros(len(errors.memory)))
    kept = np.exp(-np.abs(np.diff(times, prepend=time))[:, None] / errors.memory)
    found = errors.size[:, channel] * np.sqrt(1 - kept**2) * rng.standard_normal(kept.shape)
    for t in range(len(times)):
        last = found[t] = found[t] + kept[t] * last
    return found.T


def laid_over(series: Array, prior: ErrorPrior, errors: Errors, rng: np.random.Generator) -> Array:
    """Data (m, T, C), each with a fresh drift."""
    drifts = (onward(prior.without_outliers(errors), c, prior.times, rng) for c in range(series.shape[2]))
    return np.stack([prior.scales[c].shifted_data(series[:, :, c], d, rng) for c, d in enumerate(drifts)], axis=2)
