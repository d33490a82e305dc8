"""Posterior predictive bands."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from sre_core.arrays import Array

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
FEWEST = 20
"""Runs, for their 90% band to mean anything, or to emulate the simulator from."""


class Band(NamedTuple):
    times: Array
    quantiles: Array
    """(quantiles, times)."""

    @classmethod
    def of(cls, times: Array, paths: Array) -> "Band":
        """From data (n, times). It leaves out the times at which most have no value."""
        finite = np.isfinite(paths)
        kept = finite.mean(axis=0) > 0.5
        quantile = np.quantile if finite[:, kept].all() else np.nanquantile
        found = quantile(np.where(finite, paths, np.nan)[:, kept], QUANTILES, axis=0)
        return cls(times[kept], found.reshape(len(QUANTILES), -1))


@dataclass(frozen=True)
class Predictive:
    bands: list[Band]
    """One for each channel."""
    basis: Literal["fresh", "emulator", "nearest"]
    runs: int
    """How many they rest on."""
