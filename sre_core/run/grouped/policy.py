"""The policies for groups: rounds in which each run is aimed at one group's posterior."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sre_core.arrays import Array
from sre_core.rounds.plan import Plan, round_generator
from sre_core.run.experiment import Experiment
from sre_core.run.grouped.fitting import AIMED, Fitter, region_of
from sre_core.run.grouped.grid import Grid
from sre_core.run.planning.aiming import stage_of
from sre_core.run.planning.in_rounds import InRounds, from_prior
from sre_core.run.planning.policy import Known, next_indices, plan_at

_WIDE = 0.1
"""The share of a round that is drawn from the prior, in case the rounds before it have missed a mode."""


class AmongGroups(InRounds):
    @cached_property
    def grid(self) -> Grid:
        return Grid.of(self.experiment.study)

    def can_judge(self, known: Known) -> bool:
        return Fitter(known.runs, self.grid).can_aim

    def batch(self, known: Known, size: int) -> Plan:
        experiment, fitter = self.experiment, Fitter(known.runs, self.grid)
        if experiment.study.rounds > 1 and fitter.can_aim:
            return aimed_plan(known, fitter, "fit", size)
        z, groups = from_prior(experiment.study, next_indices(experiment, size))
        return plan_at(experiment, "fit", z, groups=groups)


@dataclass(frozen=True)
class TopUpGroups:
    """For data that have moved: one batch beyond the budget."""

    experiment: Experiment
    most: int

    def next_batch(self, known: Known) -> Plan | None:
        experiment = self.experiment
        if self.most <= len(experiment.study.simulated) or any(
            one.plan.target == experiment.target for one in experiment.rounds
        ):
            return None
        return aimed_plan(known, Fitter(experiment, Grid.of(experiment.study)), "top-up", self.most)


def aimed_plan(known: Known, fitter: Fitter, purpose: str, size: int) -> Plan:
    stages, experiment = known.stages, known.stages.experiment
    study, indices, number = experiment.study, next_indices(experiment, size), experiment.folder.next_round()
    terms = stages.timed("fit", f"round {number - 1}", fitter.focused)
    taught = np.array([len(terms.emulated.cohort(g).rows) for g in range(len(fitter.groups))])
    groups = _neediest(experiment, taught, size, round_generator(study.inference.seed, indices))
    members, top = stages.timed("propose", f"round {number}", lambda: fitter.aimed(terms, groups))
    z, hierarchy, before = members[:, fitter.groups.columns], study.hierarchy, None
    if len(set(groups)) == len(fitter.groups):  # Else it is the posterior of only some.
        draws = hierarchy.frame(top, np.zeros((len(top), 1, len(hierarchy.own))), ["any"])
        before = stage_of(fitter.experiment, draws.iloc[:, hierarchy.top])
    region, wide = region_of(z), size - int(_WIDE * size)
    z[wide:] = from_prior(study, indices)[0][wide:]
    names = np.array(fitter.groups.names, dtype=object)[groups] if study.names_groups else None
    return plan_at(experiment, purpose, z, proposal=region, target=experiment.target, groups=names, before=before)


def _neediest(experiment: Experiment, taught: Array, size: int, rng: np.random.Generator) -> Array:
    """Each run's group, in turns. Groups that few runs teach, as the longest may be, get more of their own."""
    planned = Counter(one.plan.group(row) for one in experiment.rounds for row in range(len(one.plan.z)))
    have = np.array([planned[name] for name in experiment.study.members]) + rng.uniform(size=len(taught))
    some = np.argsort(have * np.sqrt(taught))[:AIMED]
    turns = (have[some] + np.arange(size)[:, None]) * np.sqrt(taught[some])
    return some[rng.permutation(np.argsort(turns, axis=None)[:size]) % len(some)]
