"""The lock that lets one process write a folder."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sre_core.errors import InputError
from sre_core.files import atomic


class Busy(InputError):
    """Another process is writing the folder."""


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system releases this lock when the process ends, however it ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        file = (path / ".lock").open("ab+", buffering=0)
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror}. Choose another --out folder.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = (path / ".lock").read_text() or "another process"
            raise Busy(
                f"{path} is being written by {holder}. Wait for it to end, or choose another --out folder."
            ) from None
        file.truncate(0)
        with atomic.named_errors(path / ".lock"):
            file.write(f"process {os.getpid()} on {socket.gethostname()}".encode())
        yield
