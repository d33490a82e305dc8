"""Reaching a Dask cluster: a local one, one by address, or one by class."""

import os
import pickle
import platform
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any, Self

from distributed import Client, Future, KilledWorker, Security
from distributed.client import FutureCancelledError
from distributed.versions import VersionMismatchWarning
from joblib import cpu_count

from sre_core.errors import InputError, RunError
from sre_core.study.schema import ClusterSection
from sre_tasks import lifeline
from sre_tasks.address import with_default_scheduler
from sre_tasks.by_class import by_class
from sre_tasks.watch import RESUME, Watch

_CONNECT_SECONDS = 15
_SHARED_PACKAGES = ("signature-sre", "distributed", "numpy")
LOST_WORKER_RETRIES = 3


class Cluster:
    """A cluster that starts on first use, so that work that needs none never waits in a queue."""

    def __init__(self, settings: ClusterSection) -> None:
        self.settings = with_default_scheduler(settings)
        self._stack = ExitStack()
        self._client: Client | None = None
        self._watch: Watch | None = None
        self._greeting: Future | None = None
        # Inputs travel inside the task on purpose: scattered data would be lost with its worker. The filter stays,
        # since two threads submit, and `catch_warnings` is not safe for that.
        warnings.filterwarnings("ignore", "Sending large graph")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stack.close()
        if isinstance(error, FutureCancelledError):
            raise self._why_cancelled() from None

    def connect(self) -> None:
        if self._client is None:
            settings, supply, keys = self.settings, None, None
            if settings.kind:
                target, supply = self._stack.enter_context(by_class(settings))
            elif not (target := settings.scheduler):
                target, keys = self._stack.enter_context(_local(settings.workers or cpu_count()))
            self._client = self._stack.enter_context(_connect(target, keys))
            if not settings.local:
                self._watch = self._stack.enter_context(Watch(self._client, supply))
                self._greeting = self._client.submit(platform.python_version, pure=False)
                self._watch.add(self._greeting)

    def has_worker(self) -> bool:
        """Whether `client` would answer without waiting for one."""
        self.connect()
        return (greeting := self._greeting) is None or greeting.done()

    @property
    def client(self) -> Client:
        """Once there is a worker, with the right packages."""
        self.connect()
        assert self._client
        if greeting := self._greeting:
            self.result(greeting)
            _require_same_packages(self._client)
            self._greeting = None
        return self._client

    def slots(self) -> int:
        """How many tasks could run at once; a cluster grows, or replaces workers, only if it is offered that many."""
        return max(sum(self.client.nthreads().values()), self.settings.maximum or self.settings.workers or 1)

    def map(self, function: Callable[..., Any], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """`itertools.starmap` on the workers, ahead of waiting runs. Few are in flight at a time, to bound memory."""
        window = 4 * self.slots()
        flying: deque[tuple[Future, tuple[Any, ...]]] = deque()
        for values in arguments:
            flying.append((self.submit(function, *values, priority=1), values))
            if len(flying) >= window:
                yield self._retried(function, *flying.popleft())
        while flying:
            yield self._retried(function, *flying.popleft())

    def submit(self, function: Callable[..., Any], *values: Any, priority: int = 0) -> Future:
        future = self.client.submit(function, *values, pure=False, priority=priority)
        if self._watch:
            self._watch.add(future)
        return future

    def result(self, future: Future) -> Any:
        try:
            return future.result()
        except FutureCancelledError:
            raise self._why_cancelled() from None

    def _why_cancelled(self) -> Exception:
        return (self._watch and self._watch.failure) or RunError(f"Lost the Dask scheduler. {RESUME}")

    def _retried(self, function: Callable[..., Any], future: Future, values: tuple[Any, ...]) -> Any:
        for _ in range(LOST_WORKER_RETRIES):
            try:
                return self.result(future)
            except KilledWorker:
                future = self.submit(function, *values, priority=1)
        raise RunError("Dask workers keep dying on one task. See their logs; they may need more memory.")


@contextmanager
def _local(workers: int) -> Iterator[tuple[str, Security]]:
    """Its address and its keys, which come through a pipe and never touch a command line."""
    read, write = os.pipe()
    with (
        tempfile.TemporaryFile() as log,
        os.fdopen(read, "rb") as pipe,
        lifeline.helper("sre_tasks.local_cluster", [workers, write], log, {"NUMBA_NUM_THREADS": "1"}, [write]),
    ):
        os.close(write)
        try:
            found = pickle.load(pipe)
        except EOFError:
            raise RunError(f"The local Dask cluster did not start:\n{lifeline.tail(log)}") from None
        yield found


def _connect(target: Any, keys: Security | None) -> Client:
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(target, timeout=_CONNECT_SECONDS, set_as_default=False, security=keys)
    except ValueError as error:
        raise InputError(
            f"{target} is not a Dask scheduler's address ({error}); it looks like tcp://host:8786."
        ) from None
    except OSError:
        raise RunError(
            f"No Dask scheduler answered at {target} within {_CONNECT_SECONDS} s. Check the address, "
            "and that it is running."
        ) from None


def _require_same_packages(client: Client) -> None:
    """Ask every worker. Only standard-library functions are sent, since the rest may be absent."""
    questions: dict[str, tuple[Any, ...]] = {"Python": (platform.python_version,)}
    questions |= {name: (version, name) for name in _SHARED_PACKAGES}
    for name, (function, *arguments) in questions.items():
        mine = function(*arguments)
        for worker, theirs in client.run(function, *arguments, on_error="return").items():
            if isinstance(theirs, OSError):  # It left while being asked.
                continue
            if str(theirs).split(".")[:2] != mine.split(".")[:2]:
                found = theirs if isinstance(theirs, str) else "none"
                raise RunError(f"Dask worker {worker} needs {name} {mine}, as here, but has {found}. Install it there.")
