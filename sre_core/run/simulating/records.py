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
        )
        if outcome.output is None:
            return record
        try:
            series = as_series(outcome.output, self.study.wanted, self.study.spec.simulator)
        except AmbiguousMark as error:
            raise InputError(f"{self.study.source}: run {job.index}: in {error}") from None
        except Misfit as misfit:
            text = outcome.output[:2000].decode(errors="replace") if isinstance(outcome.output, bytes) else ""
            return replace(record, status="shape", message=f"{misfit}\n{text}".strip())
        record = self.review(replace(record, series=series), any_succeeded)
        log = outcome.log if ends_early(series, self.study.observation) else ""  # It may say why the run stopped.
        return replace(record, message=f"{record.message}\n{log}".strip())

    def review(self, record: Record, any_succeeded: bool) -> Record:
        """The record with the status that its series deserves now."""
        if record.series is None:
            return record
        measurement = self.study.measurement
        try:
            series = self._labelled(record.series)
            # With "fail", an early end is judged at fit time, so that the policy can be changed afterwards.
            policy = self.study.inference.ended_early
            latent = measurement.latent(series, "hold" if policy == "fail" else policy)
            if not any_succeeded and run_length.shows_the_end(self.study, series):
                run_length.require(self.study, [series])
        except Misfit as misfit:
            if not (any_succeeded and isinstance(misfit, EndedEarly)):
                return replace(record, status="shape", message=str(misfit))
        else:
            if not measurement.is_finite(latent):
                return replace(record, series=series, status="nonfinite", message="its output holds NaN or infinity")
        return replace(record, series=series, status="ok", message="")

    def _labelled(self, series: Series) -> Series:
        """A bare array has a row for each of the file's. It may end where the study or its forecast does."""
        (times, channels), observation = self.labels, self.study.observation
        if np.array_equal(times, observation.uncut_times or observation.times):
            front, horizons = times[times < observation.times[0]], (self.study.horizon, Horizon.held_out(observation))
            options = [times, *(np.r_[front, one.times] for one in (*horizons, observation) if one)]
            times = next((own for own in options if len(own) == len(series.values)), times)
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
