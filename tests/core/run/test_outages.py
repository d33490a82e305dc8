"""Failures that the machine causes must never be taken for the model's."""

import pytest

from sre_core import Study
from sre_core.errors import RunError
from sre_core.run import loop
from sre_core.run.opening.folder import opened
from sre_core.run.planning.in_rounds import first_plan
from sre_core.run.progress.observer import Observer
from sre_core.run.progress.tally import Tally
from sre_core.run.simulating.executor import LocalExecutor
from sre_core.run.stages import Stages
from support import assert_same_results

DOWN = """
calls, down = FOLDER / "calls", FOLDER / "down"
if down.exists() and calls.exists() and len(calls.read_text().splitlines()) >= int(down.read_text()):
    raise ConnectionRefusedError("no licence server")
"""


def spend(bench, workers=2):
    """The runs alone, with no fit after the last."""
    with LocalExecutor(workers) as executor, opened(Study.load(bench.study), bench.out) as experiment:
        loop.spend_budget(Stages(experiment, executor, Observer()))
    return bench.stored()


def test_an_outage_in_a_later_round_stops_the_study_and_leaves_no_trace(bench, run):
    bench.model(DOWN)
    bench.settings(budget=60, rounds=2)
    (bench.folder / "down").write_text("30")
    with pytest.raises(
        RunError, match=r"in a row.*ConnectionRefusedError: no licence server.*once succeeded.*run again"
    ):
        run()
    assert set(bench.stored().status) == {"ok", "outage"}
    assert not (bench.out / "summary.json").exists()
    (bench.folder / "down").unlink()
    assert run()["simulations"]["by_status"] == {"ok": 60}
    assert len(bench.repeated()) == 1
    run(bench.folder / "calm")
    assert_same_results(bench, bench.out, bench.folder / "calm")


def test_an_outage_in_the_last_few_runs_is_noticed(bench):
    bench.model(DOWN)
    (bench.folder / "down").write_text("35")
    with pytest.raises(RunError, match=r"[45] runs failed in a row"):
        spend(bench, workers=1)


def test_an_outage_that_is_over_when_it_is_checked_is_noticed(bench):
    bench.model("""
        if (once := FOLDER / f"fails-{params['level']}").exists():
            once.unlink()
            raise ConnectionRefusedError
    """)
    # By run, not by count: the check's own runs may start before the last of these.
    for level in first_plan(Study.load(bench.study)).theta[25:30, 0].tolist():
        (bench.folder / f"fails-{level}").touch()
    with pytest.raises(RunError, match="Run 25 then succeeded"):
        spend(bench, workers=1)
    assert set(spend(bench).status) == {"ok"}


def test_failures_that_are_the_models_own_stay_so_however_they_bunch(bench):
    bench.model("""
        if params["level"] in eval((FOLDER / "bad").read_text()): raise ValueError("unstable")
    """)
    (bench.folder / "bad").write_text(str(first_plan(Study.load(bench.study)).theta[20:35, 0].tolist()))
    assert spend(bench).status.tolist() == ["ok"] * 20 + ["error"] * 15 + ["ok"] * 5
    assert len(bench.repeated()) == 1


@pytest.mark.parametrize(("still_bad", "failed"), [(0, 0), (14, 14)])
def test_failures_that_stopped_a_study_are_made_again_and_never_block_it(bench, still_bad, failed):
    bench.model("""
        if params["level"] in eval((FOLDER / "bad").read_text()): raise OSError("no licence")
    """)
    levels = first_plan(Study.load(bench.study)).theta[:, 0].tolist()
    (bench.folder / "bad").write_text(str(levels))
    with pytest.raises(RunError, match="runs all failed"):
        spend(bench, workers=1)
    (bench.folder / "bad").write_text(str(levels[:still_bad]))
    assert spend(bench, workers=1).status.tolist() == ["error"] * failed + ["ok"] * (40 - failed)


def test_a_tally_gives_the_time_left_at_its_pace():
    tally = Tally("Simulating round 2", 50, reused=80, later=100)
    assert "0 of 50 runs, 0 failed; time left not yet known" in tally.words()
    tally.done, tally.failed, tally.started = 10, 3, tally.started - 600
    assert tally.words() == (
        "Simulating round 2: 10 of 50 runs, 3 failed; about 40 minutes left. "
        "100 more runs follow, about 100 minutes at this pace. 80 stored runs reused."
    )
