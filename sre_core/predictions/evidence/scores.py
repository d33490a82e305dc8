"""Estimates of log Λ_A(x) / Λ_B(x): the log odds that a series x is one of model A's runs rather than of B's.

Each likelihood head gives one, by integrating its parameters out, and the signature kernel gives another. All are
fitted afresh, on a scale that both models share and without the fold that they score. A folder's own estimator has
seen its runs, and would favour them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from scipy.special import logit, logsumexp, softmax

from sre_core.arrays import Array, effective_size, finite
from sre_core.estimators.heads import curve, step
from sre_core.estimators.heads.base import EveryRun, Likelihood, Scores, Seen
from sre_core.estimators.pool.views import embed
from sre_core.estimators.space import Space
from sre_core.estimators.training import FOLDS
from sre_core.predictions.evidence.candidate import Candidate
from sre_core.priors.prior import log_normal
from sre_core.regression.ridge import ridge, spectrum
from sre_core.rounds.proposal import cover
from sre_core.rounds.sobol import spread_over
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import stabilising

_HEADS: dict[str, Likelihood] = {"steps": step.learn, "curve": curve.learn}
"""Each chooses terms on all the runs that it gets, and would favour a fold that it had seen even in that way."""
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
    space = Space.of(model.z[model.near], model.prior)
    z, used = space.white(model.z), np.array([model.folds != k for k in range(FOLDS)])
    every = EveryRun(model.series, z, model.near, used, scaling, layout, space)
    integral, found = _Integral.of(model, space.white), {}
    for name, learn in _HEADS.items():
        heads = [fitted.head for rows in used for fitted in learn(every.only(rows))]
        if len(heads) == FOLDS:
            runs, data = np.empty(len(series)), np.empty((len(observed), FOLDS))
            for k, head in enumerate(heads):
                logs = integral(head.bind(Seen(np.concatenate([observed, series[folds == k]]), space)))
                data[:, k], runs[folds == k] = logs[: len(observed)], logs[len(observed) :]
            found[name] = runs, data
    return found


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
        logs = finite(score(self.white(self.points))[0] + self.log_weights)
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
            logs = finite(logs - log_normal(noise) + np.linalg.slogdet(root)[1][:, None])
            found[rows] = logsumexp(logs, axis=1) - np.log(len(noise))
            rows, z, logs = (part[_sizes(logs) < _ENOUGH] for part in (rows, z, logs))
        return found


def _sizes(logs: Array) -> Array:
    return effective_size(softmax(logs, axis=1))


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
