"""Heads on the emulator, with the inputs among its own: of the output before declared noise, or of the data.

One fit on the whole grid serves every group, which reads its own cells off it. Only where runs do not reach all cells,
or where a group's own runs predict it better, are there several fits, each for a cohort.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sre_core import limits
from sre_core.arrays import Array
from sre_core.emulator.fitting import RUNS, Fit, Output, Recipe
from sre_core.emulator.link import Chooser, links, misses
from sre_core.estimators.grouped.data import Examples, Groups, Sheet
from sre_core.estimators.heads.laplace import Part
from sre_core.estimators.heads.noise import DETERMINISTIC_TOP, MOST_RUNS
from sre_core.model_error.discrepancy import (
    Discrepancy,
    data_cells,
    data_curves,
    in_order,
    scales_of_data,
    through_noise,
)
from sre_core.model_error.scales import ErrorPrior
from sre_core.priors.gaussian import Gaussian
from sre_core.series.values.noise import FAMILIES

_ALIKE = 0.7
"""Groups share a cohort if each keeps this share of the runs that reach its cells."""
_FEW, _DENSE = 3, 30
"""Distinct inputs among a cohort's runs: the fewest that say anything of others, and enough to fill the gaps."""
_TURNS = 4
_BETTER = 0.5
"""A group's own runs must lower its squared errors to this share."""
SLIGHT = 0.02
"""A squared error, in units of the noise's variance, that no other fit need improve on."""
_FACTORS = {True: 3, False: 8}
"""The most that a group keeps, by whether the simulator is deterministic. Each value costs their square."""
_SCALED = 40
"""Runs that show on which scale a channel drifts."""


@dataclass(frozen=True)
class Cohort:
    rows: Array
    """Of the runs."""
    columns: Array
    """Of the grid."""
    sees: Array
    """Of a point."""
    frame: Gaussian
    varied: Array
    """The features that differ between its runs."""
    recipe: Recipe
    fit: Fit
    errors: Array
    """(runs, columns): squares, by fits that had not seen the run; in units of any declared noise."""

    def inputs(self, points: Array, features: Array) -> Array:
        own = np.broadcast_to(features[..., self.varied], (len(points), self.varied.sum()))
        return np.c_[self.frame.whiten(points[:, self.sees]), own]

    @cached_property
    def elsewhere(self) -> float:
        """The variance of its errors at inputs that no run had, over what it claims from runs left out singly."""
        recipe, squares = self.recipe, []
        turns = np.unique(recipe.z[:, len(self.sees) :], axis=0, return_inverse=True)[1].ravel() % _TURNS
        for held in (turns == turn for turn in np.unique(turns)):
            emulator = recipe.fit(np.flatnonzero(~held)).emulator
            mean, size, shared = emulator(recipe.z[held])
            claimed = size**2 * (1 + shared * (emulator.factors**2).sum(axis=1))
            squares.append(((recipe.values[held] * recipe.units - mean) ** 2 / claimed).mean(axis=1))
        return max(1.0, float(np.quantile(np.concatenate(squares), MOST_RUNS)))

    def without(self, held: Array) -> "Cohort":
        return replace(self, fit=self.recipe.fit(np.flatnonzero(~np.isin(self.rows, held))))

    def at(self, places: Array) -> Array:
        """Places in the grid, as places among its own columns."""
        return np.interp(places, self.columns, np.arange(len(self.columns)))


class Bound(NamedTuple):
    """A head held against one series."""

    sheet: Sheet
    """With the cells that it uses."""
    discrepancy: Discrepancy
    """Its curves take a head's points."""
    constant: float
    """What makes its log likelihood a density of the values in their own unit."""


@dataclass(frozen=True)
class Emulated:
    groups: Groups
    examples: Examples
    is_declared: bool
    cohorts: Sequence[Cohort]
    chosen: Array
    """Each group's cohort."""

    @classmethod
    def of(cls, groups: Groups, examples: Examples, is_declared: bool) -> "Emulated":
        values = examples.latent if is_declared else examples.data
        assert values is not None
        points, cohorts, chosen = groups.points(examples.z), list[Cohort](), np.zeros(len(groups), dtype=int)

        def fitted(rows: Array, columns: Array) -> Cohort:
            return _cohort(groups, examples, points, values, is_declared, rows[:RUNS], columns)

        for members, rows, columns in _cohorts(groups, examples, np.isfinite(values)):
            chosen[members] = len(cohorts)
            cohorts.append(fitted(rows, columns))
        for g, rows, columns, shared in _hopeful(cls(groups, examples, is_declared, cohorts, chosen)):
            if np.median((own := fitted(rows, columns)).errors.sum(axis=1)) < _BETTER * shared:
                chosen[g] = len(cohorts)
                cohorts.append(own)
        used, chosen = np.unique(chosen, return_inverse=True)
        return cls(groups, examples, is_declared, [cohorts[i] for i in used], chosen)

    def without(self, held: Array) -> "Emulated":
        return replace(self, cohorts=[one.without(held) for one in self.cohorts])

    def cohort(self, group: int) -> Cohort:
        return self.cohorts[self.chosen[group]]

    def reached(self, group: int, sheet: Sheet) -> Sheet | None:
        """With the cells that enough runs reach."""
        columns = self.cohort(group).columns
        return sheet.only(np.isin(np.floor(sheet.places), columns) & np.isin(np.ceil(sheet.places), columns))

    @property
    def error(self) -> float:
        """Of most runs: the sum of the squared errors over their own group's cells."""
        found = []
        for g, sheet in enumerate(self.groups.sheets):
            cohort, reached = self.cohort(g), self.reached(g, sheet)
            rows = np.flatnonzero(self.examples.groups[cohort.rows] == g)
            found += (
                [cohort.errors[rows][:, cohort.at(reached.cells).round().astype(int)].sum(axis=1)] if reached else []
            )
        return float(np.quantile(np.concatenate(found), MOST_RUNS))

    def bind(self, group: int, sheet: Sheet) -> Bound | None:
        if (reached := self.reached(group, sheet)) is None:
            return None
        groups, cohort, layout, panel = self.groups, self.cohort(group), reached.layout, reached.values[None]
        features, rank = groups.features[group], _FACTORS[self.examples.is_deterministic]
        emulator = cohort.fit.emulator.at(cohort.at(reached.cells), rank, self._variance(group))

        def inputs(points: Array) -> Array:
            return cohort.inputs(points, features)

        if self.is_declared:
            noise, typical = [groups.noise[c] for c in reached.channels], self._typical
            found = through_noise(
                panel, layout, noise, emulator, inputs, lambda x: groups.settings(x, reached.channels), typical, True
            )
            return Bound(reached, found, 0.0)
        runs = self.examples.data[cohort.rows[:_SCALED]][:, reached.places.round().astype(int)]
        scales, values = scales_of_data(panel, runs, layout), emulator.link(in_order(panel, layout))
        cells = data_cells(panel, layout, emulator.link, scales)
        found = Discrepancy(
            cells,
            lambda x: data_curves(emulator(inputs(x)), emulator, layout, scales),
            ErrorPrior(scales, layout.times),
            values,
        )
        return Bound(reached, found, -float(np.log(emulator.link.inverse(values)[1][cells.low == cells.high]).sum()))

    def scorer(self, group: int, sheet: Sheet) -> Callable[[Array], Array]:
        if (bound := self.bind(group, sheet)) is None:
            return lambda points: np.zeros(len(points))
        found = bound.discrepancy
        return lambda points: found.log_likelihood(points, found.prior.none(len(points)))[0] + bound.constant

    @cached_property
    def _typical(self) -> Array:
        return self.groups.points(np.median(self.examples.z, axis=0))

    def _variance(self, group: int) -> float:
        """Of a deterministic emulator's errors, over what it claims. A random simulator's are carried apart.

        They count once for each group that shares them, and for more at inputs that no run had.
        """
        if not self.examples.is_deterministic:
            return 1.0
        differ = (cohort := self.cohort(group)).varied.any() or self.groups.differ
        sharing = 1 + (len(self.groups) - 1) / len(self.cohorts) / (len(cohort.rows) if differ else 1)
        is_new = not _taught(self.groups, self.examples, cohort.rows, [group], _DENSE)
        return sharing * (cohort.elsewhere if is_new else 1)


def fewest(groups: Groups) -> int:
    """Runs, for a cohort."""
    return limits.fewest_runs(len(groups.columns)) * 3 // 4


def _cohorts(groups: Groups, examples: Examples, reach: Array) -> Iterator[tuple[list[int], Array, Array]]:
    """Groups, the runs that reach all their cells, and those cells. Cells that too few runs reach are left out."""
    reach, least = reach & examples.valid[:, None], min(fewest(groups), examples.valid.sum())
    enough, kinds = reach.sum(axis=0) >= least, dict[bytes, tuple[Array, list[int], set[int]]]()
    for g, sheet in enumerate(groups.sheets):
        columns = np.union1d(np.floor(sheet.cells), np.ceil(sheet.cells)).astype(int)
        if not (columns := columns[enough[columns]]).size or (rows := reach[:, columns].all(axis=1)).sum() < least:
            raise Unreached(g)
        # The region's runs, or if those are too few, the first of the others too.
        rows &= examples.near | ((rows & ~examples.near).cumsum() <= least - (rows & examples.near).sum())
        if not _taught(groups, examples, rows, [g], _FEW):
            raise Unreached(g)
        _, members, needed = kinds.setdefault(rows.tobytes(), (rows, [], set()))
        members.append(g)
        needed.update(columns.tolist())
    left = sorted(kinds.values(), key=lambda kind: -kind[0].sum())
    while left:
        (rows, members, needed), others, left = left[0], left[1:], []
        wanted = max(least, _ALIKE * rows.sum())
        for kind in others:
            both, all_ = rows & kind[0], members + kind[1]
            if both.sum() >= wanted and _taught(
                groups, examples, both, all_, _DENSE if examples.is_deterministic else _FEW
            ):
                rows, members, needed = both, all_, needed | kind[2]
            else:
                left.append(kind)
        yield members, np.flatnonzero(rows), np.array(sorted(needed))


def _taught(groups: Groups, examples: Examples, rows: Array, members: Sequence[int], enough: int) -> bool:
    """Whether these runs have the members' inputs, or else so many others."""
    have = {one.tobytes() for one in examples.features[rows]}
    return len(have) >= enough or all(groups.features[g].tobytes() in have for g in members)


def is_reached(groups: Groups, examples: Examples) -> bool:
    with suppress(Unreached):
        return bool(list(_cohorts(groups, examples, np.isfinite(examples.data))))
    return False


class Unreached(Exception):
    """Too few runs teach the group whose place it holds."""


def _hopeful(shared: Emulated) -> Iterator[tuple[int, Array, Array, float]]:
    """Groups that their own runs may serve better: each with those runs, its columns, and their typical error now."""
    groups, examples = shared.groups, shared.examples
    if not groups.features.size or not (examples.is_deterministic or groups.forcing.size):
        return
    for g, sheet in enumerate(groups.sheets):
        cohort = shared.cohort(g)
        rows = np.flatnonzero(examples.groups[cohort.rows] == g)
        columns = np.flatnonzero(np.isin(cohort.columns, [np.floor(sheet.cells), np.ceil(sheet.cells)]))
        if fewest(groups) <= len(rows) < len(cohort.rows):
            error = float(np.median(cohort.errors[np.ix_(rows, columns)].sum(axis=1)))
            if error > SLIGHT or not shared.is_declared:
                yield g, cohort.rows[rows], cohort.columns[columns], error


def _cohort(
    groups: Groups, examples: Examples, points: Array, values: Array, is_declared: bool, rows: Array, columns: Array
) -> Cohort:
    points, features, values = points[rows], examples.features[rows], values[np.ix_(rows, columns)]
    sees = groups.columns if is_declared else np.arange(len(groups.prior))
    frame, varied, channel = Gaussian.of(points[:, sees]), np.ptp(features, axis=0) > 0, groups.channel[columns]
    chooser, outputs = Chooser(inputs := np.c_[frame.whiten(points[:, sees]), features[:, varied]]), []
    for c, (scale, k) in zip(own := np.unique(channel), groups.settings(points, own), strict=True):
        x = values[:, channel == c]
        if is_declared:
            part = Part(FAMILIES[str(groups.noise[c].family)], x, x, x, scale, k)
            link = chooser.best(x, links(x, [part.family.lowest == 0]), part.variance)[1]
            outputs.append(Output(x, link, part.variance))
        else:
            outputs.append(Output(x, chooser.best(x, links(x))[1]))
    recipe = Recipe.of(inputs, outputs)
    fit = (recipe := replace(recipe, top=DETERMINISTIC_TOP) if examples.is_deterministic else recipe).fit()
    pairs = zip(outputs, recipe.channels.split(recipe.link.back(fit.centres)), strict=True)
    errors = [misses(one.values, own, one.variance) if one.variance else (one.values - own) ** 2 for one, own in pairs]
    return Cohort(rows, columns, sees, frame, varied, recipe, fit, np.hstack(errors))
