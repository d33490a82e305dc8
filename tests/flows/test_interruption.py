"""Killing things. Only runs in flight, or finished within the last second, may be made twice."""

import os
import time

from support import GATE, Family, assert_same_results, hold_at, until, wait_at_gate


def command(bench, *options):
    return ["sre", "run", bench.study, "--out", bench.out, *options]


def test_kills_and_ctrl_c_lose_nothing_and_leave_nothing(bench, run, server):
    bench.model(GATE)
    bench.settings(budget=120, rounds=2)
    log = bench.folder / "log"

    hold_at(bench, 25)
    own_server = {name: value for name, value in os.environ.items() if name not in ("PREFECT_API_URL", "PATH")}
    with Family(command(bench, "--workers", 2), log, own_server) as family:
        wait_at_gate(bench)
        assert family.named("local_server")
        family.process.kill()
        until(lambda: not family.members(), 30)

    hold_at(bench, 75)
    with Family(command(bench, "--workers", 2), log, own_server) as family:
        wait_at_gate(bench)
        family.ctrl_c()
        output = family.finish(1)
        assert "Prefect UI: http://127.0.0.1:" in output
        assert "Interrupted" in output
        assert "Traceback" not in output
        assert "Crash" not in output
        until(lambda: not family.members(), 5)
    assert not bench.repeated()

    hold_at(bench, 95)
    with Family(command(bench, "--workers", 2), log) as family:
        wait_at_gate(bench)
        workers = family.named("spawn_main")
        workers[0].kill()
        hold_at(bench, 10**6)
        until(lambda: len(bench.stored()) == 120)
        family.process.kill()  # While it fits.
        until(lambda: not family.members(), 30)
    assert len(bench.repeated()) <= 15  # The lost worker's batch: 0.3 s of runs.

    calls = len(bench.calls())
    assert run()["simulations"]["failed"] == 0
    assert len(bench.calls()) == calls
    run(bench.folder / "calm")
    assert_same_results(bench, bench.out, bench.folder / "calm")


def test_a_kill_in_full_flight_repeats_little_and_stops_remote_simulators(bench, run, scheduler):
    bench.model(GATE)
    bench.settings(budget=200)
    hold_at(bench, 190)
    with Family(command(bench, "--scheduler", scheduler, "--no-prefect"), bench.folder / "log") as family:
        until(lambda: len(bench.calls()) > 120)
        family.process.kill()
        killed_at = time.time()
    stored = set(bench.stored().level)
    assert all(level in stored for level, finished in bench.calls() if finished < killed_at - 1)
    hold_at(bench, 10**6)
    assert run()["simulations"]["ok"] == 200
    assert not stored & bench.repeated()


def test_without_prefect_kills_and_ctrl_c_lose_nothing_either(bench, run):
    bench.model(GATE)
    bench.settings(budget=60, rounds=2)
    for calls, ctrl_c in ((15, False), (45, True)):
        hold_at(bench, calls)
        with Family(command(bench, "--no-prefect", "--workers", 2), bench.folder / "log") as family:
            wait_at_gate(bench)
            assert not family.named("local_server") + family.named("local_cluster")
            if ctrl_c:
                family.ctrl_c()
                assert "Interrupted" in (output := family.finish(1))
                assert "Traceback" not in output
            family.process.kill()
            until(lambda: not family.members(), 30)
    hold_at(bench, 10**6)
    assert run()["simulations"]["ok"] == len(bench.calls()) == 60
