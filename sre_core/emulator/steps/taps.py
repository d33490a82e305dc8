"""Which lags and moving totals a channel's steps depend on, by a sparse first pass."""

import numpy as np

from sre_core.arrays import Array

_ALWAYS = 2
"""Of a channel's own lags; and one of each partner's."""
_MOST, _LONGEST, _CELLS = 6, 400, 60_000
_SURE = 4.5
"""In sds of a sum over the runs. The best of a few hundred lags reaches 3 by chance."""


def tapped(past: Array, taps: Array) -> list[Array]:
    """Each tap's values (n, steps), from each channel's value before each step, (n, steps, channels)."""
    reach, steps = int(taps[:, 2].max()), past.shape[1]
    sums = np.concatenate([np.repeat(past[:, :1], reach, axis=1), past], axis=1).cumsum(axis=1)
    return [
        (sums[:, reach + 1 - near :][:, :steps, c] - sums[:, reach - far :][:, :steps, c]) / (far + 1 - near)
        for c, near, far in taps.tolist()
    ]


def choose_taps(y: Array, past: Array) -> Array:
    """Forward selection for steps y (n, steps), out to a third of them.

    Each run has coefficients of its own, so a lag counts even if its sign differs between runs. What all the runs
    share at a time is taken out first, or a season would pass for a lag.
    """
    y, past = (part[: max(30, _CELLS // y.shape[1])] for part in (y, past))
    (n, steps, channels), reach = past.shape, min(y.shape[1] // 3, _LONGEST)
    taps = [(0, lag, lag) for lag in range(1, _ALWAYS + 1)] + [(c, 1, 1) for c in range(1, channels)]
    options = [(c, lag, lag) for c in range(channels) for lag in range(1, reach + 1)]
    options += [(0, 1, lag) for lag in range(3, reach + 1)]
    y, past = _apart(y), np.stack([_apart(past[:, :, c]) for c in range(channels)], axis=2)
    for _ in range(min(_MOST, steps // 6 - 1) if reach > _ALWAYS else 0):
        basis = np.linalg.qr(np.stack([np.ones_like(y), *tapped(past, np.array(taps))], axis=2)).Q
        left = y - (basis @ (basis.mT @ y[:, :, None]))[:, :, 0]
        # Cut off, so that a few wild steps do not choose.
        left = left.clip(*(3 * side * np.abs(left).mean(axis=1, keepdims=True) for side in (-1, 1)))
        left -= (basis @ (basis.mT @ left[:, :, None]))[:, :, 0]
        products, squares = _against(np.concatenate([left[:, :, None], basis], axis=2), past, reach)
        unexplained = squares - (products[:, :, 1:] ** 2).sum(axis=2)
        scores = products[:, :, 0] / np.sqrt(
            unexplained.clip(1e-6 * squares + 1e-20) * left.var(axis=1)[:, None] + 1e-40
        )
        # A short run's own fit leaves every lag a little correlated with its errors.
        together = (np.abs(scores.mean(axis=0)) - len(taps) / np.sqrt(steps) / 4) * np.sqrt(n)
        strength = np.maximum(together, ((scores**2).mean(axis=0) - 1) * np.sqrt(n / 2))
        strength[[options.index(tap) for tap in taps]] = 0
        if strength.max() < _SURE:
            break
        taps.append(options[strength.argmax()])
    return np.array(taps)


def _apart(x: Array) -> Array:
    """Each run, less its own multiple of the course that the runs share."""
    centred = x - x.mean(axis=1, keepdims=True)
    course = (centred / (centred.std(axis=1, keepdims=True) + 1e-12)).mean(axis=0)
    return centred - np.outer(centred @ course, course) / (course @ course + 1e-12)


def _against(columns: Array, past: Array, reach: int) -> tuple[Array, Array]:
    """Every option's products with the columns (n, steps, k), as (n, options, k); and its squares, (n, options)."""
    from scipy.fft import irfft, next_fast_len, rfft

    steps, lags = past.shape[1], np.arange(1, reach + 1)
    padded = np.concatenate([np.repeat(past[:, :1], reach, axis=1), past], axis=1)
    size = next_fast_len(steps + reach, real=True)
    waves, products, squares = rfft(columns, size, axis=1).conj(), [], []
    for own in np.moveaxis(padded, 2, 0):
        products.append(irfft(rfft(own, size)[:, :, None] * waves, size, axis=1)[:, reach + 1 - lags])
        sums = (own**2).cumsum(axis=1)
        squares.append(sums[:, reach - lags + steps] - sums[:, reach - lags])
    sums = padded[:, :, 0].cumsum(axis=1)
    totals = (sums[:, reach:] - sums[:, reach - lag :][:, :steps] for lag in lags[2:])
    squares.append(np.array([np.einsum("nt,nt->n", total, total) for total in totals]).T)
    return np.concatenate([*products, products[0].cumsum(axis=1)[:, 2:]], axis=1), np.hstack(squares)
