"""Fitting the groups' terms to a folder's runs, and finding where the next ones should go."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from sre_core import limits
from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators.fitting import fewest_valid
from sre_core.estimators.grouped.allowing import model_of
from sre_core.estimators.grouped.data import Examples, Groups
from sre_core.estimators.grouped.emulated import Unreached, is_reached
from sre_core.estimators.grouped.fitting import Terms, fit
from sre_core.estimators.runs import Measuring
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.rounds.proposal import beyond_edge
from sre_core.run.experiment import Experiment
from sre_core.run.grouped.grid import Grid, ends_of
from sre_core.sampling import hierarchical
from sre_core.store.simulations import MISSING, Record

AIMED = 100
"""The most groups that a round is aimed at. The others are like them."""
_WIDER, _WIDEST = 1.5, 3.0
"""Than each group's posterior. Once the emulator is accurate, only the tails are left to learn."""
_EMULATED = 15
"""Runs for each of the emulator's inputs, that a region is widened to hold."""
_DRAWS, _PASSES = 400, 2
"""That outline a region; and fits that look for one, if no round was aimed at these data."""


@dataclass(frozen=True)
class Fitter:
    experiment: Experiment
    grid: Grid

    @property
    def groups(self) -> Groups:
        return self.grid.groups

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.experiment.study.inference.seed, purpose, len(self.records)])

    @cached_property
    def _stored(self) -> list[tuple[Record, Array]]:
        """In random order."""
        found = [pair for pair in self.experiment.stored_runs() if pair[0].status not in MISSING]
        return [found[i] for i in np.random.default_rng(self.experiment.study.inference.seed).permutation(len(found))]

    @cached_property
    def records(self) -> list[Record]:
        return [record for record, _ in self._stored]

    @cached_property
    def z(self) -> Array:
        return np.reshape([z for _, z in self._stored], (-1, len(self.groups.columns)))

    @cached_property
    def succeeded(self) -> Array:
        study, latent = self.experiment.study, self.experiment.latent
        return np.array(
            [r.status == "ok" and study.member(r.group).measurement.is_finite(latent(r)) for r in self.records]
        )

    @cached_property
    def ends(self) -> dict[str, float]:
        return ends_of([record for record in self.records if record.status == "ok"], self.experiment.study)

    @cached_property
    def _latents(self) -> Array:
        nothing = np.full(len(self.grid.cells), np.nan) if self.groups.noise else None
        pairs = zip(self.records, self.succeeded, strict=True)
        return np.array(
            [
                self.grid.latent(r.series, self.grid.span(r, self.ends)) if r.series and ok else nothing
                for r, ok in pairs
            ]
        )

    @property
    def can_fit(self) -> bool:
        return bool(self.succeeded.sum() >= 1.5 * fewest_valid(len(self.groups.columns)))

    @property
    def can_aim(self) -> bool:
        return self.can_fit and is_reached(self.groups, self.examples(None))

    def examples(self, region: Mixture | None, near: Gaussian | None = None) -> Examples:
        """A run for no group is tried as each in turn. The measurement's parameters are drawn from `near`, if any."""
        groups = self.groups
        study = self.experiment.study
        places = {name: g for g, name in enumerate(self.groups.names)}
        own = np.array([places[r.group] if study.names_groups else i % len(groups) for i, r in enumerate(self.records)])
        measuring = Measuring(groups.prior, groups.columns, self.grid.draw, groups.noise)
        runs = measuring.runs(np.array([r.theta for r in self.records]), self.z, self._latents, self.rng(3), near)
        pairs = zip(runs.series, own, strict=True)
        valid = np.array([np.isfinite(row[groups.sheets[g].cells.round().astype(int)]).all() for row, g in pairs])
        if region:
            region = region.holding(self.z[valid], _EMULATED * (len(groups.columns) + groups.features.shape[1]))
        inside = region.contains(self.z) if region else np.ones(len(own), dtype=bool)
        parts = own, groups.features[own], inside, valid, runs.series
        return Examples(
            runs.z, *parts, runs.latent if groups.noise else None, self.experiment.is_deterministic, bool(region)
        )

    def fit(self, examples: Examples, judged: bool = False) -> Terms:
        try:
            with threadpool_limits(1):
                return fit(self.groups, examples, judged)
        except Unreached as error:
            raise InputError(
                f"Too few valid runs reach the times, or have inputs like those, of the group "
                f"{self.groups.names[error.args[0]]!r}. Raise the budget. A run that covers the times of all groups "
                "teaches them all."
            ) from None

    def focused(self, final: bool = False) -> Terms:
        """On the runs of the latest round's region. If that was aimed at other data, the search starts again."""
        experiment, d = self.experiment, len(self.groups.columns)
        if not self.can_fit:
            raise InputError(
                f"Only {self.succeeded.sum()} valid runs, too few to fit {d} parameters. Raise the budget: "
                f"{limits.fewest_runs(d)} valid runs are the least that works well."
            )
        aimed = [one for one in experiment.rounds if one.plan.target and experiment.stored_runs([one])]
        is_current = aimed and aimed[-1].native and aimed[-1].plan.target == experiment.target
        region = aimed[-1].plan.proposal if is_current else None
        for _ in range(_PASSES if aimed and not is_current else 0):
            region = region_of(self._around(self.fit(self.examples(region)))[:, self.groups.columns])
        terms = self.fit(self.examples(region))
        if final and terms.error is None and len(self.groups.prior) > d:  # A round for the measurement costs no run.
            return self.fit(self.examples(region, Gaussian.of(self._around(terms))))
        return terms

    def _around(self, terms: Terms) -> Array:
        some = self.rng(4).permutation(len(self.groups))[:AIMED]
        return self.aimed(terms, np.resize(some, _DRAWS))[0]

    def aimed(self, terms: Terms, groups: Array) -> tuple[Array, Array]:
        """z under the member prior, for a run of each of these groups: from its posterior, widened.

        Together the groups fix what they share far better than any one can tell runs apart, so that is widened more.
        Also gives the draws of the hierarchy's top that this came from.
        """
        hierarchy = self.experiment.study.hierarchy
        rng = self.rng(5)
        some, places = np.unique(groups, return_inverse=True)
        with threadpool_limits(1):
            joint = hierarchical.rough(model_of(terms, hierarchy, some), terms.frame, rng)
        z, found = hierarchy.members(joint.top, joint.own), np.empty((len(groups), len(self.groups.prior)))
        shared = (top := joint.top[:, hierarchy.shared[1]]) - top.mean(axis=0)
        more = np.minimum(len(some) ** (0.5 if terms.error is None else 0.25), 0.7 / (shared.std(axis=0) + 1e-12))
        wider = _WIDER + (_WIDEST - _WIDER) * terms.accuracy
        for k in range(len(some)):
            centre, rows = z[:, k].mean(axis=0), np.flatnonzero(places == k)
            slopes = np.linalg.lstsq(shared, z[:, k] - centre)[0]
            wide = (
                centre + wider * (z[:, k] - centre) + rng.permutation(shared) * np.sqrt((more**2 - 1).clip(0)) @ slopes
            )
            if terms.examples.is_aimed:
                carried = beyond_edge(z[:, k], terms.frame, lambda x: terms.reach(self.groups.points(x)) <= 1, rng)
                wide = wide + carried - z[:, k]
            picks = rng.choice(len(z), len(rows), replace=len(rows) > len(z))
            found[rows] = np.where(
                hierarchy.is_possible(wide[picks].clip(-7, 7))[:, None], wide[picks].clip(-7, 7), z[picks, k]
            )
        return found, joint.top


def region_of(z: Array) -> Mixture:
    """It holds them all, so that a group far from the others keeps its runs."""
    return Mixture(np.ones(1), (Gaussian.of(z),)).holding(z, len(z))
