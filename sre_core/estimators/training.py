"""What every method is given, and what it must give back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from sre_core.arrays import Array, Mapper
from sre_core.errors import InputError
from sre_core.estimators.held_out import HeldOut
from sre_core.estimators.runs import Runs
from sre_core.priors.prior import Prior
from sre_core.series.layout import Layout
from sre_core.series.values.noise import Noise

FOLDS = 5
"""Each fit without a fold still has four fifths of the runs, and each costs a fit."""
HELD_OUT = 600
"""At most this many runs are scored out of fold; more would cost time and hardly change a weight."""
LIKELIHOOD_RUNS = 2000
"""The most that a likelihood learns from."""
CHEAP_RUNS = 500
"""The most that a fit learns from."""

Scorer: TypeAlias = Callable[[Array], Array]


class Ratio(Protocol):
    def bind(self, series: Array, prior: Prior) -> Scorer:
        """For filled series (g, T, C), the function from z (m, d) to log r (g, m), up to a constant per series."""


class Trained(NamedTuple):
    ratio: Ratio
    held_out: HeldOut
    error: float | None = None
    """If the ratio is the exact likelihood for all practical purposes: the variance of its log."""


@dataclass(frozen=True)
class Options:
    """Settings that only some methods read."""

    negatives: int = 1
    summary: Callable[[Array], Array] | None = None
    backend: str = "numba"
    judged: bool = True
    """If not, an exact likelihood is not scored on held-out runs. That is most of its cost, and only checks need it."""
    filtered: bool = True
    """If not, no particle filter is tried. Only a posterior needs it."""
    aiming: bool = False
    """Only then do heads that were learnt from cheap runs alone take part."""

    def __post_init__(self) -> None:
        if self.negatives < 1 or self.backend not in ("numba", "sigkernel", "cuda"):
            raise InputError("negatives must be at least 1, and backend 'numba', 'cuda' or 'sigkernel'.")


@dataclass(frozen=True)
class Hidden:
    """What a measurement made the series from. A run may have given several."""

    latent: Array
    first: Array
    """Which series are their run's first."""
    columns: Array
    """Where the simulator's parameters are in z."""
    noise: tuple[Noise, ...]
    """For each channel, if it is declared; else empty."""
    deterministic: bool = False


@dataclass(frozen=True)
class Training:
    """Valid runs in random order, with runs that share a θ next to each other."""

    prior: Prior
    theta: Array
    z: Array
    series: Array
    groups: Array
    """Non-decreasing labels; a group is never split between folds."""
    layout: Layout
    observed: Array | None
    from_prior: bool
    """Whether the runs are complete draws from the prior, so that fresh prior draws are valid negatives."""
    seed: int
    options: Options
    mapper: Mapper
    beyond: Runs
    """Valid runs outside the region, in random order and unfilled. Only a likelihood can learn from them."""
    hidden: Hidden | None = None
    cheap: Runs | None = None
    """Valid ones on the full runs' scale, the nearest first, and unfilled."""

    def __len__(self) -> int:
        return len(self.z)

    def cuts(self, held: int, folds: int) -> Array:
        """Row numbers that cut about the last `held` runs into at most `folds` parts, between groups."""
        wanted = np.linspace(len(self) - held, len(self), folds + 1)[:-1].astype(int)
        return np.unique([*np.searchsorted(self.groups, self.groups[wanted]), len(self)])

    def folds(self) -> "Folds":
        """Folds of a fifth of the runs each, as many as it takes to hold out `HELD_OUT` runs."""
        held = min(len(self), HELD_OUT)
        return Folds(self.cuts(held, -(-FOLDS * held // len(self))))


@dataclass(frozen=True)
class Folds:
    """Consecutive slices that end at the last run."""

    cuts: Array

    @property
    def held(self) -> Array:
        """The rows that some fold holds out."""
        return np.arange(self.cuts[0], self.cuts[-1])

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        """(training rows, held-out rows) of each fold."""
        for start, stop in pairwise(self.cuts):
            yield np.r_[:start, stop : self.cuts[-1]], np.arange(start, stop)
