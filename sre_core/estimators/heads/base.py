"""The interface between the pool and its heads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.spectral import Spectrum, spectrum
from sre_core.estimators.training import Folds, Scorer
from sre_core.series.layout import Layout


class Head(Protocol):
    def bind(self, series: Array, kernel: Array) -> Scorer:
        """Given scaled series (g, T, C) and their rows of K, the function from whitened z (m, d) to (scores, g, m)."""


@dataclass(frozen=True)
class TrainingSet:
    """Runs to learn from: scaled series, whitened z, and K against the columns that belong to these runs."""

    series: Array
    z: Array
    kernel: Array
    columns: Array
    """Which of all the landmarks are among these runs."""

    @cached_property
    def spectrum(self) -> Spectrum:
        return spectrum(self.kernel[:, self.columns])


@dataclass(frozen=True)
class CrossValidation:
    """All the runs, and the folds that every head is judged on."""

    whole: TrainingSet
    layout: Layout
    folds: Folds

    @cached_property
    def splits(self) -> list[tuple[TrainingSet, Array]]:
        """Each fold's training runs and held-out rows. Cached, so that heads share the decompositions."""
        whole = self.whole
        return [
            (TrainingSet(whole.series[rows], whole.z[rows], whole.kernel[rows], rows[rows < len(whole.columns)]), held)
            for rows, held in self.folds
        ]

    def held_out(self, heads: list[Head]) -> Array:
        """Scores (scores, held, held) of every held-out series against every held-out z, given a head per fold."""
        whole = self.whole
        scorers = (
            head.bind(whole.series[held], whole.kernel[held][:, runs.columns])
            for head, (runs, held) in zip(heads, self.splits, strict=True)
        )
        return np.concatenate([scorer(whole.z[self.folds.held]) for scorer in scorers], axis=1)

    def cross_fit(self, learn: Callable[[TrainingSet], Head]) -> tuple[Head, Array]:
        """The head learnt from all runs, and the held-out scores of those learnt in each fold."""
        return learn(self.whole), self.held_out([learn(runs) for runs, _ in self.splits])


Learner: TypeAlias = Callable[[CrossValidation], tuple[Head, Array]]
