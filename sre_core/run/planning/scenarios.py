"""A scenario's runs: at posterior draws, with the parameters and seeds of the baseline's, and never fitted on.

Runs belong to a result and to the values that they change, not to a name. So renaming a scenario, or changing only what
the measurement gets, costs no run.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sre_core.arrays import Array
from sre_core.priors.prior import Value
from sre_core.rounds.design import Round
from sre_core.rounds.plan import BASELINE, Plan, seeds_for
from sre_core.run.experiment import Experiment
from sre_core.sampling.posterior import Posterior
from sre_core.series.labelled import Series

_FIRST_SEED = 2**40
"""Seeds are those of indices that no study reaches."""


def asked(experiment: Experiment) -> dict[str, dict[str, Value]]:
    """The study's scenarios, after the baseline; none if it has none."""
    return {BASELINE: {}, **found} if (found := experiment.study.scenarios) else {}


def rounds(experiment: Experiment, posterior: Posterior) -> list[Round]:
    """Add the plans that are lacking, and give all that this result's scenarios need, cut to their size."""
    study, folder, found = experiment.study, experiment.folder, dict[int, Plan]()
    for changes in asked(experiment).values():
        own, (have, wanted) = _for_simulator(experiment, changes), _counts(experiment, changes)
        if have < wanted:
            draws = np.arange(have, wanted)
            z = posterior.scattered(draws)[:, experiment.problem.columns]
            theta = study.simulated.from_normal(z)
            if changes:  # From the plans: on another machine, a resumed study's posterior may differ in its last bits.
                z, theta = (
                    np.concatenate([getattr(p, key) for p in _plans(experiment, {})])[draws] for key in ("z", "theta")
                )
            for i, name in enumerate(study.simulated.names):
                theta[:, i] = own.get(name, theta[:, i])
            indices, seeds = folder.next_index() + draws - have, seeds_for(study.inference.seed, _FIRST_SEED + draws)
            key = experiment.result_key()
            folder.add(Plan(folder.next_round(), "scenario", indices, seeds, theta, z, target=key, changes=own))
        found |= {one.round: one for one in _plans(experiment, changes)}
    # Each is whole, although the values that a scenario sets may lie outside the prior.
    return [Round(one, np.ones(len(one.z), dtype=bool), one.z, True, None) for one in found.values()]


def outcomes(
    experiment: Experiment, changes: Mapping[str, Value], posterior: Posterior
) -> tuple[list[Series | None], list[dict[str, Any]]]:
    """Each draw's output, or None if its run failed; and all its parameters, the measurement's too."""
    study, indices = experiment.study, np.concatenate([one.indices for one in _plans(experiment, changes)])
    records = [experiment.records[index] for index in indices.tolist()]
    theta: Array = study.prior.from_normal(posterior.scattered(np.arange(len(records))))
    theta[:, experiment.problem.columns] = [record.theta for record in records]
    outputs = [record.series if record.status == "ok" else None for record in records]
    return outputs, [study.prior.as_dict(row) | dict(changes) for row in theta]


def _for_simulator(experiment: Experiment, changes: Mapping[str, Value]) -> dict[str, Value]:
    prior = experiment.study.simulated
    return {name: v for name, v in changes.items() if name in prior.names or prior.fixed.get(name, v) != v}


def _counts(experiment: Experiment, changes: Mapping[str, Value]) -> tuple[int, int]:
    assert experiment.study.spec.scenarios
    return sum(len(one.indices) for one in _plans(experiment, changes)), experiment.study.spec.scenarios.runs


def _plans(experiment: Experiment, changes: Mapping[str, Value]) -> list[Plan]:
    """In the order of their draws, and with no more of them than the study asks for."""
    assert experiment.study.spec.scenarios
    own, key, room = _for_simulator(experiment, changes), experiment.result_key(), experiment.study.spec.scenarios.runs
    found = []
    for one in experiment.folder.plans:
        if (one.purpose, one.target, one.changes) == ("scenario", key, own) and room > 0:
            found.append(one.take(np.arange(min(room, len(one.indices)))))
            room -= len(one.indices)
    return found
