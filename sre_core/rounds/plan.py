"""A round's plan: what to simulate, saved before any of it is."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.priors.prior import Prior
from sre_core.rounds.gaussian import Gaussian, Mixture

BUDGETED = ("fit", "import")
"""The purposes that count against the budget. The others are `top-up` and `predictive`."""


@dataclass(frozen=True)
class Plan:
    round: int
    purpose: str
    indices: Array
    seeds: Array
    theta: Array
    z: Array
    proposal: Mixture | None
    """What z was drawn from; None for the prior."""
    target: str | None
    """The digest of the observation (for predictive runs: of the result) that the runs were aimed at."""

    def to_json(self) -> dict[str, Any]:
        proposal = self.proposal and [
            {"weight": weight, "mean": part.mean.tolist(), "root": part.root.tolist()}
            for weight, part in zip(self.proposal.weights.tolist(), self.proposal.components, strict=True)
        ]
        arrays = {name: getattr(self, name).tolist() for name in ("indices", "seeds", "theta", "z")}
        return {"round": self.round, "purpose": self.purpose, "target": self.target, "proposal": proposal, **arrays}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Plan":
        parts = stored["proposal"]
        proposal = parts and Mixture(
            np.array([part["weight"] for part in parts]),
            tuple(Gaussian(np.array(part["mean"]), np.array(part["root"])) for part in parts),
        )
        indices, seeds, theta, z = (np.array(stored[name]) for name in ("indices", "seeds", "theta", "z"))
        return cls(stored["round"], stored["purpose"], indices, seeds, theta, z, proposal, stored["target"])

    def under(self, prior: Prior) -> "Plan":
        """The plan as `prior` sees it. If it was made under another, z is worked out anew from θ."""
        if self.purpose != "import" and np.allclose(prior.from_normal(self.z), self.theta, rtol=1e-6, atol=0):
            return self
        inside = prior.contains(self.theta)
        z = prior.to_normal(self.theta[inside], np.random.default_rng(self.round))
        kept = {name: getattr(self, name)[inside] for name in ("indices", "seeds", "theta")}
        return replace(self, **kept, z=z, proposal=fitted_density(z), target=None)


def fitted_density(z: Array) -> Mixture | None:
    """A stand-in for the unknown distribution that runs were drawn from; only predictive weights use it."""
    return Mixture(np.ones(1), (Gaussian.of(z),)) if len(z) > 2 * z.shape[1] else None


def seeds_for(seed: int, indices: Array) -> Array:
    """Each run's seed, from the study's seed and the run's index alone; below 2³¹, for R and NetLogo."""
    return np.array(
        [np.random.SeedSequence([seed, 0, index]).generate_state(1)[0] >> 1 for index in indices.tolist()], dtype=int
    )


def draw(seed: int, indices: Array, parameters: int, proposal: Mixture | None) -> Array:
    """z for these runs. From the prior each depends on its index alone, so an extended study equals a direct one."""
    if proposal:
        return proposal.draw(len(indices), np.random.default_rng([seed, 2, int(indices[0])]))
    return np.array([np.random.default_rng([seed, 1, index]).standard_normal(parameters) for index in indices.tolist()])


def new_plan(
    prior: Prior,
    seed: int,
    number: int,
    first: int,
    size: int,
    purpose: str = "fit",
    proposal: Mixture | None = None,
    target: str | None = None,
    z: Array | None = None,
) -> Plan:
    indices = np.arange(first, first + size)
    z = draw(seed, indices, len(prior), proposal) if z is None else z
    return Plan(number, purpose, indices, seeds_for(seed, indices), prior.from_normal(z), z, proposal, target)
