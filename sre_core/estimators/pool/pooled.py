"""The default method's ratio: several heads, pooled as log r = Σ_h w_h f_h. `pooling` fits it."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.heads.base import ErrorModel, Head, Seen
from sre_core.estimators.pool.views import Embedding
from sre_core.estimators.space import Space
from sre_core.estimators.training import Scorer
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.series.values.scaling import Scaling

_CHUNK = 1000
"""Values of z scored at a time, so that the work stays in the processor's cache."""


@stored("pooled")
@dataclass(frozen=True)
class Pooled:
    frame: Gaussian
    heads: tuple[Head, ...]
    weights: tuple[Array, ...]
    scaling: Scaling | None = None
    embedding: Embedding | None = None
    """From series to their rows of K. A head that stands alone needs none."""
    usual: Array | None = None
    """`misfits` of the held-out runs under the `error_model`, against which to hold an observation's."""
    snapped: bool = True
    """As `Space` has it. Formats 1 and 2 were fitted without."""
    is_helped: bool = field(default=False, metadata={"stored": False})
    """Whether held-out full runs show that cheap ones have made it better."""

    def space(self, prior: Prior) -> Space:
        return Space(prior, self.frame, self.snapped)

    @property
    def error_model(self) -> ErrorModel | None:
        return next((head for head in self.heads if isinstance(head, ErrorModel)), None)

    def bind(self, series: Array, prior: Prior) -> Scorer:
        kernel = [self.embedding(self.scaling(series))] if self.embedding and self.scaling else []
        seen = Seen(series, self.space(prior), *kernel)
        scorers = [(w, head.bind(seen)) for w, head in zip(self.weights, self.heads, strict=True) if w.any()]

        def score(z: Array) -> Array:
            white, total = seen.space.white(z), np.zeros((len(series), len(z)))
            for start, (w, scorer) in product(range(0, len(z), _CHUNK), scorers):
                total[:, start : start + _CHUNK] += np.tensordot(w, scorer(white[start : start + _CHUNK]), 1)
            return total

        return score


def misfits(surprises: Array) -> Array:
    """(n, C, 3): each channel's largest surprise, their mean size, and their sum in sds."""
    sizes, counts = np.abs(surprises), np.count_nonzero(surprises, axis=1).clip(1)
    return np.stack([sizes.max(axis=1), sizes.sum(axis=1) / counts, surprises.sum(axis=1) / np.sqrt(counts)], axis=2)
