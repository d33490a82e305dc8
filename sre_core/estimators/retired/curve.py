"""Format 2's likelihood for the whole series: x | z ~ Student-t(μ(z), h(z)·LLᵀ + diag s_c(z)²)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from sre_core.arrays import Array, log_student
from sre_core.estimators.heads.base import Scores, Seen
from sre_core.estimators.heads.curve import averaged
from sre_core.estimators.retired.polynomial import Polynomial
from sre_core.files.codec import stored
from sre_core.regression.gaussian_process import Regression
from sre_core.regression.ridge import Affine
from sre_core.series.values.scaling import Scaling


@stored("curve head")
@dataclass(frozen=True)
class Curve:
    scaling: Scaling
    mask: Array
    points: int
    units: Array
    """The typical noise of each value."""
    mean: Regression
    axes: Affine
    """From what `mean` gives to the values, in those units."""
    factors: Array
    polynomial: Polynomial
    log_variances: Array
    """From ψ to log s_c² of each channel, and then log h."""
    degrees: float

    def bind(self, seen: Seen) -> Scores:
        parts, (size, rank) = averaged(seen.series, self.scaling, self.mask, self.points), self.factors.shape
        values, counts = np.hstack(parts) / self.units, [part.shape[1] for part in parts]
        constant = gammaln((self.degrees + size) / 2) - gammaln(self.degrees / 2) - size / 2 * np.log(self.degrees)

        def score(z: Array, rows: slice = slice(None)) -> Array:
            sds = np.exp((self.polynomial(z) @ self.log_variances).clip(-12, 12) / 2)
            own = np.repeat(sds[:, :-1], counts, axis=1)
            factors, mean = self.factors * (sds[:, -1:] / own)[:, :, None], self.axes(self.mean(z))
            root = np.linalg.cholesky(np.eye(rank) + factors.mT @ factors)
            explaining, volumes = (
                np.linalg.solve(root, factors.mT),
                np.linalg.slogdet(root)[1] + np.log(own).sum(axis=1),
            )
            errors = ((x - mean) / own for x in values[rows])
            squares = [(e**2).sum(axis=1) - ((explaining @ e[:, :, None]) ** 2).sum(axis=(1, 2)) for e in errors]
            return (constant - volumes + log_student(np.maximum(squares, 0), self.degrees, size))[None]

        return score
