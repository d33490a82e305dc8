"""A fitted estimator: posteriors, proposals, and its files."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from sre_core.arrays import Array, Mapper
from sre_core.errors import InputError
from sre_core.estimators import methods, retired, saving  # noqa: F401  (stored estimators need `retired`)
from sre_core.estimators.allowing import mixing
from sre_core.estimators.allowing.inference import Inference
from sre_core.estimators.allowing.wide import Wide
from sre_core.estimators.filtering import POINTS, Filter, Surface
from sre_core.estimators.heads.base import MARGIN
from sre_core.estimators.heads.noise import NoiseLikelihood
from sre_core.estimators.held_out import HeldOut, is_unresolved
from sre_core.estimators.pool.pooled import Pooled
from sre_core.estimators.settings import ModelError
from sre_core.estimators.source import Source
from sre_core.estimators.temperature import Temperature
from sre_core.estimators.training import Options, Ratio, Scorer
from sre_core.estimators.validity import EventProbability
from sre_core.files import formats
from sre_core.files.places import Place, locate
from sre_core.priors.gaussian import Gaussian, Region
from sre_core.priors.prior import Prior
from sre_core.rounds.proposal import Proposal, aimed_at, beyond_edge
from sre_core.sampling.posterior import DRAWS, Posterior, particles_for, sample
from sre_core.sampling.target import Target, Term
from sre_core.sampling.tempering import temper
from sre_core.series.layout import Layout

_BOLDEST, _ROUGH = 1.4, 0.5
"""A rough emulator's proposal is sharpened by up to this much; by half of it, if it errs so much per parameter."""
_SERIES_VALUES = 60
_PROPOSING, _PROPOSING_EACH = 400, 60
"""Particles that are enough for a declared likelihood's proposal: in all, and for each parameter."""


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
    radius: float
    """The whitened radius beyond which kernel features go flat, and the density is taken as zero."""
    validity: EventProbability | None
    region: Region | None
    aimed_at: Array | None
    """The only observation that an estimator with a region serves."""
    temperature: Temperature = field(default_factory=Temperature)
    source: Source | None = None
    """Formats 1 and 2 stored none."""
    model_error: ModelError = "none"
    filter: Filter | None = None
    """For a single series, it takes the ratio's place."""

    @classmethod
    def of(
        cls,
        prior: Prior,
        method: str,
        layout: Layout,
        region: Region | None,
        source: Source,
        options: Options,
        mapper: Mapper = starmap,
    ) -> "Estimator":
        training, first = source.training(prior, layout, region, options, mapper), source.first
        valid = layout.valid(source.runs.series)[first]
        with threadpool_limits(1):  # So that results do not depend on the number of cores.
            ratio, held_out, error = methods.named(method).train(training)
            validity = None if valid.all() else EventProbability.of(source.runs.z[first], valid)
        if len(held_out.z) and not first.all():  # Draws from one run are no independent tests.
            held_out = held_out.take(
                np.flatnonzero(np.diff(held_out.z[:, source.columns], axis=0, prepend=np.inf).any(1))
            )
        temperature = Temperature.of(bool(region))
        if held_out.lines and is_unresolved(held_out.lines.logits):
            temperature = replace(temperature, most=1.0)
        if error is not None:
            temperature = Temperature(optimism=0, known=error / len(source.columns))
        frame, observed = Gaussian.of(training.z), source.observed if region else None
        radius = MARGIN * float(frame.radius(training.z).max())
        parts = ratio, layout, held_out, frame, radius, validity, region, observed, temperature, source
        found = cls(prior, method, *parts)
        if options.judged and options.filtered and isinstance(ratio, Pooled) and error is None:
            with threadpool_limits(1):
                found = replace(found, filter=Filter.of(source, prior, layout, held_out))
                if found.filter and source.observed is not None and len(source.observed) == 1:
                    found = replace(found, filter=replace(found.filter, own=found._surface(source.observed)))
        return found

    def refit(self, method: str | None = None, *, summary: Scorer | None = None, backend: str = "numba") -> "Estimator":
        """Fitted again on the runs that it carries, by today's code, and by another method if one is named."""
        if self.source is None:
            raise InputError(
                "This estimator was saved in format 1 or 2, without its runs. Call `fit` with them, or if it belongs "
                "to a run folder, run the study again, which needs no new runs."
            )
        options = Options(self.source.negatives, summary, backend)
        again = Estimator.of(self.prior, method or self.method, self.layout, self.region, self.source, options)
        return replace(again, model_error=self.model_error)

    def fitted_on(self, source: Source, layout: Layout) -> "Estimator":
        """In the same way, on altered runs or with more gaps."""
        observed = source.observed if source.observed is None else layout.blanked(source.observed)
        options = Options(source.negatives, getattr(self.ratio, "summarise", None))
        return Estimator.of(self.prior, self.method, layout, self.region, replace(source, observed=observed), options)

    @property
    def is_exact(self) -> bool:
        """Whether its ratio is the likelihood itself, constant included, but for the emulator's error."""
        return self.temperature.known is not None

    @property
    def likelihood(self) -> NoiseLikelihood | None:
        """The head that makes it exact."""
        head = self.ratio.heads[0] if self.is_exact and isinstance(self.ratio, Pooled) else None
        return head if isinstance(head, NoiseLikelihood) else None

    def posterior(self, observed: ArrayLike, seed: int = 0, draws: int = DRAWS) -> Posterior:
        """Draws given one series (time, channels), or a panel (series, time, channels) that shares one θ."""
        return self.infer(observed, seed, draws).posterior

    def infer(self, observed: ArrayLike, seed: int = 0, draws: int = DRAWS) -> Inference:
        """The posterior, beside the one as declared and the model error that was allowed for."""
        if draws < 1:
            raise InputError(f"draws must be at least 1, not {draws}.")
        panel, rng = as_panel(observed, self.layout.mask.shape), np.random.default_rng(seed)
        with threadpool_limits(1):
            return mixing.infer(self, panel, self.as_declared(panel, rng, max(draws, DRAWS)), rng).first(draws)

    def as_declared(self, panel: Array, rng: np.random.Generator, draws: int) -> Posterior:
        particles, mcmc = self.particles(panel), methods.named(self.method).mcmc
        return sample(self.target(panel), self.frame, self.prior, rng, draws, particles, mcmc)

    def propose(self, observed: ArrayLike, seed: int = 0) -> Proposal:
        """Where the next round should simulate: mostly in prior × √r, about twice the posterior's variance."""
        panel = as_panel(observed, self.layout.mask.shape)
        return Proposal(self.prior, aimed_at(self.wide_draws(panel, seed).z), panel)

    def wide_draws(self, panel: Array, seed: int) -> Wide:
        """From prior × √r. Where they press against the edge of the runs, some are carried past it."""
        rng = np.random.default_rng(seed)
        with threadpool_limits(1):
            wide = mixing.wide_draws(self, panel, self.declared_draws(panel, rng), rng)
        return wide._replace(z=beyond_edge(wide.z, self.frame, self.supports, rng)) if self.region else wide

    def declared_draws(self, panel: Array, rng: np.random.Generator) -> Wide:
        """`wide_draws`, with the model taken as exact."""
        particles = self.particles(panel)
        if self.is_exact:  # Such studies have many rounds.
            particles = min(particles, max(_PROPOSING, _PROPOSING_EACH * len(self.prior)))
        z = temper(self.target(panel, wide=True), self.frame, rng, particles).z
        return Wide(z, z, replace(self, filter=None).target(panel))

    def particles(self, panel: Array) -> int:
        """Declared noise costs by the value, so a long series counts as several."""
        series = int(len(panel) * max(1, self.is_exact * self.layout.mask.sum() / _SERIES_VALUES))
        return particles_for(series, len(self.prior))

    def log_ratio(self, observed: ArrayLike, theta: ArrayLike) -> Array:
        """log p(observed | θ) up to a constant, for each row of θ."""
        z = self.prior.to_normal(np.atleast_2d(np.asarray(theta, dtype=float)), np.random.default_rng(0))
        return self.bind(observed)(z)

    def bind(self, observed: ArrayLike) -> Scorer:
        """The function from z (m, d) to the log likelihood (m,); the kernel rows are computed once, here."""
        return self.target(observed).log_likelihood

    def target(self, observed: ArrayLike, wide: bool = False) -> Target:
        """The posterior's density; or if `wide`, that of prior × √r."""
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
        power, divisor = self.temperature(self.held_out, np.empty((g, 0)) if self.is_exact else scorer(self.held_out.z))
        # No proposal is narrower than one series' posterior: closer runs cannot be told apart, and teach no slope.
        divisor, copies = (max(2, g), min(g / 2, 1)) if wide else (divisor, max(1, g / divisor))
        if wide and (error := self.temperature.known):  # The emulator's doubt widens it enough.
            power *= 1 + _BOLDEST * error / (error + _ROUGH)
        every = np.arange(len(self.prior))
        terms = [Term(every, scorer, power / divisor, self.supports)]
        if self.filter and g == 1 and not wide:
            pool, surface = Target(terms).log_likelihood, self._surface(panel)
            terms = [Term(every, lambda z: surface(z, self.prior, pool(z))[None], 1, self.supports)]
        return Target([*terms, Term(every, lambda z: validity.log(z)[None], copies)] if validity else terms)

    def _surface(self, panel: Array) -> Surface:
        assert self.filter
        series = self.layout.fill(panel)[0]
        for known in (self.filter.own, *self._latest):
            if known and np.array_equal(known.series, series):
                return known
        pooled = replace(self, filter=None, validity=None)
        z = temper(pooled.target(panel, wide=True), self.frame, np.random.default_rng(0), POINTS).z
        self._latest[:] = [found := self.filter.surface(series, self.layout, self.prior, pooled.bind(panel), z)]
        return found

    @cached_property
    def _latest(self) -> list[Surface]:
        """One inference asks for its target several times."""
        return []

    @property
    def near(self) -> Gaussian | None:
        """What a measurement's parameters were drawn from, given the simulator's, if not from the prior."""
        return self.frame if self.region else None

    def supports(self, z: Array) -> Array:
        """Which z lie where the estimator has runs to go by."""
        # It does not matter where a likelihood's runs were drawn, nor what their measurement's parameters were.
        if (head := self.likelihood) and np.isfinite(head.radius):
            return head.supports(z, self.prior)
        near = self.frame.radius(z) <= self.radius
        return near & self.region.contains(z) if self.region else near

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
