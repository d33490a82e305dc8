"""Metropolis proposals that a population makes from its own shape, mixed by how far each has been carrying it."""

from dataclasses import dataclass, field

import numpy as np

from sre_core.arrays import Array, log_student
from sre_core.priors.gaussian import Gaussian

_PARTS = 5
_RENEWALS = np.array([1.0, 0.6, 0.25])
_SCALES = np.array([1.0, 0.4, 0.1])
_KINDS = len(_RENEWALS) + len(_SCALES) + 1
_LEAST_SHARE = 0.02


@dataclass
class Moves:
    """Two families, each at several sizes.

    - Renewals keep the Student-t that fits the population. As far as the target has that shape, they are accepted
      whatever the number of parameters.
    - Differential evolution: z′ = z + γ·(a − b) for two other particles (ter Braak, 2006). These follow ridges that no
      Gaussian fits, and γ = 1 carries a particle from mode to mode.
    """

    shares: Array = field(default_factory=lambda: np.full(_KINDS, 1 / _KINDS))

    def propose(self, z: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """z′, log q(z | z′) − log q(z′ | z), and the kind of each move. Relatives must be next to each other in z."""
        n, d = z.shape
        kinds: Array = rng.choice(np.arange(_KINDS), size=n, p=self.shares)
        sizes = np.r_[_RENEWALS, _SCALES * 2.38 / np.sqrt(2 * d), 1.0][kinds, None]
        moved, correction = z + sizes * (z[rng.permutation(n)] - z[rng.permutation(n)]), np.zeros(n)
        for part in np.array_split(np.arange(n), _PARTS):
            # Fitted to the others: a shape that a particle had a say in would draw it towards the middle.
            rows = part[kinds[part] < len(_RENEWALS)]
            moved[rows], correction[rows] = renewed(z[rows], np.delete(z, part, axis=0), sizes[rows, 0], rng)
        return moved, correction, kinds

    def learn(self, kinds: Array, distances: Array) -> None:
        """From how far each particle went, which is 0 if its move was refused."""
        merits = (np.bincount(kinds, distances, _KINDS) / np.bincount(kinds, minlength=_KINDS).clip(1)) ** 2 + 1e-300
        self.shares = _LEAST_SHARE + (1 - _KINDS * _LEAST_SHARE) * merits / merits.sum()


def renewed(z: Array, others: Array, s: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """w′ = √(1 − s²)·w + s·ε / √τ, where `others` are white (Cotter et al., 2013); and the log ratio of proposals.

    τ is the Student-t's hidden precision, drawn given w; for s = 1 it is drawn afresh, and so w′ is independent of w.
    The degrees of freedom ν match the others' fourth moment: E‖w‖⁴ = d·(d + 2)·(ν − 2) / (ν − 4).
    """
    frame, d = Gaussian.of(others), z.shape[1]
    degrees = 4 + 2 / np.clip(np.mean(frame.radius(others) ** 4) / (d * (d + 2)) - 1, 1e-4, 4)
    old = frame.whiten(z)
    squares, given = (old * old).sum(axis=1), s < 1
    precision = rng.gamma((degrees + given * d) / 2, 2 / (degrees - 2 + given * squares))
    new = np.sqrt(1 - s * s)[:, None] * old + (s / np.sqrt(precision))[:, None] * rng.standard_normal(old.shape)
    before, after = log_student(np.array([squares, (new * new).sum(axis=1)]) * degrees / (degrees - 2), degrees, d)
    return frame.mean + new @ frame.root, before - after
