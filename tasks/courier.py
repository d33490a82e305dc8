"""Talking to the Prefect server from a thread, so that no run waits for it, and an outage loses no news."""

import contextvars
import logging
import threading
import time
from collections.abc import Callable, Hashable

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

Errand = Callable[[SyncPrefectClient], object]

_RETRY_SECONDS = 2.0
_PASSING = (408, 429, 502, 503, 504)
"""The statuses of a server that is overloaded, or of a proxy whose server is down."""
_log = logging.getLogger("sre_core")


class Courier:
    """Runs errands in order. One that cannot reach the server is tried again, for as long as the courier is open."""

    def __init__(self) -> None:
        self._waiting: dict[Hashable, Errand] = {}
        self._changed = threading.Condition()
        self._closed, self._refused, self._moved = False, False, time.monotonic()
        # With the caller's context, which holds Prefect's settings.
        threading.Thread(target=contextvars.copy_context().run, args=[self._work], daemon=True).start()

    def send(self, errand: Errand, subject: Hashable = None) -> None:
        """It takes the place of any errand on the same subject that is still waiting."""
        with self._changed:
            if not self._waiting:
                self._moved = time.monotonic()
            self._waiting[subject or object()] = errand
            self._changed.notify_all()

    def close(self, patience: float) -> bool:
        """Whether the server is there, and has everything. Gives up once it has been silent for this many seconds."""
        self.send(SyncPrefectClient.hello)
        last_try = time.monotonic() + 2 * _RETRY_SECONDS
        with self._changed:
            try:
                while self._waiting and (left := max(last_try, self._moved + patience) - time.monotonic()) > 0:
                    self._changed.wait(left)
                return not self._waiting
            finally:
                self._closed = True
                self._changed.notify_all()

    def _work(self) -> None:
        was_there = True
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
            get_client({"timeout": 20}, sync_client=True) as client,
        ):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting or self._closed)
                    if self._closed:
                        return
                    subject, errand = next(iter(self._waiting.items()))
                is_there = self._attempt(errand, client)
                if is_there != was_there:
                    lost = "The Prefect server does not answer. The work goes on, and the UI will catch up."
                    _log.warning("The Prefect server is back." if is_there else lost)
                with self._changed:
                    if was_there := is_there:
                        self._moved = time.monotonic()
                        if self._waiting[subject] is errand:
                            del self._waiting[subject]
                        else:  # Newer news came meanwhile. It must not keep the rest waiting.
                            self._waiting[subject] = self._waiting.pop(subject)
                        self._changed.notify_all()
                    else:
                        self._changed.wait_for(lambda: self._closed, _RETRY_SECONDS)

    def _attempt(self, errand: Errand, client: SyncPrefectClient) -> bool:
        """Whether the server answered. An errand that it refuses is dropped, since the files are the result."""
        try:
            errand(client)
        except httpx.TransportError:
            return False
        except Exception as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in _PASSING:
                return False
            if not self._refused:  # Once, since this warning is an errand too.
                self._refused = True
                _log.warning("The Prefect server refused an update: %s", str(error).partition("\n")[0])
        return True
