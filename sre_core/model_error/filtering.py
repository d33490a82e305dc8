"""The likelihood of a series whose model may be wrong, by a Gaussian filter over its values:

    η_t = centre_t + load_t·d_t + own_t·(√h·L_t·a + ε_t),    y_t ~ (1 − share)·family(η_t) + share·Cauchy(η_t, unit)

η is the logarithm or the logit of the datum's mean, or that mean itself. Each channel has an AR(1) drift d, and a and ε
are the emulator's standard normal errors. A share of the family's own noise may move with d, and adds to the load.

At an outlier the drift starts afresh, since an outlier may be where it jumps. Otherwise a real jump is taken for one
outlier after another, and the likelihood has cliffs of dozens of nats. The belief about (d, a) stays Gaussian, with the
first two moments of the two cases' mixture.
"""

import math
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.kernels.compiling import compiled
from sre_core.model_error.densities import LOGNORMAL, least_left, sound_value, wild_value

_TINY = 1e-300


class Cells(NamedTuple):
    """The observed values of g series, one channel after another."""

    low: Array
    high: Array
    """(g, values). They differ only for a censored value."""
    times: Array
    channel: Array
    """(values,)."""
    kinds: Array
    units: Array
    """(channels,): each one's place in `densities.KINDS`, and the scale of its outliers."""


class Curves(NamedTuple):
    """What the model expects of those values, at m parameters."""

    centre: Array
    load: Array
    own: Array
    noise: Array
    """(m, values). The last is the variance of the family's noise on this scale, where some of it may last; else 0."""
    shared: Array
    """h, as (m,)."""
    factors: Array
    """L, as (values, r)."""
    k: Array
    """(m, channels): the noise's setting."""

    def take(self, rows: Array) -> "Curves":
        return Curves(*(part if part is self.factors else part[rows] for part in self))


class Errors(NamedTuple):
    """m settings of the model's error."""

    size: Array
    """(m, channels): the drift's sd."""
    memory: Array
    """(m,): the time over which its correlation falls to 1/e."""
    share: Array
    """(m,): of the values that are outliers."""
    lasting: Array
    """(m,): the share of the noise's variance that moves with the drift, and is no longer independent."""

    def steady(self) -> "Errors":
        """With outliers alone."""
        return self._replace(size=0 * self.size, lasting=0 * self.lasting)

    def take(self, rows: Array) -> "Errors":
        return Errors(*(part[rows] for part in self))


class Trace(NamedTuple):
    """What the filter believed along one series, for m settings."""

    before: Array
    after: Array
    """(2, m, values): the drift's mean and variance, before each value is seen and after."""
    outlying: Array
    """(m, values): the chance that each is an outlier, given those before it."""
    load: Array
    """(m, values): with the noise that lasts."""
    factors: Array
    covariance: Array
    """a's mean (m, r) and covariance (m, r, r), given all."""


def log_likelihood(cells: Cells, curves: Curves, errors: Errors) -> Array:
    """(g, m)."""
    blank, logged = _blank(0, curves), _is_logged(cells) & (cells.low == cells.high)
    found = np.array([_filter(*_given(cells, member, curves, errors), *blank) for member in range(len(cells.low))])
    return found - np.log(np.where(logged, cells.low, 1)).sum(axis=1, keepdims=True)


def trace(cells: Cells, member: int, curves: Curves, errors: Errors) -> Trace:
    _filter(*_given(cells, member, curves, errors), *(found := _blank(len(curves.centre), curves)))
    return found


def _given(cells: Cells, member: int, curves: Curves, errors: Errors) -> list[Array]:
    """In the one layout that is compiled."""
    with np.errstate(divide="ignore"):
        ends = [np.where(_is_logged(cells), np.log(y[member].clip(0)), y[member]) for y in (cells.low, cells.high)]
    parts = *ends, *cells[2:], *curves, *errors
    return [np.require(part, float, ["C", "W"]) for part in parts]


def _is_logged(cells: Cells) -> Array:
    return cells.kinds[cells.channel] == LOGNORMAL


def _blank(m: int, curves: Curves) -> Trace:
    n, r = curves.factors.shape
    return Trace(*map(np.empty, ((2, m, n), (2, m, n), (m, n), (m, n), (m, r), (m, r, r))))


@compiled(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _filter(
    low: Array,
    high: Array,
    times: Array,
    channel: Array,
    kinds: Array,
    units: Array,
    centre: Array,
    load: Array,
    own: Array,
    noise: Array,
    shared: Array,
    factors: Array,
    k: Array,
    size: Array,
    memory: Array,
    share: Array,
    lasting: Array,
    before: Array,
    after: Array,
    outlying: Array,
    loads: Array,
    last_mean: Array,
    last_covariance: Array,
) -> Array:
    n, found = factors.shape[1] + 1, np.zeros(len(centre))
    x, p, h, ph, step = np.empty(n), np.empty((n, n)), np.empty(n), np.empty(n), np.empty(n)
    for i in range(len(centre)):
        x[:], p[:] = 0, 0
        for a in range(n):
            p[a, a] = shared[i]
        gap, decay = -1.0, 0.0
        for t in range(len(times)):
            c, kept = int(channel[t]), 0.0
            if t and channel[t - 1] == c:
                if times[t] - times[t - 1] != gap:
                    gap = times[t] - times[t - 1]
                    decay = math.exp(-gap / memory[i])
                kept = decay
            for a in range(1, n):
                p[0, a] = p[a, 0] = kept * p[0, a]
                h[a] = own[i, t] * factors[t, a - 1]
            x[0], p[0, 0], h[0] = kept * x[0], kept**2 * p[0, 0] + (1 - kept**2) * size[i, c] ** 2, load[i, t]
            kind, odd, left = int(kinds[c]), 0.0, 1.0
            if lasting[i] and noise[i, t] and low[t] == high[t]:
                left = max(1 - lasting[i], least_left(kind, noise[i, t]))
                h[0] = math.sqrt(h[0] ** 2 + (1 - left) * noise[i, t] / size[i, c] ** 2) if size[i, c] else 0
            mean, variance = centre[i, t], own[i, t] ** 2
            for a in range(n):
                total = 0.0
                for b in range(n):
                    total += p[a, b] * h[b]
                ph[a], mean, variance = total, mean + h[a] * x[a], variance + h[a] * total

            height, log, slope, bend = sound_value(kind, low[t], high[t], k[i, c], mean, max(variance, 0.0), left)
            if share[i]:
                wild = share[i] * wild_value(kind, low[t], high[t], k[i, c], mean, units[c]) + _TINY
                height, log = (1 - share[i]) * height * math.exp(log) + wild, 0.0
                odd = wild / height
            found[i] += log + math.log(height)
            if len(outlying):
                before[0, i, t], before[1, i, t], outlying[i, t], loads[i, t] = x[0], p[0, 0], odd, h[0]

            for a in range(n):  # From the mean if it is an outlier, to the mean if it is sound.
                step[a] = slope * ph[a]
            step[0] += x[0]
            x[0], p[0, 0] = 0, (1 - odd) * p[0, 0] + odd * size[i, c] ** 2
            for a in range(1, n):
                p[0, a] = p[a, 0] = (1 - odd) * p[0, a]
            for a in range(n):
                x[a] += (1 - odd) * step[a]
                for b in range(n):
                    p[a, b] += (1 - odd) * (odd * step[a] * step[b] - bend * ph[a] * ph[b])
            if len(outlying):
                after[0, i, t], after[1, i, t] = x[0], p[0, 0]
        for a in range(n - 1 if len(outlying) else 0):
            last_mean[i, a] = x[a + 1]
            for b in range(n - 1):
                last_covariance[i, a, b] = p[a + 1, b + 1]
    return found
