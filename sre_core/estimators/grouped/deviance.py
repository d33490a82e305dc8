"""Whether a group's term is too sure of itself along a ridge, where neither contest looks.

If the term ℓ is right, the deviance 2·(max ℓ − ℓ(z)) of a held-out run at its own z is about χ² with d degrees of
freedom, however the ridge bends. One group that is sharp and wrong would otherwise outvote all the others.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

from sre_core.arrays import Array, effective_size

_CLIMBS, _FIRST, _STRIDE = 5, 0.02, 3.0
"""Steps of Newton's method; the first reach of its differences, in sds of the runs; and its longest step, in sds."""
_LEVEL = 0.01


def deviances(logs: Callable[[Array], Array], z: Array, axes: Array) -> Array:
    """For n log densities, from (n, m, d) to (n, m), each at its own z (n, d). `axes` (k, d) are sds to move along."""
    k, (i, j) = len(axes), np.triu_indices(len(axes))
    offsets = np.r_[np.zeros((1, k)), np.random.default_rng(0).standard_normal((3 * len(i) // 2 + 2 * k + 2, k))]
    solve = np.linalg.pinv(np.c_[np.ones(len(offsets)), offsets, offsets[:, i] * offsets[:, j]])
    centres, roots, seen = z, np.tile(_FIRST * axes, (len(z), 1, 1)), []
    for _ in range(_CLIMBS):
        seen.append(logs(centres[:, None] + offsets @ roots).clip(-1e12))
        fitted, bends = seen[-1] @ solve.T, np.zeros((len(z), k, k))
        bends[:, i, j] = -fitted[:, 1 + k :]
        values, vectors = np.linalg.eigh(bends + bends.mT)
        white = (vectors / np.sqrt(np.abs(values).clip(1e-3))[:, None]).mT
        step = (white @ fitted[:, 1 : 1 + k, None])[..., 0]
        step *= np.minimum(1, _STRIDE / (np.linalg.norm(step, axis=1, keepdims=True) + 1e-300))
        centres, roots = centres + (step[:, None] @ white @ roots)[:, 0], 0.3 * white @ roots
    return 2 * (np.max(seen, axis=(0, 2)) - seen[0][:, 0])


def excess(found: Array, weights: Array, k: int) -> Array:
    """For each row of weights on the runs, the factor by which the term is too sure: 1, unless that is beyond chance.

    The fault may lie in one of the k directions or in all, so it is taken to lie in √k. One freak decides nothing.
    """
    weights, order = weights / (weights.sum(axis=1, keepdims=True) + 1e-300), np.argsort(found)
    counts = effective_size(weights + 1e-100)
    # Each row's values are capped where about one run's weight is left above.
    caps = found[order][(weights[:, order].cumsum(axis=1) >= (1 - 1.01 / counts)[:, None]).argmax(axis=1)]
    means = (weights * np.minimum(found, caps[:, None])).sum(axis=1)
    return np.where(stats.chi2.sf(counts * means, counts * k) < _LEVEL, 1 + (means - k) / np.sqrt(k), 1)
