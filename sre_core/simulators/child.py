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
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from sre_core import limits
from sre_core.simulators.blame import describe_exit, disk_trouble, unusable
from sre_core.simulators.calling import plain_output, random_state, seed_globals
from sre_core.simulators.keeper import fork_and_keep, signal_pipe
from sre_core.simulators.loading import load, one_line, unpickle
from sre_core.simulators.placeholders import fill
from sre_core.simulators.program import Outcome, Program
from sre_core.simulators.templates import filled
from sre_core.simulators.tracing import Trace

OUTPUT = Path("run", "sre-output.csv")
"""Where in the scratch folder an executable writes."""
_INPUTS = "sre-inputs.csv"
TOO_LONG = Outcome("shape", message=f"wrote more than the limit of {limits.OUTPUT_BYTES:,} bytes. Thin its output.")


def main(fd: int, scratch: Path) -> None:
    os.set_inheritable(fd, False)
    connection = Connection(fd)
    program: Program = connection.recv()
    fork_and_keep(scratch)
    signals, _ = signal_pipe()
    os.register_at_fork(after_in_child=partial(signal.set_wakeup_fd, -1))  # A pool ends its workers with SIGTERM.
    start = time.perf_counter()
    try:
        call = _prepare(program, scratch / "code", trace := Trace(program, scratch))
    except BaseException as error:
        connection.send(disk_trouble(scratch) or Outcome("error", message=one_line(error)))
        return
    connection.send(Outcome("ok", seconds=time.perf_counter() - start))
    while True:
        params, seed = connection.recv()
        try:
            outcome = _in_own_folder(program, scratch, partial(call, params, seed))
        except OSError as error:
            outcome = unusable(scratch.parent, error)
        with suppress(BlockingIOError):
            # A simulator that handles the signal may raise anything, or return what it has so far.
            if signal.SIGTERM in os.read(signals, 2**16):
                outcome = replace(describe_exit(-signal.SIGTERM), seconds=outcome.seconds)
        connection.send(replace(outcome, reads=trace.names(params.values())))


def _in_own_folder(program: Program, scratch: Path, call: Callable[[], Outcome]) -> Outcome:
    folder = scratch / OUTPUT.parent
    folder.mkdir(exist_ok=True)
    program.stage(folder)
    os.chdir(folder)
    start = time.perf_counter()
    outcome = call()
    seconds = time.perf_counter() - start
    outcome = disk_trouble(scratch) or outcome  # While the run's files still take up their room.
    os.chdir(scratch)
    shutil.rmtree(folder, ignore_errors=True)
    return replace(outcome, seconds=seconds)


def _prepare(program: Program, code: Path, trace: Trace) -> Callable[[dict[str, Any], int], Outcome]:
    shutil.rmtree(code, ignore_errors=True)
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
        return partial(_execute, program, (first, *program.command[1:]), trace)
    seed_globals(0)  # So that what a module draws on import is the same on every worker.
    # In place if possible, where it also finds the files beside it that the study does not list.
    at_home = program.is_at_home()
    trace.start()
    if program.pickled:
        function = unpickle(program.pickled, program.search_path if at_home else (str(code), *program.search_path))
    else:
        function = load(str(program.python), Path(program.home) if at_home else code)
    if not callable(function):
        raise TypeError(f"it is a {type(function).__name__}, not a function simulate(params, rng)")
    return partial(_call, program, function)


def _written(program: Program, params: dict[str, Any], seed: int) -> dict[str, Any] | Outcome:
    """Write the run's own files. Gives the value of every placeholder, or why a template could not be filled."""
    values = {**params, "seed": seed, "output": Path.cwd() / OUTPUT.name}
    if program.inputs and "inputs" in program.used:
        import pandas as pd

        own = {name: params[name] for name in program.inputs}
        table = pd.DataFrame(own, index=None if any(map(np.ndim, own.values())) else [0])
        table.to_csv(values.setdefault("inputs", Path.cwd() / _INPUTS), index_label="time")
    for name in program.templates:
        try:
            data = filled(program.files[name], values)
        except Exception as error:
            return Outcome("error", message=f"could not fill in the template {name}: {one_line(error)}")
        Path(name).write_bytes(data)
    return values


def _call(program: Program, function: Callable[..., Any], params: dict[str, Any], seed: int) -> Outcome:
    if isinstance(failure := _written(program, params, seed), Outcome):
        return failure
    seed_globals(seed)
    before = random_state(rng := np.random.default_rng(seed))
    try:
        result = function(params, rng)
    except (Exception, SystemExit) as error:
        return _raised(error)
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
    return Outcome("ok", output, seeded=random_state(rng) != before or "seed" in program.used)


def _raised(error: BaseException) -> Outcome:
    trace = traceback.format_exception(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))
    os.write(2, "".join(trace).encode(errors="replace"))  # The simulator may have closed or replaced sys.stderr.
    hint = " List the files that it reads under [simulator] files." * isinstance(error, FileNotFoundError)
    # It may be a wrapper itself, and pass on the end of a program that it ran.
    code = error.code if isinstance(error, SystemExit) else getattr(error, "returncode", None)
    killed = isinstance(code, int) and describe_exit(code).status == "killed"
    return Outcome("killed" if killed else "error", message=one_line(error) + hint, raised=True)


def _execute(program: Program, command: tuple[str, ...], trace: Trace, params: dict[str, Any], seed: int) -> Outcome:
    if isinstance(values := _written(program, params, seed), Outcome):
        return values
    output, arguments = values["output"], [fill(argument, values) for argument in command]
    unused = program.unused(["seed", "output"])
    trace.ran(arguments)
    try:
        with output.open("wb") if "output" in unused else nullcontext() as file:
            code = subprocess.call(arguments, stdout=file)
    except OSError as error:
        return Outcome("machine", message=f"cannot start {arguments[0]}: {error.strerror}")
    if code:
        return describe_exit(code)
    if not output.is_file() or not output.stat().st_size:
        return Outcome("error", message="exited with code 0, but wrote no output")
    if output.stat().st_size > limits.OUTPUT_BYTES:
        return TOO_LONG
    return Outcome("ok", output.read_bytes(), seeded="seed" not in unused)


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        main(int(sys.argv[1]), Path(sys.argv[2]))
