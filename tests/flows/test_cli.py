"""The commands that need no Prefect, and input that is refused before it starts."""

import subprocess
import sys
import tomllib

import pytest

from support import ROOT, sre

NORMAL = 'level = { dist = "normal", mean = 0, sd = 1 }'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("budget =", "budgte =", "unknown key `budgte` under [inference]. Did you mean `budget`?"),
        ("[observed]", "[observd]", "Did you mean `observed`?"),
        ("budget = 40", 'budget = "many"', "[inference] budget = 'many'"),
        ("budget = 40", "budget = 5", "Raise it to 20"),
        ("budget = 40", "budget = ", "not valid TOML"),
        ("rounds = 1", 'method = "magic"', "'signature-paper'"),
        ("rounds = 1", 'method = "bespoke-resnet"', "summary"),
        (NORMAL, 'level = { dist = "uniform", low = 2, high = 1 }', "[prior] level: low (2) must be below high (1)"),
        (NORMAL, 'level = { dist = "normal", mean = 0, sd = -1 }', "sd must be above 0"),
        (NORMAL, 'level = { dist = "normal", mean = 0, sigma = 1 }', "unknown key `sigma`"),
        (NORMAL, 'level = { dist = "uniform", low = 1, high = 1 }', "to fix the value, write it alone"),
        (NORMAL, 'level = "uniform(0, 1)"', "[prior] level: 'uniform(0, 1)' is text"),
        (NORMAL, "level = [{ low = 0 }]", "[prior] level: must be a table"),
        (NORMAL, "level = nan", "must be finite"),
        (NORMAL, "seed = 1", "stored column or a placeholder"),
        ("slope =", "seed =", "stored column or a placeholder"),
        ("observed.csv", "absent.csv", "absent.csv: No such file"),
        ("model.py:", "absent.py:", "absent.py does not exist"),
        (":simulate", ":absent", "has no attribute 'absent'"),
        ("model.py:", "no_such_package.model:", "No module named 'no_such_package'"),
        ('python = "model.py:simulate"', 'command = ["sh", "{levle}"]', "{levle}"),
        ("[prior]", "times = { stop = 5 }\n[prior]", "covers the times 0 to 5"),
    ],
)
def test_bad_input_gets_one_message_before_any_run(bench, old, new, message):
    bench.edit(old, new)
    code, _, errors = sre("run", bench.study, "--out", bench.out)
    assert code == 2
    assert message in errors
    assert errors.count("\n") == 1
    assert not bench.calls()
    assert not bench.out.exists()


def test_a_simulator_that_cannot_be_imported_names_the_line(bench):
    (bench.folder / "model.py").write_text("\nimport no_such_package")
    code, _, errors = sre("check", bench.study, "--no-run")
    assert code == 2
    assert "no_such_package' (model.py, line 2)" in errors


def test_check_runs_once_unless_told_not_to(bench):
    assert sre("check", bench.study, "--no-run")[0] == 0
    assert not bench.calls()
    assert "Estimated cost" in sre("check", bench.study)[1]
    assert len(bench.calls()) == 1


def test_the_simulator_gets_fixed_values_as_they_were_written(bench):
    bench.edit("[observed]", 'population = 763\nclosed = false\nregion = "north"\nstep = 0.5\n[observed]')
    bench.model("assert repr(list(params.values())[2:]) == \"[763, False, 'north', 0.5]\", params")
    code, output, errors = sre("check", bench.study)
    assert code == 0, errors
    assert "Fixed: population = 763, closed = False, region = 'north', step = 0.5" in output


def test_each_study_gets_its_own_python_prior(tmp_path, bench):
    bench.study.write_text('[prior]\npython = "model.py:prior"\n[observed]\nfile = "observed.csv"')
    (bench.folder / "model.py").write_text(
        "from scipy import stats\nfrom names import NAME\nprior = {NAME: stats.norm()}"
    )
    for name in ("first", "second_name"):
        (bench.folder / "names.py").write_text(f"NAME = {name!r}")
        assert name in sre("check", bench.study)[1]


@pytest.mark.parametrize("example", ["boarding_school", "catchment", "lynx_hare", "mesa_network", "slurm"])
def test_the_examples_are_valid(example):
    code, output, errors = sre("check", ROOT / "examples" / example / "study.toml")
    assert code == 0, errors
    assert "One run took" in output


def test_init_overwrites_nothing(bench):
    before = bench.study.read_text()
    assert sre("init", bench.folder)[0] == 2
    assert bench.study.read_text() == before


def test_light_commands_load_no_orchestration():
    code = """
import sys, sre_flows.cli
assert not {"numpy", "pandas"} & set(sys.modules)
import sre_flows.commands.exchange, sre_flows.commands.starter, sre_flows.commands.stored, sre_flows.commands.trial
assert not {"prefect", "distributed", "torch", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_parameter_that_the_command_never_gets_is_mentioned(tmp_path):
    (tmp_path / "observed.csv").write_text("t,x\n1,2\n2,3\n")
    (tmp_path / "study.toml").write_text(
        '[simulator]\ncommand = ["echo", "{a}", "{seed}"]\n[observed]\nfile = "observed.csv"\n'
        '[prior]\na = { dist = "normal", mean = 0, sd = 1 }\nb = { dist = "normal", mean = 0, sd = 1 }'
    )
    code, output, errors = sre("check", tmp_path / "study.toml", "--no-run")
    assert code == 0, errors
    assert "Warning (unused_parameter): [simulator] command never uses b," in output


def test_version_is_that_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert sre("--version") == (0, f"sre {version}\n", "")
