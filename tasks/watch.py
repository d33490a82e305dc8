"""Watching a cluster while work waits on it, so that a study never hangs in silence."""

import contextvars
import logging
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Protocol, Self

from distributed import Client, Future

from sre_core.errors import RunError
from sre_tasks.attrition import Attrition

RESUME = "Finished runs are stored; run the same command to resume."
_POLL = 0.5
_FIRST_NOTICE, _LONGEST_SILENCE = 10.0, 3600.0


class Supply(Protocol):
    """Where the workers of a cluster that we started come from."""

    def tend(self, workers: int, tasks: int, sparing: bool) -> None:
        """Replace what is lost, given how many workers there are and how many tasks await them, or raise RunError.

        If `sparing`, start no worker that would have nothing to do.
        """

    def awaited(self) -> str:
        """What has been asked for, and has not come."""

    def last_words(self) -> str:
        """What is known of the last worker to be lost."""


class Watch(threading.Thread):
    """When it gives up, it sets `failure` and cancels the futures, which wakes whoever waits for them."""

    def __init__(self, client: Client, supply: Supply | None) -> None:
        # In the caller's context, so that its messages reach the log of the caller's flow run.
        super().__init__(target=contextvars.copy_context().run, args=[self._watch], daemon=True)
        self.failure: Exception | None = None
        self._client, self._supply = client, supply
        self._unfinished: set[Future] = set()
        self._closed, self._progress = threading.Event(), threading.Event()
        self._losses = Attrition()
        self._since, self._notice = time.monotonic(), _FIRST_NOTICE

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.join()

    def add(self, future: Future) -> None:
        self._unfinished.add(future)
        future.add_done_callback(self._done)

    def _done(self, future: Future) -> None:
        if future.status == "finished":
            self._progress.set()
        self._unfinished.discard(future)

    def _watch(self) -> None:
        while not self._closed.wait(_POLL):
            if self._client.status != "running":  # The scheduler is lost, and Dask cancels the futures itself.
                continue
            try:
                with suppress(OSError):
                    if self.failure:
                        self._client.cancel(list(self._unfinished))
                    else:
                        self._look(set(self._client.nthreads()), len(self._unfinished))
            except Exception as error:
                self.failure = error

    def _look(self, workers: set[str], tasks: int) -> None:
        if workers or not tasks:
            self._since, self._notice = time.monotonic(), _FIRST_NOTICE
        elif (waited := time.monotonic() - self._since) >= self._notice:
            self._notice = waited + min(2 * waited, _LONGEST_SILENCE)
            address = self._client.scheduler.address
            awaited = self._supply.awaited() if self._supply else f"start one with `dask worker {address}`"
            logging.getLogger("sre_core").warning(
                "Waiting for a Dask worker (%s so far): %s.", timedelta(seconds=int(waited)), awaited
            )
        if self._supply:
            self._tend(self._supply, workers, tasks)

    def _tend(self, supply: Supply, workers: set[str], tasks: int) -> None:
        self._losses.see(workers)
        if self._progress.is_set() or not tasks:
            self._progress.clear()
            self._losses.forgive()
        # With no idle workers growing old, a run that was cut off gets the whole life of a new one.
        supply.tend(len(workers), tasks, sparing=self._losses.generations > 0)
        if self._losses.hopeless:
            raise RunError(
                f"Workers were lost {self._losses.generations} times in a row with no run finishing, so a run needs "
                "more time or memory than a worker has. Raise `walltime` or `memory` under [cluster.arguments], or set "
                f"a [simulator] `timeout` that fits, to leave the slowest runs out. {RESUME}{supply.last_words()}"
            )
