"""The step head for groups. Each run teaches as far as it goes, and each series is scored as far as it goes.

Inputs that vary over time come before the channels, as further ones that help to predict, and are never scored.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.grouped.data import Examples, Groups, Sheet
from sre_core.estimators.heads.step import Stepwise, enough, learn_steps
from sre_core.estimators.space import curves
from sre_core.regression.functions import Curves
from sre_core.series.layout import Layout

_FEWEST_STEPS, _SCORED = 8, 0.5
"""It needs so many times, and this share of the groups' values must follow a value of their own."""


@dataclass(frozen=True)
class Lattice:
    """The grid as times by channels, after the inputs."""

    groups: Groups

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The row and the channel of each column of the grid."""
        return np.unique(self.groups.times, return_inverse=True)[1], self.groups.channel + self.groups.forcing.shape[2]

    @cached_property
    def layout(self) -> Layout:
        mask = np.zeros([places.max() + 1 for places in self.cells], dtype=bool)
        mask[self.cells], mask[:, : self.groups.forcing.shape[2]] = True, True
        return Layout(np.unique(self.groups.times), mask)

    def row_of(self, sheet: Sheet) -> Array:
        row, first = np.full(len(self.groups.times), np.nan), sheet.first
        row[first.cells.round().astype(int)] = first.values.T[first.layout.mask.T]
        return row

    def scored(self, row: Array) -> Array:
        """Which values of the grid follow a known one, or come first."""
        known, starts = np.isfinite(row), np.diff(self.groups.channel, prepend=-1) > 0
        return known & (starts | np.roll(known, 1, axis=-1))

    def series(self, row: Array, forcing: Array) -> tuple[Array, Array]:
        """(times, channels) with every gap filled, and which cells to score."""
        values, scored = np.full(self.layout.mask.shape, np.nan), np.zeros_like(self.layout.mask)
        values[:, : forcing.shape[1]], values[self.cells], scored[self.cells] = forcing, row, self.scored(row)
        values[:, np.isnan(values).all(axis=0)] = 0
        return Layout(self.layout.times, np.isfinite(values)).fill(values[None])[0], scored

    @property
    def applies(self) -> bool:
        """Not to bounds, which differ between groups and so cannot be learnt as values."""
        sheets, count = self.groups.sheets, len(self.groups.times)
        if len(self.layout.times) < _FEWEST_STEPS or len(set(zip(*self.cells, strict=True))) < count:
            return False
        if any(one.layout.censoring or (one.cells % 1).any() for one in sheets):
            return False
        is_whole = all(len(one.channels) == self.groups.channel.max() + 1 for one in sheets)
        scored = sum(self.scored(self.row_of(one)).sum() for one in sheets)
        return is_whole and scored >= _SCORED * sum(len(one.cells) for one in sheets)


@dataclass(frozen=True)
class Stepped:
    lattice: Lattice
    head: Stepwise

    @classmethod
    def of(cls, groups: Groups, examples: Examples, folds: Sequence[Array]) -> list["Stepped"]:
        """From all the runs, and then without each fold; or none, if it does not apply."""
        if not (lattice := Lattice(groups)).applies:
            return []
        rows = np.flatnonzero(examples.valid)[: enough(len(groups.times))]
        series, scored = map(
            np.array, zip(*map(lattice.series, examples.data[rows], examples.forcing[rows]), strict=True)
        )
        c = np.c_[groups.points(examples.z[rows])[:, : len(groups.prior)], examples.features[rows]]
        every = curves(groups.prior)
        smooth = Curves(*(part[~np.array(groups.prior.discrete)[every.owners]] for part in every))
        used = np.array([~np.isin(rows, held) for held in [rows[:0], *folds]])
        return [
            cls(lattice, one)
            for one in learn_steps(series, lattice.layout, c, smooth, examples.near[rows], used, scored)
        ]

    @property
    def scores_all(self) -> bool:
        """Whether it is a density of all the groups' values."""
        sheets = self.lattice.groups.sheets
        return all(self.lattice.scored(self.lattice.row_of(one)).sum() == len(one.cells) for one in sheets)

    def scorer(self, group: int, sheet: Sheet) -> Callable[[Array], Array]:
        groups = self.lattice.groups
        series, scored = self.lattice.series(self.lattice.row_of(sheet), groups.forcing[group])
        score, features = self.head.given(series[None], scored[None]), groups.features[group]
        return lambda x: score(np.c_[x[:, : len(groups.prior)], np.tile(features, (len(x), 1))], slice(None))[0]
