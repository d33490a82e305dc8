"""How large a prediction's errors are, as a function of what is known."""

from dataclasses import dataclass

import numpy as np

from sre_core.arrays import Array, spread
from sre_core.predictions.surface import linear
from sre_core.regression.ridge import Affine, principal


@dataclass(frozen=True)
class Sizes:
    """S(x, μ), whose logarithm is a sparse sum of each input, its size and its sign, both smoothed."""

    axes: Array
    """μ's first principal axes."""
    mean: Array
    sd: Array
    logs: Affine
    limits: Array
    """The range of log S over the runs. Its trend is not followed beyond them."""

    @classmethod
    def of(cls, x: Array, centres: Array, errors: Array) -> "Sizes":
        axes = principal(centres, None, 3)[1].weights.T
        inputs = np.c_[x, centres @ axes]
        terms = _terms((inputs - inputs.mean(axis=0)) / spread(inputs))
        # The floor keeps an error that is small by chance from counting for much.
        squares = errors**2 + 0.1 * np.quantile(errors**2, 0.6, axis=0) + 1e-12
        logs = linear(terms, np.log(squares) / 2, np.ones(len(x)))
        return cls(axes, inputs.mean(axis=0), spread(inputs), logs, np.quantile(logs(terms), [0.01, 0.99], axis=0))

    def __call__(self, x: Array, centres: Array) -> Array:
        return np.exp(self.logs(_terms((np.c_[x, centres @ self.axes] - self.mean) / self.sd)).clip(*self.limits))


def _terms(x: Array) -> Array:
    return np.c_[x, np.hypot(x, 1), np.tanh(2 * x)]
