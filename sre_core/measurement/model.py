"""What the rest of the product asks of a measurement."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from sre_core.arrays import Array
from sre_core.series.labelled import Series
from sre_core.series.values.noise import Noise


class Unmeasurable(Exception):
    """A run's output cannot be made into data. The message continues "Run 7 …"."""


class Measurement(Protocol):
    """It has two halves. The first is the same for every draw, and the second takes the parameters and a generator."""

    @property
    def sources(self) -> tuple[str, ...]:
        """The simulated channels that it is known to read."""

    @property
    def noise(self) -> tuple[Noise, ...]:
        """The second half for each observed channel, if it is declared; else empty."""

    @property
    def is_random(self) -> bool:
        """Whether the same run and parameters may give different data."""

    def latent(self, series: Series | None, ended_early: str | None) -> Any:
        """The first half, of a run or of a failure. Raises `Misfit` if the output does not suit the study."""

    def is_finite(self, latent: Any) -> bool: ...

    def draw(self, latents: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
        """Data (n, T, C), from a column or a fixed value for each parameter; NaN where there can be none."""

    def require_measurable(self, latent: Any, values: Mapping[str, Any]) -> None:
        """Raise `Unmeasurable` if `draw` would give NaN for a run that has not failed."""

    def describe(self) -> dict[str, str]:
        """How each channel's data are formed, in words."""
