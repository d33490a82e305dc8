"""The work of each stage, timed and told to the observer. The loop says which comes when."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sre_core.checks.assessment import Assessment
from sre_core.checks.warnings import Caution
from sre_core.estimators.estimator import Estimator
from sre_core.estimators.fitting import fit_runs
from sre_core.estimators.methods import METHODS
from sre_core.predictions.answers import Answers
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.run import advice, reporting, seed_probe
from sre_core.run.assessing import assess
from sre_core.run.executor import Executor
from sre_core.run.experiment import Experiment
from sre_core.run.focus import focused_fit
from sre_core.run.observer import Observer, T
from sre_core.run.predicting import answer
from sre_core.run.records import PATIENCE, Job, all_failed
from sre_core.sampling.posterior import Posterior
from sre_core.store.simulations import Record

_SAVE_SECONDS = 0.25
"""A kill loses the runs that arrived since the last save, and each save rewrites a file."""


@dataclass(frozen=True)
class Stages:
    experiment: Experiment
    executor: Executor
    observer: Observer
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Wall time by stage."""
    told: set[str] = field(default_factory=set)
    """The codes of the warnings that the observer has had ahead of the result."""

    def simulate(self, jobs: Sequence[Job], label: str) -> None:
        """Make the runs, storing each within a fraction of a second of its arrival."""
        problem = self.experiment.problem
        METHODS[problem.method].require_device(problem.options, self.executor.map)
        self._timed("simulate", label, partial(self._simulate, jobs, label))

    def fit(self, label: str) -> Estimator:
        """With a measurement, a quick one: one draw of it from each run, with its parameters from the prior."""
        fit = partial(fit_runs, replace(self.experiment.problem, draws=1), mapper=self._blocks)
        return self._timed("fit", label, partial(focused_fit, self.experiment, fit))

    def refit_measurement(self, estimator: Estimator) -> Estimator:
        """With several draws from each run, near the posterior: a round for the measurement, which costs no run."""
        experiment, study, region = self.experiment, self.experiment.study, estimator.region

        def work() -> Estimator:
            wide = estimator.wide_draws(study.observation.values, study.inference.seed) if region else None
            near = None if wide is None else Gaussian.of(wide)
            return fit_runs(experiment.problem_after(estimator), experiment.runs(), region, self._blocks, near)

        return self._timed("fit", "the measurement", work)

    def propose(self, estimator: Estimator, label: str) -> Mixture:
        return self._timed("propose", label, partial(self.experiment.region_for, estimator))

    def sample(self, estimator: Estimator) -> Posterior:
        study = self.experiment.study
        return self._timed("sample", "", partial(estimator.posterior, study.observation.values, study.inference.seed))

    def check(self, estimator: Estimator, posterior: Posterior) -> Assessment:
        fit = partial(fit_runs, self.experiment.problem_after(estimator), mapper=self.executor.map, near=estimator.near)
        return self._timed("check", "", partial(assess, self.experiment, estimator, posterior, fit))

    def predict(self, posterior: Posterior) -> tuple[Answers, list[Caution]]:
        """A stage of its own only for a study that asks for something."""
        work = partial(answer, self.experiment, posterior)
        return self._timed("predict", "", work) if self.experiment.study.questions_digest else work()

    def report(
        self, estimator: Estimator, posterior: Posterior, found: Assessment, answers: Answers, cautions: list[Caution]
    ) -> dict[str, Any]:
        """Store the result, and give its summary."""
        experiment = self.experiment

        def work() -> dict[str, Any]:
            summary, pictures = reporting.store(
                experiment, estimator, posterior, found, answers, cautions, self.seconds
            )
            self.observer.finished(experiment.study.name, summary, pictures)
            return summary

        return self.observer.stage("report", "", work)

    def _blocks(self, kernel: Callable[..., Any], paths: Iterable[tuple[Any, ...]]) -> Iterable[Any]:
        return self.observer.stage("gram blocks", "", lambda: list(self.executor.map(kernel, paths)))

    def _timed(self, name: str, label: str, work: Callable[[], T]) -> T:
        def timed() -> T:
            start = time.perf_counter()
            result = work()
            self.seconds[name] += time.perf_counter() - start
            return result

        return self.observer.stage(name, label, timed)

    def _advise(self, record: Record) -> None:
        for caution in [*self.experiment.advice(record.series), *advice.about_horizon(self.experiment.study, record)]:
            if caution.code not in self.told:
                self.told.add(caution.code)
                self.observer.warn(caution.code, caution.message)

    def _simulate(self, jobs: Sequence[Job], label: str) -> None:
        study, recorder, store = self.experiment.study, self.experiment.recorder, self.experiment.folder.simulations
        assert study.program
        by_index = {job.index: job for job in jobs}
        calls = [self.experiment.call(job) for job in jobs]
        any_succeeded = self.experiment.folder.has_success()
        unsaved: list[Record] = []
        failed: list[Record] = []
        done, saved_at, refusals = 0, 0.0, self.experiment.refusals
        first: Record | None = None
        probing: Iterator[bool] = iter(())
        with (
            self.observer.progress(f"Simulating {label}", len(jobs)) as report,
            closing(self.executor.simulate(study.program, calls, lambda: any_succeeded)) as arrivals,
            ExitStack() as stack,
        ):
            try:
                for outcomes in arrivals:
                    for index, outcome in outcomes.items():
                        unsaved.append(record := recorder.record(by_index[index], outcome, any_succeeded))
                        any_succeeded = any_succeeded or record.status == "ok"
                        if not any_succeeded:
                            recorder.require_shape(record)
                            failed.append(record)
                        refusals.add(record)
                        if record.status == "ok" and record.purpose != "scenario" and first is None:
                            self._advise(first := record)
                            if seed_probe.is_wanted(self.experiment, outcome):
                                probe = seed_probe.probe(self.experiment, self.executor, by_index[index], record)
                                probing = stack.enter_context(closing(probe))
                    if first and next(probing, False):
                        self._advise(first)
                    refusals.require_few()
                    if not any_succeeded and len(failed) >= min(PATIENCE, len(jobs)):
                        raise all_failed(failed, replayable=study.program.pickled is None)
                    if time.monotonic() - saved_at > _SAVE_SECONDS:
                        store.put(unsaved)
                        done, unsaved, saved_at = done + len(unsaved), [], time.monotonic()
                        report(done)
            finally:
                store.put(unsaved)
            if first and any(probing):
                self._advise(first)
            report(len(jobs))
