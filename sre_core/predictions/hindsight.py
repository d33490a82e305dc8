"""Earlier forecasts, held against the data that have come in since."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sre_core.predictions.scoring import coverage, interval_score
from sre_core.rounds.plan import BASELINE
from sre_core.series.horizon import date_of
from sre_core.series.observation import Observation
from sre_core.store.summary import Coverage


def scored(forecasts: Mapping[str, pd.DataFrame], observation: Observation) -> pd.DataFrame:
    """A row for each value that one of them forecast. They are `forecast.csv` tables, by when they were made.

    The weighted interval score is twice the mean pinball loss over the quantiles (Bracher et al., 2021).
    """
    truths, frames = _truths(observation), []
    for made, table in forecasts.items():
        # By date if possible, since time 0 moves when a file drops its oldest rows.
        keys = [key for key in ("group", "channel", "date" if "date" in table else "time") if key in table]
        if not set(keys) <= set(truths) or ("group" in truths) != ("group" in table):
            continue
        table = table[table["scenario"] == BASELINE].round({"time": 6}).merge(truths[[*keys, "observed"]], on=keys)
        errors = table["observed"] - table["value"]
        table["weighted_interval_score"] = 2 * errors * (table["quantile"] - (errors < 0))
        index = [key for key in ("group", "channel", "time", "date", "observed") if key in table]
        wide = table.pivot(index=index, columns="quantile", values="value").reindex(columns=[0.05, 0.5, 0.95])
        wide.columns = ["q05", "q50", "q95"]
        wide["weighted_interval_score"] = table.groupby(index)["weighted_interval_score"].mean()
        frames += [wide.reset_index().assign(made=made)] if len(wide) else []
    if not frames:
        return pd.DataFrame()
    found = pd.concat(frames, ignore_index=True)
    found["covered"] = found["observed"].between(found["q05"], found["q95"])
    found["interval_score"] = interval_score(*found[["q05", "q95", "observed"]].to_numpy(float).T)
    return found[["made", *found.columns.drop("made")]]


def records(scores: pd.DataFrame) -> dict[str, Coverage]:
    """By channel. Forecasts of one datum stand or fall together, so each datum counts as one case."""
    found = {}
    for channel, own in scores.groupby("channel") if len(scores) else ():
        datum = [key for key in ("group", "date" if "date" in own else "time") if key in own]
        wide = own.pivot(index=datum, columns="made", values=["q05", "q95", "observed"])
        found[str(channel)] = coverage(*(wide[key].to_numpy(float) for key in ("q05", "q95", "observed")))
    return found


def _truths(observation: Observation) -> pd.DataFrame:
    """Bounds such as "<5" are left out: they have no value to score."""
    values, censoring = observation.values, observation.censoring
    exact = np.equal(*censoring.intervals(values)) if censoring else np.isfinite(values)
    members, rows, channels = np.nonzero(exact)
    names, times = np.array(observation.channels, dtype=object), observation.times
    frame = pd.DataFrame({"channel": names[channels], "time": times[rows].round(6), "observed": values[exact]})
    if date_of(times[0], observation.clock):
        frame["date"] = np.array([date_of(time, observation.clock) for time in times], dtype=object)[rows]
    if len(observation.groups) > 1:
        frame["group"] = np.array(observation.groups, dtype=object)[members]
    return frame
