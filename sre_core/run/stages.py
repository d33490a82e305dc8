"""The work of each stage, timed and told to the observer. The loop says which comes when."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
from sre_core.run import advice, reporting
from sre_core.run.assessing import assess
from sre_core.run.executor import Executor
from sre_core.run.experiment import Experiment
from sre_core.run.focus import focused_fit
from sre_core.run.observer import Observer, T
from sre_core.run.predicting import answer
from sre_core.run.records import Job
from sre_core.run.simulating import simulate
from sre_core.run.tally import Tally
from sre_core.sampling.posterior import Posterior
from sre_core.store.simulations import Record


@dataclass
class Stages:
    experiment: Experiment
    executor: Executor
    observer: Observer
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Wall time by stage."""
    told: set[str] = field(default_factory=set)
    """The codes of the warnings that the observer has had ahead of the result."""

    def __post_init__(self) -> None:
        self.reused = len(self.experiment.successes())
        self.observer.opened(self.experiment.folder)

    def simulate(self, jobs: Sequence[Job], label: str) -> None:
        experiment, problem = self.experiment, self.experiment.problem
        METHODS[problem.method].require_device(problem.options, self.executor.map)
        unspent = experiment.study.inference.budget - experiment.folder.spent()
        later = max(0, unspent - sum(job.index not in experiment.records for job in jobs))
        tally = Tally(f"Simulating {label}", len(jobs), reused=self.reused, later=later)
        work = partial(simulate, experiment, self.executor, self.observer, jobs, tally, self._advise)
        self._timed("simulate", label, work)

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
            self.observer.finished(summary, pictures)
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
