"""What a Dask worker does with a batch of runs. Workers import this, so it stays free of Prefect and scipy."""

import pickle
import time
from collections.abc import Sequence

from distributed import get_worker

from sre_core.simulators.program import Call, Outcome
from sre_core.simulators.runner import Abandoned, Runner

SECONDS = 0.3
"""How long a batch should take, and so how long a finished run may wait unsaved on a worker."""
_LAST_GASP = 0.1
"""At a job's wall time its processes are signalled one by one. A worker that is next in line reports no failure."""


def run_batch(runner: Runner, calls: Sequence[Call], topic: str) -> dict[int, Outcome]:
    """Outcomes by number. It may stop early and leave the rest to the caller.

    Outcomes that are stuck behind a slow run go out at once, as an event under `topic`.
    """
    worker = get_worker()
    key, start = worker.get_current_task(), time.monotonic()
    outcomes: dict[int, Outcome] = {}
    sent = False

    def tick() -> None:
        nonlocal sent
        # Dask cannot interrupt a task. It marks it, when the flow is cancelled or dies.
        if getattr(worker.state.tasks.get(key), "state", None) == "cancelled":
            raise Abandoned
        if outcomes and not sent and time.monotonic() - start > SECONDS:
            worker.log_event(topic, pickle.dumps(outcomes))
            sent = True

    for call in calls:
        outcomes[call.number] = runner.run(call.params, call.seed, call.timeout, tick, call.fresh)
        if time.monotonic() - start > SECONDS:
            break
    if any(outcome.status != "ok" for outcome in outcomes.values()):
        time.sleep(_LAST_GASP)
    return outcomes
