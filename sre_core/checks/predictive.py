"""Posterior predictive bands."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from sre_core.arrays import Array

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
POINTS = 400
"""The most times that a band has."""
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
        stretches = [np.flatnonzero(kept)[rows] for rows in _stretches(times[kept])]
        found = [np.quantile(paths[:, rows][finite[:, rows]], QUANTILES) for rows in stretches]
        return cls(np.array([times[rows].mean() for rows in stretches]), np.reshape(found, (-1, len(QUANTILES))).T)


def _stretches(times: Array) -> list[Array]:
    """The rows of each time by itself; or if there are more than a chart has pixels, of stretches of equal length."""
    if len(times) <= POINTS:
        return list(np.arange(len(times))[:, None])
    step = np.median(np.diff(times))
    labels = (times - times[0] + step / 2) // (step * np.ceil(np.ptp(times) / step / POINTS))
    return np.split(np.arange(len(times)), 1 + np.flatnonzero(np.diff(labels)))


@dataclass(frozen=True)
class Predictive:
    bands: list[Band]
    """One for each channel."""
    basis: Literal["fresh", "emulator", "nearest"]
    runs: int
    """How many they rest on."""
