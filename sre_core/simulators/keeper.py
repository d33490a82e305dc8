"""The parent of a simulator's process. Whatever the simulator starts stays below it, and ends with it.

It is a process, not a thread, because a simulator stuck in C holds the interpreter's lock.
"""

import ctypes
import os
import select
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from sre_core.simulators.blame import OUTSIDE, disk_trouble

_PR_SET_CHILD_SUBREAPER = 36


def fork_and_keep(scratch: Path) -> None:
    """Returns only in a forked process, and does so again in a new one for each byte on standard input.

    The keeper exits when that process does, when it is signalled, or when standard input closes, as it does
    however its owner dies.
    """
    if sys.platform == "linux":  # Orphans then pass to this process instead of init, even from another session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    signals, wake = signal_pipe()
    handlers = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGCHLD, *OUTSIDE)}
    while kept := os.fork():
        code = _wait(kept, signals)
        _end_descendants()
        if code is not None or not os.read(0, 1):
            _leave(scratch, code)
    signal.set_wakeup_fd(-1)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    os.close(signals)
    os.close(wake)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def signal_pipe() -> tuple[int, int]:
    """The two ends of a pipe that gets the number of each signal for which this process has a handler."""
    for end in (ends := os.pipe()):
        os.set_blocking(end, False)
    signal.set_wakeup_fd(ends[1], warn_on_full_buffer=False)
    return ends


def _wait(kept: int, signals: int) -> int | None:
    """The code to exit with, as a shell would give it, or None once standard input has something to say."""
    while signals in select.select([0, signals], [], [])[0]:
        if (number := os.read(signals, 1)[0]) != signal.SIGCHLD:
            return 128 + number
        if (code := _reap().get(kept)) is not None:
            return code if code >= 0 else 128 - code
    return None


def _leave(scratch: Path, code: int | None) -> NoReturn:
    if trouble := disk_trouble(scratch):  # It may be why the simulator crashed, and is about to be cleared away.
        with suppress(BrokenPipeError):
            print(trouble.message, file=sys.stderr)
    shutil.rmtree(scratch, ignore_errors=True)
    if code is None:  # No owner is left to end the process group, which is all there is to go by off Linux.
        os.killpg(0, signal.SIGKILL)
    os._exit(code or 0)


def _reap() -> dict[int, int]:
    """The exit codes of the children that have ended."""
    codes = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return codes


def _end_descendants() -> None:
    """Again and again, since one of them may fork between being listed and being killed."""
    while [process for process in psutil.Process().children(recursive=True) if _kill(process)]:
        time.sleep(0.002)
        _reap()


def _kill(process: psutil.Process) -> bool:
    """False for another user's process, which there is no use in waiting for."""
    try:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    except psutil.AccessDenied:
        return False
    return True
