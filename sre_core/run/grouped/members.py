"""One group as a study of its own, so that its answers are worked out as a single series' are.

The other groups' runs count as its runs, with their inputs as further parameters whose values it knows.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from sre_core.arrays import Array
from sre_core.estimators.allowing.inference import Allowance, Inference
from sre_core.estimators.grouped.allowing import Allowed
from sre_core.priors.prior import Prior, Value
from sre_core.rounds.design import Round
from sre_core.run.concluding.predicting import Questions
from sre_core.run.experiment import Experiment
from sre_core.run.grouped.fitting import Fitter
from sre_core.run.planning import scenarios
from sre_core.run.planning.scenarios import Outcomes
from sre_core.sampling.posterior import Posterior, scattered_rows
from sre_core.series.labelled import Misfit
from sre_core.store.simulations import Record
from sre_core.study.study import Study

_OWN = 40
"""With so many runs of its own, a group whose inputs vary over time learns its future from those alone."""


class WithInputs(Prior):
    """It goes on with a standard normal for each of the groups' features. A user's function gets the inputs instead."""

    def __init__(self, prior: Prior, features: Array, inputs: Sequence[Mapping[str, Any]]) -> None:
        super().__init__({**prior.entries, **{f"input {j}\n": stats.norm() for j in range(features.shape[1])}})
        self._plain, self._features, self._inputs = prior, features, inputs

    def as_dict(self, values: Array) -> dict[str, Any]:
        nearest = ((self._features - values[len(self._plain) :]) ** 2).sum(axis=1).argmin()
        return self._plain.as_dict(values[: len(self._plain)]) | dict(self._inputs[nearest])


@dataclass
class Member(Experiment):
    """It has only the runs that teach it."""

    runs_: Sequence[tuple[Record, Array]] = ()
    features: Mapping[str, Array] = field(default_factory=dict)
    """By group, of those whose runs teach it."""

    def stored_runs(self, rounds: Sequence[Round] | None = None) -> list[tuple[Record, Array]]:
        indices = None if rounds is None else {index for one in rounds for index in one.indices.tolist()}
        return [pair for pair in self.runs_ if indices is None or pair[0].index in indices]

    def successes(self) -> list[Record]:
        return [record for record, _ in self.runs_]


@dataclass(frozen=True)
class Members:
    fitter: Fitter

    @cached_property
    def _inputs(self) -> list[dict[str, Any]]:
        return [self.fitter.experiment.study.given_to(name) for name in self.fitter.groups.names]

    @cached_property
    def _priors(self) -> tuple[Prior, Prior]:
        study, features = self.fitter.experiment.study, self.fitter.groups.features
        whole, simulated = (WithInputs(p, features, self._inputs) for p in (study.hierarchy.member, study.simulated))
        return whole, simulated

    def of(self, g: int, is_alone: bool = False) -> Member:
        """`is_alone` says that its own runs are known to serve it better."""
        fitter, whole, name = self.fitter, self.fitter.experiment.study, self.fitter.groups.names[g]
        own = sum(ok and record.group == name for record, ok in zip(fitter.records, fitter.succeeded, strict=True))
        study, features = whole.of(whole.members[name].observation), fitter.groups.features
        if not whole.names_groups:
            teachers = {record.group: features[g] for record in fitter.records}
            study.prior, study.simulated = self._priors
        elif is_alone or (fitter.groups.forcing.size and own >= _OWN):
            teachers = {name: features[g, :0]}
            study.prior = WithInputs(study.prior, features[[g], :0], [self._inputs[g]])
        else:
            end = max(one.times[-1] for one in (study.observation, study.observation.later, study.horizon) if one)
            end = min(end, fitter.ends.get(name, end))
            teachers = {
                one: x for one, x in zip(fitter.groups.names, features, strict=True) if fitter.ends.get(one, end) >= end
            }
            study.prior, study.simulated = self._priors
        runs = []
        for record, z, succeeded in zip(fitter.records, fitter.z, fitter.succeeded, strict=True):
            with suppress(Misfit):
                if succeeded and (x := teachers.get(record.group)) is not None:
                    study.measurement.latent(record.series, study.inference.ended_early)
                    runs.append((replace(record, theta=(*record.theta, *x)), np.r_[z, x]))
        return Member(
            study, fitter.experiment.folder, runs_=runs, features=teachers | {name: teachers.get(name, features[g])}
        )


class GroupQuestions(Questions):
    def __init__(self, whole: Experiment, member: Member, found: Allowed, g: int, draws: int) -> None:
        self.whole, self.member, self.found = whole, member, found
        super().__init__(
            member, _inference(member.study, member.features[found.terms.groups.names[g]], found, g), draws
        )

    def outcomes(self, changes: Mapping[str, Value]) -> Outcomes:
        """Of every group that teaches this one."""
        records, known = scenarios.records(self.whole, changes), self.member.features
        rows = np.flatnonzero([record.group in known or not record.group for record in records])
        own = known[self.study.observation.groups[0]]
        features = np.reshape([known.get(records[i].group, own) for i in rows], (len(rows), len(own)))
        z = np.c_[drawn(self.found, rows)[0], features]
        return Outcomes.of(self.whole.study, self.study.prior, [records[i] for i in rows], z, changes)


def drawn(found: Allowed, numbers: Array) -> tuple[Array, Array]:
    """For these of a scenario's runs, which take the groups in turn: z under the member prior, and each one's group."""
    rows, groups = scattered_rows(numbers, len(found.accounts)), numbers % len(found.terms.groups)
    return found.hierarchy.members(found.joint.top[rows], found.joint.own[rows, groups, None])[:, 0], groups


def _inference(study: Study, features: Array, found: Allowed, g: int) -> Inference:
    joint, erring = found.joint, found.erring
    z = found.hierarchy.members(joint.top, joint.own[:, [g]])[:, 0]
    z, d = np.c_[z, np.tile(features, (len(z), 1))], z.shape[1]
    posterior = Posterior(study.prior.frame(study.prior.from_normal(z)), z, joint.effective_size, joint.settled)
    bound = erring.terms.emulated.bind(g, sheet := erring.terms.groups.sheets[g].first)
    if not (found.accounts.any() and found.chances and bound and len(bound.sheet.cells) == len(sheet.cells)):
        return Inference(posterior, posterior)
    own = erring.discrepancy(bound)
    discrepancy = replace(own, curves=lambda z: own.curves(erring.terms.groups.points(z[:, :d])))
    return Inference(posterior, posterior, Allowance(discrepancy, *found.chances, z, found.errors(bound, slice(None))))
