"""One extra call, to tell a simulator that ignores its seed. It is made only where that is likely, and matters."""

from collections.abc import Generator

from sre_core.run.experiment import Experiment
from sre_core.run.preflight import advice
from sre_core.run.simulating.executor import Executor
from sre_core.run.simulating.records import Job
from sre_core.series.labelled import Series
from sre_core.simulators.backlog import Backlog
from sre_core.simulators.program import Outcome
from sre_core.store.simulations import Record


def is_wanted(experiment: Experiment, outcome: Outcome, series: Series) -> bool:
    """Given a run that succeeded."""
    study, known = experiment.study, "ignores_seed" in experiment.folder.manifest
    return not (outcome.seeded or known) and advice.could_show_noise(study, series)


def note(experiment: Experiment, outcome: Outcome) -> bool:
    """Whether a run drew from its generator, which outweighs any other that did not. Gives whether that is news."""
    folder, before = experiment.folder, experiment.folder.manifest
    drawn = outcome.seeded or before.get("seeded", before.get("ignores_seed") is False)
    found = {"seeded": drawn} | ({"ignores_seed": False} if outcome.seeded else {})
    if news := not found.items() <= before.items():
        folder.manifest = before | found
    return news


def probe(experiment: Experiment, executor: Executor, job: Job, first: Record) -> Generator[bool, None, None]:
    """Repeat a run with another seed, and note the result in the manifest. At each poll, yields whether it has."""
    assert experiment.study.program
    folder, again = experiment.folder, job._replace(seed=job.seed ^ 1)
    for outcomes in executor.simulate(experiment.study.program, Backlog([experiment.call(again)]), lambda: False):
        for outcome in outcomes.values():
            second = experiment.recorder.record(again, outcome, any_succeeded=True)
            # A new dict, since the loop's thread may be reading the old one.
            folder.manifest = {"ignores_seed": advice.same_output(first.series, second.series)} | folder.manifest
        yield bool(outcomes)
