"""What the simulator would give at posterior draws, from the runs around them:

    link(x) = μ(z) + s(z)·e

μ and log s are Gaussian processes. e is not modelled. It is the whole residual path of a run nearby, from a fit that
had not seen that run, so it carries the simulator's own randomness, its skew, and μ's error.
"""

from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array, spread, squared_distances
from sre_core.estimators.latent import Link
from sre_core.predictions.support import Support
from sre_core.priors.gaussian import Gaussian
from sre_core.regression.gaussian_process import length_scales, regress
from sre_core.regression.ridge import principal

_AXES = 30
_CHOOSE_ON, _CHOOSE_VALUES = 150, 200
"""Runs and values. The cost of choosing length scales is the cube of the first."""
_KNEES = (0.1, 3, 100)
"""As multiples of the typical value."""
_LENDERS, _NEAREST = 60, 10
_JITTER = 0.3
"""So much of a second residual is mixed in, so that quantiles do not jump between the few runs that lend them."""


def emulated(z: Array, channels: Sequence[Array], draws: Array, rng: np.random.Generator) -> list[Array]:
    """Each channel's values (draws, times), from those of runs at z (n, times), which come nearest first."""
    frame = Gaussian.of(z)
    runs, asked = frame.whiten(z), frame.whiten(draws)
    lengths, weights = _smoothness(runs, [_links(x)[0](x) for x in channels])
    near = Gaussian.of(draws).whiten
    count = min(_LENDERS, len(z) // 2)
    lenders = np.argpartition(squared_distances(near(draws), near(z)), count, axis=1)
    first, second = np.take_along_axis(lenders, rng.integers(count, size=(len(draws), 2)), 1).T
    jitter, found = rng.normal(0, _JITTER, (len(draws), 1)), []
    for x in channels:
        u = (link := _best_link(runs, x, lengths, weights))(x)
        centres, errors = _regressed(runs, u, lengths, weights, asked)
        sizes, own = _sizes(runs, errors, asked)
        residuals = errors / own
        paths = centres + sizes * (residuals[first] + jitter * residuals[second]) / np.hypot(1, _JITTER)
        # The link's inverse is exponential, so u may pass the runs' range by that range at most.
        paths = paths.clip(u.min(axis=0) - np.ptp(u, axis=0), u.max(axis=0) + np.ptp(u, axis=0))
        found.append(Support.of(x)(_back(link, paths)))
    return found


def _links(x: Array) -> list[Link]:
    """For values that are never negative, from about a logarithm to about a root; for others, about the identity."""
    typical, positive = np.median(sizes) if len(sizes := np.abs(x[x != 0])) else 1.0, x.min() >= 0
    return [Link(np.array(knee * typical), np.array(positive)) for knee in (_KNEES if positive else _KNEES[-1:])]


def _best_link(z: Array, x: Array, lengths: Array, weights: Array) -> Link:
    """The one under which the lenders' errors make the narrowest intervals around the nearest runs."""
    some = x[:, :: 1 + x.shape[1] // _CHOOSE_VALUES]

    def width(link: Link) -> float:
        u = link(some)
        errors = _regressed(z, u, lengths, weights, z[:1])[1][: min(_LENDERS, len(z) // 2)]
        centres, half = (u[:_NEAREST] - errors[:_NEAREST]), np.sqrt((errors**2).mean(axis=0))
        return float((_back(link, centres + half) - _back(link, centres - half)).sum())

    return min(links, key=width) if len(links := _links(x)) > 1 else links[0]


def _back(link: Link, u: Array) -> Array:
    return link.inverse(np.where(link.squared, u.clip(0), u))[0]


def _smoothness(z: Array, channels: Sequence[Array]) -> tuple[Array, Array]:
    """Length scales for all channels, and the runs' weights: less for those that no smooth function fits."""
    u = np.hstack([(x - x.mean(axis=0)) / spread(x - x.mean(axis=0), (0, 1)) for x in channels])
    u = u[:, :: 1 + u.shape[1] // _CHOOSE_VALUES]
    lengths, weights = np.full(z.shape[1], np.sqrt(z.shape[1])), np.ones(len(z))
    for again in (False, True):
        if again:
            leading = principal(u, weights, z.shape[1] + 3)[0]
            lengths = length_scales(z[:_CHOOSE_ON], leading[:_CHOOSE_ON], weights[:_CHOOSE_ON])
        squares = (_regressed(z, u, lengths, weights, z[:1])[1] ** 2).mean(axis=1)
        weights = 1 / (0.5 + 0.5 * squares / (np.median(squares) + 1e-300)).clip(max=1e6)
    return lengths, weights


def _regressed(z: Array, u: Array, lengths: Array, weights: Array, asked: Array) -> tuple[Array, Array]:
    """μ at the points asked for, and the runs' leave-one-out errors."""
    components, axes = principal(u, weights, _AXES)
    regression, missed = regress(z, components, lengths, weights)
    return axes(regression(asked)), u - axes(components - missed)


def _sizes(z: Array, errors: Array, asked: Array) -> tuple[Array, Array]:
    """s at the points asked for, and at the runs. Its trend is not followed beyond them."""
    squares = (errors**2).mean(axis=1, keepdims=True)
    # The floor keeps an error that is small by chance from counting for much.
    logs = np.log(squares + 0.01 * np.median(squares) + 1e-100) / 2
    regression, missed = regress(z, logs, np.full(z.shape[1], 2 * np.sqrt(z.shape[1])))
    return np.exp(regression(asked).clip(logs.min(), logs.max())), np.exp(logs - missed)
