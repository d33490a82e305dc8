"""The end of what a simulator prints. It comes through a pipe, so that no amount of it can fill a disk."""

import os
import sys
from typing import IO

_KEPT = 2**20
"""A Java stack trace can push the error that it belongs to far from the end."""
_STORED = 4000


class Log:
    def __init__(self, pipe: IO[bytes], echo: bool) -> None:
        self.pipe, self._echo, self.kept = pipe, echo, bytearray()
        os.set_blocking(pipe.fileno(), False)

    def read(self) -> int:
        """Take in what is waiting, and say how many bytes that was."""
        try:
            new = os.read(self.pipe.fileno(), _KEPT)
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
