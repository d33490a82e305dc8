"""Helper processes that cannot outlive the process that started them, even if it is killed."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

_GRACE = 8.0


@contextmanager
def helper(
    module: str, arguments: Sequence[object], log: IO[bytes], env: Mapping[str, str], fds: Sequence[int] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a module that calls `when_orphaned`. It has its own session, so Ctrl-C reaches only the caller."""
    # -P keeps the working directory off the import path, where a user's files could shadow a library.
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        env={**os.environ, **env},
        pass_fds=fds,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_GRACE)  # Closes its standard input.
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)


def when_orphaned(stop: Callable[[], object]) -> None:
    """Call `stop` once standard input closes, and end the whole process group if that is not enough."""

    def watch() -> None:
        os.read(0, 1)
        stop()
        threading.Event().wait(_GRACE)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def tail(log: IO[bytes]) -> str:
    """The end of a helper's log."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
    return log.read().decode(errors="replace")
