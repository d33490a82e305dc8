import dataclasses
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from sre_core import InputError
from sre_core.run.simulating.records import Job, Recorder
from sre_core.simulators.modules import imported
from sre_core.simulators.runner import Runner
from sre_core.study.study import Study
from support import PATH, ROOT, Family, program, until

CALM = {"level": 0.0, "slope": 0.0}


def runner(bench):
    return Runner(Study.load(bench.study).program)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def judged(study, params=None):
    with Runner(study.program) as one:
        outcome = one.run(params or CALM, 7, 60)
    recorder = Recorder(study, study.labels(study.observation.times, study.observation.channels))
    return recorder.record(Job(0, 1, "fit", 7, (), None), outcome, any_succeeded=False)


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("print('last words'); 1 / 0", "error", "last words"),
        ("raise SystemExit(3)", "error", "SystemExit"),
        ("import ctypes; ctypes.string_at(0)", "crash", "signal 11"),
        ("os._exit(0)", "crash", "code 0"),
        ("os.kill(os.getpid(), 9)", "killed", "signal 9"),
        ("import ctypes; ctypes.PyDLL(None).sleep(600)", "timeout", "after 2 s"),
    ],
)
def test_a_fault_costs_one_run(bench, fault, status, message):
    bench.model(f"if params['level']: {fault}")
    with runner(bench) as one:
        before = one.run(CALM, 1, None)
        outcome = one.run({**CALM, "level": 1.0}, 1, 2 if status == "timeout" else None)
        assert outcome.status == status
        assert message in outcome.message
        np.testing.assert_array_equal(one.run(CALM, 1, None).output["x"], before.output["x"])


TREE = """
import ctypes, subprocess
children = [subprocess.Popen(["sleep", "600"], start_new_session=apart).pid for apart in (False, True)]
daemon = "env -i sleep 600 >/dev/null 2>&1 & echo $!"  # Its parent exits, and it keeps no trace of where it came from.
children.append(int(subprocess.check_output(daemon, shell=True, start_new_session=True)))
(FOLDER / "draft").write_text(" ".join(str(pid) for pid in [os.getpid(), *children]))
(FOLDER / "draft").rename(FOLDER / "pids")
"""
HANG = "ctypes.PyDLL(None).sleep(600)"


def tree_is_gone(bench):
    return all(gone(int(pid)) for pid in (bench.folder / "pids").read_text().split())


@pytest.mark.parametrize(("end", "status"), [(HANG, "timeout"), ("ctypes.string_at(0)", "crash"), ("", "ok")])
def test_the_whole_tree_ends_with_a_timeout_a_crash_or_the_study(bench, end, status):
    bench.model(TREE + end)
    with runner(bench) as one:
        assert one.run(CALM, 1, 3 if end == HANG else None).status == status
        assert tree_is_gone(bench) == (status != "ok")
    assert tree_is_gone(bench)


def test_the_tree_ends_when_its_owner_is_killed(bench, tmp_path):
    bench.model(TREE + HANG)
    with Family(
        ["sre", "check", bench.study], bench.folder / "log", {**os.environ, "PATH": PATH, "TMPDIR": str(tmp_path)}
    ) as family:
        until((bench.folder / "pids").exists)
        assert list(tmp_path.glob("sre-run-*"))
        family.process.kill()
        until(lambda: tree_is_gone(bench) and not family.members(), 20)
    assert not list(tmp_path.glob("sre-run-*"))


def test_global_generators_multiprocessing_and_files_beside_it(bench):
    (bench.folder / "helper.py").write_text("from tools import deep\ndef square(v): return v * v * deep.ONE")
    (bench.folder / "tools").mkdir()
    (bench.folder / "tools/deep.py").write_text("ONE = 1")
    (bench.folder / "input.txt").write_text("3")
    bench.settings(simulator='files = ["input.txt"]')
    bench.model("""
        import multiprocessing, random, helper
        with multiprocessing.Pool(2) as pool:
            x[:3] = np.random.rand(), random.random(), pool.map(helper.square, [int(open("input.txt").read())])[0]
        open("input.txt", "w").write("spoilt")
    """)
    shipped = dataclasses.replace(Study.load(bench.study).program, home="/nowhere")
    assert set(shipped.files) == {"model.py", "helper.py", "tools/deep.py", "input.txt"}
    with Runner(shipped) as one:
        first, other, again = (one.run(CALM, seed, None).output["x"][:3] for seed in (1, 2, 1))
    assert first.tolist() == again.tolist()
    assert (first == other).tolist() == [False, False, True]
    assert first[2] == 9


@pytest.mark.parametrize(
    ("result", "status", "times"),
    [
        ("x[:10]", "ok", 10),
        ("{'X': x[:10]}", "ok", 10),
        ("__import__('pandas').DataFrame({'x': x, 'name': 'base'}, t)", "ok", 12),
        ("{'t': t[::-1], 'x': x, 'unused': np.nan * t}", "ok", 12),
        ("{'time': t, 'x': np.nan * t}", "nonfinite", 12),
        ("x", "shape", 0),
        ("{'time': t, 'y': x}", "shape", 12),
        ("{'time': t, 'x': x[:5]}", "shape", None),
        ("np.zeros((2, 2, 2))", "shape", None),
        ("None", "error", None),
    ],
)
def test_kinds_of_output(bench, result, status, times):
    bench.model(result=result)
    record = judged(Study.load(bench.study))
    assert (record.status, record.series and len(record.series.times)) == (status, times)


@pytest.mark.parametrize("target", ["{output}", "-"])
def test_an_executable_gets_whole_numbers_fixed_values_and_no_shell(bench, target):
    (bench.folder / "my model.py").write_text(
        "import sys\nassert sys.argv[1:4] == ['--k=12', '7', '$(echo {x}); a b 763 true x y'], sys.argv\n"
        "out = sys.stdout if sys.argv[4] == '-' else open(sys.argv[4], 'w')\n"
        "print('Starting', 'time,x', *(f'{t},{t / 2}' for t in range(10)), sep='\\n', file=out)"
    )
    command = [sys.executable, "my model.py", "--k={level}", "{seed}", "$(echo {{x}}); a b {n} {on} {s}", target]
    bench.edit('python = "model.py:simulate"', f"command = {command}")
    bench.edit('level = { dist = "normal", mean = 0, sd = 1 }', 'level = { dist = "integer", low = 1, high = 20 }')
    bench.edit("[observed]", 'n = 763\non = true\ns = "x y"\n[observed]')
    study = Study.load(bench.study)
    assert judged(study, study.prior.as_dict(np.array([12.0, 0.0]))).series.values[:3, 0].tolist() == [0, 0.5, 1]
    failed = judged(study, study.prior.as_dict(np.array([11.0, 0.0])))
    assert failed.status == "error"
    assert "AssertionError" in failed.message


def test_a_behaviorspace_table_is_read_as_it_is(bench):
    (bench.folder / "table.csv").write_text(
        '"BehaviorSpace results (NetLogo 6.4.0)","Table version 2.0"\n"Virus.nlogo"\n"one"\n'
        '"01/15/2026 12:34:56:789 -0500"\n"min-pxcor","max-pxcor","min-pycor","max-pycor"\n"-17","17","-17","17"\n'
        '"[run number]","[step]","count turtles with [sick?]"\n' + "".join(f'"1","{t}","{2 * t}"\n' for t in range(12))
    )
    bench.edit('python = "model.py:simulate"', 'command = ["cp", "table.csv", "{output}"]\ntime = "[step]"')
    bench.edit("[inference]", 'channels = { "count turtles with [sick?]" = "x" }\n[inference]')
    record = judged(Study.load(bench.study))
    assert record.status == "ok", record.message
    assert record.series.values[:, -1].tolist() == (2 * record.series.times).tolist() == list(range(0, 24, 2))


def test_the_r_example_gives_its_own_observation():
    program("Rscript")
    study = Study.load(ROOT / "examples/r_outbreak/study.toml")
    with Runner(study.program) as one:
        text = one.run({"r0": 2.2, "days_infectious": 4.0, "initial": 8}, 1, 60).output.decode()
    assert [float(line.split(",")[1]) for line in text.split()[1:]] == study.observation.values.ravel().tolist()


def test_this_package_is_no_part_of_a_simulator_that_imports_it():
    assert imported(Path(__file__), [ROOT]) == {Path(__file__)}


def test_a_missing_program_is_named(bench):
    bench.edit('python = "model.py:simulate"', 'command = ["no-such-program"]')
    with runner(bench) as one, pytest.raises(InputError, match="no program 'no-such-program'"):
        one.load()
