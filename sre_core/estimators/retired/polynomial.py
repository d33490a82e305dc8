"""The functions ψ(z) that a smooth coefficient is a sum of."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from sre_core.arrays import Array
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Basis
from sre_core.regression.ridge import Affine


@stored("polynomial")
@dataclass(frozen=True)
class Polynomial:
    """ψ = (1, c, z − c of bounded parameters, products of c), for the pool's coordinates c, standardised.

    The axes are the parameters' own, since most coefficients depend on few of them.
    """

    unwhiten: Affine
    bounded: Array
    mean: Array
    sd: Array
    pairs: Array
    wiggles: Basis | None

    def _linear(self, white: Array) -> Array:
        c = self.unwhiten(white)
        # z within ±3.7, beyond which there are no runs.
        return (np.c_[c, ndtri(c[:, self.bounded].clip(1e-4, 1 - 1e-4))] - self.mean) / self.sd

    def __call__(self, white: Array) -> Array:
        x = self._linear(white)
        parts = [np.ones(len(x)), x, x[:, self.pairs[0]] * x[:, self.pairs[1]] / 2]
        return np.column_stack([*parts, self.wiggles(x[:, : white.shape[1]])] if self.wiggles else parts)
