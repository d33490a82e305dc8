"""A run's record, with the status that its output deserves given the observation."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sre_core.arrays import Array
from sre_core.errors import InputError, RunError
from sre_core.priors.prior import Value
from sre_core.rounds.plan import Plan
from sre_core.run.preflight import run_length
from sre_core.series.horizon import Horizon
from sre_core.series.labelled import EndedEarly, Misfit, Series
from sre_core.series.tables.numbers import AmbiguousMark
from sre_core.simulators.blame import in_brief
from sre_core.simulators.output import as_series, ends_early
from sre_core.simulators.program import Outcome
from sre_core.store.simulations import Record
from sre_core.study.study import Study

PATIENCE = 10
"""This many failures, with no success, stop a study."""


class Job(NamedTuple):
    """One run to make."""

    index: int  # type: ignore[assignment]
    round: int
    purpose: str
    seed: int
    theta: tuple[float, ...]
    timeout: float | None
    changes: Mapping[str, Value] | None = None
    group: str = ""

    @classmethod
    def of(cls, plan: Plan, row: int, timeout: float | None) -> "Job":
        about = int(plan.indices[row]), plan.round, plan.purpose, int(plan.seeds[row]), tuple(plan.theta[row].tolist())
        return cls(*about, timeout, plan.changes, plan.group(row))


@dataclass(frozen=True)
class Recorder:
    """Turns outcomes into the records that are stored."""

    study: Study
    labels: tuple[Array, tuple[str, ...]]
    """For a bare array."""

    def record(self, job: Job, outcome: Outcome, any_succeeded: bool) -> Record:
        """Once any run has succeeded, the simulator and the observation are known to belong together."""
        record = Record(
            job.index,
            job.round,
            job.seed,
            outcome.status,
            job.purpose,
            outcome.seconds,
            outcome.message,
            job.theta,
            None,
            job.group,
        )
        if outcome.output is None:
            return record
        own = self.study.member(job.group)
        try:
            series = as_series(outcome.output, own.wanted, self.study.spec.simulator)
        except AmbiguousMark as error:
            raise InputError(f"{self.study.source}: run {job.index}: in {error}") from None
        except Misfit as misfit:
            text = outcome.output[:2000].decode(errors="replace") if isinstance(outcome.output, bytes) else ""
            return replace(record, status="shape", message=f"{misfit}\n{text}".strip())
        record = self.review(replace(record, series=series), any_succeeded)
        log = outcome.log if ends_early(series, own.observation) else ""  # It may say why the run stopped.
        return replace(record, message=f"{record.message}\n{log}".strip())

    def review(self, record: Record, any_succeeded: bool) -> Record:
        """The record with the status that its series deserves now."""
        if record.series is None:
            return record
        own = self.study.member(record.group)
        measurement = own.measurement
        try:
            series = self._labelled(record.series, own)
            # With "fail", an early end is judged at fit time, so that the policy can be changed afterwards.
            policy = self.study.inference.ended_early
            latent = measurement.latent(series, "hold" if policy == "fail" else policy)
            if not any_succeeded and run_length.shows_the_end(own, series):
                run_length.require(own, [series])
        except Misfit as misfit:
            if not (any_succeeded and isinstance(misfit, EndedEarly)):
                return replace(record, status="shape", message=str(misfit))
        else:
            if not measurement.is_finite(latent):
                return replace(record, series=series, status="nonfinite", message="its output holds NaN or infinity")
        return replace(record, series=series, status="ok", message="")

    def _labelled(self, series: Series, own: Study) -> Series:
        """A bare array has a row for each of the data's or the inputs'. It may end with the study or its forecast."""
        (times, channels), whole, observation = self.labels, self.study.observation, own.observation
        is_own = self.study.names_groups and not (self.study.spec.simulator and self.study.spec.simulator.times)
        if is_own or np.array_equal(times, whole.uncut_times or whole.times):
            rows = np.array(observation.uncut_times or observation.times) if is_own else times
            front, horizons = rows[rows < observation.times[0]], (own.horizon, Horizon.held_out(observation))
            options = [rows, *(np.r_[front, one.times] for one in (*horizons, observation) if one), times]
            if own.inputs and own.inputs.varying:
                options.insert(1, own.inputs.groups[observation.groups[0]].times)
            times = next((option for option in options if len(option) == len(series.values)), rows)
        return series.labelled(times, channels)

    def require_shape(self, record: Record) -> None:
        if record.status == "shape":
            raise InputError(f"{self.study.source}: the simulator {record.message.splitlines()[0]}")


def all_failed(records: Iterable[Record], replayable: bool, folder: object) -> RunError:
    failed = list(records)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(record.status for record in failed).items())
    replay = f"See it in full with `sre replay {shlex.quote(str(folder))} {failed[0].index}`. " * replayable
    return RunError(
        f"The first {len(failed)} runs all failed ({counts}), so the study has stopped. Run {failed[0].index}: "
        f"{in_brief(failed[0].message)}. {replay}After fixing the simulator or its environment, run again: "
        "these runs are made again too."
    )
