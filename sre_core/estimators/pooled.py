"""The default method: several heads, pooled as log r = Σ_h w_h f_h.

The weights minimise the all-pairs loss of held-out scores, so they pick the heads that suit the
simulator, and set the temperature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from sre_core.arrays import Array
from sre_core.estimators.heads import autoregression, classifier, emulator, trajectory
from sre_core.estimators.heads.base import CrossValidation, Head, Learner, TrainingSet
from sre_core.estimators.training import FOLDS, HeldOut, Ratio, Scorer, Training, information
from sre_core.estimators.views import VIEWS, Embedding, View, embed
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.series.scaling import Scaling

HEADS: tuple[Learner, ...] = (
    classifier.learn,
    emulator.learn_principal,
    emulator.learn_supervised,
    autoregression.learn,
    trajectory.learn,
)
_MAX_WEIGHT = 2.0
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
        kernel = self.embedding(scaled)
        scorers = [(w, head.bind(scaled, kernel)) for w, head in zip(self.weights, self.heads, strict=True) if w.any()]

        step = _CHUNK // kernel.shape[1]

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
    series, z = scaling(training.series), frame.whiten(z)
    embedding, kernel = embed(series, z, training.layout.progress(), training.mapper, views)
    cv = CrossValidation(TrainingSet(series, z, kernel, np.arange(kernel.shape[1])), training.layout, folds)
    fitted, parts = zip(*(learn(cv) for learn in heads), strict=True)
    scores = np.concatenate(parts)
    # Relative to each series' own z, which changes no ratio and makes single precision enough.
    scores = (scores - np.diagonal(scores, axis1=1, axis2=2)[:, :, None]).astype(np.float32)
    weights = pool_weights(scores)
    # Checks get logits whose weights were chosen without them, so that they do not grade what was tuned.
    logits = [
        np.tensordot(pool_weights(np.delete(scores, slice(start, stop), axis=1), weights), scores[:, start:stop], 1)
        for start, stop in pairwise(training.cuts(len(folds.held), FOLDS) - folds.cuts[0])
    ]
    held_out = HeldOut(training.z[folds.held], np.concatenate(logits).astype(np.float32))
    gains = np.maximum(information(held_out.logits), -2)  # One bad miss must not outvote all the other runs.
    if gains.mean() < gains.std() / np.sqrt(len(gains)):
        # No better than chance, so the weights only fit noise. The honest answer is the prior.
        weights, held_out = 0 * weights, HeldOut(held_out.z, 0 * held_out.logits)
    by_head = tuple(np.split(weights, np.cumsum([len(part) for part in parts])[:-1]))
    return Pooled(scaling, embedding, frame, fitted, by_head), held_out


def pool_weights(scores: Array, start: Array | None = None) -> Array:
    """argmin over 0 ≤ w ≤ 2 of mean_i log Σ_j exp(Σ_h w_h·scores[h, i, j]) + max(0.02, 2/n)·‖w‖².

    Scores are relative to each series' own z.
    """
    count, n, _ = scores.shape
    penalty = max(0.02, 2 / n)
    flat = scores.reshape(count, -1)
    unit = np.abs(flat).mean(axis=1, dtype=float) + 1  # Heads differ in scale by orders of magnitude.

    def objective(scaled: Array) -> tuple[float, Array]:
        weights = scaled / unit
        logits = (weights.astype(flat.dtype) @ flat).reshape(n, -1)
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logits - top, -40))  # Unlike scipy's softmax, this avoids slow subnormal numbers.
        totals = odds.sum(axis=1, keepdims=True)
        value = np.mean(np.log(totals) + top, dtype=float) + penalty * weights @ weights
        return value, (flat @ (odds / totals).ravel() / n + 2 * penalty * weights) / unit

    first = np.full(count, 0.1) if start is None else start * unit
    bounds = [(0, _MAX_WEIGHT * u) for u in unit]
    return (
        minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 100, "ftol": 1e-7}).x
        / unit
    )
