"""The lock that lets one process write a folder: a claim, which is kept in the bucket or on the disk."""

import errno
import fcntl
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from sre_core.errors import InputError
from sre_core.files import atomic, s3
from sre_core.files.claims import Busy, claimed, this_process
from sre_core.files.objects import ObjectPath
from sre_core.files.places import Place, locate

_RETRY_SECONDS = 0.2
_RENAMING = threading.Lock()
"""A listing may miss a file that is being renamed, and the holder would then take its own claim for lost."""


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


@dataclass(frozen=True)
class ObjectSlot:
    path: ObjectPath

    def read(self) -> tuple[str, str | None]:
        try:
            answer = s3.request("get_object", self.path.bucket, Key=self.path.key)
        except FileNotFoundError:
            return "", None
        return answer["Body"].decode(errors="replace"), answer["ETag"]

    def swap(self, version: str | None, text: str) -> None:
        with suppress(s3.Conflict, FileNotFoundError):
            s3.replace(self.path.bucket, self.path.key, version, text.encode())

    def require_conditions(self) -> None:
        """Some stores ignore the condition on a write, and would let two writers in."""
        text, _ = self.read()
        for wrong in (None, f'"{"0" * 32}"'):
            with suppress(s3.Conflict):
                s3.replace(self.path.bucket, self.path.key, wrong, text.encode())
                raise InputError(
                    f"The store of {self.path.parent} ignores conditional writes (If-Match and If-None-Match), so it "
                    "cannot keep a second writer out. Upgrade it, or choose another --out folder."
                )


@dataclass(frozen=True)
class FolderSlot:
    """The text is the name of the folder's only file. A rename is atomic, and fails once the old name is gone."""

    path: Path

    def read(self) -> tuple[str, str | None]:
        with _RENAMING:
            name = next((file.name for file in self.path.glob("*")), None)
        return unquote(name or ""), name

    def swap(self, version: str | None, text: str) -> None:
        name = quote(text, safe=", ")
        with suppress(FileNotFoundError), _RENAMING:
            if version is None:
                self._start(name)
            elif name:
                (self.path / version).rename(self.path / name)
            else:
                (self.path / version).unlink()

    def _start(self, name: str) -> None:
        """A folder can be renamed over an empty one only."""
        draft = self.path.with_name(f"{self.path.name}.{secrets.token_hex(8)}")
        draft.mkdir()
        try:
            (draft / name).touch()
            draft.rename(self.path)
        except OSError as error:
            shutil.rmtree(draft)
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
