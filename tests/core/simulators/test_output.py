import csv
import io
import tomllib

import numpy as np
import pandas as pd
import pytest

from sre_core import InputError
from sre_core.run.simulating.records import Job, Recorder
from sre_core.series.labelled import Misfit
from sre_core.series.reading import read_observation
from sre_core.series.settings import ObservedSection
from sre_core.simulators.calling import plain_output
from sre_core.simulators.output import as_series
from sre_core.simulators.placeholders import check_placeholders, fill, placeholders
from sre_core.simulators.runner import Runner
from sre_core.simulators.settings import SimulatorSection
from sre_core.store.tables import write_table
from sre_core.study.study import Study

PREAMBLE = (
    '"BehaviorSpace results (NetLogo 6.4.0)","Table version 2.0"\n"m.nlogo"\n"one"\n"01/15/2024 10:00:00:000 +0100"\n'
    '"min-pxcor","max-pxcor","min-pycor","max-pycor"\n"-16","16","-16","16"\n"[run number]","[step]","x"\n'
)
X = [5, 6, 8]


def observed(**columns):
    return read_observation(pd.DataFrame({**columns, "x": X}), ObservedSection(file="frame"))


YEARS, WEEKS = observed(year=[1960, 1961, 1962]), observed(YEAR=[2022, 2022, 2023], WEEK=[51, 52, 1])


def series(output, observation=YEARS, time=None, has_times=False, **keys):
    output = output.encode() if isinstance(output, str) else plain_output(output)
    section = SimulatorSection(command=["model"], time=time, times={"stop": 2} if has_times else None, **keys)
    return as_series(output, observation, section)


@pytest.mark.parametrize(
    ("output", "keys", "times"),
    [
        (PREAMBLE + '"1","0","5"\n"1","1","6"\n"1","2","8"\n', {}, [0, 1, 2]),
        ({"year": [2020] * 3, "[step]": [0, 1, 2], "x": X}, {}, [0, 1, 2]),
        ({"year": [1960, 1961, 1962], "[step]": [0, 1, 2], "x": X}, {}, [1960, 1961, 1962]),
        ({"t": [1, 2, 2], "x": [5, 6, 6]}, {}, [1, 2, 2]),
        ({"years": [2000, 2001, 2002], "x": X}, {"time": "years"}, [2000, 2001, 2002]),
        ({"years": [1960, 1961, 1962], "x": X}, {}, []),
        ({"price": [10, 20, 30], "x": X}, {"has_times": True}, []),
        ({"row": [1, 2, 3], "total": [5, 11, 19], "x": X}, {}, []),
        ({"year": [2022, 2022, 2023], "week": [51, 52, 1], "x": X}, {"observation": WEEKS}, [0, 7, 14]),
        ("time,x\n202251,5\n202252,6\n202301,8\n", {"observation": WEEKS}, [0, 7, 14]),
        ({"day": [0, 7, 14], "week": [0, 1, 2], "x": X}, {"observation": WEEKS}, [0, 7, 14]),
    ],
)
def test_an_outputs_own_times(output, keys, times):
    assert series(output, **keys).times.tolist() == times


@pytest.mark.parametrize(
    ("output", "keys", "message"),
    [
        ({"t": [1, 1, 2], "age": ["young", "old", "young"], "x": X}, {}, "the time 1 twice"),
        (PREAMBLE + '"1","0","5"\n"1","1","6"\n"2","0","5"\n', {}, "the time 0 twice"),
        ({"years": [2000, 2001, 2002], "x": X}, {}, r"'years'.*`time` under \[simulator\]"),
        ({"days": [1, 1, 2], "x": X}, {}, "'days'"),
        ({"clock": [0, 0.5, 1], "x": X}, {}, "'clock'"),
        ({"when": ["2020-01-01", "2020-01-02", "2020-01-05"], "x": X}, {}, "'when'"),
        (PREAMBLE + '"1","0","5"\n"1","1","<Error>"\n', {}, "line 9, column 'x' holds '<Error>'"),
        ({"t": [1, 2, 3], "x": [5, "many", 8]}, {}, "row 2, column 'x' holds 'many'"),
        ("t,x\n0,5\n1,6\nOut of memory\n", {}, "line 4, column 't'"),
        ({"week": [0, 1, 2], "x": X}, {"observation": WEEKS}, 'unit = "week"'),
    ],
)
def test_output_that_would_be_misread_is_refused(output, keys, message):
    with pytest.raises(Misfit, match=message):
        series(output, **keys)


@pytest.mark.parametrize(
    "argument", ["{alike-wanted}", "{%-alike}", "{ rate }", "{rate:.3f}", "--r={r.ate}", "{birth rate}", "{size (km)}"]
)
def test_a_mistyped_placeholder_is_refused(argument):
    with pytest.raises(InputError, match="which is none of"):
        check_placeholders(["run", argument], ["%-alike-wanted", "rate", "size (km²)"])


@pytest.mark.parametrize(
    "script", ["{print $1}", '{"a": 1}', "[0-9]{3}", "${X:-3}", "function(x){x+1}", "if(a){if(b){1} }", "{}", "}"]
)
def test_a_scripts_own_braces_are_refused_with_a_fix_that_keeps_them(script):
    with pytest.raises(InputError, match="double them: write") as refusal:
        check_placeholders(["run", f"{script} {{rate}}"], ["rate", "size"])
    fixed = tomllib.loads("fixed = " + str(refusal.value).partition("write ")[2].removesuffix("."))["fixed"]
    check_placeholders(["run", fixed], ["rate", "size"])
    assert fill(fixed, {"rate": 2}) == f"{script} 2"


def test_doubled_braces_pass_no_parameter():
    command = ["run", '{{"rate": {rate}}}', "{{size}}"]
    check_placeholders(command, ["rate", "size"])
    assert [fill(argument, {"rate": 2}) for argument in command] == ["run", '{"rate": 2}', "{size}"]
    assert placeholders(command) == {"rate"}


def judged(bench, echo=False):
    study = Study.load(bench.study)
    with Runner(study.program, echo) as one:
        outcome = one.run({"level": 0.0, "slope": 0.0}, 7, 60)
    recorder = Recorder(study, study.labels(study.observation.times, study.observation.channels))
    return recorder.record(Job(0, 1, "fit", 7, (), None), outcome, any_succeeded=False)


def short_netlogo_run(bench, stderr):
    (bench.folder / "table.csv").write_text(PREAMBLE + '"1","0","5"\n"1","1","6"\n')
    (bench.folder / "log.txt").write_text(stderr)
    bench.settings(extra='ended_early = "hold"')
    command = ["sh", "-c", "cat $0 >&2; cp $1 {output}", "log.txt", "table.csv"]
    bench.edit('python = "model.py:simulate"', f"command = {command}")


@pytest.mark.parametrize("echo", [False, True])
def test_a_netlogo_runtime_error_is_a_failure(bench, capfd, echo):
    short_netlogo_run(bench, "Run #1, RUNTIME ERROR: Division by zero.\n" + "\tat some.Frame(Frame.scala:1)\n" * 300)
    record = judged(bench, echo)
    assert (record.status, record.series) == ("error", None)
    assert "Division by zero" in record.message.splitlines()[0]
    assert capfd.readouterr().err.count("Division by zero") == echo


def test_a_run_that_ends_early_keeps_its_standard_error(bench):
    short_netlogo_run(bench, "no turtles left\n")
    record = judged(bench)
    assert (record.status, record.message) == ("ok", "no turtles left")


@pytest.mark.parametrize("name", ["a\r=1+1", "a\n=1+1", "a;=1+1", "a\t=1+1"])
def test_no_name_starts_a_row_or_a_cell_of_its_own(tmp_path, name):
    write_table(path := tmp_path / "design.csv", pd.DataFrame({name: np.array([0.5]), "policy": [name]}))
    text = path.read_bytes().decode()
    assert list(csv.reader(io.StringIO(text, newline=""))) == [[name, "policy"], ["0.5", name]]
    assert text.count(f'"{name}"') == 2


@pytest.mark.parametrize(
    ("cells", "keys", "values"),
    [
        (["987", "1,234", "2,345"], {"decimal": "."}, [987, 1234, 2345]),
        (["987", "1,234", "2,345"], {"decimal": ","}, [987, 1.234, 2.345]),
        (["987", "1,234", "2,345,678"], {}, [987, 1234, 2345678]),
        (["987.5", "1,234", "2,345"], {}, [987.5, 1234, 2345]),
        (["0,987", "1,234", "2,345"], {}, [0.987, 1.234, 2.345]),
        (["987", "1.234", "2.345"], {}, [987, 1.234, 2.345]),
        (["1.5D+02", "-3.8-101", "********"], {}, [150, -3.8e-101, np.nan]),
        (["5", "-999", "dry"], {"missing": [-999, "dry"]}, [5, np.nan, np.nan]),
    ],
)
def test_a_programs_numbers(cells, keys, values):
    found = series("year\tx\n" + "".join(f"{1960 + i}\t{cell}\n" for i, cell in enumerate(cells)), **keys)
    np.testing.assert_array_equal(found.values.ravel(), values)


def test_a_comma_that_could_mean_either_stops_the_study_and_is_no_failure(bench, run):
    bench.model(result='{"time": t, "x": [f"{round(1000 + 50 * value):,}" for value in x]}')
    with pytest.raises(InputError, match=r"'1,\d{3}' could stand for.*under \[simulator\]"):
        run()
    bench.settings(simulator='decimal = "."')
    assert run()["simulations"]["failed"] == 0
    assert min(series[0].min() for series in bench.stored().series) > 500
