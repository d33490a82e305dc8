"""Fitting the default method: learn every head, score it on runs that it has not seen, and weigh the heads by that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads import classifier, curve, features, noise, step, summaries
from sre_core.estimators.heads.base import CrossValidation, ErrorModel, EveryRun, Fitted, Learner, Likelihood, Seen
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.pool.contests import contests_of, held_out_of, lines_through, weighed
from sre_core.estimators.pool.pooled import Pooled, misfits
from sre_core.estimators.pool.threads import side_by_side
from sre_core.estimators.pool.views import embed
from sre_core.estimators.pool.weighing import Contest, gain, without_freaks
from sre_core.estimators.space import Space
from sre_core.estimators.training import FOLDS, LIKELIHOOD_RUNS, Folds, Trained, Training
from sre_core.series.values.scaling import Scaling
from sre_core.series.values.stabilising import stabilising


def _alone(learn: Likelihood) -> Learner:
    return lambda cv: learn(cv.every)


def _with_its_score(learn: Likelihood) -> Learner:
    return lambda cv: [one for source in learn(cv.every) for one in (source, summaries.learn(cv, source))]


def _of_cheap_runs(cv: CrossValidation) -> list[Fitted]:
    """Likelihoods of the cheap simulator, and the full runs' own likelihood for each one's score.

    They find the posterior's whereabouts sooner, but might bend the posterior itself.
    """
    if not ((cheap := cv.every.cheap) and cv.is_for_aiming):
        return []
    count = len(cv.every.used) - 1
    own = [Fitted(one.head, [one.head] * count, is_guided=True) for one in (*step.learn(cheap), *curve.learn(cheap))]
    return [*(summaries.learn(cv, one) for one in own), *own]


HEADS: Mapping[str, Learner] = {
    "steps": _with_its_score(step.learn),
    "cheap": _of_cheap_runs,
    "noise": _alone(noise.learn),
    "classifier": classifier.learn,
    "features": features.learn,
    "curve": _alone(curve.learn),
}
"""The slowest first, since they are fitted side by side."""
_MAY_BE_EXACT = ("noise",)
"""These are learnt before the kernel is computed. If one is exact, it is used alone."""
_SLIGHT = 0.2
"""In nats. Cheap runs that gain less, or that have less left to gain, are not worth their cost."""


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
    guided: Array
    """Which scores cheap runs had a part in."""


def train(training: Training) -> Trained:
    if not training.options.judged and (alone := _unjudged(training)):
        return alone
    field = compete(training)
    if field.error is not None:
        held_out = _held_out(training, field, [contest.scores[0] for contest in field.contests])
        return Trained(_exact(field.ratio, field.error, any(field.guided)), held_out, field.error)
    weights, logits = weighed(field.contests, field.parts)
    is_helped = any(field.guided) and gain(field.contests, weights, field.guided) > _SLIGHT
    if any(field.guided) and not is_helped:  # Their weights would only fit noise.
        kept = ~field.guided[:, None, None, None]
        weights, logits = weighed([replace(one, scores=one.scores * kept) for one in field.contests], field.parts)
        weights = weights * ~field.guided
    by_head = np.split(weights, np.cumsum([len(part) for part in field.ratio.weights])[:-1])
    ratio = replace(field.ratio, weights=tuple(by_head), is_helped=is_helped)
    return Trained(ratio, _held_out(training, field, logits))


def _exact(ratio: Pooled, error: float, is_guided: bool) -> Pooled:
    return replace(ratio, weights=(np.ones(1),), is_helped=is_guided and error > _SLIGHT)


def _unjudged(training: Training) -> Trained | None:
    """If the noise head is exact."""
    if not (training.hidden and training.hidden.noise):
        return None
    space = Space.of(training.z, training.prior)
    found = noise.learn(replace(every := _every_run(training, space, training.folds()), used=every.used[:1]))
    if not found or (error := found[0].error) is None:
        return None
    nothing = HeldOut(training.z[:0], np.empty((0, 0)))
    return Trained(_exact(Pooled(space.frame, (found[0].head,), ()), error, found[0].is_guided), nothing, error)


def compete(training: Training) -> Field:
    space, folds = Space.of(training.z, training.prior), training.folds()
    every, seen = _every_run(training, space, folds), Seen(training.series, space)
    cv = CrossValidation(seen, space.white(training.z), folds, every, training.options.aiming)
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
    axes, points, base = lines_through(training.z, folds.held)

    def judged(name: str) -> list[tuple[str, Fitted, tuple[Array, Array]]]:
        found = enumerate(early[name] if name in early else HEADS[name](cv))
        return [
            (name + "'s score" * (k > 0 and name == "steps"), one, cv.judged(one.folds, space.white(points)))
            for k, one in found
        ]

    names, fits, scores = zip(*(one for found in side_by_side(judged, exact or HEADS) for one in found), strict=True)
    zeros = tuple(np.zeros(len(others)) for others, _ in scores)
    ratio = replace(ratio, heads=tuple(one.head for one in fits), weights=zeros, usual=_usual(cv, fits))
    others, along = (np.concatenate(parts) for parts in zip(*scores, strict=True))
    contests = contests_of(others, along, base)
    return Field(
        ratio,
        tuple(name for name, own in zip(names, zeros, strict=True) for _ in own),
        contests if exact else without_freaks(contests),
        axes,
        training.cuts(len(folds.held), FOLDS) - folds.cuts[0],
        fits[0].error if exact else None,
        np.repeat([one.is_guided for one in fits], [len(own) for own in zeros]),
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
    return held_out_of(training.z[folds.held], logits, field.axes, field.contests, own)


def _every_run(training: Training, space: Space, folds: Folds) -> EveryRun:
    # A head may take only the first so many. Alternating gives it both kinds, and those held out last.
    n, far, layout, hidden = min(len(training), LIKELIHOOD_RUNS), training.beyond, training.layout, training.hidden
    order = np.argsort(np.r_[:n, : len(far)], kind="stable")[:LIKELIHOOD_RUNS]
    both = [*training.series[:n], *(layout.fill(one[None])[0] for one in far.series)]
    series = np.array([both[i] for i in order]) if len(far) else training.series[:n]
    z, near = space.white(np.r_[training.z[:n], far.z][order]), order < n
    used = np.array([np.ones(len(order), dtype=bool), *(~(near & np.isin(order, held)) for _, held in folds)])
    hidden = hidden and replace(hidden, latent=hidden.latent[: near.sum()], first=hidden.first[: near.sum()])
    found = EveryRun(series, z, near, used, stabilising(training.series, layout.mask), layout, space, hidden)
    if not (cheap := training.cheap):
        return found
    order, every = np.random.default_rng(training.seed).permutation(len(cheap)), np.ones(len(cheap), dtype=bool)
    cheap = cheap.take(order)
    hidden = hidden and replace(hidden, latent=cheap.latent, first=every) if cheap.latent is not None else None
    parts = layout.fill(cheap.series), space.white(cheap.z), 2 * order < len(order), every[None]
    return replace(found, cheap=EveryRun(*parts, found.scaling, layout, space, hidden))
