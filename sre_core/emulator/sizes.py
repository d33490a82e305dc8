"""How large the emulator's errors are, as a function of its inputs:

    log S(z) = each value's usual size + its channel's level(z) + a few shapes over time(z)

The levels, and log h, are each a sparse sum of the inputs, plus a Gaussian process. So a parameter that sets the noise
is found among many, and errors may still grow where runs are sparse or wild.
"""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.channels import Channels
from sre_core.emulator.factors import factorise
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Regression, Regressor, regressor
from sre_core.regression.ridge import Affine, principal
from sre_core.regression.sparse import linear

_SHAPES = 3
"""Enough for errors that come earlier or later, and last for longer or not, as an epidemic's do."""
_FLOOR = 0.1
"""Of a typical square, added to each. It keeps an error that is small by chance from counting for much."""
_OUTLYING = 10
"""A run's squares count for at most so many times what was predicted. The heavy tails are there for the rest."""


@stored("sizes")
@dataclass(frozen=True)
class Sizes:
    channels: Channels
    shapes: Regression
    axes: Affine
    """From what `shapes` gives, to log S before the levels."""
    trend: Affine
    rest: Regression
    """Their sum is each channel's level, and then log √h."""
    limits: Array
    """Of the shapes and that sum. They are steep at the runs' edge, and followed beyond it would excuse any misfit."""

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """S (m, values) and h (m, 1)."""
        smooth = z[:, : len(self.rest.lengths)]
        return self.given(self.shapes(smooth), self.trend(_terms(z)) + self.rest(smooth))

    def given(self, shapes: Array, levels: Array) -> tuple[Array, Array]:
        shapes, levels = np.split(np.c_[shapes, levels].clip(*self.limits), [shapes.shape[1]], axis=1)
        return np.exp(self.axes(shapes) + self.channels.each(levels[:, :-1])), np.exp(2 * levels[:, -1:])


def fit_sizes(
    z: Array, smooth: int, errors: Array, weights: Array, channels: Channels, units: Array, top: float
) -> tuple[Sizes, Array, tuple[Array, Array]]:
    """From the runs' errors in these `units`: the sizes, the factors L, and each run's S and h as if left out.

    No size is followed beyond the `top` quantile of the runs'.
    """
    regress, squares = regressor(z[:, :smooth]), errors**2
    components, axes = principal(np.log(squares / (channels.level(squares) + 1e-300) + _FLOOR) / 2, None, _SHAPES)
    shapes, missed = regress(components)
    errors = errors / np.exp((components - missed) @ axes.weights)
    own, factors = factorise(errors * np.sqrt(weights)[:, None], channels)
    logs = _log_levels(errors / own, factors, channels)
    trend, rest, left = _trended(z, regress, logs)
    # The mean of a log is below the log of the mean.
    excess = np.log(np.exp(2 * left).clip(0, _OUTLYING).mean(axis=0)) / 2
    levels = logs - left + excess
    axes, trend = Affine(axes.weights, np.log(own * units)), Affine(trend.weights, trend.bias + excess)
    sizes = Sizes(
        channels, shapes, axes, trend, rest, np.quantile(np.c_[components - missed, levels], [0, top], axis=0)
    )
    return sizes, factors, sizes.given(components - missed, levels)


def run_weights(z: Array, smooth: int, errors: Array, near: Array) -> Array:
    """About 1 / each run's mean square, so that neither the noisiest runs nor those that nothing fits decide μ.

    The fewer its values, the more a run's own square gives way to what its inputs predict. Weighed by its own error
    alone, a single value would pull μ towards the commonest outcome.
    """
    squares, count = (errors**2).mean(axis=1, keepdims=True), errors.shape[1]
    logs = np.log(_floored(squares / (np.median(squares[near]) + 1e-300), count))
    expected, trust = np.exp(logs - _trended(z, regressor(z[:, :smooth]), logs)[2]), min(0.8, (count - 1) / (count + 7))
    sizes = (trust * np.exp(logs) + (1 - trust) * expected)[:, 0]
    # No run counts for more than five typical ones.
    return 1 / (sizes / np.median(sizes[near])).clip(0.2, 1e9)


def _trended(z: Array, regress: Regressor, logs: Array) -> tuple[Affine, Regression, Array]:
    """For each column a sparse sum of `_terms`, a Gaussian process of what that leaves, and the errors of both."""
    trends = [linear(_terms(z), column[:, None], np.ones(len(z))) for column in logs.T]
    trend = Affine(np.hstack([one.weights for one in trends]), np.hstack([one.bias for one in trends]))
    return trend, *regress(logs - trend(_terms(z)))


def _log_levels(errors: Array, factors: Array, channels: Channels) -> Array:
    """(n, C + 1): each run's log root mean square off the factors, by channel; and then along them, over that."""
    strengths = (factors**2).sum(axis=0)
    basis = factors / np.sqrt(strengths)
    free = np.maximum(channels.mean(1 - (basis**2).sum(axis=1)), 0.5 / channels.counts)
    own = _floored(channels.mean((errors - errors @ basis @ basis.T) ** 2) / free, free * channels.counts)
    along = ((errors / channels.each(np.sqrt(own))) @ basis) ** 2 / (1 + strengths)
    shared = _floored(along.mean(axis=1), len(strengths)) if len(strengths) else np.ones(len(errors))
    return np.log(np.c_[own, shared]) / 2


def _floored(squares: Array, counts: Array | int) -> Array:
    """For means of so many squares: the more there are, the less often are they all small by chance."""
    return squares + _FLOOR / counts * np.median(squares, axis=0) + 1e-9


def _terms(z: Array) -> Array:
    """Each input, its size and its sign, both smoothed."""
    return np.c_[z, np.hypot(z, 1), np.tanh(2 * z)]
