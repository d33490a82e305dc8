"""A simulated series: labelling it, and reading it at an observation's times."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from sre_core.arrays import Array
from sre_core.series.observation import Observation
from sre_core.series.tables.table import matching
from sre_core.series.timing.dates import Clock
from sre_core.series.timing.times import times_of


class Misfit(Exception):
    """A simulator's output cannot be held against the observation. The message continues "The simulator …"."""


class EndedEarly(Misfit):
    """The output is fine, except that it stops before the observation does."""


def too_short(times: Array, starts_late: bool, need: str, keys: str) -> Misfit:
    """For output whose times do not cover a `need`, which those `keys` may have put in the wrong place."""
    span = f"covers the times {times[0]:g} to {times[-1]:g}, but {need}."
    if starts_late:
        return Misfit(f"{span} Start it earlier, or correct {keys}.")
    return EndedEarly(
        f"{span} Simulate for longer, or correct {keys}. "
        'If runs may stop by themselves, set ended_early = "hold", "zero" or "fail" under [inference].'
    )


@dataclass(frozen=True)
class Series:
    """Values (time, channels), whole. Empty `times` or `channels` mean that it is not labelled yet."""

    times: Array
    channels: tuple[str, ...]
    values: Array
    labels: tuple[str, ...] = ()
    """The dates or durations that it gave, if any. `times` then follow from them, by the observation's clock."""

    def on(self, clock: Clock) -> "Series":
        if not self.labels:
            return self
        times = times_of(self.labels, clock)
        return self if np.array_equal(times, self.times) else replace(self, times=times).labelled(times, ())

    def labelled(self, times: Array, channels: tuple[str, ...]) -> "Series":
        """With the given labels wherever it has none of its own, and in order of time."""
        times, channels = (self.times if len(self.times) else times), self.channels or channels
        if self.values.shape != (len(times), len(channels)):
            raise Misfit(
                f"returned the shape {self.values.shape}, but {len(times)} times and {len(channels)} channels "
                f"({', '.join(channels)}) were expected. Return that shape, "
                "label the array with `times` and `channels` "
                "under [simulator], or return a table with a time column."
            )
        if not np.isfinite(times).all():
            raise Misfit("returned times that are not finite numbers.")
        order = np.argsort(times, kind="stable")
        return Series(
            times[order], channels, self.values[order], shared(self.labels and tuple(self.labels[i] for i in order))
        )

    def to_frame(self) -> pd.DataFrame:
        """As a user's function gets it."""
        return pd.DataFrame(np.c_[self.times, self.values], columns=["time", *self.channels])


@lru_cache(64)
def shared(labels: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for all the runs that have these."""
    return labels


def align(series: Series, observation: Observation, ended_early: str | None) -> Array:
    """The observation's channels at its times, (T, C); linear between simulated times."""
    columns = [matching(name, series.channels) for name in observation.channels]
    if missing := [name for name, found in zip(observation.channels, columns, strict=True) if not found]:
        raise Misfit(
            f"returned the channels {list(series.channels)}, but {observation.source} has {missing[0]!r}. "
            "Under [observed], "
            'list the `channels` to use, or map them as { simulator_name = "column" }.'
        )
    values, wanted = series.values[:, [found[0] for found in columns]], observation.times
    times = _clock(series, observation)
    early, late = wanted[0] < times[0] - observation.slack, wanted > times[-1] + observation.slack
    if early or (late.any() and ended_early is None):
        need = f"{observation.source} runs from {wanted[0]:g} to {wanted[-1]:g}"
        raise too_short(times, early, need, "`origin` and `unit` under [observed]")
    before, share = _positions(times, observation)
    with np.errstate(invalid="ignore"):
        between = (1 - share) * values[before] + share * values[np.minimum(before + 1, len(times) - 1)]
    result = np.where(share > 0, between, values[before])
    if ended_early in ("zero", "fail"):
        result[late] = 0 if ended_early == "zero" else np.nan
    return result


def is_interpolated(series: Series, observation: Observation) -> bool:
    return bool(_positions(_clock(series, observation), observation)[1].any())


def _clock(series: Series, observation: Observation) -> Array:
    """An observation without a time column is matched row by row."""
    return series.times if observation.time_name else np.arange(float(len(series.times)))


def _positions(times: Array, observation: Observation) -> tuple[Array, Array]:
    """For each wanted time, the last row at or before it, and how far (T, 1) it lies towards the next."""
    wanted, slack = observation.times, observation.slack
    before = np.maximum(np.searchsorted(times, wanted + slack, side="right") - 1, 0)
    gap, offset = np.diff(times, append=np.inf)[before], wanted - times[before]
    return before, np.divide(offset, gap, out=np.zeros(len(wanted)), where=offset > slack)[:, None]
