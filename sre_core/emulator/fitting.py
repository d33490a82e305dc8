"""Fitting an emulator. `Recipe` makes the costly choices once, and can then be fitted to any of the runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import uniform_filter1d

from sre_core.arrays import Array, spread
from sre_core.emulator.channels import Channels
from sre_core.emulator.factors import factorise
from sre_core.emulator.guide import Guide, Guided
from sre_core.emulator.link import Link, Variance, misses
from sre_core.emulator.model import Emulator, log_factor_student
from sre_core.emulator.sizes import fit_sizes, run_weights
from sre_core.priors.gaussian import Gaussian
from sre_core.regression.directions import Directions
from sre_core.regression.gaussian_process import MANY, length_scales, regressor
from sre_core.regression.ridge import Affine, principal

RUNS = 1000
"""The most that a caller should give: the cost is the cube of their number."""
_AXES, _BENDS = 48, 28
"""Principal components that are regressed, each with the smoothing that suits it; or one for each input and so many."""
_SPARE_AXES = 3
"""Length scales are chosen on one component for each input, and so many more for the curve's bends."""
_CLEARLY = 0.6
"""μ works along a few directions if that lowers its squared errors to this share."""
_PREDICTABLE = 0.015
"""The share of a frequency's variance that z must explain: three times what 200 runs of pure noise would give."""
_NEIGHBOURS = 5
"""Frequencies that are judged together, since one alone is too noisy."""
_HIDDEN = 0.1
"""A run's summed squared error, in units of the noise's variance, that no data could show."""
_SMALLEST = 0.05
"""Of its channel's, for a value's unit. One that is exact, as a fixed start is, must not fill the components."""
_TOP = 0.8
"""With declared noise, large errors at the edge of the runs would draw the posterior there, and those of S and h
multiply. Without, S is the data's own noise, and is followed to the last run."""
_DEGREES = (3, 6, 12, 25, 50, 100, 400)
"""From the heaviest tails that have a variance, to as good as Gaussian."""


class Output(NamedTuple):
    """One channel of the runs."""

    values: Array
    """(runs, times)."""
    link: Link
    variance: Variance | None = None
    """If the data see it through declared noise."""


class Fit(NamedTuple):
    emulator: Emulator
    centres: Array
    residuals: Array
    shared: Array
    """μ, e and h of each run that counts as near, from a fit that had not seen it."""
    span: Array
    """The least and the most of each value's link, over the runs."""


@dataclass(frozen=True)
class Recipe:
    z: Array
    near: Array
    channels: Channels
    link: Link
    units: Array
    """Each value's own noise; or before declared noise, its whole error, so that those which z fixes best stand out."""
    values: Array
    """link(x), in those units."""
    lengths: Array
    weights: Array
    """Of the runs: less for those that no smooth function fits."""
    waves: Array
    """Which frequencies z helps to predict. Before declared noise all, or a value that z fixes would be blurred."""
    top: float
    """The quantile of the runs' sizes beyond which S is not followed."""
    directions: Directions | None = None
    """If μ works along these, and not by `lengths`."""
    guide: Guide | None = None
    """If there is one, `values` are what it leaves."""

    @classmethod
    def of(
        cls,
        z: Array,
        outputs: Sequence[Output],
        near: Array | None = None,
        smooth: int | None = None,
        root: Array | None = None,
        guide: Guide | None = None,
    ) -> "Recipe":
        """From runs in random order, with standardised inputs z.

        μ learns from all runs, and from the first `smooth` inputs. Its errors are judged on the runs that are `near`.
        If z was whitened by `root` and has many columns, μ may work along a few directions of it.
        """
        near, x = np.ones(len(z), dtype=bool) if near is None else near, z[:, :smooth]
        channels, declared = _channels(outputs), all(one.variance for one in outputs)
        knees, squared = [one.link.knee for one in outputs], [one.link.squared for one in outputs]
        link = Link(channels.each(np.array(knees)), channels.each(np.array(squared)))
        u, weights = link(np.hstack([one.values for one in outputs])), np.ones(len(z))
        guide, guided = guide and guide.scaled_to(x, u, 1.0 * near, channels), np.zeros(1)
        if guide:
            u = u - (guided := guide(x))
        units = channels.each(np.array([spread(own[near], (0, 1)) for own in channels.split(u)]))
        for _ in range(2):  # The first fit, to all runs alike, shows how noisy each run and each value is.
            components, axes = principal(u / units, weights, _axes(x.shape[1]))
            lengths = length_scales(x, components[:, : x.shape[1] + _SPARE_AXES], weights)
            left, directions = regressor(x, lengths, weights)(components)[1], None
            if root is not None and len(root) > MANY:
                other = (found := Directions.of(x, components, weights, root)).regress(x, components, weights)[1]
                # It must win clearly, since the runs that it is judged on have had a say in its directions.
                if weights @ (other**2).sum(axis=1) < _CLEARLY * weights @ (left**2).sum(axis=1):
                    left, directions = other, found
            errors = u / units - axes(components - left)
            weights = run_weights(z, x.shape[1], errors, near)
            if declared:  # A small error is then luck. And where runs crowd, the typical one is next to nothing.
                hidden = 1 / (1 + missed(outputs, link.back(guided + u - errors * units)) / _HIDDEN)
                weights = np.maximum(2 * weights / (1 + weights), hidden)
            errors = (errors * np.sqrt(weights)[:, None])[near]
            units = _typical(errors * units, channels) if declared else units * factorise(errors, channels)[0]
        amplitudes, waves = _by_channel(dct, u / units, channels), np.ones(len(units), dtype=bool)
        if not declared:
            waves = _predictable(amplitudes, regressor(x, lengths, weights)(amplitudes)[1], weights * near, channels)
        return cls(
            z,
            near,
            channels,
            link,
            units,
            u / units,
            lengths,
            weights,
            waves,
            _TOP if declared else 1.0,
            directions,
            guide,
        )

    def fit(self, rows: Array | slice = slice(None)) -> Fit:
        z, values, weights, near = (part[rows] for part in (self.z, self.values, self.weights, self.near))
        components, axes = self._smoothed(values, weights)
        x, along = z[:, : len(self.lengths)], self.directions
        mean, left = along.regress(x, components, weights) if along else regressor(x, self.lengths, weights)(components)
        errors = (values - (centres := axes(components - left)))[near]
        sizes, factors, (size, shared) = fit_sizes(
            z[near], len(self.lengths), errors, weights[near], self.channels, self.units, self.top
        )
        e = errors * self.units / size
        squares, along = (e * e).sum(axis=1), e @ factors
        degrees = max(_DEGREES, key=lambda option: log_factor_student(squares, along, factors, shared, option).sum())
        axes = Affine(axes.weights * self.units, axes.bias * self.units)
        guided = self.guide(x) if self.guide else 0.0
        joined, axes = self.guide.beside(mean, axes) if self.guide else (mean, axes)
        span = np.quantile(guided + values * self.units, [0, 1], axis=0)
        emulator = Emulator(self.link, joined, axes, sizes, factors, degrees)
        return Fit(emulator, (guided + centres * self.units)[near], e, shared, span)

    def _smoothed(self, values: Array, weights: Array) -> tuple[Array, Affine]:
        """The principal components within `waves`, and the map from them back to the values.

        At other frequencies μ would fit noise, which the data's own noise would then match. There it is the runs'
        mean, shrunk as far as that too is noise (James and Stein).
        """
        amplitudes, shares = _by_channel(dct, values, self.channels), weights / weights.sum()
        components, axes = principal(amplitudes[:, self.waves], weights, _axes(len(self.lengths)))
        centre, full = shares @ amplitudes, np.zeros((len(axes.weights), len(self.waves)))
        noise = shares**2 @ (amplitudes - centre) ** 2
        centre *= np.where(self.waves, 1, (1 - noise / (_around(centre**2, self.channels) + 1e-300)).clip(0))
        full[:, self.waves] = axes.weights
        return components, Affine(_by_channel(idct, full, self.channels), _by_channel(idct, centre, self.channels))


def guide_of(z: Array, values: Sequence[Array], like: Sequence[Output], root: Array | None = None) -> Guide:
    """From each channel's values in cheap runs, on the links of the full ones. z is whitened as theirs are."""
    frame, outputs = Gaussian.of(z), [Output(x, one.link) for x, one in zip(values, like, strict=True)]
    found = Recipe.of(frame.whiten(z), outputs, root=None if root is None else frame.root @ root).fit().emulator
    assert not isinstance(found.mean, Guided)
    return Guide(frame, found.mean, found.axes)


def _axes(inputs: int) -> int:
    """With fewer than there are inputs, μ would be blind to some of their directions."""
    return max(_AXES, inputs + _BENDS)


def _channels(outputs: Sequence[Output]) -> Channels:
    return Channels(np.array([one.values.shape[1] for one in outputs]))


def missed(outputs: Sequence[Output], predicted: Array) -> Array:
    """Each run's squared errors, summed in units of its declared noise."""
    parts = _channels(outputs).split(predicted)
    pairs = zip(outputs, parts, strict=True)
    return np.sum([misses(one.values, own, one.variance).sum(axis=1) for one, own in pairs if one.variance], axis=0)


def _typical(errors: Array, channels: Channels) -> Array:
    sizes = np.sqrt((errors**2).mean(axis=0))
    return np.maximum(sizes, _SMALLEST * channels.level(sizes) + 1e-9)


def _predictable(amplitudes: Array, left: Array, weights: Array, channels: Channels) -> Array:
    """The frequencies whose leave-one-out errors are below their spread, and at least the best of them."""
    shares = weights / weights.sum()
    gains = np.log((shares @ (amplitudes - shares @ amplitudes) ** 2 + 1e-12) / (shares @ left**2 + 1e-12))
    # Capped, so that one strong frequency only just carries its neighbours. Alone, one must gain three times as much.
    around = _around(gains.clip(max=0.1), channels)
    return (around > _PREDICTABLE) | (gains >= min(3 * _PREDICTABLE, gains.max()))


def _around(values: Array, channels: Channels) -> Array:
    return np.concatenate([uniform_filter1d(own, _NEIGHBOURS) for own in channels.split(values)])


def _by_channel(transform: Callable[..., Array], values: Array, channels: Channels) -> Array:
    return np.concatenate([transform(own, norm="ortho") for own in channels.split(values)], axis=-1)
