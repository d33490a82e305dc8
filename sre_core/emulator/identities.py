"""Exact linear relations between channels, such as a population's fixed size, which every draw must keep."""

import numpy as np

from sre_core.arrays import Array, spread

_ROWS = 4000
_EXACT = 1e-7
"""Of a channel's spread."""


def relation(known: Array, wanted: Array) -> Array | None:
    """w with wanted = known·w in every row, if there is one. Weights that are all but whole are made whole."""
    if len(known) <= 2 * known.shape[1]:
        return None
    some, units = slice(None, None, len(known) // _ROWS | 1), np.abs(known).max(axis=0) + 1e-300
    # Of columns that follow from the ones before them, only the first are used, so that the weights stay simple.
    used = np.flatnonzero(np.abs(np.diagonal(np.linalg.qr(known[some] / units, mode="r"))) > 1e-8)
    weights = np.zeros(known.shape[1])
    weights[used] = np.linalg.lstsq(known[some][:, used] / units[used], wanted[some])[0] / units[used]
    for option in (weights.round(), weights):
        if np.abs(known @ option - wanted).max() <= _EXACT * spread(wanted):
            return option + 0.0
    return None


def conserved(draws: Array, runs: Array) -> Array:
    """Draws (m, times, channels) that keep every relation that the runs (n, times, channels) keep at all those times.

    The largest channel gives way. Where that would take it below a bound of 0, another draw's values stand in.
    """
    draws, shared = draws.copy(), np.isfinite(draws).all(axis=(0, 2))
    flat, relations = np.c_[np.ones(len(runs) * shared.sum()), runs[:, shared].reshape(-1, runs.shape[2])], {}
    for t in np.flatnonzero(shared) if runs.shape[2] > 1 else ():
        order, x = (
            (0, *(1 + np.argsort(np.abs(draws[:, t]).mean(axis=0))).tolist()),
            np.c_[np.ones(len(draws)), draws[:, t]],
        )
        if order not in relations:
            relations[order] = [relation(flat[:, order[:k]], flat[:, order[k]]) for k in range(1, len(order))]
            if all(weights is None for weights in relations[order]):
                break
        for k, weights in enumerate(relations[order], 1):
            x[:, order[k]] = x[:, order[k]] if weights is None else x[:, order[:k]] @ weights
        if (sound := ((x >= 0) | (flat.min(axis=0) < 0)).all(axis=1)).any():
            x[~sound] = np.resize(x[sound], x[~sound].shape)
        draws[:, t] = x[:, 1:]
    return draws
