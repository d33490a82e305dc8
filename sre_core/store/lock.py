"""The lock that lets one process write a folder."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sre_core.errors import InputError
from sre_core.files import atomic
from sre_core.files.claims import Busy, claimed, this_process
from sre_core.files.objects import ObjectPath
from sre_core.files.places import Place, locate
from sre_core.files.slots import FolderSlot, ObjectSlot

_RETRY_SECONDS = 0.2


@contextmanager
def locked(folder: Place, wait: bool = False) -> Iterator[None]:
    """While another process has the lock, this raises Busy, or with `wait`, waits for its turn."""
    path = locate(folder)
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(_in_bucket(path) if isinstance(path, ObjectPath) else _on_disk(path))
                break
            except Busy:
                if not wait:
                    raise
            except OSError as error:
                raise InputError(f"Cannot write in {path}: {error.strerror}. Choose another folder.") from None
            time.sleep(_RETRY_SECONDS)
        yield


@contextmanager
def _in_bucket(path: ObjectPath) -> Iterator[None]:
    with claimed(path, slot := ObjectSlot(path / ".claim")):
        slot.require_conditions()
        yield


@contextmanager
def _on_disk(path: Path) -> Iterator[None]:
    """A flock refuses a second writer at once, and ends with its process. But it is absent on many mounts of Lustre
    and NFS, and reaches only this node on others, as on GPFS and BeeGFS. So every writer also holds a claim.
    """
    path.mkdir(parents=True, exist_ok=True)
    with (path / ".lock").open("ab+", buffering=0) as file, ExitStack() as stack:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy.by((path / ".lock").read_text(), path) from None
        except OSError:
            pass
        stack.enter_context(claimed(path, FolderSlot(path / ".claims")))
        file.truncate(0)
        with atomic.named_errors(path / ".lock"):
            file.write(this_process().encode())
        yield
