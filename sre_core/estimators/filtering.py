"""A likelihood by particle filter, for a random simulator that is seen through declared noise.

    p(y | θ, φ) = ∫ Π_t p(y_t | x_t, φ) · p(x_t | x_<t, θ) dx

The runs hold x, so its steps can be learnt where those of y cannot, as when a count of 0 hides a chaotic state. Each
value costs a filter, and is noisy. So it is worked out at a few hundred likely points, and smoothed.
"""

from dataclasses import dataclass, replace

import numpy as np

from sre_core.arrays import Array
from sre_core.emulator.dynamics.model import Dynamics
from sre_core.emulator.dynamics.particles import Reading, filtered
from sre_core.estimators.held_out import HeldOut, information
from sre_core.estimators.source import Source
from sre_core.estimators.space import coordinates, curves
from sre_core.estimators.training import Scorer
from sre_core.files.codec import stored
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior
from sre_core.regression.gaussian_process import Regression, length_scales, regressor
from sre_core.series.layout import Layout
from sre_core.series.values.noise import Noise

POINTS = 500
_PARTICLES, _MORE = 200, 5
"""And at most so many times as many, where its estimates are noisy."""
_CHANNELS, _CELLS, _RUNS = 4, 400, 400
"""The most channels, cells of the data, and runs. The pool is good where there are more steps to learn from."""
_FEWEST_RUNS, _FEWEST_STEPS = 40, 8
_BLOCKS, _RIVALS = 8, 6
"""In the trial, each held-out run must pick its own parameters from so many."""
_DEEPEST = 15
"""In nats below the best point. Lower values matter little, and are the noisiest."""


@stored("filtered surface")
@dataclass(frozen=True)
class Surface:
    """One series' log likelihood: a Gaussian process, which half the pool's keeps down away from its points."""

    series: Array
    frame: Gaussian
    regression: Regression
    ceiling: float
    share: float

    def __call__(self, z: Array, prior: Prior, pooled: Array) -> Array:
        smooth = self.regression(self.frame.whiten(coordinates(z, prior)))[:, 0]
        return self.share * np.minimum(smooth, self.ceiling + pooled / 2) + (1 - self.share) * pooled


@stored("filter")
@dataclass(frozen=True)
class Filter:
    dynamics: Dynamics
    rows: Array
    """The times that are its steps."""
    columns: Array
    """Where the simulator's parameters are in z."""
    noise: tuple[Noise, ...]
    share: float = 1.0
    """Of the log likelihood. The pool has the rest."""
    particles: int = _PARTICLES
    own: Surface | None = None
    """That of the observation which it was fitted for. Another's is worked out when it is asked for."""

    @classmethod
    def of(cls, source: Source, prior: Prior, layout: Layout, held_out: HeldOut) -> "Filter | None":
        """If it applies, and if it tells held-out runs' parameters apart better than the pool does."""
        runs, noise = source.runs.take(layout.valid(source.runs.series) & source.first), source.noise
        if runs.latent is None or source.deterministic or not (noise and all(one.family for one in noise)):
            return None
        rows = np.flatnonzero((layout.mask | (np.ptp(runs.latent, axis=0) > 0)).all(axis=1))
        is_small = len(noise) <= _CHANNELS and len(rows) * len(noise) <= _CELLS
        if (
            not is_small
            or len(runs) < _FEWEST_RUNS
            or len(rows) < _FEWEST_STEPS
            or np.delete(layout.mask, rows, 0).any()
        ):
            return None
        runs = runs.take(np.arange(len(runs))[-_RUNS:])
        assert runs.latent is not None
        if not np.isfinite(latent := runs.latent[:, rows]).all():
            return None
        places = {z.tobytes(): i for i, z in enumerate(held_out.z)}
        tested = np.flatnonzero([z.tobytes() in places for z in runs.z])[: min(_BLOCKS * _RIVALS, len(runs) // 3)]
        blocks = tested[: len(tested) // _RIVALS * _RIVALS].reshape(-1, _RIVALS)
        if not blocks.size:
            return None
        used, c = (
            np.array([np.ones(len(runs), dtype=bool), ~np.isin(np.arange(len(runs)), blocks)]),
            coordinates(runs.z, prior),
        )
        fits = Dynamics.of(latent, layout.times[rows], c[:, source.columns], curves(prior).only(source.columns), used)
        series, points = np.repeat(blocks, _RIVALS), np.tile(blocks, _RIVALS).ravel()
        trial = cls(fits[1], rows, source.columns, noise)
        twice = trial.estimates(layout.fill(runs.series)[np.tile(tested, 2)], layout, prior, runs.z[np.tile(tested, 2)])
        # Enough for a variance of about ½, which falls in proportion.
        trial = replace(
            trial, particles=int(_PARTICLES * np.clip(np.var(np.subtract(*twice.reshape(2, -1))), 1, _MORE))
        )
        ours = trial.estimates(layout.fill(runs.series)[series], layout, prior, runs.z[points])
        pooled = held_out.logits[tuple([places[z.tobytes()] for z in runs.z[x]] for x in (series, points))]

        def scores(share: float) -> Array:
            logits = (share * ours + (1 - share) * pooled).reshape(-1, _RIVALS, _RIVALS)
            return np.concatenate([np.maximum(information(one), -3) for one in logits])

        # Its own noise tells against it here, and is smoothed away later. So half of it need only be no worse.
        whole, half = scores(1) - scores(0), scores(0.5) - scores(0)
        share = 1.0 if whole.mean() > 0 else 0.5 if half.mean() > -half.std() / np.sqrt(len(half)) else 0.0
        return replace(trial, dynamics=fits[0], share=share) if share else None

    def estimates(self, series: Array, layout: Layout, prior: Prior, z: Array) -> Array:
        """Of the log likelihood, for each row of z and of the series."""
        values, steps = prior.named(prior.from_normal(z)), np.eye(len(self.rows))
        readings = [
            Reading.of(c, steps[seen[self.rows]], noise, values, series, layout, c)
            for c, (noise, seen) in enumerate(zip(self.noise, layout.mask.T, strict=True))
        ]
        c = coordinates(z, prior)[:, self.columns]
        return filtered(self.dynamics, c, readings, self.particles, 0, np.random.default_rng(0)).log_likelihood

    def surface(self, series: Array, layout: Layout, prior: Prior, pool: Scorer, z: Array) -> Surface:
        """For one series, given the pool's log likelihood and `POINTS` that cover its posterior with room to spare."""
        logs = self.estimates(np.broadcast_to(series, (len(z), *series.shape)), layout, prior, z)
        frame, logs = Gaussian.of(coordinates(z, prior)), (logs - np.quantile(logs, 0.9)).clip(-3 * _DEEPEST)[:, None]
        guess = logs - regressor(white := frame.whiten(coordinates(z, prior)))(logs)[1]
        weights = 1 / (1 + (guess.max() - guess[:, 0]) ** 2 * 9 / _DEEPEST**2) ** 2
        regression, left = regressor(white, length_scales(white, logs, weights), weights)(logs)
        return Surface(
            series, frame, regression, float(np.quantile((logs - left)[:, 0] - pool(z) / 2, 0.995)), self.share
        )
