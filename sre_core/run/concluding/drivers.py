"""What drives a study's quantities and channels, from the runs that its folder holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array
from sre_core.estimators.space import smooth_inputs
from sre_core.predictions import sensitivity
from sre_core.predictions.answers import Answers
from sre_core.predictions.outputs import emulated
from sre_core.predictions.quantities import table
from sre_core.predictions.scenarios import usual_quantities
from sre_core.predictions.sensitivity import Indices, Sample
from sre_core.predictions.situation import FEWEST
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import as_numbers
from sre_core.report.drivers import RANDOMNESS, Course
from sre_core.run.experiment import Experiment, measuring_of
from sre_core.series.labelled import Series
from sre_core.series.tables.table import matching
from sre_core.store.simulations import Record

COLUMNS = ("quantity", "parameter", "first", "total", "error")
_RUNS, _NEAREST, _DRAWS = 600, 300, 2000
_CHANNELS, _TIMES = 6, 30


@dataclass(frozen=True)
class Drivers:
    experiment: Experiment
    held: Array
    """For one of several groups: its features, which follow the simulator's parameters in z."""

    @property
    def names(self) -> list[str]:
        """The prior's parameters."""
        names = self.experiment.study.prior.names
        return list(names[: len(names) - len(self.held)])

    def table(self, draws: pd.DataFrame, answers: Answers | None) -> pd.DataFrame:
        """Over the prior and over the posterior: by the `answers`' own draws of the quantities, if there are any."""
        given = {name: one.draws[0] for name, one in answers.quantities.items()} if answers else {}
        draws = answers.parameters if answers and given else draws
        with threadpool_limits(1):
            parts = {"prior": self.over_prior(), "posterior": self.over_posterior(draws, given)}
        return pd.concat([one.assign(over=over) for over, one in parts.items()], ignore_index=True)

    def over_prior(self) -> pd.DataFrame:
        rows, found = self._spread_out, []
        study, own = self.experiment.study, self._values(rows, 0)
        other = self._values(rows, 1) if len(study.prior) > len(study.simulated) else own
        for name, values in own.items():
            # A quantity that ignores the measurement's parameters is fitted without them.
            is_simulated = np.array_equal(values, other.get(name, values), equal_nan=True)
            sample, defined = self._sample(is_simulated), np.isfinite(values)
            if defined.sum() >= FEWEST and np.ptp(values[defined]):
                indices = sensitivity.over_prior(sample.take(defined), values[defined, None])
                found += self._rows(name, sample.prior.names, indices)
        return pd.DataFrame(found, columns=COLUMNS)

    def over_posterior(self, draws: pd.DataFrame, given: Mapping[str, Array] | None = None) -> pd.DataFrame:
        theta, found = as_numbers(draws[self.names]), []
        for name, values in (given or self._at_draws(theta[:_DRAWS])).items():
            defined = np.flatnonzero(np.isfinite(values))
            if len(defined) >= 4 * FEWEST and np.ptp(values[defined]):
                found += self._rows(name, self.names, sensitivity.over_posterior(theta[defined], values[defined]))
        return pd.DataFrame(found, columns=COLUMNS)

    def courses(self) -> list[Course]:
        outputs, found = self._outputs(self._spread_out), []
        if len(outputs) < FEWEST:
            return []
        like, sample = max(outputs, key=lambda one: one.times[-1]), self._sample(True)
        times = like.times[np.unique(np.linspace(0, len(like.times) - 1, _TIMES).round().astype(int))]
        for name in self._channels:
            values = np.array([_at(one, name, times) for one in outputs])
            whole = np.isfinite(values[:, known := np.isfinite(values).mean(axis=0) > 0.5]).all(axis=1)
            if whole.sum() >= FEWEST and (varies := known & (np.ptp(values[whole], axis=0) > 0)).sum() > 1:
                with threadpool_limits(1):
                    first = sensitivity.over_prior(sample.take(whole), values[whole][:, varies], with_error=False).first
                found.append(Course(name, times[varies], dict(zip(sample.prior.names, first[:-1], strict=False))))
        return found

    def _rows(self, quantity: str, names: Sequence[str], found: Indices) -> list[tuple[object, ...]]:
        """A parameter that is not among the `names` has no part in it."""
        *own, last = np.hstack(found).round(4).tolist()
        figures = dict.fromkeys(self.names, (0.0, 0.0, 0.0)) | dict(zip(names, own, strict=False))
        figures |= {} if self.experiment.is_deterministic else {RANDOMNESS: last}
        return [(quantity, name, *three) for name, three in figures.items()]

    @cached_property
    def _stored(self) -> list[tuple[Record, Array]]:
        return [pair for pair in self.experiment.stored_runs() if pair[0].status == "ok"]

    @cached_property
    def _channels(self) -> list[str]:
        """The first few simulated ones, beginning with those that the data see."""
        names = self._outputs(np.arange(1))[0].channels
        seen = [names[c] for name in self.experiment.study.wanted.channels for c in matching(name, names)]
        return list(dict.fromkeys([*seen, *names]))[:_CHANNELS]

    @cached_property
    def _z(self) -> Array:
        return np.array([z for _, z in self._stored])

    @cached_property
    def _weights(self) -> Array:
        """1 / the design's intensity. No run counts for more than two of the prior's own."""
        if self.experiment.study.whole:  # A group's z goes on with its features, which the design does not know.
            return np.ones(len(self._z))
        weights = 1 / self.experiment.intensity(self._z).clip(1e-9)
        return weights.clip(max=2 * np.quantile(weights, 0.9))

    @cached_property
    def _spread_out(self) -> Array:
        """Rows of the runs in random order, with those of crowded places last."""
        rng = np.random.default_rng(self.experiment.study.inference.seed)
        return np.argsort(rng.exponential(size=len(self._z)) / self._weights)[:_RUNS]

    def _sample(self, is_simulated: bool) -> Sample:
        study, rows = self.experiment.study, self._spread_out
        prior, z = (study.simulated, self._z[rows]) if is_simulated else (study.prior, self._whole(rows, 0)[1])
        return Sample(prior, z, self._weights[rows], not self.experiment.is_deterministic, self.held)

    def _whole(self, rows: Array, seed: int, near: Gaussian | None = None) -> tuple[Array, Array]:
        """θ and z of these runs, with the measurement's parameters drawn for them."""
        theta = np.array([self._stored[i][0].theta for i in rows])
        return measuring_of(self.experiment.study).completed(theta, self._z[rows], np.random.default_rng(seed), near)

    def _outputs(self, rows: Array) -> list[Series]:
        return [series for i in rows if (series := self._stored[i][0].series)]

    def _values(self, rows: Array, seed: int, near: Gaussian | None = None) -> dict[str, Array]:
        study = self.experiment.study
        params = (study.given_to() | study.prior.as_dict(theta) for theta in self._whole(rows, seed, near)[0])
        found = table(study.quantities or usual_quantities, self._outputs(rows), params)
        return {name: x for name, x in found.items() if study.quantities or name.partition(" ")[2] in self._channels}

    def _at_draws(self, theta: Array) -> dict[str, Array]:
        """By an emulator of the nearest runs."""
        prior, rng = self.experiment.study.prior, np.random.default_rng(0)
        z = prior.to_normal(np.c_[theta, np.tile(self.held, (len(theta), 1))], rng)
        rows = np.argsort((near := Gaussian.of(z)).radius(self._whole(np.arange(len(self._z)), 0, near)[1]))[:_NEAREST]
        inputs, found = smooth_inputs(self._whole(rows, 0, near)[1], prior), {}
        for name, values in self._values(rows, 0, near).items():
            if (defined := np.isfinite(values)).sum() >= FEWEST and np.ptp(values[defined]):
                found[name] = emulated(inputs[defined], [values[defined, None]], smooth_inputs(z, prior), rng)[0][:, 0]
        return found


def _at(run: Series, channel: str, times: Array) -> Array:
    """A run that ended early keeps its last value."""
    if channel not in run.channels:
        return np.full(len(times), np.nan)
    return np.interp(times, run.times, run.values[:, run.channels.index(channel)])
