"""An output as one vector: each channel's values, one channel after another."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array
from sre_core.files.codec import stored


@stored("channels")
@dataclass(frozen=True)
class Channels:
    """Each method works along the last axis."""

    counts: Array

    def split(self, values: Array) -> list[Array]:
        return np.split(values, self.counts.cumsum()[:-1], axis=-1)

    def mean(self, values: Array) -> Array:
        """From a number for each value to one for each channel."""
        return np.add.reduceat(values, self.counts.cumsum() - self.counts, axis=-1) / self.counts

    def each(self, numbers: Array) -> Array:
        """From a number for each channel to one for each value."""
        return np.repeat(numbers, self.counts, axis=-1)

    def level(self, values: Array) -> Array:
        """Each value replaced by its channel's mean."""
        return self.each(self.mean(values))
