"""A scenario's runs: at posterior draws, with the parameters and seeds of the baseline's, and never fitted on.

Runs belong to a result and to the values that they change, not to a name. So renaming a scenario, or changing only what
the measurement gets, costs no run.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.priors.prior import Prior, Value
from sre_core.rounds.design import Round
from sre_core.rounds.plan import BASELINE, Plan, seeds_for
from sre_core.run.experiment import Experiment
from sre_core.series.labelled import Series
from sre_core.store.simulations import Record
from sre_core.study.study import Study

_FIRST_SEED = 2**40
"""Seeds are those of indices that no study reaches."""


def asked(experiment: Experiment) -> dict[str, dict[str, Value]]:
    """The study's scenarios, after the baseline; none if it has none."""
    return {BASELINE: {}, **found} if (found := experiment.study.scenarios) else {}


def rounds(experiment: Experiment, drawn: Callable[[Array], tuple[Array, Array | None]]) -> list[Round]:
    """Add the plans that are lacking, and give all that this result's scenarios need, cut to their size.

    `drawn` gives the simulator's z at the posterior draws with these numbers, and the group that each is for.
    """
    study, folder, found = experiment.study, experiment.folder, dict[int, Plan]()
    for changes in asked(experiment).values():
        own, (have, wanted) = _for_simulator(experiment, changes), _counts(experiment, changes)
        if have < wanted:
            draws = np.arange(have, wanted)
            z, groups = drawn(draws)
            theta = study.simulated.from_normal(z)
            if changes:  # From the plans: on another machine, a resumed study's posterior may differ in its last bits.
                z, theta = (
                    np.concatenate([getattr(p, key) for p in _plans(experiment, {})])[draws] for key in ("z", "theta")
                )
            for i, name in enumerate(study.simulated.names):
                values = study.simulated.choices.get(name)
                theta[:, i] = values.index(own[name]) if values and name in own else own.get(name, theta[:, i])
            indices, seeds = folder.next_index() + draws - have, seeds_for(study.inference.seed, _FIRST_SEED + draws)
            key = experiment.result_key()
            folder.add(
                Plan(folder.next_round(), "scenario", indices, seeds, theta, z, target=key, changes=own, groups=groups)
            )
        found |= {one.round: one for one in _plans(experiment, changes)}
    # Each is whole, although the values that a scenario sets may lie outside the prior.
    return [Round(one, np.ones(len(one.z), dtype=bool), one.z, True, None) for one in found.values()]


class Outcomes(NamedTuple):
    """A scenario's runs."""

    outputs: list[Series | None]
    """None for one that failed."""
    params: list[dict[str, Any]]
    """As a user's function gets them."""
    theta: Array
    z: Array
    """Of all the parameters, the measurement's too."""

    @classmethod
    def of(
        cls, study: Study, prior: Prior, runs: Sequence[Record], z: Array, changes: Mapping[str, Value]
    ) -> "Outcomes":
        theta = prior.from_normal(z)
        theta[:, [prior.names.index(name) for name in study.simulated.names]] = np.reshape(
            [r.theta for r in runs], (len(z), len(study.simulated))
        )
        params = [
            prior.as_dict(row) | study.params(r.theta, r.group, changes) for row, r in zip(theta, runs, strict=True)
        ]
        return cls([record.series if record.status == "ok" else None for record in runs], params, theta, z)


def records(experiment: Experiment, changes: Mapping[str, Value]) -> list[Record]:
    """In the order of their draws."""
    return [experiment.records[index] for one in _plans(experiment, changes) for index in one.indices.tolist()]


def _for_simulator(experiment: Experiment, changes: Mapping[str, Value]) -> dict[str, Value]:
    prior, measured = experiment.study.simulated, experiment.study.hierarchy.member.entries
    own = {name: value for name, value in changes.items() if name in prior.entries or name not in measured}
    return {name: value for name, value in own.items() if name not in prior.fixed or prior.fixed[name] != value}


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
