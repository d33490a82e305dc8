"""Runs whose output lies so far from all else that it can only be a marker, such as −1e30, or a solver's blow-up.

No smooth model fits them together with the others. So they count as failures, which biases nothing: the data are not
absurd, and p(data | θ) = p(data | θ, not absurd) · P(not absurd | θ) wherever the line is drawn.
"""

import re

import numpy as np

from sre_core.arrays import Array

_CODE = re.compile(r"-9+(\.9+)?|9{3,}(\.9+)?|99\.9+|-?8{3,}|-?3276[78]|65535")
_HUGE = 1e20
"""Programs mark gaps with 1e20, −1e30 or the largest float."""

_GAP = 100
"""A wide prior gives runs of every size, but leaves no such factor between one and the next."""
_GAP_OF_COUNTS = 1e6
"""An epidemic either dies out or takes off."""
_GAP_OF_SUSPECTS = 5
"""For a code, or a negative value where the data have none."""


def is_code(value: float) -> bool:
    """Whether it is one of the usual marks of a missing value."""
    return abs(value) >= _HUGE or bool(_CODE.fullmatch(f"{value:.12g}"))


def extremes(series: Array, mask: Array) -> Array:
    """The least and the greatest observed value of each channel of (…, T, C), as (…, 2, C)."""
    ends = series.min(axis=-2, where=mask, initial=np.inf), series.max(axis=-2, where=mask, initial=-np.inf)
    return np.stack(ends, axis=-2)


def bounds(runs: Array, observed: Array | None) -> Array:
    """(2, C): a run beyond these is absurd. From the `extremes` of the runs (n, 2, C) and from the data (series, T, C).

    They lie in the first wide gap among the runs' distances from the data, past the nearest quarter of the runs.
    """
    runs = runs[np.isfinite(runs).all(axis=(1, 2))]
    found = np.outer([-np.inf, np.inf], np.ones(runs.shape[2]))
    for c in range(runs.shape[2]) if len(runs) else ():
        own = runs[:, :, c]
        data = np.median(own, axis=0) if observed is None else np.nanquantile(observed[:, :, c], [0, 1])
        centre, counts = data.mean(), not (own % 1).any()
        # With its level, or a steady series would make every other run look far.
        usual = max(np.abs(data).max(), np.quantile(np.abs(own - centre).max(axis=1), 0.25, method="lower"))
        for side, sign in enumerate((-1, 1)):
            beyond = np.sort(sign * own[sign * (own[:, side] - centre) > usual, side]) * sign
            distances = np.r_[usual, np.abs(beyond - centre)]
            for i in np.flatnonzero(distances[1:] / _GAP_OF_SUSPECTS > distances[:-1]) if usual else ():
                suspect = beyond[i] < 0 <= data.min() or _is_marker(beyond[i], own)
                if suspect or distances[i + 1] / (_GAP_OF_COUNTS if counts else _GAP) > distances[i]:
                    found[side, c] = centre + sign * 2 * distances[i]
                    break
    return found


def are_absurd(runs: Array, limits: Array) -> Array:
    return ((runs[..., 0, :] < limits[0]) | (runs[..., 1, :] > limits[1])).any(axis=-1)


def _is_marker(value: float, ends: Array) -> bool:
    """An outbreak may reach 999 of 1,000 people, but then others reach 998."""
    return is_code(value) and (ends == value).sum() > 1 and not (np.abs(ends / value - 1) < 0.5)[ends != value].any()
