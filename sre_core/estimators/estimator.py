"""A fitted estimator: posteriors, proposals, and its files."""

from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators import methods, saving
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.temperature import Temperature
from sre_core.estimators.training import Ratio, Scorer
from sre_core.estimators.validity import EventProbability
from sre_core.files import formats
from sre_core.files.places import Place, locate
from sre_core.priors.gaussian import Gaussian, Region
from sre_core.priors.prior import Prior, log_normal
from sre_core.rounds.proposal import Proposal, cover
from sre_core.sampling.posterior import DRAWS, Posterior, particles_for, sample
from sre_core.sampling.tempering import LogDensity, temper
from sre_core.series.layout import Layout


@dataclass(frozen=True)
class Estimator:
    """The posterior is prior × r × P(valid | θ), and zero where no run lies near."""

    prior: Prior
    method: str
    ratio: Ratio
    layout: Layout
    held_out: HeldOut
    frame: Gaussian
    """The Gaussian of the training runs."""
    reach: float
    """The whitened radius beyond which kernel features go flat, and the density is taken as zero."""
    validity: EventProbability | None
    region: Region | None
    aimed_at: Array | None
    """The only observation that an estimator with a region serves."""
    temperature: Temperature = field(default_factory=Temperature)

    def posterior(self, observed: ArrayLike, seed: int = 0, draws: int = DRAWS) -> Posterior:
        """Draws given one series (time, channels), or a panel (series, time, channels) that shares one θ."""
        if draws < 1:
            raise InputError(f"draws must be at least 1, not {draws}.")
        panel, rng = as_panel(observed, self.layout.mask.shape), np.random.default_rng(seed)
        with threadpool_limits(1):
            return sample(self._target(panel), self.frame, self.prior, rng, draws, len(panel))

    def propose(self, observed: ArrayLike, seed: int = 0) -> Proposal:
        """Where the next round should simulate: a cover of prior × √r, about twice the posterior's variance."""
        panel = as_panel(observed, self.layout.mask.shape)
        return Proposal(self.prior, cover(self.wide_draws(panel, seed)), panel)

    def wide_draws(self, panel: Array, seed: int) -> Array:
        """z from prior × √r."""
        rng, particles = np.random.default_rng(seed), particles_for(len(panel), len(self.prior))
        with threadpool_limits(1):
            return temper(self._target(panel, wide=True), self.frame, rng, particles).z

    def log_ratio(self, observed: ArrayLike, theta: ArrayLike) -> Array:
        """log p(observed | θ) up to a constant, for each row of θ."""
        z = self.prior.to_normal(np.atleast_2d(np.asarray(theta, dtype=float)), np.random.default_rng(0))
        return self.bind(observed)(z)

    def bind(self, observed: ArrayLike) -> Scorer:
        """The function from z (m, d) to the log likelihood (m,); the kernel rows are computed once, here."""
        return self._bound(observed, wide=False)

    def _bound(self, observed: ArrayLike, wide: bool) -> Scorer:
        panel = as_panel(observed, self.layout.mask.shape)
        if (np.isfinite(panel) != self.layout.mask).any():
            raise InputError(
                "The observation's gaps differ from those that the estimator was fitted for. "
                "Fit again with observed=..., which needs no new runs."
            )
        if self.aimed_at is not None and not np.array_equal(panel, self.aimed_at, equal_nan=True):
            raise InputError(
                "This estimator was fitted in several rounds, on runs aimed at another observation, and knows "
                "nothing of the rest of the prior. Fit again without the proposal."
            )
        scorer = self.ratio.bind(self.layout.fill(panel), self.prior)
        validity, g = self.validity, len(panel)
        power, divisor = self.temperature(self.held_out, scorer(self.held_out.z))
        # No proposal is narrower than one series' posterior: closer runs cannot be told apart, and teach no slope.
        divisor, copies = (max(2, g), min(g / 2, 1)) if wide else (divisor, max(1, g / divisor))
        return lambda z: power / divisor * scorer(z).sum(axis=0) + (copies * validity.log(z) if validity else 0)

    @property
    def near(self) -> Gaussian | None:
        """What a measurement's parameters were drawn from, given the simulator's, if not from the prior."""
        return self.frame if self.region else None

    def supports(self, z: Array) -> Array:
        """Which z lie where the estimator has runs to go by."""
        near = self.frame.radius(z) <= self.reach
        return near & self.region.contains(z) if self.region else near

    def _target(self, observed: ArrayLike, wide: bool = False) -> LogDensity:
        log_likelihood = self._bound(observed, wide)

        def target(z: Array) -> Array:
            density, inside = np.full(len(z), -np.inf), self.supports(z)
            if inside.any():
                density[inside] = log_normal(z[inside]) + log_likelihood(z[inside])
            return density

        return target

    def save(self, folder: str | Place) -> None:
        """Write `estimator.json` and `estimator.npz` into a folder."""
        saving.save(
            locate(folder), self.prior, {f.name: getattr(self, f.name) for f in fields(self) if f.name != "prior"}
        )

    @classmethod
    def load(cls, folder: str | Place, prior: Prior | None = None, summary: Scorer | None = None) -> "Estimator":
        """Read what `save` wrote. Code is never stored, so pass a dependent prior or a summary function again.

        Either is refused unless it is the one that the estimator was fitted with.
        """
        prior, parts = saving.load(locate(folder), prior)
        with formats.parsing(locate(folder) / "estimator.json"):
            return cls(prior=prior, **{**parts, "ratio": methods.revive(parts["ratio"], summary)})


def as_panel(observed: ArrayLike, shape: tuple[int, ...]) -> Array:
    """One series or several, as (series, time, channels)."""
    try:
        values = np.asarray(observed, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The observation must be an array of numbers with the shape {shape}: {error}") from None
    if values.shape[-2:] == shape and values.ndim <= 3 and values.size:
        return values.reshape(-1, *shape)
    if shape[1] == 1 and values.shape[-1:] == shape[:1] and values.ndim <= 2 and values.size:
        return values.reshape(-1, *shape)
    raise InputError(f"The observation has the shape {values.shape}, but each simulated series has {shape}.")
