"""A study's states, forecast, quantities and scenarios together: their files, and their part of `summary.json`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sre_core.predictions import frames, hindsight
from sre_core.predictions.forecast import Forecast
from sre_core.predictions.quantities import Quantity
from sre_core.predictions.scenarios import Scenario
from sre_core.predictions.scoring import estimate_of
from sre_core.predictions.states import States
from sre_core.predictions.validation import Validation, scores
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

_SHOWN_TIMES, SHOWN_SERIES = 6, 4
"""Of a forecast, in the summary. The files have them all."""


@dataclass(frozen=True)
class Answers:
    observation: Observation
    horizon: Horizon | None
    forecast: Forecast | None
    quantities: dict[str, Quantity]
    scenarios: dict[str, Scenario]
    scores: pd.DataFrame
    """Of earlier forecasts."""
    validation: Validation | None = None
    states: States | None = None
    are_usual: bool = False
    """Whether the quantities are only those that scenarios get when the study names none."""
    parameters: pd.DataFrame = field(default_factory=pd.DataFrame)
    """At each of the quantities' draws."""

    @cached_property
    def files(self) -> dict[str, pd.DataFrame]:
        found = {"forecast_scores.csv": self.scores} if len(self.scores) else {}
        if self.validation:
            found["validation.csv"] = self.validation.frame()
        if self.states:
            found["states.csv"] = self.states.frame()
        if self.forecast and self.horizon:
            paths = {name: one.paths for name, one in self.scenarios.items() if one.paths is not None}
            paths = {BASELINE: self.forecast.paths} | paths
            found["forecast.csv"] = frames.forecast_frame(paths, self.horizon)
            found["forecast_draws.parquet"] = frames.draws_frame(paths, self.horizon)
        if self.quantities:
            draws = {BASELINE: {name: one.draws for name, one in self.quantities.items()}}
            parameters = {BASELINE: self.parameters} | {name: self._under(one) for name, one in self.scenarios.items()}
            if not self.are_usual:
                found["quantities_given_data.csv"] = frames.quantities_frame(draws, parameters, self.observation)
            draws |= {name: one.quantities for name, one in self.scenarios.items()}
            found["quantities.csv"] = frames.quantities_frame(draws, parameters, self.observation)
        return found

    def _under(self, scenario: Scenario) -> pd.DataFrame:
        return self.parameters.assign(**{name: v for name, v in scenario.changes.items() if name in self.parameters})

    def summarised(self) -> dict[str, Any]:
        """Fields of a `Summary`: only those that there is an answer for."""
        parts = {
            "validation": self.validation and scores([self.validation]),
            "forecast": self.forecast and self.horizon and _forecast(self.forecast, self.horizon),
            "earlier_forecasts": {
                channel: EarlierForecasts(values=(self.scores["channel"] == channel).sum(), **dict(record))
                for channel, record in hindsight.records(self.scores).items()
            },
            "states": self.states and self.states.summarised(),
            "quantities": {name: _quantity(one) for name, one in self.quantities.items() if not self.are_usual},
            "scenarios": {
                name: ScenarioSummary(changes=one.changes, runs=one.runs, failed=one.failed, effects=one.effects)
                for name, one in self.scenarios.items()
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
    for group, paths in zip(observation.groups[:SHOWN_SERIES], forecast.paths, strict=False):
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
