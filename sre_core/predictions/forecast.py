"""Forecasts of the data, from stored runs that go on past the data's end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.predictions.conditional import Conditional
from sre_core.predictions.predictor import Predictor, is_beyond
from sre_core.predictions.scoring import coverage_of_draws
from sre_core.predictions.situation import Situation
from sre_core.series.horizon import Horizon
from sre_core.series.values.noise import Noise
from sre_core.store.summary import Coverage


@dataclass(frozen=True)
class Forecast:
    paths: Array
    """(series, draws, times, channels) over the horizon's times, and NaN but in its future cells."""
    records: dict[str, Coverage]
    """By channel, on the held-out runs most like the data."""
    tests: int
    beyond: bool
    """Whether the data's present state is unlike that of any run."""


def forecast(
    situation: Situation, horizon: Horizon, futures: Array, noise: tuple[Noise, ...], rng: np.random.Generator
) -> Forecast:
    """`futures` are the runs' values (n, times, channels) before `noise`, which is known and so need not be learnt."""
    observation, future = situation.observation, horizon.future
    channels = np.flatnonzero(future.any(axis=0)).tolist()
    asked = [situation.asked(c) for c in channels]
    predictor = Predictor(tuple(Conditional.of(situation.known(c), futures[:, future[:, c], c]) for c in channels))
    predictor, values = predictor.tuned(asked), situation.values()
    paths = np.full((len(asked[0].main), *future.shape), np.nan)
    for c, x in zip(channels, predictor.draw(asked, rng.uniform(size=len(paths)), rng), strict=True):
        if drifting := situation.drifting:
            drift = drifting.ahead(c, horizon.times[future[:, c]], rng)
            paths[:, future[:, c], c] = drifting.scales[c].seen(noise[c], x, drift, values, rng)
        else:
            paths[:, future[:, c], c] = _noisy(noise[c], x, values, rng)
    trial, records = predictor.trial(asked, rng), {}
    for c, part, x in zip(channels, predictor.parts, trial.draws, strict=True):
        # The truth goes first, and gets its noise as each draw does.
        stacked = np.r_[part.values[None, trial.rows], x]
        own = situation.prior.named(np.tile(situation.runs.theta[trial.rows], (len(stacked), 1)))
        data = _noisy(noise[c], stacked.reshape(-1, x.shape[2]), own, rng).reshape(stacked.shape)
        records[observation.channels[c]] = coverage_of_draws(data[1:], data[0])
    paths = paths.reshape(len(observation.values), -1, *future.shape)
    beyond = any(is_beyond(part.known, own) for part, own in zip(predictor.parts, asked, strict=True))
    return Forecast(paths, records, len(trial.rows), beyond)


def _noisy(noise: Noise, x: Array, values: Mapping[str, Any], rng: np.random.Generator) -> Array:
    return noise.draw(noise.within_range(x, values), values, rng)
