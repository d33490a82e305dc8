"""What a path carries from step to step, and the features that are made of it.

A state is (blocks·channels, …): each channel's last value, the one before, two moving averages, and its total so far.
Where the output is no Markov state, those stand in for one.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from sre_core.arrays import Array
from sre_core.files.codec import stored

_RATES = (0.4, 0.1)
_BLOCKS = 3 + len(_RATES)
_MULTIPLIED = 6
"""Up to so many channels, the products of their last values are features, as mass action needs."""
_FARTHEST = 1e3


def first(x: Array) -> Array:
    """From the first values, (channels, …)."""
    return np.concatenate([x] * _BLOCKS)


def after(state: Array, x: Array) -> Array:
    last, _, quick, slow, total = np.split(state, _BLOCKS)
    return np.concatenate([x, last, quick + _RATES[0] * (x - quick), slow + _RATES[1] * (x - slow), total + x])


def along(paths: Array) -> Array:
    """The state before each step but the first, (blocks·channels, n, steps − 1), of paths (channels, n, steps)."""
    states = [first(paths[:, :, 0])]
    for t in range(1, paths.shape[2] - 1):
        states.append(after(states[-1], paths[:, :, t]))
    return np.stack(states, axis=2)


def inputs(state: Array, now: Array, clock: Array) -> list[Array]:
    """1, the clock, the state, the channels that are drawn already, and their changes."""
    return [np.ones(1), *clock, *state, *now, *(now - state[: len(now)])]


def places(count: int, channels: int, clock: int) -> tuple[Array, Array]:
    """Among so many `inputs`: the last values, and the present ones."""
    return 1 + clock + np.arange(channels), np.split(np.arange(1 + clock + _BLOCKS * channels, count), 2)[0]


@stored("state features")
@dataclass(frozen=True)
class Features:
    """Each is a product of two `inputs`, or where it has a knee, asinh(product / knee); less a centre, over a unit.

    Products are not centred, so that a flow whose source is empty is exactly 0.
    """

    pairs: Array
    knees: Array
    centres: Array
    units: Array
    limits: Array

    @classmethod
    def of(cls, values: list[Array], channels: int, clock: int) -> "Features":
        lasts = places(len(values), channels, clock)[0]
        pairs = [(k, 0) for k in range(len(values))]
        pairs += combinations_with_replacement(lasts.tolist(), 2) if channels <= _MULTIPLIED else ()
        knees = [0.0] * len(pairs)
        bent = [k for k in range(1 + clock, len(values)) if values[k].any() and np.ptp(np.sign(values[k])) < 2]
        knees += [_knee(np.abs(values[k])) for k in bent]
        pairs += [(k, 0) for k in bent]
        zeros = np.zeros(len(pairs))
        raw = cls(np.array(pairs), np.array(knees), zeros, zeros + 1, np.outer([-np.inf, np.inf], zeros + 1))
        x = raw(values).reshape(-1, len(pairs))
        centres = np.where(raw.knees > 0, np.median(x, axis=0), 0)
        sizes = np.quantile(np.abs(x - centres), 0.9, axis=0)
        units = np.where(sizes > 0, sizes, np.abs(x - centres).max(axis=0) + 1e-300)
        limits = ((np.array([x.min(axis=0), x.max(axis=0)]) - centres) / units).clip(-_FARTHEST, _FARTHEST)
        limits += np.outer([-0.25, 0.25], np.ptp(limits, axis=0))
        return replace(raw, centres=centres, units=units, limits=limits)

    def of_inputs(self, places: Array, bent: bool) -> Array:
        """Which features are these inputs, bent where asked and possible."""
        alone = np.flatnonzero(self.pairs[:, 1] == 0)
        return np.array([alone[self.pairs[alone, 0] == k][-1 if bent else 0] for k in places], dtype=int)

    def take(self, columns: Array) -> "Features":
        pairs, knees, centres, units = (part[columns] for part in (self.pairs, self.knees, self.centres, self.units))
        return Features(pairs, knees, centres, units, self.limits[:, columns])

    def __call__(self, values: list[Array]) -> Array:
        """(…, features)."""
        found = np.empty((len(self.pairs), *values[-1].shape))
        for row, (i, j), knee, centre, unit, low, high in zip(
            found, self.pairs.tolist(), self.knees, self.centres, self.units, *self.limits, strict=True
        ):
            x = values[i] * values[j] if j else values[i]
            np.clip(((np.arcsinh(x / knee) if knee else x) - centre) / unit, low, high, out=row)
        return np.moveaxis(found, 0, -1)


def _knee(sizes: Array) -> float:
    """Below them all, so that the feature is a logarithm."""
    return float(max(sizes[sizes > 0].min() / 5, 1e-100))
