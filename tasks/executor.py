"""The loop's executor on Dask: keeping a cluster's workers busy with runs, and collecting what they return."""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import Empty, SimpleQueue

from distributed import Future, KilledWorker

from sre_core.run.simulating.executor import POLL
from sre_core.simulators.backlog import Backlog
from sre_core.simulators.program import Call, Outcome, Program
from sre_core.simulators.runner import Runner
from sre_tasks import batches
from sre_tasks.batches import run_batch
from sre_tasks.cluster import Cluster

_LARGEST_BATCH = 500
_QUICK = 1.0
"""Mean seconds for a run."""


class DaskExecutor(Cluster):
    _shipped: tuple[Program, Future] | None = None

    def simulate(
        self, program: Program, backlog: Backlog, trusted: Callable[[], bool]
    ) -> Generator[dict[int, Outcome], None, None]:
        while not self.has_worker():
            time.sleep(POLL)
            yield {}
        client, topic = self.client, f"sre-{uuid.uuid4().hex}"
        inbox: SimpleQueue[Future | dict[int, Outcome]] = SimpleQueue()
        client.subscribe_topic(topic, lambda event: inbox.put(pickle.loads(event[1])))
        flying: dict[Future, list[Call]] = {}
        recent: deque[float] = deque(maxlen=_LARGEST_BATCH)
        slots, counted = self.slots(), time.monotonic()
        try:
            while backlog.open:
                if time.monotonic() - counted > 1:
                    slots, counted = self.slots(), time.monotonic()
                # A second task waits at each worker, so that none idles while a result travels. Behind a slow run,
                # that would gain nothing, and hold up a fit that needs it.
                quick = bool(backlog.waiting) and trusted() and sum(recent) < _QUICK * len(recent)
                while backlog.waiting and len(flying) < (2 * slots if quick else slots):
                    size = _batch_size(recent, len(backlog.waiting) // slots) if trusted() else 1
                    batch = [backlog.waiting.popleft() for _ in range(size)]
                    future = self.submit(run_batch, self._runner(program), batch, topic)
                    future.add_done_callback(inbox.put)
                    flying[future] = batch
                try:
                    item = inbox.get(timeout=POLL)
                except Empty:
                    yield {}
                    continue
                batch = flying.pop(item) if isinstance(item, Future) else []
                final = backlog.settle(batch, self._outcomes(item, batch) if isinstance(item, Future) else item)
                recent.extend(outcome.seconds for outcome in final.values())
                yield final
            backlog.require_no_trouble()
        finally:
            with suppress(OSError):
                client.cancel(list(flying))
                client.unsubscribe_topic(topic)

    def _runner(self, program: Program) -> Future:
        """Dask copies it to each worker once, and drops it, with its child processes, when this client goes."""
        if self._shipped is None or self._shipped[0] != program or self._shipped[1].status == "error":
            self._shipped = program, self.submit(Runner, program)
        return self._shipped[1]

    def _outcomes(self, future: Future, batch: list[Call]) -> dict[int, Outcome]:
        try:
            return self.result(future)
        except KilledWorker:
            if self.settings.kind:  # Its workers come and go by design, and the watch knows when to give up.
                return {}
            lost = Outcome("lost", message="its worker died, several times over")
            return dict.fromkeys((call.number for call in batch), lost)
        finally:
            future.release()


def _batch_size(recent: deque[float], fair_share: int) -> int:
    """Enough runs to fill `batches.SECONDS`, but no more than have been timed, or than a worker's share."""
    each = sum(recent) / max(len(recent), 1) + 0.001
    return max(1, min(int(batches.SECONDS / each), len(recent), fair_share))
