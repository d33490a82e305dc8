"""Making a batch of runs, and storing each within a fraction of a second of its arrival."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from sre_core.run import seed_probe
from sre_core.run.executor import Executor
from sre_core.run.experiment import Experiment
from sre_core.run.observer import Observer
from sre_core.run.outages import Watch
from sre_core.run.records import PATIENCE, Job, all_failed
from sre_core.run.tally import Tally
from sre_core.store.simulations import Record

_SAVE_SECONDS = 0.25
"""A kill loses the runs that arrived since the last save, and each save rewrites a file."""


def simulate(
    experiment: Experiment,
    executor: Executor,
    observer: Observer,
    jobs: Sequence[Job],
    tally: Tally,
    advise: Callable[[Record], None],
) -> None:
    """`advise` gets the first run that succeeds, and gets it again once its seed has been probed."""
    program, recorder, folder = experiment.study.program, experiment.recorder, experiment.folder
    assert program
    by_index, calls = {job.index: job for job in jobs}, [experiment.call(job) for job in jobs]
    any_succeeded, store, saved_at = folder.has_success(), folder.simulations, 0.0
    unsaved: list[Record] = []
    failed: list[Record] = []
    first: Record | None = None
    probing: Iterator[bool] = iter(())
    with (
        observer.progress(tally) as report,
        closing(executor.simulate(program, calls, lambda: any_succeeded)) as arrivals,
        closing(Watch(experiment, executor, jobs)) as watch,
        ExitStack() as stack,
    ):
        try:
            for outcomes in arrivals:
                for index, outcome in outcomes.items():
                    record = recorder.record(by_index[index], outcome, any_succeeded)
                    unsaved += watch.see(record)
                    tally.done, tally.failed = tally.done + 1, tally.failed + (record.status != "ok")
                    any_succeeded = any_succeeded or record.status == "ok"
                    if not any_succeeded:
                        recorder.require_shape(record)
                        failed.append(record)
                    experiment.refusals.add(record)
                    if record.status == "ok" and record.purpose != "scenario" and first is None:
                        advise(first := record)
                        if seed_probe.is_wanted(experiment, outcome):
                            probe = seed_probe.probe(experiment, executor, by_index[index], record)
                            probing = stack.enter_context(closing(probe))
                if first and next(probing, False):
                    advise(first)
                unsaved += watch.poll()
                experiment.refusals.require_few()
                if not any_succeeded and len(failed) >= min(PATIENCE, len(jobs)):
                    raise all_failed(failed, program.pickled is None, folder.path)
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    store.put(unsaved)
                    unsaved, saved_at = [], time.monotonic()
                    report()
        finally:
            store.put(unsaved)
        while watch.checking:
            store.put(watch.poll())
        if first and any(probing):
            advise(first)
        store.flush()
