"""The model's bands around the data, from the best that the folder's runs allow. Nothing here calls the simulator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sre_core.arrays import Array, stacked
from sre_core.checks.predictive import FEWEST, Band, Predictive
from sre_core.estimators.allowing.inference import Allowance
from sre_core.estimators.runs import Runs
from sre_core.estimators.space import smooth_inputs
from sre_core.measurement.dense import Dense, by_channel
from sre_core.model_error.paths import onward
from sre_core.predictions.outputs import emulated
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior, as_numbers
from sre_core.rounds.design import Round
from sre_core.run.experiment import Experiment, measuring_of
from sre_core.sampling.posterior import Posterior
from sre_core.series.labelled import Series
from sre_core.series.values.noise import Noise
from sre_core.store.simulations import Record

_RUNS = 300
"""Those nearest the posterior. The cost of a fit is the cube of their number."""
_DRAWS, _LEAST_DRAWS, _VALUES = 2000, 200, 2_000_000
"""Fewer draws for long series, so as to keep to about so many values."""
_MOST_VALUES, _FEWEST_PATHS = 10_000_000, 50
"""Past so many values, memory matters more. A band's points then pool many times each, so fewer paths will do."""
_NEAREST = 10
_TRIED = 3
"""Runs that show what the simulator's times are."""

_Stored = Sequence[tuple[Record, Array]]


def predictive(
    experiment: Experiment, posterior: Posterior, extra: Sequence[Round], error: Allowance | None = None
) -> Predictive:
    """From the `extra` runs at posterior draws; or else from an emulator of the others; or else from the nearest."""
    study, columns = experiment.study, experiment.problem.columns
    stored, draws = _valid(experiment, experiment.stored_runs()), posterior.z[:, columns]
    order = np.argsort(Gaussian.of(draws).radius(np.array([z for _, z in stored])))
    stored = [stored[i] for i in order[: min(_RUNS, _paths(study.observation.layout.mask.size))]]
    params = study.prior.as_dict(as_numbers(posterior.draws)[0])
    dense = Dense.of(study.measurement, _outputs(stored[:_TRIED]), params, study.inference.ended_early)
    drawing = _Drawing(experiment, posterior, error, dense, np.random.default_rng([study.inference.seed, 5]))
    if len(fresh := _valid(experiment, experiment.stored_runs(extra))) >= FEWEST:
        return Predictive(drawing.bands(drawing.repeated(fresh)), "fresh", len(fresh))
    z, middle = np.array([z for _, z in stored]), np.median(draws, axis=0)
    surrounded = (z.min(axis=0) <= middle).all() and (middle <= z.max(axis=0)).all()
    if surrounded and (data := drawing.emulated(stored)) is not None:
        return Predictive(drawing.bands(data), "emulator", len(stored))
    return Predictive(drawing.bands(drawing.repeated(stored[:_NEAREST])), "nearest", len(stored[:_NEAREST]))


def _paths(values: int) -> int:
    return max(_FEWEST_PATHS, _MOST_VALUES // values)


def _valid(experiment: Experiment, stored: _Stored) -> _Stored:
    """The observation is taken to be a run that succeeded, and did not end early if that counts as failing."""
    study, found = experiment.study, [pair for pair in stored if pair[0].status == "ok"]
    if study.inference.ended_early != "fail":
        return found
    return [pair for pair in found if study.measurement.is_finite(experiment.latent(pair[0]))]


def _outputs(stored: _Stored) -> list[Series]:
    return [record.series for record, _ in stored if record.series]


@dataclass(frozen=True)
class _Drawing:
    """Ways to get data (draws, values) like those at posterior draws."""

    experiment: Experiment
    posterior: Posterior
    error: Allowance | None
    dense: Dense
    rng: np.random.Generator

    @cached_property
    def count(self) -> int:
        values = sum(map(len, self.dense.times))
        return min(int(np.clip(_VALUES // values, _LEAST_DRAWS, _DRAWS)), _paths(values))

    @property
    def is_declared(self) -> bool:
        """Then the noise is known and cheap to draw. A user's function is neither."""
        return bool(self.experiment.study.measurement.noise)

    def bands(self, data: Array) -> list[Band]:
        return [Band.of(*pair) for pair in zip(self.dense.times, by_channel(data, self.dense.times), strict=True)]

    def repeated(self, stored: _Stored) -> Array:
        """Each run, measured several times."""
        copies = -(-(self.count if self.is_declared else min(self.count, _LEAST_DRAWS)) // len(stored))
        return self._measured(stored, copies, self._draw).series

    def emulated(self, stored: _Stored) -> Array | None:
        study, rows = self.experiment.study, self.rng.integers(len(self.posterior.z), size=self.count)
        draws = self.posterior.z[rows]
        if not self.is_declared:
            runs = self._measured(stored, 1, self.dense.draw)
            data = self._emulated(study.prior, runs.z, runs.series, draws)
            return None if data is None else self._drifted(data, {}, self.rng, rows)
        z, columns = np.array([z for _, z in stored]), self.experiment.problem.columns
        latents = self._emulated(study.simulated, z, self._latents(stored), draws[:, columns])
        values = study.prior.named(as_numbers(self.posterior.draws)[rows])
        return None if latents is None else self._draw(latents, values, self.rng, rows)

    def _draw(
        self, latents: Array, values: Mapping[str, Any], rng: np.random.Generator, rows: Array | None = None
    ) -> Array:
        if self.error and self.is_declared:
            return self._drifted(latents, values, rng, rows)
        return self._drifted(self.dense.draw(latents, values, rng), values, rng, rows)

    def _drifted(self, x: Array, values: Mapping[str, Any], rng: np.random.Generator, rows: Array | None) -> Array:
        """With a fresh drift as at these posterior draws, or at any; and then with the noise, if that is declared."""
        if not (error := self.error):
            return x
        errors, found = error.lasting.take(rng.integers(len(error.z), size=len(x)) if rows is None else rows), []
        noise = self.experiment.study.measurement.noise or [Noise()] * len(self.dense.times)
        for c, (own, times) in enumerate(zip(by_channel(x, self.dense.times), self.dense.times, strict=True)):
            found.append(
                error.discrepancy.prior.scales[c].seen(noise[c], own, onward(errors, c, times, rng), values, rng)
            )
        return np.hstack(found)

    def _emulated(self, prior: Prior, z: Array, x: Array, draws: Array) -> Array | None:
        """None if too few runs are whole. A simulator may give no value at times that have no data."""
        known = np.isfinite(x).mean(axis=0) > 0.5
        whole = np.isfinite(x[:, known]).all(axis=1)
        pairs = zip(by_channel(x[whole], self.dense.times), by_channel(known, self.dense.times), strict=True)
        channels = [values[:, own] for values, own in pairs]
        if whole.sum() < FEWEST or not all(values.size for values in channels):
            return None
        inputs, asked = (smooth_inputs(own, prior) for own in (z[whole], draws))
        found = np.full((len(draws), x.shape[1]), np.nan)
        found[:, known] = np.hstack(emulated(inputs, channels, asked, self.rng))
        return found

    def _latents(self, stored: _Stored) -> Array:
        return stacked(self.dense.latent, _outputs(stored))

    def _measured(self, stored: _Stored, copies: int, draw: Callable[..., Array]) -> Runs:
        """With the measurement's parameters drawn from the posterior, given each run's own."""
        parts = (
            np.array([record.theta for record, _ in stored]),
            np.array([z for _, z in stored]),
            self._latents(stored),
        )
        theta, z, latents = (np.repeat(part, copies, axis=0) for part in parts)
        measuring = replace(measuring_of(self.experiment.study), draw=draw)
        return measuring.runs(theta, z, latents, self.rng, Gaussian.of(self.posterior.z))
