"""The default method: several heads, pooled as log r = Σ_h w_h f_h.

The weights minimise the all-pairs loss of held-out scores, so they pick the heads that suit the
simulator, and set the temperature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtr

from sre_core.arrays import Array
from sre_core.estimators import retired  # noqa: F401  (so that stored estimators find their classes)
from sre_core.estimators.heads import arma, classifier, curve, emulator, step, switching
from sre_core.estimators.heads.base import CrossValidation, EveryRun, Head, Learner, Seen
from sre_core.estimators.heads.summaries import with_summaries
from sre_core.estimators.held_out import HeldOut, Lines, information
from sre_core.estimators.training import FOLDS, Folds, Ratio, Scorer, Training
from sre_core.estimators.varying import Polynomial
from sre_core.estimators.views import VIEWS, Embedding, View, embed
from sre_core.estimators.weighing import Contest, cross_weighed, pool_weights
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.rounds.proposal import cover
from sre_core.series.scaling import Scaling
from sre_core.series.stabilising import stabilising

HEADS: tuple[Learner, ...] = (
    classifier.learn,
    emulator.learn_principal,
    emulator.learn_supervised,
    with_summaries(step.learn),
    arma.learn,
    switching.learn,
    with_summaries(curve.learn),
)
_LINES = 4
"""Through each held-out run. With more parameters than this, the runs take turns."""
_GRID = 0.6 * np.arange(-10, 11)
_OFFSETS = 0.02 * np.sinh(_GRID)
_LIKELIHOOD_RUNS = 2000
_CHUNK = 256_000
"""Pairs of z and landmark scored at a time, so that the work stays in the processor's cache."""


@stored("pooled")
@dataclass(frozen=True)
class Pooled:
    scaling: Scaling
    embedding: Embedding
    frame: Gaussian
    heads: tuple[Head, ...]
    weights: tuple[Array, ...]

    def bind(self, series: Array, prior: Prior) -> Scorer:
        scaled = self.scaling(series)
        seen = Seen(series, scaled, self.embedding(scaled))
        scorers = [(w, head.bind(seen)) for w, head in zip(self.weights, self.heads, strict=True) if w.any()]

        step = _CHUNK // seen.kernel.shape[1]

        def score(z: Array) -> Array:
            white, total = self.frame.whiten(coordinates(z, prior)), np.zeros((len(series), len(z)))
            for start, (w, scorer) in product(range(0, len(z), step), scorers):
                total[:, start : start + step] += np.tensordot(w, scorer(white[start : start + step]), 1)
            return total

        return score


def coordinates(z: Array, prior: Prior) -> Array:
    """z, or Φ(z) for a parameter with two bounds.

    Such a parameter levels off as z grows, and so does the simulator. In Φ(z) it is smooth and free of
    long tails, where a regression would have to extrapolate.
    """
    return np.where(prior.bounded, ndtr(z), z)


def train(training: Training, heads: Sequence[Learner] = HEADS, views: Sequence[View] = VIEWS) -> tuple[Ratio, HeldOut]:
    z = coordinates(training.z, training.prior)
    scaling, frame, folds = Scaling.of(training.series), Gaussian.of(z), training.folds()
    scaled, z = scaling(training.series), frame.whiten(z)
    backend = "cuda" if training.options.backend == "cuda" else "numba"  # sigkernel has no integral lift.
    embedding, kernel = embed(scaled, z, training.layout.progress(), training.mapper, views, backend)
    every = _every_run(training, frame, folds)
    cv = CrossValidation(Seen(training.series, scaled, kernel), z, training.layout, folds, every)
    fitted = [one for learn in heads for one in learn(cv)]
    parts = [cv.held_out(one.folds) for one in fitted]
    scores, held = np.concatenate(parts), training.z[folds.held]
    others = _contest(
        scores[:, :, None], np.diagonal(scores, axis1=1, axis2=2)[:, :, None, None], np.zeros((len(held), 1, len(held)))
    )
    axes, points, base = _lines(training.z, folds.held)
    scores = np.concatenate([cv.at_own(one.folds, frame.whiten(coordinates(points, training.prior))) for one in fitted])
    contests = [others, _contest(scores, scores[..., [len(_OFFSETS) // 2]], base)]
    weights = pool_weights(contests)
    logits, along = cross_weighed(contests, weights, training.cuts(len(held), FOLDS) - folds.cuts[0])
    lines = Lines(_OFFSETS, axes, along, contests[1].base, np.searchsorted(folds.cuts, folds.held, "right") - 1)
    held_out = HeldOut(held, logits[:, 0], lines)
    gains = np.maximum(information(held_out.logits), -2)  # One bad miss must not outvote all the other runs.
    if gains.mean() < gains.std() / np.sqrt(len(gains)):
        # No better than chance, so the weights only fit noise. The honest answer is the prior.
        weights, held_out = 0 * weights, HeldOut(held, 0 * held_out.logits)
    by_head = tuple(np.split(weights, np.cumsum([len(part) for part in parts])[:-1]))
    return Pooled(scaling, embedding, frame, tuple(one.head for one in fitted), by_head), held_out


def _contest(scores: Array, own: Array, base: Array) -> Contest:
    """Relative to each series' own z, which changes no ratio and makes single precision enough."""
    return Contest((scores - own).clip(-1e9, 1e9).astype(np.float32), base.astype(np.float32))


def _every_run(training: Training, frame: Gaussian, folds: Folds) -> EveryRun:
    n, (far_z, far_series) = len(training), training.beyond
    # Merged so that each kind keeps its order, and the runs that no fold holds out come first.
    order = np.argsort(np.r_[np.linspace(0, 1, n), np.linspace(0, 1, len(far_z))], kind="stable")[:_LIKELIHOOD_RUNS]
    series = np.concatenate([training.series[: len(order)], far_series[: len(order)]])[
        np.where(order < n, order, order - n + min(n, len(order)))
    ]
    z = frame.whiten(coordinates(np.r_[training.z, far_z][order], training.prior))
    used = np.array([np.ones(len(order), dtype=bool), *(~np.isin(order, held) for _, held in folds)])
    polynomial = Polynomial.of(z, frame, np.array(training.prior.bounded))
    return EveryRun(series, z, order < n, used, polynomial, stabilising(training.series, training.layout.mask))


def _lines(z: Array, held: Array) -> tuple[Array, Array, Array]:
    """`Lines.axes`, the points (runs, lines, points, d), and `Lines.base`."""
    d = z.shape[1]
    axes = (held[:, None] * min(d, _LINES) + np.arange(min(d, _LINES))) % d
    points = z[held, None, None] + _OFFSETS[:, None] * Gaussian.of(z).root[axes][:, :, None]
    # A Gaussian for each mode stands in for the density that the runs were drawn from.
    density = cover(z[:_LIKELIHOOD_RUNS]).log_density(points.reshape(-1, d)).reshape(points.shape[:-1])
    return axes, points, density - density[..., [len(_OFFSETS) // 2]] + np.log(np.cosh(_GRID))
