"""Giving flows a Prefect server: the one that the user configured, or one of our own.

Prefect's built-in temporary server has no UI, loses task records at exit, and hangs on Ctrl-C.
"""

import fcntl
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from prefect import Flow, get_client
from prefect.client.schemas.sorting import TaskRunSort
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.utilities.callables import get_call_parameters

import sre_core
from sre_core.errors import InputError, RunError
from sre_core.run.terminal import busy, say
from sre_tasks import lifeline

_START_SECONDS = 300
_ENVIRONMENT = {
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    # Each task record is written as it arrives, or it would be lost when the server stops. A short flush
    # interval is no alternative: Prefect rounds it down to zero, and then spins on a whole core.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "1",
    # The database may hold the user's own deployments, whose schedules are not ours to start.
    "PREFECT_SERVER_SERVICES_SCHEDULER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_LATE_RUNS_ENABLED": "false",
}


@contextmanager
def own_server(port: int = 0) -> Iterator[str]:
    """Serve this machine's Prefect database on loopback; gives the UI's address."""
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port} ({error.strerror}); choose another with --port.") from None
    url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
    with listener, tempfile.TemporaryFile() as log, (home / "sre-start.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # Two servers must not migrate one database at once.
        with lifeline.helper("sre_flows.local_server", [fd], log, _ENVIRONMENT, [fd]):
            listener.close()
            try:
                with busy("Starting Prefect"):  # The socket is open already, so this waits for the first answer.
                    httpx.get(f"{url}/api/health", timeout=_START_SECONDS, trust_env=False).raise_for_status()
            except httpx.HTTPError:
                raise RunError(f"The Prefect server did not start:\n{lifeline.tail(log)}") from None
            fcntl.flock(turn, fcntl.LOCK_UN)
            yield url


@contextmanager
def prefect_server() -> Iterator[None]:
    """Make sure that flows have a server while this is open."""
    settings = get_current_settings()
    if settings.api.url:
        with get_client(sync_client=True) as client:
            if problem := client.api_healthcheck():
                raise RunError(
                    f"The Prefect server at {settings.api.url} does not answer ({problem}). Start it, or unset "
                    "PREFECT_API_URL to use a temporary one."
                )
        say(f"Prefect UI: {settings.ui_url}")
        yield
        return
    with own_server() as url, temporary_settings({PREFECT_API_URL: f"{url}/api"}):
        say(f"Prefect UI: {url} (afterwards: sre ui)")
        try:
            yield
        finally:
            _drain()


def _drain() -> None:
    """Wait, briefly, until the server has recorded how the latest tasks ended."""
    APILogWorker.drain_all(timeout=3)
    EventsWorker.drain_all(timeout=3)
    with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
        for _ in range(6):
            time.sleep(0.4)
            latest = client.read_task_runs(sort=TaskRunSort.EXPECTED_START_TIME_DESC, limit=3)
            if all(run.state and run.state.is_final() for run in latest):
                return


class ServedFlow(Flow[..., Any]):
    """A flow that, called directly, refuses bad input and then finds a server. Deployed runs have one already."""

    def __init__(self, fn: Callable[..., Any], preflight: Callable[..., object], **options: Any) -> None:
        super().__init__(fn, persist_result=False, **options)
        self.preflight = preflight

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect would store all of a Study, with its data and any secrets among its cluster's arguments."""
        shown = {name: repr(value) for name, value in parameters.items() if isinstance(value, sre_core.Study)}
        return super().serialize_parameters(parameters | shown)

    def __call__(self, *args: Any, return_state: bool = False, wait_for: Any = None, **kwargs: Any) -> Any:
        self.preflight(**get_call_parameters(self.fn, args, kwargs))
        with prefect_server():
            return super().__call__(*args, return_state=return_state, wait_for=wait_for, **kwargs)


def served_flow(preflight: Callable[..., object], **options: Any) -> Callable[[Callable[..., Any]], ServedFlow]:
    """Like `prefect.flow`. `preflight` gets the flow's arguments by name, before any server starts."""
    return lambda fn: ServedFlow(fn, preflight, **options)
