"""Where a folder's runs lie in the current prior, whichever priors they were drawn under, and where they are missing.

With n_k runs drawn from the density q_k, and p the current prior, the design's intensity is

    C(θ) = Σ_k n_k·q_k(θ) / p(θ):

the number of plain prior draws that would lie as densely around θ. New runs that fill the gaps up to a
level L are drawn from p·max(0, L − C), so that old and new together look like at least L prior draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from sre_core.arrays import Array
from sre_core.priors.gaussian import Gaussian
from sre_core.priors.prior import Prior, log_normal, unlike_prior
from sre_core.rounds.plan import Plan

_PROBES = 20_000
_LOG_CAP = 50.0
"""Far above any budget. It keeps ratios of densities finite at the very edge of a prior."""


@dataclass(frozen=True)
class Round:
    """A plan as the current prior sees it."""

    plan: Plan
    inside: Array
    """Which of the plan's runs lie in the current prior. The others stay stored, but are not fitted on."""
    z: Array
    """Of those, under the current prior."""
    native: bool
    """Whether the plan was drawn under the current prior, so that its proposal means what it did."""
    origin: Prior | None
    """The prior that it was drawn under, if that is known."""

    @classmethod
    def of(cls, plan: Plan, prior: Prior, earlier: Sequence[Prior] = ()) -> "Round":
        if _drawn_under(plan, prior):
            return cls(plan, np.ones(len(plan.z), dtype=bool), plan.z, True, prior)
        inside = prior.reaches(plan.theta)
        z = prior.to_normal(plan.theta[inside], np.random.default_rng(plan.round))
        # A mass and a density have no ratio.
        origin = next((old for old in earlier if old.discrete == prior.discrete and _drawn_under(plan, old)), None)
        return cls(plan, inside, z, False, origin)

    @property
    def indices(self) -> Array:
        return self.plan.indices[self.inside]

    @property
    def outdated(self) -> bool:
        """Whether it was drawn under another prior. Imported runs were drawn under none."""
        return not self.native and self.plan.purpose != "import"

    @property
    def from_prior(self) -> bool:
        return self.native and self.plan.proposal is None and self.plan.level is None


@dataclass(frozen=True)
class Design:
    prior: Prior
    rounds: Sequence[Round]

    def intensity(self, z: Array, shares: Sequence[float] | None = None) -> Array:
        """C at z, of all planned runs, or of the given share of each round's."""
        planned, counted = np.zeros(len(z)), np.zeros(len(z))
        ratios: dict[Prior | None, tuple[Array, Array]] = {self.prior: (z, np.zeros(len(z)))}
        for one, share in zip(self.rounds, shares or [1.0] * len(self.rounds), strict=True):
            if one.origin is None:
                part = _estimated(one, z)
            else:
                if one.origin not in ratios:
                    ratios[one.origin] = self._under(one.origin, z)
                part = _exact(one.plan, *ratios[one.origin], planned)
            planned, counted = planned + part, counted + share * part
        return counted

    def shortfall(self, level: float) -> int:
        """How many runs it takes to raise the intensity to `level` everywhere: E_p max(0, level − C)."""
        if sum(len(one.z) for one in self.rounds if one.from_prior) >= level:
            return 0
        return round(np.maximum(level - self.intensity(probes(len(self.prior))), 0).mean())

    def fill(self, size: int, rng: np.random.Generator) -> tuple[Array, float]:
        """z for `size` runs where the intensity is lowest, and the level that they raise it to."""
        probed = self.intensity(probes(len(self.prior)))
        level = brentq(lambda to: np.maximum(to - probed, 0).mean() - size, 0, 2 * (size + np.median(probed)) + 1)
        kept = np.empty((0, len(self.prior)))
        while len(kept) < size:
            z = rng.standard_normal((_PROBES, len(self.prior)))
            kept = np.r_[kept, z[self.intensity(z) < level * rng.uniform(size=_PROBES)]]
        return kept[:size], level

    def _under(self, origin: Prior, z: Array) -> tuple[Array, Array]:
        """The same points as z under another prior, and the log of its density over the current one's."""
        theta = self.prior.from_normal(z)
        inside, theirs = origin.contains(theta), np.zeros_like(z)
        theirs[inside] = origin.to_normal(theta[inside], np.random.default_rng(0))
        with np.errstate(invalid="ignore"):
            log_ratio = origin.log_density(theta) - self.prior.log_density(theta)
        return theirs, np.where(inside, np.nan_to_num(log_ratio, posinf=_LOG_CAP, neginf=-np.inf), -np.inf)


def probes(parameters: int) -> Array:
    """Fixed prior draws in z, to take expectations over."""
    return np.random.default_rng(0).standard_normal((_PROBES, parameters))


def _drawn_under(plan: Plan, prior: Prior) -> bool:
    return plan.purpose != "import" and np.allclose(prior.from_normal(plan.z), plan.theta, rtol=1e-6, atol=0)


def _exact(plan: Plan, z: Array, log_ratio: Array, before: Array) -> Array:
    """A plan's intensity, from z under its own prior and the log of that prior's density over the current one's."""
    if plan.proposal:
        log_ratio = log_ratio + plan.proposal.log_density(z) - log_normal(z)
    ratio = np.exp(np.minimum(log_ratio, _LOG_CAP))
    return len(plan.z) * ratio if plan.level is None else np.maximum(plan.level * ratio - before, 0)


def _estimated(one: Round, z: Array) -> Array:
    """For imported runs, and those of a prior that was code: a Gaussian stands in for their density."""
    n, d = one.z.shape
    if n <= 2 * d:
        return np.zeros(len(z))
    if one.plan.purpose == "import" and not unlike_prior(one.z).any():
        return np.full(len(z), float(n))
    return n * np.exp(np.minimum(Gaussian.of(one.z).log_density(z) - log_normal(z), _LOG_CAP))
