"""The end of what a simulator prints. It comes through a pipe, so that no amount of it can fill a disk."""

import os
import sys

_KEPT = 2**20
"""A Java stack trace can push the error that it belongs to far from the end."""
_STORED = 4000


class Log:
    def __init__(self, fd: int, echo: bool) -> None:
        self.fd, self._echo, self.kept = fd, echo, bytearray()
        os.set_blocking(fd, False)

    def read(self) -> int:
        """Take in what is waiting, and say how many bytes that was."""
        try:
            new = os.read(self.fd, _KEPT)
        except BlockingIOError:
            return 0
        self.kept += new
        del self.kept[:-_KEPT]
        if self._echo:
            print(new.decode(errors="replace"), end="", file=sys.stderr, flush=True)
        return len(new)

    def clear(self) -> None:
        self.read()
        self.kept.clear()

    def tail(self) -> str:
        return self.kept[-_STORED:].decode(errors="replace").strip()
