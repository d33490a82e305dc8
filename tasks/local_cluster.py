"""The helper process behind `--workers`: python -m sre_tasks.local_cluster WORKERS FD.

In a process of its own, the scheduler never waits for a fit, the caller's environment stays as it was,
and a calling script needs no `if __name__ == "__main__"` guard.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading

from sre_tasks.lifeline import when_orphaned
from sre_tasks.private import private_cluster


def main(workers: int, answer_fd: int) -> None:
    orphaned = threading.Event()
    when_orphaned(orphaned.set)

    from distributed import LocalCluster

    with tempfile.TemporaryDirectory(prefix="sre-dask-") as scratch:
        arguments = {
            "n_workers": workers,
            "threads_per_worker": 1,  # With more, one task that kills its worker gets its neighbours blamed.
            "host": "127.0.0.1",
            "scheduler_kwargs": {"local_directory": scratch},
            "local_directory": scratch,
            "memory_limit": 0,
        }
        with private_cluster(LocalCluster, arguments) as cluster:
            with os.fdopen(answer_fd, "wb") as answer:
                pickle.dump((cluster.scheduler_address, cluster.security), answer)
            orphaned.wait()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
