"""A policy: given what is known, the next batch of runs, or "stop". The loop asks it, and does as it is told.

An answer must follow from the study and the folder alone, so that an interruption changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from sre_core.arrays import Array
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fewest_valid
from sre_core.rounds.plan import Plan, round_generator, seeds_for
from sre_core.rounds.sobol import spread_over
from sre_core.run.experiment import Experiment
from sre_core.run.planning.aiming import Aim
from sre_core.run.planning.focus import valid_within
from sre_core.run.stages import Stages


@dataclass
class Known:
    """What one decision may rest on. Each part is worked out once, and only if the policy asks for it."""

    stages: Stages
    wait: Callable[[], Experiment] | None = None
    """If a batch is under way."""

    @cached_property
    def runs(self) -> Experiment:
        """Waits for enough of the latest batch to fit on, and hides the rest, whose arrival depends on timing."""
        return self.wait() if self.wait else self.stages.experiment

    @property
    def can_fit(self) -> bool:
        return valid_within(self.runs, self.runs.runs()) >= fewest_valid(len(self.runs.study.simulated))

    @cached_property
    def estimator(self) -> Estimator:
        """Fitted on those runs."""
        return self.stages.fit(self.runs.rounds[-1].plan.label, self.runs)


class Policy(Protocol):
    def next_batch(self, known: Known) -> Plan | None:
        """None to stop. It is asked again once the plan is stored and its runs have begun."""


def next_indices(experiment: Experiment, size: int) -> Array:
    return experiment.folder.next_index() + np.arange(size)


def plan_at(experiment: Experiment, purpose: str, z: Array, **drawn: Any) -> Plan:
    """The folder's next plan. `drawn` are the fields of a `Plan` that say where z came from."""
    study, indices = experiment.study, next_indices(experiment, len(z))
    seeds, theta = seeds_for(study.inference.seed, indices), study.simulated.from_normal(z)
    return Plan(experiment.folder.next_round(), purpose, indices, seeds, theta, z, **drawn)


def aimed_plan(experiment: Experiment, purpose: str, size: int, aim: Aim) -> Plan:
    z = spread_over(aim.region, size, round_generator(experiment.study.inference.seed, next_indices(experiment, size)))
    return plan_at(experiment, purpose, z, proposal=aim.region, before=aim.before, target=experiment.target)
