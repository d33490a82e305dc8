"""Runs go on while the loop fits, and when they finish changes nothing."""

import time

import pytest

from sre_core import Study, run_study
from sre_core.errors import RunError
from sre_core.run import stages
from sre_core.run.opening.folder import opened
from sre_core.run.planning.in_rounds import first_plan
from sre_core.run.planning.overlap import lead
from support import assert_same_results

HELD = """
if (FOLDER / f"hold-{params['level']}").exists():
    (FOLDER / "held").touch()
    for _ in range(1200):
        if (FOLDER / RELEASE).exists(): break
        time.sleep(0.05)
    else:
        raise TimeoutError
time.sleep(0.03 * (params["level"] > 0.5) * (FOLDER / "held").exists())
"""


def hold(bench, index, until):
    """That run of the first round ends only once the file exists."""
    bench.model(HELD.replace("RELEASE", repr(until)))
    mark = bench.folder / f"hold-{first_plan(Study.load(bench.study)).theta[index, 0]}"
    mark.touch()
    return mark


def test_a_slow_run_holds_up_no_other_and_changes_no_result(bench, no_figures):
    bench.settings(budget=100, rounds=2)
    mark = hold(bench, 42, "out/simulations/round-002-00000.parquet")
    assert run_study(bench.study, bench.out, 3).summary["simulations"]["by_status"] == {"ok": 100}
    mark.unlink()
    (bench.folder / "held").unlink()
    run_study(bench.study, bench.folder / "in turn", 1)
    assert_same_results(bench, bench.out, bench.folder / "in turn")
    assert len(bench.calls()) == 200


def test_an_error_in_a_fit_does_not_cost_the_runs_in_flight(bench, run, monkeypatch):
    def broken(*_):
        while not (bench.folder / "held").exists():
            time.sleep(0.01)
        raise MemoryError

    bench.settings(budget=100, rounds=2)
    hold(bench, 42, "stopping")
    monkeypatch.setattr(stages, "focused_fit", broken)
    monkeypatch.setattr("logging.Logger.warning", lambda *_: (bench.folder / "stopping").touch())
    with pytest.raises(RunError, match=r"Out of memory.*runs are stored"):
        run()
    assert bench.stored().status[42] == "ok"


def test_a_round_is_aimed_from_the_first_runs_that_hold_enough_valid_ones(bench, run):
    bench.model("if params['slope'] < -0.5: raise ValueError")
    bench.settings(budget=100)
    run()
    enough = (bench.stored().status == "ok").cumsum().searchsorted(50) + 1
    with opened(Study.load(bench.study), bench.out) as experiment:
        known = lead(experiment, (awaited := []).append)
    assert 60 < len(known.stored_runs()) == max(awaited) == enough < 100
