"""A study together with its folder: what is left to simulate, and what there is to fit on."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from sre_core.arrays import Array
from sre_core.errors import InputError
from sre_core.estimators.fitting import Problem, Runs
from sre_core.estimators.training import Options
from sre_core.priors.prior import log_normal
from sre_core.rounds.gaussian import Mixture
from sre_core.rounds.plan import BUDGETED, Plan, new_plan
from sre_core.series.labelled import EndedEarly, Misfit, align
from sre_core.simulators.verdict import Job, Judge
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import MISSING, Record
from sre_core.study.study import Study


def problem_of(study: Study, with_summary: bool) -> Problem:
    settings, observation = study.inference, study.observation
    options = Options(settings.negatives, study.summary if with_summary else None, settings.backend)
    return Problem(study.prior, observation.layout, observation.values, settings.method, settings.seed, options)


@dataclass
class Session:
    study: Study
    folder: RunFolder
    seconds: Counter[str] = field(default_factory=Counter)
    """Wall time by stage."""

    @property
    def records(self) -> dict[int, Record]:
        return self.folder.simulations.records

    @cached_property
    def problem(self) -> Problem:
        return problem_of(self.study, with_summary=self.study.inference.method == "bespoke-resnet")

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.study, self.study.labels(**self.folder.manifest["labels"]))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start  # type: ignore[assignment]

    def review(self) -> None:
        """Refuse an observation that the stored runs do not cover, and rescue runs that a corrected study can use."""
        proven = self.folder.has_success()
        self.runs()
        stale = [record for record in self.records.values() if record.status in ("shape", "nonfinite")]
        reviewed = [self.judge.review(record, proven) for record in stale]
        self.folder.simulations.put(new for new, old in zip(reviewed, stale, strict=True) if new.status != old.status)
        if not self.folder.has_success():
            for record in reviewed:
                if record.series:  # With no series there is nothing to judge again; see `jobs`.
                    self.judge.require_shape(record)

    def jobs(self, plan: Plan, retry_failed: bool = False) -> list[Job]:
        """The plan's runs that are still to be made. A run that timed out gets at least twice as long."""
        section = self.study.spec.simulator
        if section is None:
            return []
        proven, jobs = self.folder.has_success(), []
        for index, seed, theta in zip(
            *(part[: self._allowance(plan)].tolist() for part in (plan.indices, plan.seeds, plan.theta)), strict=True
        ):
            old, limit = self.records.get(index), section.timeout
            if old and (old.series or not (retry_failed or (old.status == "shape" and not proven))):
                continue
            if old and old.status == "timeout" and limit:
                limit = max(limit, 2 * old.seconds)
            jobs.append(Job(index, plan.round, plan.purpose, seed, tuple(theta), limit))
        return jobs

    def next_size(self) -> int:
        """The size of the next round that the budget allows; 0 if it is all planned."""
        return next(iter(self.folder.manifest["schedule"][len(self.folder.budgeted()) :]), 0)

    def add_plan(
        self,
        size: int,
        purpose: str,
        proposal: Mixture | None = None,
        target: str | None = None,
        z: Array | None = None,
    ) -> Plan:
        folder, study = self.folder, self.study
        target = target or (study.observation.digest if proposal else None)
        plan = new_plan(
            study.prior,
            study.inference.seed,
            len(folder.plans) + 1,
            folder.next_index(),
            size,
            purpose,
            proposal,
            target,
            z,
        )
        folder.add(plan)
        return plan

    def training_plans(self) -> list[Plan]:
        return [plan for plan in self.folder.plans if plan.purpose != "predictive"]

    def predictive_plans(self) -> list[Plan]:
        """Those made for the current result."""
        key = self.result_key()
        return [plan for plan in self.folder.plans if plan.purpose == "predictive" and plan.target == key]

    def finished(self, plans: list[Plan] | None = None) -> list[tuple[Record, Array]]:
        """The stored runs of these plans (by default, all but predictive ones), each with its z."""
        pairs = (
            pair
            for plan in (self.training_plans() if plans is None else plans)
            for pair in zip(plan.indices.tolist(), plan.z, strict=True)
        )
        return [(self.records[index], z) for index, z in pairs if index in self.records]

    def runs(self, plans: list[Plan] | None = None) -> Runs:
        """Those runs at the observation's times. The model's failures are NaN; missing runs are left out."""
        rows = [(record, z) for record, z in self.finished(plans) if record.status not in MISSING]
        d, shape = len(self.study.prior), self.study.observation.values.shape[1:]
        series = np.full((len(rows), *shape), np.nan)
        for i, (record, _) in enumerate(rows):
            if record.series and record.status != "shape":
                try:
                    series[i] = align(record.series, self.study.observation, self.study.inference.ended_early)
                except Misfit as misfit:
                    # A failed run that does not even fit the observation is simply a failed run.
                    if record.status == "ok":
                        advice = (
                            ""
                            if isinstance(misfit, EndedEarly)
                            else " Stored runs cannot be changed; another simulator needs a new folder."
                        )
                        raise InputError(f"{self.folder.path}: stored run {record.index} {misfit}{advice}") from None
        return Runs(np.reshape([r.theta for r, _ in rows], (-1, d)), np.reshape([z for _, z in rows], (-1, d)), series)

    def log_design(self, z: Array) -> Array:
        """The log density, up to a constant, that the stored runs were drawn from: the mixture of all proposals."""
        plans = self.training_plans()
        counts = np.array([len(self.finished([plan])) for plan in plans])
        return logsumexp(
            [plan.proposal.log_density(z) if plan.proposal else log_normal(z) for plan in plans],
            b=counts[:, None],
            axis=0,
        )

    def result_key(self) -> str:
        """Changes whenever the posterior could."""
        settings = self.study.inference.model_dump(exclude={"budget", "predictive", "rounds"})
        runs = [(record.index, record.status) for record, _ in self.finished()]
        content = (
            self.study.observation.digest,
            settings,
            self.study.rounds == 1,
            len(self.folder.manifest["accepted"]),
            runs,
        )
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def _allowance(self, plan: Plan) -> int:
        """How many of a plan's runs the budget covers, which is fewer only if it was lowered."""
        if plan.purpose not in BUDGETED:
            return len(plan.indices)
        earlier = sum(len(other.indices) for other in self.folder.budgeted() if other.round < plan.round)
        return max(0, self.study.inference.budget - earlier)
