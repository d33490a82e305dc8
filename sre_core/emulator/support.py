"""The rules that all runs keep to, and that a prediction must keep too."""

from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array

_ATOM = 0.1
"""If this share of the runs reach the very same extreme, it is a bound, such as the size of the population."""


class Support(NamedTuple):
    whole: bool
    low: float
    high: float
    direction: int
    """1 if every path only rises, −1 if it only falls, and else 0."""

    @classmethod
    def of(cls, paths: Array) -> "Support":
        least, most, steps = paths.min(), paths.max(), np.diff(paths, axis=1)
        either = np.isin(paths, [least, most]).all()
        low = least if either or (paths == least).any(axis=1).mean() >= _ATOM else 0 if least >= 0 else -np.inf
        high = most if either or (paths == most).any(axis=1).mean() >= _ATOM else 0 if most <= 0 else np.inf
        return cls(not (paths % 1).any(), low, high, int((steps >= 0).all()) - int((steps <= 0).all()))

    def __call__(self, paths: Array) -> Array:
        paths = (paths.round() if self.whole else paths).clip(self.low, self.high)
        return (
            self.direction * np.maximum.accumulate(self.direction * paths, axis=1) if self.direction else paths
        ) + 0.0
