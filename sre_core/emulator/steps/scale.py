"""The scale on which a channel's steps are modelled, and what each value stands for on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sre_core.arrays import Array
from sre_core.files.codec import stored
from sre_core.series.values.stabilising import knees, log_likelihood

_EXPLODED, _SQUASHED = 1000, 10
"""If a run has so many times the spread of the calmer ones, the unit is at most so many times that spread."""
_ATOM = 0.02
"""The share of the values that must coincide."""
_PLAINER, _NATURAL = 0.02, 0.15
"""Nats per value, since an autoregression misjudges a little: for a logarithm over no bend, for that over a knee
among the values, and for a share's logit over all."""
_CELLS = 30_000


class Cells(NamedTuple):
    """One channel's values, each (series, steps)."""

    y: Array
    edges: tuple[Array, Array] | None
    """Of their bins, less y."""
    at_atom: Array
    counted: Array
    offset: Array
    """What turns a log density of y, or of a bin, into one of the value itself."""

    def take(self, rows: Array | slice | tuple[Array, Array]) -> "Cells":
        edges = self.edges and (self.edges[0][rows], self.edges[1][rows])
        return Cells(self.y[rows], edges, self.at_atom[rows], self.counted[rows], self.offset[rows])


@stored("step scale")
@dataclass(frozen=True)
class Scale:
    """y = (asinh(v / knee) − mean) / sd, where v is the value, or a share's odds. A knee of 0 leaves asinh out."""

    knee: float = 0.0
    share: bool = False
    mean: float = 0.0
    sd: float = 1.0
    grid: float = 0.0
    """What all values are multiples of, if anything."""
    floor: float | None = None
    ceiling: float | None = None
    """Bounds that values pile up at. Each stands for all that lies beyond it."""
    atom: float | None = None
    """The commonest value, if it is common."""
    farthest: float = 30.0
    """Of y. A run that gets further has exploded, and its later steps are left out."""
    narrow: float = 1e-4
    """Half the width of a value that has no bin, among others that have."""

    @classmethod
    def of(cls, x: Array) -> "Scale":
        """From runs (n, steps)."""
        x = x[: max(30, _CELLS // x.shape[1])].clip(-1e100, 1e100)
        found = cls.supporting(x)
        # An ODE solver leaves rounding errors below zero in quantities that are really non-negative.
        is_positive = x.min() >= -1e-9 * np.quantile(x, 0.9)
        if found.floor is None or found.grid:
            knee, fit = _bent(x + found.grid * np.random.default_rng(0).uniform(-0.5, 0.5, x.shape), is_positive)
        else:
            knee, fit = _bent_above(x, found.floor) if is_positive else 0.0, np.inf
        found = replace(found, knee=knee)
        if x.min() > 0 and x.max() < 1 and not found.grid:
            knee, as_odds = _bent(x / (1 - x))
            found = (
                replace(found, knee=knee, share=True) if as_odds - 2 * np.log1p(-x).mean() > fit - _NATURAL else found
            )
        mean = float(np.median(np.median(bent := found(x, np.inf), axis=1)))
        sizes = np.sqrt(((bent - mean) ** 2).mean(axis=1))
        calm, usual = np.quantile(sizes[sizes > 0], [0.1, 0.75]) if sizes.any() else (1, 1)
        if sizes.max() > _EXPLODED * calm and not (found.knee or found.grid):
            return replace(found, mean=mean, sd=float(min(usual, _SQUASHED * calm)))
        return replace(found, mean=mean, sd=float(max(usual, 1.5 * np.abs(bent - mean).max() / found.farthest)))

    @classmethod
    def supporting(cls, x: Array) -> "Scale":
        """With the grid, bounds and atom of these values, and no other change."""
        values, counts = np.unique(x, return_counts=True)
        grid = 1.0 if (values == values.round()).all() else 0.0
        if 1 < len(values) < x.size / 3:
            step = float(f"{np.diff(values).min():.6g}")
            grid = step if np.allclose(values / step, (values / step).round(), 1e-9, 1e-3) else grid
        common = counts >= max(3, (0.1 if grid else 1) * _ATOM * x.size)
        floor, ceiling = (float(values[end]) if common[end] and len(values) > 1 else None for end in (0, -1))
        atom = float(values[counts.argmax()]) if counts.max() >= max(3, _ATOM * x.size) else None
        return cls(grid=grid, floor=floor, ceiling=ceiling, atom=None if grid and atom not in (floor, 0) else atom)

    def __call__(self, x: Array, limit: float | None = None) -> Array:
        v, limit = self._odds(x), limit or self.farthest
        return (((np.arcsinh(v / self.knee) if self.knee else v) - self.mean) / self.sd).clip(-limit, limit)

    def back(self, y: Array) -> Array:
        """The value whose bin holds y."""
        v = self.mean + self.sd * y.clip(-self.farthest, self.farthest)
        v = self.knee * np.sinh(v.clip(-300, 300)) if self.knee else v
        x = v.clip(0) / (1 + v.clip(0)) if self.share else v
        x = self.grid * (x / self.grid).round() if self.grid else x
        return x.clip(-np.inf if self.floor is None else self.floor, self.ceiling)

    def cells(self, x: Array) -> Cells:
        y, slope = self(x), 1 / self.sd
        if self.knee:
            slope = slope * (1 + self.share * self._odds(x)) ** 2 / np.hypot(self._odds(x), self.knee)
        # By the values before, so that what is left is still a likelihood.
        counted = 1.0 - np.maximum.accumulate(np.c_[np.zeros(len(y)), np.abs(y[:, :-1]) >= self.farthest], axis=1)
        at_atom, offset = 1.0 * (x == self.atom), np.log(slope) + 0 * y
        if not self.grid and self.floor is None and self.ceiling is None and self.atom is None:
            return Cells(y, None, at_atom, counted, offset)
        low, high = (self(x + side * self.grid / 2, np.inf) - self(x, np.inf) for side in (-1, 1))
        is_narrow = high - low < 2 * self.narrow
        low, high = np.where(is_narrow, -self.narrow, low), np.where(is_narrow, self.narrow, high)
        if self.floor is not None:
            low, is_narrow = np.where(x <= self.floor, -1e9, low), is_narrow & (x > self.floor)
        if self.ceiling is not None:
            high, is_narrow = np.where(x >= self.ceiling, 1e9, high), is_narrow & (x < self.ceiling)
        offset = (offset + np.log((self.grid or 1) / (2 * self.narrow))) * is_narrow * (1 - at_atom)
        return Cells(y, (low, high), at_atom, counted, offset)

    def _odds(self, x: Array) -> Array:
        x = x.clip(-1e100, 1e100)
        return x.clip(0) / (1 - x).clip(1e-16) if self.share else x


def _bent(x: Array, is_positive: bool = True) -> tuple[float, float]:
    """The knee under which each run's own small autoregression is likeliest, and that likelihood per value."""
    options = {0.0: log_likelihood(x, 0 * x) if x.shape[1] > 1 else 0.0}
    if is_positive and x.shape[1] > 1 and x.any():
        # The first is a logarithm for all values, as a population that crashes needs.
        sizes = np.abs(x[x != 0])
        for k, knee in enumerate([max(0.03 * float(sizes.min()), 1e-100), *knees(sizes)[1:].tolist()]):
            options[knee] = log_likelihood(np.arcsinh(x / knee), -np.log(np.hypot(x, knee))) + (
                -_PLAINER if k else _PLAINER
            )
    return max(options.items(), key=lambda pair: pair[1])


def _bent_above(x: Array, floor: float) -> float:
    """The knee under which each run's values above a floor lie straightest against their normal scores.

    By likelihood, the scale that squeezes the coinciding values hardest would always win.
    """
    scores, above = ndtri((x.argsort(axis=1).argsort(axis=1) + 0.5) / x.shape[1]), x > floor
    runs = [(one[own], score[own]) for one, score, own in zip(x, scores, above, strict=True) if len(set(one[own])) > 4]

    def crooked(knee: float) -> float:
        fits = [np.corrcoef(np.arcsinh(one / knee) if knee else one, score)[0, 1] for one, score in runs[:100]]
        return float(np.median(1 - np.square(fits))) * (1.2 if knee else 1)

    return min([0.0, *knees(x[above])[2:].tolist()], key=crooked) if runs else 0.0
