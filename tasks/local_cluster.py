"""The helper process behind `--workers`: python -m sre_tasks.local_cluster WORKERS FD.

In a process of its own, the scheduler never waits for a fit, the caller's environment stays as it was,
and a calling script needs no `if __name__ == "__main__"` guard.
"""

import os
import signal
import sys
import tempfile
import threading

from sre_tasks.lifeline import when_orphaned


def main(workers: int, address_fd: int) -> None:
    orphaned = threading.Event()
    when_orphaned(orphaned.set)
    from distributed import LocalCluster

    with (
        tempfile.TemporaryDirectory(prefix="sre-dask-") as scratch,
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,  # With more, one task that kills its worker gets its neighbours blamed.
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "local_directory": scratch},
            local_directory=scratch,
            memory_limit=0,
        ) as cluster,
    ):
        os.write(address_fd, f"{cluster.scheduler_address}\n".encode())
        orphaned.wait()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
