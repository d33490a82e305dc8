"""Terms of a regression on features: products of two factors, as in Friedman's (1991) adaptive splines.

Terms are arrays (count, 2 factors, 3) of each factor's feature, knot and width. A factor is a rounded hinge, or with a
width of 0 the feature itself. Feature 0 is the constant.
"""

import math

import numpy as np

from sre_core.arrays import Array
from sre_core.kernels.compiling import compiled


def plain(*features: int) -> Array:
    """A term for each of these features."""
    terms = np.zeros((len(features), 2, 3))
    terms[:, 0, 0] = features
    return terms


def is_plain(terms: Array) -> Array:
    return np.asarray((terms[:, 0, 2] == 0) & (terms[:, 1, 0] == 0))


def evaluate(terms: Array, features: Array) -> Array:
    """(n, steps, terms), from features (n, steps, features)."""
    values = _factors(terms[:, 0], features)
    if (paired := terms[:, 1, 0] > 0).any():
        values[:, :, paired] *= _factors(terms[paired, 1], features)
    return values


def _factors(factors: Array, features: Array) -> Array:
    values = features.take(factors[:, 0].astype(int), axis=2)
    if factors[:, 2].any():
        _hinge(values.reshape(-1, len(factors)), *np.ascontiguousarray(factors[:, 1:].T, values.dtype))
    return values


@compiled(nogil=True, fastmath=True)
def _hinge(values: Array, knots: Array, widths: Array) -> None:
    """In place. A hinge opens to the side of its width's sign."""
    for row in values:
        for j in range(len(row)):
            beyond = row[j] - knots[j] if widths[j] > 0 else knots[j] - row[j]
            row[j] = (
                np.float32(0.5) * (beyond + math.sqrt(beyond * beyond + widths[j] * widths[j])) if widths[j] else row[j]
            )
