"""`Study`, `run_study` and `Result`."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from sre_core import InputError, Prior, Result, Study, run_study
from support import sre

PRIOR = {"level": stats.norm()}
FRAME = pd.DataFrame({"time": range(5), "x": [1.0, 2, 4, np.nan, 3]})


def test_a_closure_is_isolated_timed_out_and_warned_about(tmp_path, caplog):
    import os
    import time

    def simulate(params, rng):
        assert params["size"] == 763
        if params["level"] > 1.7:
            time.sleep(60)
        if params["level"] < -1.5:
            os._exit(3)
        return pd.DataFrame({"time": range(5), "x": params["level"] + rng.normal(size=5)})

    prior = Prior({"level": stats.norm(), "count": stats.randint(1, 4), "size": 763})
    study = Study(
        simulator={"python": simulate, "timeout": 0.5}, prior=prior, observed=FRAME * [1, 30], budget=np.int64(30)
    )
    result = run_study(study)
    runs = result.runs
    assert runs.status.tolist() == np.select([runs.level > 1.7, runs.level < -1.5], ["timeout", "crash"], "ok").tolist()
    assert runs.status.nunique() == 3
    assert result.verdict == "Do not trust this posterior yet"
    assert result.warnings == json.loads((result.folder / "summary.json").read_text())["warnings"]
    assert "misspecified" in caplog.text
    assert result.verdict in repr(result)
    assert result.draws.dtypes.to_dict() == {"level": float, "count": int}
    assert (result.forecast, result.quantities) == (None, None)
    np.testing.assert_array_equal(np.sort(result.to_arviz().posterior["level"], None), np.sort(result.draws.level))

    FRAME.to_csv(tmp_path / "other.csv", index=False)
    assert sre("infer", result.folder, tmp_path / "other.csv", "--out", tmp_path / "draws.csv")[0] == 0
    assert f"default_rng({runs.seed[3]})" in sre("replay", result.folder, 3)[2]
    moved = shutil.move(result.folder, tmp_path / "moved")
    pd.testing.assert_frame_equal(Result.load(moved).draws, result.draws)


SCRIPT = """
import functools, sys
import numpy as np
from scipy import stats
from sre_core import Study, run_study
{padding}
NOISE, KINDS = stats.norm(0, 0.5), {{"a", "b", "c", "d"}}

@functools.cache
def times():
    return np.arange(10)

def simulate(params, rng):
    return {{"time": times(), "x": params["level"] + NOISE.rvs(10) + 0 * len(KINDS)}}

times(), NOISE.rvs()
study = Study(simulator=simulate, prior={{"level": stats.norm()}}, observed="observed.csv", budget=20)
result = run_study(study, "out")
assert len({{series[0][1] - series[0][0] for series in result.runs.series}}) == 20
assert not {{"prefect", "dask", "distributed", "torch"}} & set(sys.modules)
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_resumes_in_a_new_process(bench):
    found = []
    for i, name in enumerate(("first.py", "second.py")):
        (bench.folder / name).write_text(SCRIPT.format(padding="\n" * i))
        subprocess.run([sys.executable, name], cwd=bench.folder, check=True, env={"PYTHONHASHSEED": str(i)})
        found.append(bench.stored().seconds.tolist())
    assert found[0] == found[1]


def test_a_study_file_and_the_same_objects_share_a_folder(bench, run, monkeypatch):
    first = run()
    monkeypatch.syspath_prepend(bench.folder)
    monkeypatch.delitem(sys.modules, "model", raising=False)
    model = __import__("model")
    prior = {"level": {"dist": "normal", "mean": 0, "sd": 1}, "slope": stats.norm()}
    study = Study(
        simulator=model.simulate, prior=prior, observed=pd.read_csv(bench.folder / "observed.csv"), budget=40, rounds=1
    )
    assert run_study(study, bench.out).summary["parameters"] == first["parameters"]
    assert len(bench.calls()) == 40
    bench.model("# edited")  # The same object now stands for another simulator.
    with pytest.raises(InputError, match=r"files changed \(model\.py\).*accept_changes=True"):
        run_study(study, bench.out)
    del sys.modules["model"]


DAYS = pd.date_range("2024-02-27", periods=5)


@pytest.mark.parametrize(
    "observed",
    [
        FRAME.iloc[::-1],
        FRAME.set_index("time"),
        FRAME.set_index("time", drop=False),
        FRAME.set_index("time").x,
        FRAME.set_axis(list("abcde")),
        FRAME[["x"]],
        FRAME.astype({"x": "Int64"}),
        FRAME.assign(x=[1, "2", 4.0, None, 3]),
        FRAME[["x"]].set_axis(DAYS),
        FRAME[["x"]].set_axis(DAYS.rename("onset")),
        FRAME[["x"]].set_axis(DAYS.to_period("D")),
        FRAME.assign(time=DAYS.tz_localize("Asia/Tokyo")),
        FRAME.assign(time=DAYS.date),
        {"file": FRAME.assign(time=DAYS.strftime("%m|%d|%y")), "date_format": "%m|%d|%y"},
        {"file": FRAME.assign(time=DAYS), "origin": "2024-02-27"},
        {"file": FRAME.assign(time=DAYS), "date_format": "%m|%d|%y"},
        {
            "file": FRAME.rename(columns={"time": "when"}).set_index("when").assign(note="a"),
            "time": "when",
            "channels": ("x",),
        },
        {"file": FRAME.assign(site="north").set_index(["site", "time"]), "group": "site"},
    ],
)
def test_a_frame_is_read_as_its_file_would_be(tmp_path, observed):
    FRAME.to_csv(tmp_path / "clean.csv", index=False)
    found, clean = (Study(prior=PRIOR, observed=one).observation for one in (observed, tmp_path / "clean.csv"))
    assert found.digest == clean.digest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"budgte": 50}, "Did you mean `budget`?"),
        ({"timeout": 5}, r"belongs under \[simulator\]"),
        ({"simulator": 3}, r"\[simulator\] python = 3"),
        ({"prior": None}, r"\[prior\] is missing"),
        ({"prior": [stats.norm()]}, "must be a Prior"),
        ({"prior": {"level": (0, 1)}}, "needs 1 to 200 parameters with a distribution"),
        ({"prior": {"seed": stats.norm()}}, "stored column"),
        ({"observed": np.zeros(5)}, "must be a DataFrame or a path"),
        ({"observed": pd.Series([1, 2])}, "has no name"),
        ({"observed": FRAME[["x"]].dropna()}, "may or may not hold the times"),
        ({"observed": FRAME.assign(x="many")}, "row 1, column 'x'"),
        ({"observed": FRAME.assign(x=DAYS - DAYS[0])}, "column 'x'.*is not a number"),
        ({"observed": FRAME[:0]}, "no rows"),
        ({"cluster": {"scheduler": "tcp://127.0.0.1:1"}}, "names a Dask cluster"),
    ],
)
def test_bad_input_is_refused_before_any_run(tmp_path, change, message):
    given = {"simulator": lambda params, rng: np.zeros(4), "prior": PRIOR, "observed": FRAME, "budget": 20}
    with pytest.raises(InputError, match=message):
        run_study(Study(**given | change), tmp_path / "out")
    assert not (tmp_path / "out").exists()
