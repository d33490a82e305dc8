"""Fitting the default method: learn every head, score it on runs that it has not seen, and weigh the heads by that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads import classifier, curve, features, noise, step, summaries
from sre_core.estimators.heads.base import CrossValidation, ErrorModel, EveryRun, Fitted, Learner, Likelihood, Seen
from sre_core.estimators.held_out import HeldOut, Lines, information, is_unresolved
from sre_core.estimators.pool.pooled import Pooled, misfits
from sre_core.estimators.pool.threads import side_by_side
from sre_core.estimators.pool.views import embed
from sre_core.estimators.pool.weighing import MAX_WEIGHT, Contest, cross_weighed, pool_weights, without_freaks
from sre_core.estimators.space import Space
from sre_core.estimators.training import FOLDS, LIKELIHOOD_RUNS, Folds, Trained, Training
from sre_core.priors.gaussian import Gaussian
from sre_core.rounds.proposal import cover
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import stabilising


def _alone(learn: Likelihood) -> Learner:
    return lambda cv: learn(cv.every)


def _with_its_score(learn: Likelihood) -> Learner:
    return lambda cv: [one for source in learn(cv.every) for one in (source, summaries.learn(cv, source))]


HEADS: Mapping[str, Learner] = {
    "steps": _with_its_score(step.learn),
    "noise": _alone(noise.learn),
    "classifier": classifier.learn,
    "features": features.learn,
    "curve": _alone(curve.learn),
}
"""The slowest first, since they are fitted side by side."""
_MAY_BE_EXACT = ("noise",)
"""These are learnt before the kernel is computed. If one is exact, it is used alone."""

_LINES = 4
"""Through each held-out run. With more parameters than this, the runs take turns."""
_GRID = 0.6 * np.arange(-10, 11)
"""Even steps, in which the sum over a line stands for its integral."""
_OFFSETS = 0.02 * np.sinh(_GRID)
"""The points of a line, in sds of the runs: from 0.01 to 4 each way, each about twice as far as the last."""
_WORST_MISS = -2
"""In nats. One bad miss must not outvote all the other runs."""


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
    error: float | None
    """`Fitted.error`, if one head stands alone."""


def train(training: Training) -> Trained:
    if not training.options.judged and (alone := _unjudged(training)):
        return alone
    field = compete(training)
    if field.error is not None:
        held_out = _held_out(training, field, [contest.scores[0] for contest in field.contests])
        return Trained(replace(field.ratio, weights=(np.ones(1),)), held_out, field.error)
    weights, most = pool_weights(field.contests), MAX_WEIGHT
    if is_unresolved(np.tensordot(weights, field.contests[1].scores, 1)):
        weights = pool_weights(field.contests, most=(most := 1.0))
    held_out = _held_out(training, field, cross_weighed(field.contests, weights, field.parts, most))
    gains = np.maximum(information(held_out.logits), _WORST_MISS)
    if gains.mean() < gains.std() / np.sqrt(len(gains)):
        # No better than chance, so the weights only fit noise. The honest answer is the prior.
        return Trained(field.ratio, HeldOut(held_out.z, 0 * held_out.logits))
    by_head = np.split(weights, np.cumsum([len(part) for part in field.ratio.weights])[:-1])
    return Trained(replace(field.ratio, weights=tuple(by_head)), held_out)


def _unjudged(training: Training) -> Trained | None:
    """If the noise head is exact."""
    if not (training.hidden and training.hidden.noise):
        return None
    space = Space.of(training.z, training.prior)
    found = noise.learn(replace(every := _every_run(training, space, training.folds()), used=every.used[:1]))
    if not found or found[0].error is None:
        return None
    nothing = HeldOut(training.z[:0], np.empty((0, 0)))
    return Trained(Pooled(space.frame, (found[0].head,), (np.ones(1),)), nothing, found[0].error)


def compete(training: Training) -> Field:
    space, folds = Space.of(training.z, training.prior), training.folds()
    cv = CrossValidation(
        Seen(training.series, space), space.white(training.z), folds, _every_run(training, space, folds)
    )
    early, ratio = {name: HEADS[name](cv) for name in HEADS if name in _MAY_BE_EXACT}, Pooled(space.frame, (), ())
    exact = [name for name, found in early.items() if found and found[0].error is not None][:1]
    if not exact:
        scaling = Scaling.of(training.series)
        backend = "cuda" if training.options.backend == "cuda" else "numba"  # sigkernel has no integral lift.
        progress = training.layout.progress()
        embedding, kernel = embed(scaling(training.series), cv.z, progress, training.mapper, backend=backend)
        cv, ratio = (
            replace(cv, seen=replace(cv.seen, kernel=kernel)),
            replace(ratio, scaling=scaling, embedding=embedding),
        )
    axes, points, base = _lines(training.z, folds.held)

    def judged(name: str) -> list[tuple[str, Fitted, tuple[Array, Array]]]:
        found = enumerate(early[name] if name in early else HEADS[name](cv))
        return [(name + "'s score" * k, one, cv.judged(one.folds, space.white(points))) for k, one in found]

    names, fits, scores = zip(*(one for found in side_by_side(judged, exact or HEADS) for one in found), strict=True)
    zeros = tuple(np.zeros(len(others)) for others, _ in scores)
    ratio = replace(ratio, heads=tuple(one.head for one in fits), weights=zeros, usual=_usual(cv, fits))
    others, along = (np.concatenate(parts) for parts in zip(*scores, strict=True))
    contests = _contests(others, along, base)
    return Field(
        ratio,
        tuple(name for name, own in zip(names, zeros, strict=True) for _ in own),
        contests if exact else without_freaks(contests),
        axes,
        training.cuts(len(folds.held), FOLDS) - folds.cuts[0],
        fits[0].error if exact else None,
    )


def _usual(cv: CrossValidation, fits: Sequence[Fitted]) -> Array | None:
    """`Pooled.usual`."""
    for one in (one for one in fits if isinstance(one.head, ErrorModel)):
        unseen = cv.unseen(one.folds)
        return np.concatenate(
            [misfits(cast(ErrorModel, head).surprises(seen, cv.z[rows])) for head, seen, rows in unseen]
        )
    return None


def _held_out(training: Training, field: Field, logits: Sequence[Array]) -> HeldOut:
    folds = training.folds()
    own = np.searchsorted(folds.cuts[1:], folds.held, "right")
    return HeldOut(
        training.z[folds.held], logits[0][:, 0], Lines(_OFFSETS, field.axes, logits[1], field.contests[1].base, own)
    )


def _contests(others: Array, along: Array, base: Array) -> tuple[Contest, Contest]:
    others, n = others[:, :, None], len(base)
    return (
        _contest(others, np.diagonal(others, axis1=1, axis2=3).mT[..., None], np.zeros((n, 1, n))),
        _contest(along, along[..., [len(_OFFSETS) // 2]], base),
    )


def _contest(scores: Array, own: Array, base: Array) -> Contest:
    """Relative to each series' own z, which changes no ratio and makes single precision enough."""
    return Contest((scores - own).clip(-1e9, 1e9).astype(np.float32), base.astype(np.float32))


def _every_run(training: Training, space: Space, folds: Folds) -> EveryRun:
    # A head may take only the first so many. Alternating gives it both kinds, and those held out last.
    n, far, layout, hidden = min(len(training), LIKELIHOOD_RUNS), training.beyond, training.layout, training.hidden
    order = np.argsort(np.r_[:n, : len(far)], kind="stable")[:LIKELIHOOD_RUNS]
    both = [*training.series[:n], *(layout.fill(one[None])[0] for one in far.series)]
    series = np.array([both[i] for i in order]) if len(far) else training.series[:n]
    z, near = space.white(np.r_[training.z[:n], far.z][order]), order < n
    used = np.array([np.ones(len(order), dtype=bool), *(~(near & np.isin(order, held)) for _, held in folds)])
    hidden = hidden and replace(hidden, latent=hidden.latent[: near.sum()], first=hidden.first[: near.sum()])
    return EveryRun(series, z, near, used, stabilising(training.series, layout.mask), layout, space, hidden)


def _lines(z: Array, held: Array) -> tuple[Array, Array, Array]:
    """`Lines.axes`, the points (runs, lines, points, d), and `Lines.base`."""
    d = z.shape[1]
    axes = (held[:, None] * min(d, _LINES) + np.arange(min(d, _LINES))) % d
    points = z[held, None, None] + _OFFSETS[:, None] * Gaussian.of(z).root[axes][:, :, None]
    # A Gaussian for each mode stands in for the density that the runs were drawn from.
    density = cover(z[:LIKELIHOOD_RUNS]).log_density(points.reshape(-1, d)).reshape(points.shape[:-1])
    return axes, points, density - density[..., [len(_OFFSETS) // 2]] + np.log(np.cosh(_GRID))
