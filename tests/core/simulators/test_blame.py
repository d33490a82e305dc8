"""What is the model's failure, and what is the machine's."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from sre_core.errors import RunError
from sre_core.run.simulating.executor import LocalExecutor
from sre_core.run.simulating.records import all_failed
from sre_core.simulators import runner as runner_module
from sre_core.simulators.backlog import Backlog
from sre_core.simulators.blame import reviewed
from sre_core.simulators.program import Call, Outcome, Program
from sre_core.simulators.runner import Runner
from sre_core.store.simulations import Record

SHELL = Program(None, ("sh", "-c", "{script}"), {}, frozenset(), "/nowhere")
MODEL = b"""
import os, signal, subprocess, sys
state = []
def simulate(params, rng):
    exec(params["script"])
    return [os.getpid()]
"""
PYTHON = Program("model.py:simulate", None, {"model.py": MODEL}, frozenset(), "/nowhere")


def made(program, scripts):
    """Outcomes by number, from one worker."""
    outcomes = {}
    calls = [Call(i, {"script": script}, 1, None) for i, script in enumerate(scripts)]
    with LocalExecutor(1) as executor:
        for arrived in executor.simulate(program, Backlog(calls), lambda: False):
            outcomes |= arrived
    return outcomes


def statuses(program, scripts):
    with Runner(program) as runner:
        return {script: runner.run({"script": script}, 1, 60).status for script in scripts}


def test_a_wrapper_does_not_hide_how_a_run_ended():
    shell = {
        "sh -c 'kill -KILL $$' 2>/dev/null; exit $?": "killed",
        "sh -c 'kill -TERM $$'; exit $?": "killed",
        "sh -c 'kill -KILL $$' || exit 1": "killed",
        "exit 247": "killed",
        "sh -c 'kill -SEGV $$'; exit $?": "crash",
        "echo Killed 5 sheep >&2; exit 1": "error",
        "exit 255": "error",
        "no-such-program": "machine",
    }
    python = {
        "subprocess.run('exit 137', shell=True, check=True)": "killed",
        "subprocess.run('exit 3', shell=True, check=True)": "error",
        "sys.exit(143)": "killed",
        "signal.signal(15, lambda *_: None); os.kill(os.getpid(), 15)": "killed",
        "signal.signal(15, lambda *_: os._exit(0))\nif not os.fork(): signal.raise_signal(15)\nos.wait()": "ok",
    }
    assert statuses(SHELL, shell) == shell
    assert statuses(PYTHON, python) == python


@pytest.mark.parametrize(
    ("log", "status"),
    [
        ("In addition: Warning message:\nIn file(f, 'w') :\n  cannot open file 'a': Disk quota exceeded", "machine"),
        ("run.sh: fork: retry: Resource temporarily unavailable", "machine"),
        ("java.lang.OutOfMemoryError: unable to create native thread", "machine"),
        ("OSError: [Errno 28] as another language puts it", "machine"),
        ("Error: cannot allocate vector of size 7.5 Gb", "killed"),
        ("terminate called after throwing an instance of 'std::bad_alloc'", "killed"),
        ("run.sh: line 3:  4242 Killed                  ./model", "killed"),
        ("Warning: no cache (Read-only file system)\nError: negative rate", "error"),
        ('  File "m.py", line 3\n    check(MemoryError)\nValueError: negative rate', "error"),
    ],
)
def test_what_a_failed_run_printed_says_whose_fault_it_was(log, status):
    assert reviewed(Outcome("error", message=f"exited with code 1\n{log}")).status == status


def test_a_process_that_has_leaked_is_replaced_and_the_run_made_again():
    memory = "state.append(1)\nif len(state) > 1: raise MemoryError"
    files = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\n"
    files += "state.extend(open(os.devnull) for _ in range(40))"
    outcomes = made(PYTHON, [memory, memory, "raise MemoryError", files, files])
    assert [outcomes[i].status for i in range(5)] == ["ok", "ok", "killed", "ok", "ok"]
    assert outcomes[2].message.startswith("MemoryError")


@pytest.mark.parametrize(("quick_load", "calls"), [(600, 4), (0, 5)])
def test_a_failure_spoils_no_later_run(tmp_path, monkeypatch, quick_load, calls):
    """A simulator that is slow to load is kept until it fails again, and that run is repeated."""
    monkeypatch.setattr(runner_module, "_QUICK_LOAD", quick_load)
    program = replace(PYTHON, files={"model.py": MODEL + b"import time; time.sleep(0.3)" * (not quick_load)})
    healthy = f"open({str(tmp_path / 'calls')!r}, 'a').write('.'); assert not state"
    outcomes = made(program, [healthy, f"{healthy}; state.append(1); sys.stderr.close(); 1 / 0", healthy, healthy])
    assert [outcomes[i].status for i in range(4)] == ["ok", "error", "ok", "ok"]
    assert outcomes[0].output != outcomes[2].output == outcomes[3].output
    assert len((tmp_path / "calls").read_text()) == calls


def test_the_machines_trouble_stops_a_study_and_is_not_stored(bench, run):
    bench.model("""
        if (FOLDER / "calls").exists() and len((FOLDER / "calls").read_text().splitlines()) >= 10:
            os.write(os.open("/dev/full", os.O_WRONLY), b"log")
    """)
    with pytest.raises(RunError, match=r"No space left on device.*same command to resume"):
        run()
    assert bench.stored().status.tolist() == ["ok"] * len(bench.calls())


def test_runs_in_flight_finish_before_the_study_stops(tmp_path):
    tries = tmp_path / "tries"
    slow = f"until [ $(cat {tries} | wc -l) = 2 ]; do sleep 0.05; done; sleep 0.5; echo 1"
    scripts = [slow, f"echo >> {tries}; exit 127", "echo 1"]
    calls, outcomes = [Call(i, {"script": script}, 1, None) for i, script in enumerate(scripts)], {}
    with LocalExecutor(2) as executor, pytest.raises(RunError, match="Run 1 could not be made"):
        for arrived in executor.simulate(SHELL, Backlog(calls), lambda: False):
            outcomes |= arrived
    assert {number: outcome.status for number, outcome in outcomes.items()} == {0: "ok"}


def test_a_scratch_disk_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "unmounted"))
    with pytest.raises(RunError, match=r"could not be made.*unmounted"):
        made(SHELL, ["echo 1"])


ON_A_SMALL_DISK = f"""
from sre_core.simulators.program import Program
from sre_core.simulators.runner import Runner
with Runner({SHELL}) as runner:
    for script in ("yes | head -c 20000000 >&2; echo 1", "echo 1; yes > model.log 2>&-; true", "echo 1"):
        print(runner.run(dict(script=script), 1, 60).status)
"""


def test_a_log_cannot_fill_the_disk_and_a_full_disk_is_noticed(tmp_path):
    small = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*small, tmp_path, "true"]).returncode:
        pytest.skip("needs mount namespaces")
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    output = subprocess.check_output([*small, tmp_path, sys.executable, "-c", ON_A_SMALL_DISK], env=env, text=True)
    assert output.split() == ["ok", "machine", "ok"]


def test_an_endless_output_is_ended_while_it_is_written():
    with Runner(SHELL) as runner:
        outcome = runner.run({"script": "head -c 33000000 /dev/zero; sleep 600"}, 1, None)
    assert (outcome.status, outcome.message[:25]) == ("shape", "wrote more than the limit")


def test_a_message_starts_with_the_exception_however_long_it_is():
    outcome = made(PYTHON, [r"print('x' * 10**5); raise ValueError('\nno licence \udc80' + '\nmore' * 10**5)"])[0]
    assert outcome.message.splitlines()[0] == "ValueError: no licence ? (model.py, line 5)"
    assert len(outcome.message) < 5000


@pytest.mark.parametrize(
    ("message", "brief"),
    [
        ('KeyError: 1 (m.py, line 2)\nTraceback (most recent call last):\n  File "m.py"\n    f()\nKeyError: 1', None),
        ("exited with code 1\nError in f() :\n  no licence", "exited with code 1: Error in f() : / no licence"),
    ],
)
def test_when_all_runs_fail_the_error_is_one_line_with_a_command_to_paste(message, brief):
    error = str(all_failed([Record(3, 1, 0, "error", "fit", 0.0, message, (), None)], True, "my runs"))
    assert f"Run 3: {brief or message.splitlines()[0]}. See it in full with `sre replay 'my runs' 3`." in error
    assert "\n" not in error
