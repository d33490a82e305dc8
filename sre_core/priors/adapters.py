"""scipy's two generations of distributions, behind the older one's methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from sre_core.arrays import Array

_NEWER_NAMES = {"ppf": "icdf", "isf": "iccdf", "sf": "ccdf"}


@dataclass(frozen=True)
class Newer:
    """Such as `stats.Normal(mu=0, sigma=1)`, or a mixture, truncation or transform of those."""

    variable: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "variable":
            raise AttributeError(name)
        return getattr(self.variable, _NEWER_NAMES.get(name, name))


@dataclass(frozen=True)
class Listed:
    """`rv_discrete(values=…)`, whose values need not be whole. scipy's own cuts them down in places."""

    values: Array
    chances: Array

    def ppf(self, q: Array) -> Array:
        return self.values[self.chances.cumsum()[:-1].searchsorted(q)]

    def isf(self, q: Array) -> Array:
        return self.values[::-1][self.chances[::-1].cumsum()[:-1].searchsorted(q, "right")]

    def pmf(self, x: Array) -> Array:
        return np.isclose(x[:, None], self.values, rtol=1e-12, atol=0) @ self.chances

    def logpmf(self, x: Array) -> Array:
        return np.log(self.pmf(x))

    def cdf(self, x: Array) -> Array:
        return 1 - self.sf(x)

    def sf(self, x: Array) -> Array:
        return ((self.values > x[:, None]) & ~np.isclose(x[:, None], self.values, rtol=1e-12, atol=0)) @ self.chances

    def support(self) -> tuple[float, float]:
        return self.values[0], self.values[-1]


def is_distribution(entry: Any) -> bool:
    return hasattr(entry, "ppf") or hasattr(entry, "icdf")


def adapted(distribution: Any) -> Any:
    if not hasattr(distribution, "ppf"):
        return Newer(distribution)
    if hasattr(family := getattr(distribution, "dist", distribution), "xk"):
        shift, possible = distribution.support()[0] - family.xk[0], family.pk > 0
        if np.ndim(shift) == 0 and ((family.xk + shift) % 1).any():
            return Listed((family.xk + shift)[possible], family.pk[possible])
    return distribution


def is_discrete(distribution: Any) -> bool:
    """Of one that has been `adapted`."""
    if isinstance(distribution, Newer):  # scipy does not export the class.
        return any(base.__name__ == "DiscreteDistribution" for base in type(distribution.variable).__mro__)
    return isinstance(getattr(distribution, "dist", distribution), stats.rv_discrete | Listed)
