"""A study's forecast, quantities and scenarios together: their files, and their part of `summary.json`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.predictions import frames, hindsight
from sre_core.predictions.effects import effects
from sre_core.predictions.forecast import Forecast
from sre_core.predictions.quantities import Quantity
from sre_core.predictions.scoring import Record, figures
from sre_core.rounds.plan import BASELINE
from sre_core.series.horizon import Horizon, date_of
from sre_core.series.observation import Observation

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

    def files(self) -> dict[str, pd.DataFrame]:
        found = {"forecast_scores.csv": self.scores} if len(self.scores) else {}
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

    def to_json(self) -> dict[str, Any]:
        """Only the parts that there are."""
        parts = {
            "forecast": self._forecast(),
            "earlier_forecasts": {
                channel: {"values": int((self.scores["channel"] == channel).sum()), **_record(record)}
                for channel, record in hindsight.records(self.scores).items()
            },
            "quantities": {name: self._quantity(one) for name, one in self.quantities.items()},
            "scenarios": {
                name: {"changes": one.changes, "runs": one.runs, "failed": one.failed}
                | {"effects": effects(one.quantities, self.scenarios[BASELINE].quantities)}
                for name, one in self.scenarios.items()
                if name != BASELINE
            },
        }
        return {name: part for name, part in parts.items() if part}

    def _forecast(self) -> dict[str, Any] | None:
        if not (self.forecast and self.horizon):
            return None
        horizon, observation, values = self.horizon, self.observation, []
        for group, paths in zip(observation.groups[:_SHOWN_SERIES], self.forecast.paths, strict=False):
            for c, channel in enumerate(observation.channels):
                rows = np.flatnonzero(horizon.future[:, c])
                for row in rows[
                    np.unique(np.linspace(0, len(rows) - 1, min(len(rows), _SHOWN_TIMES)).round()).astype(int)
                ]:
                    when = {"time": float(horizon.times[row]), "date": date_of(horizon.times[row], observation.clock)}
                    values.append({"group": group, "channel": channel, **when, **figures(paths[:, row, c])})
        held_out = {channel: _record(record) for channel, record in self.forecast.records.items()}
        return {
            "until": float(horizon.times[-1]),
            "values": values,
            "held_out": held_out,
            "held_out_runs": self.forecast.tests,
            "beyond_runs": self.forecast.beyond,
        }

    def _quantity(self, one: Quantity) -> dict[str, Any]:
        """For a panel, over all its series together."""
        has_value = bool(np.isfinite(one.draws).any())
        return {
            **(figures(one.draws.ravel()) if has_value else {}),
            "determined": has_value and one.record is None,
            "undefined": one.undefined,
            "held_out": one.record and _record(one.record),
            "beyond_runs": one.beyond,
        }


def _record(record: Record) -> dict[str, Any]:
    return {"coverage_90": record.coverage, "interval_score": record.interval_score, "too_narrow": record.too_narrow}
