"""Runs on their way to an object store. Each is on this machine's disk first, so the network never holds one up."""

import hashlib
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sre_core.errors import RunError
from sre_core.files import atomic, claims, s3
from sre_core.files.objects import ObjectPath
from sre_core.files.places import Place
from sre_core.store.folder import RunFolder
from sre_core.store.simulations import Record, Simulations, Writer

_PAUSE_SECONDS = 1.0
"""Between uploads. Saves that come meanwhile replace each other, and cost no request."""
_LAST_SECONDS = 10.0
"""How long a study that is stopping waits for its last upload."""


class Outbox(Writer):
    """A thread uploads the latest version of each file, and then deletes the local copy."""

    file_values = 50_000  # 400 kB, which bounds what one more run costs to upload.

    def __init__(self, local: Path, claim: claims.Claim) -> None:
        self.local, self._claim = local, claim
        self._unsent: dict[Place, bytes] = {}
        self._failure: Exception | None = None
        self._flushing = self._closed = False
        self._change = threading.Condition()
        self._thread = threading.Thread(target=self._upload, name="outbox", daemon=True)
        self._thread.start()

    def write(self, files: Iterable[tuple[Place, bytes]]) -> None:
        changed = dict(files)
        with self._change:
            self._unsent |= changed  # First, so that they are uploaded even if this machine's disk is full.
            self._change.notify_all()
            for path, data in changed.items():
                atomic.write_bytes(self.local / path.name, data)
            self._require_working()

    def flush(self) -> None:
        with self._change:
            self._flushing = True
            self._change.notify_all()
            self._change.wait_for(lambda: self._failure or not self._unsent)
            self._flushing = False
            self._require_working()

    def close(self) -> None:
        with self._change:
            self._closed = True
            self._change.notify_all()
        self._thread.join(_LAST_SECONDS)
        with suppress(OSError):  # It stays if it holds runs.
            self.local.rmdir()

    def _require_working(self) -> None:
        if self._failure:
            raise RunError(
                f"{self._failure} The runs that are not in the store are kept in {self.local}. "
                "The same command on this machine uploads them, and resumes."
            )

    def _upload(self) -> None:
        while files := self._next():
            try:
                for path, data in files.items():
                    assert isinstance(path, ObjectPath)
                    path.write_under(self._claim, data)
                    self._sent(path, data)
            except Exception as error:
                with self._change:
                    # While runs are being made, no outage is too long: stopping would waste those in flight.
                    if self._flushing or self._closed or not isinstance(error, s3.Unreachable):
                        self._failure = error
                        self._change.notify_all()
                        return

    def _next(self) -> dict[Place, bytes]:
        """Empty once the outbox is closed, and all is sent."""
        with self._change:
            self._change.wait_for(lambda: self._flushing or self._closed, _PAUSE_SECONDS)
            self._change.wait_for(lambda: self._unsent or self._closed)
            return dict(self._unsent)

    def _sent(self, path: Place, data: bytes) -> None:
        with self._change:
            if self._unsent[path] is data:
                (self.local / path.name).unlink(missing_ok=True)
                del self._unsent[path]
                self._change.notify_all()


@contextmanager
def uploading(folder: RunFolder) -> Iterator[None]:
    """While this is open, the runs of a folder in an object store go through an outbox."""
    if not isinstance(folder.path, ObjectPath):
        yield
        return
    claim = claims.over(folder.path)
    assert claim
    folder.simulations.writer = outbox = Outbox(_new_local(_prefix(folder)), claim)
    try:
        yield
        outbox.flush()
    finally:
        outbox.close()
        folder.simulations.writer = Writer()


def recover(folder: RunFolder) -> None:
    """Store the runs that an earlier writer left in its outbox. Those that another has made since stay as they are."""
    if not isinstance(folder.path, ObjectPath):
        return
    for home in _homes():
        with suppress(OSError):  # A home that cannot be read holds none.
            for local in sorted(home.glob(f"{_prefix(folder)}*")):
                if local.stat().st_uid == os.getuid():
                    _adopt(local, folder)


def _adopt(local: Path, folder: RunFolder) -> None:
    left = Simulations(local, folder.manifest["parameters"]).records.values()
    strays = {record.index for record in folder.unplanned(left)}
    folder.simulations.put([record for record in left if record.index not in strays and _is_news(record, folder)])
    shutil.rmtree(local, ignore_errors=True)


def _is_news(record: Record, folder: RunFolder) -> bool:
    stored = folder.simulations.records.get(record.index)
    return stored is None or (stored.series is None and record.series is not None)


def _prefix(folder: RunFolder) -> str:
    """With the folder's time of creation, since one that was deleted and started again may have another simulator."""
    digest = hashlib.sha256(f"{folder.path} {folder.manifest['created']}".encode()).hexdigest()
    return f"sre-unsent-{digest[:16]}-"


def _homes() -> tuple[Path, Path]:
    """The user's own outlives a cluster's job and a restart, but a container may have none."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    return Path(state, "sre"), Path(tempfile.gettempdir())


def _new_local(prefix: str) -> Path:
    lasting, temporary = _homes()
    with suppress(OSError):
        lasting.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=prefix, dir=lasting))
    with atomic.named_errors(temporary):
        return Path(tempfile.mkdtemp(prefix=prefix, dir=temporary))
