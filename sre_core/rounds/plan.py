"""A round's plan: what to simulate, saved before any of it is, and never changed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from sre_core.arrays import Array
from sre_core.files import codec
from sre_core.priors.gaussian import Mixture
from sre_core.priors.prior import Value
from sre_core.rounds.sobol import uniforms

BUDGETED = ("fit", "import")
"""The purposes that count against the budget."""
CHEAP = "cheap"
ALTERED = ("scenario", CHEAP)
"""Those of runs with other values than the study's, which do not show the model as it stands."""
UNFITTED = ("predictive", *ALTERED)
"""Those of runs that no likelihood is held to. The only other purpose is `top-up`."""
BASELINE = "baseline"
"""The scenario that changes nothing."""

_ABOUT = ("target", "level", "changes", "shift")
_OPTIONAL = ("cheap", "before")
_ROWS = ("indices", "seeds", "theta", "z")


@dataclass(frozen=True)
class Plan:
    round: int
    purpose: str
    indices: Array
    seeds: Array
    theta: Array
    z: Array
    """Under the prior that the plan was made with."""
    proposal: Mixture | None = None
    """What z was drawn from; None for the prior, or for its gaps."""
    target: str | None = None
    """The digest of the observation (for runs at posterior draws: of the result) that the runs were aimed at."""
    level: float | None = None
    """If the runs fill gaps that earlier ones left in the prior: up to this `Design.intensity`."""
    changes: dict[str, Value] | None = None
    """For a scenario or cheap runs: what the simulator gets in place of the study's values. The baseline has none."""
    shift: int = 0
    """For imported runs: how far their indices were moved, because their own were taken."""
    groups: Array | None = None
    """Each run's, if the simulator is told it."""
    cheap: int = 0
    """What the cheap runs of the next plan take from the budget."""
    before: dict[str, Any] | None = None
    """For a round that was aimed: the posterior of the runs before it, as a `store.summary.Stage`."""

    def group(self, row: int) -> str:
        return "" if self.groups is None else str(self.groups[row])

    @property
    def label(self) -> str:
        if self.purpose == "scenario":
            return ", ".join(f"{name} = {value}" for name, value in (self.changes or {}).items()) or f"the {BASELINE}"
        return f"round {self.round}" if self.purpose == "fit" else f"{self.purpose} runs"

    def take(self, rows: Array) -> "Plan":
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, groups=groups, **{name: getattr(self, name)[rows] for name in _ROWS})

    def to_json(self) -> dict[str, Any]:
        about = {name: getattr(self, name) for name in ("round", "purpose", *_ABOUT)}
        about |= {name: value for name in _OPTIONAL if (value := getattr(self, name))}
        about |= {} if self.groups is None else {"groups": self.groups.tolist()}
        return {**about, "proposal": codec.encode(self.proposal), **{n: getattr(self, n).tolist() for n in _ROWS}}

    @classmethod
    def from_json(cls, stored: dict[str, Any], parameters: int) -> "Plan":
        n = len(stored["indices"])
        indices, seeds = (np.array(stored[name], dtype=int).reshape(n) for name in ("indices", "seeds"))
        theta, z = (np.array(stored[name], dtype=float).reshape(n, parameters) for name in ("theta", "z"))
        about, proposal = {name: stored[name] for name in _ABOUT}, codec.decode(stored["proposal"], {})
        about |= {name: stored[name] for name in _OPTIONAL if name in stored}
        about |= {"groups": np.array(stored["groups"], dtype=object).reshape(n)} if "groups" in stored else {}
        return cls(int(stored["round"]), stored["purpose"], indices, seeds, theta, z, proposal, **about)


def seeds_for(seed: int, indices: Array) -> Array:
    """Each run's seed, from the study's seed and the run's index alone; below 2³¹, for R and NetLogo."""
    return np.array(
        [np.random.SeedSequence([seed, 0, index]).generate_state(1)[0] >> 1 for index in indices.tolist()], dtype=int
    )


def prior_draws(seed: int, indices: Array, parameters: int) -> Array:
    """z for these runs. Each depends on its index alone, so an extended study equals a direct one."""
    first = int(indices.min())
    sequence = uniforms(first, int(indices.max()) + 1 - first, parameters, np.random.default_rng([seed, 1]))
    return ndtri(sequence[indices - first])


def round_generator(seed: int, indices: Array) -> np.random.Generator:
    """For runs that are drawn together, from anything but the prior."""
    return np.random.default_rng([seed, 2, int(indices[0])])
