"""A claim to be a folder's one writer, where no operating system can keep a lock.

The holder rewrites a slot every few seconds, each time on the condition that nobody else has. Another process takes
the slot once it has itself watched it stand still for `EXPIRY_SECONDS`, so no two clocks are ever compared.
"""

import hashlib
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Protocol

import psutil

from sre_core.errors import InputError, RunError

RENEWAL_SECONDS, EXPIRY_SECONDS = 3.0, 20.0
_RELEASE_SECONDS = 5.0
"""A claim that cannot be given up in this time is left to expire."""


class Busy(InputError):
    """Another process is writing the folder."""

    @classmethod
    def by(cls, holder: str, folder: object) -> "Busy":
        holder = holder or "another process"
        return cls(f"{folder} is being written by {holder}. Wait for it to end, or choose another --out folder.")


class Slot(Protocol):
    """A line of text that is replaced atomically. It is empty while nobody has a claim."""

    def read(self) -> tuple[str, str | None]:
        """The text, and its version."""

    def swap(self, version: str | None, text: str) -> None:
        """Does nothing unless that is still the version. Only reading tells, since an answer may be lost."""


@dataclass(frozen=True, eq=False)
class Claim:
    folder: str
    slot: Slot
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    since: float = field(default_factory=time.monotonic)
    ended: threading.Event = field(default_factory=threading.Event)
    versions: dict[str, str] = field(default_factory=dict)
    """Of the objects that were written under this claim, by key."""

    def confirm(self) -> None:
        if self.ended.is_set() or not self._is_mine(self.slot.read()[0]):
            raise RunError(
                f"This process has lost its claim on {self.folder}, and has stopped writing. Another took the folder "
                "over while this one was cut off or suspended, or the folder was deleted."
            )

    def take(self) -> None:
        text, version = self.slot.read()
        if text and not _has_ended(text):
            text, version = self._watch(text)
        self.slot.swap(version, self._text(0))
        if not self._is_mine(text := self.slot.read()[0]):
            raise Busy.by(_holder(text), self.folder)

    def keep(self) -> None:
        """Renew it until it has ended, and then give it up."""
        for beat in count(1):
            ending = self.ended.wait(RENEWAL_SECONDS)
            with suppress(InputError, RunError, OSError):  # The next write reports whatever is wrong.
                text, version = self.slot.read()
                if self._is_mine(text):
                    self.slot.swap(version, "" if ending else self._text(beat))
            if ending:
                return

    def _watch(self, first: str) -> tuple[str, str | None]:
        """The slot, once its holder has given it up or let it expire."""
        start, told = time.monotonic(), False
        while True:
            waited = time.monotonic() - start
            text, version = self.slot.read()
            if text and text != first:
                raise Busy.by(_holder(text), self.folder)
            if not text or waited > EXPIRY_SECONDS:
                return text, version
            if waited > 2 * RENEWAL_SECONDS and not told:
                told = True
                logging.getLogger("sre_core").warning(
                    "%s was claimed by %s, which has gone silent. Taking it over in %.0f s.",
                    *(self.folder, _holder(text), EXPIRY_SECONDS - waited),
                )
            time.sleep(RENEWAL_SECONDS / 6)

    def _text(self, beat: int) -> str:
        return f"{self.token},{beat},{_machine()},{os.getpid()},{this_process()}"

    def _is_mine(self, text: str) -> bool:
        return text.startswith(self.token)


_HELD: list[Claim] = []


@contextmanager
def claimed(folder: object, slot: Slot) -> Iterator[None]:
    """Raises Busy if a living process has the claim."""
    claim = Claim(str(folder), slot)
    claim.take()
    keeper = threading.Thread(target=claim.keep, name="claim", daemon=True)
    keeper.start()
    _HELD.append(claim)
    try:
        yield
    finally:
        _HELD.remove(claim)
        claim.ended.set()
        keeper.join(_RELEASE_SECONDS)


def over(path: object) -> Claim | None:
    """This process's latest claim on a folder that holds `path`."""
    return next((claim for claim in _HELD[::-1] if f"{path}/".startswith(f"{claim.folder}/")), None)


def this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _holder(text: str) -> str:
    return text.rpartition(",")[2]


def _has_ended(text: str) -> bool:
    """Whether the holder was a process of this machine that is gone, so that there is nothing to wait for."""
    match text.split(","):
        case [_, _, machine, pid, _] if machine == _machine() and pid.isdecimal():
            try:
                return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
            except psutil.Error as error:
                return isinstance(error, psutil.NoSuchProcess)
    return False


def _machine() -> str:
    """The same for processes that see each other's ids. Containers may share a host name, but not a namespace."""
    namespace = Path("/proc/self/ns/pid")
    marks = socket.gethostname(), psutil.boot_time(), namespace.exists() and namespace.stat().st_ino
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
