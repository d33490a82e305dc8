"""A study's forecast, quantities and scenarios together: their files, and their part of `summary.json`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.predictions import frames, hindsight
from sre_core.predictions.effects import effects
from sre_core.predictions.forecast import Forecast
from sre_core.predictions.quantities import Quantity
from sre_core.predictions.scoring import estimate_of
from sre_core.predictions.validation import Validation
from sre_core.rounds.plan import BASELINE
from sre_core.series.horizon import Horizon, date_of
from sre_core.series.observation import Observation
from sre_core.store.summary import (
    EarlierForecasts,
    EstimatedQuantity,
    ForecastSummary,
    ForecastValue,
    QuantitySummary,
    ScenarioSummary,
)

_SHOWN_TIMES, _SHOWN_SERIES = 6, 4
"""Of a forecast, in the summary. The files have them all."""


@dataclass(frozen=True)
class Scenario:
    changes: dict[str, Any]
    runs: int
    failed: int
    quantities: dict[str, Array]
    paths: Array | None
    """(runs, times, channels), as the data would show them."""


@dataclass(frozen=True)
class Answers:
    observation: Observation
    horizon: Horizon | None
    forecast: Forecast | None
    quantities: dict[str, Quantity]
    scenarios: dict[str, Scenario]
    """The baseline's runs come first."""
    scores: pd.DataFrame
    """Of earlier forecasts."""
    validation: Validation | None = None

    def files(self) -> dict[str, pd.DataFrame]:
        found = {"forecast_scores.csv": self.scores} if len(self.scores) else {}
        if self.validation:
            found["validation.csv"] = self.validation.frame()
        if self.forecast and self.horizon:
            others = {name: one.paths for name, one in self.scenarios.items() if name != BASELINE}
            paths = {BASELINE: self.forecast.paths}
            paths |= {name: own[None] for name, own in others.items() if own is not None and np.isfinite(own).any()}
            found["forecast.csv"] = frames.forecast_frame(paths, self.horizon)
            found["forecast_draws.parquet"] = frames.draws_frame(paths, self.horizon)
        if self.quantities:
            draws = {BASELINE: {name: one.draws for name, one in self.quantities.items()}}
            found["quantities.csv"] = found["quantities_given_data.csv"] = frames.quantities_frame(
                draws, self.observation
            )
        if runs := {
            name: {k: v[None] for k, v in one.quantities.items()}
            for name, one in self.scenarios.items()
            if one.quantities
        }:
            found["quantities.csv"] = frames.quantities_frame(runs, self.observation)
        return found

    def summarised(self) -> dict[str, Any]:
        """Fields of a `Summary`: only those that there is an answer for."""
        parts = {
            "validation": self.validation and self.validation.scores(),
            "forecast": self.forecast and self.horizon and _forecast(self.forecast, self.horizon),
            "earlier_forecasts": {
                channel: EarlierForecasts(values=(self.scores["channel"] == channel).sum(), **dict(record))
                for channel, record in hindsight.records(self.scores).items()
            },
            "quantities": {name: _quantity(one) for name, one in self.quantities.items()},
            "scenarios": {
                name: _scenario(one, self.scenarios[BASELINE])
                for name, one in self.scenarios.items()
                if name != BASELINE
            },
        }
        return {name: part for name, part in parts.items() if part}


def _forecast(forecast: Forecast, horizon: Horizon) -> ForecastSummary:
    return ForecastSummary(
        until=horizon.times[-1],
        values=list(_shown(forecast, horizon)),
        held_out=forecast.records,
        held_out_runs=forecast.tests,
        beyond_runs=forecast.beyond,
    )


def _shown(forecast: Forecast, horizon: Horizon) -> Iterator[ForecastValue]:
    observation = horizon.observation
    for group, paths in zip(observation.groups[:_SHOWN_SERIES], forecast.paths, strict=False):
        for c, channel in enumerate(observation.channels):
            rows = np.flatnonzero(horizon.future[:, c])
            evenly = np.linspace(0, len(rows) - 1, min(len(rows), _SHOWN_TIMES)).round().astype(int)
            for row in rows[evenly]:
                time, figures = horizon.times[row], dict(estimate_of(paths[:, row, c]))
                yield ForecastValue(
                    group=group, channel=channel, time=time, date=date_of(time, observation.clock), **figures
                )


def _quantity(one: Quantity) -> QuantitySummary:
    """For a panel, over all its series together."""
    has_value = bool(np.isfinite(one.draws).any())
    found = QuantitySummary(
        determined=has_value and one.record is None,
        undefined=one.undefined,
        held_out=one.record,
        beyond_runs=one.beyond,
    )
    return EstimatedQuantity(**dict(estimate_of(one.draws.ravel())), **dict(found)) if has_value else found


def _scenario(one: Scenario, baseline: Scenario) -> ScenarioSummary:
    found = effects(one.quantities, baseline.quantities)
    return ScenarioSummary(changes=one.changes, runs=one.runs, failed=one.failed, effects=found)
