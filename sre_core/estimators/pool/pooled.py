"""The default method's ratio: several heads, pooled as log r = Σ_h w_h f_h. `pooling` fits it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtr

from sre_core.arrays import Array
from sre_core.estimators import retired  # noqa: F401  (so that stored estimators find their classes)
from sre_core.estimators.heads.base import Head, Seen
from sre_core.estimators.pool.views import Embedding
from sre_core.estimators.training import Ratio, Scorer
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.series.values.scaling import Scaling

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
    declared: Ratio | None = None
    declared_weight: float = 0
    """The likelihood that declared noise gives. Unlike a head, it needs the parameters' own values."""

    def bind(self, series: Array, prior: Prior) -> Scorer:
        scaled = self.scaling(series)
        seen = Seen(series, scaled, self.embedding(scaled))
        scorers = [(w, head.bind(seen)) for w, head in zip(self.weights, self.heads, strict=True) if w.any()]
        declared = self.declared.bind(series, prior) if self.declared and self.declared_weight else None
        step = _CHUNK // seen.kernel.shape[1]

        def score(z: Array) -> Array:
            white, total = self.frame.whiten(coordinates(z, prior)), np.zeros((len(series), len(z)))
            for start, (w, scorer) in product(range(0, len(z), step), scorers):
                total[:, start : start + step] += np.tensordot(w, scorer(white[start : start + step]), 1)
            return total + self.declared_weight * declared(z) if declared else total

        return score


def coordinates(z: Array, prior: Prior) -> Array:
    """z, or Φ(z) for a parameter with two bounds.

    Such a parameter levels off as z grows, and so does the simulator. In Φ(z) it is smooth and free of
    long tails, where a regression would have to extrapolate.
    """
    return np.where(prior.bounded, ndtr(z), z)
