"""The simulation stage."""

import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from sre_core.simulators.verdict import PATIENCE, Job, all_failed
from sre_core.store.simulations import Record
from sre_core.study.session import Session
from sre_tasks.batches import Call
from sre_tasks.cluster import Cluster
from sre_tasks.dispatch import dispatch
from sre_tasks.progress import progress, stage

_SAVE_SECONDS = 0.25


@stage("simulate: {label}")
def simulate(session: Session, cluster: Cluster, jobs: Sequence[Job], label: str) -> None:
    """Make the runs, storing each within a fraction of a second of its arrival."""
    study, store = session.study, session.folder.simulations
    assert study.program
    runner = cluster.runner(study.program)
    by_index = {job.index: job for job in jobs}
    calls = [Call(job.index, study.prior.as_dict(np.array(job.theta)), job.seed, job.timeout) for job in jobs]
    proven = session.folder.has_success()
    unsaved: list[Record] = []
    failed: list[Record] = []
    done, saved_at = 0, 0.0
    with (
        session.timing("simulate"),
        progress(f"Simulating {label}", len(jobs)) as report,
        closing(dispatch(cluster, runner, calls, lambda: proven)) as arrivals,
    ):
        try:
            for outcomes in arrivals:
                for index, outcome in outcomes.items():
                    unsaved.append(record := session.judge.record(by_index[index], outcome, proven))
                    proven = proven or record.status == "ok"
                    if not proven:
                        session.judge.require_shape(record)
                        failed.append(record)
                if not proven and len(failed) >= min(PATIENCE, len(jobs)):
                    raise all_failed(failed)
                if time.monotonic() - saved_at > _SAVE_SECONDS:
                    store.put(unsaved)
                    done, unsaved, saved_at = done + len(unsaved), [], time.monotonic()
                    report(done)
        finally:
            store.put(unsaved)
        report(len(jobs))
