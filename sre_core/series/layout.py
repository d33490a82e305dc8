"""Which cells of a series were observed, and how the others are filled."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.files.codec import stored
from sre_core.series.values.censoring import Censoring


@stored("layout")
@dataclass(frozen=True)
class Layout:
    """An observation's times (T,) and the mask (T, C) of the cells that hold a value."""

    times: Array
    mask: Array
    censoring: Censoring | None = None

    def fill(self, series: Array) -> Array:
        """Replace the unobserved cells of (n, T, C) by linear interpolation between the observed ones.

        Simulations lose the same cells as the observation, and are censored like it, so both carry the same artefacts.
        With nothing to change, the result is `series` itself.
        """
        series = self.censoring(series) if self.censoring else series
        filled = series if self.mask.all() else series.copy()
        for c in np.flatnonzero(~self.mask.all(axis=0)):
            seen = np.flatnonzero(self.mask[:, c])
            position = np.interp(self.times, self.times[seen], np.arange(len(seen)))
            share = position % 1
            before, after = seen[np.floor(position).astype(int)], seen[np.ceil(position).astype(int)]
            filled[:, :, c] = (1 - share) * series[:, before, c] + share * series[:, after, c]
        return filled

    def blanked(self, series: Array) -> Array:
        """(n, T, C) with NaN in the unobserved cells."""
        return np.where(self.mask, series, np.nan)

    def valid(self, series: Array) -> Array:
        """Which of (n, T, C) are finite wherever there is an observation."""
        return np.asarray(np.isfinite(series).all(axis=(1, 2), where=self.mask))

    def progress(self) -> Array:
        """The times, moved to [0, 1]."""
        return (self.times - self.times[0]) / (self.times[-1] - self.times[0])

    def matches(self, other: "Layout") -> bool:
        return (
            np.array_equal(self.mask, other.mask)
            and np.allclose(self.times, other.times, rtol=1e-12, atol=0)
            and (self.censoring and self.censoring.key()) == (other.censoring and other.censoring.key())
        )
