"""Calling a simulator in a child process, with a time limit."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from typing import Any

from sre_core.errors import InputError
from sre_core.simulators.child import describe_exit, kill_tree
from sre_core.simulators.netlogo import runtime_error
from sre_core.simulators.program import Outcome, Program

_TICK = 0.1
_LOG_TAIL = 4000
_LOG_SEARCHED = 2**20
"""A Java stack trace can push the error that it belongs to far from the end."""

Tick = Callable[[], None]
"""Called ten times a second while a run is awaited. An exception from it ends the run."""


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
        self._idle.append(self._child(lambda: None))

    def run(self, params: dict[str, Any], seed: int, timeout: float | None, tick: Tick = lambda: None) -> Outcome:
        child = self._child(tick)
        outcome = child.ask((params, seed), timeout or math.inf, tick)
        self._idle.append(child)
        return outcome

    def _child(self, tick: Tick) -> "_Child":
        with suppress(IndexError):
            while not (child := self._idle.pop()).alive():
                child.close()
            return child
        for _ in range(3):  # A kill from outside, as at a job's wall time, is not the simulator's fault.
            child = _Child(self.echo, self.env, bool(self.program.command))
            if (outcome := child.ask(self.program, math.inf, tick)).status != "killed":
                break
        if outcome.status != "ok":
            child.close()
            name = self.program.python or " ".join(self.program.command or ())
            raise InputError(
                f"[simulator] cannot load {name}: {outcome.message.splitlines()[0]}. Correct that, and run again."
            )
        return child


class _Child:
    def __init__(self, echo: bool, env: Mapping[str, str], executable: bool) -> None:
        self._echo, self._executable, self._echoed = echo, executable, 0
        scratch = tempfile.mkdtemp(prefix="sre-run-")
        self._log = os.open(f"{scratch}/log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-B", "-u", "-m", "sre_core.simulators.child", str(theirs.fileno()), scratch],
                stdin=subprocess.PIPE,  # Never written to: the child's watchdog waits for it to close.
                stdout=None if echo else self._log,
                stderr=None if echo and not executable else self._log,  # An executable's is searched, and then echoed.
                # A fixed hash seed, so that the order of a set is the same in every run.
                env={**os.environ, **env, "PYTHONHASHSEED": "0"},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.close = weakref.finalize(self, _close, self._process, self._connection, self._log, scratch)

    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: object, timeout: float, tick: Tick) -> Outcome:
        os.ftruncate(self._log, 0)
        self._echoed, start = 0, time.monotonic()
        try:
            outcome = self._await(request, start + timeout, tick)
        except BaseException:
            self.close()
            raise
        self._relay()
        log = "" if self._echo else self._tail(_LOG_TAIL).decode(errors="replace")
        if outcome is not None and outcome.status == "ok":
            if not (error := self._executable and runtime_error(self._tail(_LOG_SEARCHED))):
                return replace(outcome, log=log.strip())
            outcome = Outcome("error", message=f"exited with code 0 after an error: {error}", seconds=outcome.seconds)
        if outcome is None:
            code = self._process.poll()
            outcome = (
                Outcome("timeout", message=f"still running after {timeout:g} s")
                if code is None
                else describe_exit(code)
            )
            outcome = replace(
                outcome,
                status="crash" if outcome.status == "error" else outcome.status,
                seconds=time.monotonic() - start,
            )
            self.close()
        return outcome if outcome.status == "shape" else replace(outcome, message=f"{outcome.message}\n{log}".strip())

    def _tail(self, size: int) -> bytes:
        length = os.fstat(self._log).st_size
        return os.pread(self._log, min(size, length), max(0, length - size))

    def _relay(self) -> None:
        """Echo what is new in the log."""
        while self._echo and (new := os.pread(self._log, _LOG_SEARCHED, self._echoed)):
            self._echoed += os.write(2, new)

    def _await(self, request: object, deadline: float, tick: Tick) -> Outcome | None:
        """The answer, or None if the child died or ran out of time."""
        try:
            self._connection.send(request)
            while not self._connection.poll(min(_TICK, max(0, deadline - time.monotonic()))):
                # The connection stays open after a crash if the simulator has forked.
                if not self.alive() or time.monotonic() >= deadline:
                    return None
                self._relay()
                tick()
            return self._connection.recv()
        except (EOFError, ConnectionError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            return None


def _close(process: subprocess.Popen[bytes], connection: Any, log: int, scratch: str) -> None:
    kill_tree(process.pid)
    process.communicate()
    connection.close()
    os.close(log)
    shutil.rmtree(scratch, ignore_errors=True)
