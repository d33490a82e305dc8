"""Runs go on while the loop fits, and when they finish changes nothing."""

import time

import numpy as np
import pytest

from sre_core import Study, run_study
from sre_core.errors import RunError
from sre_core.priors.gaussian import Gaussian, Mixture
from sre_core.run import stages
from sre_core.run.opening.folder import opened
from sre_core.run.planning.aiming import Aim
from sre_core.run.planning.in_rounds import first_plan
from sre_core.run.planning.overlap import lead
from sre_core.run.planning.policy import aimed_plan
from sre_core.series.labelled import Series
from sre_core.store.simulations import Record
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


def test_a_slow_run_holds_up_no_other_and_changes_no_result(bench, abridged):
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


def test_once_the_region_has_settled_a_fit_waits_only_for_older_runs(bench):
    """The runs are put straight into the folder, since only their places matter."""
    bench.settings(budget=1000, rounds=4)
    with opened(Study.load(bench.study), bench.out) as experiment:
        found = []
        for width in (1, 1, 1, 0.1):
            region = Mixture(np.ones(1), (Gaussian(np.zeros(2), width * np.eye(2)),))
            experiment.folder.add(plan := aimed_plan(experiment, "fit", 250, Aim(region, None)))
            series = Series(np.arange(12.0), ("x",), np.zeros((12, 1)))
            experiment.folder.simulations.put(
                Record(index, plan.round, 0, "ok", "fit", 1, "", tuple(theta), series)
                for index, theta in zip(plan.indices.tolist(), plan.theta.tolist(), strict=True)
            )
            found.append(lead(experiment, lambda _: None).end)
    assert found[:3] == [100, 250, 375]
    assert 750 < found[3] < 850
