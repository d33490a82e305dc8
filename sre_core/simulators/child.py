"""The process that a simulator runs in: python -m sre_core.simulators.child CONNECTION_FD SCRATCH.

It loads the simulator once and then serves runs, so a crash or a hang costs one run and no more.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from sre_core import limits
from sre_core.simulators.calling import plain_output, random_state, seed_globals
from sre_core.simulators.loading import load, one_line, unpickle
from sre_core.simulators.program import Outcome, Program, fill


def kill_tree(leader: int) -> None:
    """End a process group, and those descendants of its leader that have left it."""
    with suppress(psutil.Error):
        for process in psutil.Process(leader).children(recursive=True):
            if process.pid != os.getpid():
                with suppress(psutil.Error):
                    process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def describe_exit(code: int) -> Outcome:
    """A kill from outside says nothing about the parameters; any other end does."""
    if code >= 0:
        return Outcome("error", message=f"exited with code {code}")
    outside = -code in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    return Outcome("killed" if outside else "crash", message=f"ended by signal {-code} ({signal.strsignal(-code)})")


def main(fd: int, scratch: Path) -> None:
    leader = os.getpid()
    if os.fork() == 0:
        # A process, not a thread, because a simulator stuck in C holds the interpreter's lock.
        os.close(fd)
        os.read(0, 1)
        shutil.rmtree(scratch, ignore_errors=True)
        kill_tree(leader)
        os._exit(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(fd, False)
    connection = Connection(fd)
    program: Program = connection.recv()
    try:
        call = _prepare(program, scratch / "code")
    except BaseException as error:
        connection.send(Outcome("error", message=one_line(error)))
        return
    connection.send(Outcome("ok"))
    while True:
        params, seed = connection.recv()
        folder = scratch / "run"
        folder.mkdir(exist_ok=True)
        program.stage(folder)
        os.chdir(folder)
        start = time.perf_counter()
        outcome = call(params, seed)
        seconds = time.perf_counter() - start
        os.chdir(scratch)
        shutil.rmtree(folder, ignore_errors=True)
        connection.send(replace(outcome, seconds=seconds))


def _prepare(program: Program, code: Path) -> Callable[[dict[str, Any], int], Outcome]:
    code.mkdir()
    program.stage(code)
    os.chdir(code)
    if program.command:
        name = os.path.normpath(program.command[0])
        if name in program.files and name not in program.executables:
            raise PermissionError(f"{name} is not executable; run chmod +x on it, or name its interpreter first")
        if name not in program.files and not shutil.which(program.command[0]):
            raise FileNotFoundError(f"there is no program {program.command[0]!r}, beside the study or on the PATH")
        first = f"./{name}" if name in program.files else program.command[0]
        return partial(_execute, (first, *program.command[1:]))
    seed_globals(0)  # So that what a module draws on import is the same on every worker.
    # In place if possible, where it also finds the files beside it that the study does not list.
    at_home = program.is_at_home()
    if program.pickled:
        function = unpickle(program.pickled, program.search_path if at_home else (str(code), *program.search_path))
    else:
        function = load(str(program.python), Path(program.home) if at_home else code)
    if not callable(function):
        raise TypeError(f"it is a {type(function).__name__}, not a function simulate(params, rng)")
    return partial(_call, function)


def _call(function: Callable[..., Any], params: dict[str, Any], seed: int) -> Outcome:
    seed_globals(seed)
    before = random_state(rng := np.random.default_rng(seed))
    try:
        result = function(params, rng)
    except (Exception, SystemExit) as error:
        traceback.print_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
        hint = " List the files that it reads under [simulator] files." * isinstance(error, FileNotFoundError)
        return Outcome("error", message=one_line(error) + hint)
    if result is None:
        return Outcome("error", message="returned None. If it was not meant to fail here, it lacks a `return`")
    try:
        output = plain_output(result)
    except (TypeError, ValueError):
        return Outcome("shape", message=f"returned {result!r:.200}, which is neither a table nor an array of numbers.")
    if sum(part.size for part in (output.values() if isinstance(output, dict) else [output])) > limits.OUTPUT_VALUES:
        return Outcome(
            "shape", message=f"returned more than the limit of {limits.OUTPUT_VALUES:,} values. Thin its output."
        )
    return Outcome("ok", output, seeded=random_state(rng) != before)


def _execute(command: tuple[str, ...], params: dict[str, Any], seed: int) -> Outcome:
    output = Path.cwd() / "sre-output.csv"
    arguments = [fill(argument, {**params, "seed": seed, "output": output}) for argument in command]
    try:
        if any("{output}" in argument for argument in command):
            code = subprocess.call(arguments)
        else:
            with output.open("wb") as file:
                code = subprocess.call(arguments, stdout=file)
    except OSError as error:
        return Outcome("error", message=f"cannot start {arguments[0]}: {error.strerror}")
    if code:
        return describe_exit(code)
    if not output.is_file() or not output.stat().st_size:
        return Outcome("error", message="exited with code 0, but wrote no output")
    if output.stat().st_size > limits.OUTPUT_BYTES:
        return Outcome("shape", message=f"wrote more than the limit of {limits.OUTPUT_BYTES:,} bytes. Thin its output.")
    return Outcome("ok", output.read_bytes(), seeded=any("{seed}" in argument for argument in command))


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        main(int(sys.argv[1]), Path(sys.argv[2]))
