"""Model error where the noise is the simulator's own, so that no likelihood can be written down.

An emulator of the runs' data lets the filter look for a drift and for outliers. It is only roughly right about the
noise, so its odds are lowered as far as the runs themselves seem to show either. Outliers are then left out, the
drift is laid over the runs, and the method is fitted again.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, logsumexp

from sre_core.arrays import Array, finite
from sre_core.emulator.channels import Channels
from sre_core.emulator.fitting import Output, Recipe
from sre_core.emulator.link import Chooser, links
from sre_core.emulator.model import Emulator
from sre_core.estimators.allowing.inference import DRIFT_POWER, DRIFT_PRIOR, OUTLIER
from sre_core.estimators.runs import Runs
from sre_core.estimators.source import Source
from sre_core.estimators.space import smooth_inputs
from sre_core.model_error.discrepancy import Discrepancy, data_cells, data_curves, in_order, scales_of_data
from sre_core.model_error.filtering import Cells, Curves, Errors, log_likelihood
from sre_core.model_error.paths import departures, laid_over
from sre_core.model_error.scales import ErrorPrior
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior, log_normal
from sre_core.rounds.plan import prior_draws
from sre_core.sampling.tempering import temper
from sre_core.series.layout import Layout

_RUNS, _VALUES, _FEWEST_RUNS = 200, 2_000_000, 40
"""Those nearest the posterior are emulated: so many, or fewer so as to keep to so many values."""
_TRIALS, _FOLDS = 40, 5
"""Of those runs, which stand in for the observation, a fold at a time."""
_POINTS, _PARTICLES = 64, 200
"""Of the error's prior, for the odds; and of its posterior."""
_STEADY = _POINTS // 8
"""Of those points, which are also tried without their drift."""
_USUAL = 0.9
"""Log odds count from this quantile of the trials', and in units of how far the highest lies above it."""
_SERIES = 10
"""Of a panel, that the odds rest on."""
_MOST_LEFT_OUT = 0.25
"""Of a channel's times. More outliers than that are no outliers."""
_STEP = 0.1


@dataclass(frozen=True)
class Search:
    """For error in one observation, around the best of its posterior's draws."""

    layout: Layout
    runs: Array
    """Their data, nearest first."""
    inputs: Array
    best: Array
    """The emulator's inputs at those runs, and at that draw."""
    recipe: Recipe
    emulator: Emulator
    discrepancy: Discrepancy

    @classmethod
    def of(cls, source: Source, prior: Prior, layout: Layout, panel: Array, draws: Array) -> "Search":
        valid, posterior = np.flatnonzero(layout.valid(source.runs.series) & source.first), Gaussian.of(draws)
        count = int(np.clip(_VALUES // layout.mask.sum(), _FEWEST_RUNS, _RUNS))
        rows = valid[np.argsort(posterior.radius(source.runs.z[valid]))[:count]]
        series, frame = layout.fill(source.runs.series[rows]), Gaussian.of(smooth_inputs(source.runs.z[rows], prior))

        def inputs(z: Array) -> Array:
            return frame.whiten(smooth_inputs(z, prior))

        chooser, channels = Chooser(own := inputs(source.runs.z[rows])), Channels(layout.mask.sum(axis=0))
        outputs = [Output(x, chooser.best(x, links(x))[1]) for x in channels.split(in_order(series, layout))]
        recipe, scales = Recipe.of(own, outputs), scales_of_data(panel, series, layout)
        emulator = recipe.fit().emulator
        discrepancy = Discrepancy(
            data_cells(panel, layout, emulator.link, scales),
            lambda z: data_curves(emulator(inputs(z)), emulator, layout, scales),
            ErrorPrior(scales, layout.times),
            emulator.link(in_order(panel, layout)),
        )
        # A vague posterior's middle may fit the data badly, and all would then look like error.
        some = draws[:: 1 + len(draws) // _PARTICLES]
        first = replace(discrepancy, cells=_first_series(discrepancy.cells))
        best = (
            first.log_likelihood(some, discrepancy.prior(np.zeros((len(some), len(discrepancy.prior))))).sum(0).argmax()
        )
        return cls(layout, series, own, inputs(some[[best]]), recipe, emulator, discrepancy)

    @property
    def linearised(self) -> Discrepancy:
        """Around the best draw, whatever z is."""
        return replace(self.discrepancy, curves=lambda z: self._curves.take(np.zeros(len(z), dtype=int)))

    @cached_property
    def chances(self) -> tuple[float, float]:
        """Of outliers, and of a drift."""
        odds = _log_odds(self._logs(self._cells, self._curves))
        if odds.max() > 0:
            trials = np.vstack([self._trials(fold) for fold in range(_FOLDS)])
            usual, top = _by_chance(trials, len(self._cells.low))
            odds = (odds - usual) / np.maximum(1, top - usual)
        outliers, drift = expit(odds + logit(DRIFT_PRIOR))
        return float(outliers), float(drift)

    def errors(self, drifting: bool, count: int, rng: np.random.Generator) -> Errors:
        """Posterior draws, with a drift or without."""
        prior = self.discrepancy.prior

        def errors(z: Array) -> Errors:
            return prior(z) if drifting else prior(z).steady()

        def target(z: Array) -> Array:
            return log_normal(z) + _log_likelihood(self._cells, self._curves, errors(z))

        z = temper(target, Gaussian(np.zeros(len(prior)), np.eye(len(prior))), rng, _PARTICLES).z
        return errors(z[rng.integers(len(z), size=count)])

    def without_outliers(self, errors: Errors, rng: np.random.Generator) -> Layout:
        """With gaps where some series has one."""
        rows, cells = np.arange(min(_POINTS, len(errors.share))), self.discrepancy.cells
        found = (
            departures(cells, g, self._curves.take(0 * rows), errors.take(rows), rng) for g in range(len(cells.low))
        )
        mask = self.layout.mask.copy()
        mask.T[self.layout.mask.T] = np.all([one.outlying.mean(axis=0) < OUTLIER for one in found], axis=0)
        few = mask.sum(axis=0) >= np.maximum(2, (1 - _MOST_LEFT_OUT) * self.layout.mask.sum(axis=0))
        return replace(self.layout, mask=np.where(few, mask, self.layout.mask))

    def drifted(self, source: Source, errors: Errors, rng: np.random.Generator) -> Source:
        """With a drift of its own laid over each run, and so much larger as stands in for `DRIFT_POWER`."""
        errors = errors._replace(size=errors.size / np.sqrt(DRIFT_POWER))

        def changed(runs: Runs) -> Runs:
            own = errors.take(rng.integers(len(errors.share), size=len(runs)))
            return Runs(runs.theta, runs.z, laid_over(runs.series, self.discrepancy.prior, own, rng))

        return replace(source, runs=changed(source.runs), beyond=changed(source.beyond), noise=())

    @cached_property
    def _cells(self) -> Cells:
        return _first_series(self.discrepancy.cells)

    @cached_property
    def _curves(self) -> Curves:
        return self._around(self.emulator, self.best)

    def _around(self, emulator: Emulator, at: Array) -> Curves:
        """With μ's slopes as further factors, which integrates the parameters out to first order."""
        moments, steps = emulator(at), _STEP * np.eye(at.shape[1])
        slopes = (emulator(at + steps).mean - emulator(at - steps).mean) / (2 * _STEP)
        curves = data_curves(moments, emulator, self.layout, self.discrepancy.prior.scales)
        return curves._replace(factors=np.c_[curves.factors, (slopes / moments.size / np.sqrt(moments.shared)).T])

    def _trials(self, fold: int) -> list[Array]:
        """By a fit that has not seen them. Its factors would take in much of the noise of any run that it had."""
        held = np.arange(fold, min(_TRIALS, len(self.runs)), _FOLDS)
        emulator = self.recipe.fit(np.delete(np.arange(len(self.runs)), held)).emulator
        cells = data_cells(self.runs[held], self.layout, emulator.link, self.discrepancy.prior.scales)
        return [
            self._logs(self._cells._replace(low=low[None], high=high[None]), self._around(emulator, at[None]))
            for low, high, at in zip(cells.low, cells.high, self.inputs[held], strict=True)
        ]

    def _logs(self, cells: Cells, curves: Curves) -> Array:
        """Log likelihoods with no error, then at points with outliers alone, then at points with a drift as well."""
        prior = self.discrepancy.prior
        both = prior(prior_draws(0, np.arange(_POINTS), len(prior)))
        kinds = prior.none(1), both.steady().take(np.arange(_STEADY)), both
        return np.concatenate([_log_likelihood(cells, curves, errors) for errors in kinds])


def _log_odds(logs: Array) -> Array:
    """Of outliers over none; and of a drift as well, over outliers alone. Along the last axis."""
    means = [logsumexp(own, axis=-1) - np.log(own.shape[-1]) for own in np.split(logs, [1, 1 + _STEADY], axis=-1)]
    return np.diff(np.stack(means, axis=-1))


def _by_chance(trials: Array, series: int) -> Array:
    """The usual and the highest log odds that so many series get with no error, from the trials' log likelihoods.

    What the emulator gets wrong adds up over a panel: as √series if it is noise, and faster if it favours one drift
    in every series, which panels made of the trials show.
    """
    found = np.sqrt(series) * np.quantile(_log_odds(trials), [_USUAL, 1], axis=0).clip(0)
    if series == 1:
        return found
    picks = np.random.default_rng(0).integers(len(trials), size=(_TRIALS, series))
    return np.maximum(found, np.quantile(_log_odds(trials[picks].sum(axis=1)), [_USUAL, 1], axis=0))


def _first_series(cells: Cells) -> Cells:
    return cells._replace(low=cells.low[:_SERIES], high=cells.high[:_SERIES])


def _log_likelihood(cells: Cells, curves: Curves, errors: Errors) -> Array:
    """For one curve, and each of these errors."""
    return finite(log_likelihood(cells, curves.take(np.zeros(len(errors.share), dtype=int)), errors)).sum(axis=0)
