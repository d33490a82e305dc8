"""The scale on which a channel drifts, and the prior of how far."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit, ndtr

from sre_core.arrays import Array
from sre_core.model_error.filtering import Errors
from sre_core.series.values.noise import Noise

_SMALLEST = 0.02
"""Of the drift's largest sd. Or half the data's roughness, if that is less: precise data show a finer drift."""
_SHARES = (1e-4, 0.1)
_LEAST_LEFT = 0.05
"""Of the noise's variance, that stays independent. Half of the prior leaves it all."""
_OWN_SIZES = 8
"""So many channels have a drift's size each. More share one, since each size is a dimension to sample."""


@dataclass(frozen=True)
class Scale:
    """It depends on the data alone, so that models which are compared are allowed the same."""

    kind: Literal["log", "logit", "plain"]
    least: float
    unit: float
    """The range of the drift's sd. The most is the data's spread; on a log or logit scale, no more than 1."""
    spread: float
    whole: bool = False

    @classmethod
    def of(cls, kind: Literal["log", "logit", "plain"], y: Array, whole: bool = False) -> "Scale":
        """From values (series, times) that the scale can take."""
        eta = cls(kind, 0, 0, 0).of_values(y)
        # One wild value must not set the unit.
        tamed = eta.clip(*np.quantile(eta, [0.05, 0.95], method="nearest"))
        constant = (abs(eta.mean()) or 1.0) if kind == "plain" else 1.0
        sd = float(next((own.std() for own in (tamed, eta) if np.ptp(own)), constant))
        unit = sd if kind == "plain" else min(sd, 1.0)
        # The sd of independent noise with such second differences.
        roughness = np.median(np.abs(np.diff(eta, 2))) / (0.6745 * np.sqrt(6)) if eta.shape[1] > 2 else 0
        return cls(kind, float(np.clip(roughness / 2 or np.inf, 1e-4 * unit, _SMALLEST * unit)), unit, sd, whole)

    def of_values(self, m: Array) -> Array:
        return np.log(m) if self.kind == "log" else logit(m) if self.kind == "logit" else m

    def shifted(self, m: Array, drift: Array) -> Array:
        if self.kind == "logit":
            return expit(logit(m.clip(0, 1)) + drift)
        return m * np.exp(drift) if self.kind == "log" else m + drift

    def shifted_data(self, y: Array, drift: Array, rng: np.random.Generator) -> Array:
        """Counts stay whole, by rounding at random, which keeps their mean."""
        found = self.shifted(y, drift)
        return np.floor(found + rng.uniform(size=found.shape)) if self.whole else found

    def seen(self, noise: Noise, x: Array, drift: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
        """Data, from output x (rows, times) that drifts before any declared noise."""
        by = noise.settings(values)[0]
        if noise.family is None:
            return self.shifted_data(by * x, drift, rng)
        return noise.draw(noise.within_range(self.shifted(by * x, drift) / by, values), values, rng)


@dataclass(frozen=True)
class ErrorPrior:
    """Log-uniform sizes, memory and share of outliers, each from a standard normal."""

    scales: tuple[Scale, ...]
    times: Array
    may_last: bool = False
    """Whether the noise has a floor of its own, from which the drift may take a share. A free sd needs none."""

    def __len__(self) -> int:
        return 2 + self.may_last + (len(self.scales) if len(self.scales) <= _OWN_SIZES else 1)

    def __call__(self, z: Array) -> Errors:
        """The memory runs from one step to the length of the record."""
        u, (least, most) = ndtr(z), np.transpose([(scale.least, scale.unit) for scale in self.scales])
        return Errors(
            _between(least, most, u[:, 2 + self.may_last :]),
            _between(np.median(np.diff(self.times)), np.ptp(self.times), u[:, 0]),
            _between(*_SHARES, u[:, 1]),
            self.may_last * (1 - _LEAST_LEFT ** (2 * u[:, 2] - 1).clip(0)),
        )

    def without_outliers(self, errors: Errors) -> Errors:
        """For a drift that lasts as long as it does with them."""
        rate = 1 / errors.memory + errors.share / np.median(np.diff(self.times))
        return errors._replace(memory=1 / rate, share=0 * errors.share)

    def none(self, count: int) -> Errors:
        return Errors(np.zeros((count, len(self.scales))), np.ones(count), np.zeros(count), np.zeros(count))


def _between(low: Array | float, high: Array | float, u: Array) -> Array:
    return low * (high / low) ** u
