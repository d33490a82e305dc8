"""A likelihood for another head's score, ∂f/∂z at the centre of the runs.

Those d numbers are nearly sufficient where the head is nearly right. Modelling them undoes its bias, and sets its
width in each direction, where the pool has only one weight to give it.
"""

from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads import features
from sre_core.estimators.heads.base import CrossValidation, Fitted, Head, Scores, Seen, fitted
from sre_core.estimators.training import HELD_OUT
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import length_scales
from sre_core.regression.ridge import Affine

_STEP = 0.7
"""In sds of the runs. The score then stands for the head across the runs, and not at their centre alone."""
_DEGREES, _SHRINKAGE = 15, 0.02
"""Lighter than the kernel features', since a score is a sum over many steps, and so nearly Gaussian."""
_KNEE = 4.0
"""In median absolute scores. Beyond it, a score is compressed, since far from the centre it grows without bound."""


@stored("summaries head")
@dataclass(frozen=True)
class Summaries:
    source: Head
    step: float
    knees: Array
    likelihood: features.FeatureLikelihood

    def bind(self, seen: Seen) -> Scores:
        scores = _scores(self.source, seen, self.step, len(self.knees))
        return self.likelihood.bind(replace(seen, kernel=np.arcsinh(scores / self.knees)))


def _scores(head: Head, seen: Seen, step: float, parameters: int) -> Array:
    """(g, d), by central differences over a step that is not small."""
    ahead, behind = np.split(head.bind(seen)(step * np.r_[np.eye(parameters), -np.eye(parameters)])[0], 2, axis=1)
    return ahead - behind


def learn(cv: CrossValidation, source: Fitted) -> Fitted:
    """From held-out scores, which are distributed as a new series' would be."""
    d, others = cv.z.shape[1], np.arange(min(cv.folds.cuts[0], HELD_OUT))
    scores = np.concatenate([_scores(head, seen, _STEP, d) for head, seen, _ in cv.unseen(source.folds)])
    if len(others):  # With so many runs that some are in no fold, a head hardly remembers any one of them.
        scores = np.r_[_scores(source.head, cv.seen.take(slice(len(others))), _STEP, d), scores]
    rows = np.r_[others, cv.folds.held]
    knees = _KNEE * np.median(np.abs(scores), axis=0) + 1e-9
    values, z = np.arcsinh(scores / knees), cv.z[rows]
    lengths, heads = length_scales(z, values), []
    for head, runs in zip([source.head, *source.folds], cv.sets, strict=True):
        used = np.isin(rows, runs.rows)
        model = features.fit_features(
            Affine(np.eye(d), np.zeros(d)), values[used], z[used], lengths, (0,), _DEGREES, _SHRINKAGE
        )
        heads.append(Summaries(head, _STEP, knees, model))
    return fitted(heads, source.is_guided)
