"""The interface between the pool and its heads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.training import Folds
from sre_core.regression.coefficients import Polynomial
from sre_core.regression.ridge import Spectrum, spectrum
from sre_core.series.layout import Layout
from sre_core.series.values.scaling import Scaling


class Seen(NamedTuple):
    """Series (g, T, C) as they came and as the pool scales them, and their rows of K."""

    series: Array
    scaled: Array
    kernel: Array


class Scores(Protocol):
    def __call__(self, z: Array, rows: slice = slice(None)) -> Array:
        """(scores, g, m), for whitened z (m, d) and g of the series."""


class Head(Protocol):
    def bind(self, seen: Seen) -> Scores:
        """Do the work that depends on the series alone."""


class Fitted(NamedTuple):
    head: Head
    """Learnt from all the runs."""
    folds: Sequence[Head]
    """Learnt without each fold."""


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
    """(1 + folds, runs): which to learn from, for the whole fit and then without each fold."""
    polynomial: Polynomial
    scaling: Scaling
    """The one that suits the noise in the region."""


@dataclass(frozen=True)
class CrossValidation:
    """The region's runs, and the folds that every head is judged on."""

    seen: Seen
    z: Array
    layout: Layout
    folds: Folds
    every: EveryRun

    @cached_property
    def sets(self) -> list[TrainingSet]:
        """All the runs, then each fold's training runs. Cached, so that heads share the decompositions."""
        kernel, subsets = self.seen.kernel, [np.arange(len(self.z)), *(rows for rows, _ in self.folds)]
        return [TrainingSet(rows, self.z[rows], kernel[rows], rows[rows < kernel.shape[1]]) for rows in subsets]

    def unseen(self, heads: Sequence[Head]) -> Iterator[tuple[Head, Seen, Array]]:
        """Given a head per fold: each with the series that it has not learnt from, and their rows."""
        for head, runs, (_, held) in zip(heads, self.sets[1:], self.folds, strict=True):
            series, scaled, kernel = (part[held[0] : held[-1] + 1] for part in self.seen)
            yield head, Seen(series, scaled, kernel[:, runs.columns]), held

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


def fitted(heads: Sequence[Head]) -> Fitted:
    """From a head for each of `CrossValidation.sets`, or each row of `EveryRun.used`."""
    return Fitted(heads[0], heads[1:])


Learner: TypeAlias = Callable[[CrossValidation], list[Fitted]]
