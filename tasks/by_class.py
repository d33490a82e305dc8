"""Starting the cluster that `[cluster] class` names."""

import pkgutil
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from distributed import LocalCluster

from sre_core.errors import InputError
from sre_core.study.schema import ClusterSection
from sre_tasks.job_queue import JobQueue, job_queue
from sre_tasks.private import private_cluster
from sre_tasks.watch import Supply

_ASK_AGAIN_SECONDS = 5


@contextmanager
def by_class(settings: ClusterSection) -> Iterator[tuple[Any, Supply]]:
    with ExitStack() as stack:
        supply: JobQueue | _Scaled
        try:
            kind = _resolve(str(settings.kind))
            if any(base.__name__ == "JobQueueCluster" for base in getattr(kind, "__mro__", ())):
                supply = stack.enter_context(job_queue(kind, settings))
            else:
                local = LocalCluster in getattr(kind, "__mro__", ())
                cluster = private_cluster(kind, settings.arguments) if local else kind(**settings.arguments)
                supply = _Scaled(stack.enter_context(cluster), settings)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(
                f"[cluster]: cannot start {settings.kind}: {cause}. Check `class` and `arguments`."
            ) from None
        yield supply.cluster, supply


def _resolve(name: str) -> Any:
    """On import, dask_jobqueue makes Ctrl-C exit with 0, by a call that fails outside the main thread."""
    install, importing = signal.signal, True

    def spare_ctrl_c(number: int, handler: Any) -> Any:
        return signal.getsignal(number) if importing and number == signal.SIGINT else install(number, handler)

    try:
        with patch.object(signal, "signal", spare_ctrl_c):
            return pkgutil.resolve_name(name)
    finally:
        importing = False  # A module may have kept the function.


class _Scaled:
    """Any cluster with Dask's `scale` and `adapt`."""

    def __init__(self, cluster: Any, settings: ClusterSection) -> None:
        self.cluster, self._kind, self._asked = cluster, settings.kind, time.monotonic()
        self._size = 0 if settings.maximum else settings.workers or 0
        if settings.maximum:
            # Workers stay through a fit between rounds, rather than queue again.
            cluster.adapt(minimum=settings.workers or 0, maximum=settings.maximum, wait_count=60)
        elif self._size:
            cluster.scale(self._size)

    def tend(self, workers: int, tasks: int, sparing: bool) -> None:
        """A cluster that does not adapt replaces a lost worker only when it is scaled again."""
        if workers < self._size and time.monotonic() - self._asked > _ASK_AGAIN_SECONDS:
            self._asked = time.monotonic()
            self.cluster.scale(self._size)

    def awaited(self) -> str:
        return f"{self._kind} has none running. It starts as many as [cluster] `workers` or `maximum` says"

    def last_words(self) -> str:
        return ""
