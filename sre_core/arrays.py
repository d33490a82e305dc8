"""Array types and the few helpers that every numerical module shares."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Mapper: TypeAlias = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]
"""Calls a function on each tuple of arguments, and yields results in order: `itertools.starmap`, or Dask."""


def squared_distances(a: Array, b: Array) -> Array:
    """‖a_i − b_j‖² for rows of a (n, d) and b (m, d), as one matrix product."""
    result = (-2 * a) @ b.T
    result += (a * a).sum(axis=1)[:, None]
    result += (b * b).sum(axis=1)
    return np.maximum(result, 0, out=result)


def spread(values: Array, axis: int | tuple[int, ...] = 0) -> Array:
    """The standard deviation, or 1 where values are constant up to rounding: always safe to divide by."""
    sd = values.std(axis=axis)
    return np.where(sd > 1e-12 * np.abs(values).max(axis=axis), sd, 1.0)


def effective_size(weights: Array) -> Any:
    """Kish's effective sample size, (Σw)² / Σw², over the last axis."""
    return weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)


def log_student(squares: Array, degrees: Array | float, size: Array | int = 1) -> Array:
    """log t(e) − log t(0) for Student's t in `size` dimensions, given eᵀΣ⁻¹e."""
    return -(degrees + size) / 2 * np.log1p(squares / degrees)


def finite(logs: Array) -> Array:
    """Log densities that can be added and subtracted: NaN and −∞ become a number that rules a point out."""
    return np.nan_to_num(logs, nan=-1e12).clip(-1e12, 1e12)


def stacked(function: Callable[[Any], Any], items: Sequence[Any]) -> Array:
    """`np.array` of the results, which are all alike, without holding each of them twice."""
    if not items:
        return np.empty(0)
    first = np.array([function(items[0])])
    found = np.empty((len(items), *first.shape[1:]), first.dtype)
    found[0] = first[0]
    for i, item in enumerate(items[1:], 1):
        found[i] = function(item)
    return found


def between_columns(values: Array, places: Array) -> Array:
    """Along the last axis, linearly at places that may lie between two."""
    share = places % 1
    return (1 - share) * values[..., np.floor(places).astype(int)] + share * values[..., np.ceil(places).astype(int)]
