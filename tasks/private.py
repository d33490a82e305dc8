"""Keeping the machine's other users out of a local Dask cluster. Whoever can reach one can run any code on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.config

NO_PAGES: dict[str, list[str]] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
"""The scheduler and each worker always listen for HTTP, with neither TLS nor a password."""


@contextmanager
def private_cluster(kind: Any, arguments: dict[str, Any]) -> Iterator[Any]:
    """A `LocalCluster` with new TLS keys, and no pages. Arguments that choose either for themselves are followed."""
    from distributed import Security

    if not ({"security", "protocol"} & arguments.keys() or arguments.get("processes") is False):
        arguments = arguments | {"security": Security.temporary()}
    if hidden := "dashboard_address" not in arguments:
        scheduler = {"dashboard": False, **arguments.get("scheduler_kwargs", {})}
        arguments = arguments | {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": scheduler}
    # For as long as it lasts, since a worker takes the settings of the moment at which it is added.
    with dask.config.set(NO_PAGES if hidden else {}), kind(**arguments) as cluster:
        yield cluster
