"""Estimates of log Λ_A(x) / Λ_B(x): the log odds that a series x is one of model A's runs rather than of B's.

Each likelihood head gives one, by integrating its parameters out, and the signature kernel gives another. All are
fitted afresh, on a scale that both models share and without the fold that they score. A folder's own estimator has
seen its runs, and would favour them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap

import numpy as np
from scipy.special import logit, logsumexp, softmax

from sre_core.arrays import Array
from sre_core.estimators.heads import arma, curve, step, switching
from sre_core.estimators.heads.base import CrossValidation, EveryRun, Head, Learner, Scores, Seen
from sre_core.estimators.pool.pooled import coordinates
from sre_core.estimators.pool.views import embed
from sre_core.estimators.training import FOLDS, Folds
from sre_core.predictions.evidence import smooth
from sre_core.predictions.evidence.candidate import Candidate
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import log_normal
from sre_core.regression.coefficients import Polynomial
from sre_core.regression.ridge import ridge, spectrum
from sre_core.rounds.proposal import cover
from sre_core.rounds.sobol import spread_over
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import stabilising

_HEADS: dict[str, Learner] = {
    "steps": step.learn,
    "arma": arma.learn,
    "switching": switching.learn,
    "curve": curve.learn,
    "smooth": smooth.learn,
}
_CHOOSY = ("steps", "curve")
"""These choose terms on all the runs that they get, and would favour a fold that they had seen even in that way."""
_POINTS = 512
"""Of z, shared by all series."""
_ENOUGH = 10
"""An integral that rests on fewer effective points than this gets points of its own."""
_SUREST = 0.08
"""A regression overshoots 0 and 1, so it may bring a model's chance down to this share of its runs', and no further."""


@dataclass(frozen=True)
class Contest:
    """A column for each estimate, less the log odds of the two models' numbers of runs."""

    names: tuple[str, ...]
    is_first: Array
    held_out: Array
    """(runs, estimates)."""
    observed: Array
    """(observations, folds, estimates), by the fit without each fold."""


def contest(pair: Sequence[Candidate], observed: Array, layout: Layout) -> Contest:
    """For filled observations (k, T, C)."""
    series = np.concatenate([one.series[one.folds >= 0] for one in pair])
    folds = np.concatenate([one.folds[one.folds >= 0] for one in pair])
    is_first = np.arange(len(series)) < (pair[0].folds >= 0).sum()
    scaling, base = stabilising(series[_mixed(len(series))], layout.mask), np.log(is_first.sum() / (~is_first).sum())
    first, second = (_intensities(one, series, folds, observed, layout, scaling) for one in pair)
    names = [name for name in first if name in second]
    columns = [[a - b - base for a, b in zip(first[name], second[name], strict=True)] for name in names]
    columns.append(list(_by_kernel(series, is_first, folds, observed, layout)))
    held_out, at_data = (np.stack(parts, axis=-1) for parts in zip(*columns, strict=True))
    return Contest((*names, "kernel"), is_first, held_out, at_data)


def _mixed(count: int) -> Array:
    """An order in which the first series are from both models, for fits that read only the first so many."""
    return np.random.default_rng(0).permutation(count)


def _intensities(
    model: Candidate, series: Array, folds: Array, observed: Array, layout: Layout, scaling: Scaling
) -> dict[str, tuple[Array, Array]]:
    """By each head that suits these series: log Λ of the runs (n,), and of the observations (k, folds)."""
    frame = Gaussian.of(coordinates(model.z[model.near], model.prior))

    def white(z: Array) -> Array:
        return frame.whiten(coordinates(z, model.prior))

    z, used = white(model.z), np.array([np.ones(len(model.z), dtype=bool), *(model.folds != k for k in range(FOLDS))])
    every = EveryRun(model.series, z, model.near, used, Polynomial.of(z, frame, np.array(model.prior.bounded)), scaling)
    integral, found = _Integral.of(model, white), {}
    for name, learn in _HEADS.items():
        parts = [_only(every, rows) for rows in used[1:]] if name in _CHOOSY else [every]
        heads = [head for part in parts for fitted in learn(_validation(part, layout)) for head in fitted.folds]
        if len(heads) == FOLDS:
            runs, data = np.empty(len(series)), np.empty((len(observed), FOLDS))
            for k, head in enumerate(heads):
                logs = integral(head.bind(_seen(np.concatenate([observed, series[folds == k]])))) + _constant(head)
                data[:, k], runs[folds == k] = logs[: len(observed)], logs[len(observed) :]
            found[name] = runs, data
    return found


def _only(every: EveryRun, rows: Array) -> EveryRun:
    """These runs, as a single fold that leaves none of them out."""
    used = np.ones((2, rows.sum()), dtype=bool)
    return replace(every, series=every.series[rows], z=every.z[rows], near=every.near[rows], used=used)


def _validation(every: EveryRun, layout: Layout) -> CrossValidation:
    """Likelihood heads learn from `every` alone. The rest serves a check of the step head's, which is not used here."""
    return CrossValidation(_seen(every.series), every.z, layout, Folds(np.arange(len(every.used))), every)


def _seen(series: Array) -> Seen:
    return Seen(series, series, np.empty((len(series), 0)))


def _constant(head: Head) -> float:
    """The part of a head's log density that z does not change, and that differs between the models."""
    return -float(np.log(head.units).sum()) if isinstance(head, curve.Curve) else 0.0


@dataclass(frozen=True)
class _Integral:
    """log ∫ C(z)·p(z)·exp(score(x, z)) dz for each series, by importance sampling."""

    log_design: Callable[[Array], Array]
    white: Callable[[Array], Array]
    points: Array
    log_weights: Array

    @classmethod
    def of(cls, model: Candidate, white: Callable[[Array], Array]) -> "_Integral":
        mixture = cover(model.z[model.near])
        z = spread_over(mixture, _POINTS, np.random.default_rng(0))
        return cls(model.log_design, white, z, model.log_design(z) + log_normal(z) - mixture.log_density(z))

    def __call__(self, score: Scores) -> Array:
        logs = _finite(score(self.white(self.points))[0] + self.log_weights)
        found, d = logsumexp(logs, axis=1) - np.log(_POINTS), self.points.shape[1]
        rows = np.flatnonzero(_sizes(logs) < _ENOUGH)
        z, logs = np.broadcast_to(self.points, (len(rows), *self.points.shape)), logs[rows]
        noise = np.random.default_rng(0).standard_normal((24 + 8 * d, d))
        noise = np.r_[noise, -noise]
        for _ in range(2 + d // 2):  # Each Gaussian is fitted to the last one's weighted points.
            if not len(rows):
                break
            mean, root = _moments(z, logs)
            z = mean[:, None] + noise @ root.mT
            flat = z.reshape(-1, d)
            white = self.white(flat).reshape(z.shape)
            logs = np.array([score(own, slice(i, i + 1))[0, 0] for i, own in zip(rows, white, strict=True)])
            logs += (self.log_design(flat) + log_normal(flat)).reshape(logs.shape)
            logs = _finite(logs - log_normal(noise) + np.linalg.slogdet(root)[1][:, None])
            found[rows] = logsumexp(logs, axis=1) - np.log(len(noise))
            rows, z, logs = (part[_sizes(logs) < _ENOUGH] for part in (rows, z, logs))
        return found


def _finite(logs: Array) -> Array:
    return np.nan_to_num(logs, nan=-1e12).clip(-1e12, 1e12)


def _sizes(logs: Array) -> Array:
    return 1 / (softmax(logs, axis=1) ** 2).sum(axis=1)


def _moments(z: Array, logs: Array) -> tuple[Array, Array]:
    """Each row's mean and Cholesky factor, with its weights flattened until they rest on enough points to give them."""
    d, powers = z.shape[2], np.ones((len(z), 1))
    for _ in range(20):
        powers[_sizes(powers * logs) < 4 + 2 * d] /= 2
    weights = softmax(powers * logs, axis=1)[:, :, None]
    mean = (weights * z).sum(axis=1)
    covariance = (weights * (z - mean[:, None])).mT @ (z - mean[:, None])
    # Wider than the target, as an importance sampler must be.
    return mean, 1.15 * np.linalg.cholesky(covariance + 1e-10 * np.eye(d))


def _by_kernel(series: Array, is_first: Array, folds: Array, observed: Array, layout: Layout) -> tuple[Array, Array]:
    """The logit of a kernel ridge regression of the label."""
    order, scaling = _mixed(len(series)), Scaling.of(series)
    labels, folds = is_first[order, None].astype(float), folds[order]
    embedding, gram = embed(scaling(series[order]), labels, layout.progress(), starmap)
    rows, runs, data = embedding(scaling(observed)), np.empty(len(series)), np.empty((len(observed), FOLDS))
    for k in range(FOLDS):
        used = np.flatnonzero(folds != k)
        columns, share = used[used < gram.shape[1]], labels[used].mean()
        predict, _ = ridge(spectrum(gram[used][:, columns]), labels[used])
        limits = _SUREST * share, 1 - _SUREST * (1 - share)
        runs[order[folds == k]], data[:, k] = (
            logit(predict(part[:, columns])[:, 0].clip(*limits)) - logit(share) for part in (gram[folds == k], rows)
        )
    return runs, data
