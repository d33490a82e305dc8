"""Putting channels on one scale."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.files.codec import stored

_LARGEST = 1e100  # Its square, summed over any study, is still finite.
_HEAVY_TAIL = 20.0


@stored("scaling")
@dataclass(frozen=True)
class Scaling:
    """Per channel, x → (asinh((x − centre) / knee) − mean) / sd; a knee of 0 leaves the asinh out."""

    centre: Array
    knee: Array
    mean: Array
    sd: Array

    @classmethod
    def of(cls, series: Array) -> "Scaling":
        """Compress skewed counts and heavy tails, which would otherwise leave most runs looking alike."""
        found = []
        for c in range(series.shape[2]):  # One at a time, to need little memory beside the series.
            channel = np.clip(series[:, :, c, None], -_LARGEST, _LARGEST)
            centre, knee = np.array(_compression(channel.ravel()))[:, None]
            bent = cls(centre, knee, np.zeros(1), np.ones(1))(channel)
            found.append((centre, knee, bent.mean(axis=(0, 1)), spread(bent, axis=(0, 1))))
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    def take(self, channels: Array) -> "Scaling":
        return Scaling(self.centre[channels], self.knee[channels], self.mean[channels], self.sd[channels])

    def __call__(self, series: Array) -> Array:
        """In one new array, and no other."""
        x, bent = np.clip(series, -_LARGEST, _LARGEST, dtype=float), self.knee > 0
        if bent.any():
            x -= self.centre * bent
            x /= np.where(bent, self.knee, 1)
            np.arcsinh(x, out=x, where=True if bent.all() else bent)
        x -= self.mean
        x /= self.sd
        return x


def _compression(values: Array) -> tuple[float, float]:
    standard = (values - values.mean()) / spread(values)
    # An ODE solver leaves rounding errors below zero in quantities that are really non-negative.
    if values.min() >= -1e-9 * np.quantile(values, 0.9) and (standard**3).mean() > 1:
        positive = values[values > 0]
        # The floor stops a decay towards zero from filling the channel with meaningless decades.
        return 0.0, max(np.quantile(positive, 0.25), 1e-6 * np.quantile(positive, 0.75), 1 / _LARGEST)
    if (standard**4).mean() > _HEAVY_TAIL:
        offsets = np.abs(values - np.median(values))
        return float(np.median(values)), max(float(np.median(offsets[offsets > 0])), 1 / _LARGEST)
    return 0.0, 0.0


def coarsen(series: Array, points: int) -> Array:
    """(n, T, C) averaged over consecutive times, down to at most `points` of them."""
    length = series.shape[1]
    if length <= points:
        return series
    edges = np.linspace(0, length, points + 1).astype(int)
    return np.add.reduceat(series, edges[:-1], axis=1) / np.diff(edges)[:, None]
