"""Forecasts of the data, from stored runs that go on past the data's end."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.identities import conserved
from sre_core.predictions.conditional import Conditional
from sre_core.predictions.paths import Paths
from sre_core.predictions.predictor import Predictor, is_beyond
from sre_core.predictions.scoring import coverage_of_draws
from sre_core.predictions.situation import Situation
from sre_core.series.horizon import Horizon
from sre_core.series.values.noise import Noise
from sre_core.store.summary import Coverage


@dataclass(frozen=True)
class Forecast:
    situation: Situation
    horizon: Horizon
    noise: tuple[Noise, ...]
    before_noise: Array
    """(rows of `situation.asked`, times, channels) over the horizon's times, and NaN but in its future cells."""
    seed: int
    """Of the noise and the drift, which every scenario shares."""
    records: dict[str, Coverage]
    """By channel, on the held-out runs most like the data."""
    tests: int

    @cached_property
    def paths(self) -> Array:
        """As the data will show them, (series, draws, times, channels)."""
        return self.seen(self.before_noise, {})

    @cached_property
    def beyond(self) -> bool:
        """Whether the data's present state is unlike that of any run."""
        channels = np.flatnonzero(self.horizon.future.any(axis=0)).tolist()
        return any(is_beyond(self.situation.known(c), self.situation.asked(c)) for c in channels)

    def seen(self, x: Array, changes: Mapping[str, Any]) -> Array:
        """The `paths` of other values before the noise, with these changes to the measurement's parameters."""
        future, values, found = self.horizon.future, self.situation.values() | dict(changes), x.copy()
        for c in np.flatnonzero(future.any(axis=0)).tolist():
            own, rng = x[:, future[:, c], c], np.random.default_rng([self.seed, c])
            if drifting := self.situation.drifting:
                drift = drifting.ahead(c, self.horizon.times[future[:, c]], rng)
                found[:, future[:, c], c] = drifting.scales[c].seen(self.noise[c], own, drift, values, rng)
            else:
                found[:, future[:, c], c] = _noisy(self.noise[c], own, values, rng)
        return found.reshape(len(self.situation.observation.values), -1, *future.shape)


def regressed(
    situation: Situation, horizon: Horizon, futures: Array, noise: tuple[Noise, ...], rng: np.random.Generator
) -> Forecast:
    """`futures` are the runs' values (n, times, channels) before `noise`, which is known and so need not be learnt."""
    future = horizon.future
    channels = np.flatnonzero(future.any(axis=0)).tolist()
    asked = [situation.asked(c) for c in channels]
    predictor = Predictor(tuple(Conditional.of(situation.known(c), futures[:, future[:, c], c]) for c in channels))
    predictor, drawn = predictor.tuned(asked), np.full((len(asked[0].main), *future.shape), np.nan)
    for c, x in zip(channels, predictor.draw(asked, rng.uniform(size=len(drawn)), rng), strict=True):
        drawn[:, future[:, c], c] = x
    trial = predictor.trial(asked, rng)
    tried = dict(zip(channels, trial.draws, strict=True))
    return _judged(situation, horizon, conserved(drawn, futures), tried, trial.rows, futures, noise, rng)


def of_paths(
    paths: Paths,
    horizon: Horizon,
    drawn: Array,
    trial: Array,
    futures: Array,
    noise: tuple[Noise, ...],
    rng: np.random.Generator,
) -> Forecast:
    """The paths, their trial's and the runs, each as (…, times, channels) before `noise`."""
    future, trial = horizon.future, trial.reshape(-1, len(paths.tested), *horizon.future.shape)
    tried = {c: trial[:, :, future[:, c], c] for c in np.flatnonzero(future.any(axis=0)).tolist()}
    return _judged(paths.situation, horizon, np.where(future, drawn, np.nan), tried, paths.tested, futures, noise, rng)


def _judged(
    situation: Situation,
    horizon: Horizon,
    drawn: Array,
    tried: dict[int, Array],
    tested: Array,
    futures: Array,
    noise: tuple[Noise, ...],
    rng: np.random.Generator,
) -> Forecast:
    """`tried` has each channel's draws (draws, tested runs, steps)."""
    records = {}
    for c, x in tried.items():
        # The truth goes first, and gets its noise as each draw does.
        stacked = np.r_[futures[None, tested][:, :, horizon.future[:, c], c], x]
        own = situation.prior.named(np.tile(situation.runs.theta[tested], (len(stacked), 1)))
        data = _noisy(noise[c], stacked.reshape(-1, x.shape[2]), own, rng).reshape(stacked.shape)
        records[situation.observation.channels[c]] = coverage_of_draws(data[1:], data[0])
    return Forecast(situation, horizon, noise, drawn, int(rng.integers(2**32)), records, len(tested))


def _noisy(noise: Noise, x: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
    return noise.draw(noise.within_range(x, values), values, rng)
