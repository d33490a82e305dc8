"""Scoring a forecast of the rows that were kept out of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.predictions.scoring import crps, quantiles
from sre_core.series.horizon import Horizon, date_of
from sre_core.series.observation import Observation
from sre_core.store.summary import Validated


@dataclass(frozen=True)
class Validation:
    later: Observation
    paths: Array
    """(series, draws, times, channels), at the times of `later`."""

    @classmethod
    def of(cls, horizon: Horizon, paths: Array) -> "Validation":
        assert horizon.observation.later
        return cls(horizon.observation.later, paths[:, :, ~horizon.past])

    def frame(self) -> pd.DataFrame:
        """The content of `validation.csv`."""
        later, frames = self.later, []
        for member, group in enumerate(later.groups):
            for c, seen in self._channels():
                times, ends = later.times[seen], quantiles(self.paths[member][:, seen, c], [0.05, 0.5, 0.95])
                labels = {"group": group} if len(later.groups) > 1 else {}
                dates = {"date": [date_of(t, later.clock) for t in times]} if date_of(0, later.clock) else {}
                figures = dict(zip(("q05", "q50", "q95"), ends, strict=True))
                frames.append(
                    pd.DataFrame(
                        {
                            **labels,
                            "channel": later.channels[c],
                            "time": times,
                            **dates,
                            "observed": later.values[member, seen, c],
                            **figures,
                        }
                    )
                )
        return pd.concat(frames, ignore_index=True)

    def cases(self) -> dict[str, Array]:
        """By channel, a column for each value: itself, the least and most that it stands for, and its draws."""
        later = self.later
        ends = later.censoring.intervals(later.values) if later.censoring else (later.values, later.values)
        return {
            later.channels[c]: np.r_[
                [x[:, seen, c].ravel() for x in (later.values, *ends)], np.hstack(list(self.paths[:, :, seen, c]))
            ]
            for c, seen in self._channels()
        }

    def _channels(self) -> list[tuple[int, Array]]:
        return [(c, seen) for c, seen in enumerate(self.later.layout.mask.T) if seen.any()]


def scores(parts: Sequence[Validation]) -> dict[str, Validated]:
    """Over all the series of all the parts, which have as many draws each."""
    cases = [one.cases() for one in parts]
    joined = {name: np.hstack([own[name] for own in cases if name in own]) for one in cases for name in one}
    return {name: _scored(rows[3:], *rows[:3]) for name, rows in joined.items()}


def _scored(draws: Array, y: Array, low: Array, high: Array) -> Validated:
    """A censored value is held if its range meets the interval, and otherwise counts as the nearest that it could be.

    Errors that persist make coverage vary a lot. The draws vary in the same way, so they give its p-value.
    """
    least, middle, most = quantiles(draws, [0.05, 0.5, 0.95])
    y, coverage = np.where(low < high, middle.clip(low, high), y), ((low <= most) & (high >= least)).mean()
    usual = ((draws >= least) & (draws <= most)).mean(axis=1)
    return Validated(
        coverage=coverage,
        crps=crps(draws, y).mean(),
        nse=nse(middle, y),
        kge=kge(middle, y),
        values=len(y),
        p_value=(1 + (usual <= coverage).sum()) / (1 + len(usual)),
    )


def nse(predicted: Array, y: Array) -> float | None:
    """1 − mean squared error / Var y (Nash and Sutcliffe, 1970); None if y does not vary."""
    return float(1 - ((predicted - y) ** 2).mean() / y.var()) if np.ptp(y) else None


def kge(predicted: Array, y: Array) -> float | None:
    """1 − ‖(correlation, ratio of sds, ratio of means) − 1‖ (Gupta et al., 2009); None if a part is undefined."""
    if not (np.ptp(y) and np.ptp(predicted) and y.mean()):
        return None
    parts = np.array([np.corrcoef(predicted, y)[0, 1], predicted.std() / y.std(), predicted.mean() / y.mean()])
    return float(1 - np.linalg.norm(parts - 1))
