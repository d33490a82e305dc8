"""The step model's arithmetic, compiled. Arrays end in (steps, lanes), and each lane has coefficients of its own.

Lanes are values of z when a series is scored, and small changes of each coefficient when it is learnt from. So no
derivative is written out. The loops over lanes use the processor's vectors, which a call of `math.exp` would prevent.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from sre_core.arrays import Array
from sre_core.kernels.compiling import compiled

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nnan", "ninf", "nsz"}}
_inline = njit(inline="always", **_OPTIONS)
_kernel = compiled(nogil=True, **_OPTIONS)


@_inline
def _exp(x: float) -> float:
    """To about 10⁻¹², for |x| up to 300."""
    x, rounding = min(max(x, -300.0), 300.0), 1.5 * 2.0**52  # Adding it leaves the nearest integer in the lowest bits.
    shifted = x * (1 / math.log(2.0)) + rounding
    r = x - (shifted - rounding) * math.log(2.0)
    late = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * late)))))
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@_inline
def _log(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52  # Those of √½, so that the mantissa lies around 1.
    mantissa = np.int64(bits - (power << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q * (1 / 13))))))
    return np.int32(power) * math.log(2.0) + 2 * s * series


@_kernel
def add_turn(mean: Array, source: Array, height: Array, knot: Array, sharpness: Array) -> None:
    """mean += height·x / √(1 + x²), for x = sharpness·(source − knot)."""
    for i in range(mean.shape[0]):
        for t in range(mean.shape[1]):
            for j in range(mean.shape[2]):
                x = (source[i, t, j] - knot[i, j]) * sharpness[i, j]
                mean[i, t, j] += height[i, j] * x / math.sqrt(1 + x * x)


@_kernel
def innovations(r: Array, counted: Array, echo: Array, first: Array, second: Array) -> Array:
    """e[t] = r[t] − echo·r[t−1] − first·e[t−1] − second·e[t−2]. In a gap, r is as foretold."""
    e = np.empty_like(r)
    for i in range(r.shape[0]):
        near, far = np.zeros(r.shape[2], r.dtype), np.zeros(r.shape[2], r.dtype)
        for t in range(r.shape[1]):
            weight = counted[i, t]
            for j in range(r.shape[2]):
                e[i, t, j] = weight * (r[i, t, j] - near[j])
            for j in range(r.shape[2]):
                near[j] = echo[i, j] * (near[j] + e[i, t, j]) + first[i, j] * e[i, t, j] + far[j]
                near[j] = min(max(near[j], -1e3), 1e3)
            for j in range(r.shape[2]):
                far[j] = second[i, j] * e[i, t, j]
    return e


@_kernel
def add_unrest(size: Array, e: Array, counted: Array, power: Array, calm: Array, rate: Array) -> None:
    """size += power·log(1 + q / calm), where q is the mean of the past e², forgotten at this rate."""
    for i in range(e.shape[0]):
        ratio, inverse = np.full(e.shape[2], 2.0), 1 / calm[i]
        for t in range(e.shape[1]):
            weight = counted[i, t]
            for j in range(e.shape[2]):
                size[i, t, j] += power[i, j] * _log(ratio[j])
            for j in range(e.shape[2]):
                ratio[j] += weight * rate[i, j] * (1 + e[i, t, j] * e[i, t, j] * inverse[j] - ratio[j])


@_kernel
def add_sway(sizes: Array, e: Array, counted: Array, units: Array, sway: Array, pace: Array) -> None:
    """sizes += sway·the mean of log(0.3 + (units·e)²) over all earlier cells, forgotten at this pace. By channel."""
    for i in range(e.shape[1]):
        unrest = np.zeros(e.shape[3])
        for t in range(e.shape[2]):
            for c in range(e.shape[0]):
                weight, own = counted[c, i, t] / e.shape[0], e[c, i, t] * units[c, i]
                for j in range(e.shape[3]):
                    sizes[c, i, t, j] += sway[c, i, j] * unrest[j]
                for j in range(e.shape[3]):
                    unrest[j] += weight * pace[i, j] * (_log(0.3 + own[j] * own[j]) - unrest[j])


@_kernel
def follow_level(e: Array, sizes: Array, counted: Array, loadings: Array, inertia: Array, doubt: Array) -> None:
    """Take loading·h out of each channel's e, and add its doubt to σ. h is AR(1) with a variance of 1, and starts at 0
    with the variance `doubt`. A wild e moves the filter less than in proportion.
    """
    lanes = e.shape[3]
    for i in range(e.shape[1]):
        mean, variance, total = np.zeros(lanes), doubt[i].copy(), np.empty(lanes)
        for t in range(e.shape[2]):
            for j in range(lanes):
                mean[j] *= inertia[i, j]
                variance[j] = 1 + inertia[i, j] * inertia[i, j] * (variance[j] - 1)
            for c in range(e.shape[0]):
                weight, own, size, loading = counted[c, i, t], e[c, i, t], sizes[c, i, t], loadings[c, i]
                for j in range(lanes):
                    total[j] = _exp(2 * min(max(size[j], -11.0), 9.0)) + loading[j] * loading[j] * variance[j]
                for j in range(lanes):
                    size[j] = _log(total[j]) / 2
                for j in range(lanes):
                    own[j] -= loading[j] * mean[j]
                for j in range(lanes):
                    total[j] = weight * loading[j] * variance[j] / (total[j] + 0.01 * own[j] * own[j])
                for j in range(lanes):
                    mean[j] += total[j] * own[j]
                for j in range(lanes):
                    variance[j] *= 1 - total[j] * loading[j]


@_kernel
def add_level(size: Array, y: Array, e: Array, slope: Array, bend: Array, step: Array) -> None:
    """size += a smooth function of the predicted value, y − e."""
    for i in range(e.shape[0]):
        for t in range(e.shape[1]):
            for j in range(e.shape[2]):
                level = y[i, t] - e[i, t, j]
                root = math.sqrt(1 + level * level)
                size[i, t, j] += slope[i, j] * level + bend[i, j] * (root - 1) + step[i, j] * level / root


@_kernel
def precisions(size: Array, spread: Array) -> Array:
    found = np.empty_like(size)
    for i in range(size.shape[0]):
        for t in range(size.shape[1]):
            for j in range(size.shape[2]):
                found[i, t, j] = _exp(-min(max(size[i, t, j] + spread[i, j], -11.0), 9.0))
    return found


@_kernel
def add_densities(
    total: Array, share: Array, e: Array, precision: Array, shift: Array, kappa: Array, skew: Array
) -> None:
    """Add this share of the density of e, where ε = precision·(e − shift), and n is standard normal:

        x = ε·√(1 + skew²) − skew·√(1 + ε²),    n = ±√((1/κ − ½)·log(1 + κx²)).

    Without skew that is all but Student's t with 1/κ degrees (Wallace, 1959), and its distribution function is closed.
    """
    found = np.empty(e.shape[2])
    for i in range(e.shape[0]):
        cosh, half = np.sqrt(1 + skew[i] ** 2), 0.5 / kappa[i] - 0.25
        for t in range(e.shape[1]):
            for j in range(e.shape[2]):
                white = (e[i, t, j] - shift[i, j]) * precision[i, t, j]
                root = math.sqrt(1 + white * white)
                x = white * cosh[j] - root * skew[i, j]
                u = kappa[i, j] * x * x + 1e-6
                log = _log(1 + u)
                slope = (cosh[j] * root - white * skew[i, j]) * math.sqrt((1 - kappa[i, j] / 2) * u / log)
                found[j] = _exp(-half[j] * log) * slope * precision[i, t, j] / (root * (1 + u) * math.sqrt(2 * math.pi))
            for j in range(e.shape[2]):
                total[i, t, j] += share[i, j] * found[j]


@_kernel
def odds_above(e: Array, edge: Array, precision: Array, shift: Array, kappa: Array, skew: Array) -> Array:
    """The odds that the law of `add_densities` exceeds e + edge. Φ(n)'s logit is taken as n·√(8/π + 0.243·n²)."""
    found = np.empty_like(e)
    for i in range(e.shape[0]):
        cosh, degrees = np.sqrt(1 + skew[i] ** 2), 1 / kappa[i] - 0.5
        for t in range(e.shape[1]):
            for j in range(e.shape[2]):
                white = (e[i, t, j] + edge[i, t] - shift[i, j]) * precision[i, t, j]
                x = white * cosh[j] - math.sqrt(1 + white * white) * skew[i, j]
                u = kappa[i, j] * x * x + 1e-6
                ratio = degrees[j] * kappa[i, j] * _log(1 + u) / u
                found[i, t, j] = _exp(-x * math.sqrt(ratio * (8 / math.pi + 0.243 * ratio * x * x)))
    return found


@_kernel
def add_between(total: Array, share: Array, low: Array, high: Array) -> None:
    """Add this share of the chance between two edges, given the odds above each."""
    for i in range(low.shape[0]):
        for t in range(low.shape[1]):
            for j in range(low.shape[2]):
                chance = max(low[i, t, j] - high[i, t, j], 0.0) / ((1 + low[i, t, j]) * (1 + high[i, t, j]))
                total[i, t, j] += share[i, j] * chance


@_kernel
def differences(slopes: Array, logs: Array, nudge: float) -> None:
    """Of each lane from the last, per nudge."""
    for i in range(slopes.shape[0]):
        for t in range(slopes.shape[1]):
            last = logs[i, t, logs.shape[2] - 1]
            for j in range(slopes.shape[2]):
                slopes[i, t, j] = min(max((logs[i, t, j] - last) * (1 / nudge), -1e8), 1e8)


@_kernel
def chained(each: Array, shares: Array, leaving: Array) -> Array:
    """Each step's density given those before, from that in each of K states, `each` (K, series, steps, lanes).

    With the chance `leaving`, the state is drawn afresh from `shares` (K, series, lanes).
    """
    count, series, steps, lanes = each.shape
    found = np.full((series, steps, lanes), 1e-200 * count)
    for i in range(series):
        belief, inverse = shares[:, i].copy(), np.empty(lanes)
        fresh = belief * leaving[i]
        for t in range(steps):
            for k in range(count):
                for j in range(lanes):
                    belief[k, j] *= each[k, i, t, j]
                for j in range(lanes):
                    found[i, t, j] += belief[k, j]
            for j in range(lanes):
                inverse[j] = (1 - leaving[i, j]) / found[i, t, j]
            for k in range(count):
                for j in range(lanes):
                    belief[k, j] = (belief[k, j] + 1e-200) * inverse[j] + fresh[k, j]
    return found
