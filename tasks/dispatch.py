"""Keeping a cluster's workers busy with runs, and collecting what they return."""

import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from distributed import Future, KilledWorker

from sre_core.simulators.program import Outcome
from sre_tasks import batches
from sre_tasks.batches import Call, run_batch
from sre_tasks.cluster import Cluster

_LARGEST_BATCH = 500
_POLL = 0.1


def dispatch(
    cluster: Cluster, runner: Future, calls: Sequence[Call], trusted: Callable[[], bool]
) -> Generator[dict[int, Outcome], None, None]:
    """Yield outcomes by number as they arrive, and something, if only an empty dict, ten times a second.

    Until the simulator is `trusted`, each worker gets one run at a time, so that a mistake costs little.
    A run that was killed or whose worker was lost gets a second try before that is believed.
    """
    client, topic = cluster.client, f"sre-{uuid.uuid4().hex}"
    inbox: SimpleQueue[Future | dict[int, Outcome]] = SimpleQueue()
    client.subscribe_topic(topic, lambda event: inbox.put(pickle.loads(event[1])))
    waiting, open_numbers = deque(calls), {call.number for call in calls}
    flying: dict[Future, list[Call]] = {}
    recent: deque[float] = deque(maxlen=_LARGEST_BATCH)
    tries: Counter[int] = Counter()
    slots, counted = cluster.slots(), time.monotonic()
    try:
        while open_numbers:
            if time.monotonic() - counted > 1:
                slots, counted = cluster.slots(), time.monotonic()
            # A second task waits at each worker, so that none idles while a result travels.
            while waiting and len(flying) < (2 * slots if trusted() else slots):
                size = _batch_size(recent, len(waiting) // slots) if trusted() else 1
                batch = [waiting.popleft() for _ in range(size)]
                future = cluster.submit(run_batch, runner, batch, topic)
                future.add_done_callback(inbox.put)
                flying[future] = batch
            try:
                item = inbox.get(timeout=_POLL)
            except Empty:
                yield {}
                continue
            batch = flying.pop(item) if isinstance(item, Future) else []
            arrived = _outcomes(item, batch) if isinstance(item, Future) else item
            tries.update(
                number for number, outcome in arrived.items() if batch and outcome.status in ("killed", "lost")
            )
            final = {
                number: outcome
                for number, outcome in arrived.items()
                if number in open_numbers and (outcome.status not in ("killed", "lost") or tries[number] > 1)
            }
            open_numbers -= final.keys()
            waiting.extendleft(call for call in reversed(batch) if call.number in open_numbers)
            recent.extend(outcome.seconds for outcome in final.values())
            yield final
    finally:
        with suppress(OSError):
            client.cancel(list(flying))
            client.unsubscribe_topic(topic)


def _batch_size(recent: deque[float], fair_share: int) -> int:
    """Enough runs to fill `batches.SECONDS`, but no more than have been timed, or than a worker's share."""
    each = sum(recent) / max(len(recent), 1) + 0.001
    return max(1, min(int(batches.SECONDS / each), len(recent), fair_share))


def _outcomes(future: Future, batch: list[Call]) -> dict[int, Outcome]:
    try:
        return future.result()
    except KilledWorker:
        return dict.fromkeys(
            (call.number for call in batch), Outcome("lost", message="its worker died, several times over")
        )
    finally:
        future.release()
