"""The interface between the pool and its heads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.space import Space
from sre_core.estimators.training import Folds, Hidden
from sre_core.regression.ridge import Spectrum, spectrum
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling

CHUNK = 32_000
"""Values that a head scores at a time, so that the work stays in the processor's cache."""
MARGIN = 1.15
"""Regressions still hold a little way beyond the furthest run: so many times its whitened radius."""


@dataclass(frozen=True)
class Seen:
    """Series (g, T, C), the space that z is whitened in, and for the heads on the kernel, their rows of K."""

    series: Array
    space: Space
    kernel: Array = field(default_factory=lambda: np.empty((0, 0)))

    def take(self, rows: slice, columns: Array | slice = slice(None)) -> "Seen":
        return Seen(self.series[rows], self.space, self.kernel[rows][:, columns] if self.kernel.size else self.kernel)


class Scores(Protocol):
    def __call__(self, z: Array, rows: slice = slice(None)) -> Array:
        """(scores, g, m), for whitened z (m, d) and g of the series."""


class Head(Protocol):
    def bind(self, seen: Seen) -> Scores:
        """Do the work that depends on the series alone."""


@runtime_checkable
class ErrorModel(Head, Protocol):
    """A head that can say how surprising each datum is. The checks hold an observation against it."""

    def surprises(self, seen: Seen, z: Array) -> Array:
        """(g, T, C), in sds of a Gaussian and 0 where there is none; for one whitened z, or one for each series."""

    def against(self, seen: Seen, draws: Array) -> Array:
        """`surprises` at whichever of these posterior draws makes sound data look as a run does at its own z."""


class Fitted(NamedTuple):
    head: Head
    """Learnt from all the runs."""
    folds: Sequence[Head]
    """Learnt without each fold."""
    error: float | None = None
    """If it is the exact likelihood for all practical purposes: the variance of its log, from what it emulates."""
    is_guided: bool = False
    """Whether cheap runs had a part in it."""


@dataclass(frozen=True)
class TrainingSet:
    """Runs to learn from: whitened z, and K against the columns that belong to these runs."""

    rows: Array
    z: Array
    kernel: Array
    columns: Array
    """Which of all the landmarks are among these runs."""

    @cached_property
    def spectrum(self) -> Spectrum:
        return spectrum(self.kernel[:, self.columns])


@dataclass(frozen=True)
class EveryRun:
    """The region's runs and those beyond it, in random order. A likelihood does not depend on where θ was drawn."""

    series: Array
    z: Array
    near: Array
    """Which lie in the region."""
    used: Array
    """(fits, runs): which to learn from in each fit. The pool asks for all, and then all but each fold."""
    scaling: Scaling
    """The one that suits the noise in the region."""
    layout: Layout
    space: Space
    hidden: Hidden | None = None
    """Of the runs in the region."""
    cheap: "EveryRun | None" = None
    """Cheap runs, for a single fit. Their nearer half counts as near."""

    def only(self, rows: Array) -> "EveryRun":
        """These runs, for a single fit."""
        series, z, near = (part[rows] for part in (self.series, self.z, self.near))
        return replace(self, series=series, z=z, near=near, used=np.ones((1, len(z)), dtype=bool), hidden=None)


@dataclass(frozen=True)
class CrossValidation:
    """The region's runs, and the folds that every head is judged on."""

    seen: Seen
    z: Array
    folds: Folds
    every: EveryRun
    is_for_aiming: bool = False

    @cached_property
    def sets(self) -> list[TrainingSet]:
        """All the runs, then each fold's training runs. Cached, so that heads share the decompositions."""
        kernel, subsets = self.seen.kernel, [np.arange(len(self.z)), *(rows for rows, _ in self.folds)]
        return [TrainingSet(rows, self.z[rows], kernel[rows], rows[rows < kernel.shape[1]]) for rows in subsets]

    def unseen(self, heads: Sequence[Head]) -> Iterator[tuple[Head, Seen, Array]]:
        """Given a head per fold: each with the series that it has not learnt from, and their rows."""
        for head, (rows, held) in zip(heads, self.folds, strict=True):
            yield head, self.seen.take(slice(held[0], held[-1] + 1), rows[rows < self.seen.kernel.shape[1]]), held

    def held_out(self, heads: Sequence[Head]) -> Array:
        """Scores (scores, held, held) of every held-out series against every held-out z."""
        return np.concatenate([head.bind(seen)(self.z[self.folds.held]) for head, seen, _ in self.unseen(heads)], 1)

    def judged(self, heads: Sequence[Head], points: Array) -> tuple[Array, Array]:
        """`held_out`, and the scores (scores, held, …) of each held-out series at points (held, …, d) of its own."""
        flat, others, own = iter(points.reshape(len(points), -1, points.shape[-1])), [], []
        for head, seen, held in self.unseen(heads):
            others.append((score := head.bind(seen))(self.z[self.folds.held]))
            own += [score(next(flat), slice(i, i + 1)) for i in range(len(held))]
        return np.concatenate(others, axis=1), np.concatenate(own, axis=1).reshape(-1, *points.shape[:-1])


def fitted(heads: Sequence[Head], is_guided: bool = False) -> Fitted:
    """From a head for each of `CrossValidation.sets`, or each row of `EveryRun.used`."""
    return Fitted(heads[0], heads[1:], is_guided=is_guided)


Learner: TypeAlias = Callable[[CrossValidation], list[Fitted]]
"""It gives nothing for series that its head does not suit."""
Likelihood: TypeAlias = Callable[[EveryRun], list[Fitted]]
"""The learner of a head that is a density of the series, and so needs neither a kernel nor runs to be judged on."""
