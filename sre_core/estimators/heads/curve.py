"""A likelihood for the whole series: a smooth function of z, plus a few shared errors, plus independent noise.

    x | z ~ Student-t(μ(z), h(z)·LLᵀ + diag s_c(z)²)

μ is a Gaussian process. The factors L take up what moves many points together: process noise, and μ's own error. This
is the natural model of a differential equation seen through noise, and it learns each channel's noise level s_c.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.linalg import block_diag
from scipy.ndimage import uniform_filter1d
from scipy.special import gammaln

from sre_core.arrays import Array, squared_distances
from sre_core.estimators.heads.base import CrossValidation, Fitted, Scores, Seen, fitted
from sre_core.files.codec import stored
from sre_core.regression.coefficients import Coefficients, Polynomial
from sre_core.regression.gaussian_process import Regression, length_scales, regress
from sre_core.regression.ridge import Affine
from sre_core.series.values.scaling import Scaling, coarsen

_POINTS, _VALUES = 128, 384
"""A series is averaged down to at most so many points per channel, and values in all."""
_AXES, _FACTORS = 48, 20
_RUNS = 1000
_PREDICTABLE = 0.015
"""The share of a frequency's variance that z must explain, about."""
_DEGREES = (3, 6, 12, 25, 50, 100, 400)


@stored("curve head")
@dataclass(frozen=True)
class Curve:
    scaling: Scaling
    mask: Array
    points: int
    units: Array
    """The typical noise of each value."""
    mean: Regression
    axes: Affine
    """From what `mean` gives to the values, in those units."""
    factors: Array
    polynomial: Polynomial
    log_variances: Array
    """From ψ to log s_c² of each channel, and then log h."""
    degrees: float

    def bind(self, seen: Seen) -> Scores:
        values, members = _values(seen.series, self.scaling, self.mask, self.points)
        every = values / self.units

        def score(z: Array, rows: slice = slice(None)) -> Array:
            values, mean = every[rows], self.axes(self.mean(z))
            squares = np.array([squared_distances(mean[:, own], values[:, own]) for own in members])
            along = np.array(
                [(values[:, own] @ self.factors[own]) - (mean[:, own] @ self.factors[own])[:, None] for own in members]
            )
            variances = np.exp((self.polynomial(z) @ self.log_variances).clip(-12, 12))
            distances, volumes = _mahalanobis(squares, along, self.factors, members, variances)
            return _log_student(distances, volumes[:, None], len(self.units), self.degrees).T[None]

        return score


def _values(series: Array, scaling: Scaling, mask: Array, points: int) -> tuple[Array, Array]:
    """The observed cells as one vector per series, averaged down if there are many; and which are each channel's."""
    channels = (scaling.take(np.array([c]))(series[:, seen, c, None]) for c, seen in enumerate(mask.T))
    parts = [coarsen(scaled.clip(-1e6, 1e6), points)[:, :, 0] for scaled in channels]
    return np.concatenate(parts, axis=1), np.repeat(np.eye(len(parts), dtype=bool), [p.shape[1] for p in parts], 1)


def _mahalanobis(squares: Array, along: Array, factors: Array, members: Array, variances: Array) -> tuple[Array, Array]:
    """eᵀΣ⁻¹e (m, g) and log|Σ| (m,) by Woodbury's identity, from each channel's eᵀe (C, m, g) and Lᵀe (C, m, g, r)."""
    precisions, shared = 1 / variances[:, :-1], variances[:, -1]
    inner = np.tensordot(precisions * shared[:, None], [factors[own].T @ factors[own] for own in members], 1)
    inner += np.eye(factors.shape[1])
    pulled = np.einsum("mc,cmgr->mrg", precisions, along)
    explained = shared[:, None] * (pulled * np.linalg.solve(inner, pulled)).sum(axis=1)
    distances = np.maximum(np.einsum("mc,cmg->mg", precisions, squares) - explained, 0)
    return distances, np.linalg.slogdet(inner)[1] - np.log(precisions) @ members.sum(axis=1)


def _log_student(distances: Array, volumes: Array, size: int, degrees: float) -> Array:
    constant = gammaln((degrees + size) / 2) - gammaln(degrees / 2) - size / 2 * np.log(degrees)
    return constant - volumes / 2 - (degrees + size) / 2 * np.log1p(distances / degrees)


def factorise(residuals: Array, members: Array) -> tuple[Array, Array]:
    """Factor analysis of (n, D): each value's own sd, and the factors (D, r) in those units.

    A factor counts if its variance stands out from the Marchenko–Pastur law of pure noise. A value's own variance is
    pulled towards its channel's, as far as chance explains their differences.
    """
    n, size = residuals.shape
    covariance = residuals.T @ residuals / n
    total = np.diagonal(covariance)
    own = floor = 1e-3 * (members.T @ (members @ total / members.sum(axis=1))) + 1e-10
    own, ratio = total + floor, size / n
    for _ in range(8):
        values, vectors = np.linalg.eigh(covariance / np.sqrt(np.outer(own, own)))
        count = min(_FACTORS, size // 2, n // 4, (values > 1.05 * (1 + np.sqrt(ratio)) ** 2).sum())
        values, vectors = values[size - count :], vectors[:, size - count :]
        # Such eigenvalues overshoot, by ratio·λ / (λ − 1).
        spikes = (values - ratio - 1 + np.sqrt((values - ratio - 1) ** 2 - 4 * ratio)) / 2
        factors, units = vectors * np.sqrt(spikes), np.sqrt(own)
        logs = np.log(np.maximum(total - own * (vectors**2 @ (values - 1)), 0) / (1 - count / n) + floor)
        for part in members:
            trust = max(0, 1 - 2.5 / n / (logs[part].var() + 1e-12))
            logs[part] = logs[part].mean() + trust * (logs[part] - logs[part].mean())
        own = np.exp(logs)
    return units, factors


def _log_variances(residuals: Array, factors: Array, members: Array, psi: Array) -> Array:
    """W (K, C + 1), by regressing the logs of each run's mean squares, off the factors and along them."""
    basis = np.linalg.qr(factors)[0]
    along = residuals @ basis
    counts = np.maximum(members @ (1 - (basis**2).sum(axis=1)), 0.5)
    noise = (residuals - along @ basis.T) ** 2 @ members.T / counts
    strengths = (factors**2).sum(axis=0)
    scaled = (residuals @ factors) ** 2 / strengths / (strengths + noise.mean(axis=1, keepdims=True))
    squares = np.c_[noise, scaled.mean(axis=1) if len(strengths) else np.ones(len(psi))]
    found = []
    for column in (squares + 1e-3 * np.median(squares, axis=0) + 1e-9).T:
        part, logs = Coefficients(psi, np.ones((len(psi), 1, 1)), 0), np.log(column)
        for _ in range(4):
            errors = logs - psi @ part.weights[0]
            information = np.full(len(psi), 1 / (np.mean(errors**2) + 1e-6))
            part.linearise((information * errors)[:, None], information[:, None])
            part.weights = part.solve(np.ones(len(psi)), tunings=2)
        # The mean of a log is below the log of the mean.
        excess = np.exp(logs - psi @ part.weights[0]).clip(0, 10)
        found.append(part.weights[0] + np.log(excess.mean()) * (np.arange(psi.shape[1]) == 0))
    return np.array(found).T


def _axes(centred: Array) -> Array:
    """The leading principal axes. On them signal and noise fall apart, and each gets the smoothing that suits it."""
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_AXES]


def _waves(z: Array, values: Array, lengths: Array, weights: Array, near: Array, members: Array) -> Array:
    """The cosines over time (D, k) that z helps to predict, on left-out runs of the region.

    μ is confined to them. At other frequencies it would fit noise, which the observation's own noise would then match.
    """
    cosines = block_diag(*(dct(np.eye(size), norm="ortho") for size in members.sum(axis=1)))
    amplitudes, shares = values @ cosines, weights[near] / weights[near].sum()
    left = shares @ regress(z, amplitudes, lengths, weights)[1][near] ** 2
    gains = np.log((shares @ (amplitudes[near] - shares @ amplitudes[near]) ** 2 + 1e-12) / (left + 1e-12))
    # One frequency's gain is noisy, so its neighbours have a say, though a strong one must not carry them all.
    around = np.concatenate([uniform_filter1d(gains[own].clip(max=0.1), 5) for own in members])
    return cosines[:, (around > _PREDICTABLE) | (gains >= min(3 * _PREDICTABLE, gains.max()))]


def learn(cv: CrossValidation) -> list[Fitted]:
    runs, mask = cv.every, cv.layout.mask
    points, z, near = min(_POINTS, _VALUES // mask.shape[1]), runs.z[:_RUNS], runs.near[:_RUNS]
    values, members = _values(runs.series[:_RUNS], runs.scaling, mask, points)
    psi = runs.polynomial(z)

    # A first fit, to all runs alike, shows how noisy each run and each value is.
    centred = values - values.mean(axis=0)
    axes = _axes(centred)
    lengths = length_scales(z, centred @ axes[:, : z.shape[1] + 3])
    residuals = centred - (centred @ axes - regress(z, centred @ axes, lengths)[1]) @ axes.T
    sizes = (residuals**2).mean(axis=1)
    weights = 1 / (0.2 + 0.8 * sizes / (np.median(sizes[near]) + 1e-300)).clip(max=1e9)
    units = factorise((residuals * np.sqrt(weights)[:, None])[near], members)[0]
    values = values / units
    waves = _waves(z, values, lengths, weights, near, members)

    def head(used: Array) -> Curve:
        centre = np.average(values[used], axis=0, weights=weights[used])
        centred = values[used] - centre
        axes = waves @ _axes(centred @ waves * np.sqrt(weights[used])[:, None])
        mean, missed = regress(z[used], centred @ axes, lengths, weights[used])
        residuals = centred - (centred @ axes - missed) @ axes.T
        here = near[used]
        own, factors = factorise((residuals * np.sqrt(weights[used])[:, None])[here], members)
        residuals = residuals[here] / own
        log_variances = _log_variances(residuals, factors, members, psi[used][here])
        squares = (residuals**2 @ members.T).T[:, :, None]
        along = np.array([residuals[:, part] @ factors[part] for part in members])[:, :, None]
        distances, volumes = _mahalanobis(squares, along, factors, members, np.exp(psi[used][here] @ log_variances))
        degrees = max(_DEGREES, key=lambda v: _log_student(distances[:, 0], volumes, len(own), v).sum())
        output = Affine(axes.T / own, centre / own)
        return Curve(
            runs.scaling, mask, points, units * own, mean, output, factors, runs.polynomial, log_variances, degrees
        )

    return [fitted([head(used[:_RUNS]) for used in runs.used])]
