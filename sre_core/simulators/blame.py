"""Whose failure it is. The posterior is cut off where the model fails, so the machine's troubles must not count."""

import errno
import os
import re
import signal
import tempfile
from dataclasses import replace
from pathlib import Path

from sre_core.simulators.program import Outcome

# Batch systems give notice with the two user signals, and enforce a limit on CPU time with SIGXCPU.
OUTSIDE = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU)
_FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_STATUS: dict[int, str] = {
    **dict.fromkeys(_FAULTS, "crash"),
    **dict.fromkeys((signal.SIGKILL, *OUTSIDE), "killed"),
    signal.SIGXFSZ: "machine",
}
_PASSED_ON = {128 + number: number for number in _STATUS} | {256 - n: n for n in (signal.SIGKILL, signal.SIGTERM)}
"""A shell reports its command's signal as 128 + n, and `sys.exit(subprocess.call(...))` as 256 − n."""
_NOT_STARTED = (126, 127)
"""A shell's, or the loader's, codes for a program that is not there, or cannot be run."""

_ERRORS = (
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE),
    *(errno.EMFILE, errno.ENFILE, errno.EAGAIN),
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH),
)
_BROKEN = re.compile(
    "|".join(rf"{re.escape(os.strerror(number))}|\[Errno {number}\]" for number in _ERRORS)
    + r"|(can't|cannot|unable to) (fork|start new thread|create (new )?native thread)|pthread_create failed"
    + r"|disk is full|temporary failure in name resolution",
    re.IGNORECASE,
)
_STARVED = re.compile(
    r"MemoryError|bad_alloc|(?i:out of memory|(cannot|can't) allocate (memory|vector)|memory exhausted)|oom.kill"
    # What shells, MPI and process pools say of a kill, whatever code the wrapper goes on to exit with.
    r"|(^|: )Killed$|\d+ Killed  |signal 9\b|SIGKILL|BrokenProcessPool"
)
_NETLOGO = re.compile(
    rb"(?:Run #\d+, )?(?:RUNTIME ERROR|JAVA EXCEPTION)\b.{0,200}|org\.nlogo\.[\w.$]+Exception\b.{0,200}"
)
_FRAME = re.compile(r'    |\t|  File "|Traceback \(most recent call last\)')
_ROOM = bytes(2**16)


def describe_exit(code: int) -> Outcome:
    """A kill from outside says nothing about the parameters, even if a wrapper has turned it into an exit code."""
    if number := -code if code < 0 else _PASSED_ON.get(code):
        message = f"ended by signal {int(number)} ({signal.strsignal(number)})"
        return Outcome(_STATUS.get(number, "crash"), message=message)
    return Outcome("machine" if code in _NOT_STARTED else "error", message=f"exited with code {code}")


def reviewed(outcome: Outcome) -> Outcome:
    """A failure, with the status that its message and log point to. Text is all that most programs give."""
    if outcome.status not in ("error", "crash"):
        return outcome
    lines = [line for line in _said(outcome.message) if "warn" not in line.lower()]
    if cause := next(filter(_BROKEN.search, lines), None):
        return replace(outcome, status="machine", message=cause)
    return replace(outcome, status="killed") if any(map(_STARVED.search, lines)) else outcome


def hidden_error(log: bytes | bytearray) -> Outcome | None:
    """NetLogo exits with 0 after a runtime error, and leaves a table that looks like a run that ended early."""
    said = (match := _NETLOGO.search(log)) and match[0].decode(errors="replace").strip()
    return Outcome("error", message=f"exited with code 0 after an error: {said}") if said else None


def disk_trouble(folder: Path) -> Outcome | None:
    """Many programs overlook a failed write, and leave a short output or a misleading error."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(_ROOM)
    except OSError as error:
        return unusable(folder.parent, error)
    return None


def unusable(temporary: Path | str, error: OSError) -> Outcome:
    return Outcome("machine", message=f"{error.strerror}, for a run in {temporary} (which TMPDIR sets)")


def in_brief(message: str) -> str:
    """A failure's first line, and its last words where they add to that."""
    first, _, log = message.partition("\n")
    last = [line.strip()[:200] for line in _said(log) if line.strip()[:200] not in first][-3:]
    return f"{first[:300]}{': ' * bool(last)}{' / '.join(last)}".rstrip(".")


def _said(text: str) -> list[str]:
    """The lines that are not part of a stack trace."""
    return [line for line in text.splitlines() if not _FRAME.match(line)]
