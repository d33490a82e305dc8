"""Calling a simulator in a child process, with a time limit."""

import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from sre_core import limits
from sre_core.errors import InputError, RunError
from sre_core.simulators.blame import describe_exit, hidden_error, in_brief, reviewed
from sre_core.simulators.child import OUTPUT, TOO_LONG
from sre_core.simulators.log import Log
from sre_core.simulators.program import Outcome, Program

_CHILD = (sys.executable, "-P", "-B", "-u", "-m", "sre_core.simulators.child")
"""With nothing of the working folder on its path, no bytecode left in the user's folders, and no buffer on its log."""
_TICK = 0.1
_QUICK_LOAD = 0.5
"""Seconds. A simulator that loads within them, or in less time than its run took, is reloaded after an exception."""

Tick = Callable[[], None]
"""Called at least ten times a second while a run is awaited. An exception from it ends the run."""


class Abandoned(Exception):
    """For a tick to raise when nobody is waiting for the run any more."""


class Runner:
    """Keeps a child process for each thread that calls it. They end when it is closed or garbage-collected."""

    def __init__(self, program: Program, echo: bool = False, env: Mapping[str, str] | None = None) -> None:
        self.program, self.echo, self.env = program, echo, env or {}
        self._idle: list[_Child] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.program,)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop().close()

    def load(self) -> None:
        """Raise `InputError` unless the simulator can be loaded."""
        try:
            self._idle.append(self._child(lambda: None, fresh=False))
        except _NoChild as trouble:
            raise RunError(f"The simulator could not be started: {trouble}. Put that right, and run again.") from None

    def run(
        self, params: dict[str, Any], seed: int, timeout: float | None, tick: Tick = lambda: None, fresh: bool = False
    ) -> Outcome:
        try:
            child = self._child(tick, fresh)
        except _NoChild as trouble:
            outcome = Outcome("machine", message=str(trouble))
        else:
            doubtful, outcome = child.last.raised, child.run(params, seed, timeout or math.inf, tick)
            self._idle.append(child)
            if doubtful and outcome.status in ("error", "crash"):  # Perhaps only because the run before it failed.
                return self.run(params, seed, timeout, tick, fresh=True)
        if outcome.status == "machine":
            return replace(outcome, message=f"on {socket.gethostname()}, {in_brief(outcome.message)}")
        return outcome

    def _child(self, tick: Tick, fresh: bool) -> "_Child":
        with suppress(IndexError):
            while not (child := self._idle.pop()).ready(tick, fresh):
                child.close()
            return child
        for _ in range(3):  # A kill from outside, as at a job's wall time, is not the simulator's fault.
            try:
                child = _Child(self.echo, self.env, bool(self.program.command))
            except OSError as error:
                raise _NoChild(error) from None
            if (outcome := child.load(self.program, tick)).status == "ok":
                return child
            child.close()
            if outcome.status not in ("killed", "machine"):
                name = self.program.python or " ".join(self.program.command or ())
                raise InputError(
                    f"[simulator] cannot load {name}: {outcome.message.splitlines()[0]}. Correct that, and run again."
                )
        raise _NoChild(in_brief(outcome.message))


class _NoChild(Exception):
    """The machine will not let a child start."""


class _Child:
    """A keeper, and below it the process that has the simulator loaded."""

    def __init__(self, echo: bool, env: Mapping[str, str], executable: bool) -> None:
        self._echo, self._executable = echo, executable
        self.last, self._load_seconds = Outcome("ok"), 0.0
        with ExitStack() as stack:
            scratch = tempfile.mkdtemp(prefix="sre-run-")
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            self._scratch, (self._connection, theirs) = Path(scratch), Pipe()
            stack.enter_context(self._connection)
            read, write = os.pipe()
            stack.callback(os.close, read)
            self._log = Log(read, echo)
            with theirs, os.fdopen(write, "wb") as log:
                self._process = subprocess.Popen(
                    [*_CHILD, str(theirs.fileno()), scratch],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=None if echo else log,
                    stderr=log,
                    # A fixed hash seed, so that the order of a set is the same in every run.
                    env={**os.environ, **env, "PYTHONHASHSEED": "0"},
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            stack.callback(_end, self._process)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def load(self, program: Program, tick: Tick) -> Outcome:
        outcome = self._ask(partial(self._connection.send, program), math.inf, tick)
        self._load_seconds = outcome.seconds
        return outcome

    def ready(self, tick: Tick, fresh: bool) -> bool:
        """Whether it can take a run, once the keeper has replaced a process that should not be used again."""
        if self._process.poll() is not None:
            return False
        if fresh or (self.last.raised and self._load_seconds < max(_QUICK_LOAD, self.last.seconds)):
            assert self._process.stdin
            self.last = self._ask(partial(self._process.stdin.write, b"."), math.inf, tick)
            return self.last.status == "ok"
        return True

    def run(self, params: dict[str, Any], seed: int, timeout: float, tick: Tick) -> Outcome:
        self.last = self._ask(partial(self._connection.send, (params, seed)), timeout, tick)
        if self.last.status in ("killed", "machine"):  # What it has leaked may be the cause.
            self.close()
        return self.last

    def _ask(self, send: Callable[[], object], timeout: float, tick: Tick) -> Outcome:
        self._log.clear()
        start = time.monotonic()
        try:
            outcome = self._await(send, start + timeout, tick)
        except BaseException:
            self.close()
            raise
        self._log.read()
        if outcome is None:
            outcome = replace(self._why_silent(timeout), seconds=time.monotonic() - start)
            self.close()
        if outcome.status == "ok" and self._executable and (error := hidden_error(self._log.kept)):
            outcome = replace(error, seconds=outcome.seconds)
        if outcome.status in ("ok", "shape"):
            return replace(outcome, log="" if self._echo else self._log.tail())
        judged = reviewed(replace(outcome, message=f"{outcome.message}\n{self._log.tail()}".strip()))
        return replace(judged, message=outcome.message) if self._echo else judged

    def _await(self, send: Callable[[], object], deadline: float, tick: Tick) -> Outcome | None:
        """The answer, or None if the child died, ran out of time or wrote too much."""
        try:
            send()
            while self._connection not in wait(
                [self._connection, self._log.fd], min(_TICK, max(0, deadline - time.monotonic()))
            ):
                if self._log.read() < 4096:  # Lines that trickle in are better taken several at a time.
                    self._connection.poll(0.005)
                if self._process.poll() is not None or time.monotonic() >= deadline or self._overflowed():
                    if self._connection.poll():
                        break
                    return None
                tick()
            return self._connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            return None

    def _overflowed(self) -> bool:
        with suppress(OSError):
            return (self._scratch / OUTPUT).stat().st_size > limits.OUTPUT_BYTES
        return False

    def _why_silent(self, timeout: float) -> Outcome:
        if self._overflowed():
            return TOO_LONG
        if (code := self._process.poll()) is None:
            return Outcome("timeout", message=f"still running after {timeout:g} s")
        ended = describe_exit(code)
        return replace(ended, status="crash") if ended.status == "error" else ended


def _end(keeper: subprocess.Popen[bytes]) -> None:
    keeper.terminate()
    with suppress(subprocess.TimeoutExpired):
        keeper.communicate(timeout=10)
    with suppress(ProcessLookupError, PermissionError):  # In case the keeper was killed before it could do so.
        os.killpg(keeper.pid, signal.SIGKILL)
    keeper.wait()
