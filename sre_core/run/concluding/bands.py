"""The model's bands around the data, from the best that the folder's runs allow. Nothing here calls the simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sre_core.arrays import Array, stacked
from sre_core.checks.predictive import FEWEST, Band, Predictive
from sre_core.estimators.runs import Runs
from sre_core.estimators.space import smooth_inputs
from sre_core.measurement.dense import Dense, by_channel
from sre_core.predictions.outputs import emulated
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.rounds.design import Round
from sre_core.run.experiment import Experiment, measuring_of
from sre_core.sampling.posterior import Posterior
from sre_core.series.labelled import Series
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


def predictive(experiment: Experiment, posterior: Posterior, extra: Sequence[Round]) -> Predictive:
    """From the `extra` runs at posterior draws; or else from an emulator of the others; or else from the nearest."""
    study, columns = experiment.study, experiment.problem.columns
    stored, draws = _valid(experiment, experiment.stored_runs()), posterior.z[:, columns]
    order = np.argsort(Gaussian.of(draws).radius(np.array([z for _, z in stored])))
    stored = [stored[i] for i in order[: min(_RUNS, _paths(study.observation.layout.mask.size))]]
    params = study.prior.as_dict(posterior.draws.to_numpy(float)[0])
    dense = Dense.of(study.measurement, _outputs(stored[:_TRIED]), params, study.inference.ended_early)
    drawing = _Drawing(experiment, posterior, dense, np.random.default_rng([study.inference.seed, 5]))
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
        return self._measured(stored, copies).series

    def emulated(self, stored: _Stored) -> Array | None:
        study, rows = self.experiment.study, self.rng.integers(len(self.posterior.z), size=self.count)
        draws = self.posterior.z[rows]
        if not self.is_declared:
            runs = self._measured(stored, 1)
            return self._emulated(study.prior, runs.z, runs.series, draws)
        z, columns = np.array([z for _, z in stored]), self.experiment.problem.columns
        latents = self._emulated(study.simulated, z, self._latents(stored), draws[:, columns])
        values = study.prior.named(self.posterior.draws.to_numpy(float)[rows])
        return None if latents is None else self.dense.draw(latents, values, self.rng)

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

    def _measured(self, stored: _Stored, copies: int) -> Runs:
        """With the measurement's parameters drawn from the posterior, given each run's own."""
        parts = (
            np.array([record.theta for record, _ in stored]),
            np.array([z for _, z in stored]),
            self._latents(stored),
        )
        theta, z, latents = (np.repeat(part, copies, axis=0) for part in parts)
        measuring = replace(measuring_of(self.experiment.study), draw=self.dense.draw)
        return measuring.runs(theta, z, latents, self.rng, Gaussian.of(self.posterior.z))
