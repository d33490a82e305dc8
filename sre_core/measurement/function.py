"""A measurement that the user wrote: (series: DataFrame, params, rng) → table."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.measurement.model import Unmeasurable
from sre_core.series.labelled import Misfit, Series, align
from sre_core.series.observation import Observation
from sre_core.series.values.noise import Noise


@dataclass(frozen=True)
class Function:
    """A `Measurement`. Its first half leaves the run as it is."""

    observation: Observation
    label: str
    measure: Callable[[pd.DataFrame, dict[str, Any], np.random.Generator], Series]
    """The user's function, with its table read as a simulator's would be."""
    ended_early: str | None
    sources: tuple[str, ...] = ()
    noise: tuple[Noise, ...] = ()
    is_random: bool = True

    def latent(self, series: Series | None, ended_early: str | None) -> Series | None:
        return series

    def is_finite(self, latent: Series | None) -> bool:
        return latent is not None and bool(np.isfinite(latent.values).any())

    def draw(self, latents: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
        found = np.full((len(latents), *self.observation.values.shape[1:]), np.nan)
        for i, series in enumerate(latents):
            if series is not None:
                with suppress(Unmeasurable):
                    found[i] = self._one(series, _row(values, i), rng)
        return found

    def require_measurable(self, latent: Series | None, values: Mapping[str, Any]) -> None:
        if latent is None or not np.isfinite(latent.values).all():
            return
        data = self._one(latent, dict(values), np.random.default_rng(0))
        if len(cells := np.argwhere(~np.isfinite(data) & self.observation.layout.mask)):
            step, c = cells[0]
            raise Unmeasurable(
                f"makes [measurement] python give {self.observation.channels[c]} no finite value at time "
                f"{self.observation.when(self.observation.times[step])}"
            )

    def describe(self) -> dict[str, str]:
        return dict.fromkeys(self.observation.channels, f"what {self.label} makes of the simulator's output")

    def times_of(self, table: Series, run: Series) -> Array:
        """With no times of its own, a table has the run's rows or the observation's."""
        if len(table.times):
            return table.times
        return run.times if len(table.values) == len(run.times) else self.observation.times

    def _one(self, series: Series, params: dict[str, Any], rng: np.random.Generator) -> Array:
        observation = self.observation
        try:
            data = self.measure(series.to_frame(), params, rng)
            return align(
                data.labelled(self.times_of(data, series), observation.channels), observation, self.ended_early
            )
        except Misfit as misfit:
            raise Unmeasurable(f"cannot be measured: [measurement] python {str(misfit).rstrip('.')}") from None


def _row(values: Mapping[str, Any], i: int) -> dict[str, Any]:
    return {name: value[i : i + 1].item() if isinstance(value, np.ndarray) else value for name, value in values.items()}
