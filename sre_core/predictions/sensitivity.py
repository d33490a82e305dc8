"""Which parameters drive a quantity Y, as shares of its variance. The simulator's own randomness is one more factor.

    first_i = Var E[Y | θ_i] / Var Y,    total_i = E Var[Y | all factors but θ_i] / Var Y

Over the prior they come from an emulator Y = μ(z) + σ(z)·e, by Saltelli's and Jansen's estimators. Over the posterior
the parameters depend on each other, so they come from regressions on its draws.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import ndtri

from sre_core.arrays import Array, spread
from sre_core.estimators.space import smooth_inputs
from sre_core.priors.prior import Prior
from sre_core.regression.gaussian_process import MANY, length_scales, regressor
from sre_core.regression.ridge import principal
from sre_core.rounds.sobol import uniforms

_CALLS, _FEWEST_POINTS = 8000, 256
"""Of the emulator in all, for one estimate; and for each parameter."""
_HALVES, _AXES, _SHORTER = 4, 6, 4
_DEGREE = 4


class Indices(NamedTuple):
    """Each (parameters + 1, quantities). The last row is the randomness."""

    first: Array
    total: Array
    error: Array
    """Our own, in whichever of the two has more."""


@dataclass(frozen=True)
class Sample:
    """Runs in random order."""

    prior: Prior
    z: Array
    weights: Array
    """Of each in a mean over the prior: less where rounds have crowded them."""
    is_random: bool
    held: Array
    """The values of z's last columns, if those are inputs and do not vary."""

    def take(self, rows: Array) -> "Sample":
        return Sample(self.prior, self.z[rows], self.weights[rows], self.is_random, self.held)


def over_prior(sample: Sample, values: Array, with_error: bool = True) -> Indices:
    """For values (runs, k) that are smooth in z alike. The error is how far the indices move on half of the runs."""
    usual = smooth_inputs(_points(sample, 0)[0], sample.prior)
    scales = np.where(np.ptp(usual, axis=0) > 0, spread(usual), 1)

    def inputs(z: Array) -> Array:
        return smooth_inputs(z, sample.prior) / scales

    y = (values - values.mean(axis=0)) / spread(values)
    x, leading = inputs(sample.z), principal(y, None, _AXES)[0]
    # From long lengths alone, the search may take a wavy function for noise.
    options = (length_scales(shorter * x, leading) / shorter for shorter in (1, _SHORTER)[: 1 + with_error])
    lengths = min(options, key=lambda one: (regressor(x, one)(leading)[1] ** 2).sum())
    (whole, missed), rng = _indices(sample, y, inputs, lengths, 0), np.random.default_rng(0)
    halves = [rows for _ in range(_HALVES // 2 * with_error) for rows in np.array_split(rng.permutation(len(y)), 2)]
    moves = [_indices(sample.take(rows), y[rows], inputs, lengths, 1 + k)[0] - whole for k, rows in enumerate(halves)]
    squares = np.mean(np.square(moves), axis=0).max(axis=0) if moves else 0 * whole[0]
    return Indices(whole[0], whole[1], np.sqrt(squares + (missed / 2) ** 2))


def _points(sample: Sample, seed: int) -> list[Array]:
    """Two independent sets of z."""
    d = sample.z.shape[1] - len(sample.held)
    count = max(_FEWEST_POINTS, 2 ** round(np.log2(_CALLS / (d + 2))))
    z = ndtri(uniforms(0, count, 2 * d, np.random.default_rng(seed)))
    return [np.c_[one, np.tile(sample.held, (count, 1))] for one in np.split(z, 2, axis=1)]


def _indices(
    sample: Sample, y: Array, inputs: Callable[[Array], Array], lengths: Array, seed: int
) -> tuple[Array, Array]:
    """First and total, stacked; and if nothing is random, the share of the variance that μ misses."""
    mean, left = regressor(x := inputs(sample.z), lengths)(y)
    missed, shape = np.average(left**2, axis=0, weights=sample.weights), regressor(x)(np.abs(left))[0]
    noise, (a, b) = missed * sample.is_random, _points(sample, seed)
    factor = np.sqrt(noise / ((shape(inputs(a)).clip(0) ** 2).mean(axis=0) + 1e-300))

    def moments(z: Array) -> Array:
        return np.array(
            [mean(at := inputs(z)), factor * shape(at).clip(0) if sample.is_random else 0 * z[:, :1] * noise]
        )

    at_a, at_b, rows = moments(a), moments(b), []
    centre, variance = (both := np.r_[at_a[0], at_b[0]]).mean(axis=0), both.var(axis=0) + noise + 1e-300
    for column in np.eye(a.shape[1], dtype=bool)[: a.shape[1] - len(sample.held)]:
        change = moments(np.where(column, b, a)) - at_a
        rows.append([((at_b[0] - centre) * change[0]).mean(axis=0), (change**2).sum(axis=0).mean(axis=0) / 2])
    rows.append([at_a[1].mean(axis=0) ** 2, noise])
    first, total = (np.swapaxes(rows, 0, 1) / variance).clip(0, 1)
    return np.array([np.minimum(first, total), total]), (missed - noise) / (variance + missed - noise)


def over_posterior(theta: Array, y: Array) -> Indices:
    """From draws (m, d) and one quantity at each. The error is that from so few draws."""
    whole, *halves = (
        _explained(theta[rows], y[rows]) for rows in (np.arange(len(y)), *np.array_split(np.arange(len(y)), 2))
    )
    error = np.hypot(
        np.abs(halves[0] - halves[1]).max(axis=0) / 2, np.sqrt(whole.max(axis=0) * (1 - whole.min(axis=0)) / len(y))
    )
    return Indices(whole[0][:, None], whole[1][:, None], error[:, None])


def _explained(theta: Array, y: Array) -> Array:
    """By polynomials of each parameter's normal scores, the parameter itself, and products if there are few."""
    n, d = theta.shape
    scores, own = ndtri(stats.rankdata(theta, axis=0) / (n + 1)), (theta - theta.mean(axis=0)) / spread(theta)
    degree = int(np.clip(n // (8 * d) - 1, 1, _DEGREE))
    terms = [({i}, own[:, i]) for i in range(d)]
    terms += [({i}, scores[:, i] ** k) for i in range(d) for k in range(1, degree + 1)]
    terms += [({i, j}, own[:, i] * own[:, j]) for i, j in combinations(range(d), 2) if d <= MANY and n > 8 * d * d]
    covariance = np.cov([*(values for _, values in terms), (y - y.mean()) / spread(y)])

    def left(used: list[int]) -> float:
        """The share of the variance that these terms leave, allowing for their number."""
        block, pull = covariance[np.ix_(used, used)] + 1e-9 * np.eye(len(used)), covariance[used, -1]
        return float(
            (1 - pull @ np.linalg.solve(block, pull) / covariance[-1, -1]) * (n - 1) / max(n - 1 - len(used), 1)
        )

    rest = left(list(range(len(terms))))
    first = [1 - left([k for k, (owners, _) in enumerate(terms) if owners == {i}]) for i in range(d)]
    total = [left([k for k, (owners, _) in enumerate(terms) if i not in owners]) - rest for i in range(d)]
    return np.array([[*first, rest], [*total, rest]]).clip(0, 1)
