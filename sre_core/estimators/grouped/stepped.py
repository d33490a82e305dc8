"""The step head for groups. Each run teaches as far as it goes, and each series is scored as far as it goes.

Inputs that vary over time come before the channels, as further ones that help to predict, and are never scored. So does
what is left of a stock: an input that a channel's total draws on, as cases do on a population. No smooth function of
the input and the total apart comes near enough to their ratio.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
_DRAWN = 0.05, 1.5
"""An input is a stock if the largest share of it that a run's total reaches lies between these."""


@dataclass(frozen=True)
class Lattice:
    """The grid as times by channels, after the inputs."""

    groups: Groups
    stocks: Sequence[tuple[int, int, float]] = ()
    """Each one's channel, its place among the groups' sizes, and the share at which nothing is left."""

    def with_stocks(self, examples: Examples) -> "Lattice":
        found, sizes = [], self.groups.sizes[examples.groups]
        for c in np.unique(self.groups.channel).tolist():
            if not (values := examples.data[:, self.groups.channel == c]).min(initial=0, where=np.isfinite(values)):
                shares = enumerate((np.nansum(values, axis=1)[:, None] / sizes).max(axis=0).tolist())
                found += [(c, k, max(most, 1)) for k, most in shares if _DRAWN[0] < most < _DRAWN[1]]
        return replace(self, stocks=found)

    @property
    def _helpers(self) -> int:
        return len(self.stocks) + self.groups.forcing.shape[2]

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The row and the channel of each column of the grid."""
        return np.unique(self.groups.times, return_inverse=True)[1], self.groups.channel + self._helpers

    @cached_property
    def layout(self) -> Layout:
        mask = np.zeros([places.max() + 1 for places in self.cells], dtype=bool)
        mask[self.cells], mask[:, : self._helpers] = True, True
        return Layout(np.unique(self.groups.times), mask)

    def row_of(self, sheet: Sheet) -> Array:
        row, first = np.full(len(self.groups.times), np.nan), sheet.first
        row[first.cells.round().astype(int)] = first.values.T[first.layout.mask.T]
        return row

    def scored(self, row: Array) -> Array:
        """Which values of the grid follow a known one, or come first."""
        known, starts = np.isfinite(row), np.diff(self.groups.channel, prepend=-1) > 0
        return known & (starts | np.roll(known, 1, axis=-1))

    def series(self, row: Array, group: int) -> tuple[Array, Array]:
        """(times, channels) with every gap filled, and which cells to score."""
        values, scored = np.full(self.layout.mask.shape, np.nan), np.zeros_like(self.layout.mask)
        values[self.cells], scored[self.cells] = row, self.scored(row)
        values[:, len(self.stocks) : self._helpers] = self.groups.forcing[group]
        values[:, np.isnan(values).all(axis=0)] = 0
        values = Layout(self.layout.times, np.isfinite(values)).fill(values[None])[0]
        for i, (c, k, whole) in enumerate(self.stocks):
            used = np.r_[0, (values * self.layout.mask)[:-1, self._helpers + c].cumsum()] / self.groups.sizes[group, k]
            values[:, i] = np.log((1 - used / whole).clip(1e-3))
        return values, scored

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
        lattice = lattice.with_stocks(examples.take(rows))
        pairs = map(lattice.series, examples.data[rows], examples.groups[rows])
        series, scored = map(np.array, zip(*pairs, strict=True))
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
        series, scored = self.lattice.series(self.lattice.row_of(sheet), group)
        score, features = self.head.given(series[None], scored[None]), groups.features[group]
        return lambda x: score(np.c_[x[:, : len(groups.prior)], np.tile(features, (len(x), 1))], slice(None))[0]
