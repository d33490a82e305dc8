"""From the heads' scores of held-out runs to the pool's weights, and to what the checks are given."""

from collections.abc import Sequence

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.held_out import HeldOut, Lines, information, is_unresolved
from sre_core.estimators.pool.weighing import MAX_WEIGHT, Contest, cross_weighed, pool_weights
from sre_core.estimators.training import LIKELIHOOD_RUNS
from sre_core.priors.gaussian import Gaussian
from sre_core.rounds.proposal import cover

_LINES = 4
"""Through each held-out run. With more parameters than this, the runs take turns."""
_GRID = 0.6 * np.arange(-10, 11)
"""Even steps, in which the sum over a line stands for its integral."""
_OFFSETS = 0.02 * np.sinh(_GRID)
"""The points of a line, in sds of the runs: from 0.01 to 4 each way, each about twice as far as the last."""
_WORST_MISS = -2
"""In nats. One bad miss must not outvote all the other runs."""


def lines_through(z: Array, held: Array) -> tuple[Array, Array, Array]:
    """`Lines.axes`, the points (runs, lines, points, d), and `Lines.base`."""
    d = z.shape[1]
    axes = (held[:, None] * min(d, _LINES) + np.arange(min(d, _LINES))) % d
    points = z[held, None, None] + _OFFSETS[:, None] * Gaussian.of(z).root[axes][:, :, None]
    # A Gaussian for each mode stands in for the density that the runs were drawn from.
    density = cover(z[:LIKELIHOOD_RUNS]).log_density(points.reshape(-1, d)).reshape(points.shape[:-1])
    return axes, points, density - density[..., [len(_OFFSETS) // 2]] + np.log(np.cosh(_GRID))


def contests_of(others: Array, along: Array, base: Array) -> tuple[Contest, Contest]:
    others, n = others[:, :, None], len(base)
    return (
        _contest(others, np.diagonal(others, axis1=1, axis2=3).mT[..., None], np.zeros((n, 1, n))),
        _contest(along, along[..., [len(_OFFSETS) // 2]], base),
    )


def _contest(scores: Array, own: Array, base: Array) -> Contest:
    """Relative to each series' own z, which changes no ratio and makes single precision enough."""
    return Contest((scores - own).clip(-1e9, 1e9).astype(np.float32), base.astype(np.float32))


def weighed(contests: Sequence[Contest], parts: Array) -> tuple[Array, list[Array]]:
    """The weights; and each contest's logits, by weights that have not seen each of the `parts`.

    If the pool is no better than chance, its weights only fit noise. All are then 0: the honest answer is the prior.
    """
    weights, most = pool_weights(contests), MAX_WEIGHT
    if is_unresolved(np.tensordot(weights, contests[1].scores, 1)):
        weights = pool_weights(contests, most=(most := 1.0))
    logits = cross_weighed(contests, weights, parts, most)
    gains = np.maximum(information(logits[0][:, 0]), _WORST_MISS)
    return (0 * weights, [0 * logits[0]]) if gains.mean() < gains.std() / np.sqrt(len(gains)) else (weights, logits)


def held_out_of(z: Array, logits: Sequence[Array], axes: Array, contests: Sequence[Contest], folds: Array) -> HeldOut:
    """With lines, if there are `logits` for them."""
    return HeldOut(
        z, logits[0][:, 0], Lines(_OFFSETS, axes, logits[1], contests[1].base, folds) if logits[1:] else None
    )
