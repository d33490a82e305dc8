"""Logistic regression on Nyström features of a product kernel, tuned by cross-validation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import qmc

from sre_core.arrays import Array, spread, squared_distances
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.training import FOLDS, HELD_OUT, Folds, Training
from sre_core.files.codec import stored
from sre_core.regression.guards import decay
from sre_core.regression.lbfgs import descend
from sre_core.regression.ridge import eigen

_SCATTERED, _REFINED = 16, 24
"""Trials spread over the search space, and then trials near the best so far."""
_LENGTHS, _PENALTIES, _EPSILONS = (-3, 3), (-5, 4), (-3, 3)  # As powers of ten.
_STEPS = 60
"""Of L-BFGS. The limit keeps trials with hardly any penalty, which converge slowly, from taking all the time."""


@stored("kernel logistic")
@dataclass(frozen=True)
class KernelLogistic:
    """f(x, θ) = Σ_a weights_a · k(x, x_owner(a)) · exp(−‖(θ − θ_a) / lengths‖² / 2)."""

    owners: Array
    theta: Array
    lengths: Array
    epsilon: float | None
    """If given, rows hold squared distances D, and k = exp(−D / ε)."""
    weights: Array

    def factors(self, rows: Array, theta: Array) -> tuple[Array, Array]:
        # An unbiased MMD² can be negative; k is capped at its value for identical series.
        by_series = rows if self.epsilon is None else decay(-np.maximum(rows / self.epsilon, 0))
        centre = self.theta.mean(axis=0)
        distances = squared_distances((theta - centre) / self.lengths, (self.theta - centre) / self.lengths)
        return by_series[:, self.owners], decay(-distances / 2)

    def logits(self, rows: Array, theta: Array) -> Array:
        by_series, by_theta = self.factors(rows, theta)
        return (by_series * self.weights) @ by_theta.T


def train(training: Training, gram: Array, distances: bool) -> tuple[KernelLogistic, HeldOut]:
    """Fit on `gram`, which holds k (or squared distances) between every series and the first few."""
    (n, d), rng = training.theta.shape, np.random.default_rng(training.seed)
    theta = _paired(training, rng)
    owners = np.repeat(np.arange(n), len(theta) // n)
    labels = np.arange(len(theta)) % (len(theta) // n) == 0
    landmarks = np.flatnonzero(owners < gram.shape[1])
    folds = Folds(training.cuts(n, FOLDS))
    # A series' pairs stay in one fold. The last column holds nothing out.
    held = np.stack([np.isin(owners, rows) for _, rows in folds] + [np.zeros(len(owners), dtype=bool)], axis=1)
    balance = np.where(labels, 0.5 / labels.mean(), 0.5 / (1 - labels.mean()))[:, None]

    def trial(powers: Array) -> tuple[float, Array, Array]:
        values = 10.0**powers
        unfitted = _model(owners[landmarks], theta[landmarks], values, np.empty(0))
        by_series, by_theta = unfitted.factors(gram, theta)
        kernel = by_series[owners] * by_theta
        eigenvalues, vectors = eigen(kernel[landmarks], floor=1e-7)  # The rounding of single precision.
        whitening = vectors / np.sqrt(eigenvalues)
        features = np.c_[kernel.astype(np.float32) @ whitening.astype(np.float32), np.ones(len(kernel), np.float32)]
        weights = _regress(features, labels, balance * ~held, float(values[d]))
        loss = (balance * held * _log_loss(features @ weights, labels)).sum() / len(labels)
        return float(loss), powers, whitening @ weights[:-1]

    low, high = np.array([_LENGTHS] * d + [_PENALTIES] + [_EPSILONS] * distances).T
    # The first trial is the usual rule of thumb, so the search never ends on anything worse.
    usual = np.r_[np.log10(spread(training.theta)), -1, [np.log10(np.abs(gram).mean() + 1e-9)] * distances]
    scattered = qmc.scale(qmc.LatinHypercube(len(low), rng=rng).random(_SCATTERED - 1), low, high)
    best = min(map(trial, [np.clip(usual, low, high), *scattered]), key=lambda result: result[0])
    for step in np.geomspace(0.15, 0.03, _REFINED):  # Ever smaller shares of the search space.
        powers = np.clip(
            best[1] + step * (high - low) * rng.standard_normal(len(low)) / np.sqrt(len(low) / 2), low, high
        )
        best = min(best, trial(powers), key=lambda result: result[0])

    models = [_model(owners[landmarks], theta[landmarks], 10.0 ** best[1], weights) for weights in best[2].T]
    scored = np.arange(max(0, n - HELD_OUT), n)
    logits = [
        model.logits(gram[np.intersect1d(rows, scored)], training.theta[scored])
        for model, (_, rows) in zip(models[:-1], folds, strict=True)
    ]
    return models[-1], HeldOut(training.z[scored], np.concatenate(logits).astype(np.float32))


def _model(owners: Array, theta: Array, values: Array, weights: Array) -> KernelLogistic:
    d = theta.shape[1]
    return KernelLogistic(owners, theta, values[:d], values[d + 1] if len(values) > d + 1 else None, weights)


def _paired(training: Training, rng: np.random.Generator) -> Array:
    """For each series in turn, its own θ and then its negatives.

    Fresh prior draws are valid negatives only if the runs are complete draws from the prior. Otherwise the
    ratio would absorb the runs' own distribution, so the negatives are other runs' θ.
    """
    (n, d), count = training.theta.shape, training.options.negatives
    if training.from_prior:
        negatives = training.prior.sample(n * count, rng).reshape(n, count, d)
    else:
        negatives = training.theta[(np.arange(n)[:, None] + rng.integers(1, n, (n, count))) % n]
    return np.concatenate([training.theta[:, None], negatives], axis=1).reshape(-1, d)


def _log_loss(logits: Array, labels: Array) -> Array:
    return np.maximum(logits, 0) - labels[:, None] * logits + np.log1p(decay(-np.abs(logits)))


def _regress(features: Array, labels: Array, shares: Array, penalty: float) -> Array:
    """argmin Σ_i shares_i·log loss_i + penalty·‖w‖² / 2, for every column of `shares` in one pass over the features.

    The last feature is the intercept, which is not penalised.
    """
    shares = (shares / len(labels)).astype(np.float32)
    ridge = np.r_[np.full(features.shape[1] - 1, penalty / len(labels)), 0].astype(np.float32)[:, None]

    def objective(weights: Array) -> tuple[float, Array]:
        logits = features @ weights
        value = (shares * _log_loss(logits, labels)).sum(dtype=float) + (ridge * weights**2).sum(dtype=float) / 2
        # As `decay`.
        return value, features.T @ (shares * (expit(np.maximum(logits, -30)) - labels[:, None])) + ridge * weights

    curvature = 0.25 * (features**2).T @ shares + ridge  # The Hessian's diagonal at zero weights.
    return descend(objective, np.zeros_like(curvature), curvature, _STEPS)
