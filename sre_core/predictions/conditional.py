"""The distribution of a path or a number g, given the parameters and the data so far, x:

    link(g − anchor) = μ(x) + S(x)·e

μ and S are fitted to the stored runs. e is not modelled. It is the whole residual path of a run, from a fit that had
not seen that run, so it carries the dependence over time, the skew, and μ's own error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array, spread, squared_distances
from sre_core.estimators.latent import Link
from sre_core.predictions.past import Known
from sre_core.predictions.sizes import Sizes
from sre_core.predictions.support import Support
from sre_core.predictions.surface import Surface, linear
from sre_core.regression.gaussian_process import matern
from sre_core.regression.ridge import principal, ridge, spectrum

_FOLDS, _ANCHORS, _CHOOSE_ON = 5, 3, 200
_KNEES = (1e3, 1.0, 0.1, 0.01)
"""As multiples of the typical value. The first is as good as no link."""
_BANDS = (1, 3, 9, 27)
"""A path is cut at these steps, and each piece is fitted apart: the near and far future depend on unlike things."""


class Scale(NamedTuple):
    anchor: int
    sign: int
    link: Link

    def to(self, known: Known, values: Array) -> Array:
        return self.link(self.sign * (values - known.anchors[:, [self.anchor]]))

    def back(self, known: Known, u: Array) -> Array:
        offsets = self.link.inverse(np.where(self.link.squared, u.clip(0), u))[0]
        return known.anchors[:, [self.anchor]] + self.sign * offsets


@dataclass(frozen=True)
class Conditional:
    scale: Scale
    support: Support
    units: Array
    """The typical error at each step. μ is in these units."""
    means: tuple[tuple[Surface, ...], ...]
    """Without each fold, for each band."""
    sizes: Sizes
    known: Known
    values: Array
    centres: Array
    residuals: Array
    """Of the runs. μ and e are those of the fit that had not seen each."""

    @classmethod
    def of(cls, known: Known, values: Array) -> "Conditional":
        """From runs in random order, and their values (n, steps)."""
        x, folds, first = known.features, np.arange(len(values)) % _FOLDS, np.arange(min(len(values), _CHOOSE_ON))
        scale = _best_scale(known.take(first), values[first])
        units, weights = _units_and_weights(known, scale.to(known, values))
        u, means, centres = scale.to(known, values) / units, [], np.empty(values.shape)
        bands = np.split(u, [cut for cut in _BANDS if cut < u.shape[1]], axis=1)
        for used in (folds != k for k in range(_FOLDS)):
            means.append(tuple(Surface.of(x[used], known.main.shape[1], band[used], weights[used]) for band in bands))
            centres[~used] = np.hstack([surface(x[~used]) for surface in means[-1]])
        sizes = Sizes.of(x, centres, u - centres)
        residuals = (u - centres) / sizes(x, centres)
        return cls(scale, Support.of(values), units, tuple(means), sizes, known, values, centres, residuals)

    def centre(self, known: Known) -> Array:
        return np.mean([np.hstack([surface(known.features) for surface in fit]) for fit in self.means], axis=0)

    def place(self, centres: Array) -> Array:
        """Coordinates in which runs with like predictions lie close together."""
        axes = principal(self.centres, None, 3)[1]
        return (centres - axes.bias) @ axes.weights.T / max(np.linalg.norm(self.centres.std(axis=0)), 1e-9)

    def tendency(self, known: Known) -> Array:
        """One more coordinate, by a linear fit. At an atom μ is flat, and cannot tell a near miss from a far one."""
        runs, u = self.known.features, principal(self.scale.to(self.known, self.values), None, 1)[0]
        trend = linear(runs, u, np.ones(len(u)))
        return 2 * trend(known.features) / spread(trend(runs))

    def shifted(self, known: Known, centres: Array, residuals: Array) -> Array:
        """g for these e. The link's inverse is exponential, so u may pass the runs' range by that range at most."""
        u, seen = self.units * (centres + self.sizes(known.features, centres) * residuals), self.units * self.centres
        seen = np.r_[seen, self.scale.to(self.known, self.values)]
        reach = np.ptp(seen, axis=0)
        return self.support(self.scale.back(known, u.clip(seen.min(axis=0) - reach, seen.max(axis=0) + reach)))

    def borrowed(self, known: Known, rows: Array) -> Array:
        """These runs' own values, moved only by the anchors' difference. That keeps atoms and gaps where they are."""
        anchor = [self.scale.anchor]
        return self.support(known.anchors[:, anchor] + (self.values - self.known.anchors[:, anchor])[rows])


def _rough_errors(known: Known, weights: Array) -> Callable[[Array], Array]:
    """From targets to their leave-one-out errors in a quick fit, with one length scale for all features."""
    inputs = known.main / (2 * np.sqrt(known.main.shape[1]) * spread(known.main))
    kernel = spectrum(matern(squared_distances(inputs, inputs)), weights)
    return lambda u: ridge(kernel, u - linear(known.features, u, weights)(known.features))[1]


def _units_and_weights(known: Known, u: Array) -> tuple[Array, Array]:
    """So that neither the noisiest steps nor the noisiest runs decide the fit."""
    x, weights = known.features, np.ones(len(u))
    errors = _rough_errors(known, weights)(u)
    units = np.sqrt((errors**2).mean(axis=0))
    units = np.maximum(units, 0.05 * units.mean() + 1e-12)
    for again in (False, True):
        errors = _rough_errors(known, weights)(u) if again else errors
        squares = Sizes.of(x, (u - errors) / units, errors / units)(x, (u - errors) / units) ** 2
        weights = 1 / np.maximum(squares.mean(axis=1), 0.1 * np.median(squares))
        weights /= np.median(weights)
    return units, weights


def _best_scale(known: Known, values: Array) -> Scale:
    """The one under which intervals of one mean error each way are narrowest, on a geometric average."""
    errors = _rough_errors(known, np.ones(len(values)))
    steps = values[:, :: -(-values.shape[1] // 30)]

    def log_width(scale: Scale) -> float:
        u = scale.to(known, steps)
        half = np.abs(errors(u)).mean(axis=0) / 2
        return float(np.log(np.abs(scale.back(known, u + half) - scale.back(known, u - half)) + 1e-100).mean())

    return min(_scales(known, values), key=log_width)


def _scales(known: Known, values: Array) -> Iterator[Scale]:
    """With no anchor, and with the few that come closest."""
    misses = np.abs(values[:, :1] - known.anchors[:, 1:])
    for anchor in [0, *(1 + np.argsort(np.log(misses + 1e-3 * spread(values[:, 0])).mean(axis=0))[:_ANCHORS]).tolist()]:
        offsets = values - known.anchors[:, [anchor]]
        sign = -1 if offsets.max() <= 0 else 1
        typical = np.median(sizes) if len(sizes := np.abs(offsets[offsets != 0])) else 1.0
        for squared in sorted({False, bool((sign * offsets).min() >= 0)}):
            yield from (Scale(anchor, sign, Link(np.array(knee * typical), np.array(squared))) for knee in _KNEES)
