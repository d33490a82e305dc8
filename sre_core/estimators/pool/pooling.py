"""Fitting the default method: learn every head, score it on runs that it has not seen, and weigh the heads by that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads import arma, classifier, curve, emulator, noise, step, switching
from sre_core.estimators.heads.base import CrossValidation, EveryRun, Head, Learner, Seen
from sre_core.estimators.heads.noise import NoiseLikelihood
from sre_core.estimators.heads.summaries import with_summaries
from sre_core.estimators.held_out import HeldOut, Lines, information
from sre_core.estimators.pool.pooled import Pooled, coordinates
from sre_core.estimators.pool.threads import side_by_side
from sre_core.estimators.pool.views import VIEWS, View, embed
from sre_core.estimators.pool.weighing import Contest, cross_weighed, pool_weights, without_freaks
from sre_core.estimators.training import FOLDS, LIKELIHOOD_RUNS, Folds, Ratio, Training
from sre_core.priors.gaussian import Gaussian
from sre_core.regression.coefficients import Polynomial
from sre_core.rounds.proposal import cover
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import stabilising

HEADS: Mapping[str, Learner] = {
    "classifier": classifier.learn,
    "emulator": emulator.learn,
    "steps": with_summaries(step.learn),
    "arma": arma.learn,
    "switching": switching.learn,
    "curve": curve.learn,
}
_LINES = 4
"""Through each held-out run. With more parameters than this, the runs take turns."""
_GRID = 0.6 * np.arange(-10, 11)
_OFFSETS = 0.02 * np.sinh(_GRID)


@dataclass(frozen=True)
class Field:
    """The heads, before they are weighed."""

    ratio: Pooled
    """With every weight at zero."""
    names: tuple[str, ...]
    """Of each score's head."""
    contests: Sequence[Contest]
    """Against the other runs' z, and along lines."""
    axes: Array
    parts: Array
    """Cuts of the held-out runs, for weights that have not seen each part."""


def train(training: Training) -> tuple[Ratio, HeldOut]:
    likelihood = noise.learn(training)
    if likelihood and likelihood[0].is_exact:
        axes, points, base = _lines(training.z, training.folds().held)
        contests = _contests(*_declared_scores(training, likelihood[1:], points), base)
        return likelihood[0], _held_out(training, axes, contests, [contest.scores[0] for contest in contests])
    field = compete(training, likelihood=likelihood)
    weights = pool_weights(field.contests)
    held_out = _held_out(training, field.axes, field.contests, cross_weighed(field.contests, weights, field.parts))
    gains = np.maximum(information(held_out.logits), -2)  # One bad miss must not outvote all the other runs.
    if gains.mean() < gains.std() / np.sqrt(len(gains)):
        # No better than chance, so the weights only fit noise. The honest answer is the prior.
        return field.ratio, HeldOut(held_out.z, 0 * held_out.logits)
    *by_head, rest = np.split(weights, np.cumsum([len(part) for part in field.ratio.weights]))
    return replace(field.ratio, weights=tuple(by_head), declared_weight=float(rest.sum())), held_out


def compete(
    training: Training,
    heads: Mapping[str, Learner] = HEADS,
    views: Sequence[View] = VIEWS,
    likelihood: Sequence[NoiseLikelihood] = (),
) -> Field:
    """`likelihood` is what `noise.learn` gave."""
    z = coordinates(training.z, training.prior)
    scaling, frame, folds = Scaling.of(training.series), Gaussian.of(z), training.folds()
    scaled, z, n = scaling(training.series), frame.whiten(z), len(folds.held)
    backend = "cuda" if training.options.backend == "cuda" else "numba"  # sigkernel has no integral lift.
    embedding, kernel = embed(scaled, z, training.layout.progress(), training.mapper, views, backend)
    every = _every_run(training, frame, folds)
    cv = CrossValidation(Seen(training.series, scaled, kernel), z, training.layout, folds, every)
    axes, points, base = _lines(training.z, folds.held)
    white = frame.whiten(coordinates(points, training.prior))

    def judged(learn: Learner) -> list[tuple[Head, tuple[Array, Array]]]:
        return [(one.head, cv.judged(one.folds, white)) for one in learn(cv)]

    slowest_first = sorted(heads, key=lambda name: name != "steps")
    found = dict(zip(slowest_first, side_by_side(judged, map(heads.__getitem__, slowest_first)), strict=True))
    fitted = {name + "'s score" * k: one for name in heads for k, one in enumerate(found[name])}
    scores = {name: own for name, (_, own) in fitted.items()}
    zeros = tuple(np.zeros(len(part)) for part, _ in scores.values())
    ratio = Pooled(scaling, embedding, frame, tuple(head for head, _ in fitted.values()), zeros)
    if likelihood:
        ratio, scores["declared"] = (
            replace(ratio, declared=likelihood[0]),
            _declared_scores(training, likelihood[1:], points),
        )
    others, along = (np.concatenate(parts) for parts in zip(*scores.values(), strict=True))
    names = tuple(name for name, (part, _) in scores.items() for _ in part)
    contests = without_freaks(_contests(others, along, base))
    return Field(ratio, names, contests, axes, training.cuts(n, FOLDS) - folds.cuts[0])


def _declared_scores(training: Training, folds: Sequence[NoiseLikelihood], points: Array) -> tuple[Array, Array]:
    """As `CrossValidation.judged` gives them for a head."""
    prior, held, others, along = training.prior, training.folds().held, [], []
    for head, (_, rows) in zip(folds, training.folds(), strict=True):
        series, own = training.series[rows], points[rows - held[0]].reshape(-1, len(prior))
        others.append(head.bind(series, prior)(training.z[held]))
        pairs = np.arange(len(own))
        along.append(head.pairs(series, prior, own, pairs * len(rows) // len(own), pairs))
    return np.concatenate(others)[None], np.concatenate(along).reshape(1, *points.shape[:-1])


def _held_out(training: Training, axes: Array, contests: Sequence[Contest], logits: Sequence[Array]) -> HeldOut:
    folds = training.folds()
    lines = Lines(_OFFSETS, axes, logits[1], contests[1].base, np.searchsorted(folds.cuts[1:], folds.held, "right"))
    return HeldOut(training.z[folds.held], logits[0][:, 0], lines)


def _contests(others: Array, along: Array, base: Array) -> tuple[Contest, Contest]:
    others, n = others[:, :, None], len(base)
    return (
        _contest(others, np.diagonal(others, axis1=1, axis2=3).mT[..., None], np.zeros((n, 1, n))),
        _contest(along, along[..., [len(_OFFSETS) // 2]], base),
    )


def _contest(scores: Array, own: Array, base: Array) -> Contest:
    """Relative to each series' own z, which changes no ratio and makes single precision enough."""
    return Contest((scores - own).clip(-1e9, 1e9).astype(np.float32), base.astype(np.float32))


def _every_run(training: Training, frame: Gaussian, folds: Folds) -> EveryRun:
    # A head may take only the first so many. Alternating gives it both kinds, and those held out last.
    n, (far_z, far_series) = min(len(training), LIKELIHOOD_RUNS), training.beyond
    order = np.argsort(np.r_[:n, : len(far_z[:LIKELIHOOD_RUNS])], kind="stable")[:LIKELIHOOD_RUNS]
    both = [*training.series[:n], *far_series[:LIKELIHOOD_RUNS]]
    series = np.array([both[i] for i in order]) if len(far_z) else training.series[:n]
    z, near = frame.whiten(coordinates(np.r_[training.z[:n], far_z][order], training.prior)), order < n
    used = np.array([np.ones(len(order), dtype=bool), *(~(near & np.isin(order, held)) for _, held in folds)])
    polynomial = Polynomial.of(z, frame, np.array(training.prior.bounded))
    return EveryRun(series, z, near, used, polynomial, stabilising(training.series, training.layout.mask))


def _lines(z: Array, held: Array) -> tuple[Array, Array, Array]:
    """`Lines.axes`, the points (runs, lines, points, d), and `Lines.base`."""
    d = z.shape[1]
    axes = (held[:, None] * min(d, _LINES) + np.arange(min(d, _LINES))) % d
    points = z[held, None, None] + _OFFSETS[:, None] * Gaussian.of(z).root[axes][:, :, None]
    # A Gaussian for each mode stands in for the density that the runs were drawn from.
    density = cover(z[:LIKELIHOOD_RUNS]).log_density(points.reshape(-1, d)).reshape(points.shape[:-1])
    return axes, points, density - density[..., [len(_OFFSETS) // 2]] + np.log(np.cosh(_GRID))
