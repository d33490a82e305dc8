"""Bringing a cheap run's output to the size of a full one's, as when it counts a twentieth of the agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sre_core.series.labelled import Series

_NEAR = np.log(1.6)
"""A few noisy pairs tell a factor only so well."""


@dataclass(frozen=True)
class Rescaling:
    factors: Mapping[str, float]
    """By channel."""

    @classmethod
    def of(
        cls, pairs: Sequence[tuple[Series, Series]], full: Mapping[str, Any], cheap: Mapping[str, Any]
    ) -> "Rescaling":
        """From full and cheap runs at the same parameters, and the values that make each kind.

        A factor is taken to be exactly 1, or the ratio of two such values, if the pairs put it near that.
        """
        sizes = [np.log(full[k] / v) for k, v in cheap.items() if isinstance(v, int | float) and v > 0 and full[k] > 0]
        likely, totals = np.r_[0, sizes, np.negative(sizes)], dict[str, Any]()
        for pair in pairs:
            for name in set(pair[0].channels) & set(pair[1].channels):
                means = [np.abs(one.values[:, one.channels.index(name)]).mean() for one in pair]
                totals.setdefault(name, []).append(means if np.isfinite(means).all() else [0, 0])
        factors = {}
        for name, means in totals.items():
            # Capped, so that one run that explodes does not decide.
            ours, theirs = np.minimum(means, np.quantile(means, 0.8, axis=0)).sum(axis=0) + 1e-300
            nearest = likely[np.abs(likely - (found := np.log(ours) - np.log(theirs))).argmin()]
            factors[name] = float(f"{np.exp(nearest if abs(nearest - found) < _NEAR else found.clip(-50, 50)):.12g}")
        return cls(factors)

    def __call__(self, series: Series) -> Series:
        """Counts stay whole."""
        values = series.values * [self.factors.get(name, 1.0) for name in series.channels]
        return replace(series, values=np.where((series.values % 1).any(axis=0), values, values.round()))
