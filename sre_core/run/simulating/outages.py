"""Telling an outage, such as a licence server that is down, from a model that fails.

The fit takes a failure to be a fact about its parameters, so those of an outage would cut the posterior off. When
too many come in a row, a run that once succeeded is made again. If that fails too, the model is not the cause.
"""

import math
from collections.abc import Generator
from dataclasses import replace

from sre_core.errors import RunError
from sre_core.rounds.plan import ALTERED
from sre_core.run.experiment import Experiment
from sre_core.run.simulating.executor import Executor
from sre_core.simulators.backlog import Backlog
from sre_core.simulators.blame import in_brief
from sre_core.store.simulations import MISSING, OUTAGE, Record

_CHANCE = 1e-6
"""How seldom the model's own failures, at their rate so far, should cost a run to check."""
_FEWEST = 4
_GAVE_OUTPUT = ("ok", "nonfinite", "shape")


class Watch:
    """Over one spell of runs. Its methods give records to store, in place of any with the same index."""

    def __init__(self, experiment: Experiment, executor: Executor) -> None:
        self._experiment, self._executor = experiment, executor
        stored = [record for record in experiment.records.values() if record.status != OUTAGE]
        self._failed_before = {record.index for record in stored if record.status not in _GAVE_OUTPUT}
        self._known = experiment.successes()
        self._runs, self._failures = len(stored), len(self._failed_before)
        self._streak: list[Record] = []
        self._cleared = 0
        """The longest streak that has proved to be the model's own."""
        self._check: Generator[None, None, None] | None = None

    def see(self, record: Record, batch: int) -> list[Record]:
        """Suspects are stored as an outage until they are cleared, so that an interruption leaves them to be redone."""
        if record.status in _GAVE_OUTPUT:
            self._known += [record] * (record.status == "ok" and record.purpose not in ALTERED)
            self._runs += 1
            if not self._check:
                self._end_streak()
        elif record.index not in self._failed_before:
            self._streak.append(record)
            if self._check:
                return [replace(record, status=OUTAGE)]
            if self._known and len(self._streak) >= self._too_many(batch):
                self._check = self._checking()
                return [replace(suspect, status=OUTAGE) for suspect in self._streak]
        return [record]

    def poll(self) -> list[Record]:
        """Move the check along, if there is one. Raises RunError once it shows an outage."""
        if not self._check or next(self._check, True) is None:
            return []
        cleared, self._check, self._cleared = self._streak, None, len(self._streak)
        self._end_streak()
        return cleared

    @property
    def checking(self) -> bool:
        return self._check is not None

    @property
    def suspects(self) -> set[int]:
        """The indices of the failures that may yet prove to be an outage."""
        return {record.index for record in self._streak}

    def close(self) -> None:
        if self._check:
            self._check.close()

    def _end_streak(self) -> None:
        self._runs, self._failures = self._runs + len(self._streak), self._failures + len(self._streak)
        self._streak = []

    def _too_many(self, batch: int) -> int:
        """The least k with pᵏ ≤ _CHANCE, where p is the rate of failure by Laplace's rule; or the whole batch."""
        rate = (self._failures + 1) / (self._runs + 2)
        return max(_FEWEST, 2 * self._cleared, min(math.ceil(math.log(_CHANCE) / math.log(rate)), batch))

    def _checking(self) -> Generator[None, None, None]:
        """The first failure is repeated too, since the outage may be over by now; a timeout would prove nothing."""
        good = min(self._known, key=lambda record: (record.purpose == "import", record.seconds))
        bad, study = self._streak[0], self._experiment.study
        assert study.program
        calls = [
            self._experiment.call(self._experiment.job_of(record))
            for record in (good, bad)
            if record.status not in MISSING
        ]
        for outcomes in self._executor.simulate(study.program, Backlog(calls), lambda: True):
            if good.index in outcomes and outcomes[good.index].status not in _GAVE_OUTPUT:
                raise self._stop(f"Run {good.index}, which once succeeded, now fails too")
            # A simulator that ignores its seed may fail at random.
            if (again := outcomes.get(bad.index)) and again.status == "ok" and again.seeded:
                raise self._stop(f"Run {bad.index} then succeeded, with the same parameters and seed")
            yield

    def _stop(self, evidence: str) -> RunError:
        first = self._streak[0]
        return RunError(
            f"{len(self._streak)} runs failed in a row, so the study has stopped. Run {first.index}: "
            f"{in_brief(first.message)}. {evidence}, so the cause lies outside the model. Mend it, and run again: "
            "the finished runs are kept, and these are made again."
        )
