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
_BLOCKS, _RIVALS = 16, 4
"""In the trial, each held-out run must pick its own parameters from so many."""
_CLEARLY = 1.5
"""Standard errors."""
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
        """If it applies, and if it tells held-out runs' parameters apart as well as the pool does."""
        runs = source.runs.take(np.flatnonzero(layout.valid(source.runs.series) & source.first)[-_RUNS:])
        places = {z.tobytes(): i for i, z in enumerate(held_out.z)}
        tested = np.flatnonzero([z.tobytes() in places for z in runs.z])[: _BLOCKS * _RIVALS]
        halves = tested[: len(tested) // (2 * _RIVALS) * 2 * _RIVALS].reshape(2, -1)
        if runs.latent is None or not (source.noise and halves.size):
            return None
        if not len(rows := _steps(source, runs.latent, layout)):
            return None
        used = np.array([~np.isin(np.arange(len(runs)), half) for half in (tested[:0], *halves)])
        c, own = coordinates(runs.z, prior)[:, source.columns], curves(prior).only(source.columns)
        fits = Dynamics.of(runs.latent[:, rows], layout.times[rows], c, own, used)
        whole, data = cls(fits[0], rows, source.columns, source.noise), layout.fill(runs.series)
        twice = whole.estimates(data[again := np.tile(halves[0], 2)], layout, prior, runs.z[again]).reshape(2, -1)
        # Enough for a variance of about ½, which falls in proportion.
        whole = replace(whole, particles=int(_PARTICLES * np.clip(np.var(twice[0] - twice[1]), 1, _MORE)))
        series, points = (
            np.repeat(halves, _RIVALS, axis=1),
            np.tile(halves.reshape(2, -1, _RIVALS), _RIVALS).reshape(2, -1),
        )
        trials = zip(fits[1:], series, points, strict=True)
        ours = [replace(whole, dynamics=fit).estimates(data[i], layout, prior, runs.z[j]) for fit, i, j in trials]
        pooled = held_out.logits[tuple([places[z.tobytes()] for z in runs.z[x.ravel()]] for x in (series, points))]
        return replace(whole, share=share) if (share := _share(np.concatenate(ours), pooled)) else None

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


def _steps(source: Source, latent: Array, layout: Layout) -> Array:
    """The times at which the runs hold every channel; or none, if the filter does not apply."""
    rows, noise = np.flatnonzero((layout.mask | (np.ptp(latent, axis=0) > 0)).all(axis=1)), source.noise
    is_noisy = all(one.family for one in noise) and not source.deterministic
    is_enough = len(latent) >= _FEWEST_RUNS and len(rows) >= _FEWEST_STEPS
    is_small = len(noise) <= _CHANNELS and len(rows) * len(noise) <= _CELLS
    is_whole = not np.delete(layout.mask, rows, 0).any() and np.isfinite(latent[:, rows]).all()
    return rows if is_noisy and is_enough and is_small and is_whole else rows[:0]


def _share(ours: Array, pooled: Array) -> float:
    """From both log likelihoods, of each run in a block at each of its z."""

    def scores(share: float) -> Array:
        logits = (share * ours + (1 - share) * pooled).reshape(-1, _RIVALS, _RIVALS)
        return np.concatenate([np.maximum(information(one), -3) for one in logits])

    # The filter's own noise tells against it here, and is smoothed away later. So it need only not be clearly worse.
    shares = 1.0, 0.5, 0.0
    behind = max(map(scores, shares), key=np.mean) - np.array([scores(share) for share in shares])
    return shares[np.argmax(behind.mean(axis=1) <= _CLEARLY * behind.std(axis=1) / np.sqrt(behind.shape[1]))]
